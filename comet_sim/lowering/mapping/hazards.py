"""Which site must wait for which, because they share a buffer or a binding orders them.

Every hazard follows the order in which one processor would run the sites, so none can deadlock.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from comet_sim.plan.lanes import sequential
from comet_sim.plan.model import Buffer, Site, shared_depth
from comet_sim.program.instructions import Reason


class Hazard(NamedTuple):
    """In each iteration at loop depth `depth`, `waiter` waits for `giver`, `lead` times back."""

    giver: Site
    waiter: Site
    depth: int
    lead: int
    reason: Reason
    # Whether it waits for the giver's transfer to arrive, and not only to leave.
    arrival: bool = False
    # Whether it concerns single tiles, and not the buffer as a whole.
    by_tile: bool = False


def buffer_hazards(buffer: Buffer, sites: Sequence[Site]) -> list[Hazard]:
    """Among the `sites` that use one instance of a buffer."""
    found = [*_within_iteration(buffer, sites), *_between_iterations(buffer, sites)]
    if buffer.loops:
        # A partial sum must have landed before it can be read back.
        spills = buffer.sites[0].kind == "readback" and buffer.sites[0].writes is buffer
        found += [
            Hazard(
                last,
                first,
                len(buffer.loops),
                buffer.slots,
                "space",
                spills or last.writes is buffer,
            )
            for last in _outermost(buffer, sites[::-1])
            for first in _outermost(buffer, sites)
            if first is not last
        ]
    return found


def reuse_hazards(
    early: Buffer, early_sites: Sequence[Site], late: Buffer, late_sites: Sequence[Site]
) -> Iterator[Hazard]:
    """Between two buffers that take turns in the same space."""
    depth = shared_depth(early_sites[-1].loops, late_sites[0].loops)
    for last in _outermost(early, early_sites[::-1]):
        for first in _outermost(late, late_sites):
            yield Hazard(last, first, depth, 0, "space", last.writes is early)
    for last in _outermost(late, late_sites[::-1]) if depth else ():
        for first in _outermost(early, early_sites):
            yield Hazard(last, first, depth, 1, "space", last.writes is late)


def order_hazards(sites: Sequence[Site]) -> list[Hazard]:
    """Between the `sites` of two lanes, where sequential bindings join them."""
    pairs = [
        (a, b, shared_depth(a.loops, b.loops))
        for index, b in enumerate(sites)
        for a in sites[:index]
        if a.lane != b.lane and sequential(a, b)
    ]
    found = [Hazard(a, b, depth, 0, _reason(a)) for a, b, depth in pairs]
    found += [Hazard(b, a, depth, 1, _reason(b)) for a, b, depth in pairs if depth]
    order = sites.index

    def implies(one: Hazard, other: Hazard) -> bool:
        return (
            one is not other
            and one.giver.lane == other.giver.lane
            and one.giver.loops[: one.depth] == other.giver.loops[: other.depth]
            and order(one.giver) >= order(other.giver)
            and (one.lead, order(one.waiter)) <= (other.lead, order(other.waiter))
        )

    return [hazard for hazard in found if not any(implies(other, hazard) for other in found)]


def _within_iteration(buffer: Buffer, sites: Sequence[Site]) -> Iterator[Hazard]:
    for index, site in enumerate(sites):
        earlier = _outermost(buffer, sites[:index][::-1])
        if site.writes is not buffer:
            earlier = [other for other in sites[:index] if other.writes is buffer][-1:]
        for other in earlier:
            # The drain of a tile that was read back follows it through the child's buffer.
            if (other.kind, site.kind) != ("readback", "drain") or other.writes is buffer:
                yield _on_data(buffer, other, site, shared_depth(other.loops, site.loops), 0)


def _between_iterations(buffer: Buffer, sites: Sequence[Site]) -> Iterator[Hazard]:
    """A loop inside the life of a tile may come back to the same elements."""
    scope = len(buffer.loops)
    depths = {lp: i + 1 for site in sites for i, lp in enumerate(site.loops) if i >= scope}
    for loop, depth in depths.items():
        inside = [s for s in sites if loop in s.loops and loop not in (*s.first, *s.last)]
        if loop.dim in buffer.dims and all(loop in site.layout.strides for site in inside):
            continue
        for last in _outermost(buffer, inside[::-1]):
            for first in _outermost(buffer, inside):
                # The child's slots keep a readback behind the drain that it depends on.
                spill = (first.kind, last.kind) == (
                    "readback",
                    "drain",
                ) and first.writes in last.reads
                if first is not last and buffer in (first.writes, last.writes) and not spill:
                    yield _on_data(buffer, last, first, depth, 1)


def _on_data(buffer: Buffer, giver: Site, waiter: Site, depth: int, lead: int) -> Hazard:
    wrote = giver.writes is buffer
    return Hazard(giver, waiter, depth, lead, _reason(giver) if wrote else "space", wrote, True)


def _outermost(buffer: Buffer, sites: Sequence[Site]) -> list[Site]:
    """The first site if it writes the buffer, and otherwise all before the first write."""
    found: list[Site] = []
    for site in sites:
        if site.writes is buffer:
            return found or [site]
        found.append(site)
    return found


def _reason(giver: Site) -> Reason:
    return "collective" if giver.kind == "collective" else "data"
