"""Blocks pass from neighbour to neighbour, one way round, in the order of the participants."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from comet_sim.lowering.collectives.schedule import (
    ElementSet,
    Scheme,
    Send,
    Team,
    joined,
    with_mirrors,
)

# For the participant at a place among so many: how far its data travels forward and backward.
Reach = Callable[[int, int], tuple[int, int]]

# Fewer steps than this are written out one by one.
_LOOPED_STEPS = 12
# Shares count as alike if they differ by this fraction at most. In a ring too long to write out,
# so do those that differ by one element.
_ALIKE = 0.002
_LONG_RING = 128


def relay(
    team: Team, origin: int, way: int, hops: int, block: ElementSet, step: int = 0
) -> Iterator[Send]:
    """Hands `block` on `hops` times, a hop a step. `way` is 1 or -1."""
    for hop in range(hops):
        yield team.send(step + hop, origin + way * hop, origin + way * (hop + 1), block)


def origins(team: Team) -> Sequence[int]:
    """The places whose shares are passed round. An outline follows the first and the last."""
    count = len(team.ranks)
    return sorted({0, count - 1}) if team.detail == "outline" else range(count)


def circulate(team: Team, way: int, hops: int) -> Iterator[Send]:
    """Every share is handed on `hops` times round the ring. `way` is 1 or -1."""
    count, sizes = len(team.ranks), [share.size for share in team.shares]
    least, spread = min(sizes), max(sizes) - min(sizes)
    alike = least and spread <= max(least * _ALIKE, count > _LONG_RING)
    if team.detail != "looped" or hops < _LOOPED_STEPS or not alike:
        for origin in origins(team):
            yield from relay(team, origin, way, hops, team.shares[origin])
        return
    # Every step carries the smallest share, and the last also what the larger ones have more.
    usual, before = ElementSet([(0, least)]), [0, *accumulate(sizes * 2)]
    for place in range(count):
        first = (place - hops + 1) % count if way == 1 else place
        rest = before[first + hops] - before[first] - (hops - 1) * least
        yield team.send(0, place, place + way, usual)
        yield team.send(1, place, place + way, usual)._replace(repeats=hops - 3)
        yield team.send(hops - 2, place, place + way, usual)
        yield team.send(hops - 1, place, place + way, ElementSet([(0, rest)]))


def relaying(reach: Reach) -> dict[str, Scheme]:
    """The schemes that spread data between neighbours, as far as `reach` says."""

    def ways(team: Team, origin: int) -> Iterator[tuple[int, int]]:
        return zip((1, -1), reach(origin, len(team.ranks)), strict=True)

    def broadcast(team: Team) -> Iterator[Send]:
        whole = joined(team.shares)
        for way, hops in ways(team, 0):
            yield from relay(team, 0, way, hops, whole)

    def scatter(team: Team) -> Iterator[Send]:
        # The farthest share leaves first, so that all arrive in the same step.
        for way, farthest in ways(team, 0):
            for hops in range(farthest, 0, -1)[: 1 if team.detail == "outline" else None]:
                yield from relay(team, 0, way, hops, team.shares[way * hops], farthest - hops)

    def allgather(team: Team) -> Iterator[Send]:
        count = len(team.ranks)
        # Round a closed ring every share goes equally far, so all the steps are alike.
        if reach(0, count) == reach(count - 1, count):
            for way, hops in ways(team, 0):
                yield from circulate(team, way, hops)
            return
        for origin in origins(team):
            for way, hops in ways(team, origin):
                yield from relay(team, origin, way, hops, team.shares[origin])

    return {"broadcast": broadcast, "scatter": scatter, "allgather": allgather}


def exchanging(reach: Reach) -> Scheme:
    """An alltoall in which step k serves the participants k places away."""

    def alltoall(team: Team) -> Iterator[Send]:
        count = len(team.ranks)
        for source, blocks in enumerate(team.pairs):
            forward, back = reach(source, count)
            for offset in (*range(1, forward + 1), *range(-back, 0)):
                target = (source + offset) % count
                yield team.send(abs(offset), source, target, blocks[target])

    return alltoall


def _one_way(_: int, count: int) -> tuple[int, int]:
    return count - 1, 0


def _other_way(_: int, count: int) -> tuple[int, int]:
    return 0, count - 1


# Undoing what goes the other way round, the collectives that collect also go this way.
ALGORITHM = with_mirrors(relaying(_other_way), **relaying(_one_way), alltoall=exchanging(_one_way))
