"""Operations on arrays, against NumPy written out by hand."""

import math

import numpy as np
import pytest

from comet_sim.spec.formula import FUNCTIONS
from comet_sim.spec.problem import Causal, Operation, Problem, Tensor
from comet_sim.verify.arithmetic import apply, rule_for

SIZES = {"M": 3, "N": 5, "K": 4}
RANDOM = np.random.default_rng(0)
X, A, B = (RANDOM.uniform(0.1, 2, shape) for shape in ((3, 5), (3, 4), (4, 5)))
ERF = np.vectorize(math.erf)


def result(computes, output, step_type="add", causal=None, **operands):
    tensors = {name: Tensor(name, tuple(dims)) for name, (dims, _) in operands.items()}
    tensors["Z"] = Tensor("Z", tuple(output))
    operation = Operation("OP", tuple(operands), "Z", (), tensors, computes, causal=causal)
    rule = rule_for(Problem(SIZES, (), (), {"OP": operation}), operation, step_type)
    at = {dim: range(size) for dim, size in SIZES.items()}
    return apply(rule, SIZES, at, {name: array for name, (_, array) in operands.items()})


FORMULAS = {
    "-X / N + 2 * X - 1": 2 * X - X / 5 - 1,
    "pow(X, 3) + X ^ 0.5": X**3 + X**0.5,
    "max(X, 1) + min(X, 0.5)": np.where(X > 1, X, 1) + np.where(X < 0.5, X, 0.5),
    "abs(X - 1) + relu(X - 1)": np.where(X > 1, 2 * (X - 1), 1 - X),
    "clamp(X, 0.5, 1)": np.where(X < 0.5, 0.5, np.where(X > 1, 1, X)),
    "select(greater(X, 1), floor(X), ceil(X) + 1)": np.where(X > 1, 1, 2),
    "exp(log(X)) + sin(X)^2 + cos(X)^2": X + 1,
    "sqrt(X) / rsqrt(X)": X,
    "sigmoid(X) + silu(X)": (1 + X) * (1 + np.tanh(X / 2)) / 2,
    "tanh(X)": (np.exp(2 * X) - 1) / (np.exp(2 * X) + 1),
    "gelu(X) + erf(X)": X * (1 + ERF(X / 2**0.5)) / 2 + ERF(X),
}


@pytest.mark.parametrize("computes", FORMULAS)
def test_functions(computes):
    np.testing.assert_allclose(result(computes, "MN", X=("MN", X)), FORMULAS[computes])


def test_every_function_is_tried():
    assert {name for name in FUNCTIONS if name not in "".join(FORMULAS)} == {"neg"}


def test_contractions_reductions_and_transposes():
    operands = {"A": ("MK", A), "B": ("KN", B)}
    np.testing.assert_allclose(result("sum(A * B / K)", "NM", **operands), (A @ B).T / 4)
    np.testing.assert_allclose(result("max(A + B)", "MN", **operands), (A[..., None] + B).max(1))
    np.testing.assert_allclose(result("sum(X * X)", "N", X=("MN", X)), (X * X).sum(0))


def test_a_causal_mask_ends_at_the_last_key_and_never_reads_what_it_hides():
    seen = np.tril(np.ones((3, 5)), 2) > 0
    hidden = {"causal": Causal("M", "N"), "X": ("MN", np.where(seen, X, np.nan))}
    np.testing.assert_allclose(result("max(-X)", "M", **hidden), np.where(seen, -X, -9).max(1))
    np.testing.assert_allclose(result("exp(X)", "MN", **hidden), np.exp(X) * seen)
    np.testing.assert_allclose(result("sum(X * B)", "MK", B=("KN", B), **hidden), (X * seen) @ B.T)


def test_without_computes_the_type_stands_in():
    row = X[:, 0]
    np.testing.assert_allclose(result("", "M", "rowmax", X=("MN", X)), X.max(1))
    np.testing.assert_allclose(result("", "MN", "gemm", A=("MK", A), B=("KN", B)), A @ B)
    found = result("", "MN", "add+exp", X=("MN", X), D=("M", row))
    np.testing.assert_allclose(found, np.exp(X + row[:, None]))
    softmax = np.exp(X) / np.exp(X).sum(1, keepdims=True)
    np.testing.assert_allclose(result("", "MN", "softmax", X=("MN", X)), softmax)
