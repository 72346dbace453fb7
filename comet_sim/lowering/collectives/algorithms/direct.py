"""Every block goes straight to where it is wanted, all at once."""

from collections.abc import Callable, Iterator
from itertools import permutations, product

from comet_sim.lowering.collectives.schedule import ElementSet, Send, Team, joined, with_mirrors

# An outline has each participant send to this many others.
_SAMPLES = 12
# A sample can load its busiest link more than the whole does, so it counts for this much only.
_SAMPLE_TRUST = 0.7
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def _broadcast(team: Team) -> Iterator[Send]:
    whole = joined(team.shares)
    return (team.send(0, 0, target, whole) for target in range(1, len(team.ranks)))


def _scatter(team: Team) -> Iterator[Send]:
    return (team.send(0, 0, target, team.shares[target]) for target in range(1, len(team.ranks)))


def _between_all(team: Team, block: Callable[[int, int], ElementSet]) -> Iterator[Send]:
    count = len(team.ranks)
    if team.detail != "outline" or count <= 2 * _SAMPLES:
        for source, target in permutations(range(count), 2):
            yield team.send(0, source, target, block(source, target))
        return
    # Multiples of the golden ratio spread evenly, and fall into step with no grid.
    offsets = sorted({1 + int(k * _GOLDEN_RATIO % 1 * (count - 1)) for k in range(_SAMPLES)})
    weight = _SAMPLE_TRUST * (count - 1) / len(offsets)
    for source, offset in product(range(count), offsets):
        target = (source + offset) % count
        yield team.send(0, source, target, block(source, target))._replace(weight=weight)


def _allgather(team: Team) -> Iterator[Send]:
    return _between_all(team, lambda source, _: team.shares[source])


def _alltoall(team: Team) -> Iterator[Send]:
    return _between_all(team, lambda source, target: team.pairs[source][target])


ALGORITHM = with_mirrors(
    broadcast=_broadcast, scatter=_scatter, allgather=_allgather, alltoall=_alltoall
)
