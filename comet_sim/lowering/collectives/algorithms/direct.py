"""Every block goes straight to where it is wanted, all at once."""

from collections.abc import Iterator
from itertools import permutations

from comet_sim.lowering.collectives.schedule import Send, Team, joined, with_mirrors


def _broadcast(team: Team) -> Iterator[Send]:
    whole = joined(team.shares)
    return (team.send(0, 0, target, whole) for target in range(1, len(team.ranks)))


def _scatter(team: Team) -> Iterator[Send]:
    return (team.send(0, 0, target, team.shares[target]) for target in range(1, len(team.ranks)))


def _allgather(team: Team) -> Iterator[Send]:
    for source, target in permutations(range(len(team.ranks)), 2):
        yield team.send(0, source, target, team.shares[source])


def _alltoall(team: Team) -> Iterator[Send]:
    for source, target in permutations(range(len(team.ranks)), 2):
        yield team.send(0, source, target, team.pairs[source][target])


ALGORITHM = with_mirrors(
    broadcast=_broadcast, scatter=_scatter, allgather=_allgather, alltoall=_alltoall
)
