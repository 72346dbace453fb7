"""Collectives over a table of participants: one algorithm within its rows, and one across them.

The rows may differ in length.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, product
from typing import NamedTuple

from comet_sim.lowering.collectives.schedule import (
    MIRRORS,
    Algorithm,
    Communicator,
    ElementSet,
    Placement,
    Scheme,
    Send,
    backward,
    in_turn,
    joined,
    with_mirrors,
)


class RankGrid(NamedTuple):
    """Participants in rows, with the algorithm within a row and the one across rows."""

    # Ranks, which are also places in the whole communicator.
    rows: Sequence[Sequence[int]]
    within: Algorithm
    across: Algorithm


def two_phase(table_of: Callable[[Placement], RankGrid]) -> Algorithm:
    def undoing(placement: Placement) -> RankGrid:
        """The grid with both algorithms reversed, for `with_mirrors` to reverse again.

        A reduction over the grid then uses each algorithm's own reduction.
        """
        table = table_of(placement)
        within, across = (
            {kind: backward(algorithm[mirror], reduces=False) for kind, mirror in MIRRORS.items()}
            for algorithm in (table.within, table.across)
        )
        return RankGrid(table.rows, within, across)

    return with_mirrors(_schemes(undoing), **_schemes(table_of))


def _schemes(table_of: Callable[[Placement], RankGrid]) -> dict[str, Scheme]:
    return {
        "broadcast": lambda comm: _broadcast(comm, table_of(comm.placement)),
        "scatter": lambda comm: _scatter(comm, table_of(comm.placement)),
        "allgather": lambda comm: _allgather(comm, table_of(comm.placement)),
        "alltoall": lambda comm: _alltoall(comm, table_of(comm.placement)),
    }


def _broadcast(comm: Communicator, table: RankGrid) -> Iterator[Send]:
    whole = [joined(comm.shares)]
    return in_turn(
        table.across["broadcast"](Communicator([row[0] for row in table.rows], whole)),
        chain.from_iterable(
            table.within["broadcast"](Communicator(row, whole)) for row in table.rows
        ),
    )


def _scatter(comm: Communicator, table: RankGrid) -> Iterator[Send]:
    rows = [comm.part(row, [comm.shares[rank] for rank in row]) for row in table.rows]
    leaders = comm.part([row.ranks[0] for row in rows], [joined(row.shares) for row in rows])
    return in_turn(
        table.across["scatter"](leaders), chain.from_iterable(map(table.within["scatter"], rows))
    )


def _allgather(comm: Communicator, table: RankGrid) -> Iterator[Send]:
    """An allgather across the rows first, while the blocks are small, and then within them."""
    held = list(comm.shares)
    across: list[Iterator[Send]] = []
    for column in zip(*table.rows, strict=False):
        shares = [comm.shares[rank] for rank in column]
        across.append(table.across["allgather"](comm.part(column, shares)))
        together = joined(shares)
        for rank in column:
            held[rank] = together
    # Those beyond the shortest row are in no column, and send to each other row themselves.
    width = len(across)
    strays = []
    for row, other in product(table.rows, repeat=2):
        for place in range(width, len(row) if other is not row else 0):
            source, target = row[place], other[place % len(other)]
            strays.append(comm.send(0, source, target, comm.shares[source]))
            held[target] = joined((held[target], comm.shares[source]))
    within = (comm.part(row, [held[rank] for rank in row]) for row in table.rows)
    return in_turn(
        strays, chain(*across), chain.from_iterable(map(table.within["allgather"], within))
    )


def _alltoall(comm: Communicator, table: RankGrid) -> Iterator[Send]:
    """A block moves along its row to its target's column, and then straight to its target."""
    columns = {rank: place for row in table.rows for place, rank in enumerate(row)}
    for row in table.rows:
        along: dict[tuple[int, int], list[ElementSet]] = {}
        for target, column in columns.items():
            corner = row[column % len(row)]
            blocks = [comm.pairs[source][target] for source in row]
            for source, block in zip(row, blocks, strict=True):
                along.setdefault((source, corner), []).append(block)
            if target not in row:
                yield comm.send(1, corner, target, joined(blocks))
        for (source, corner), blocks in along.items():
            if source != corner:
                yield comm.send(0, source, corner, joined(blocks))
