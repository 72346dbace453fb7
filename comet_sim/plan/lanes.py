"""What sequential bindings put in order."""

from comet_sim.plan.model import Site
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Collective


def sequential(a: Site, b: Site) -> bool:
    """Whether two computations or collectives may not overlap on an instance."""
    for (frame, i), (_, j) in zip(a.path, b.path, strict=False):
        if i != j:
            joins = frame.tile.bindings[min(i, j) : max(i, j)]
            return all(binding == "sequential" for binding in joins)
    return False


def reach(hardware: Hardware, site: Site) -> int:
    """How much of a position tells the instances of a computation or collective apart."""
    node = site.node
    fanouts = hardware.fanouts[
        node.level if isinstance(node, Collective) else node.entries[0].child
    ]
    return max((slot + 1 for slot, fanout in enumerate(fanouts) if fanout > 1), default=0)


def assign_lanes(hardware: Hardware, sites: list[Site]) -> None:
    """Every transfer is a queue of its own; work in strict order on one instance shares a lane."""
    lanes: list[list[Site]] = []
    for site in sites:
        site.lane = len(lanes)
        for number, lane in enumerate(lanes):
            if (
                max(site.entry, lane[0].entry) < 0
                and reach(hardware, site) == reach(hardware, lane[0])
                and all(sequential(site, other) for other in lane)
            ):
                site.lane = number
        if site.lane == len(lanes):
            lanes.append([])
        lanes[site.lane].append(site)
