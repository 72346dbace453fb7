"""What a core does between communications: plain loads and stores, and work on tiles."""

from collections.abc import Sequence
from functools import partial
from math import prod

from comet_sim.frontends.mlir.integers import wrapped
from comet_sim.frontends.mlir.pto.rank import Handler, Rank
from comet_sim.frontends.mlir.pto.scalars import FLOAT, moved, operands
from comet_sim.frontends.mlir.pto.signals import MAX_SIGNAL_ELEMENTS, cells
from comet_sim.frontends.mlir.pto.staged import buffer, note_written
from comet_sim.frontends.mlir.pto.stores import Stores
from comet_sim.frontends.mlir.pto.values import (
    Integer,
    Pointer,
    PtoTile,
    Unknown,
    Value,
    View,
    bits_of,
)
from comet_sim.frontends.mlir.source import whole_number
from comet_sim.frontends.mlir.statements import MlirStatement
from comet_sim.spec.kernel import Assign, LoadStore, Pipe, VectorOperation

# The index of the 64-bit entry of a communication context that holds the caller's rank in its low
# half, and the number of ranks in its high half.
CONTEXT_RANK_ENTRY = 2
# The tile operations that cost each type of vector operation. Most have other forms: with
# a scalar, with a row or column that is repeated, or over the part where two tiles are both valid.
_VECTOR_TYPES = {
    "add": "add sub neg mov cvt expands and or xor not shl shr rowexpand colexpand",
    "add+add": "addc subc addsc subsc",
    "add+exp": "expdif",
    "mult": "mul",
    "mult+add": "axpy",
    "mult+max": "lrelu prelu",
    "div": "div recip rem fmod",
    "max": "max min abs relu cmp sel",
    "exp+mult+exp": "pow",
    "exp": "exp log",
    "sqrt": "sqrt",
    "sqrt+div": "rsqrt",
    "rowsum": "rowsum colsum rowprod colprod",
    "rowmax": "rowmax rowmin colmax colmin",
}


def _tile_move(rank: Rank, statement: MlirStatement, stored: bool) -> Sequence[Value]:
    names = operands(statement, 2)
    tile_name, view_name = (names[0], names[-1]) if stored else (names[-1], names[0])
    tile, view = rank.get(statement, tile_name, PtoTile), buffer(rank, statement, view_name, False)
    rank.tile_uses.append((statement, [tile], ()) if stored else (statement, (), [tile]))
    rank.keeps_tiles = True
    bits = min(view.elements, prod(tile.valid)) * bits_of(view.pointer.element)
    home, tiles = view.pointer.buffer, (tile.area,)
    if stored:
        rank.actions.append(LoadStore("tstore", home, bits, True, "store", tiles))
        rank.stores.setdefault(home, Stores()).add(view)
        _write(rank, statement, view, rank.filled.get(tile.area), "store")
        return ()
    follows = home in rank.stores and rank.stores[home].overlap(view)
    if follows:
        # This load waits for all pending stores to the buffer, and later loads queue behind it, so
        # those stores can be forgotten.
        del rank.stores[home]
    rank.actions.append(LoadStore("tload", home, bits, False, "load", tiles, follows))
    rank.filled.pop(tile.area, None)
    return ()


def _write(
    rank: Rank, statement: MlirStatement, view: View, number: int | None, pipe: Pipe
) -> None:
    """Records a store. A known integer is tracked, since kernels clear signals by plain stores."""
    small = view.elements <= MAX_SIGNAL_ELEMENTS and isinstance(view.pointer.offset, int)
    if number is not None and small and view.pointer.element == "i32":
        rank.spend(view.elements, statement)
        rank.actions += [Assign(cell, number, pipe=pipe) for cell in cells(statement, view)]
    else:
        note_written(rank, view)


def _element(rank: Rank, statement: MlirStatement, names: Sequence[str]) -> Pointer:
    pointer = rank.get(statement, names[0], Pointer)
    return moved(rank, statement, pointer, names[1], 1) if len(names) > 1 else pointer


def _load_scalar(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    pointer, launch = _element(rank, statement, operands(statement, 1)), rank.launch
    name, bits = pointer.buffer.pointer, bits_of(pointer.element)
    rank.actions.append(LoadStore("load_scalar", pointer.buffer, bits, False))
    if "f" in pointer.element:
        return [FLOAT]
    if name in launch.constants:
        return [Integer(wrapped(whole_number(launch.constants, name, statement.place), bits), bits)]
    if launch.has_context and bits == 64 and pointer.offset == CONTEXT_RANK_ENTRY:
        return [Integer(launch.ranks << 32 | rank.number, bits)]
    remedy = f"--set {name}=N makes every load from it give N."
    return [Unknown(f"data loaded from {name}", remedy)]


def _store_scalar(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    names = operands(statement, 3)
    # Pretty syntax has the value first, and generic syntax last.
    first = isinstance(rank.value(statement, names[0]), Pointer)
    pointer = _element(rank, statement, names[:2] if first else names[1:])
    value = rank.value(statement, names[2] if first else names[0])
    rank.actions.append(LoadStore("store_scalar", pointer.buffer, bits_of(pointer.element), True))
    number = value.number if isinstance(value, Integer) else None
    _write(rank, statement, View(pointer, (1,), (1,)), number, "scalar")
    return ()


def _vector(rank: Rank, statement: MlirStatement, type_: str) -> Sequence[Value]:
    *names, written = operands(statement, 2)
    given = [rank.value(statement, name) for name in names]
    tiles = [*(x for x in given if isinstance(x, PtoTile)), rank.get(statement, written, PtoTile)]
    rank.tile_uses.append((statement, tiles[:-1], tiles[-1:]))
    rank.keeps_tiles = True
    *read, written_bits = (prod(tile.valid) * bits_of(tile.element) for tile in tiles)
    elements = max(prod(tile.valid) for tile in tiles)
    name = statement.name.removeprefix("pto.")
    *sources, target = (tile.area for tile in tiles)
    rank.actions.append(
        VectorOperation(name, type_, elements, sum(read), written_bits, tuple(sources), (target,))
    )
    rank.filled.pop(target, None)
    if name == "texpands" and isinstance(given[0], Integer):
        rank.filled[target] = given[0].number
    return ()


HANDLERS: dict[str, Handler] = {
    **{
        f"pto.t{form.format(name)}": partial(_vector, type_=type_)
        for type_, names in _VECTOR_TYPES.items()
        for name in names.split()
        for form in ("{}", "{}s", "rowexpand{}", "colexpand{}", "part{}")
    },
    "pto.tload": partial(_tile_move, stored=False),
    "pto.tstore": partial(_tile_move, stored=True),
    "pto.load_scalar": _load_scalar,
    "pto.store_scalar": _store_scalar,
}
