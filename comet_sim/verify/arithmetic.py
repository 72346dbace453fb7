"""One operation on NumPy arrays, for a tile or for the whole problem."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from comet_sim.spec.formula import Formula, FunctionCall, Term, formula_of, is_contraction
from comet_sim.spec.mapping import combine_operation
from comet_sim.spec.problem import Operation, Problem
from comet_sim.verify.values import JOIN, Array

Coordinates = Mapping[str, Sequence[int]]

_erf = np.vectorize(math.erf, otypes=[float])
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    # A row's maximum stays -inf while a mask hides all its keys. Kernels take no change as 0.
    "-": lambda a, b: np.where(a == b, 0.0, a - b),
    "*": np.multiply,
    "/": np.divide,
    "neg": np.negative,
    "pow": np.power,
    "max": np.maximum,
    "min": np.minimum,
    "abs": np.abs,
    "relu": lambda x: np.maximum(x, 0),
    "clamp": np.clip,
    "select": lambda test, a, b: np.where(np.isnan(test), np.nan, np.where(test > 0, a, b)),
    "greater": lambda a, b: np.heaviside(a - b, 0),
    "floor": np.floor,
    "ceil": np.ceil,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "erf": _erf,
    "gelu": lambda x: x * (1 + _erf(x / math.sqrt(2))) / 2,
}
_IDENTITY = {"add": 0.0, "max": -np.inf}
# What a COMET type stands for: the function that joins several inputs, and its result on one.
_STAND_INS: dict[str, tuple[str, Callable[[Term], Term]]] = {
    "add": ("+", lambda x: FunctionCall("+", (x, 1.0))),
    "mult": ("*", lambda x: FunctionCall("*", (x, x))),
    "div": ("/", lambda x: FunctionCall("/", (x, 2.0))),
    "max": ("max", lambda x: FunctionCall("relu", (x,))),
    "exp": ("", lambda x: FunctionCall("exp", (x,))),
    "sqrt": ("", lambda x: FunctionCall("sqrt", (FunctionCall("abs", (x,)),))),
}


class Rule(NamedTuple):
    """How an operation's result is worked out."""

    operation: Operation
    formula: Formula
    # The tensors that it reads.
    operands: tuple[str, ...]
    contraction: bool = False
    # COMET's `softmax` type: the result is normalized along the last axis.
    softmax: bool = False

    @property
    def padding(self) -> float:
        """What a window reads outside its tensor: 0, or for a maximum, minus infinity."""
        return _IDENTITY[self.formula.combine or "add"]


def rule_for(problem: Problem, operation: Operation, step_type: str) -> Rule:
    """From `computes`, or where there is none from the `type` of the mapping's node."""
    names = tuple(name for name in operation.inputs if name != operation.output)
    if operation.carry:
        names += (operation.output,)
    if operation.computes:
        formula = formula_of(operation, problem.sizes)
        return Rule(operation, formula, names, is_contraction(operation))
    terms: list[Term] = [*names] or [1.0]
    for part in step_type.split("+"):
        join, alone = _STAND_INS.get(part, ("*", lambda x: x))
        joined = _fold(join or "+", terms)
        terms = [joined if join and len(terms) > 1 else alone(joined)]
    combine = combine_operation(step_type)
    formula = Formula(terms[0], combine if operation.reduced_dims else "")
    contraction = step_type in ("gemm", "convolution") and len(names) == 2
    return Rule(operation, formula, names, contraction, step_type == "softmax")


def apply(
    rule: Rule, sizes: Mapping[str, int], at: Coordinates, operands: Mapping[str, Array]
) -> Array:
    """The output at the coordinates `at`, reduced over those of the dimensions that it lacks."""
    operation = rule.operation
    dims = operation.dims
    shape = tuple(len(at[dim]) for dim in dims)
    names: dict[str, Any] = {dim: np.float64(size) for dim, size in sizes.items()}
    for name, array in operands.items():
        names[name] = _spread(array, operation.tensors[name].dims, dims)
    visible = visible_points(operation, sizes, at, dims)
    output = operation.tensors[operation.output].dims
    reduced = tuple(dims.index(dim) for dim in operation.reduced_dims)
    if rule.contraction:
        return _contract(rule, names, visible, [dims.index(dim) for dim in output])
    combine = rule.formula.combine or "add"
    result = np.broadcast_to(_value(rule.formula.term, names), shape)
    if rule.softmax and result.size:
        row = dims.index(output[-1])
        result = np.exp(result - result.max(row, keepdims=True))
        result = result / result.sum(row, keepdims=True)
    if visible is not None:
        result = np.where(visible, result, _IDENTITY[combine] if reduced else 0)
    result = JOIN[combine].reduce(result, reduced, initial=_IDENTITY[combine])
    left = [dim for dim in dims if dim in output]
    return np.asarray(result).transpose([left.index(dim) for dim in output])


def visible_points(
    operation: Operation, sizes: Mapping[str, int], at: Coordinates, dims: tuple[str, ...]
) -> Any:
    """What a causal mask leaves, with an axis for each of `dims`; None where it has no bearing."""
    mask = operation.causal
    if mask is None or not {mask.query, mask.key} <= set(dims):
        return None
    query, key = (_spread(np.array(at[d]), (d,), dims) for d in (mask.query, mask.key))
    behind = query + (sizes[mask.key] - sizes[mask.query]) - key
    return (behind >= 0) & (behind < (mask.window or sizes[mask.key]))


def _contract(rule: Rule, names: Mapping[str, Any], visible: Any, output: list[int]) -> Array:
    """As matrix products, without ever holding a value for every point."""
    scale = _value(rule.formula.term, {**names, **dict.fromkeys(rule.operands, 1.0)})
    arrays = [names[name] for name in rule.operands]
    if visible is not None:
        # A masked element may never have been made, and NaN times 0 is NaN.
        covers = [np.broadcast_shapes(a.shape, visible.shape) == a.shape for a in arrays]
        arrays = [np.where(visible, a, 0) if c else a for a, c in zip(arrays, covers, strict=True)]
        arrays += [] if any(covers) else [visible.astype(float)]
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    terms: list[Any] = []
    for array in arrays:
        terms += [array.squeeze(), [axis for axis, size in enumerate(array.shape) if size != 1]]
    wanted = [axis for axis in output if shape[axis] != 1]
    result = np.einsum(*terms, wanted, optimize=math.prod(shape) > 20_000)
    return np.asarray(scale * result).reshape([shape[axis] for axis in output])


def _spread(array: Any, own: tuple[str, ...], dims: tuple[str, ...]) -> Any:
    """`array` with an axis for each of `dims`, of length 1 where it lacks that dimension."""
    ordered = array.transpose([own.index(dim) for dim in dims if dim in own])
    return ordered[(*(slice(None) if dim in own else None for dim in dims), ...)]


def _fold(function: str, terms: list[Term]) -> Term:
    return reduce(lambda left, right: FunctionCall(function, (left, right)), terms)


def _value(term: Term, names: Mapping[str, Any]) -> Any:
    if isinstance(term, FunctionCall):
        return _FUNCTIONS[term.function](*(_value(part, names) for part in term.arguments))
    return names[term] if isinstance(term, str) else np.float64(term)
