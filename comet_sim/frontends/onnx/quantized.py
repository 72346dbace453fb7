"""Quantization, and the operators that work on quantized values.

Zero points of a product's operands cost nothing, as in TOSA: they fold into its bias.
"""

from collections.abc import Callable
from functools import partial
from math import gcd

from comet_sim.frontends.graph import GraphValue
from comet_sim.frontends.onnx.convolutions import AVERAGE, convolved, pooled, with_bias
from comet_sim.frontends.onnx.elementwise import FORMULAS
from comet_sim.frontends.onnx.layouts import gathered
from comet_sim.frontends.onnx.node import Node, Reader, resized
from comet_sim.frontends.onnx.products import rescaled, transposed
from comet_sim.frontends.onnx.reductions import softmax
from comet_sim.frontends.onnx.values import FLOAT, INT32, UINT8, Origin
from comet_sim.frontends.steps import NotUnderstoodError

# Operators that move or choose elements, which runtimes apply to the quantized values.
KEEP_QUANTIZED = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "MaxPool", "Gather")
_QUANTIZE = "clamp({0} / {1} + {2}, -128, 127)"


def on_quantized(node: Node, reader: Reader) -> GraphValue | list[GraphValue]:
    """Reads one of `KEEP_QUANTIZED`, and dequantizes after it what was dequantized before it."""
    origin = node.made_by(node.input(0), "DequantizeLinear")
    narrow, *settings = filter(None, origin.inputs) if origin else (node.input(0),)
    if not origin or len(node.outputs) > 1 or settings[0].elements > 1:
        return reader(node)
    like, node.inputs[0] = node.input(0), narrow
    found = reader(node)
    moved = found[0] if isinstance(found, list) else found
    result = _scaled(node, "", moved, [node.view(x, ()) for x in settings], like)
    node.values.origins[result.name] = Origin(origin.operator, [moved, *settings], {})
    return result


def _scaled(
    node: Node, formula: str, value: GraphValue, settings: list[GraphValue], like: GraphValue
) -> GraphValue:
    """Applies `formula` to a value, its scale and its zero point. The default dequantizes."""
    formula = formula or "({0} - {2}) * {1}"
    if len(settings) == 1:
        formula = formula.replace("({0} - {2})", "{0}").replace(" + {2}", "")
    return node.compute(formula, value, *settings, like=like)


def _by_axis(node: Node, formula: str, like: GraphValue) -> GraphValue:
    """As `_scaled`, with scales for the whole tensor, along an axis, or for blocks along it."""
    value, settings = node.input(0), [node.input(1), *node.given(2)]
    if settings[0].elements == 1:
        return _scaled(node, formula, value, [node.view(x, ()) for x in settings], like)
    axis = node.axis(node.integer("axis", 1), len(value.shape))
    if not (block := node.integer("block_size", 0)):
        settings = [node.along_axis(x, axis, value) for x in settings]
        return _scaled(node, formula, value, settings, like)
    block = gcd(block, value.shape[axis])
    before, after = (*value.shape[:axis], value.shape[axis] // block), value.shape[axis + 1 :]
    blocks = node.view(value, (*before, block, *after))
    settings = [node.view(node.part(x, (*before, *after)), (*before, 1, *after)) for x in settings]
    return node.view(_scaled(node, formula, blocks, settings, like), value.shape)


def _quantize(node: Node) -> GraphValue:
    like = node.optional(2) or node.element_type("output_dtype", UINT8)
    origin = node.made_by(node.input(0), "DequantizeLinear")
    narrow, scale = origin.inputs[:2] if origin else (None, None)
    if narrow and scale and narrow.element == like.element:
        # Quantizing with the scale that dequantized gives the same values back.
        scales = {node.splats.get(x.name, x.name) for x in (scale, node.input(1))}
        if len(scales) == 1:
            return narrow
    return _by_axis(node, _QUANTIZE, like)


def _dequantize(node: Node) -> GraphValue:
    return _by_axis(node, "", node.element_type("output_dtype", node.input(1)))


def _dynamic(node: Node) -> list[GraphValue]:
    """Quantizes by the range of the whole tensor. Gives the scale and the zero point too."""
    value = node.input(0)
    axes = range(len(value.shape))
    high, low = (node.view(node.reduced(f"max({x})", value, axes), ()) for x in ("{0}", "-{0}"))
    scale = node.compute("({0} + {1}) / 255", high, low)
    zero = node.compute("{0} / {1}", low, scale, like=UINT8)
    return [node.compute(_QUANTIZE, value, scale, zero, like=UINT8), scale, zero]


def _requantized(node: Node, value: GraphValue, like: GraphValue) -> GraphValue:
    """The values of the scale and zero point do not affect the cost."""
    return node.compute("clamp({0} * 0.5 + 1, -128, 127)", value, like=like)


def _linear_conv(node: Node) -> GraphValue:
    _channels_first(node)
    sums = with_bias(node, convolved(node, node.input(0), node.input(3), INT32), node.optional(8))
    return _requantized(node, sums, node.input(7))


def _linear_matmul(node: Node) -> GraphValue:
    return _requantized(node, node.product(node.input(0), node.input(3), INT32), node.input(7))


def _gemm(node: Node) -> GraphValue:
    sums = node.product(*transposed(node, node.input(0), node.input(3)), INT32)
    sums, zero = node.plus(sums, node.optional(6)), node.optional(8)
    return _requantized(node, sums, zero) if zero else rescaled(node, sums, FLOAT)


def _matmul_to_float(node: Node) -> GraphValue:
    dynamic = node.operator == "DynamicQuantizeMatMul"
    sums = node.product(_dynamic(node)[0] if dynamic else node.input(0), node.input(1), INT32)
    return node.plus(rescaled(node, sums, node.input(2)), node.optional(4 if dynamic else 6))


def _matmul_n_bits(node: Node) -> GraphValue:
    """A product with weights of a few bits, packed into bytes, that have a scale for each block."""
    rows, bits = node.input(0), node.integer("bits", 4)
    depth, columns = node.integer("K"), node.integer("N")
    block = gcd(node.integer("block_size"), depth)
    shape, narrow = (columns, depth // block, block), GraphValue("", (), f"ui{bits}", bits)
    types = [node.input(2), *(narrow if x.element == "ui8" else x for x in node.given(3))]
    settings = [node.constant(resized(shape, 2, 1), like) for like in types]
    weights = _scaled(node, "", node.constant(shape, narrow), settings, rows)
    sums = node.product(rows, node.swapped(node.view(weights, (columns, depth))))
    return node.plus(sums, node.optional(5))


def _gather_blocks(node: Node) -> GraphValue:
    table = node.input(0)
    if table.element == "ui8" and (bits := node.integer("bits", 4)) < 8:
        shape = resized(table.shape, -1, table.shape[-1] * 8 // bits)
        table = node.constant(shape, GraphValue("", (), f"ui{bits}", bits))
    rows = gathered(node, table, node.input(1), node.integer("gather_axis", 0))
    return rescaled(node, rows, node.input(2))


def _channels_first(node: Node) -> None:
    if node.integer("channels_last", 0):
        raise NotUnderstoodError("with channels last")


def _in_floats(
    node: Node, work: Callable[..., GraphValue], positions: tuple[int, ...] = (0,)
) -> GraphValue:
    """Dequantizes the inputs at `positions`, and quantizes what `work` makes of them."""
    _channels_first(node)
    inputs = [node.compute("({0} - 1) * 0.5", node.input(k), like=FLOAT) for k in positions]
    return _requantized(node, work(node, *inputs), node.input(0))


def _elementwise(name: str, *positions: int) -> Reader:
    return partial(
        _in_floats, work=lambda node, *x: node.compute(FORMULAS[name], *x), positions=positions
    )


def _average(node: Node) -> GraphValue:
    _channels_first(node)
    return pooled(node, node.input(0), AVERAGE)


def _concat(node: Node) -> GraphValue:
    parts = [node.input(k) for k in range(2, len(node.inputs), 3)]
    return node.joined(parts, node.axis(node.integer("axis"), len(parts[0].shape)))


READERS: dict[str, Reader] = {
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "DynamicQuantizeLinear": _dynamic,
    "MatMulInteger": lambda node: node.product(node.input(0), node.input(1), INT32),
    "ConvInteger": lambda node: convolved(node, node.input(0), node.input(1), INT32),
    "QLinearConv": _linear_conv,
    "QLinearMatMul": _linear_matmul,
    "QGemm": _gemm,
    "MatMulIntegerToFloat": _matmul_to_float,
    "DynamicQuantizeMatMul": _matmul_to_float,
    "MatMulNBits": _matmul_n_bits,
    "GatherBlockQuantized": _gather_blocks,
    **{f"QLinear{name}": _elementwise(name, 0, 3) for name in ("Add", "Mul")},
    **{f"QLinear{name}": _elementwise(name, 0) for name in ("Sigmoid", "LeakyRelu")},
    "QLinearSoftmax": partial(_in_floats, work=softmax),
    "QLinearAveragePool": _average,
    "QLinearGlobalAveragePool": _average,
    "QLinearConcat": _concat,
}
