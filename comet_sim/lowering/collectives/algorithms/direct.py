"""Every block goes straight to where it is wanted, all at once."""

from collections.abc import Callable, Iterator
from itertools import product

from comet_sim.lowering.collectives.schedule import (
    Communicator,
    ElementSet,
    Send,
    joined,
    with_mirrors,
)

# An outline must not overestimate, and a sample of the sends can be less evenly spread over the
# links than all of them. So its load is discounted by this over the number of samples: 30% for 12.
_UNEVENNESS = 3.6
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def _broadcast(comm: Communicator) -> Iterator[Send]:
    whole = joined(comm.shares)
    return (comm.send(0, 0, target, whole) for target in range(1, len(comm.ranks)))


def _scatter(comm: Communicator) -> Iterator[Send]:
    return (comm.send(0, 0, target, comm.shares[target]) for target in range(1, len(comm.ranks)))


def _between_all(comm: Communicator, block: Callable[[int, int], ElementSet]) -> Iterator[Send]:
    count = len(comm.ranks)
    if comm.detail != "outline" or count <= 2 * comm.samples:
        # Each starts with its next neighbour, so that their packets do not all make for one port.
        for offset, source in product(range(1, count), range(count)):
            target = (source + offset) % count
            yield comm.send(0, source, target, block(source, target))
        return
    # Multiples of the golden ratio spread evenly, and fall into step with no grid.
    ahead = {1 + int(k * _GOLDEN_RATIO % 1 * (count // 2)) for k in range(comm.samples // 2)}
    # With as many behind, the mirror image of the sample takes the same routes.
    offsets = sorted(ahead | {count - offset for offset in ahead})
    weight = (1 - _UNEVENNESS / comm.samples) * (count - 1) / len(offsets)
    for source, offset in product(range(count), offsets):
        target = (source + offset) % count
        yield comm.send(0, source, target, block(source, target))._replace(weight=weight)


def _allgather(comm: Communicator) -> Iterator[Send]:
    return _between_all(comm, lambda source, _: comm.shares[source])


def _alltoall(comm: Communicator) -> Iterator[Send]:
    return _between_all(comm, lambda source, target: comm.pairs[source][target])


ALGORITHM = with_mirrors(
    broadcast=_broadcast, scatter=_scatter, allgather=_allgather, alltoall=_alltoall
)
