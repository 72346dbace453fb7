"""Operators that arrange elements, or fetch them by their index."""

from math import floor, prod

from comet_sim.frontends.graph import GraphValue
from comet_sim.frontends.onnx.node import Node, Reader, resized
from comet_sim.frontends.steps import NotUnderstoodError, broadcast, spelled


def slices(node: Node) -> list[slice]:
    """What a Slice takes of each axis."""
    rank = len(node.input(0).shape)
    starts, ends = node.integers("starts", 1), node.integers("ends", 2)
    axes = node.integers("axes", 3) or range(len(starts))
    steps = node.integers("steps", 4) or [1] * len(starts)
    taken = [slice(None)] * rank
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        taken[node.axis(axis, rank)] = slice(start, end, step)
    return taken


def padding(pads: list[int], axes: list[int], rank: int) -> list[tuple[int, int]]:
    """What a Pad puts before and after each axis."""
    sides = [(0, 0)] * rank
    half = len(pads) // 2
    for axis, before, after in zip(axes or range(rank), pads[:half], pads[half:], strict=True):
        sides[axis] = before, after
    return sides


def _reshape(node: Node) -> GraphValue:
    value, copies = node.input(0), not node.integer("allowzero", 0)
    asked = enumerate(node.integers("shape", 1))
    return node.view(value, [value.shape[k] if n == 0 and copies else n for k, n in asked])


def _flatten(node: Node) -> GraphValue:
    value, axis = node.input(0), node.integer("axis", 1)
    return node.view(value, (prod(value.shape[:axis]), prod(value.shape[axis:])))


def _squeeze(node: Node) -> GraphValue:
    value = node.input(0)
    axes = [node.axis(axis, len(value.shape)) for axis in node.integers("axes", 1)]
    kept = [n for k, n in enumerate(value.shape) if (k not in axes if axes else n != 1)]
    return node.view(value, kept)


def _unsqueeze(node: Node) -> GraphValue:
    value, axes = node.input(0), node.integers("axes", 1)
    shape = list(value.shape)
    for axis in sorted(node.axis(axis, len(value.shape) + len(axes)) for axis in axes):
        shape.insert(axis, 1)
    return node.view(value, shape)


def _transpose(node: Node) -> GraphValue:
    value = node.input(0)
    return node.permuted(value, node.integers("perm") or range(len(value.shape))[::-1])


def _expand(node: Node) -> GraphValue:
    value = node.input(0)
    shape = broadcast([value, value._replace(shape=tuple(node.integers("shape", 1)))])
    return value if shape == value.shape else node.map("{0}", [value], node.temporary(shape, value))


def _tile(node: Node) -> GraphValue:
    value, multiples = node.input(0), node.integers("repeats", 1)
    shape = [count * extent for count, extent in zip(multiples, value.shape, strict=True)]
    return node.tile(value, multiples, node.temporary(shape, value))


def _slice(node: Node) -> GraphValue:
    value, taken = node.input(0), slices(node)
    shape = [len(range(extent)[part]) for extent, part in zip(value.shape, taken, strict=True)]
    if any((part.step or 1) < 0 for part in taken):
        return node.layout([value], node.temporary(shape, value))
    return node.part(value, shape)


def _split(node: Node) -> list[GraphValue]:
    value = node.input(0)
    axis = node.axis(node.integer("axis", 0), len(value.shape))
    extent, count = value.shape[axis], len(node.outputs)
    each = -(-extent // count)
    even = [max(min(each, extent - k * each), 0) for k in range(count)]
    return node.split(value, axis, node.integers("split", 1) or even)


def _concat(node: Node) -> GraphValue:
    rank = max(len(part.shape) for part in node.given())
    return node.joined(node.given(), node.axis(node.integer("axis", 1), rank))


def _pad(node: Node) -> GraphValue:
    value = node.input(0)
    sides = padding(node.integers("pads", 1), node.integers("axes", 3), len(value.shape))
    # A convolution or pool that reads the result looks for these.
    node.attributes["sides"] = sides
    return node.part(value, [n + sum(side) for n, side in zip(value.shape, sides, strict=True)])


def _depth_to_space(node: Node) -> GraphValue:
    value, side = node.input(0), node.integer("blocksize")
    node.ranked(4, value)
    n, _, h, w = value.shape
    if node.text("mode", "DCR") == "DCR":
        moved = node.permuted(node.view(value, (n, side, side, -1, h, w)), (0, 3, 4, 1, 5, 2))
    else:
        moved = node.permuted(node.view(value, (n, -1, side, side, h, w)), (0, 1, 4, 2, 5, 3))
    return node.view(moved, (n, -1, h * side, w * side))


def _space_to_depth(node: Node) -> GraphValue:
    value, side = node.input(0), node.integer("blocksize")
    node.ranked(4, value)
    n, c, h, w = value.shape
    blocks = node.view(value, (n, c, h // side, side, w // side, side))
    return node.view(node.permuted(blocks, (0, 3, 5, 1, 2, 4)), (n, -1, h // side, w // side))


def gathered(node: Node, table: GraphValue, indices: GraphValue, axis: int = 0) -> GraphValue:
    axis = node.axis(axis, len(table.shape))
    shape = (*table.shape[:axis], *indices.shape, *table.shape[axis + 1 :])
    # One index that is known takes a slice.
    if indices.elements == 1 and indices.name in node.values.numbers:
        return node.view(node.part(table, resized(table.shape, axis, 1)), shape)
    return node.fetch([table, indices], node.temporary(shape, table))


def _gather(node: Node) -> GraphValue:
    return gathered(node, node.input(0), node.input(1), node.integer("axis", 0))


def _gather_elements(node: Node) -> GraphValue:
    table, indices = node.input(0), node.input(1)
    return node.fetch([table, indices], node.temporary(indices.shape, table))


def _gather_nd(node: Node) -> GraphValue:
    table, indices = node.input(0), node.input(1)
    rest = table.shape[node.integer("batch_dims", 0) + indices.shape[-1] :]
    return node.fetch([table, indices], node.temporary((*indices.shape[:-1], *rest), table))


def _scatter(node: Node) -> GraphValue:
    table, indices, new = map(node.input, range(3))
    return node.scatter(table, indices, new, node.temporary(table.shape, table))


def _update_cache(node: Node) -> GraphValue:
    cache, new = node.input(0), node.input(1)
    return node.layout([cache, new], node.temporary(cache.shape, cache))


def _one_hot(node: Node) -> GraphValue:
    indices, (depth,) = node.input(0), node.integers("depth", 1)
    axis = node.axis(node.integer("axis", -1), len(indices.shape) + 1)
    column = node.view(indices, (*indices.shape[:axis], 1, *indices.shape[axis:]))
    output = node.temporary(resized(column.shape, axis, depth), node.input(2))
    return node.map("select({0}, 1, 0)", [column], output)


def _resize(node: Node) -> GraphValue:
    image = node.input(0)
    axes = node.integers("axes") or range(len(image.shape))
    if node.text("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise NotUnderstoodError("that keeps the aspect ratio")
    extents = node.integers("sizes", 3)
    if not extents:
        given = node.optional(1 if node.opset < 11 else 2)
        scales = node.contents(given) if given else node.attributes.get("scales", ())
        # A scale is a 32-bit float, which may fall just short of the fraction that it stands for.
        pairs = zip(axes, scales, strict=True)
        extents = [floor(image.shape[axis] * scale * (1 + 1e-7)) for axis, scale in pairs]
    shape = list(image.shape)
    for axis, extent in zip(axes, extents, strict=True):
        shape[axis] = extent
    changed = sum(old != new for old, new in zip(image.shape, shape, strict=True))
    points = {"linear": 2, "bilinear": 2, "cubic": 4}.get(node.text("mode"), 1) ** changed
    output = node.temporary(shape, image)
    return node.interpolate(image, points, output) if points > 1 else node.fetch([image], output)


def _sequence(node: Node, members: list[GraphValue]) -> GraphValue:
    """A value that stands for a list of tensors."""
    value = node.temporary((0,), node.input(0))
    node.values.sequences[value.name] = members
    return value


def _members(node: Node) -> list[GraphValue]:
    if node.input(0).name not in node.values.sequences:
        raise NotUnderstoodError("on a sequence that is made at run time")
    return node.values.sequences[node.input(0).name]


def _split_to_sequence(node: Node) -> GraphValue:
    value, given = node.input(0), node.optional(1)
    axis = node.axis(node.integer("axis", 0), len(value.shape))
    extents, whole = node.integers("split", 1) or [1], value.shape[axis]
    if not (given and given.shape):
        node.require(whole <= 4096 * extents[0], f"cuts {spelled(value)} into over 4,096 parts")
        extents = [min(extents[0], whole - start) for start in range(0, whole, extents[0])]
    parts = node.split(value, axis, extents)
    if not given and not node.integer("keepdims", 1):
        parts = [node.view(part, value.shape[:axis] + value.shape[axis + 1 :]) for part in parts]
    return _sequence(node, parts)


def _concat_sequence(node: Node) -> GraphValue:
    parts, stacks = _members(node), node.integer("new_axis", 0)
    axis = node.axis(node.integer("axis"), len(parts[0].shape) + stacks)
    if stacks:
        parts = [node.view(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in parts]
    return node.joined(parts, axis)


READERS: dict[str, Reader] = {
    "Identity": lambda node: node.input(0),
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": _squeeze,
    "Unsqueeze": _unsqueeze,
    "Transpose": _transpose,
    "Expand": _expand,
    "Tile": _tile,
    "Slice": _slice,
    "Split": _split,
    "Concat": _concat,
    "Pad": _pad,
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    **dict.fromkeys(("Scatter", "ScatterElements", "ScatterND"), _scatter),
    "TensorScatter": _update_cache,
    "OneHot": _one_hot,
    "Resize": _resize,
    "Upsample": _resize,
    "SplitToSequence": _split_to_sequence,
    "SequenceConstruct": lambda node: _sequence(node, node.given()),
    "SequenceAt": lambda node: _members(node)[node.integers("position", 1)[0]],
    "ConcatFromSequence": _concat_sequence,
}
