"""Blocks pass from neighbour to neighbour, one way round, in the order of the participants."""

from collections.abc import Callable, Iterator

from comet_sim.lowering.collectives.schedule import Block, Scheme, Send, Team, joined, with_mirrors

# For the participant at a place among so many: how far its data travels forward and backward.
Reach = Callable[[int, int], tuple[int, int]]


def relay(
    team: Team, origin: int, way: int, hops: int, block: Block, step: int = 0
) -> Iterator[Send]:
    """Hands `block` on `hops` times, a hop a step. `way` is 1 or -1."""
    for hop in range(hops):
        yield team.send(step + hop, origin + way * hop, origin + way * (hop + 1), block)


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
            for hops in range(farthest, 0, -1):
                yield from relay(team, 0, way, hops, team.shares[way * hops], farthest - hops)

    def allgather(team: Team) -> Iterator[Send]:
        for origin, share in enumerate(team.shares):
            for way, hops in ways(team, origin):
                yield from relay(team, origin, way, hops, share)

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
