"""Reductions, and the softmaxes and norms that are built on them."""

from collections.abc import Sequence
from functools import partial
from math import prod

from comet_sim.frontends.graph import GraphValue
from comet_sim.frontends.onnx.layouts import gathered
from comet_sim.frontends.onnx.node import Node, Reader, resized
from comet_sim.frontends.onnx.values import INT32, INT64

# The reduction, and what is then done to its result. A formula reduces by sum or by maximum, so
# the others take the one that costs the same.
_REDUCTIONS = {
    "Sum": ("sum({0})", ""),
    "Prod": ("sum({0})", ""),
    "Mean": ("sum({0})", "{0} / COUNT"),
    "Max": ("max({0})", ""),
    "Min": ("max({0})", ""),
    "L1": ("sum(abs({0}))", ""),
    "L2": ("sum({0} * {0})", "sqrt({0})"),
    "SumSquare": ("sum({0} * {0})", ""),
    "LogSum": ("sum({0})", "log({0})"),
    "LogSumExp": ("sum(exp({0}))", "log({0})"),
}
_WITH_INDEX = "max(select({0}, {0}, 0))"


def softmax(node: Node, value: GraphValue) -> GraphValue:
    axes = _softmax_axes(node, value)
    return node.softmax(value, axes, node.temporary(value.shape, value))


def _softmax_axes(node: Node, value: GraphValue) -> range:
    """Before operator set 13, a softmax runs over all the axes from the one that it names."""
    old, rank = node.attributes.get("opset", node.opset) < 13, len(value.shape)
    axis = node.axis(node.integer("axis", min(1, rank - 1) if old else -1), rank)
    return range(axis, rank if old else axis + 1)


def _log_softmax(node: Node) -> GraphValue:
    value = node.input(0)
    axes = _softmax_axes(node, value)
    shifted = node.compute("{0} - {1}", value, node.reduced("max({0})", value, axes))
    total = node.reduced("sum({0})", node.compute("exp({0})", shifted), axes)
    return node.compute("{0} - {1}", shifted, node.compute("log({0})", total))


def _kept(node: Node, value: GraphValue, axes: Sequence[int]) -> GraphValue:
    if node.integer("keepdims", 1):
        return value
    return node.view(value, [extent for k, extent in enumerate(value.shape) if k not in axes])


def _reduce(node: Node, formula: str, then: str) -> GraphValue:
    value = node.input(0)
    axes = [node.axis(axis, len(value.shape)) for axis in node.integers("axes", 1)]
    if not axes and node.integer("noop_with_empty_axes", 0):
        return value
    axes = axes or list(range(len(value.shape)))
    result = node.reduced(formula, value, axes)
    if then:
        count = prod(value.shape[axis] for axis in axes)
        result = node.compute(then.replace("COUNT", str(count)), result)
    return _kept(node, result, axes)


def _arg_max(node: Node) -> GraphValue:
    value = node.input(0)
    axis = node.axis(node.integer("axis", 0), len(value.shape))
    indices = node.temporary(resized(value.shape, axis, 1), INT64)
    return _kept(node, node.reduce(_WITH_INDEX, value, [axis], indices), [axis])


def _top_k(node: Node) -> list[GraphValue]:
    """Costs one pass that finds a maximum and its index, and the writing of the k results."""
    value, (count,) = node.input(0), node.integers("k", 1)
    axis = node.axis(node.integer("axis", -1), len(value.shape))
    peak, shape = node.reduced(_WITH_INDEX, value, [axis]), resized(value.shape, axis, count)
    return [node.fetch([peak], node.temporary(shape, like)) for like in (value, INT64)]


def _normalized(
    node: Node, value: GraphValue, axes: Sequence[int], centred: bool
) -> list[GraphValue]:
    """A layer norm or RMS norm before its scale, with the mean and the inverse deviation."""
    count = prod(value.shape[axis] for axis in axes)
    statistics = []
    if centred:
        statistics.append(node.compute(f"{{0}} / {count}", node.reduced("sum({0})", value, axes)))
        value = node.compute("{0} - {1}", value, statistics[0])
    squares = node.reduced("sum({0})", node.compute("{0} * {0}", value), axes)
    statistics.append(node.compute(f"rsqrt({{0}} / {count} + 1e-05)", squares))
    return [node.compute("{0} * {1}", value, statistics[-1]), *statistics]


def _affine(
    node: Node, value: GraphValue, scale: GraphValue, bias: GraphValue | None
) -> GraphValue:
    return node.plus(node.compute("{0} * {1}", value, scale), bias)


def _layer_norm(node: Node, centred: bool) -> list[GraphValue]:
    value = node.input(0)
    axes = range(node.axis(node.integer("axis", -1), len(value.shape)), len(value.shape))
    plain, *statistics = _normalized(node, value, axes, centred)
    return [_affine(node, plain, node.input(1), node.optional(2)), *statistics]


def _skip_norm(node: Node, centred: bool) -> list[GraphValue]:
    """A norm of the sum of an input, a residual and a bias. That sum is its fourth result."""
    total = node.plus(node.input(0), node.optional(4 if centred else 3), node.input(1))
    plain, *statistics = _normalized(node, total, [len(total.shape) - 1], centred)
    result = _affine(node, plain, node.input(2), node.optional(3) if centred else None)
    return [result, statistics[0], statistics[-1], total]


def _embed_norm(node: Node) -> list[GraphValue]:
    """A layer norm of the sum of the embeddings of words, positions and segments."""
    words, segments = node.input(0), node.optional(1)
    positions = node.optional(8) or node.constant(words.shape[1:], INT32)
    total = node.plus(
        gathered(node, node.input(2), words),
        gathered(node, node.input(3), positions),
        segments and gathered(node, node.input(4), segments),
    )
    plain = _normalized(node, total, [len(total.shape) - 1], centred=True)[0]
    lengths = node.layout(node.given(0, 7)[-1:], node.temporary(words.shape[:1], INT32))
    return [_affine(node, plain, node.input(5), node.input(6)), lengths, total]


def _batch_norm(node: Node) -> GraphValue:
    """At inference it is a scale and a shift, which grouping computes before the run."""
    value = node.input(0)
    scale, bias, mean, variance = (node.along_axis(node.input(k), 1, value) for k in range(1, 5))
    factor = node.compute("{0} * rsqrt({1} + 1e-05)", scale, variance)
    shift = node.compute("{0} - {1} * {2}", bias, mean, factor)
    return node.compute("{0} * {1} + {2}", value, factor, shift)


def _group_norm(node: Node) -> GraphValue:
    """An instance norm has a group for each channel. Scales are for each channel or group."""
    value = node.input(0)
    batch, channels = value.shape[:2]
    groups = node.integer("num_groups", channels)
    rows = node.view(value, (batch, groups, channels // groups, -1))
    scale, bias = (node.view(node.input(k), (groups, -1, 1)) for k in (1, 2))
    plain = _normalized(node, rows, [2, 3], centred=True)[0]
    return node.view(_affine(node, plain, scale, bias), value.shape)


def _mean_variance_norm(node: Node) -> GraphValue:
    value = node.input(0)
    axes = [node.axis(axis, len(value.shape)) for axis in node.integers("axes") or (0, 2, 3)]
    return _normalized(node, value, axes, centred=True)[0]


def _lp_norm(node: Node) -> GraphValue:
    value = node.input(0)
    formula, then = _REDUCTIONS["L1" if node.integer("p", 2) == 1 else "L2"]
    length = node.reduced(formula, value, [node.axis(node.integer("axis", -1), len(value.shape))])
    return node.compute("{0} / {1}", value, node.compute(then or "{0}", length))


READERS: dict[str, Reader] = {
    **{
        f"Reduce{name}": partial(_reduce, formula=f, then=g) for name, (f, g) in _REDUCTIONS.items()
    },
    "ArgMax": _arg_max,
    "ArgMin": _arg_max,
    "TopK": _top_k,
    "Softmax": lambda node: softmax(node, node.input(0)),
    "LogSoftmax": _log_softmax,
    "LayerNormalization": partial(_layer_norm, centred=True),
    "RMSNormalization": partial(_layer_norm, centred=False),
    "SimplifiedLayerNormalization": partial(_layer_norm, centred=False),
    "SkipLayerNormalization": partial(_skip_norm, centred=True),
    "SkipSimplifiedLayerNormalization": partial(_skip_norm, centred=False),
    "EmbedLayerNormalization": _embed_norm,
    "BatchNormalization": _batch_norm,
    "InstanceNormalization": _group_norm,
    "GroupNormalization": _group_norm,
    "MeanVarianceNormalization": _mean_variance_norm,
    "LpNormalization": _lp_norm,
}
