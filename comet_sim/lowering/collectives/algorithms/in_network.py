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
    up = _reduction if team.seating.reduces else tree.ALGORITHM["reduction"]
    down = _broadcast if team.seating.multicasts else tree.ALGORITHM["broadcast"]
    return in_turn(up(team), down(team))


ALGORITHM: Algorithm = {
    "broadcast": _broadcast,
    "reduction": _reduction,
    "allgather": _allgather,
    "reducescatter": _reducescatter,
    "allreduce": _allreduce,
}
