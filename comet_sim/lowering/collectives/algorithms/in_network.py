"""Routers copy a block on its way to many, and combine blocks on their way to one."""

from collections.abc import Iterator

from comet_sim.lowering.collectives.algorithms import tree
from comet_sim.lowering.collectives.schedule import Algorithm, Communicator, Send, in_turn, joined


def _broadcast(comm: Communicator) -> Iterator[Send]:
    root, *others = comm.ranks
    yield Send((0,), (root,), tuple(others), joined(comm.shares))


def _reduction(comm: Communicator) -> Iterator[Send]:
    """One send from all to the root. The root is a source too, so routers do all the sums."""
    yield Send((0,), tuple(comm.ranks), (comm.ranks[0],), joined(comm.shares), reduces=True)


def _allgather(comm: Communicator) -> Iterator[Send]:
    ranks = tuple(comm.ranks)
    for place, share in enumerate(comm.shares):
        yield Send((0,), (ranks[place],), ranks[:place] + ranks[place + 1 :], share)


def _reducescatter(comm: Communicator) -> Iterator[Send]:
    ranks = tuple(comm.ranks)
    for place, share in enumerate(comm.shares):
        yield Send((0,), ranks[place:] + ranks[:place], (ranks[place],), share, reduces=True)


def _allreduce(comm: Communicator) -> Iterator[Send]:
    """A reduction and a broadcast. A tree stands in for a half that the network cannot do."""
    if not comm.placement.reduces:
        return in_turn(tree.ALGORITHM["reduction"](comm), _broadcast(comm))
    # The second participant starts each chunk on its way up, which leaves the root free to start
    # the chunks before it on their way down.
    up = (send._replace(sources=(*comm.ranks[1:], comm.ranks[0])) for send in _reduction(comm))
    if not comm.placement.multicasts:
        return in_turn(up, tree.ALGORITHM["broadcast"](comm))
    return in_turn(up, (send._replace(relayed=True) for send in _broadcast(comm)))


ALGORITHM: Algorithm = {
    "broadcast": _broadcast,
    "reduction": _reduction,
    "allgather": _allgather,
    "reducescatter": _reducescatter,
    "allreduce": _allreduce,
}
