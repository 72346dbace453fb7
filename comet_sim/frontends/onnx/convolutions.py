"""Convolutions and pools: the operators that read an image through windows."""

from collections.abc import Sequence
from functools import partial
from math import prod

from comet_sim.frontends.graph import GraphValue
from comet_sim.frontends.onnx.elementwise import activated
from comet_sim.frontends.onnx.node import Node, Reader
from comet_sim.frontends.onnx.products import narrow_operands, rescaled
from comet_sim.frontends.onnx.values import INT64
from comet_sim.frontends.steps import NotUnderstoodError, spelled
from comet_sim.frontends.windows import LaidOut, Slide, convolution, pool, transposed_convolution


def convolved(node: Node, image: GraphValue, weights: GraphValue, like: GraphValue) -> GraphValue:
    """The sums of a convolution with the node's attributes, in the type of `like`."""
    axes, groups = _axes(node, image), node.integer("group", 1)
    node.ranked(len(image.shape), weights)
    fits = image.shape[1] == groups * weights.shape[1] and weights.shape[0] % (groups or 1) == 0
    cause = f"has an image of {spelled(image)} for weights of {spelled(weights)}"
    node.require(fits, f"{cause} in {groups} groups" if groups != 1 else cause)
    image, positions, slides = _slid(node, image, weights.shape[2:])
    sums = node.temporary((image.shape[0], weights.shape[0], *positions), like)
    layouts = f"n gc {axes}", f"gf c {axes}", f"n gf {axes}"
    source, kernel, output = map(LaidOut, (image, weights, sums), layouts)
    node.steps.append(convolution(source, kernel, output, slides, groups))
    return sums


def with_bias(node: Node, sums: GraphValue, bias: GraphValue | None) -> GraphValue:
    """`sums` with a number added to each channel."""
    return node.plus(sums, bias and node.along_axis(bias, 1, sums))


def pooled(node: Node, image: GraphValue, formula: str) -> GraphValue:
    """`formula` reduces a window. COUNT in it stands for the window's number of points."""
    if "Global" in node.operator:
        formula = formula.replace("COUNT", str(prod(image.shape[2:])))
        return node.reduced(formula, image, range(2, len(image.shape)))
    kernel, layout = node.integers("kernel_shape"), f"n c {_axes(node, image)}"
    image, positions, slides = _slid(node, image, kernel)
    output = node.temporary((*image.shape[:2], *positions), image)
    formula = formula.replace("COUNT", str(prod(kernel)))
    node.steps.append(
        pool(formula, LaidOut(image, layout), LaidOut(output, layout), kernel, slides)
    )
    return output


def _axes(node: Node, image: GraphValue) -> str:
    """The layout of an image's spatial axes."""
    node.require(len(image.shape) > 2, f"needs an image, and has {spelled(image)}")
    if len(image.shape) > 5:
        raise NotUnderstoodError("over more than three axes")
    return " ".join("dhw"[2 - len(image.shape) :])


def _movement(node: Node, count: int) -> tuple[list[int], list[int], list[int]]:
    """The strides, the dilations, and the padding before all axes and then after them."""
    strides, dilations = (node.integers(name) or [1] * count for name in ("strides", "dilations"))
    pads = node.integers("pads") or [0] * 2 * count
    cause = f"needs a stride, a dilation and two pads for each of {count} axes"
    node.require(len(strides) == len(dilations) == len(pads) / 2 == count, cause)
    node.require(min(*strides, *dilations) > 0, "has a stride or dilation under 1")
    return strides, dilations, pads


def _slid(
    node: Node, image: GraphValue, kernel: Sequence[int]
) -> tuple[GraphValue, list[int], list[Slide]]:
    """The image before any Pad, the window's positions on each axis, and how it moves."""
    count, mode = len(image.shape) - 2, node.text("auto_pad")
    node.require(len(kernel) == count and min(kernel) > 0, f"needs a kernel with {count} axes")
    strides, dilations, pads = _movement(node, count)
    positions, slides = [], []
    for k, (extent, stride) in enumerate(zip(image.shape[2:], strides, strict=True)):
        reach, before, after = (kernel[k] - 1) * dilations[k] + 1, pads[k], pads[count + k]
        if mode.startswith("SAME"):
            total = max((-(-extent // stride) - 1) * stride + reach - extent, 0)
            before = (total + (mode == "SAME_LOWER")) // 2
            after = total - before
        last, left_over = divmod(before + extent + after - reach, stride)
        # A last window may hang over the end, but may not start in the padding.
        if left_over and node.integer("ceil_mode", 0) and (last + 1) * stride < before + extent:
            last += 1
        node.require(last >= 0, f"has a window of {reach} for an image of {spelled(image)}")
        positions.append(last + 1)
        slides.append(Slide(stride, dilations[k], before))
    origin = node.made_by(image, "Pad")
    if origin and (plain := origin.inputs[0]) and plain.shape[:2] == image.shape[:2]:
        for k, (before, _) in enumerate(origin.attributes.get("sides", ())[2:]):
            image, slides[k] = plain, slides[k]._replace(pad=slides[k].pad + before)
    return image, positions, slides


def _conv(node: Node) -> GraphValue:
    sums = rescaled(node, convolved(node, *narrow_operands(node)), node.input(0))
    # The fourth input of a FusedConv is a residual.
    return activated(node, node.plus(with_bias(node, sums, node.optional(2)), node.optional(3)))


def _conv_transpose(node: Node) -> GraphValue:
    image, weights, like = narrow_operands(node)
    axes, groups, count = _axes(node, image), node.integer("group", 1), len(image.shape) - 2
    node.ranked(len(image.shape), weights)
    cause = f"has an image of {spelled(image)} for weights of {spelled(weights)}"
    node.require(groups > 0 and image.shape[1] == weights.shape[0], cause)
    strides, dilations, pads = _movement(node, count)
    if max(dilations) > 1:
        raise NotUnderstoodError("with dilations")
    extra = node.integers("output_padding") or [0] * count
    extents = node.integers("output_shape")[-count:] or [
        extent * strides[k]
        if node.text("auto_pad").startswith("SAME")
        else (extent - 1) * strides[k] + weights.shape[k + 2] + extra[k] - pads[k] - pads[count + k]
        for k, extent in enumerate(image.shape[2:])
    ]
    blocks = (
        -(-extent // stride) * stride for extent, stride in zip(extents, strides, strict=True)
    )
    sums = node.temporary((image.shape[0], groups * weights.shape[1], *blocks), like)
    layouts = f"n gc {axes}", f"gc f {axes}", f"n gf {axes}"
    source, kernel, output = map(LaidOut, (image, weights, sums), layouts)
    node.steps.append(transposed_convolution(source, kernel, output, strides, groups))
    uncropped = with_bias(node, rescaled(node, sums, node.input(0)), node.optional(2))
    return node.part(uncropped, (*sums.shape[:2], *extents))


def _max_pool(node: Node) -> list[GraphValue]:
    peaks = pooled(node, node.input(0), "max({0})")
    return [peaks, *[node.compute("+{0}", peaks, like=INT64) for _ in node.outputs[1:]]]


def _pool(node: Node, formula: str, then: str = "") -> GraphValue:
    sums = pooled(node, node.input(0), formula)
    return node.compute(then, sums) if then else sums


def _local_response(node: Node) -> GraphValue:
    """Divides by a power of the squares that a window over the channels holds."""
    image, size = node.input(0), node.integer("size")
    rows = node.view(image, (*image.shape[:2], -1))
    sums = node.temporary(rows.shape, rows)
    tensors = LaidOut(rows, "n h c"), LaidOut(sums, "n h c")
    node.steps.append(pool("sum({0} * {0})", *tensors, [size], [Slide(pad=(size - 1) // 2)]))
    return node.compute("{0} * pow(1 + 0.0001 * {1}, -0.75)", image, node.view(sums, image.shape))


AVERAGE = "sum({0} / COUNT)"
READERS: dict[str, Reader] = {
    "Conv": _conv,
    "FusedConv": _conv,
    "ConvTranspose": _conv_transpose,
    **dict.fromkeys(("MaxPool", "GlobalMaxPool"), _max_pool),
    **dict.fromkeys(("AveragePool", "GlobalAveragePool"), partial(_pool, formula=AVERAGE)),
    **dict.fromkeys(
        ("LpPool", "GlobalLpPool"), partial(_pool, formula="sum({0} * {0})", then="sqrt({0})")
    ),
    "LRN": _local_response,
}
