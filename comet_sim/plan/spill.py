"""Keeps tensors in the level above, where the tiles that are in use together do not fit.

A spilled tensor is fetched again for each task that uses it, in the pieces that the task needs, so
it holds space only while it is in use. If it was made in the level, it is first written to the
level above. These transfers are ordinary sites, timed, counted and verified as any other.
"""

from collections.abc import Iterable
from dataclasses import replace

from comet_sim.plan.model import Buffer, Loop, Site
from comet_sim.plan.space import least_bytes, measure
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Entry


def spill(hardware: Hardware, sites: list[Site], warnings: list[str]) -> list[Site]:
    """The sites, with the transfers that make each level fit.

    A level that no choice of spills helps enough is left as it is, for `allocate` to refuse.
    """
    levels = dict.fromkeys(buffer.level for site in sites for buffer in site.buffers)
    levels.pop(hardware.root, None)
    # What leaves one level needs room in the next, so the innermost comes first.
    for level in sorted(levels, key=hardware.depth, reverse=True):
        if chosen := _choose(hardware, sites, level):
            sites = _spilled(hardware, sites, chosen)
            names = ", ".join(dict.fromkeys(buffer.tensor for buffer in chosen))
            warnings.append(
                f"the tiles that are in use together do not fit in {level}, so it spills {names}: "
                f"each use fetches its tile from {hardware.levels[level].parent} again."
            )
    return sites


def _choose(hardware: Hardware, sites: list[Site], level: str) -> list[Buffer]:
    """Takes the buffers that add least traffic until the level fits, then drops needless ones."""

    def fits(chosen: list[Buffer]) -> bool:
        trial = _spilled(hardware, sites, chosen)
        here = [buffer for buffer in measure(hardware, trial) if buffer.level == level]
        return least_bytes(here, trial) <= hardware.memory(level).capacity_bytes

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
    elif drain := _eviction(hardware, sites, writer, readers):
        transfer, above = drain, drain.writes
        changed, depth = list(sites), len(drain.loops)
        changed.insert(_span(sites, writer, depth)[-1] + 1, drain)
        if sums := _sum_loops(drain, drain.loops):
            back = replace(drain, kind="readback", reads=(above,), writes=buffer, revisits=sums)
            first_user = next(site for site in sites if buffer in site.buffers)
            changed.insert(_span(sites, first_user, depth)[0], back)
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
    loops, extents = _stay(sites, reader, buffer, like.slot)
    own = Buffer(buffer.tensor, buffer.dims, buffer.level)
    fill = replace(like, kind="fill", layout=reader.layout, reads=(above,), writes=own)
    return _placed(replace(fill, extents=extents), reader, loops)


def _eviction(
    hardware: Hardware, sites: list[Site], writer: Site, readers: list[Site]
) -> Site | None:
    """The drain that takes each tile of a result, or of its running sum, to the level above.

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
    sums = _sum_loops(writer, writer.loops)
    unfinished = any(lp in r.loops and lp not in r.last for r in readers for lp in sums)
    if unfinished or not all(cell.leads(buffer.dims) for cell in cells[slot]):
        return None
    loops, extents = _stay(sites, writer, buffer, slot)
    parent = hardware.levels[buffer.level].parent
    assert parent is not None
    bits = writer.precision_bits(buffer.tensor)
    entry = Entry(buffer.tensor, operation.name, parent, buffer.level, bits, ())
    node = replace(frame.tile, entries=(*frame.tile.entries, entry))
    above, spread = Buffer(buffer.tensor, buffer.dims, parent), replace(layout, cells=tuple(cells))
    at = len(frame.tile.entries)
    drain = Site("drain", node, writer.path, spread, slot, extents, (buffer,), above, at)
    return _placed(drain, writer, loops)


def _stay(
    sites: list[Site], user: Site, buffer: Buffer, slot: int
) -> tuple[tuple[Loop, ...], dict[str, int]]:
    """The loops in whose every iteration a site's tile of a spilled buffer moves, and that tile.

    The tile is what one instance at `slot` needs. It stays through inner loops that neither change
    it nor run another operation.
    """
    layout, path = user.layout, user.layout.path
    end = next((i for i, frame in enumerate(path) if frame.slot > slot), len(path) - 1)
    beneath = {loop for frame in path[end:] for loop in frame.loops}
    loops = tuple(loop for loop in user.loops if loop not in beneath)
    while loops and not (loops[-1] in layout.strides and loops[-1].dim in buffer.dims):
        inside = [site for site in sites if loops[-1] in site.loops]
        if any(site.layout.operation is not layout.operation for site in inside):
            break
        loops = loops[:-1]
    return loops, layout.extents(end, slot)


def _sum_loops(writer: Site, loops: tuple[Loop, ...]) -> tuple[Loop, ...]:
    """Those of `loops` in whose every iteration a site adds to the same elements."""
    strides, dims = writer.layout.strides, writer.writes.dims
    return tuple(loop for loop in loops if loop in strides and loop.dim not in dims)


def _placed(transfer: Site, user: Site, loops: tuple[Loop, ...]) -> Site:
    """The transfer in `loops`, in those of their iterations in which `user` runs."""
    first, last = (tuple(lp for lp in edge if lp in loops) for edge in (user.first, user.last))
    return replace(transfer, loops=loops, first=first, last=last)


def _span(sites: list[Site], site: Site, depth: int) -> list[int]:
    """The indices of the sites in `site`'s loop at `depth`; its own if it has no loop so deep."""
    if len(site.loops) == depth:
        return [sites.index(site)]
    return [index for index, other in enumerate(sites) if site.loops[depth] in other.loops]
