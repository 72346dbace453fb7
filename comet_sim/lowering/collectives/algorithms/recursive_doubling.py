"""Pairs exchange all that they have, with a new partner in each of log2(n) steps."""

from collections.abc import Iterator

from comet_sim.lowering.collectives.schedule import Send, Team, joined, with_mirrors


def _distances(count: int) -> list[int]:
    return [1 << bit for bit in range((count - 1).bit_length())]


def _allgather(team: Team) -> Iterator[Send]:
    count = len(team.ranks)
    return _disseminate(team) if count & (count - 1) else _exchange(team)


def _exchange(team: Team) -> Iterator[Send]:
    """Far partners come first, so that the largest blocks travel least."""
    held = list(team.shares)
    for distance in reversed(_distances(len(held))):
        for source in range(len(team.ranks)):
            yield team.send(-distance, source, source ^ distance, held[source % len(held)])
        held = [joined(held[place::distance]) for place in range(distance)]


def _disseminate(team: Team) -> Iterator[Send]:
    """Bruck's variant, which needs no power of two."""
    count = len(team.ranks)
    held = list(team.shares)
    twice = held * 2
    for distance in _distances(count):
        if 2 * distance > count:
            held = [joined(twice[place : place + count - distance]) for place in range(count)]
        for source in range(count):
            yield team.send(distance, source, source - distance, held[source])
        if 2 * distance < count:
            held = [joined((held[at], held[(at + distance) % count])) for at in range(count)]


def _allreduce(team: Team) -> Iterator[Send]:
    """Those beyond a power of two hand their data to a neighbour, and get the result back."""
    count = len(team.ranks)
    whole = joined(team.shares)
    extra = count - (1 << (count.bit_length() - 1))
    active = [*range(0, 2 * extra, 2), *range(2 * extra, count)]
    for place in active[:extra]:
        yield team.send(0, place + 1, place, whole)._replace(reduces=True)
        yield team.send(count, place, place + 1, whole)
    for distance in _distances(len(active)):
        for index, place in enumerate(active):
            yield team.send(distance, place, active[index ^ distance], whole)._replace(reduces=True)


def _alltoall(team: Team) -> Iterator[Send]:
    """Bruck's: a block moves 2^k places on for each bit k of the distance that it has to go."""
    count = len(team.ranks)
    for distance in _distances(count):
        journeys = [(total % distance, total) for total in range(count) if total & distance]
        for place in range(count):
            moving = (
                team.pairs[place - gone][(place - gone + total) % count] for gone, total in journeys
            )
            yield team.send(distance, place, place + distance, joined(moving))


ALGORITHM = with_mirrors(allgather=_allgather, allreduce=_allreduce, alltoall=_alltoall)
