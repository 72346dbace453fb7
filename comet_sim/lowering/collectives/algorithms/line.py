"""A ring cut open: blocks pass between neighbours toward both ends, and none crosses the gap."""

from comet_sim.lowering.collectives.algorithms.ring import relaying
from comet_sim.lowering.collectives.schedule import with_mirrors


def _to_the_ends(origin: int, count: int) -> tuple[int, int]:
    return count - 1 - origin, origin


ALGORITHM = with_mirrors(**relaying(_to_the_ends))
