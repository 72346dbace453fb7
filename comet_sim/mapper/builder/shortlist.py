"""Draws up the short list of a group's tilings, by the estimate.

Whole sets of recipes are priced at once: every way to share the instances among the axes, and a
ladder of tiles at each depth. A few of the best, each with its own use of the instances, go on to
the next set. The sets depend on the problem and on the unit's shape, and hardly on the size of the
machine, so a larger machine is offered what a smaller one was.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import product
from math import isqrt, prod
from typing import NamedTuple

import numpy as np

from comet_sim.mapper.builder.arrays import Array, fingerprints
from comet_sim.mapper.builder.axes import Axes, Axis, Recipes
from comet_sim.mapper.builder.choice import Stage
from comet_sim.mapper.builder.cost import estimate
from comet_sim.mapper.builder.group import FusedGroup
from comet_sim.mapper.builder.tilings import Tilings
from comet_sim.spec.formula import is_contraction

# Of tilings that take about the same time, those that keep the machine less busy are preferred:
# they use less energy, and contend less. This is the share of the effort that counts as time.
_EFFORT = 0.02
# Of tilings with the very same estimate, the one that is plainer to read is listed first: its tiles
# are all equal, and it deals them only where that evens out a causal mask.
_PLAINER = 1e-6
_DOES_NOT_FIT = 1e100
# About how many tiles a ladder has, over all the axes, and the steps from a tile to its neighbours.
_LADDER_TILES, _NEARBY_TILES = 500, 100
_STEPS = (1, 2, 1 / 2, 4 / 3, 3 / 4, 9 / 8, 8 / 9)
# An axis this short that only one of several products has, as a head's width, is halved at most.
_SHORT_AXIS = 256
# Where spreads at all depths are crossed, each depth offers about the root of this many.
_CROSSED_SPREADS = 400
# From this width on, the second ladder is a step of its own, and is also climbed in every order of
# the outermost loops.
_WIDE = 6
# Refining stops after a round that gains less than this.
_GAIN = 0.005
# The most steps from the ladder's smallest tiles to ones that fit a very small buffer.
_MOST_HALVINGS = 24
# The later sets gain less than this factor on the first, in time and in the room needed.
_HOPELESS, _HOPELESS_FULLNESS = 12, 4
# A tiling gets ahead on the list for being different only if it is within this of the best.
_UNLIKE_WITHIN = 1.25
# How many of each set's best are remembered for the list.
_REMEMBERED = 24


class Candidate(NamedTuple):
    stage: Stage
    # As estimated; and with the effort counted in, which is what the list is ordered by.
    cycles: float
    merit: float


class _Priced(NamedTuple):
    """Recipes with their tilings and their figures, best first."""

    recipes: Array
    tilings: Array
    merit: Array
    cycles: Array

    def select(self, columns: Array) -> "_Priced":
        return _Priced(*(each.take(columns, axis=-1) for each in self))


class Shortlist:
    """`share` is how much of each buffer may be used, and `width` how many recipes go on.

    A wider list is also refined for more rounds.
    """

    def __init__(self, group: FusedGroup, share: float, width: int) -> None:
        self.group, self.share, self.width = group, share, width
        self._best: _Priced | None = None
        # What `_advance` has returned, by its recipes. A beam that has settled offers them again.
        self._advanced: dict[bytes, Recipes] = {}

    @cached_property
    def axes(self) -> Axes:
        return Axes(self.group)

    @cached_property
    def _first(self) -> tuple[Recipes, float]:
        """The recipes that go on from the first set, and the merit of the best."""
        beam, depths = self._seeds(), self.axes.depths
        beam = self._advance(self._ladder(beam, depths - 1) if depths else beam)
        return beam, self._merit()

    def _merit(self) -> float:
        assert self._best is not None
        return float(self._best.merit[0])

    def hopeless(self, rival_cycles: float) -> bool:
        """Whether the first set already shows that nothing will come near a rival."""
        merit = self._first[1]
        if merit >= _DOES_NOT_FIT:
            return rival_cycles < np.inf and merit > _HOPELESS_FULLNESS * _DOES_NOT_FIT
        return merit > _HOPELESS * rival_cycles

    @cached_property
    def rough(self) -> Candidate:
        """The best after one pass through the sets, for choosing among dataflows.

        If nothing fits, its cycles are infinite and it is the stage that comes nearest.
        """
        beam = self._first[0]
        for _ in range(_MOST_HALVINGS):
            if self._merit() < _DOES_NOT_FIT:
                break
            before, beam = self._merit(), self._advance(*self._nearby(beam), *self._spreads(beam))
            if self._merit() >= before:
                break
        for depth in reversed(range(self.axes.depths - 1)):
            beam = self._advance(self._ladder(beam, depth), beam)
        beam = self._advance(*self._spreads(beam), beam)
        self._beam = self._advance(*self._nearby(beam), *self._arranged(beam), beam)
        return self._listed(1)[0]

    @cached_property
    def candidates(self) -> list[Candidate]:
        """The list, best first. It is empty if nothing fits."""
        merit, beam = self.rough.merit, self._beam
        ladders = list(self._ladders_again(beam)) if self.axes.depths and self.width > 1 else []
        if ladders and self.width >= _WIDE:
            beam, ladders = self._advance(*ladders, beam), []
        for _ in range(self.width - 1):
            beam = self._advance(*ladders, *self._nearby(beam), *self._spreads(beam), beam)
            ladders = []
            beam = self._advance(*self._nearby(beam), *self._arranged(beam), beam)
            if self._merit() > merit * (1 - _GAIN):
                break
            merit = self._merit()
        return [each for each in self._listed(4 * self.width + 4) if each.cycles < np.inf]

    def nearest(self) -> Stage:
        """The stage that came nearest to fitting, where none does."""
        return self.candidates[0].stage if self.candidates else self._listed(1)[0].stage

    def around(self, stage: Stage, most: int) -> list[Candidate]:
        """The best of those that fit and differ from `stage` in one set of choices."""
        start = self.axes.recipes(Tilings.of(self.group, [stage]))
        found = []
        for sets in (self._nearby(start), self._arranged(start), self._spreads(start)):
            if every := list(sets):
                priced = self._priced(np.hstack([each.table for each in every]))
                # A single wave is a spatial split by another name.
                tilings = Tilings(self.group, priced.tilings)
                waved = (tilings.slots == 1) | (tilings.waves > 1)
                priced = priced.select(np.flatnonzero((priced.cycles < np.inf) & waved))
                # The least busy are for a search after energy.
                frugal = np.argsort(priced.merit - priced.cycles, kind="stable")[: most // 12]
                columns = np.union1d(np.arange(len(priced.merit))[: most // 4], frugal)
                found += self._candidates(priced.select(columns))
        return [each for each in found if each.stage != stage]

    def _listed(self, most: int) -> list[Candidate]:
        """The best. Those that are unlike all better ones, in instances and in tile, come first."""
        assert self._best is not None
        best = self._best
        tilings = Tilings(self.group, best.tilings)
        uses, tiles = self._uses(tilings).tolist(), fingerprints(tilings.tile).tolist()
        unlike, others, seen = [], [], set[tuple[str, int]]()
        # Tilings of exactly equal merit are nearly always mirror images.
        for column in np.unique(best.merit, return_index=True)[1].tolist():
            traits = {("uses", uses[column]), ("tile", tiles[column])}
            if seen.isdisjoint(traits) and best.merit[column] <= _UNLIKE_WITHIN * best.merit[0]:
                unlike.append(column)
                seen |= traits
            else:
                others.append(column)
        return self._candidates(best.select(np.array([*unlike[: -(-most // 2)], *others][:most])))

    def _candidates(self, priced: _Priced) -> list[Candidate]:
        tilings = Tilings(self.group, priced.tilings)
        figures = zip(priced.cycles.tolist(), priced.merit.tolist(), strict=True)
        return [Candidate(tilings.stage(column), *each) for column, each in enumerate(figures)]

    def _priced(self, recipes: Array) -> _Priced:
        table = self.axes.tilings(Recipes(self.axes, recipes)).table
        columns = np.sort(np.unique(fingerprints(table), return_index=True)[1])
        tilings = Tilings(self.group, table.take(columns, axis=1))
        # Those that do not keep to the dataflow stay infinite.
        cycles, effort, fullness = figures = np.full((3, tilings.count), np.inf)
        if len(kept := np.flatnonzero(self._keeps_dataflow(tilings))):
            figures[:, kept] = estimate(tilings.select(kept), self.share)
        ragged = tilings.product(tilings.extents[0][d] / n for d, n in self.group.sizes.items()) > 1
        dealt_otherwise = (tilings.slots > 1) != bool(self.group.paired)
        merit = (cycles + _EFFORT * effort) * (1 + _PLAINER * ragged + _PLAINER * dealt_otherwise)
        # A tiling that does not fit ranks by how near it comes, so that the next sets get nearer.
        merit = np.where(fullness > 1, _DOES_NOT_FIT * fullness, merit)
        found = _Priced(recipes.take(columns, axis=1), tilings.table, merit, cycles)
        return found.select(np.argsort(merit, kind="stable"))

    def _keeps_dataflow(self, tilings: Tilings) -> Array:
        rows = [i for i, dim in enumerate(self.group.dims) if dim in self.group.must_spread]
        return np.asarray((tilings.spatial[:, rows] > 1).any(axis=(0, 1)) | (not rows))

    def _leaders(self, priced: _Priced) -> Array:
        """The first column for each way to use the instances."""
        uses = self._uses(Tilings(self.group, priced.tilings))
        return np.sort(np.unique(uses, return_index=True)[1])

    @staticmethod
    def _uses(tilings: Tilings) -> Array:
        return fingerprints(np.vstack((*tilings.spatial, tilings.instances, tilings.pipelined)))

    def _advance(self, *sets: Recipes) -> Recipes:
        """Prices the recipes, remembers the best, and returns those that go on."""
        recipes = np.hstack([each.table for each in sets])
        if (key := fingerprints(recipes).tobytes()) not in self._advanced:
            self._advanced[key] = self._going_on(self._priced(recipes))
        return self._advanced[key]

    def _going_on(self, priced: _Priced) -> Recipes:
        leaders = self._leaders(priced)[: self.width]
        best = np.arange(len(priced.merit))[:_REMEMBERED]
        kept = priced.select(np.append(best, leaders[leaders >= _REMEMBERED]))
        if self._best is not None:
            kept = _Priced(
                *(np.concatenate(pair, -1) for pair in zip(self._best, kept, strict=True))
            )
        self._best = kept.select(np.argsort(kept.merit, kind="stable"))
        going = priced.select(leaders)
        beam = Recipes(self.axes, np.ascontiguousarray(going.recipes))
        beam.target[:] = self.axes.targets(Tilings(self.group, going.tilings))
        return beam

    def _seeds(self) -> Recipes:
        """All instances on one axis, for each axis; shared out evenly; and dealt to."""
        axes, group = self.axes, self.group
        chosen = [[i] for i, axis in enumerate(axes.all) if any(axis.spread)]
        chosen = [each for each in chosen if axes.all[each[0]].dims[0] not in group.private]
        chosen = [*chosen, [i for (i,) in chosen], []]
        seeds = axes.plain().repeated(len(chosen))
        seeds.dealt[-1] = 1
        for column, indices in enumerate(chosen):
            left = [axis.size for axis in axes.all]
            # The axis that the dataflow is named for gets two instances first.
            needed = [i for i, axis in enumerate(axes.all) if axis.dims[0] in group.must_spread][:1]
            for depth in reversed(range(axes.depths)):
                spread, room = seeds.spread[depth, :, column], group.fanouts[depth]
                if needed and axes.all[needed[0]].spread[depth]:
                    spread[needed.pop()], room = 2, room // 2
                able = sorted(
                    (i for i in indices if axes.all[i].spread[depth]), key=left.__getitem__
                )
                for at, index in enumerate(able):
                    count = max(1, min(left[index], int(room ** (1 / (len(able) - at)) + 1e-9)))
                    spread[index] *= count
                    room, left[index] = room // count, -(-left[index] // count)
        return seeds

    def _ladder(self, beam: Recipes, depth: int) -> Recipes:
        """With tiles of all sizes at one depth."""
        few = {axis: _few_rungs(axis, self.group) for axis in self.axes.all}
        others = _LADDER_TILES / prod(len(rungs) or 1 for rungs in few.values())
        count = max(3, round(others ** (1 / max(1, sum(not rungs for rungs in few.values())))))
        memories = map(self.group.summary.hardware.memory, self.group.levels[depth + 1])
        most = max(memory.capacity_bytes for memory in memories)
        ladders = [few[axis] or _rungs(axis, count, most) for axis in self.axes.all]
        tiles = _crossed(tuple(map(tuple, ladders)))
        found = beam.repeated(len(tiles))
        found.target[depth] = np.tile(tiles.T, beam.count)
        return found

    def _ladders_again(self, beam: Recipes) -> Iterator[Recipes]:
        """For the best recipes, since the first was climbed before instances were shared out."""
        again = beam.select(np.arange(beam.count)[: self.width // 2])
        again.pipelined[:] = 1
        yield self._ladder(again, self.axes.depths - 1)
        if self.width >= _WIDE:
            # An order may pay only with other tiles, and those tiles only in that order.
            reordered = again.select(np.array([0])).repeated(len(self.axes.orders))
            reordered.order[0] = range(reordered.count)
            yield self._ladder(reordered, self.axes.depths - 1)

    def _nearby(self, beam: Recipes) -> Iterator[Recipes]:
        """With tiles a step larger or smaller along any axes, at one depth or at all."""
        factors = np.tile(_nearby_steps(tuple(a.looped for a in self.axes.all)), beam.count)
        # An outer tile that grows alone gains a loop inside it, which can cost more than it saves.
        together = [slice(None)] if self.axes.depths > 1 else []
        for depth in (*range(self.axes.depths), *together):
            found = beam.repeated(factors.shape[1] // beam.count)
            scaled = found.target[depth] * factors
            found.target[depth] = np.where(factors > 1, np.ceil(scaled), np.maximum(scaled, 1))
            found.aligned[:] = 1
            yield found
        unaligned = beam.repeated(1)
        unaligned.aligned[:] = 0
        yield unaligned

    def _arranged(self, beam: Recipes) -> Iterator[Recipes]:
        """With other orders of the loops, turned on the mesh, or with the other binding."""
        group, orders = self.group, range(len(self.axes.orders))
        for depth, levels in enumerate(group.levels[:-1]):
            # With several ports, a multicast along a row differs from one down a column.
            turns = range(1 + (group.summary.hardware.memory(levels[0]).ports > 1))
            bindings = range(2) if group.operations[1:] else [1]
            options = np.array([*product(orders, turns, bindings)]).T
            found = beam.repeated(options.shape[1])
            found.order[depth], found.turned[depth], found.pipelined[:] = np.tile(
                options, beam.count
            )
            yield found

    def _spreads(self, beam: Recipes) -> Iterator[Recipes]:
        """With every use of the instances: at one depth, and for the first recipe at all."""
        axes, fanouts = self.axes, self.group.fanouts
        busy = [depth for depth, fanout in enumerate(fanouts) if fanout > 1]
        options = [
            _shares(
                tuple(axis.size if axis.spread[depth] else 1 for axis in axes.all), fanouts[depth]
            )
            for depth in busy
        ]
        sets = []
        for depth, shares in zip(busy, options, strict=True):
            sets.append(beam.repeated(len(shares)))
            sets[-1].spread[depth] = np.tile(shares.T, beam.count)
        if busy[1:]:
            most = round(_CROSSED_SPREADS ** (1 / len(busy)))
            picks = _crossed(tuple(tuple(range(len(shares[:most]))) for shares in options))
            crossed = np.stack([own[at] for own, at in zip(options, picks.T, strict=True)], axis=1)
            sets.append(beam.select(np.array([0])).repeated(len(crossed)))
            sets[-1].spread[busy] = crossed.transpose(1, 2, 0)
        for found in sets:
            found.aligned[:], found.dealt[:] = 1, 0
            yield found
            if any(axis.granule > 1 for axis in axes.all):
                other = found.repeated(1)
                other.aligned[:] = 0
                yield other
            if self.group.dealable:
                spare = 2 * found.spread.prod(axis=1) <= np.array(fanouts)[:, None]
                other = found.select(np.flatnonzero(spare.any(axis=0)))
                other.dealt[:] = 1
                yield other


@lru_cache(maxsize=1024)
def _crossed(choices: tuple[tuple[int, ...], ...]) -> Array:
    """A row for each way to take one of each."""
    return np.array([*product(*choices)], int)


def _few_rungs(axis: Axis, group: FusedGroup) -> list[int]:
    """The tiles of an axis that needs no ladder; none for any other."""
    if not axis.looped:
        return [axis.size]
    if axis.dims[0] in group.private and axis.size <= _SHORT_AXIS:
        return [axis.size, -(-axis.size // 2)]
    batch = all(axis.dims[0] in t.dims for op in group.run for t in op.tensors.values())
    # A larger tile of a batch of products shares no operand.
    return [1, min(axis.size, 8)] if batch and any(map(is_contraction, group.run)) else []


@lru_cache(maxsize=1024)
def _rungs(axis: Axis, count: int, most: int) -> list[int]:
    """About `count` tiles from small to whole, all but the last a power of two of granules."""
    top = min(axis.size, most)
    unit = axis.granule if axis.granule > 1 else 32
    least = max(1, min(unit, top, isqrt(most) // 2) // 2) if axis.granule > 1 else 1
    powers = np.log2(np.geomspace(least / unit, top / unit, count)[:-1]).round()
    return sorted({*(max(1, int(unit * 2.0**power)) for power in powers.tolist()), top})


@lru_cache
def _nearby_steps(looped: tuple[bool, ...]) -> Array:
    """Columns of a factor for each axis: all that change few axes, or change them coarsely."""
    counts = [len(_STEPS) if each else 1 for each in looped]
    steps = np.indices(counts).reshape(len(counts), prod(counts))
    weights = np.where(steps, 1.5 + (steps + 1) // 2 / 2, 0).sum(axis=0)
    return np.take(_STEPS, steps[:, np.argsort(weights, kind="stable")[:_NEARBY_TILES]])


@lru_cache(maxsize=1024)
def _shares(sizes: tuple[int, ...], fanout: int) -> Array:
    """Rows of an instance count for each axis. Those that use the most instances come first.

    They are all the ways to use about every instance, and all the ways in powers of two.
    """
    powers = [[2**n for n in range(min(size, fanout).bit_length())] for size in sizes]
    found = {counts for counts in product(*powers) if prod(counts) <= fanout}

    def fill(counts: dict[int, int], rest: list[int], room: int) -> None:
        if not rest:
            found.add(tuple(counts.get(index, 1) for index in range(len(sizes))))
            return
        size = sizes[rest[0]]
        dividing = [n for n in range(1, min(size, room) + 1) if size % n == 0]
        widest = {min(size, room // n) for n in range(1, room + 1)}
        for count in {*dividing, *widest} if rest[1:] else {dividing[-1], min(size, room)}:
            fill(counts | {rest[0]: count}, rest[1:], room // count)

    able = [index for index, size in enumerate(sizes) if size > 1]
    # Among more than three axes, any two.
    for chosen in [able] if len(able) <= 3 else [[a, b] for a in able for b in able if a < b]:
        fill({}, chosen, fanout)
    return np.array(
        sorted(found, key=lambda counts: (-prod(counts), max(counts, default=1), counts))
    )
