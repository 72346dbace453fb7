"""Which iterations each instance runs, and on tiles of what size.

Edge tiles, short waves and masks make the iterations of a loop differ. So each loop is cut into a
few *runs* of iterations that are alike. Within a run every task of a statement has the same size,
so a run is a periodic loop of its own. In a mapping whose factors divide evenly, a loop is one run.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import cache, cached_property
from itertools import chain
from math import prod
from typing import TYPE_CHECKING

from comet_sim.plan.chips import alike_chips
from comet_sim.plan.model import (
    Participant,
    Position,
    Statement,
    TemporalLoop,
)
from comet_sim.plan.runs import Box, Detail, Indices, Run, Runs, Size
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.problem import Problem

if TYPE_CHECKING:
    from comet_sim.plan.cuts import Cuts

__all__ = ["Detail", "Runs", "Size", "Tiling"]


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
        # If these are alike, only the first is worked out. A merged run needs no tile's origin.
        self.alike_chips = alike_chips(statements) if detail == "merged" else ()
        self._first_chip = dict.fromkeys(self.alike_chips, (*self.alike_chips, 0)[0])
        self._even_times = cache(Statement.runs)
        self._whole_tiles = cache(_whole_tile)
        self._kinds = cache(self._all_kinds)
        self._nest_numbers = cache(self._numbered_nests)
        self._tasks: dict[Hashable, Counter[tuple[Size, ...]]] = {}
        self._nests = cache(self._all_nests)

    @cached_property
    def cuts(self) -> "Cuts":
        """Imported late, since it needs NumPy and an even plan does not."""
        from comet_sim.plan.cuts import Cuts

        one_chip = bool(self.alike_chips)
        return Cuts(self.hardware, self.problem, self.statements, self.detail, one_chip=one_chip)

    def _like(self, position: Position) -> Position:
        """The instance that answers for this one."""
        if position and position[0] in self._first_chip:
            return (self._first_chip[position[0]], *position[1:])
        return position

    def runs(self, loop: TemporalLoop, outer: Runs, position: Position) -> Runs:
        """The runs of a loop on one instance. There is at least one, though it may do nothing."""
        if self.even:
            return (Run(loop, 0, loop.count),)
        live = self.cuts.live_runs(loop, _indices(outer))
        return live.get(self.cuts.teams(loop).of(self._like(position))) or (Run(loop, 0, 1),)

    def nests(self, loops: tuple[TemporalLoop, ...], position: Position) -> list[Runs]:
        """Each combination of runs that an instance goes through in a nest of loops."""
        if self.even or not loops:
            return self._nests(loops, ())
        return self._nests(loops, self.cuts.teams(loops[-1]).of(self._like(position)))

    def tiles(self, stmt: Statement, runs: Runs, position: Position) -> tuple[Box, ...]:
        """What one task of a computation or transfer covers, in `Statement.dims`.

        That is nothing if its tile is empty, and several boxes if it serves several slots of a
        deal. A computation whose share of a reduction is empty has a box with a size of 0.
        """
        if self.even:
            return (self._whole_tiles(stmt, position),)
        boxes = self.cuts.tiles(stmt, _indices(runs)).at(self._like(position))
        if not (late := _late(stmt, runs, stmt.dims)):
            return boxes
        return tuple(Box(tuple(map(int.__add__, origin, late)), size) for origin, size in boxes)

    def members(
        self, stmt: Statement, runs: Runs, group: tuple[Participant, ...]
    ) -> tuple[Participant, ...]:
        """A collective's group with the tiles of these runs, or nobody if they are all empty."""
        if self.even:
            return group
        found, places = [], self.cuts.moved_and_left(stmt, _indices(runs))
        late = _late(stmt, runs, stmt.dims) or [0] * len(stmt.dims)
        for position, base, size in group:
            at = position if self._like(position) in places else group[0].position
            moved, end, idle = places[self._like(at)]
            if idle:
                return ()
            if self.alike_chips:
                first, own = (_offsets(stmt, 0, chip) for chip in (self.alike_chips[0], at[0]))
                end = [e + b - a for e, a, b in zip(end, first, own, strict=True)]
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
        key = (stmt, self.kind(stmt, position), also_first)
        if key in self._tasks:
            return self._tasks[key].copy()
        found: Counter[tuple[Size, ...]] = Counter()
        for runs in self.nests(stmt.loops, position):
            sizes = tuple(box.size for box in self.tiles(stmt, runs, position))
            if sizes and all(sizes[0]):
                found[sizes] += self.times(stmt, runs, also_first)
        self._tasks[key] = +found
        return +found

    def kind(self, stmt: Statement, position: Position) -> int | None:
        """The number that `kinds` gives an instance."""
        return self._kinds(stmt)[0].get(self._like(position))

    def kinds(
        self, stmt: Statement, chips: Collection[int] | None = None, *, coarse: bool = False
    ) -> dict[Position, int]:
        """A number for each instance, equal where the runs and the sizes of the tiles are equal.

        It is empty if all instances are alike. A collective's sizes are left to `members`. Given
        `chips`, it may leave out the instances of the others. With `coarse`, sizes count only where
        one is 0, or where tiles are dealt and so each instance gets large ones and small.
        """
        found = self._kinds(stmt)[coarse]
        if not self.alike_chips:
            return found
        wanted = [chip for chip in self.alike_chips if chips is None or chip in chips]
        return {(chip, *at[1:]): kind for chip in wanted for at, kind in found.items()}

    def _all_kinds(self, stmt: Statement) -> tuple[dict[Position, int], dict[Position, int]]:
        """The fine kinds, and the coarse ones."""
        if self.even:
            return {}, {}
        tiles = []
        if stmt.kind == "collective":
            members = (self._like(member.position) for group in stmt.groups for member in group)
            positions = tuple(dict.fromkeys(members))
        else:
            tiles = [self.cuts.tiles(stmt, each) for each in self.cuts.iterations(stmt.loops)]
            positions = tuple(dict.fromkeys(tiles[0].rows.positions))
        nests = self._nest_numbers(stmt.loops, positions)

        def kinds(columns: Iterable[Sequence[Hashable]]) -> dict[Position, int]:
            numbers = _numbered(zip(nests, *columns, strict=True))
            return dict(zip(positions, numbers, strict=True)) if any(numbers) else {}

        fine = kinds(each.shapes() for each in tiles)
        return fine, fine if stmt.layout.dealt or not fine else kinds(t.emptiness() for t in tiles)

    def _numbered_nests(
        self, loops: tuple[TemporalLoop, ...], positions: tuple[Position, ...]
    ) -> list[int]:
        if not loops:
            return [0] * len(positions)
        teams = list(map(self.cuts.teams(loops[-1]).of, positions))
        distinct = dict.fromkeys(teams)
        numbers = _numbered(tuple(self._nests(loops, team)) for team in distinct)
        return list(map(dict(zip(distinct, numbers, strict=True)).__getitem__, teams))

    def _all_nests(self, loops: tuple[TemporalLoop, ...], team: Position) -> list[Runs]:
        if not loops:
            return [()]
        outer = self.nests(loops[:-1], team)
        return [(*runs, run) for runs in outer for run in self.runs(loops[-1], runs, team)]


def _whole_tile(stmt: Statement, position: Position) -> Box:
    offsets = (_offsets(stmt, *at) for at in enumerate(position[: stmt.level_depth + 1]))
    base = tuple(map(sum, zip(*offsets, strict=True)))
    return Box(base, tuple(stmt.extents[dim] for dim in stmt.dims))


def _offsets(stmt: Statement, level_depth: int, child: int) -> list[int]:
    """Where the share of one child starts, in `Statement.dims`."""
    cells = stmt.layout.cells[level_depth]
    # Children are mostly listed in order, from 0.
    guess = cells[child : child + 1]
    cell = next(cell for cell in chain(guess, cells) if cell.child == child)
    return [cell.offsets.get(dim, 0) for dim in stmt.dims]


def _numbered(values: Iterable[Hashable]) -> list[int]:
    """Numbers from 0 up, equal where the values are."""
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(value, len(numbers)) for value in values]


def _indices(runs: Runs) -> Indices:
    return tuple(run[:2] for run in runs)


def _late(stmt: Statement, runs: Runs, dims: tuple[str, ...]) -> list[int]:
    """How far a mask has moved the start of the runs, in each dimension. Empty if it has not."""
    late: list[int] = []
    for run in runs:
        if run.start != run.like and run.loop in stmt.layout.strides and run.loop.dim in dims:
            late = late or [0] * len(dims)
            late[dims.index(run.loop.dim)] += (run.start - run.like) * stmt.layout.strides[run.loop]
    return late
