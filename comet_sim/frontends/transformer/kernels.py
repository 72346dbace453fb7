"""The kernels that a transformer is made of, each as a problem for one chip."""

from collections.abc import Mapping
from typing import NamedTuple

from comet_sim.frontends.transformer.sizes import Matrix
from comet_sim.spec.dtype import DType
from comet_sim.spec.formula import is_contraction, parse, subterms
from comet_sim.spec.problem import Causal, Operation, Problem, Tensor
from comet_sim.spec.transformer import Transformer


class Kernel(NamedTuple):
    problem: Problem
    # The tensors that do not have the type of the activations.
    dtypes: Mapping[str, DType]

    @property
    def macs(self) -> int:
        operations = self.problem.operations.values()
        return sum(self.problem.points(each) for each in operations if is_contraction(each))


def _problem(
    sizes: Mapping[str, int],
    tensors: Mapping[str, str],
    formulas: Mapping[str, str],
    also_outputs: tuple[str, ...] = (),
    mask: Causal | None = None,
) -> Problem:
    """`tensors` has the letters of each one's dimensions, and `formulas` `NAME: Y = f(X)`.

    The last result is an output. The mask applies to the operations that range over its keys.
    """
    operations = {}
    for name, formula in formulas.items():
        output, computes = formula.split(" = ")
        terms = subterms(parse(computes).term)
        inputs = tuple(dict.fromkeys(t for t in terms if isinstance(t, str) and t in tensors))
        views = {t: Tensor(t, tuple(tensors[t]), t == output) for t in (*inputs, output)}
        dims = tuple(dim for dim in sizes if any(dim in view.dims for view in views.values()))
        causal = mask if mask and mask.key in dims else None
        operations[name] = Operation(name, inputs, output, dims, views, computes, causal=causal)
    made = [each.output for each in operations.values()]
    read = dict.fromkeys(name for each in operations.values() for name in each.inputs)
    inputs = tuple(name for name in read if name not in made)
    return Problem(sizes, inputs, (*also_outputs, made[-1]), operations)


def product(model: Transformer, matrix: Matrix, rows: int, copies: int = 1) -> Kernel:
    """`rows` tokens times a matrix; with `copies`, so many tokens for each of so many matrices."""
    types, lead = model.types, "G" * (copies > 1)
    sizes = dict.fromkeys(lead, copies) | {"M": rows, "N": matrix.columns, "K": matrix.rows}
    tensors = {"X": "MK", "W": "KN", "P": "MN", "Bias": "N", "Y": "MN"}
    formulas = {"GEMM": "Y = sum(X * W)"}
    if matrix.bias:
        formulas = {"GEMM": "P = sum(X * W)", "BIAS": "Y = P + Bias"}
    problem = _problem(sizes, {name: lead + dims for name, dims in tensors.items()}, formulas)
    operand = types.operands if matrix.dtype == types.operands else types.activations
    return Kernel(problem, {"X": operand, "W": matrix.dtype})


def norm(model: Transformer, rows: int, width: int, *, adds: bool = False) -> Kernel:
    """The norm of each row. With `adds` it first adds a block's result to the residual stream."""
    tensors = dict.fromkeys(("Stream", "Block", "X", "C", "Y"), "MN")
    tensors |= {"Sum": "M", "Sq": "M", "Rs": "M", "Gain": "N", "Bias": "N"}
    formulas = {"ADD": "X = Stream + Block"} if adds else {}
    centred, bias = ("C", " + Bias") if model.norm == "layer" else ("X", "")
    if model.norm == "layer":
        formulas |= {"ROWSUM": "Sum = sum(X)", "CENTRE": "C = X - Sum / N"}
    formulas |= {
        "SUMSQ": f"Sq = sum({centred} * {centred})",
        "RSQRT": "Rs = rsqrt(Sq / N + 1e-5)",
        "SCALE": f"Y = {centred} * Rs * Gain{bias}",
    }
    return Kernel(_problem({"M": rows, "N": width}, tensors, formulas, ("X",) * adds), {})


def rotation(rows: int, heads: int, size: int) -> Kernel:
    """Rotary positions: each head's two halves are turned by the angles of their token."""
    tensors = dict.fromkeys(("Low", "High", "NewLow", "NewHigh"), "MHD")
    formulas = {
        "TURNLOW": "NewLow = Low * Cos - High * Sin",
        "TURNHIGH": "NewHigh = High * Cos + Low * Sin",
    }
    sizes = {"M": rows, "H": heads, "D": -(-size // 2)}
    return Kernel(_problem(sizes, tensors | {"Cos": "MD", "Sin": "MD"}, formulas, ("NewLow",)), {})


def activation(model: Transformer, rows: int, hidden: int) -> Kernel:
    formula = f"Y = {model.activation}(X)" + " * Up" * model.gated
    tensors = dict.fromkeys(("X", "Up", "Y"), "MN")
    return Kernel(_problem({"M": rows, "N": hidden}, tensors, {"ACTIVATE": formula}), {})


_SOFTMAX = {
    "ROWMAX": "Peak = max(S)",
    "EXP": "X = exp(S - Peak)",
    "ROWSUM": "U = sum(X)",
    "DIV": "P = X / U",
}


def gating(rows: int, experts: int) -> Kernel:
    """The softmax over a router's scores, which also stands for picking the largest."""
    tensors = dict.fromkeys("SXP", "MN") | {"Peak": "M", "U": "M"}
    return Kernel(_problem({"M": rows, "N": experts}, tensors, _SOFTMAX), {})


def mixing(rows: int, chosen: int, width: int) -> Kernel:
    """The weighted sum of what each token's experts returned."""
    tensors = {"X": "MEN", "Weight": "ME", "Part": "MEN", "Y": "MN"}
    formulas = {"WEIGH": "Part = X * Weight", "MIX": "Y = sum(Part)"}
    return Kernel(_problem({"M": rows, "E": chosen, "N": width}, tensors, formulas), {})


def attention(
    model: Transformer, tp: int, batch: int, queries: int, keys: int, window: int = 0
) -> Kernel:
    """Each of G groups has H query heads, and one head of keys and values."""
    groups = -(-model.kv_heads // tp)
    sizes = {"B": batch, "G": groups, "H": model.heads // tp // groups, "M": queries, "N": keys}
    sizes |= {"D": model.head_size, "L": model.value_size}
    masked = model.decoder and queries > 1
    mask = Causal("M", "N", window if window < keys else 0) if masked else None
    return _attention(model, sizes, {"K": "BGND", "V": "BGNL", "O": "BGHML"}, "V", mask)


def latent_decoding(model: Transformer, tp: int, batch: int, keys: int) -> Kernel:
    """Attention on the compressed cache, which is both the keys and the values of all heads.

    The second product is run over the cache's rotated columns too, so that it is read only once.
    """
    assert model.latent
    sizes = {"B": batch, "G": 1, "H": model.heads // tp, "M": 1, "N": keys}
    sizes["D"] = model.latent.rank + model.rotary_size
    return _attention(model, sizes, {"K": "BGND", "O": "BGHMD"}, "K", None)


def _attention(
    model: Transformer,
    sizes: Mapping[str, int],
    tensors: dict[str, str],
    values: str,
    mask: Causal | None,
) -> Kernel:
    tensors |= dict.fromkeys(("Raw", "S", "X", "P"), "BGHMN")
    tensors |= {"Q": "BGHMD", "Peak": "BGHM", "U": "BGHM"}
    formulas = {"QK": "S = sum(Q * K / sqrt(D))"}
    if cap := model.score_cap:
        formulas = {"QK": "Raw = sum(Q * K / sqrt(D))", "CAP": f"S = {cap} * tanh(Raw / {cap})"}
    formulas |= _SOFTMAX | {"PV": f"O = sum(P * {values})"}
    cached = dict.fromkeys(("K", values), model.types.cache)
    return Kernel(_problem(sizes, tensors, formulas, mask=mask), cached)
