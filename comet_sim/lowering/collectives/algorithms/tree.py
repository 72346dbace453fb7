"""A binomial tree: in each step, everyone who has the data passes it to one who has not."""

from collections.abc import Iterator

from comet_sim.lowering.collectives.schedule import (
    Communicator,
    Send,
    backward,
    joined,
    then,
    with_mirrors,
)


def _edges(count: int) -> Iterator[tuple[int, int]]:
    """Each child with the distance to its parent. Far edges go first, so none share a link."""
    return ((child, child & -child) for child in range(1, count))


def _broadcast(comm: Communicator) -> Iterator[Send]:
    whole = joined(comm.shares)
    for child, distance in _edges(len(comm.ranks)):
        yield comm.send(-distance, child - distance, child, whole)


def _scatter(comm: Communicator) -> Iterator[Send]:
    for child, distance in _edges(len(comm.ranks)):
        subtree = joined(comm.shares[child : child + distance])
        yield comm.send(-distance, child - distance, child, subtree)


_reduction = backward(_broadcast, reduces=True)

ALGORITHM = with_mirrors(
    broadcast=_broadcast,
    scatter=_scatter,
    allgather=then(backward(_scatter, reduces=False), _broadcast),
    reducescatter=then(_reduction, _scatter),
    allreduce=then(_reduction, _broadcast),
)
