"""Where each instance's tile lies in one iteration, and how much room is left for it.

All the instances of a layout are worked out at once, as the rows of an array.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import cache, lru_cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comet_sim.plan.model import Deal, Layout, Position, TemporalLoop
from comet_sim.plan.runs import Box, Indices
from comet_sim.plan.waves import Integers, Waves, as_numbers

# The end of a dimension whose tiles are never cut short.
_ENDLESS = 1 << 60


class Rows(NamedTuple):
    """The instances of a layout down to one level depth.

    Where the slots of a deal lie further down, an instance has one row for each slot beneath it.
    """

    positions: list[Position]
    # The first row of each instance.
    first: dict[Position, int]
    # By level depth: each row's slot, and its offsets in the operation's dimensions.
    slots: list[Integers]
    offsets: list[Integers]


class Boxes(NamedTuple):
    """By row and dimension of the operation: where the tile starts, and where it has to end."""

    origin: Integers
    end: Integers
    # The rows that have been dealt no tile.
    idle: NDArray[np.bool_]

    @property
    def room(self) -> Integers:
        return (self.end - self.origin).clip(0)


class Tiles(NamedTuple):
    """The tiles of one task on every instance, by row and dimension of the task."""

    rows: Rows
    origin: Integers
    size: Integers
    # The rows that have work.
    live: NDArray[np.bool_]

    def at(self, position: Position) -> tuple[Box, ...]:
        """The distinct boxes of one instance, or of the slots beneath it, smallest first."""
        first = self.rows.first[position]
        own = slice(first, first + len(self.rows.positions) // len(self.rows.first))
        found = zip(
            *(part[own].tolist() for part in (self.origin, self.size, self.live)), strict=True
        )
        boxes = {Box(tuple(origin), tuple(size)): None for origin, size, live in found if live}
        return tuple(sorted(boxes, key=lambda box: box.size))

    def shapes(self) -> list[Hashable]:
        """For each instance, a value that is equal where the sizes of the boxes are."""
        if len(self.rows.first) < len(self.rows.positions):
            instances = dict.fromkeys(self.rows.positions)
            return [tuple(box.size for box in self.at(position)) for position in instances]
        return list(as_numbers((self.size + 1) * self.live[:, None]).tolist())

    def emptiness(self) -> list[Hashable]:
        """As `shapes`, but equal for all boxes that have any points. No tile may be dealt."""
        return list((self.live * (1 + self.size.all(axis=1))).tolist())


class Geometry:
    """Follows the cuts of a layout from the root down.

    `waves` gives the deal of a box, from the extents of that box in the dealt dimensions. With
    `one_chip`, only the first chip has rows.
    """

    def __init__(self, waves: Callable[[Deal, tuple[int, ...]], Waves], *, one_chip: bool) -> None:
        self.waves = waves
        self.rows = cache(partial(_rows, one_chip=one_chip))
        self._dealt = cache(self._dealt_tiles)

    def boxes(
        self,
        layout: Layout,
        level_depth: int,
        indices: Indices,
        *,
        stand_ins: bool = False,
        before: TemporalLoop | None = None,
    ) -> tuple[Rows, Boxes]:
        """The tiles of the instances at `level_depth`. Loops that have no index cut nothing.

        With `before`, the cuts stop short of that loop.
        """
        index = dict(indices)
        deals = tuple(deal for deal in layout.dealt if deal.waves in index)
        rows = self.rows(layout, level_depth, deals)
        dims, count = layout.operation.dims, len(rows.positions)
        origin = np.zeros((count, len(dims)), np.int64)
        end = origin + np.array([layout.sizes.get(dim, _ENDLESS) for dim in dims], np.int64)
        idle = np.zeros(count, bool)

        def cut(dim: str, size: int) -> None:
            axis = dims.index(dim)
            end[:, axis] = np.minimum(end[:, axis], origin[:, axis] + size)

        for node, tile_sizes in zip(layout.path, layout.tile_sizes, strict=True):
            if 0 <= node.level_depth <= level_depth:
                origin += rows.offsets[node.level_depth]
                for dim, size in tile_sizes.items():
                    # A gather has joined the parts again.
                    if layout.scale.get(dim, 1) <= 1:
                        cut(dim, size)
            for loop in node.loops:
                if loop is before:
                    return rows, Boxes(origin, end, idle)
                if loop not in index or loop not in layout.strides:
                    continue
                if loop.deal is None:
                    origin[:, dims.index(loop.dim)] += index[loop] * layout.strides[loop]
                    if layout.strides[loop] == tile_sizes.get(loop.dim):
                        cut(loop.dim, tile_sizes[loop.dim])
                elif loop is loop.deal.waves:
                    tiles = self._tiles(loop.deal, rows, indices, stand_ins)
                    idle |= tiles[:, 0] < 0
                    for dim, column in zip(loop.deal.grid, np.maximum(tiles, 0).T, strict=True):
                        if size := layout.dealt[loop.deal].get(dim, 0):
                            origin[:, dims.index(dim)] += column * size
                            cut(dim, size)
        return rows, Boxes(origin, end, idle)

    def rooms(self, deal: Deal, outer: Indices) -> dict[Position, tuple[int, ...]]:
        """The extents of the box that is dealt, for each instance above the deal."""
        return self._dealt(deal, outer)

    def _dealt_tiles(self, deal: Deal, outer: Indices) -> dict[Position, tuple[int, ...]]:
        layout = deal.layout
        node = next(i for i, node in enumerate(layout.path) if deal.waves in node.loops)
        level_depth = max((above.level_depth for above in layout.path[:node]), default=-1)
        rows, boxes = self.boxes(layout, level_depth, outer, before=deal.waves)
        axes = [layout.operation.dims.index(dim) for dim in deal.grid]
        whole = [count * layout.dealt[deal][dim] for dim, count in deal.grid.items()]
        rooms = np.minimum(boxes.room[:, axes], whole) * ~boxes.idle[:, None]
        return dict(zip(rows.positions, map(tuple, rooms.tolist()), strict=True))

    def _tiles(self, deal: Deal, rows: Rows, indices: Indices, stand_ins: bool) -> Integers:
        """By row and dealt dimension, the index of the tile that it is dealt, or -1."""
        index = dict(indices)
        wave, half = index[deal.waves], index.get(deal.halves, 0) if deal.halves else 0
        slot = np.zeros(len(rows.positions), np.int64)
        for level_depth, count in deal.slots.items():
            slot = slot * count + rows.slots[level_depth]
        rooms = self.rooms(deal, indices[: list(index).index(deal.waves)])
        distinct = dict.fromkeys(rooms.values())
        tiles = np.full((len(slot), len(deal.grid)), -1, np.int64)
        for room in distinct:
            waves = self.waves(deal, room)
            if wave < len(waves.tiles):
                here = _rows_with(rooms, room, rows) if len(distinct) > 1 else slice(None)
                tiles[here] = (waves.stand_ins if stand_ins else waves.tiles)[wave, half][
                    slot[here]
                ]
        return tiles


def _rows_with(
    rooms: Mapping[Position, tuple[int, ...]], room: tuple[int, ...], rows: Rows
) -> NDArray[np.bool_]:
    length = len(next(iter(rooms)))
    return np.array([rooms.get(position[:length]) == room for position in rows.positions])


def _rows(layout: Layout, level_depth: int, deals: tuple[Deal, ...], *, one_chip: bool) -> Rows:
    levels = list(layout.cells[: level_depth + 1])
    dealt = {depth for deal in deals for depth in deal.slots}
    for depth in range(level_depth + 1, max(dealt, default=0) + 1):
        firsts = tuple(cell for cell in layout.cells[depth] if cell.leads(()))
        levels.append(firsts if depth in dealt else firsts[:1])
    if one_chip and levels:
        levels[0] = levels[0][:1]
    dims = layout.operation.dims
    slots, offsets = [], []
    picks = np.indices([len(cells) for cells in levels])
    for cells, pick in zip(levels, picks, strict=True):
        own = np.array([[cell.offsets.get(dim, 0) for dim in dims] for cell in cells], np.int64)
        slots.append(np.array([cell.slot for cell in cells], np.int64)[pick.ravel()])
        offsets.append(own[pick.ravel()])
    children = tuple(tuple(cell.child for cell in cells) for cells in levels)
    return Rows(*_positions(children, level_depth), slots, offsets)


@lru_cache(32)
def _positions(
    children: tuple[tuple[int, ...], ...], level_depth: int
) -> tuple[list[Position], dict[Position, int]]:
    positions = [found[: level_depth + 1] for found in product(*children)]
    return positions, {at: row for row, at in reversed(list(enumerate(positions)))}
