"""Blocks pass half way round the ring in each direction."""

from collections.abc import Iterator

from comet_sim.lowering.collectives.algorithms.ring import (
    circulate,
    exchanging,
    origins,
    relay,
    relaying,
)
from comet_sim.lowering.collectives.schedule import Communicator, Send, with_mirrors


def _half_way(_: int, count: int) -> tuple[int, int]:
    return count // 2, (count - 1) // 2


def _allgather(comm: Communicator) -> Iterator[Send]:
    count = len(comm.ranks)
    if count == 2:
        # Both ways lead over the same link.
        yield from relaying(_half_way)["allgather"](comm)
        return
    hops = (count - 1) // 2
    for way in (1, -1):
        yield from circulate(comm, way, hops)
    if count % 2 == 0:
        # The participant opposite gets half from each side, to load both directions alike.
        for origin in origins(comm):
            for way, half in zip((1, -1), comm.shares[origin].split(2), strict=True):
                yield from relay(comm, origin + way * hops, way, 1, half, hops)


ALGORITHM = with_mirrors(
    **relaying(_half_way) | {"allgather": _allgather}, alltoall=exchanging(_half_way)
)
