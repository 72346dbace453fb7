"""Teams: the instances that have to go through a loop's iterations together.

Instances that exchange nothing inside a loop may each skip the iterations in which they have no
work. Those that a transfer, a buffer or a collective ties together may skip only what all can.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from comet_sim.plan.model import ChildShare, Position, Statement, TemporalLoop
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Tile


def multicasts(hardware: Hardware, stmt: Statement) -> bool:
    """Whether children that need the same tile get it from one transfer."""
    link = hardware.connections.get((stmt.reads[0].level, stmt.writes.level))
    if stmt.kind != "fill" or link is None or not isinstance(stmt.node, Tile):
        return False
    return stmt.node.multicast and bool(link.broadcast_support or link.crossbar)


def same_tile(stmt: Statement, cell: ChildShare) -> tuple[int, ...]:
    """A value that is equal for the children which need the same tile in every iteration."""
    return (cell.slot, *(cell.offsets.get(dim, 0) for dim in stmt.writes.dims))


class Teams:
    """The teams of one loop."""

    def __init__(
        self, hardware: Hardware, loop: TemporalLoop, statements: Sequence[Statement]
    ) -> None:
        inside = [stmt for stmt in statements if loop in stmt.loops]
        users = Counter(buffer for stmt in inside for buffer in stmt.buffers)
        # Everything beneath an instance at this level depth is in one team.
        self.level_depth = min(
            *(stmt.level_depth for stmt in inside),
            *(hardware.depth(stmt.writes.level) for stmt in inside if users[stmt.writes] > 1),
            max(stmt.level_depth for stmt in inside),
        )
        # By level depth, for each child that is tied to others: all of them, the first first.
        self._tied: list[dict[int, list[int]]] = [{} for _ in range(self.level_depth + 1)]
        for stmt in inside:
            for members in stmt.groups:
                for level_depth in range(self.level_depth + 1):
                    self._tie(level_depth, (member.position[level_depth] for member in members))
            if stmt.level_depth == self.level_depth and multicasts(hardware, stmt):
                alike: dict[tuple[int, ...], list[int]] = {}
                for cell in stmt.layout.cells[stmt.level_depth]:
                    alike.setdefault(same_tile(stmt, cell), []).append(cell.child)
                for children in alike.values():
                    self._tie(stmt.level_depth, children)
        self._known: dict[Position, Position] = {}

    def _tie(self, level_depth: int, children: Iterable[int]) -> None:
        tied = self._tied[level_depth]
        joined = sorted({other for child in children for other in tied.get(child, (child,))})
        tied.update(dict.fromkeys(joined, joined))

    def of(self, position: Position) -> Position:
        """A name for the team of the instance at `position`."""
        if position not in self._known:
            pairs = zip(self._tied, position, strict=False)
            self._known[position] = tuple(tied.get(child, (child,))[0] for tied, child in pairs)
        return self._known[position]
