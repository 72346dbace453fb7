"""Collectives over a table of participants: one algorithm within its rows, and one across them.

The rows may differ in length.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, product
from typing import NamedTuple

from comet_sim.lowering.collectives.schedule import (
    MIRRORS,
    Algorithm,
    ElementSet,
    Placement,
    Scheme,
    Send,
    Team,
    backward,
    in_turn,
    joined,
    with_mirrors,
)


class RankGrid(NamedTuple):
    # Ranks, which are also places in the whole team.
    rows: Sequence[Sequence[int]]
    within: Algorithm
    across: Algorithm


def two_phase(table_of: Callable[[Placement], RankGrid]) -> Algorithm:
    def undoing(placement: Placement) -> RankGrid:
        """The table whose mirror image collects as the two algorithms themselves do."""
        table = table_of(placement)
        within, across = (
            {kind: backward(algorithm[mirror], reduces=False) for kind, mirror in MIRRORS.items()}
            for algorithm in (table.within, table.across)
        )
        return RankGrid(table.rows, within, across)

    return with_mirrors(_schemes(undoing), **_schemes(table_of))


def _schemes(table_of: Callable[[Placement], RankGrid]) -> dict[str, Scheme]:
    return {
        "broadcast": lambda team: _broadcast(team, table_of(team.placement)),
        "scatter": lambda team: _scatter(team, table_of(team.placement)),
        "allgather": lambda team: _allgather(team, table_of(team.placement)),
        "alltoall": lambda team: _alltoall(team, table_of(team.placement)),
    }


def _broadcast(team: Team, table: RankGrid) -> Iterator[Send]:
    whole = [joined(team.shares)]
    return in_turn(
        table.across["broadcast"](Team([row[0] for row in table.rows], whole)),
        chain.from_iterable(table.within["broadcast"](Team(row, whole)) for row in table.rows),
    )


def _scatter(team: Team, table: RankGrid) -> Iterator[Send]:
    rows = [team.part(row, [team.shares[rank] for rank in row]) for row in table.rows]
    leaders = team.part([row.ranks[0] for row in rows], [joined(row.shares) for row in rows])
    return in_turn(
        table.across["scatter"](leaders), chain.from_iterable(map(table.within["scatter"], rows))
    )


def _allgather(team: Team, table: RankGrid) -> Iterator[Send]:
    """Across first, while the blocks are small."""
    held = list(team.shares)
    across: list[Iterator[Send]] = []
    for column in zip(*table.rows, strict=False):
        shares = [team.shares[rank] for rank in column]
        across.append(table.across["allgather"](team.part(column, shares)))
        together = joined(shares)
        for rank in column:
            held[rank] = together
    # Those beyond the shortest row are in no column, and send to each other row themselves.
    width = len(across)
    strays = []
    for row, other in product(table.rows, repeat=2):
        for place in range(width, len(row) if other is not row else 0):
            source, target = row[place], other[place % len(other)]
            strays.append(team.send(0, source, target, team.shares[source]))
            held[target] = joined((held[target], team.shares[source]))
    within = (team.part(row, [held[rank] for rank in row]) for row in table.rows)
    return in_turn(
        strays, chain(*across), chain.from_iterable(map(table.within["allgather"], within))
    )


def _alltoall(team: Team, table: RankGrid) -> Iterator[Send]:
    """A block moves along its row to its target's column, and then straight to its target."""
    columns = {rank: place for row in table.rows for place, rank in enumerate(row)}
    for row in table.rows:
        along: dict[tuple[int, int], list[ElementSet]] = {}
        for target, column in columns.items():
            corner = row[column % len(row)]
            blocks = [team.pairs[source][target] for source in row]
            for source, block in zip(row, blocks, strict=True):
                along.setdefault((source, corner), []).append(block)
            if target not in row:
                yield team.send(1, corner, target, joined(blocks))
        for (source, corner), blocks in along.items():
            if source != corner:
                yield team.send(0, source, corner, joined(blocks))
