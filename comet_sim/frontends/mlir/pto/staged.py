"""The operations that move buffers through staging tiles, with the checks of PTO's compiler."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import prod

from comet_sim.frontends.mlir.pto.rank import Handler, Rank
from comet_sim.frontends.mlir.pto.scalars import operands
from comet_sim.frontends.mlir.pto.values import PtoTile, Value, View, bits_of
from comet_sim.frontends.mlir.statements import MlirStatement
from comet_sim.spec.kernel import Chunks, Copy, Reduce

_COMBINES = {"sum": "add", "max": "max", "min": "max"}


def enumerated(statement: MlirStatement, name: str, known: Sequence[str], default: str = "") -> str:
    """The last word of an attribute such as `#pto<wait_cmp ge>`."""
    given = str(statement.attributes.get(name, default))
    word = given.rstrip("> ").replace("<", " ").rpartition(" ")[2].lower()
    if word not in known:
        found = f"has {name} = {given}" if given else f"lacks {name}"
        raise statement.error(found, f"It is one of {', '.join(known)}.")
    return word


def buffer(rank: Rank, statement: MlirStatement, name: str, static: bool = True) -> View:
    view = rank.get(statement, name, View)
    if view.pointer.space != "gm":
        raise statement.error(f"needs {name} in global memory, but it is in {view.pointer.space}")
    if min(view.shape) < 1 or (static and not view.static):
        raise statement.error(f"needs {name} to have a positive static shape, but it is {view}")
    launch, pointer = rank.launch, view.pointer
    end = view.reach + 1 + (pointer.offset if isinstance(pointer.offset, int) else 0)
    used_bytes = -(-end * bits_of(pointer.element) // 8)
    launch.used_bytes[pointer.buffer] = max(launch.used_bytes.get(pointer.buffer, 0), used_bytes)
    return view


def note_written(rank: Rank, view: View) -> None:
    if isinstance(first := view.pointer.offset, int):
        rank.launch.overwritten.add((view.pointer.buffer, first, first + view.reach))


def _chunks(
    rank: Rank,
    statement: MlirStatement,
    data: View,
    names: Sequence[str],
    accumulates: bool = False,
) -> Chunks:
    """How a transfer of `data` is cut into chunks that fit the staging tiles `names`."""
    least = 1 + accumulates
    if not least <= len(names) <= least + 1:
        raise statement.error(f"needs {least} or {least + 1} tiles, and has {len(names)}")
    tile, *others = tiles = [rank.get(statement, name, PtoTile) for name in names]
    if tile.space != "vec":
        raise statement.error(f"needs its tiles in vec memory, but {names[0]} is in {tile.space}")
    if tile.element != data.pointer.element:
        raise statement.error(f"moves {data.pointer.element} through a tile of {tile.element}")
    if any(replace(other, area=tile.area) != tile for other in others):
        raise statement.error(f"needs the tiles {', '.join(names)} to have one type")
    # Double buffering needs the second (pong) tile at another address than the first (ping).
    second = len(tiles) > least and not tiles[-1].area.overlaps(tiles[-2].area)
    *outer, rows, columns = (1, *data.shape)
    blocks: list[tuple[tuple[int, int], ...]]
    if prod(outer) * rows <= tile.valid[0] and columns <= tile.valid[1]:
        outer, blocks = [], [((1, prod(outer) * rows),), ((1, columns),)]
        # Only treduce has anything to overlap within one chunk.
        overlapped = accumulates and second
    else:
        blocks = [_blocks(statement, tile, axis, n) for axis, n in enumerate((rows, columns))]
        overlapped = second
    rank.tile_uses.append((statement, (), tiles))
    bits = sum({x.area: x.bits for x in tiles}.values())
    areas = tuple(x.area for x in tiles)
    return Chunks(prod(outer), blocks[0], blocks[1], bits_of(tile.element), bits, overlapped, areas)


def _blocks(
    statement: MlirStatement, tile: PtoTile, axis: int, extent: int
) -> tuple[tuple[int, int], ...]:
    whole, rest = divmod(extent, tile.valid[axis])
    if rest and not tile.dynamic[axis]:
        what, key = (("rows", "v_row"), ("columns", "v_col"))[axis]
        cause = (
            f"has a tile of {tile.valid[axis]} {what}, which do not divide the buffer's {extent}"
        )
        raise statement.error(cause, f"A tile with {key}=? allows a short last chunk.")
    return tuple(run for run in ((whole, tile.valid[axis]), (1, rest)) if all(run))


def _require_alike(statement: MlirStatement, what: str, views: Sequence[View]) -> None:
    if len({(view.shape, view.pointer.element) for view in views}) > 1:
        types = dict.fromkeys(map(str, views))
        raise statement.error(f"needs {what} to have one type, but has {' and '.join(types)}")


def _point_to_point(rank: Rank, statement: MlirStatement, name: str) -> Sequence[Value]:
    target, source = (buffer(rank, statement, x, False) for x in operands(statement, 3)[:2])
    _require_alike(statement, "its source and destination", [source, target])
    modes = ("atomic_none", "atomic_add") if name == "tput" else ("atomic_none",)
    if enumerated(statement, "atomicType", modes, modes[0]) != modes[0]:
        name += " (atomic add)"
    note_written(rank, target)
    leg = source.pointer.buffer, (target.pointer.buffer,)
    rank.actions.append(
        Copy(name, (leg,), _chunks(rank, statement, source, statement.operands[2:]))
    )
    return ()


def _collective(rank: Rank, statement: MlirStatement, name: str) -> Sequence[Value]:
    first, *rest = operands(statement, 2)
    own = buffer(rank, statement, first)
    tiles = [x for x in rest if isinstance(rank.value(statement, x), PtoTile)]
    members = [buffer(rank, statement, x) for x in rest[len(tiles) :]]
    root = _root(rank, statement, members)
    _require_alike(statement, "the members of its group", members)
    if name == "tbroadcast" or own.pointer.element != members[0].pointer.element:
        _require_alike(statement, f"{first} and its group", [own, members[0]])
    chunks = _chunks(rank, statement, members[0], tiles, name == "treduce")
    here, group = own.pointer.buffer, tuple(member.pointer.buffer for member in members)
    for view in [own] if name in ("tgather", "treduce") else members:
        note_written(rank, view)
    if name == "treduce":
        combine = _COMBINES[enumerated(statement, "reduceOp", list(_COMBINES))]
        sources = (group[root], *group[:root], *group[root + 1 :])
        rank.actions.append(Reduce(sources, here, combine, chunks))
        return ()
    legs = {
        "tbroadcast": ((here, group),),
        "tgather": tuple((member, (here,)) for member in group),
        "tscatter": tuple((here, (member,)) for member in group),
    }
    rank.actions.append(Copy(name, legs[name], chunks, collective=True))
    return ()


def _root(rank: Rank, statement: MlirStatement, members: Sequence[View]) -> int:
    root = statement.attributes.get("root")
    if not members:
        raise statement.error("has an empty group")
    if not isinstance(root, int) or not 0 <= root < len(members):
        raise statement.error(f"needs a root from 0 to {len(members) - 1}, and has {root}")
    homes = [member.pointer.buffer.rank for member in members]
    if homes[root] != rank.number:
        cause = f"is called by rank {rank.number}, but its root's buffer is on rank {homes[root]}"
        raise statement.error(cause, "Only the root may call it: keep the others out with scf.if.")
    if len(set(homes)) < len(homes):
        shared = "has several members on one rank; --bind POINTER=RANK says where each lives"
        rank.launch.warn(statement, shared)
    return root


HANDLERS: dict[str, Handler] = {
    spelling: partial(handler, name=name)
    for name, old, handler in (
        ("tput", "tput", _point_to_point),
        ("tget", "tget", _point_to_point),
        ("tbroadcast", "tbroadcast", _collective),
        ("tgather", "comm_tgather", _collective),
        ("tscatter", "comm_tscatter", _collective),
        ("treduce", "treduce", _collective),
    )
    for spelling in (f"pto.{old}", f"pto.comm.{name}")
}
