"""Blocks pass from neighbour to neighbour, one way round, in the order of the participants."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from comet_sim.lowering.collectives.schedule import (
    Communicator,
    ElementSet,
    Scheme,
    Send,
    joined,
    with_mirrors,
)

# From (a participant's index, the number of participants) to the hops that its data travels
# (forward, backward).
Reach = Callable[[int, int], tuple[int, int]]

# Fewer steps than this are written out one by one.
_LOOPED_STEPS = 12
# Shares count as alike if they differ by this fraction at most. In a ring too long to write out,
# so do those that differ by one element.
_ALIKE = 0.002
_LONG_RING = 128


def relay(
    comm: Communicator, origin: int, way: int, hops: int, block: ElementSet, step: int = 0
) -> Iterator[Send]:
    """Hands `block` on `hops` times, a hop a step. `way` is 1 or -1."""
    for hop in range(hops):
        yield comm.send(step + hop, origin + way * hop, origin + way * (hop + 1), block)


def origins(comm: Communicator) -> Sequence[int]:
    """The places whose shares are passed round. An outline follows the first and the last."""
    count = len(comm.ranks)
    return sorted({0, count - 1}) if comm.detail == "outline" else range(count)


def circulate(comm: Communicator, way: int, hops: int) -> Iterator[Send]:
    """Every share is handed on `hops` times round the ring. `way` is 1 or -1."""
    count, sizes = len(comm.ranks), [share.size for share in comm.shares]
    least, spread = min(sizes), max(sizes) - min(sizes)
    alike = least and spread <= max(least * _ALIKE, count > _LONG_RING)
    if comm.detail != "looped" or hops < _LOOPED_STEPS or not alike:
        for origin in origins(comm):
            yield from relay(comm, origin, way, hops, comm.shares[origin])
        return
    # A loop needs equal steps, so each carries the size of the smallest share. The last step makes
    # up the difference, which keeps the total on each link exact.
    usual, before = ElementSet([(0, least)]), [0, *accumulate(sizes * 2)]
    for place in range(count):
        first = (place - hops + 1) % count if way == 1 else place
        rest = before[first + hops] - before[first] - (hops - 1) * least
        yield comm.send(0, place, place + way, usual)
        yield comm.send(1, place, place + way, usual)._replace(repeats=hops - 3)
        yield comm.send(hops - 2, place, place + way, usual)
        yield comm.send(hops - 1, place, place + way, ElementSet([(0, rest)]))


def relaying(reach: Reach) -> dict[str, Scheme]:
    """The schemes that spread data between neighbours, as far as `reach` says."""

    def ways(comm: Communicator, origin: int) -> Iterator[tuple[int, int]]:
        return zip((1, -1), reach(origin, len(comm.ranks)), strict=True)

    def broadcast(comm: Communicator) -> Iterator[Send]:
        whole = joined(comm.shares)
        for way, hops in ways(comm, 0):
            yield from relay(comm, 0, way, hops, whole)

    def scatter(comm: Communicator) -> Iterator[Send]:
        # The farthest share leaves first, so that all arrive in the same step.
        for way, farthest in ways(comm, 0):
            for hops in range(farthest, 0, -1)[: 1 if comm.detail == "outline" else None]:
                yield from relay(comm, 0, way, hops, comm.shares[way * hops], farthest - hops)

    def allgather(comm: Communicator) -> Iterator[Send]:
        count = len(comm.ranks)
        # Round a closed ring every share goes equally far, so all the steps are alike.
        if reach(0, count) == reach(count - 1, count):
            for way, hops in ways(comm, 0):
                yield from circulate(comm, way, hops)
            return
        for origin in origins(comm):
            for way, hops in ways(comm, origin):
                yield from relay(comm, origin, way, hops, comm.shares[origin])

    return {"broadcast": broadcast, "scatter": scatter, "allgather": allgather}


def exchanging(reach: Reach) -> Scheme:
    """An alltoall in which step k serves the participants k places away."""

    def alltoall(comm: Communicator) -> Iterator[Send]:
        count = len(comm.ranks)
        for source, blocks in enumerate(comm.pairs):
            forward, back = reach(source, count)
            for offset in (*range(1, forward + 1), *range(-back, 0)):
                target = (source + offset) % count
                yield comm.send(abs(offset), source, target, blocks[target])

    return alltoall


def _one_way(_: int, count: int) -> tuple[int, int]:
    return count - 1, 0


def _other_way(_: int, count: int) -> tuple[int, int]:
    return 0, count - 1


# Mirroring reverses the direction. The collecting schemes are therefore mirrored from a ring that
# runs backward, so that all traffic runs forward.
ALGORITHM = with_mirrors(relaying(_other_way), **relaying(_one_way), alltoall=exchanging(_one_way))
