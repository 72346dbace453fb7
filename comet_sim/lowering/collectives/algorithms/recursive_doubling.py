"""Pairs exchange all that they have, with a new partner in each of log2(n) steps."""

from collections.abc import Iterator

from comet_sim.lowering.collectives.schedule import Communicator, Send, joined, with_mirrors


def _distances(count: int) -> list[int]:
    return [1 << bit for bit in range((count - 1).bit_length())]


def _allgather(comm: Communicator) -> Iterator[Send]:
    count = len(comm.ranks)
    return _disseminate(comm) if count & (count - 1) else _exchange(comm)


def _exchange(comm: Communicator) -> Iterator[Send]:
    """An allgather among 2^k. Far partners come first, so the largest blocks travel least."""
    held = list(comm.shares)
    for distance in reversed(_distances(len(held))):
        for source in range(len(comm.ranks)):
            yield comm.send(-distance, source, source ^ distance, held[source % len(held)])
        held = [joined(held[place::distance]) for place in range(distance)]


def _disseminate(comm: Communicator) -> Iterator[Send]:
    """Bruck's variant, which needs no power of two."""
    count = len(comm.ranks)
    held = list(comm.shares)
    twice = held * 2
    for distance in _distances(count):
        if 2 * distance > count:
            held = [joined(twice[place : place + count - distance]) for place in range(count)]
        for source in range(count):
            yield comm.send(distance, source, source - distance, held[source])
        if 2 * distance < count:
            held = [joined((held[at], held[(at + distance) % count])) for at in range(count)]


def _allreduce(comm: Communicator) -> Iterator[Send]:
    """An allreduce by exchanging whole tiles.

    Participants beyond a power of two first hand their data to a neighbour, and get the result back
    at the end.
    """
    count = len(comm.ranks)
    whole = joined(comm.shares)
    extra = count - (1 << (count.bit_length() - 1))
    active = [*range(0, 2 * extra, 2), *range(2 * extra, count)]
    for place in active[:extra]:
        yield comm.send(0, place + 1, place, whole)._replace(reduces=True)
        yield comm.send(count, place, place + 1, whole)
    for distance in _distances(len(active)):
        for index, place in enumerate(active):
            yield comm.send(distance, place, active[index ^ distance], whole)._replace(reduces=True)


def _alltoall(comm: Communicator) -> Iterator[Send]:
    """Bruck's alltoall: a block moves 2^k places for each set bit k of its distance."""
    count = len(comm.ranks)
    for distance in _distances(count):
        journeys = [(total % distance, total) for total in range(count) if total & distance]
        for place in range(count):
            moving = (
                comm.pairs[place - gone][(place - gone + total) % count] for gone, total in journeys
            )
            yield comm.send(distance, place, place + distance, joined(moving))


ALGORITHM = with_mirrors(allgather=_allgather, allreduce=_allreduce, alltoall=_alltoall)
