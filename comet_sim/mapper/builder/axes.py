"""The few choices that describe a tiling, and the factors that follow from them.

Dimensions that occur in the same tensors are alike to a mapping, so they form one *axis*: the batch
and the tokens are the rows of a product, and so are the heads of a group and their queries. A
*recipe* gives each axis a number of instances and a largest tile at each depth. No size has to
divide another, and nothing here depends on a name.
"""

from __future__ import annotations

from itertools import permutations
from math import lcm, prod
from typing import NamedTuple

import numpy as np

from comet_sim.mapper.builder.arrays import Array, ceil_div, cut, pack
from comet_sim.mapper.builder.group import FusedGroup
from comet_sim.mapper.builder.tilings import Tilings

# Above this many axes, only the usual order and its rotations are tried.
_MOST_PERMUTED = 3


class Axis(NamedTuple):
    # Outermost first. A tile takes the last ones whole before it grows along the first.
    dims: tuple[str, ...]
    size: int
    # Tiles that are a multiple of this fill the unit.
    granule: int
    # Whether loops may cut it, and at which depths instances may.
    looped: bool
    spread: tuple[bool, ...]


class Recipes:
    """Many recipes. `table` has a column for each, and the other attributes are views of it."""

    def __init__(self, axes: Axes, table: Array) -> None:
        self.axes, self.table, self.count = axes, table, table.shape[1]
        depths, end = axes.depths, 2 * axes.depths * len(axes.all)
        # By depth and axis: how many children share it, and the largest tile that a child takes.
        self.spread, self.target = table[:end].reshape(2, depths, len(axes.all), self.count)
        # By depth: an index into `axes.orders`, and `Tilings.turned`.
        self.order, self.turned = table[end:-3].reshape(2, depths, self.count)
        # Whether tiles are rounded up to the granules, and whether they are dealt to the instances
        # that `spread` leaves.
        self.aligned, self.dealt, self.pipelined = table[-3:]

    def select(self, columns: Array) -> Recipes:
        return Recipes(self.axes, np.ascontiguousarray(self.table[:, columns]))

    def repeated(self, times: int) -> Recipes:
        """Each recipe `times` times in a row."""
        return Recipes(self.axes, np.repeat(self.table, times, axis=1))


class Axes:
    """The axes of a group, and the way between recipes and tilings."""

    def __init__(self, group: FusedGroup) -> None:
        self.group, self.depths = group, len(group.fanouts)
        alike: dict[tuple[bool, ...], list[str]] = {}
        tensors = [t for operation in group.operations for t in operation.tensors.values()]
        column = self._block_column()
        for dim in group.dims:
            if group.sizes[dim] > 1:
                key = (*(dim in t.dims for t in tensors), dim != column)
                alike.setdefault(key, []).append(dim)
        # Those in all the tensors lie outermost, since no loop on them allows any reuse.
        ranked = sorted(alike, key=lambda key: (group.inwardness[alike[key][0]], False in key[:-1]))
        self.all = [self._axis(alike[key]) for key in ranked]
        self.orders = self._orders()
        self._ranks = np.zeros((len(self.orders), len(group.dims)), np.int64)
        for ranks, order in zip(self._ranks, self.orders, strict=True):
            dims = [dim for index in order for dim in self.all[index].dims]
            ranks[self._rows(dims)] = range(len(dims))

    def _block_column(self) -> str:
        """In vector work alone, on a unit that pads to blocks: the dimension along their rows.

        It is an axis of its own, so that tiles are whole blocks both ways.
        """
        hardware, works = self.group.summary.hardware, self.group.works
        units = [hardware.unit(work.unit) for work in works]
        blocked = all(unit.is_vector and unit.native_shape().m for unit in units)
        dims = max((work.operation.dims for work in works), key=len)
        return dims[-1] if blocked and dims else ""

    def _axis(self, dims: list[str]) -> Axis:
        group = self.group
        # The heads that share keys are packed into a tile before it takes more queries.
        dims.sort(key=lambda dim: dim != group.query_dim)
        return Axis(
            tuple(dims),
            prod(group.sizes[dim] for dim in dims),
            self._granule(dims),
            any(dims[0] in allowed for allowed in group.loopable),
            tuple(dims[0] in allowed for allowed in group.spreadable),
        )

    def _granule(self, dims: list[str]) -> int:
        """What the matrix unit asks for, or failing that the vector unit."""
        matrix, vector = [], []
        for work in self.group.works:
            unit, ranged = self.group.summary.hardware.unit(work.unit), work.operation.dims
            native = unit.native_shape()
            if not unit.is_vector:
                roles = (role for role, own in work.roles.items() if dims[0] in own)
                matrix += [native._asdict().get(role) or 1 for role in roles]
            elif dims[0] in ranged and ranged[1:]:
                vector.append((native.n or unit.lanes) if ranged[-1] in dims else native.m or 1)
        return lcm(*(matrix or vector))

    def _orders(self) -> list[tuple[int, ...]]:
        """Orders of the axes' loops, outermost first. The first is the usual one."""
        indices = range(len(self.all))
        inner = tuple(i for i in indices if self.all[i].dims[0] in self.group.private)
        outer = [i for i in indices if i not in inner]
        if len(outer) <= _MOST_PERMUTED:
            return [(*order, *inner) for order in permutations(outer)]
        first, last = outer[:-_MOST_PERMUTED], outer[-_MOST_PERMUTED:]
        return [(*first, *order, *inner) for order in permutations(last)]

    def _rows(self, dims: list[str] | tuple[str, ...]) -> list[int]:
        return [self.group.dims.index(dim) for dim in dims]

    def plain(self) -> Recipes:
        """One recipe: a single core, the smallest tiles and the usual order."""
        rows = 2 * self.depths * (len(self.all) + 1) + 3
        found = Recipes(self, np.ones((rows, 1), np.int64))
        found.order[:] = found.turned[:] = found.dealt[:] = 0
        return found

    def tilings(self, recipes: Recipes) -> Tilings:
        group, found = self.group, Tilings.ones(self.group, recipes.count)
        for index, axis in enumerate(self.all):
            self._cut_axis(found, recipes, index, axis)
        found.turned[:] = recipes.turned * ((found.spatial > 1).sum(axis=1) > 1)
        found.pipelined[:] = recipes.pipelined
        found.rank[:] = self._ranks[recipes.order].transpose(0, 2, 1)
        if group.dealable and recipes.dealt.any():
            self._deal(found, recipes.dealt)
        found.rank[:] *= found.temporal > 1
        return found

    def _cut_axis(self, found: Tilings, recipes: Recipes, index: int, axis: Axis) -> None:
        """Sets the tile and the factors of the axis's dimensions."""
        group, rows = self.group, self._rows(axis.dims)
        sizes = np.array([[group.sizes[dim]] for dim in axis.dims])
        share = np.repeat(sizes, recipes.count, axis=1)
        spatial, temporal = found.spatial[:, rows], found.temporal[:, rows]
        for depth in range(self.depths):
            if axis.spread[depth]:
                # Backward, so that a group's heads are spread before their queries are.
                step = -1 if group.query_dim in axis.dims else 1
                spatial[depth] = cut(list(share[::step]), recipes.spread[depth, index])[::step]
            self._pin(spatial[depth], axis, depth, temporal=False)
            share = ceil_div(share, spatial[depth])
        tile, pinned = share, [(i, group.tile_pins.get(dim)) for i, dim in enumerate(axis.dims)]
        if axis.looped:
            tile = np.array(pack(list(share), recipes.target[-1, index]))
            for row, extent in pinned:
                tile[row] = extent or tile[row]
        left, below = ceil_div(share, tile), tile.prod(axis=0)
        for depth in reversed(range(self.depths)):
            below = below * spatial[depth].prod(axis=0)
            if not depth:
                temporal[0] = left
            elif axis.dims[0] in group.loopable[depth]:
                room = np.maximum(recipes.target[depth - 1, index] // below, 1)
                room = np.where(recipes.dealt * (axis.dims[0] in group.dealable), 1, room)
                # If no loop further out may cut it, this one has to.
                inner = axis.dims[0] in group.loopable[0]
                temporal[depth] = pack(list(left), room) if inner else left
            self._pin(temporal[depth], axis, depth, temporal=True)
            left, below = ceil_div(left, temporal[depth]), below * temporal[depth].prod(axis=0)
        tile = self._aligned(ceil_div(share, temporal.prod(axis=0)), sizes, axis, recipes.aligned)
        for row, extent in pinned:
            tile[row] = extent or tile[row]
        # Rounding up may leave instances or iterations with nothing to do.
        covered = tile * spatial.prod(axis=0) * temporal.prod(axis=0)
        for is_temporal, factors in ((False, spatial), (True, temporal)):
            for depth in range(self.depths):
                if group.pinned or (axis.looped if is_temporal else axis.spread[depth]):
                    others = covered / factors[depth]
                    factors[depth] = np.minimum(factors[depth], np.ceil(sizes / others))
                    self._pin(factors[depth], axis, depth, temporal=is_temporal)
                    covered = others * factors[depth]
        found.tile[rows], found.spatial[:, rows], found.temporal[:, rows] = tile, spatial, temporal

    def _pin(self, factors: Array, axis: Axis, depth: int, *, temporal: bool) -> None:
        """Puts in the factors that a user's constraints fix."""
        for dim, factor in self.group.pinned.get((depth, temporal), {}).items():
            if dim in axis.dims:
                factors[axis.dims.index(dim)] = factor

    @staticmethod
    def _aligned(tile: Array, sizes: Array, axis: Axis, aligned: Array) -> Array:
        """With its longest side rounded up, so that the tile is a multiple of the granule."""
        if axis.granule == 1:
            return tile
        volume = tile.prod(axis=0)
        step = axis.granule // np.gcd(axis.granule, volume // tile)
        longest = np.arange(len(tile))[:, None] == tile.argmax(axis=0)
        wanted = longest & (aligned > 0) & (2 * volume > axis.granule) & (2 * tile > step)
        return np.where(wanted, np.minimum(sizes, ceil_div(tile, step) * step), tile)

    def _deal(self, found: Tilings, dealt: Array) -> None:
        """Gives the instances that the spatial factors leave a tile each, the outer ones first."""
        group, rows = self.group, self._rows(self.group.dealable)
        counts = found.temporal[0, rows]
        if group.paired:
            at = group.dealable.index(group.paired)
            counts[at] = ceil_div(counts[at], 2)
        # Parts of a sum that lie under different memories are combined tile by tile, undealt.
        summed = self._rows([dim for dim in group.dims if dim in group.summed])
        left = np.where(dealt * (found.spatial[:-1][:, summed] == 1).all((0, 1)), counts.prod(0), 1)
        for depth, fanout in enumerate(group.fanouts):
            free = np.maximum(fanout // found.spatial[depth].prod(axis=0), 1)
            found.instances[depth] = np.minimum(free, left)
            left = ceil_div(left, found.instances[depth])
        # The loop over waves lies outermost, and numbers its tiles in the order of `dealable`.
        order = [*rows, *(row for row in np.argsort(self._ranks[0]) if row not in rows)]
        waved = found.instances.prod(axis=0) > 1
        found.rank[0] = np.where(waved, np.argsort(order)[:, None], found.rank[0])

    def targets(self, tilings: Tilings) -> Array:
        """`Recipes.target` for the tiles that these tilings have."""
        found = np.empty((self.depths, len(self.all), tilings.count))
        for depth, extents in enumerate(tilings.extents[1:]):
            for index, axis in enumerate(self.all):
                found[depth, index] = prod(extents[dim] for dim in axis.dims)
        return found

    def recipes(self, tilings: Tilings) -> Recipes:
        """Recipes for these tilings, or for ones near them."""
        found = self.plain().repeated(tilings.count)
        found.aligned[:] = 0
        found.dealt[:], found.pipelined[:] = tilings.slots > 1, tilings.pipelined
        found.turned[:], found.target[:] = tilings.turned, self.targets(tilings)
        for index, axis in enumerate(self.all):
            found.spread[:, index] = tilings.spatial[:, self._rows(axis.dims)].prod(axis=1)
        for depth, ranks in enumerate(tilings.rank):
            # The order that has the fewest pairs of loops the other way round.
            running = tilings.temporal[depth] > 1
            before = (ranks[:, None] < ranks) & running[:, None] & running
            after = self._ranks[:, :, None] > self._ranks[:, None]
            found.order[depth] = (after[..., None] & before).sum(axis=(1, 2)).argmin(axis=0)
        return found
