"""Blocks pass half way round the ring in each direction."""

from collections.abc import Iterator

from comet_sim.lowering.collectives.algorithms.ring import (
    circulate,
    exchanging,
    origins,
    relay,
    relaying,
)
from comet_sim.lowering.collectives.schedule import Send, Team, with_mirrors


def _half_way(_: int, count: int) -> tuple[int, int]:
    return count // 2, (count - 1) // 2


def _allgather(team: Team) -> Iterator[Send]:
    count = len(team.ranks)
    if count == 2:
        # Both ways lead over the same link.
        yield from relaying(_half_way)["allgather"](team)
        return
    hops = (count - 1) // 2
    for way in (1, -1):
        yield from circulate(team, way, hops)
    if count % 2 == 0:
        # The participant opposite gets half from each side, to load both directions alike.
        for origin in origins(team):
            for way, half in zip((1, -1), team.shares[origin].split(2), strict=True):
                yield from relay(team, origin + way * hops, way, 1, half, hops)


ALGORITHM = with_mirrors(
    **relaying(_half_way) | {"allgather": _allgather}, alltoall=exchanging(_half_way)
)
