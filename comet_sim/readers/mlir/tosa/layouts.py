"""Operations that only arrange elements, in the tosa and tensor dialects."""

from collections.abc import Sequence
from functools import partial
from math import prod

from comet_sim.readers.mlir.tosa.reading import Reader, Reading, spelled
from comet_sim.spec.graph import Access, Value


def transpose(reading: Reading, value: Value, order: Sequence[int]) -> None:
    if sorted(order) != list(range(len(value.shape))):
        raise reading.statement.error(f"cannot put the axes of {spelled(value)} in order {order}")
    output = reading.result([value.shape[axis] for axis in order])
    reading.nest(output.elements, 0, 2)
    source = Access(value, tuple(range(len(order))))
    reading.step("alias", Access(output, tuple(order)), [source], value.shape)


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
    if declared is not None and len(shape) != len(declared):
        shape = list(value.shape if len(value.shape) == len(declared) else declared)
    shape = [a or b for a, b in zip(declared or shape, shape, strict=True)]
    if shape.count(None) == 1:
        shape[shape.index(None)] = value.elements // prod(extent or 1 for extent in shape)
    reading.reshape(value, reading.result(shape))


def _collapsed(reading: Reading, value: Value) -> list[int | None]:
    statement = reading.statement
    groups = statement.attributes.get("reassociation", next(iter(statement.literals), ()))
    return [
        prod(extent for axis, extent in enumerate(value.shape) if axis in reading.listed(group))
        for group in (groups if isinstance(groups, tuple) else ())
    ]


def _same(reading: Reading) -> None:
    """The same elements under another type."""
    (value,) = reading.operands(1)
    reading.reshape(value, reading.result(value.shape))


def _slice(reading: Reading) -> None:
    (value,) = reading.operands(1)
    lists = [item for item in reading.statement.literals if isinstance(item, tuple)]
    if reading.statement.name == "tosa.slice":
        asked = reading.integers("size", operand=2)
    else:
        asked = reading.listed(lists[1]) if len(lists) > 1 else ()
    shape = [
        whole if extent is not None and extent < 0 else extent
        for extent, whole in zip(asked, value.shape, strict=False)
    ]
    rank = next((len(t.shape) for t in reading.statement.result_types if t.shape), len(shape))
    while len(shape) > rank and 1 in shape:
        shape.remove(1)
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
    length = sum(part.shape[axis] for part in parts)
    reading.layout(parts, reading.result((*first.shape[:axis], length, *first.shape[axis + 1 :])))


def _pad(reading: Reading) -> None:
    (value,) = reading.operands(1)
    padding = reading.integers("padding", operand=1)
    if reading.statement.name == "tensor.pad":
        lists = [item for item in reading.statement.literals if isinstance(item, tuple)]
        low, high = map(reading.listed, lists) if len(lists) == 2 else ((), ())
    else:
        padding *= 2 * len(value.shape) if len(padding) == 1 else 1
        low, high = padding[::2], padding[1::2]
    shape = [
        None if before is None or after is None else before + extent + after
        for before, extent, after in zip(low, value.shape, high, strict=False)
    ]
    reading.layout([value], reading.result(shape))


def _tile(reading: Reading) -> None:
    """A broadcast along a new axis before each of the operand's."""
    (value,) = reading.operands(1)
    rank = len(value.shape)
    pairs = zip(reading.known("multiples", rank, operand=1), value.shape, strict=True)
    sizes = [extent for pair in pairs for extent in pair]
    output = reading.result([sizes[2 * axis] * sizes[2 * axis + 1] for axis in range(rank)])
    reading.nest(output.elements, 0, 2)
    copies = Access(reading.temporary(sizes, value), tuple(range(2 * rank)))
    reading.step("alias", copies, [Access(value, tuple(range(1, 2 * rank, 2)))], sizes)
    reading.reshape(copies.value, output)


def _reverse(reading: Reading) -> None:
    (value,) = reading.operands(1)
    reading.nest(value.elements, 1, 1)
    reading.layout([value], reading.result(value.shape))


def _insert(reading: Reading) -> None:
    part, whole = reading.operands(2)
    reading.layout([part, whole], reading.result(whole.shape))


def _rearranged(reading: Reading) -> None:
    reading.layout(reading.operands(1), reading.result())


READERS: dict[str, Reader] = {
    "tosa.transpose": _transpose,
    "tosa.reshape": _reshape,
    "tensor.reshape": _reshape,
    "tensor.expand_shape": _reshape,
    "tensor.collapse_shape": _reshape,
    **dict.fromkeys(("tosa.identity", "tensor.cast", "tensor.bitcast", "memref.cast"), _same),
    **dict.fromkeys(("quant.scast", "builtin.unrealized_conversion_cast"), _same),
    **{f"bufferization.to_{kind}": _same for kind in ("tensor", "memref", "buffer")},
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
