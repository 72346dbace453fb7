"""How many elements a collective moves, in closed form for each algorithm.

It shares no code with `lowering.collectives`, whose sends the tests compare with it. Both take the
participants from the plan, and their coordinates from `machine.layout`.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from comet_sim.machine.layout import Joining
from comet_sim.plan.model import Participant
from comet_sim.spec.mapping import Collective

_TWO_PHASE = ("row-column", "hierarchical")


class Volume(NamedTuple):
    """The elements that one collective moves, summed over its participants."""

    sent: int
    received: int
    # Those of `received` that are then combined with the receiver's own.
    combined: int = 0


def least_elements(kind: str, members: Sequence[Participant]) -> Iterator[tuple[int, int]]:
    """What each participant has to send and to receive, whatever the algorithm."""
    shards = _shards(kind, members)
    whole = sum(shards)
    for rank, (member, shard) in enumerate(zip(members, shards, strict=True)):
        own = prod(member.size)
        if len(members) == 1:
            yield 0, 0
        elif kind == "allreduce":
            yield own, own
        elif kind == "alltoall":
            yield own + own // -len(members), 0
        else:
            if kind in ("broadcast", "reduction"):
                spreading = (0, own) if rank else (own, 0)
            elif kind in ("scatter", "gather"):
                spreading = (0, shard) if rank else (whole - shard, 0)
            else:
                spreading = (shard, whole - shard)
            mirrored = kind in ("reduction", "gather", "reducescatter")
            yield spreading[::-1] if mirrored else spreading


def volume(
    node: Collective, algorithm: str, members: Sequence[Participant], placement: Joining
) -> Volume:
    """The volume of one execution of a collective among two or more `members`."""
    count, kind = len(members), node.type
    shards = _shards(kind, members)
    if kind == "alltoall":
        moved = _alltoall(algorithm, shards, placement)
        return Volume(moved, moved)
    if kind in ("scatter", "gather"):
        moved = sum(
            map(int.__mul__, shards, _relays(algorithm, count, placement, kind == "gather"))
        )
        return Volume(moved, moved)
    if kind == "allreduce":
        return _allreduce(algorithm, count, shards[0], placement)
    # The rest spread a whole to everyone, or are the mirror image of that.
    is_tile = kind in ("broadcast", "reduction")
    whole = shards[0] if is_tile else sum(shards)
    many = (count - 1) * whole
    # Some algorithms first scatter or gather the whole, along a binomial tree.
    extra = 0
    if algorithm == ("halving-doubling" if is_tile else "tree"):
        parts = _even_shards(whole, node.chunks, count) if is_tile else shards
        extra = sum(part * rank.bit_count() for rank, part in enumerate(parts))
    if kind in ("broadcast", "allgather"):
        return Volume((whole if algorithm == "in-network" else many) + extra, many + extra)
    if kind == "reducescatter":
        extra += sum(prod(member.size) for member in members) - whole
    if algorithm == "in-network":
        # The routers do the arithmetic, so the receiver sends its own part too.
        return Volume(count * whole + extra, whole + extra)
    return Volume(many + extra, many + extra, many)


def _shards(kind: str, members: Sequence[Participant]) -> list[int]:
    """Each participant's own elements. Of several with the same shard, the first stands for all."""
    sizes = [prod(member.size) for member in members]
    if kind not in ("gather", "allgather", "reducescatter"):
        return sizes
    first = {member[1:]: rank for rank, member in reversed(list(enumerate(members)))}
    return [size if first[members[rank][1:]] == rank else 0 for rank, size in enumerate(sizes)]


def _part(elements: int, parts: int, index: int) -> int:
    """The size of part `index` when `elements` are split as evenly as possible into `parts`."""
    return -(-elements * (index + 1) // parts) + (-elements * index // parts)


def _even_shards(elements: int, chunks: int, count: int) -> list[int]:
    """Each participant's elements, when every chunk of a tile is split evenly on its own."""
    chunks = max(1, min(chunks, elements))
    sizes = Counter(_part(elements, chunks, chunk) for chunk in range(chunks))
    return [sum(n * _part(size, count, rank) for size, n in sizes.items()) for rank in range(count)]


def _allreduce(algorithm: str, count: int, tile: int, placement: Joining) -> Volume:
    if algorithm == "recursive-doubling":
        steps = count.bit_length() - 1
        exchanged, spare = (steps << steps) * tile, (count - (1 << steps)) * tile
        return Volume(exchanged + 2 * spare, exchanged + 2 * spare, exchanged + spare)
    many = (count - 1) * tile
    spread = tile if algorithm == "in-network" and placement.multicasts else many
    if algorithm == "in-network" and placement.reduces:
        return Volume(count * tile + spread, tile + many)
    return Volume(many + spread, 2 * many, many)


def _relays(algorithm: str, count: int, placement: Joining, inward: bool) -> list[int]:
    """How many transfers bring a shard from the root to each participant, or `inward` back."""
    if algorithm in _TWO_PHASE:
        rows = _rows(algorithm, placement)
        across = "bidirectional-ring" if placement.wraps else "ring"
        within = "tree" if algorithm == "hierarchical" else across
        found = {
            rank: to_row + in_row
            for row, to_row in zip(rows, _relays(across, len(rows), placement, inward), strict=True)
            for rank, in_row in zip(row, _relays(within, len(row), placement, inward), strict=True)
        }
        return [found[rank] for rank in range(count)]
    if algorithm == "direct":
        return [min(rank, 1) for rank in range(count)]
    if algorithm == "tree":
        return [rank.bit_count() for rank in range(count)]
    if algorithm == "bidirectional-ring":
        return [min(rank, count - rank) for rank in range(count)]
    if algorithm == "ring" and inward:
        return [-rank % count for rank in range(count)]
    return list(range(count))


def _rows(algorithm: str, placement: Joining) -> list[list[int]]:
    """The ranks by chip or cluster, or else by mesh row, starting from the root's and wrapping."""
    places = placement.coordinates
    rows: dict[object, list[int]] = {}
    if algorithm == "hierarchical":
        for rank, place in enumerate(places):
            rows.setdefault(place, []).append(rank)
    else:
        left, top = places[0]
        ordered = sorted((y < top, y, x < left, x, rank) for rank, (x, y) in enumerate(places))
        for _, y, _, _, rank in ordered:
            rows.setdefault(y, []).append(rank)
    return list(rows.values())


def _alltoall(algorithm: str, held: Sequence[int], placement: Joining) -> int:
    count = len(held)
    rows = _rows(algorithm, placement) if algorithm in _TWO_PHASE else []
    row_and_column = {rank: (row, column) for row in rows for column, rank in enumerate(row)}

    def relays(source: int, target: int) -> int:
        if algorithm == "recursive-doubling":
            return ((target - source) % count).bit_count()
        if not rows:
            return source != target
        row, (other_row, column) = row_and_column[source][0], row_and_column[target]
        return (row[column % len(row)] != source) + (row is not other_row)

    return sum(
        _part(elements, count, target) * relays(source, target)
        for source, elements in enumerate(held)
        for target in range(count)
    )
