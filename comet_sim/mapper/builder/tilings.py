"""Many tilings of one group at once, as NumPy arrays with an element for each tiling."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property, wraps
from itertools import accumulate, compress
from math import prod
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from comet_sim.mapper.builder.arrays import Array, ceil_div, fingerprints, most
from comet_sim.mapper.builder.choice import Factors, Stage
from comet_sim.mapper.builder.group import AssignedOperation, FusedGroup

Extents = Mapping[str, Array]
Found = TypeVar("Found")

# Above the place of any loop in a nest.
_INNERMOST = 2**30


class _Loops(NamedTuple):
    """Some of the loops, with a row for each. The first `at_root` are those at the root."""

    counts: Array
    places: Array
    at_root: int


def _remembered(method: Callable[..., Found]) -> Callable[..., Found]:
    """For a method of `Tilings` that takes a depth and dimensions. Callers share the result."""

    @wraps(method)
    def remembering(self: Tilings, depth: int, dims: Collection[str]) -> Found:
        key = method, depth, frozenset(dims)
        if (found := self._known.get(key)) is None:
            found = self._known[key] = method(self, depth, dims)
        return cast("Found", found)

    return remembering


class Tilings:
    """The decisions of a `Stage`, for many stages. `table` has a column for each.

    `tile` is indexed by dimension, and `temporal`, `spatial` and `rank` by depth and dimension, in
    the order of `group.dims`. A loop of lower rank lies further out. Where `turned` is set for a
    depth, the last of its spatial factors lies along the mesh's rows, and not the first.
    `instances` is indexed by depth.
    """

    def __init__(self, group: FusedGroup, table: Array) -> None:
        self.group, self.table, self.count = group, table, table.shape[1]
        dims, depths = len(group.dims), len(group.fanouts)
        end = dims + 3 * depths * dims
        self.tile = table[:dims]
        self.temporal, self.spatial, self.rank = table[dims:end].reshape(
            3, depths, dims, self.count
        )
        self.instances, self.turned = table[end:-1].reshape(2, depths, self.count)
        self.pipelined = table[-1]
        self._meshes: dict[object, tuple[Extents, Array]] = {}
        self._known: dict[object, Any] = {}

    @classmethod
    def ones(cls, group: FusedGroup, count: int) -> Tilings:
        """Tilings to be filled in."""
        dims, depths = len(group.dims), len(group.fanouts)
        return cls(group, np.ones((dims + depths * (3 * dims + 2) + 1, count), np.int64))

    @classmethod
    def of(cls, group: FusedGroup, stages: Sequence[Stage]) -> Tilings:
        found, index = cls.ones(group, len(stages)), group.dims.index
        for column, stage in enumerate(stages):
            for depth, factors in enumerate(zip(stage.temporal, stage.spatial, strict=True)):
                loops, spread = factors
                for rank, (dim, count) in enumerate(loops):
                    found.temporal[depth, index(dim), column] = count
                    found.rank[depth, index(dim), column] = rank
                for dim, count in spread:
                    found.spatial[depth, index(dim), column] = count
                turned = bool(spread) and index(spread[0][0]) > index(spread[-1][0])
                found.turned[depth, column] = turned
            found.tile[:, column] = list(core_tile(group, stage).values())
            found.instances[:, column] = stage.instances or 1
            found.pipelined[column] = stage.binding == "pipeline"
        return found

    def stage(self, column: int) -> Stage:
        group = self.group

        def factors(counts: Array, order: Sequence[int]) -> Factors:
            return tuple((group.dims[i], int(counts[i])) for i in order if counts[i] > 1)

        written = range(len(group.dims))
        stage = Stage(
            tuple(operation.name for operation in group.run),
            group.dataflow,
            tuple(
                factors(counts[:, column], np.argsort(rank[:, column], kind="stable").tolist())
                for counts, rank in zip(self.temporal, self.rank, strict=True)
            ),
            tuple(
                factors(counts[:, column], written[::-1] if turned[column] else written)
                for counts, turned in zip(self.spatial, self.turned, strict=True)
            ),
            "pipeline" if self.pipelined[column] else "sequential",
            group.settings.algorithm,
        )
        if self.slots[column] > 1:
            stage = stage._replace(instances=tuple(self.instances[:, column].tolist()))
        even = core_tile(group, stage)
        tile = zip(group.dims, self.tile[:, column].tolist(), strict=True)
        return stage._replace(tile=tuple(pair for pair in tile if pair[1] != even[pair[0]]))

    def select(self, columns: Array) -> Tilings:
        """`columns` must be in order, and distinct. All of them share what is known of these."""
        if len(columns) == self.count:
            return self
        return Tilings(self.group, self.table.take(columns, axis=1))

    def by_spread_sums(self) -> Iterator[tuple[tuple[tuple[str, ...], ...], Array]]:
        """The columns in sets, each with the summed dimensions that it spreads at each depth."""
        summed = self.group.in_order(self.group.summed)
        spread = self.spatial[:, [self.group.dims.index(dim) for dim in summed]] > 1
        keys = fingerprints(spread.reshape(len(spread) * len(summed), self.count))
        for key in dict.fromkeys(keys.tolist()):
            columns = np.flatnonzero(keys == key)
            flags = spread[..., columns[0]].tolist()
            yield tuple(tuple(compress(summed, own)) for own in flags), columns

    @cached_property
    def extents(self) -> list[Extents]:
        """The tile of one memory at each depth, from the root's to a core's."""
        tiles = [self.tile.astype(float)]
        for loops, spread in zip(self.temporal[::-1], self.spatial[::-1], strict=True):
            tiles.insert(0, tiles[0] * loops * spread)
        return [dict(zip(self.group.dims, tile, strict=True)) for tile in tiles]

    def seen_by(self, work: AssignedOperation) -> Tilings:
        """The tilings of one work. A gathered one takes whole rows, however they were made."""
        return self._gathered if work.gathered else self

    @cached_property
    def _gathered(self) -> Tilings:
        found = Tilings(self.group, self.table.copy())
        for dim in self.group.whole:
            row = self.group.dims.index(dim)
            found.tile[row] = self.extents[0][dim]
            found.temporal[:, row] = found.spatial[:, row] = 1
        return found

    @cached_property
    def spread(self) -> list[Extents]:
        """The spatial factors at each depth, for the dimensions on which any tiling has one."""
        return [
            dict(compress(zip(self.group.dims, rows, strict=True), rows.max(axis=1) > 1))
            for rows in self.spatial
        ]

    def sharing_a_row(
        self, depth: int, mesh: tuple[int, int], dims: Collection[str]
    ) -> tuple[Array, Array]:
        """How many children in a row of the mesh differ only in `dims`, and `along_rows`'s flag."""
        if (depth, mesh) not in self._meshes:
            counts = list(self.spread[depth].values())
            rows, block = along_rows(counts, mesh)
            if (turned := self.turned[depth] > 0).any():
                other, other_block = along_rows(counts[::-1], mesh)
                rows = [np.where(turned, b, a) for a, b in zip(rows, other[::-1], strict=True)]
                block = np.where(turned, other_block, block)
            self._meshes[depth, mesh] = dict(zip(self.spread[depth], rows, strict=True)), block
        along_x, block = self._meshes[depth, mesh]
        return self.product(row for dim, row in along_x.items() if dim in dims), block

    def product(self, factors: Iterator[Array]) -> Array:
        first = next(factors, None)
        return np.ones(self.count) if first is None else prod(factors, start=first.astype(float))

    def elements(self, work: int, tensor: str, extents: Extents) -> Array:
        elements = self.group.elements(work, tensor, extents)
        return elements if np.ndim(elements) else np.full(self.count, float(elements))

    def real_share(self, dims: Collection[str]) -> Array:
        """How much of the tiles with `dims` is real: the last is ragged, the last wave short."""
        ragged = self.product(self.group.sizes[dim] / self.extents[0][dim] for dim in dims)
        return ragged * self._occupancy if self._deals else ragged

    @cached_property
    def _occupancy(self) -> Array:
        return np.asarray(self.dealt.prod(axis=0) / (self.waves * self.slots))

    @cached_property
    def slots(self) -> Array:
        """How many tiles one wave has. It is 1 where none are dealt."""
        return np.asarray(self.instances.prod(axis=0))

    @cached_property
    def dealt(self) -> Array:
        """By dimension, the number of tiles that are dealt."""
        dealable = np.array([dim in self.group.dealable for dim in self.group.dims], bool)
        counts = self.temporal[:1].prod(axis=0)
        return np.where(dealable[:, None] & (self.slots > 1), counts, 1)

    @cached_property
    def waves(self) -> Array:
        """How many dealt tiles the busiest instance takes."""
        tiles = self.dealt.prod(axis=0)
        if not self.group.paired:
            return ceil_div(tiles, self.slots)
        blocks = self.dealt[self.group.dims.index(self.group.paired)]
        pairs = tiles // blocks * ceil_div(blocks, 2)
        return np.asarray(ceil_div(pairs, self.slots) * np.minimum(blocks, 2))

    @cached_property
    def band(self) -> Array:
        """How many tiles along the first of `group.banded` are numbered in a row.

        The tiles of the instances under one memory then form a square, and share most operands.
        """
        row, *rows = map(self.group.dims.index, self.group.banded)
        others = self.tile[rows].prod(axis=0)
        square = np.sqrt(self.instances[1:].prod(axis=0) * others / self.tile[row]).round()
        crossed = (self.dealt[rows] > 1).any(axis=0) & (self.instances[1:] > 1).any(axis=0)
        return np.asarray(np.where(crossed, np.clip(square, 1, self.dealt[row]), self.dealt[row]))

    @_remembered
    def union(self, depth: int, dims: Collection[str]) -> Array | int:
        """How many different tiles with `dims` one wave needs in a memory at `depth`, at most."""
        if not self._deals or depth >= len(self.instances):
            return 1
        below = self.instances[depth:].prod(axis=0)
        # The digits of a tile's number, from the fastest.
        digits = [
            (dim, self.dealt[self.group.dims.index(dim)]) for dim in self.group.dealable[::-1]
        ]
        if self.group.banded:
            (dim, count), band = digits[0], self.band
            digits = [(dim, band), *digits[1:], (dim, np.ceil(count / band))]
        found, stride = np.ones(self.count), np.ones(self.count)
        for dim, count in digits:
            if dim in dims:
                # A run of tiles may straddle one more step of the dimension than it fills.
                found *= np.minimum(count, np.ceil(below / stride) + (below % stride > 0))
            stride = stride * count
        return np.asarray(np.minimum(found, below))

    @cached_property
    def places(self) -> Array:
        """Each loop's place in the whole nest, after that over waves; -1 if it runs once."""
        depths, dims, _ = self.temporal.shape
        offsets = np.arange(depths).reshape(depths, 1, 1) * (dims + 1) + 1
        return np.where(self._counts > 1, self.rank + offsets, -1)

    @cached_property
    def _counts(self) -> Array:
        counts = self.temporal.astype(float)
        counts[:1] /= self.dealt
        return counts

    @_remembered
    def _loops(self, depth: int, dims: Collection[str]) -> _Loops:
        """The loops on `dims` down to `depth`, the outer depths first.

        The first is the loop over waves, if it steps along any of `dims`.
        """
        rows, width, looped = self._rows(dims), len(self.group.dims), self._looped[: depth + 1]
        loops = [1 + at * width + i for at, own in enumerate(looped) for i in rows if own[i]]
        counts, places = self._all_loops.take([0, *loops], axis=1)
        if self._deals and depth >= 0:
            steps = self._waved[rows].any(axis=0)
            counts[0], places[0] = np.where(steps, self.waves, 1), steps - 1.0
        return _Loops(counts, places, 1 + bisect_right(loops, width))

    def _rows(self, dims: Collection[str]) -> list[int]:
        return [i for i, dim in enumerate(self.group.dims) if dim in dims]

    @cached_property
    def _all_loops(self) -> Array:
        """The counts and the places of a loop that runs once, and then of each by depth."""
        rows = len(self.temporal) * len(self.group.dims)
        found = np.empty((2, 1 + rows, self.count))
        found[0, 0], found[0, 1:] = 1, self._counts.reshape(rows, self.count)
        found[1, 0], found[1, 1:] = -1, self.places.reshape(rows, self.count)
        return found

    @cached_property
    def _waved(self) -> Array:
        """By dimension, whether there is a loop over waves that steps along it."""
        return np.asarray((self.dealt > 1) & (self.waves > 1))

    @cached_property
    def _looped(self) -> list[list[bool]]:
        """By depth and dimension, whether any tiling has such a loop."""
        return list(np.asarray((self._counts > 1).any(axis=2)).tolist())

    @cached_property
    def _deals(self) -> bool:
        return bool(self.slots.max() > 1)

    @_remembered
    def iterations(self, depth: int, dims: Collection[str]) -> Array:
        """Of all the loops on `dims`, down to `depth`."""
        return np.asarray(self._loops(depth, dims).counts.prod(axis=0))

    @_remembered
    def innermost(self, depth: int, dims: Collection[str]) -> Array:
        """The place of the innermost loop on `dims`, down to `depth`."""
        rows, by_depth = self._rows(dims), self._innermost_places[: depth + 1]
        if not rows or not by_depth:
            return np.full(self.count, -1)
        return np.asarray(most(*map(by_depth[-1].__getitem__, rows)))

    @cached_property
    def _innermost_places(self) -> list[Array]:
        """By depth and dimension, the place of the innermost loop down to there."""
        over_waves: Any = self._waved - 1 if self._deals else -1
        return list(accumulate(self.places, np.maximum, initial=over_waves))[1:]

    def outermost(self, dims: Collection[str]) -> Array:
        places = self._loops(len(self.temporal), dims).places
        return np.asarray(np.where(places < 0, _INNERMOST, places).min(axis=0))

    def changes(self, depth: int, ranged: Collection[str], dims: Collection[str]) -> Array:
        """How often a tile with `dims` changes in the loops on `ranged` down to `depth`."""
        if set(ranged) <= set(dims):
            return self.iterations(depth, ranged)
        counts, places, _ = self._loops(depth, ranged)
        return np.asarray(np.where(places <= self.innermost(depth, dims), counts, 1).prod(axis=0))

    @_remembered
    def results(self, depth: int, dims: Collection[str]) -> tuple[Array, Array]:
        """How many of the stage's last results the changes of a tile with `dims` are spread over.

        The first figure counts a core's results, and the second those that go to the root.
        """
        counts, places, at_root = self._loops(depth, self.group.result_dims)
        # Inside a loop on a sum, no result is finished until the last pass.
        last = np.minimum(self.innermost(depth, dims), self._outermost_sum)
        around = np.where(places <= last, counts, 1)
        return around.prod(axis=0), around[:at_root].prod(axis=0)

    @cached_property
    def _outermost_sum(self) -> Array:
        return self.outermost(set(self.group.dims).difference(self.group.result_dims))

    def held(self, dims: Collection[str], across: Collection[str]) -> Array:
        """How many tiles with `dims` wait in a buffer for the end of a loop on `across`."""
        counts, places, _ = self._loops(len(self.temporal), dims)
        return np.asarray(np.where(places >= self.outermost(across), counts, 1).prod(axis=0))


def along_rows(counts: Sequence[Array], mesh: tuple[int, int]) -> tuple[list[Array], Array]:
    """The part of each spatial factor that lies along a mesh's X, and whether they form a block.

    Rows are filled evenly if that makes a block. Otherwise a factor that fits a row is kept whole.
    """
    layouts, blocks = [], []
    for keep_whole in (False, True):
        width, along_x, height = np.asarray(mesh[0]), [], np.asarray(1)
        for count in counts:
            along_x.append(np.where(keep_whole & (count <= width), count, np.gcd(count, width)))
            width, height = width // along_x[-1], height * count // along_x[-1]
        layouts.append(along_x)
        blocks.append(height <= mesh[1])
    second = blocks[1] & ~blocks[0]
    return [np.where(second, b, a) for a, b in zip(*layouts, strict=True)], blocks[0] | blocks[1]


def core_tile(group: FusedGroup, stage: Stage) -> dict[str, int]:
    """A core's tile: as the stage states it, or else an even share of what the factors cut."""
    pieces = dict.fromkeys(group.dims, 1)
    for factors in (*stage.temporal, *stage.spatial):
        for dim, factor in factors:
            pieces[dim] *= factor
    return {dim: -(-group.sizes[dim] // count) for dim, count in pieces.items()} | dict(stage.tile)
