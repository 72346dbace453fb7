"""Which iterations each instance runs, and on tiles of what size.

Edge tiles, short waves and masks make the iterations of a loop differ. So each loop is cut into a
few *runs* of iterations that are alike. Within a run every task of a statement has the same size,
so a run is a periodic loop of its own. In a mapping whose factors divide evenly, a loop is one run.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from math import prod
from typing import Literal, NamedTuple

import numpy as np

from comet_sim.plan.boxes import Geometry, Indices
from comet_sim.plan.causal import stand_ins, steady_iterations, visible_iterations
from comet_sim.plan.deals import Queries, Waves, waves_of
from comet_sim.plan.model import Deal, Layout, Participant, Position, Statement, TemporalLoop
from comet_sim.plan.teams import Teams
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.problem import Problem

# "values": every tile has its true coordinates, which takes a run for each wave. "exact": every
# task has its true size and place in the order. "merged": a pair of query blocks may also stand in
# for another that does the same work in all, so that instances and waves become alike.
Detail = Literal["values", "exact", "merged"]
Size = tuple[int, ...]


class Run(NamedTuple):
    """Consecutive iterations of a loop that are alike, as one instance goes through them."""

    loop: TemporalLoop
    # An iteration that is like them, and the same for all instances.
    like: int
    trips: int
    # Whether they include the instance's first iteration, and its last.
    first: bool = True
    last: bool = True
    # The index of the first of them.
    start: int = 0


# A run of each loop of a nest, outermost first.
Runs = tuple[Run, ...]


class Box(NamedTuple):
    """A tile, at the start of the runs that it was asked for."""

    origin: tuple[int, ...]
    size: Size


class Tiling:
    """Answers for the statements of one plan. It works out only what is asked, and that once."""

    def __init__(
        self,
        hardware: Hardware,
        problem: Problem,
        statements: Sequence[Statement],
        detail: Detail = "merged",
    ) -> None:
        self.hardware, self.problem = hardware, problem
        self.statements, self.detail = statements, detail
        # Whether all the tasks of each statement are alike.
        self.even = not any(
            stmt.layout.uneven or any(loop.masked for loop in stmt.loops) for stmt in statements
        )
        self.geometry = Geometry(cache(self._waves))
        self.teams = cache(lambda loop: Teams(hardware, loop, statements))
        self.segments = cache(self._segments)
        self._even_times = cache(Statement.runs)
        self._leaves = cache(self._leaves_in)
        self._live = cache(self._live_runs)
        self._tiles = cache(self._all_tiles)
        self._moved = cache(self._moved_and_left)
        self._nests = cache(self._all_nests)

    def runs(self, loop: TemporalLoop, outer: Runs, position: Position) -> Runs:
        """The runs of a loop on one instance. There is at least one, though it may do nothing."""
        if self.even:
            return (Run(loop, 0, loop.count),)
        live = self._live(loop, _indices(outer))
        return live.get(self.teams(loop).of(position)) or (Run(loop, 0, 1),)

    def nests(self, loops: tuple[TemporalLoop, ...], position: Position) -> list[Runs]:
        """Each combination of runs that an instance goes through in a nest of loops."""
        team = () if self.even or not loops else self.teams(loops[-1]).of(position)
        return self._nests(loops, team)

    def tiles(self, stmt: Statement, runs: Runs, position: Position) -> tuple[Box, ...]:
        """What one task of a computation or transfer covers, in `Statement.dims`.

        That is nothing if its tile is empty, and several boxes if it serves several slots of a
        deal. A computation whose share of a reduction is empty has a box with a size of 0.
        """
        boxes = self._tiles(stmt, () if self.even else _indices(runs))[position]
        if not (late := _late(stmt, runs, stmt.dims)):
            return boxes
        return tuple(Box(tuple(map(int.__add__, origin, late)), size) for origin, size in boxes)

    def members(
        self, stmt: Statement, runs: Runs, group: tuple[Participant, ...]
    ) -> tuple[Participant, ...]:
        """A collective's group with the tiles of these runs, or nobody if they are all empty."""
        if self.even:
            return group
        found, places = [], self._moved(stmt, _indices(runs))
        late = _late(stmt, runs, stmt.dims) or [0] * len(stmt.dims)
        for position, base, size in group:
            moved, end, idle = places.get(position) or places[group[0].position]
            if idle:
                return ()
            base = tuple(map(int.__add__, base, moved))
            size = tuple(max(0, min(n, e - b)) for n, e, b in zip(size, end, base, strict=True))
            found.append(Participant(position, tuple(map(int.__add__, base, late)), size))
        return tuple(found) if any(all(member.size) for member in found) else ()

    def times(self, stmt: Statement, runs: Runs, also_first: tuple[TemporalLoop, ...] = ()) -> int:
        """How often a statement runs within `runs`. `also_first` is as in `Statement.runs`."""
        if self.even:
            return self._even_times(stmt, also_first)
        first = (*stmt.first, *also_first)
        return prod(
            run.first if run.loop in first else run.last if run.loop in stmt.last else run.trips
            for run in runs
        )

    def tasks(
        self, stmt: Statement, position: Position, also_first: tuple[TemporalLoop, ...] = ()
    ) -> Counter[tuple[Size, ...]]:
        """An instance's tasks of a computation or transfer, counted by the sizes of their boxes."""
        found: Counter[tuple[Size, ...]] = Counter()
        for runs in self.nests(stmt.loops, position):
            sizes = self._sizes(stmt, runs, position)
            if sizes and all(sizes[0]):
                found[sizes] += self.times(stmt, runs, also_first)
        return +found

    def kinds(self, stmt: Statement) -> dict[Position, int]:
        """A number for each instance, equal where the runs and the sizes of the tiles are equal.

        It is empty if all instances are alike. A collective's sizes are left to `members`.
        """
        if self.even:
            return {}
        if stmt.kind == "collective":
            positions = [member.position for group in stmt.groups for member in group]
        else:
            positions = [position for position, _ in stmt.layout.instances(stmt.level_depth, ())]
        numbers: dict[Hashable, int] = {}
        found = {}
        for position in positions:
            nests = tuple(self.nests(stmt.loops, position))
            sizes = () if stmt.groups else tuple(self._sizes(stmt, r, position) for r in nests)
            found[position] = numbers.setdefault((nests, sizes), len(numbers))
        return found if len(numbers) > 1 else {}

    def _sizes(self, stmt: Statement, runs: Runs, position: Position) -> tuple[Size, ...]:
        return tuple([box.size for box in self.tiles(stmt, runs, position)])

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
    ) -> dict[Position, tuple[Box, ...]]:
        """For each instance, the boxes of at most `extents` that it or the slots beneath it have.

        A box is left out if the operation's tile is empty in any of the dimensions `needed`.
        """
        rows, boxes = self.geometry.boxes(layout, level_depth, indices)
        dims, room = layout.operation.dims, boxes.room
        axes = [dims.index(dim) for dim in extents]
        if len(rows.slots) > level_depth + 1:
            needed = [dim for dim in needed if dim in extents]
        live = ~boxes.idle & room[:, [dims.index(dim) for dim in needed]].all(1)
        sizes = np.minimum(room[:, axes], np.array(list(extents.values()), np.int64)).tolist()
        found: dict[Position, dict[Box, None]] = {position: {} for position in rows.positions}
        origins = boxes.origin[:, axes].tolist()
        for row in np.flatnonzero(live).tolist():
            found[rows.positions[row]][Box(tuple(origins[row]), tuple(sizes[row]))] = None
        return {at: tuple(sorted(own, key=lambda box: box.size)) for at, own in found.items()}

    def _all_nests(self, loops: tuple[TemporalLoop, ...], team: Position) -> list[Runs]:
        if not loops:
            return [()]
        outer = self.nests(loops[:-1], team)
        return [(*runs, run) for runs in outer for run in self.runs(loops[-1], runs, team)]

    def _all_tiles(self, stmt: Statement, indices: Indices) -> dict[Position, tuple[Box, ...]]:
        extents = {dim: stmt.extents[dim] for dim in stmt.dims}
        if self.even:
            size = tuple(extents.values())
            instances = stmt.layout.instances(stmt.level_depth, stmt.dims)
            return {position: (Box(base, size),) for position, base in instances}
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
        queries = None
        if masked := self._masked_inside(deal.waves):
            keys, stmt = masked[0]
            assert stmt.layout.operation.causal
            dim = stmt.layout.operation.causal.query
            alone = self.teams(keys).level_depth >= max(deal.slots, default=0)
            others = None
            if alone and all(loop is keys for loop, _ in masked) and dim in deal.grid:
                others = stand_ins(self.problem, stmt, keys, deal, extents[dim])
            queries = Queries(dim, others, self.detail == "merged") if dim in deal.grid else None
        return waves_of(deal, extents, tile, shared, queries)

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


def _indices(runs: Runs) -> Indices:
    return tuple(run[:2] for run in runs)


def _entered(stmt: Statement, indices: Indices) -> Indices:
    """The indices of the loops that cut a statement's tile."""
    return tuple(pair for pair in indices if pair[0] not in stmt.first and pair[0] not in stmt.last)


def _late(stmt: Statement, runs: Runs, dims: tuple[str, ...]) -> list[int]:
    """How far a mask has moved the start of the runs, in each dimension. Empty if it has not."""
    late: list[int] = []
    for run in runs:
        if run.start != run.like and run.loop in stmt.layout.strides and run.loop.dim in dims:
            late = late or [0] * len(dims)
            late[dims.index(run.loop.dim)] += (run.start - run.like) * stmt.layout.strides[run.loop]
    return late
