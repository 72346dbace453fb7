"""In which loops each site runs, and in what order.

A site leaves the innermost loops that change nothing for it: a fill is then made once before
them, and a drain once after. In such loops further out it runs in every iteration, or only in
the first or the last.
"""

from collections.abc import Callable
from itertools import groupby

from comet_sim.plan.model import Buffer, Loop, Site


def schedule(sites: list[Site]) -> list[Site]:
    """Sets `loops`, `first`, `last` and `revisits`, and drops the readbacks that are not needed."""
    around = {site: tuple(loop for frame, _ in site.path for loop in frame.loops) for site in sites}
    before = _dependencies(sites)
    owned = _owned_loops(sites, around)
    depth = {
        site: max((i + 1 for i, loop in enumerate(around[site]) if loop in owned[site]), default=0)
        for site in sites
    }
    loops = {loop: i for site in sites for i, loop in enumerate(around[site])}
    under = {loop: [site for site in sites if loop in around[site]] for loop in loops}
    for loop in sorted(loops, key=loops.__getitem__, reverse=True):
        # What lies between two sites of a loop cannot leave it.
        inside = {site for site in under[loop] if depth[site] > loops[loop]}
        for site in _later(inside, under[loop], before) & _earlier(inside, under[loop], before):
            depth[site] = max(depth[site], loops[loop] + 1)
    for site in sites:
        site.loops = around[site][: depth[site]]
    for loop, members in under.items():
        _choose_iterations(loop, members, {s for s in members if loop in owned[s]}, before)
    kept = [site for site in sites if site.kind != "readback" or _revisited(site, sites)]
    for loop in sorted(loops, key=loops.__getitem__, reverse=True):
        kept = _peeled(loop, kept, around, before)
    return _in_order(kept, 0, around, before)


def _dependencies(sites: list[Site]) -> dict[Site, set[Site]]:
    """The earlier sites that share a buffer with each, one of the two writing it."""
    users: dict[Buffer, list[Site]] = {}
    before: dict[Site, set[Site]] = {}
    for site in sites:
        before[site] = {
            other
            for buffer in site.buffers
            for other in users.get(buffer, ())
            if buffer in (site.writes, other.writes)
        }
        for buffer in site.buffers:
            users.setdefault(buffer, []).append(site)
    return before


def _owned_loops(sites: list[Site], around: dict[Site, tuple[Loop, ...]]) -> dict[Site, set[Loop]]:
    """The loops in whose every iteration a site has something new to do."""
    owned: dict[Site, set[Loop]] = {}
    carried: dict[Buffer, str] = {}
    for site in reversed(sites):
        owned[site] = set(site.layout.strides)
        if site.kind != "compute":
            owned[site] = {loop for loop in owned[site] if loop.dim in site.writes.dims}
            continue
        if carry := site.layout.operation.carry:
            carried[site.writes] = carry.over
        over = {carried[buffer] for buffer in site.buffers if buffer in carried}
        owned[site].update(loop for loop in around[site] if loop.dim in over)
    return owned


def _later(start: set[Site], sites: list[Site], before: dict[Site, set[Site]]) -> set[Site]:
    found = set(start)
    for site in sites:
        if before[site] & found:
            found.add(site)
    return found


def _earlier(start: set[Site], sites: list[Site], before: dict[Site, set[Site]]) -> set[Site]:
    found = set(start)
    for site in reversed(sites):
        if site in found:
            found |= before[site]
    return found


def _choose_iterations(
    loop: Loop, sites: list[Site], owners: set[Site], before: dict[Site, set[Site]]
) -> None:
    changing = _later(owners, sites, before)
    needed = _earlier(owners, sites, before)
    others = [site for site in sites if loop in site.loops and site not in owners]
    computes = {site.layout.operation.name: site for site in sites if site.kind == "compute"}
    for site in (site for site in others if site.kind == "compute"):
        if site in changing and site not in needed:
            site.last += (loop,)
        elif site not in changing and not (site in needed and loop in site.layout.repeats):
            site.first += (loop,)
    for site in (site for site in others if site.kind != "compute"):
        compute = computes.get(site.layout.operation.name)
        # An input that has been gathered stays gathered.
        gathers_input = site.kind == "collective" and not before[site]
        if gathers_input or (compute and loop in compute.first):
            site.first += (loop,)
        elif compute and (loop in compute.last or loop not in compute.loops):
            site.last += (loop,)
    for site in reversed(others):
        # A partial sum that stays in its buffer needs one collective, when it is complete.
        readers = [s for s in sites if site in before[s] and loop in s.loops and loop not in s.last]
        if site.kind == "collective" and site in changing and not readers:
            site.last = tuple(dict.fromkeys((*site.last, loop)))


def _peeled(
    loop: Loop,
    sites: list[Site],
    around: dict[Site, tuple[Loop, ...]],
    before: dict[Site, set[Site]],
) -> list[Site]:
    """Moves what runs only in the first iteration before the loop, and in the last after it."""
    under = [site for site in sites if loop in around[site]]
    inside = {site for site in under if loop in site.loops}

    def movable(chosen: set[Site], spread: Callable[..., set[Site]]) -> set[Site]:
        """Those that take no site of the loop with them, and share no inner loop with one."""
        while True:
            staying = inside - chosen
            inner = {lp for site in staying for lp in site.loops[site.loops.index(loop) + 1 :]}
            stuck = {
                site
                for site in chosen
                if inner.intersection(site.loops) or spread({site}, under, before) & staying
            }
            if not stuck:
                return spread(chosen, under, before).intersection(under)
            chosen -= stuck

    head = movable({site for site in inside if loop in site.first}, _earlier)
    tail = movable({site for site in inside if loop in site.last}, _later) - head
    for site in head | tail:
        around[site], site.loops, site.first, site.last = (
            tuple(other for other in loops if other is not loop)
            for loops in (around[site], site.loops, site.first, site.last)
        )
    moved = iter(sorted(under, key=lambda site: (site in tail) - (site in head)))
    return [next(moved) if site in under else site for site in sites]


def _revisited(readback: Site, sites: list[Site]) -> bool:
    """Whether the drain of this tile is ever followed by another of the same tile."""
    drain = next(s for s in sites if s.kind == "drain" and s.reads == (readback.writes,))
    readback.revisits = tuple(
        loop
        for loop in readback.loops
        if loop in readback.layout.strides and loop.dim not in readback.writes.dims
    )
    return bool(readback.revisits) and drain.loops == readback.loops


def _in_order(
    sites: list[Site],
    depth: int,
    around: dict[Site, tuple[Loop, ...]],
    before: dict[Site, set[Site]],
) -> list[Site]:
    ordered: list[Site] = []
    for loop, run in groupby(sites, key=lambda site: around[site][depth : depth + 1]):
        members = list(run)
        if not loop:
            ordered += members
            continue
        inside = [site for site in members if len(site.loops) > depth]
        late = _later(set(inside), members, before)
        ordered += [site for site in members if site not in late]
        ordered += _in_order(inside, depth + 1, around, before)
        ordered += [site for site in members if site in late and len(site.loops) <= depth]
    return ordered
