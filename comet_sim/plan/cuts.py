"""Cuts the loops of an uneven plan into runs, and its tiles to what is left of each dimension."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from math import prod

import numpy as np

from comet_sim.plan.boxes import Geometry, Tiles
from comet_sim.plan.masks import growing_tiles, stand_ins, steady_iterations, visible_iterations
from comet_sim.plan.model import (
    Deal,
    Extents,
    Layout,
    Position,
    Statement,
    TemporalLoop,
)
from comet_sim.plan.runs import Detail, Indices, Run, Runs
from comet_sim.plan.teams import Teams
from comet_sim.plan.waves import Queries, Waves, waves_of
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.problem import Problem


class Cuts:
    """Works out one iteration of the outer loops at a time, for all the instances at once."""

    def __init__(
        self,
        hardware: Hardware,
        problem: Problem,
        statements: Sequence[Statement],
        detail: Detail,
        *,
        one_chip: bool,
    ) -> None:
        """With `one_chip`, it knows only the instances of the first chip."""
        self.problem, self.statements, self.detail = problem, statements, detail
        self.geometry = Geometry(cache(self._waves), one_chip=one_chip)
        self.teams = cache(lambda loop: Teams(hardware, loop, statements))
        self.segments = cache(self._segments)
        self.tiles = cache(self._tiles)
        self.live_runs = cache(self._live_runs)
        self.moved_and_left = cache(self._moved_and_left)
        self._leaves = cache(self._leaves_in)

    def _tiles(self, stmt: Statement, indices: Indices) -> Tiles:
        """The boxes of a computation or transfer on each instance."""
        extents = {dim: stmt.extents[dim] for dim in stmt.dims}
        needed = stmt.writes.dims
        if stmt.kind == "fill":
            # An input is not fetched for an empty tile of any dimension that all its readers have.
            readers = [
                operation.dims
                for operation in self.problem.operations.values()
                if stmt.writes.tensor in operation.inputs
            ]
            needed = tuple(d for d in stmt.layout.operation.dims if all(d in r for r in readers))
            needed += stmt.writes.dims
        entered = _entered(stmt, indices)
        return self.distinct_boxes(stmt.layout, stmt.level_depth, entered, extents, needed)

    def iterations(self, loops: tuple[TemporalLoop, ...], outer: Indices = ()) -> Iterator[Indices]:
        """One iteration of each kind that a nest of loops has, on any instance."""
        if len(outer) == len(loops):
            yield outer
            return
        for segment in self.segments(loops[len(outer)], outer):
            yield from self.iterations(loops, (*outer, (loops[len(outer)], segment.start)))

    def distinct_boxes(
        self,
        layout: Layout,
        level_depth: int,
        indices: Indices,
        extents: dict[str, int],
        needed: Sequence[str],
    ) -> Tiles:
        """For each instance, the boxes of at most `extents` that it or the slots beneath it have.

        A box is left out if the operation's tile is empty in any of the dimensions `needed`.
        """
        rows, boxes = self.geometry.boxes(layout, level_depth, indices)
        dims, room = layout.operation.dims, boxes.room
        axes = [dims.index(dim) for dim in extents]
        if len(rows.slots) > level_depth + 1:
            needed = [dim for dim in needed if dim in extents]
        live = ~boxes.idle & room[:, [dims.index(dim) for dim in needed]].all(1)
        sizes = np.minimum(room[:, axes], np.array(list(extents.values()), np.int64))
        return Tiles(rows, boxes.origin[:, axes], sizes, live)

    def _moved_and_left(
        self, stmt: Statement, indices: Indices
    ) -> dict[Position, tuple[list[int], list[int], bool]]:
        """For each instance: how far the loops have moved its tile, its end, and if it is idle."""
        layout = stmt.layout
        rows, boxes = self.geometry.boxes(layout, stmt.level_depth, _entered(stmt, indices))
        axes = [layout.operation.dims.index(dim) for dim in stmt.dims]
        moved = boxes.origin - sum(rows.offsets[: stmt.level_depth + 1])
        found = zip(
            moved[:, axes].tolist(), boxes.end[:, axes].tolist(), boxes.idle.tolist(), strict=True
        )
        return dict(zip(rows.positions, found, strict=True))

    def _leaves_in(self, loop: TemporalLoop) -> list[Statement]:
        """The computations that range over a loop, but only one of those that are cut alike."""
        found: dict[Hashable, Statement] = {}
        for stmt in self.statements:
            layout = stmt.layout
            if stmt.kind == "compute" and loop in layout.strides:
                mask = layout.operation.causal
                dims = {*layout.sizes, *(d for deal in layout.dealt for d in deal.grid)}
                dims.update((mask.query, mask.key) if mask else ())
                cuts = tuple(
                    (
                        dim,
                        dim in stmt.writes.dims,
                        stmt.extents[dim],
                        *(factors.get(dim, 1) for factors in layout.factors[:-1]),
                    )
                    for dim in sorted(dims)
                    if dim in layout.operation.dims
                )
                children = tuple(tuple(cell.child for cell in cells) for cells in layout.cells)
                found.setdefault((layout.path[:-1], mask, cuts, children), stmt)
        return list(found.values())

    def _masked_inside(self, loop: TemporalLoop) -> list[tuple[TemporalLoop, Statement]]:
        """The masked loops on keys whose trip counts depend on this loop, each with its leaves."""
        return [
            (inner, stmt)
            for stmt in self._leaves(loop)
            if (mask := stmt.layout.operation.causal) and loop.moves((mask.query, mask.key))
            for inner in stmt.loops[stmt.loops.index(loop) + 1 :]
            if inner.masked
        ]

    def _waves(self, deal: Deal, room: tuple[int, ...]) -> Waves:
        shared = {
            (stmt.writes.dims, slots): None
            for stmt in self.statements
            if stmt.entry >= 0 and deal.waves in stmt.loops and deal.waves.moves(stmt.writes.dims)
            if (slots := prod(n for depth, n in deal.slots.items() if depth > stmt.level_depth)) > 1
        }
        extents, tile = dict(zip(deal.grid, room, strict=True)), deal.layout.dealt[deal]
        return waves_of(deal, extents, tile, shared, self._queries(deal, extents))

    def _queries(self, deal: Deal, room: Extents) -> Queries | None:
        """How a mask's trip counts depend on the tiles of a deal, if they do."""
        if not (masked := self._masked_inside(deal.waves)):
            return None
        keys, stmt = masked[0]
        mask = stmt.layout.operation.causal
        if mask is None or mask.query not in deal.grid:
            return None
        growing, others = growing_tiles(self.problem, stmt, deal, room[mask.query]), None
        alone = self.teams(keys).level_depth >= max(deal.slots, default=0)
        if alone and all(loop is keys for loop, _ in masked):
            others = stand_ins(self.problem, stmt, keys, deal, room[mask.query])
        return Queries(mask.query, growing, others, self.detail == "merged")

    def _segments(self, loop: TemporalLoop, outer: Indices) -> list[range]:
        """The ranges of iterations that are alike, on all instances at once."""
        starts = {0, loop.count}
        if loop.deal and (loop is loop.deal.halves or self.detail == "values"):
            starts.update(range(loop.count))
        elif loop.deal:
            for room in set(self.geometry.rooms(loop.deal, outer).values()):
                starts.update(self.geometry.waves(loop.deal, room).changes)
        else:
            for stmt in self._leaves(loop):
                layout, stride = stmt.layout, stmt.layout.strides[loop]
                boxes = self.geometry.boxes(layout, stmt.level_depth, outer, before=loop)[1]
                for room in set(boxes.room[:, layout.operation.dims.index(loop.dim)].tolist()):
                    starts.update((room // stride, -(-room // stride)))
            masked = self._masked_inside(loop)
            steady = range(0)
            if self.detail != "values" and len({keys for keys, _ in masked}) == 1:
                full = min(start for start in starts if start)
                keys, stmt = masked[0]
                steady = steady_iterations(self.problem, stmt, keys, loop, full)
            if masked:
                starts.update(range(steady.start + 1), range(steady.stop, loop.count))
        return [range(*ends) for ends in pairwise(sorted(s for s in starts if s <= loop.count))]

    def _live_runs(self, loop: TemporalLoop, outer: Indices) -> dict[Position, Runs]:
        """The runs of each team that has any work in the loop."""
        segments, teams = self.segments(loop, outer), self.teams(loop)
        live: dict[Position, set[int]] = {}
        visible: dict[Position, tuple[int, int]] = {}
        for stmt in self._leaves(loop):
            layout, dims = stmt.layout, stmt.layout.operation.dims
            axes = [i for i, d in enumerate(dims) if d in stmt.writes.dims or d == loop.dim]
            for segment in segments:
                inside = (*outer, (loop, segment.start))
                rows, boxes = self.geometry.boxes(layout, stmt.level_depth, inside)
                for row in np.flatnonzero(~boxes.idle & boxes.room[:, axes].all(1)).tolist():
                    live.setdefault(teams.of(rows.positions[row]), set()).add(segment.start)
            if loop.masked:
                rows, boxes = self.geometry.boxes(layout, stmt.level_depth, outer, stand_ins=True)
                for row, start, stop in visible_iterations(self.problem, stmt, loop, boxes):
                    old = visible.get(team := teams.of(rows.positions[row]), (start, stop))
                    visible[team] = (min(old[0], start), max(old[1], stop))

        @cache
        def runs(starts: frozenset[int], low: int, high: int) -> Runs:
            kept = [
                (segment.start, range(max(segment.start, low), min(segment.stop, high)))
                for segment in segments
                if segment.start in starts and max(segment.start, low) < min(segment.stop, high)
            ]
            places = self.detail == "values"
            return tuple(
                Run(loop, like, len(own), i == 0, i == len(kept) - 1, own[0] if places else like)
                for i, (like, own) in enumerate(kept)
            )

        whole = (0, 0 if loop.masked else loop.count)
        return {team: runs(frozenset(own), *visible.get(team, whole)) for team, own in live.items()}


def _entered(stmt: Statement, indices: Indices) -> Indices:
    """The indices of the loops that cut a statement's tile."""
    return tuple(pair for pair in indices if pair[0] not in stmt.first and pair[0] not in stmt.last)
