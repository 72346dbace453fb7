"""Keeps tensors in the level above, where the tiles that are in use together do not fit.

A spilled tensor is fetched again for each task that uses it, in the pieces that the task needs, so
it holds space only while it is in use. If it was made in the level, it is first written to the
level above. These transfers are ordinary sites, so they are timed, counted and verified as any other.
"""

from collections.abc import Iterable
from dataclasses import replace

from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Entry, Tile
from comet_sim.spec.plan.model import Buffer, Loop, Site
from comet_sim.spec.plan.space import least_bits


def spill(hardware: Hardware, sites: list[Site]) -> tuple[list[Site], list[str]]:
    """The sites with the transfers that make each level fit, and a warning for each such level.

    A level that no choice of spills helps enough is left as it is, for `allocate` to refuse.
    """
    warnings = []
    levels = dict.fromkeys(buffer.level for site in sites for buffer in site.buffers)
    levels.pop(hardware.root, None)
    # What leaves one level needs room in the next, so the innermost comes first.
    for level in sorted(levels, key=hardware.depth, reverse=True):
        if chosen := _choose(hardware, sites, level):
            sites = _spilled(hardware, sites, chosen)
            names = ", ".join(dict.fromkeys(buffer.tensor for buffer in chosen))
            warnings.append(
                f"the tiles that are in use together do not fit in {level}, so it spills {names} "
                f"to {hardware.levels[level].parent} and fetches them again for each use."
            )
    return sites, warnings


def _choose(hardware: Hardware, sites: list[Site], level: str) -> list[Buffer]:
    """Takes the buffers that add least traffic until the level fits, then drops needless ones."""

    def fits(chosen: list[Buffer]) -> bool:
        need_bits = least_bits(hardware, _spilled(hardware, sites, chosen), level)
        return need_bits <= 8 * hardware.memory(level).capacity_bytes

    if fits([]):
        return []
    here = dict.fromkeys(b for site in sites for b in site.buffers if b.level == level)
    moved_bits = {
        buffer: sum(site.runs() * site.tile_bits for site in changed if site.entry >= 0)
        for buffer in here
        if (changed := _without(hardware, sites, buffer))
    }
    chosen: list[Buffer] = []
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


def _spilled(hardware: Hardware, sites: list[Site], buffers: Iterable[Buffer]) -> list[Site]:
    for buffer in buffers:
        sites = _without(hardware, sites, buffer) or sites
    return sites


def _without(hardware: Hardware, sites: list[Site], buffer: Buffer) -> list[Site] | None:
    """The sites once `buffer` is spilled, or None if it has to stay. `sites` is not changed."""
    writer = [site for site in sites if site.writes is buffer][-1]
    after = sites[sites.index(writer) + 1 :]
    readers = [site for site in after if buffer in site.reads]
    if not readers or any(site.kind not in ("compute", "fill") for site in readers):
        return None
    if writer.kind == "fill":
        transfer, above = writer, writer.reads[0]
        if any(site.writes is above for site in after[: after.index(readers[-1])]):
            return None
        changed = [site for site in sites if site is not writer]
    elif eviction := _eviction(hardware, writer, readers):
        transfer, above = eviction, eviction.writes
        changed = list(sites)
        changed.insert(_span(sites, writer, len(eviction.loops))[-1] + 1, eviction)
    else:
        return None
    for reader in readers:
        fill = _fetch(changed, reader, buffer, above, transfer)
        changed.insert(_span(changed, reader, len(fill.loops))[0], fill)
        reads = tuple(fill.writes if found is buffer else found for found in reader.reads)
        changed[changed.index(reader)] = replace(reader, reads=reads)
    return changed


def _fetch(sites: list[Site], reader: Site, buffer: Buffer, above: Buffer, like: Site) -> Site:
    """The fill that brings one reader its tile. `like` gives its level, node and precision."""
    loops, extents = _tile_of(reader, like.slot)
    # The tile may stay through inner loops that neither change it nor run another operation.
    while loops and not _moves_on(reader, loops[-1], buffer):
        inside = [site for site in sites if loops[-1] in site.loops]
        if any(site.layout.operation is not reader.layout.operation for site in inside):
            break
        loops = loops[:-1]
    own = Buffer(buffer.tensor, buffer.dims, buffer.level)
    fill = replace(like, kind="fill", layout=reader.layout, reads=(above,), writes=own)
    return _placed(replace(fill, extents=extents), reader, loops)


def _eviction(hardware: Hardware, writer: Site, readers: list[Site]) -> Site | None:
    """The drain that takes each finished tile of a result to the level above.

    There is none for carried state, or for a sum that is still in parts when it is read.
    """
    buffer, layout = writer.writes, writer.layout
    operation, slot = layout.operation, hardware.depth(buffer.level)
    frame = next((frame for frame in layout.path if frame.slot == slot), None)
    carried = any(site.layout.operation.carry for site in (writer, *readers))
    if frame is None or carried or writer.kind == "collective":
        return None
    # Of instances that repeat one another's work, one writes the result.
    cells = list(layout.cells)
    cells[slot] = tuple(cell for cell in cells[slot] if cell.leads(operation.dims))
    loops, extents = _tile_of(writer, slot)
    sums = [loop for loop in loops if loop in layout.strides and loop.dim not in buffer.dims]
    summing = loops[loops.index(sums[0]) :] if sums else ()
    if (
        not all(cell.leads(buffer.dims) for cell in cells[slot])
        or any(_moves_on(writer, loop, buffer) for loop in summing)
        or any(loop in reader.loops for reader in readers for loop in summing)
    ):
        return None
    parent = hardware.levels[buffer.level].parent
    assert parent is not None
    bits = writer.precision_bits(buffer.tensor)
    entry = Entry(buffer.tensor, operation.name, parent, buffer.level, bits, ())
    node: Tile = replace(frame.tile, entries=(*frame.tile.entries, entry))
    above, spread = Buffer(buffer.tensor, buffer.dims, parent), replace(layout, cells=tuple(cells))
    at = len(frame.tile.entries)
    drain = Site("drain", node, writer.path, spread, slot, extents, (buffer,), above, at)
    return _placed(drain, writer, loops[: len(loops) - len(summing)])


def _tile_of(user: Site, slot: int) -> tuple[tuple[Loop, ...], dict[str, int]]:
    """The loops of a site above any spread beneath `slot`, and its tile in one instance there."""
    path = user.layout.path
    end = next((i for i, frame in enumerate(path) if frame.slot > slot), len(path) - 1)
    beneath = {loop for frame in path[end:] for loop in frame.loops}
    loops = tuple(loop for loop in user.loops if loop not in beneath)
    return loops, user.layout.extents(end, slot)


def _moves_on(site: Site, loop: Loop, buffer: Buffer) -> bool:
    """Whether each iteration of the loop takes the site to another part of the buffer's tensor."""
    return loop in site.layout.strides and loop.dim in buffer.dims


def _placed(transfer: Site, user: Site, loops: tuple[Loop, ...]) -> Site:
    """The transfer in `loops`, in those of their iterations in which `user` runs."""
    first, last = (tuple(lp for lp in edge if lp in loops) for edge in (user.first, user.last))
    return replace(transfer, loops=loops, first=first, last=last)


def _span(sites: list[Site], site: Site, depth: int) -> list[int]:
    """The indices of the sites in `site`'s loop at `depth`; its own if it has no loop so deep."""
    if len(site.loops) == depth:
        return [sites.index(site)]
    return [index for index, other in enumerate(sites) if site.loops[depth] in other.loops]
