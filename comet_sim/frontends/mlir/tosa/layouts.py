"""Operations that only arrange elements, in the tosa and tensor dialects."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from math import prod

from comet_sim.frontends.graph import GraphValue
from comet_sim.frontends.mlir.tosa.reading import Reader, Reading
from comet_sim.frontends.steps import spelled

# None for an extent that is not known.
Shape = list[int | None]
_BARRIERS = (
    "util.optimization_barrier",
    "stablehlo.optimization_barrier",
    "iree_tensor_ext.compute_barrier.start",
    "iree_tensor_ext.compute_barrier.end",
    "flow.tensor.barrier",
    "flow.tensor.tie_shape",
    "hal.tensor.barrier",
)


def transpose(reading: Reading, value: GraphValue, order: Sequence[int]) -> None:
    if sorted(order) != list(range(len(value.shape))):
        raise reading.statement.error(f"cannot put the axes of {spelled(value)} in order {order}")
    output = reading.result([value.shape[axis] for axis in order])
    reading.nest(output.elements, 0, 2)
    reading.transpose(value, order, output)


def _transpose(reading: Reading) -> None:
    (value,) = reading.operands(1)
    transpose(reading, value, reading.known("perms", len(value.shape), operand=1))


def _reshape(reading: Reading) -> None:
    (value,) = reading.operands(1)
    statement = reading.statement
    declared = next((t.shape for t in statement.result_types if t.shape is not None), None)
    asked = reading.integers("output_shape")
    if statement.name.endswith(".reshape"):
        asked = reading.integers("new_shape", operand=1)
    shape = [extent if extent and extent > 0 else None for extent in asked]
    if statement.name == "tensor.collapse_shape":
        shape = _collapsed(reading, value)
    stated = list(shape)
    if declared is not None and len(shape) != len(declared):
        shape = list(value.shape if len(value.shape) == len(declared) else declared)
    shape = [a or b for a, b in zip(declared or shape, shape, strict=True)]
    if shape.count(None) == 1:
        shape[shape.index(None)] = value.elements // prod(extent or 1 for extent in shape)
    output = reading.result(shape)
    reading.reshape(value, output)
    # One number may stand for a constant whose extents are all equal.
    if len(stated) > 1:
        reading.shaped(stated, output)
    if statement.name == "tensor.expand_shape" and (merged := _collapsed(reading, output)):
        reading.shaped(merged, value)


def _collapsed(reading: Reading, value: GraphValue) -> list[int | None]:
    statement = reading.statement
    groups = statement.attributes.get("reassociation", next(iter(statement.literals), ()))
    return [
        prod(extent for axis, extent in enumerate(value.shape) if axis in reading.listed(group))
        for group in (groups if isinstance(groups, tuple) else ())
    ]


def _same(reading: Reading) -> None:
    """Reads a cast that changes the type and leaves the elements as they are."""
    (value,) = reading.operands(1)
    reading.reshape(value, reading.result(value.shape))


def _materialize(reading: Reading) -> None:
    """Reads `materialize_in_destination`, which has no result if the destination is a buffer."""
    value, destination = reading.operands(2)
    reading.shaped(value.shape, destination)
    if reading.statement.results:
        _same(reading)


def _barrier(reading: Reading) -> None:
    """Reads an optimization barrier: it returns its operands, no longer known as constants."""
    scope, results = reading.scope, reading.statement.results
    for name, value in zip(results, reading.operands(len(results)), strict=True):
        scope.values[name] = output = value._replace(name=scope.prefix + name)
        reading.reshape(value, output)
        scope.splats.pop(output.name, None)
        if value.name in scope.scalars:
            scope.scalars.add(output.name)
    if len(results) == len(reading.statement.result_types) == 1:
        reading.typed(results[0], scope.values[results[0]], reading.statement.result_types[0])


def _block(reading: Reading, whole: GraphValue, part: Sequence[int | None] | None) -> Shape | None:
    """The shape of the block of `whole` that a slice names, which is declared to be `part`."""
    statement = reading.statement
    lists = [reading.listed(item) for item in statement.literals if isinstance(item, tuple)]
    if statement.name == "tosa.slice":
        lists = [reading.integers("start", operand=1), reading.integers("size", operand=2), ()]
    elif len(lists) != 3:
        lists = [reading.integers(f"static_{name}") for name in ("offsets", "sizes", "strides")]
        lists = [tuple(None if n is None or n < 0 else n for n in x) for x in lists]
    starts, sizes, strides = lists
    if not sizes:
        return None
    reading.ranked(len(sizes), whole)
    shape: list[int | None] = []
    for extent, start, size, stride in zip_longest(whole.shape, starts, sizes, strides):
        if extent is None:
            raise statement.error(f"has more offsets or strides than {spelled(whole)} has axes")
        # In TOSA, a size of -1 takes the rest.
        shape.append(extent - (start or 0) if size is not None and size < 0 else size)
        last = (start or 0) + ((shape[-1] or 1) - 1) * (stride or 1)
        cause = f"reaches index {last} of axis {len(shape) - 1} of {spelled(whole)}"
        reading.require(shape[-1] == 0 or 0 <= last < extent, cause)
    # The tensor dialect may leave out axes of one element.
    axis = 0
    while part is not None and statement.name != "tosa.slice" and len(part) < len(shape) > axis:
        if shape[axis] == 1 and (axis >= len(part) or part[axis] != 1):
            del shape[axis]
        else:
            axis += 1
    return shape


def _slice(reading: Reading) -> None:
    (value,) = reading.operands(1)
    declared = next((t.shape for t in reading.statement.result_types), None)
    shape = _block(reading, value, declared)
    output = reading.result(shape)
    reading.require(output.elements <= value.elements, f"takes more than all of {spelled(value)}")
    if output.elements == value.elements:
        reading.reshape(value, output)
    else:
        reading.inherit(value, reading.layout([value], output))


def _concat(reading: Reading, axis_name: str) -> None:
    (first,) = reading.operands(1)
    parts = reading.operands()
    reading.ranked(len(first.shape), *parts)
    axis = reading.axis(first, axis_name)
    reading.shaped((*first.shape[:axis], None, *first.shape[axis + 1 :]), *parts)
    length = sum(part.shape[axis] for part in parts)
    reading.layout(parts, reading.result((*first.shape[:axis], length, *first.shape[axis + 1 :])))


def _pad(reading: Reading) -> None:
    (value,) = reading.operands(1)
    padding = reading.integers("padding", operand=1)
    if reading.statement.name == "tensor.pad":
        lists = [item for item in reading.statement.literals if isinstance(item, tuple)]
        low, high = map(reading.listed, lists) if len(lists) == 2 else _static_padding(reading)
    else:
        padding *= 2 * len(value.shape) if len(padding) == 1 else 1
        low, high = padding[::2], padding[1::2]
    if low:
        reading.ranked(len(low), value)
    shape = [
        None if before is None or after is None else before + extent + after
        for before, extent, after in zip(low, value.shape, high, strict=False)
    ]
    output = reading.layout([value], reading.result(shape or [None] * len(value.shape)))
    if shape and None not in shape and len(shape) == len(value.shape) == len(output.shape):
        reading.scope.padded[output.name] = value, tuple(before or 0 for before in low)


def _static_padding(reading: Reading) -> list[tuple[int | None, ...]]:
    """The low and high padding in generic syntax, where a negative number means dynamic."""
    sides = (reading.integers(f"static_{side}") for side in ("low", "high"))
    return [tuple(None if n is None or n < 0 else n for n in side) for side in sides]


def _tile(reading: Reading) -> None:
    (value,) = reading.operands(1)
    multiples = reading.known("multiples", len(value.shape), operand=1)
    output = reading.result([n * extent for n, extent in zip(multiples, value.shape, strict=True)])
    reading.nest(output.elements, 0, 2)
    reading.tile(value, multiples, output)


def _reverse(reading: Reading) -> None:
    (value,) = reading.operands(1)
    reading.nest(value.elements, 1, 1)
    reading.layout([value], reading.result(value.shape))


def _insert(reading: Reading) -> None:
    part, whole = reading.operands(2)
    if reading.statement.name == "tensor.insert_slice":
        block = _block(reading, whole, part.shape)
        reading.shaped(part.shape if block is None else block, part)
    reading.layout([part, whole], reading.result(whole.shape))


def _rearranged(reading: Reading) -> None:
    """Packing into tiles, or unpacking."""
    source, destination = reading.operands(2)
    output = reading.result(destination.shape)
    plain, packed = (output, source) if "unpack" in reading.statement.name else (source, output)
    axes = reading.integers("inner_dims_pos")
    tiles = reading.integers("inner_tiles") or reading.integers("static_inner_tiles")
    sizes = [size if size and size > 0 else None for size in tiles]
    outer: Shape = list(plain.shape)
    order = reading.integers("outer_dims_perm") or range(len(outer))
    if len(axes) != len(sizes) or not {*axes, *order} <= set(range(len(outer))):
        raise reading.statement.error(f"has tiles or axes that do not suit {spelled(plain)}")
    for axis, size in zip(axes, sizes, strict=True):
        outer[axis or 0] = size and -(-plain.shape[axis or 0] // size)
    reading.shaped([*(outer[axis or 0] for axis in order), *sizes], packed)
    reading.layout([source], output)


READERS: dict[str, Reader] = {
    "tosa.transpose": _transpose,
    "tosa.reshape": _reshape,
    "tensor.reshape": _reshape,
    "tensor.expand_shape": _reshape,
    "tensor.collapse_shape": _reshape,
    **dict.fromkeys(("tosa.identity", "tensor.cast", "tensor.bitcast", "memref.cast"), _same),
    **dict.fromkeys(("quant.scast", "builtin.unrealized_conversion_cast"), _same),
    **{f"bufferization.to_{kind}": _same for kind in ("tensor", "memref", "buffer")},
    "bufferization.materialize_in_destination": _materialize,
    **dict.fromkeys(_BARRIERS, _barrier),
    "tosa.slice": _slice,
    "tensor.extract_slice": _slice,
    "tosa.concat": partial(_concat, axis_name="axis"),
    "tensor.concat": partial(_concat, axis_name="dim"),
    "tosa.pad": _pad,
    "tensor.pad": _pad,
    "tosa.tile": _tile,
    "tosa.reverse": _reverse,
    "tensor.insert_slice": _insert,
    "tensor.insert": _insert,
    **dict.fromkeys(("tensor.pack", "tensor.unpack", "linalg.pack", "linalg.unpack"), _rearranged),
}
