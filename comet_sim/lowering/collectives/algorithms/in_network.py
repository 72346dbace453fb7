"""Routers copy a block on its way to many, and combine blocks on their way to one."""

from collections.abc import Iterator

from comet_sim.lowering.collectives.algorithms import tree
from comet_sim.lowering.collectives.schedule import (
    Send,
    Team,
    backward,
    joined,
    then,
    with_mirrors,
)


def _broadcast(team: Team) -> Iterator[Send]:
    root, *others = team.ranks
    yield Send((0,), (root,), tuple(others), joined(team.shares))


def _allgather(team: Team) -> Iterator[Send]:
    ranks = tuple(team.ranks)
    for place, share in enumerate(team.shares):
        yield Send((0,), (ranks[place],), ranks[:place] + ranks[place + 1 :], share)


def _up(team: Team) -> Iterator[Send]:
    if team.seating.reduces:
        return backward(_broadcast, reduces=True)(team)
    return tree.ALGORITHM["reduction"](team)


def _down(team: Team) -> Iterator[Send]:
    return _broadcast(team) if team.seating.multicasts else tree.ALGORITHM["broadcast"](team)


# An allreduce takes a tree for the half that the network cannot do.
ALGORITHM = with_mirrors(broadcast=_broadcast, allgather=_allgather, allreduce=then(_up, _down))
