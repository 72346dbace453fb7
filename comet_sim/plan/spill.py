"""Keeps tensors in the level above, where the tiles that are in use together do not fit.

A spilled tensor is fetched again for each task that uses it, in the pieces that the task needs, so
it holds space only while it is in use. If it was made in the level, it is first written to the
level above. These transfers are ordinary statements, timed, counted and verified as any other.
"""

from collections.abc import Iterable
from dataclasses import replace

from comet_sim.plan.model import Statement, TemporalLoop, TileBuffer
from comet_sim.plan.space import least_bytes, measure
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Entry


def spill(hardware: Hardware, statements: list[Statement], warnings: list[str]) -> list[Statement]:
    """The statements, with the transfers that make each level fit.

    A level that no choice of spills helps enough is left as it is, for `allocate` to refuse.
    """
    levels = dict.fromkeys(buffer.level for stmt in statements for buffer in stmt.buffers)
    levels.pop(hardware.root, None)
    # What leaves one level needs room in the next, so the innermost comes first.
    for level in sorted(levels, key=hardware.depth, reverse=True):
        if chosen := _choose(hardware, statements, level):
            statements = _spilled(hardware, statements, chosen)
            names = ", ".join(dict.fromkeys(buffer.tensor for buffer in chosen))
            warnings.append(
                f"the tiles that are in use together do not fit in {level}, so it spills {names}: "
                f"each use fetches its tile from {hardware.levels[level].parent} again."
            )
    return statements


def _choose(hardware: Hardware, statements: list[Statement], level: str) -> list[TileBuffer]:
    """The buffers to spill from a level: none if it fits already, or cannot be made to.

    It takes those that add least traffic until the level fits, and then drops any that prove
    needless.
    """

    def fits(chosen: list[TileBuffer]) -> bool:
        trial = _spilled(hardware, statements, chosen)
        here = [buffer for buffer in measure(hardware, trial) if buffer.level == level]
        return least_bytes(here, trial) <= hardware.memory(level).capacity_bytes

    if fits([]):
        return []
    here = dict.fromkeys(b for stmt in statements for b in stmt.buffers if b.level == level)
    moved_bits = {
        buffer: sum(stmt.runs() * stmt.tile_bits for stmt in changed if stmt.entry >= 0)
        for buffer in here
        if (changed := _without(hardware, statements, buffer))
    }
    chosen: list[TileBuffer] = []
    for buffer in sorted(moved_bits, key=moved_bits.__getitem__):
        chosen.append(buffer)
        if fits(chosen):
            break
    else:
        return []
    for buffer in reversed(chosen[:-1]):
        if fits(rest := [other for other in chosen if other is not buffer]):
            chosen = rest
    return chosen


def _spilled(
    hardware: Hardware, statements: list[Statement], buffers: Iterable[TileBuffer]
) -> list[Statement]:
    for buffer in buffers:
        statements = _without(hardware, statements, buffer) or statements
    return statements


def _without(
    hardware: Hardware, statements: list[Statement], buffer: TileBuffer
) -> list[Statement] | None:
    """The statements once `buffer` is spilled, or None if it has to stay. `statements` is not
    changed.
    """
    writer = [stmt for stmt in statements if stmt.writes is buffer][-1]
    after = statements[statements.index(writer) + 1 :]
    readers = [stmt for stmt in after if buffer in stmt.reads]
    if not readers or any(stmt.kind not in ("compute", "fill") for stmt in readers):
        return None
    if writer.kind == "fill":
        transfer, above = writer, writer.reads[0]
        if any(stmt.writes is above for stmt in after[: after.index(readers[-1])]):
            return None
        changed = [stmt for stmt in statements if stmt is not writer]
    elif drain := _eviction(hardware, statements, writer, readers):
        transfer, above = drain, drain.writes
        changed, depth = list(statements), len(drain.loops)
        changed.insert(_span(statements, writer, depth)[-1] + 1, drain)
        if sums := _sum_loops(drain, drain.loops):
            back = replace(drain, kind="readback", reads=(above,), writes=buffer, revisits=sums)
            first_user = next(stmt for stmt in statements if buffer in stmt.buffers)
            changed.insert(_span(statements, first_user, depth)[0], back)
    else:
        return None
    for reader in readers:
        fill = _fetch(changed, reader, buffer, above, transfer)
        changed.insert(_span(changed, reader, len(fill.loops))[0], fill)
        reads = tuple(fill.writes if found is buffer else found for found in reader.reads)
        changed[changed.index(reader)] = replace(reader, reads=reads)
    return changed


def _fetch(
    statements: list[Statement],
    reader: Statement,
    buffer: TileBuffer,
    above: TileBuffer,
    like: Statement,
) -> Statement:
    """The fill that brings one reader its tile, with the level, node and precision of `like`."""
    loops, extents = _stay(statements, reader, buffer, like.level_depth)
    own = TileBuffer(buffer.tensor, buffer.dims, buffer.level)
    fill = replace(like, kind="fill", layout=reader.layout, reads=(above,), writes=own)
    return _placed(replace(fill, extents=extents), reader, loops)


def _eviction(
    hardware: Hardware, statements: list[Statement], writer: Statement, readers: list[Statement]
) -> Statement | None:
    """The drain that takes each tile of a result, or of its running sum, to the level above.

    There is none for carried state, or for a sum that is still in parts when it is read.
    """
    buffer, layout = writer.writes, writer.layout
    operation, level_depth = layout.operation, hardware.depth(buffer.level)
    tile_node = next(
        (tile_node for tile_node in layout.path if tile_node.level_depth == level_depth), None
    )
    carried = any(stmt.layout.operation.carry for stmt in (writer, *readers))
    if tile_node is None or carried or writer.kind == "collective":
        return None
    # Of instances that repeat one another's work, one writes the result.
    cells = list(layout.cells)
    cells[level_depth] = tuple(cell for cell in cells[level_depth] if cell.leads(operation.dims))
    sums = _sum_loops(writer, writer.loops)
    unfinished = any(lp in r.loops and lp not in r.last for r in readers for lp in sums)
    if unfinished or not all(cell.leads(buffer.dims) for cell in cells[level_depth]):
        return None
    loops, extents = _stay(statements, writer, buffer, level_depth)
    parent = hardware.levels[buffer.level].parent
    assert parent is not None
    dtype = writer.dtype(buffer.tensor)
    entry = Entry(buffer.tensor, operation.name, parent, buffer.level, dtype, ())
    node = replace(tile_node.tile, entries=(*tile_node.tile.entries, entry))
    above, spread = (
        TileBuffer(buffer.tensor, buffer.dims, parent),
        replace(layout, cells=tuple(cells)),
    )
    at = len(tile_node.tile.entries)
    drain = Statement(
        "drain", node, writer.path, spread, level_depth, extents, (buffer,), above, at
    )
    return _placed(drain, writer, loops)


def _stay(
    statements: list[Statement], user: Statement, buffer: TileBuffer, level_depth: int
) -> tuple[tuple[TemporalLoop, ...], dict[str, int]]:
    """The loops in which a spilled buffer's tile moves for `user`, and the extents of that tile.

    The tile is what one instance at `level_depth` needs. It stays in place through inner loops that
    neither change it nor run another operation.
    """
    layout, path = user.layout, user.layout.path
    end = next(
        (i for i, tile_node in enumerate(path) if tile_node.level_depth > level_depth),
        len(path) - 1,
    )
    beneath = {loop for tile_node in path[end:] for loop in tile_node.loops}
    loops = tuple(loop for loop in user.loops if loop not in beneath)
    while loops and not (loops[-1] in layout.strides and loops[-1].dim in buffer.dims):
        inside = [stmt for stmt in statements if loops[-1] in stmt.loops]
        if any(stmt.layout.operation is not layout.operation for stmt in inside):
            break
        loops = loops[:-1]
    return loops, layout.extents(end, level_depth)


def _sum_loops(writer: Statement, loops: tuple[TemporalLoop, ...]) -> tuple[TemporalLoop, ...]:
    """The reduction loops among `loops`: each iteration adds to the same output elements."""
    strides, dims = writer.layout.strides, writer.writes.dims
    return tuple(loop for loop in loops if loop in strides and loop.dim not in dims)


def _placed(transfer: Statement, user: Statement, loops: tuple[TemporalLoop, ...]) -> Statement:
    """The transfer, put in `loops` and confined to the iterations in which `user` runs."""
    first, last = (tuple(lp for lp in edge if lp in loops) for edge in (user.first, user.last))
    return replace(transfer, loops=loops, first=first, last=last)


def _span(statements: list[Statement], stmt: Statement, depth: int) -> list[int]:
    """The indices of the statements in the loop of `stmt` at `depth`, or its own index."""
    if len(stmt.loops) == depth:
        return [statements.index(stmt)]
    return [index for index, other in enumerate(statements) if stmt.loops[depth] in other.loops]
