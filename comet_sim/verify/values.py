"""The numbers that a program's stores hold.

Only the `kept` coordinates of each axis have values. That masks padding, which lies past them,
and lets a large problem run on a sample.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from comet_sim.program.data import Move, Piece, Region, Store
from comet_sim.spec.problem import Tensor
from comet_sim.verify.windows import reach

Array = NDArray[np.float64]
# The kept coordinates of each axis, rising.
Axes = tuple[Sequence[int], ...]
# On each axis, positions among the kept coordinates.
Box = tuple[slice, ...]
Indices = Mapping[int, int]

JOIN: dict[str, np.ufunc] = {
    "add": np.add,
    "max": np.maximum,
    "min": np.minimum,
    "mult": np.multiply,
}


class Block(NamedTuple):
    """An array of values, with a mask of those that were written.

    Unwritten elements are NaN, but arithmetic can yield NaN too, hence the mask.
    """

    values: Array
    filled: NDArray[np.bool_]

    @staticmethod
    def empty(shape: tuple[int, ...]) -> "Block":
        return Block(np.full(shape, np.nan), np.zeros(shape, bool))

    @staticmethod
    def full(values: Array) -> "Block":
        return Block(values, np.ones(values.shape, bool))

    def copy(self) -> "Block":
        return Block(self.values.copy(), self.filled.copy())

    def at(self, index: Any) -> "Block":
        return Block(self.values[index], self.filled[index])


class ValueTile:
    """The contents of one store in one memory, in a box that grows to hold what is touched."""

    def __init__(self) -> None:
        self.box: Box | None = None
        self.block = Block.empty(())

    def view(self, box: Box) -> Block:
        if 0 in shape_of(box):
            return Block.empty(shape_of(box))
        old = self.box
        if old is None:
            self.box, self.block = box, Block.empty(shape_of(box))
            return self.block
        if any(b.start < o.start or b.stop > o.stop for b, o in zip(box, old, strict=True)):
            block = self.block
            self.box = tuple(map(_grown, old, box))
            self.block = Block.empty(shape_of(self.box))
            self.write(old, block)
        assert self.box is not None
        inside = (
            slice(b.start - o.start, b.stop - o.start) for b, o in zip(box, self.box, strict=True)
        )
        return self.block.at((*inside, ...))

    def write(self, box: Box, new: Block, combine: str = "", where: Any = ...) -> None:
        """Overwrites, or joins to, the elements `where` of the box."""
        view = self.view(box)
        if combine:
            old = view.at(where)
            joined = np.where(old.filled, JOIN[combine](old.values, new.values), new.values)
            new = Block(np.where(new.filled, joined, old.values), old.filled | new.filled)
        view.values[where] = new.values
        view.filled[where] = new.filled


class Parcel(NamedTuple):
    """Elements on their way: the arguments of `ValueTile.write`."""

    box: Box
    block: Block
    combine: str
    where: Any


class Values:
    """A tile for each memory, store and iteration of the store's loops."""

    def __init__(
        self,
        stores: Sequence[Store],
        axes: Sequence[Axes],
        inputs: Mapping[int, Array] | None = None,
        views: Mapping[int, Tensor] | None = None,
    ) -> None:
        self.stores = stores
        self.axes = axes
        # What a store starts with, in whichever memory it is looked for.
        self.inputs = inputs or {}
        # For each store that is read through windows, the view by which it is filled.
        self.views = views or {}
        self.tiles: dict[tuple[int, int], dict[tuple[int, ...], ValueTile]] = {}

    def iteration(self, store: int, indices: Indices) -> tuple[int, ...]:
        return tuple(indices.get(loop, 0) for loop in self.stores[store].loops)

    def tile(self, memory: int, store: int, indices: Indices) -> ValueTile:
        tiles = self.tiles.setdefault((memory, store), {})
        iteration = self.iteration(store, indices)
        if iteration not in tiles:
            tiles[iteration] = ValueTile()
            if store in self.inputs:
                tiles[iteration].write(self.whole(store), Block.full(self.inputs[store]))
        return tiles[iteration]

    def whole(self, store: int) -> Box:
        return tuple(slice(0, len(kept)) for kept in self.axes[store])

    def final(self, store: int) -> dict[int, Block]:
        """By memory: the whole tensor, as the last iteration left the store."""
        return {
            memory: tiles[max(tiles)].view(self.whole(store))
            for (memory, index), tiles in self.tiles.items()
            if index == store and tiles
        }

    def send(self, move: Move, source: ValueTile, indices: Indices) -> Parcel:
        """Reads what a move carries."""
        from_axes, to_axes = self.axes[move.source.store], self.axes[move.target.store]
        from_box = box_of(move.source.region, from_axes, indices, self.views.get(move.target.store))
        taken: Any = ...
        where: Any = ...
        if move.source[1:] == move.target[1:] == (move.source.region, None):
            box, block = from_box, source.view(from_box).copy()
        else:
            box = box_of(move.target.region, to_axes, indices)
            taken, sent = _ranks(move.source, from_box, from_axes, indices)
            where, wanted = _ranks(move.target, box, to_axes, indices)
            block = source.view(from_box).at(taken)
            if not np.array_equal(sent, wanted):
                _, given, got = np.intersect1d(sent, wanted, True, return_indices=True)
                whole, block = block, Block.empty(wanted.shape)
                block.values[got], block.filled[got] = whole.at(given)
        if move.empties:
            source.write(from_box, Block.empty(()), where=taken)
        return Parcel(box, block, move.combine, where)


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(side.stop - side.start for side in box)


def box_of(region: Region, axes: Axes, indices: Indices, view: Tensor | None = None) -> Box:
    """With a `view`, the region is over its dimensions, and the box over the tensor's axes."""
    corner = _corner(region, indices)
    sides = [range(start, start + size) for start, size in zip(corner, region.size, strict=True)]
    return box_within(
        reach(view, dict(zip(view.dims, sides, strict=True))) if view else sides, axes
    )


def box_within(sides: Sequence[range], axes: Axes) -> Box:
    """The kept coordinates that lie in a range of each axis."""
    return tuple(
        slice(bisect_left(kept, side.start), bisect_left(kept, side.stop))
        for kept, side in zip(axes, sides, strict=True)
    )


def _corner(region: Region, indices: Indices) -> list[int]:
    corner = list(region.base)
    for loop, axis, stride in region.steps:
        corner[axis] += indices.get(loop, 0) * stride
    return corner


def _ranks(piece: Piece, box: Box, axes: Axes, indices: Indices) -> tuple[Any, NDArray[np.int64]]:
    """Which elements of the box are in the piece, and the row-major rank of each in it."""
    ranks = np.zeros((), np.int64)
    corner = _corner(piece.region, indices)
    for kept, side, start, size in zip(axes, box, corner, piece.region.size, strict=True):
        ranks = ranks[..., None] * size + (np.array(kept[side], np.int64) - start)
    first, end = piece.part or (0, prod(piece.region.size))
    inside = (ranks >= first) & (ranks < end)
    return inside, ranks[inside] - first


def _grown(old: slice, new: slice) -> slice:
    """A range covering both. It at least doubles upward, so filling by tiles copies little."""
    stop = old.stop if new.stop <= old.stop else max(new.stop, 2 * old.stop - old.start)
    return slice(min(old.start, new.start), stop)
