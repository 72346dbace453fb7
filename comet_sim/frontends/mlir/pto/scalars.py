"""Integers, pointers, views and tiles: the operations that take no time."""

from collections.abc import Sequence
from functools import partial

from comet_sim.frontends.mlir.integers import INTEGER_OPERATIONS, evaluate, wrapped
from comet_sim.frontends.mlir.pto.rank import Handler, Rank
from comet_sim.frontends.mlir.pto.values import (
    Integer,
    Pointer,
    PtoTile,
    Unknown,
    Value,
    View,
    bits_of,
    extent,
    shaped,
    space_of,
)
from comet_sim.frontends.mlir.statements import INDEX_BITS, MlirStatement, Use
from comet_sim.spec.kernel import Area

MAX_AXES = 5
FLOAT = Unknown("floating-point data")


def operands(statement: MlirStatement, least: int) -> tuple[str, ...]:
    if len(statement.operands) < least:
        raise statement.error(f"needs {least} operands, and has {len(statement.operands)}")
    return statement.operands


def moved(
    rank: Rank, statement: MlirStatement, pointer: Pointer, name: str, stride: int
) -> Pointer:
    """`pointer`, advanced by the operand `name` times `stride`.

    If the operand is the offset of a peer's buffer, the result points into that peer's memory.
    """
    buffer, offset, step = pointer.buffer, pointer.offset, rank.value(statement, name)
    if isinstance(step, Unknown):
        return Pointer(buffer, pointer.element, step, pointer.space)
    step = rank.get(statement, name, Integer)
    if step.peer is not None:
        buffer = buffer._replace(rank=step.peer)
    if not isinstance(offset, Unknown):
        offset += step.number * stride
    return Pointer(buffer, pointer.element, offset, pointer.space)


def _constant(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    number = statement.attributes.get("value", next(iter(statement.literals), None))
    type_ = statement.result_types[0] if statement.result_types else None
    if not isinstance(number, int) or (type_ and "f" in type_.element):
        return [FLOAT]
    bits = type_.bits if type_ else 1
    return [Integer(wrapped(number, bits), bits)]


def _arithmetic(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    given = [rank.value(statement, name) for name in operands(statement, 1)]
    if unknown := [value for value in given if isinstance(value, Unknown)]:
        return unknown[:1]
    integers = [rank.get(statement, name, Integer) for name in statement.operands]
    number = evaluate(statement, [integer.number for integer in integers], integers[0].bits)
    bits = 1 if statement.name == "arith.cmpi" else statement.result_types[0].bits
    peers = (integer.peer for integer in integers if integer.peer is not None)
    return [Integer(number, bits, next(peers, None))]


def _select(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    condition, *choices = operands(statement, 3)
    if isinstance(unknown := rank.value(statement, condition), Unknown):
        return [unknown]
    return [rank.value(statement, choices[0 if rank.integer(statement, condition) else 1])]


def _addptr(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    pointer, step, *_ = operands(statement, 2)
    return [moved(rank, statement, rank.get(statement, pointer, Pointer), step, 1)]


def _lists(statement: MlirStatement, first: str, second: str) -> tuple[tuple[str, ...], ...]:
    """Two lists of operands, which generic syntax runs together after the first operand."""
    rest = operands(statement, 3)[1:]
    lists = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    if first in statement.attributes:
        lists = statement.uses(first), statement.uses(second)
    if len(lists[0]) != len(lists[1]) or not 1 <= len(lists[0]) <= MAX_AXES:
        raise statement.error(f"needs as many {second} as {first}, from 1 to {MAX_AXES}")
    return lists


def _view(statement: MlirStatement, view: View, kind: str) -> Sequence[Value]:
    """Checks a view against the type that its operation gives it, if it gives one."""
    for type_ in statement.result_types:
        shape, element = shaped(type_.body)
        if type_.kind == kind:
            fixed = [n for n in shape if n is not None and n != 1]
            agrees = None in shape or fixed == [n for n in view.shape if n != 1]
            if not agrees or element != view.pointer.element:
                raise statement.error(f"makes a view of {view}, but its type says {type_.body}")
            view = View(view.pointer, view.shape, view.strides, static=None not in shape)
    return [view]


def _make_view(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    shape, strides = (
        tuple(rank.integer(statement, name) for name in names)
        for names in _lists(statement, "shape", "strides")
    )
    pointer = rank.get(statement, statement.operands[0], Pointer)
    return _view(statement, View(pointer, shape, strides), "pto.tensor_view")


def _partition(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    offsets, sizes = _lists(statement, "offsets", "sizes")
    whole = rank.get(statement, statement.operands[0], View)
    if len(offsets) != len(whole.shape):
        raise statement.error(f"has {len(offsets)} offsets for a view of {whole}")
    pointer = whole.pointer
    for name, stride in zip(offsets, whole.strides, strict=True):
        pointer = moved(rank, statement, pointer, name, stride)
    shape = tuple(rank.integer(statement, name) for name in sizes)
    return _view(statement, View(pointer, shape, whole.strides), "pto.partition_tensor_view")


def _alloc_tile(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    body = "".join(type_.body for type_ in statement.result_types)
    parts = [part.strip().partition("=") for part in body.split(",")]
    keys = {key.strip(): value.strip() for key, sign, value in parts if sign}
    if len(parts) > 1 and not parts[0][1]:
        shape, element = shaped(parts[1][0])
        keys |= {"loc": parts[0][0], "dtype": element}
        keys |= dict(zip(("rows", "cols"), map(str, shape), strict=False))
        keys |= dict(zip(("v_row", "v_col"), keys.get("valid", "").split("x"), strict=False))
    rows, columns = (extent(keys.get(key, "")) for key in ("rows", "cols"))
    if not (rows and columns and bits_of(keys.get("dtype", ""))):
        raise statement.error("needs a type such as !pto.tile_buf<vec, 8x256xf32>")
    given = dict(statement.attributes)
    if isinstance(counts := given.get("operandSegmentSizes"), tuple):
        names = (n for n, k in zip(("addr", "valid_row", "valid_col"), counts, strict=False) if k)
        given |= dict(zip(names, map(Use, statement.operands), strict=False))
    valid = []
    for key, clause, whole in (("v_row", "valid_row", rows), ("v_col", "valid_col", columns)):
        use = given.get(clause)
        stated = extent(keys.get(key, ""))
        valid.append(rank.integer(statement, use.name) if isinstance(use, Use) else stated)
        if valid[-1] is not None and not 0 < valid[-1] <= whole:
            raise statement.error(f"has {clause} {valid[-1]}, in a tile of {rows}x{columns}")
    used = (valid[0] or rows, valid[1] or columns)
    dynamic = (keys.get("v_row") == "?", keys.get("v_col") == "?")
    space = space_of(keys.get("loc", ""))
    # With no address, the compiler gives each allocation one place, however often it is reached.
    area = Area(f"tile at {statement.dictionary[0]}")
    use = given.get("addr")
    if isinstance(use, Use) and isinstance(address := rank.value(statement, use.name), Integer):
        size_bytes = -(-rows * columns * bits_of(keys["dtype"]) // 8)
        area = Area(space, address.number, address.number + size_bytes - 1)
    return [PtoTile(space, keys["dtype"], (rows, columns), used, dynamic, area)]


def _fixed(rank: Rank, statement: MlirStatement, number: int) -> Sequence[Value]:
    return [Integer(number, INDEX_BITS)]


HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(INTEGER_OPERATIONS, _arithmetic),
    "arith.constant": _constant,
    "arith.select": _select,
    "pto.addptr": _addptr,
    "pto.make_tensor_view": _make_view,
    "pto.partition_view": _partition,
    "pto.alloc_tile": _alloc_tile,
    # One core of a rank runs the kernel.
    **{f"pto.get_{unit}_idx": partial(_fixed, number=0) for unit in ("block", "subblock")},
    **{f"pto.get_{unit}_num": partial(_fixed, number=1) for unit in ("block", "subblock")},
}
