"""Operators that work element by element."""

from functools import partial

from comet_sim.frontends.formulas import ELEMENTWISE, arity, literal
from comet_sim.frontends.graph import GraphValue
from comet_sim.frontends.onnx.node import Node, Reader
from comet_sim.frontends.onnx.values import BOOL

# For each shared formula, the operators that it computes or that cost the same.
_NAMES = {
    "add": "Add",
    "sub": "Sub Xor BitwiseXor",
    "mul": "Mul",
    "div": "Div",
    "rem": "Mod",
    "max": "Or BitwiseOr",
    "min": "And BitwiseAnd BitShift",
    "neg": "Neg",
    "not": "Not BitwiseNot",
    "reciprocal": "Reciprocal",
    "abs": "Abs Sign",
    "floor": "Floor Ceil Round",
    "sin": "Sin Asin Atan",
    "cos": "Cos Acos",
    "tanh": "Tanh Sinh Cosh Asinh Acosh Atanh",
    **{x.lower(): x for x in ("Exp", "Expm1", "Log", "Log1p", "Sqrt", "Tan", "Erf", "Sigmoid")},
}
# Coefficients do not affect the cost, so the usual ones stand for a node's own.
FORMULAS = {name: ELEMENTWISE[key] for key in _NAMES for name in _NAMES[key].split()} | {
    "Relu": "relu({0})",
    "LeakyRelu": "max({0}, 0.01 * {0})",
    "PRelu": "max({0}, {1} * {0})",
    "ThresholdedRelu": "select(greater({0}, 1), {0}, 0)",
    "Shrink": "{0} - clamp({0}, -0.5, 0.5)",
    "Clip": "clamp({0}, 0, 6)",
    "HardSigmoid": "clamp({0} * 0.2 + 0.5, 0, 1)",
    "HardSwish": "{0} * clamp({0} * 0.1667 + 0.5, 0, 1)",
    "Softplus": "log(1 + exp({0}))",
    "Softsign": "{0} / (1 + abs({0}))",
    "Mish": "{0} * tanh(log(1 + exp({0})))",
    "Swish": "silu({0})",
    "QuickGelu": "{0} * sigmoid(1.702 * {0})",
    "Gelu": "gelu({0})",
    **dict.fromkeys(("Elu", "Celu", "Selu"), "select(greater({0}, 0), {0}, exp({0}) - 1)"),
}
_TESTS = {
    **dict.fromkeys(("Equal", "Greater", "GreaterOrEqual"), "greater({0}, {1})"),
    **dict.fromkeys(("Less", "LessOrEqual"), "greater({1}, {0})"),
    **dict.fromkeys(("IsNaN", "IsInf"), "greater({0}, 3e38)"),
}
# What compilers make of a power with one of these exponents.
_POWERS = {
    1.0: "{0}",
    2.0: "{0} * {0}",
    3.0: "{0} * {0} * {0}",
    0.5: "sqrt({0})",
    -0.5: "rsqrt({0})",
    -1.0: "1 / {0}",
}


def scaled(node: Node, value: GraphValue, factor: float) -> GraphValue:
    return value if factor == 1 else node.compute(f"{{0}} * {literal(factor)}", value)


def activated(node: Node, value: GraphValue) -> GraphValue:
    """`value` after the activation that onnxruntime has fused into the node, if any."""
    name = node.text("activation")
    node.require(not name or name in FORMULAS, f"has the unknown activation {name!r}")
    return node.compute(FORMULAS[name], value) if name else value


def _plain(node: Node, formula: str, like: GraphValue | None = None) -> GraphValue:
    inputs = [node.input(k) for k in range(arity(formula))]
    # Before operator set 7, the second operand could start at any axis of the first.
    if node.attributes.get("broadcast") and "axis" in node.attributes:
        after = len(inputs[0].shape) - node.integer("axis") - len(inputs[1].shape)
        inputs[1] = node.view(inputs[1], (*inputs[1].shape, *[1] * after))
    return node.compute(formula, *inputs, like=like)


def _chained(node: Node, formula: str) -> GraphValue:
    value = node.input(0)
    for other in node.given()[1:]:
        value = node.compute(formula, value, other)
    return scaled(node, value, 1 / len(node.given())) if node.operator == "Mean" else value


def _pow(node: Node) -> GraphValue:
    base, exponent = node.input(0), node.input(1)
    known = node.values.numbers.get(exponent.name)
    if known is not None and known.size == 1 and known.item() in _POWERS:
        return node.compute(_POWERS[known.item()], base, exponent)
    return node.compute(ELEMENTWISE["pow"], base, exponent)


def _clip(node: Node) -> GraphValue:
    if "min" in node.attributes or "max" in node.attributes:
        return node.compute(FORMULAS["Clip"], node.input(0))
    bounds = node.given(1, 2)
    formula = (
        "{0}",
        "max({0}, {1})" if node.optional(1) else "min({0}, {1})",
        "clamp({0}, {1}, {2})",
    )
    return node.compute(formula[len(bounds)], node.input(0), *bounds)


def _where(node: Node) -> GraphValue:
    condition, chosen, otherwise = map(node.input, range(3))
    # PyTorch spells attention out with a step that clears the rows that are wholly masked. An
    # attention kernel has that for nothing, and so it is left out.
    test = node.made_by(condition, "IsNaN")
    if test and test.inputs[0] == otherwise and node.made_by(otherwise, "Softmax"):
        return otherwise
    return node.compute(ELEMENTWISE["select"], condition, chosen, otherwise, like=otherwise)


def _cast(node: Node) -> GraphValue:
    value = node.input(0)
    like = node.input(1) if node.operator == "CastLike" else node.element_type("to", value)
    return value if like.element == value.element else node.compute("{0}", value, like=like)


def _dropout(node: Node) -> list[GraphValue]:
    """At inference it drops nothing."""
    return [node.input(0), node.constant(node.input(0).shape, BOOL)]


def _bias_gelu(node: Node) -> GraphValue:
    return node.compute(FORMULAS["Gelu"], node.plus(node.input(0), node.optional(1)))


def _bias_split_gelu(node: Node) -> GraphValue:
    value = node.plus(node.input(0), node.input(1))
    return node.compute("{0} * gelu({1})", *node.split(value, -1, [value.shape[-1] // 2] * 2))


READERS: dict[str, Reader] = {
    **{name: partial(_plain, formula=formula) for name, formula in FORMULAS.items()},
    **{name: partial(_plain, formula=formula, like=BOOL) for name, formula in _TESTS.items()},
    **dict.fromkeys(("Sum", "Mean", "BiasAdd"), partial(_chained, formula=ELEMENTWISE["add"])),
    "Max": partial(_chained, formula=ELEMENTWISE["max"]),
    "Min": partial(_chained, formula=ELEMENTWISE["min"]),
    "Pow": _pow,
    "Clip": _clip,
    "Where": _where,
    "Cast": _cast,
    "CastLike": _cast,
    "Dropout": _dropout,
    "BiasGelu": _bias_gelu,
    "FastGelu": _bias_gelu,
    "BiasSplitGelu": _bias_split_gelu,
    # Each costs one operation an element: a selection, and an addition to the running sum.
    "Trilu": partial(_plain, formula="select(1, {0}, 0)"),
    "CumSum": partial(_plain, formula="{0} + 1"),
}
