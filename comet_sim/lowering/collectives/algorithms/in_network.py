"""Routers copy a block on its way to many, and combine blocks on their way to one."""

from collections.abc import Iterator

from comet_sim.lowering.collectives.algorithms import tree
from comet_sim.lowering.collectives.schedule import Algorithm, Send, Team, in_turn, joined


def _broadcast(team: Team) -> Iterator[Send]:
    root, *others = team.ranks
    yield Send((0,), (root,), tuple(others), joined(team.shares))


def _reduction(team: Team) -> Iterator[Send]:
    """The root is a source too, so the routers do all the arithmetic."""
    yield Send((0,), tuple(team.ranks), (team.ranks[0],), joined(team.shares), reduces=True)


def _allgather(team: Team) -> Iterator[Send]:
    ranks = tuple(team.ranks)
    for place, share in enumerate(team.shares):
        yield Send((0,), (ranks[place],), ranks[:place] + ranks[place + 1 :], share)


def _reducescatter(team: Team) -> Iterator[Send]:
    ranks = tuple(team.ranks)
    for place, share in enumerate(team.shares):
        yield Send((0,), ranks[place:] + ranks[:place], (ranks[place],), share, reduces=True)


def _allreduce(team: Team) -> Iterator[Send]:
    """A tree stands in for the half that the network cannot do."""
    if not team.placement.reduces:
        return in_turn(tree.ALGORITHM["reduction"](team), _broadcast(team))
    # The second participant starts each chunk on its way up, which leaves the root free to start
    # the chunks before it on their way down.
    up = (send._replace(sources=(*team.ranks[1:], team.ranks[0])) for send in _reduction(team))
    if not team.placement.multicasts:
        return in_turn(up, tree.ALGORITHM["broadcast"](team))
    return in_turn(up, (send._replace(relayed=True) for send in _broadcast(team)))


ALGORITHM: Algorithm = {
    "broadcast": _broadcast,
    "reduction": _reduction,
    "allgather": _allgather,
    "reducescatter": _reducescatter,
    "allreduce": _allreduce,
}
