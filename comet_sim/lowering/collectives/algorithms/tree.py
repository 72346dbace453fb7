"""A binomial tree: in each step, everyone who has the data passes it to one who has not."""

from collections.abc import Iterator

from comet_sim.lowering.collectives.schedule import Send, Team, backward, joined, then, with_mirrors


def _edges(count: int) -> Iterator[tuple[int, int]]:
    """Each child with the distance to its parent. Far edges go first, so none share a link."""
    return ((child, child & -child) for child in range(1, count))


def _broadcast(team: Team) -> Iterator[Send]:
    whole = joined(team.shares)
    for child, distance in _edges(len(team.ranks)):
        yield team.send(-distance, child - distance, child, whole)


def _scatter(team: Team) -> Iterator[Send]:
    for child, distance in _edges(len(team.ranks)):
        subtree = joined(team.shares[child : child + distance])
        yield team.send(-distance, child - distance, child, subtree)


_reduction = backward(_broadcast, reduces=True)

ALGORITHM = with_mirrors(
    broadcast=_broadcast,
    scatter=_scatter,
    allgather=then(backward(_scatter, reduces=False), _broadcast),
    reducescatter=then(_reduction, _scatter),
    allreduce=then(_reduction, _broadcast),
)
