"""Which slot of a deal gets which tile, and in which wave."""

from collections.abc import Iterable, Mapping
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comet_sim.plan.model import Deal, Extents

Integers = NDArray[np.int64]


class Waves(NamedTuple):
    """Who gets which tile of one box, and when."""

    # By [wave, half of a pair, slot, dealt dimension]: the tile's index, or -1 if there is none.
    tiles: Integers
    # The same, with the index of a tile's stand-in on the queries of a mask.
    stand_ins: Integers
    # The waves that differ from the one before, and the first in which nothing is left.
    changes: list[int]


class Queries(NamedTuple):
    """The dealt dimension on which a mask's trip counts depend."""

    dim: str
    # Under a sliding window, the number of tiles at the start whose work still grows; else None.
    growing: int | None
    # For each tile along it, one that can stand in for it. None if none can.
    stand_ins: Integers | None
    # Whether the stand-ins take the place of the tiles, or only decide their order.
    replaced: bool


def waves_of(
    deal: Deal,
    room: Extents,
    tile: Extents,
    shared: Iterable[tuple[tuple[str, ...], int]],
    queries: Queries | None,
) -> Waves:
    """Deals a box of the extents `room` in tiles of the extents `tile`.

    Consecutive numbers make up a wave. Nothing is kept from one wave to the next, and siblings are
    alike, so two orders are free. Both are used to make the work regular: among siblings the larger
    tiles come first, and waves that do the same work run one after another.

    `shared` has an item for each transfer that serves several slots at once: the dimensions of its
    tensor, and the number of slots.
    """
    dims = list(deal.grid)
    counts = {dim: -(-room[dim] // tile[dim]) for dim in dims}
    if not all(counts.values()):
        nothing = np.zeros((0, 0, 0, 0), np.int64)
        return Waves(nothing, nothing, [0])
    tiles = _numbered(deal, counts, queries)
    slots, siblings = prod(deal.slots.values()), deal.slots[max(deal.slots)] if deal.slots else 1
    tiles = np.pad(tiles, ((0, -len(tiles) % slots), (0, 0), (0, 0)), constant_values=-1)
    whole, size = (np.array([extents[dim] for dim in dims]) for extents in (room, tile))
    sizes = np.where(tiles < 0, 0, np.minimum(size, whole - tiles * size))
    stand_ins, axis = tiles.copy(), dims.index(queries.dim) if queries else 0
    keys = [*sizes.reshape(len(tiles), -1).T, sizes.prod(2).sum(1)]
    others = queries.stand_ins if queries else None
    if queries and others is not None:
        stand_ins[..., axis] = np.where(tiles[..., axis] < 0, -1, others[tiles[..., axis]])
        # Pairs do about equal work, so sorting them gives no slot more of it.
        if queries.growing is None:
            keys.insert(0, stand_ins[:, 0, axis])
    order = np.lexsort([*(-key for key in keys), np.arange(len(tiles)) // siblings])

    def by_wave(array: Integers) -> Integers:
        return array[order].reshape(-1, slots, *array.shape[1:]).swapaxes(1, 2)

    tiles, stand_ins, sizes = by_wave(tiles), by_wave(stand_ins), by_wave(sizes)
    work = [sizes, *(_distinct(tiles, sizes, [d in own for d in dims], n) for own, n in shared)]
    if others is not None:
        work.append(stand_ins[..., axis])
    seen: dict[bytes, int] = {}
    rows = np.hstack([part.reshape(len(tiles), -1) for part in work])
    kinds = np.array([seen.setdefault(row.tobytes(), len(seen)) for row in rows])
    order = np.argsort(kinds, kind="stable")
    tiles, stand_ins, kinds = tiles[order], stand_ins[order], kinds[order]
    if not (queries and queries.replaced):
        stand_ins = tiles
    differs = kinds[1:] != kinds[:-1]
    if queries:
        differs |= (stand_ins[1:, ..., axis] != stand_ins[:-1, ..., axis]).any((1, 2))
    return Waves(tiles, stand_ins, [*(np.flatnonzero(differs) + 1).tolist(), len(tiles)])


def _numbered(deal: Deal, counts: Mapping[str, int], queries: Queries | None) -> Integers:
    """The tiles in the order of their numbers, by [number, half of a pair, dimension]."""
    dims, pair = list(counts), deal.halves.dim if deal.halves else ""
    growing = queries.growing if queries and queries.dim == pair else None
    pairs = _pairs(counts.get(pair, 0), growing or 0)
    shape = [len(pairs) if dim == pair else count for dim, count in counts.items()]
    tiles = np.indices(shape[::-1], np.int64).reshape(len(dims), prod(shape))[::-1].T
    if bands := [tiles[:, dims.index(dim)] // n for dim, n in deal.band.items() if dim in dims]:
        tiles = tiles[np.lexsort(bands)]
    if not pair:
        return tiles[:, None]
    both, axis = np.stack([tiles, tiles], 1), dims.index(pair)
    both[..., axis] = pairs[tiles[:, axis]]
    both[both[:, 0, axis] == both[:, 1, axis], 1] = -1
    return both


def _pairs(count: int, growing: int) -> Integers:
    """The first tile with the last, and so on inward. A tile that is left over is its own partner.

    The first `growing` tiles, an even number, are paired among themselves.
    """
    tiles = np.arange(count, dtype=np.int64)
    parts = tiles[:growing], tiles[growing:]
    return np.vstack([np.stack([part, part[::-1]], 1)[: -(-len(part) // 2)] for part in parts])


def _distinct(tiles: Integers, sizes: Integers, axes: list[bool], slots: int) -> Integers:
    """For each run of `slots` slots, the sizes of its distinct tiles along `axes`, as numbers."""
    shape = (*tiles.shape[:2], -1, slots)
    names, kinds = (as_numbers(array[..., axes]).reshape(shape) for array in (tiles + 1, sizes))
    order = np.argsort(names)
    names, kinds = (np.take_along_axis(array, order, -1) for array in (names, kinds))
    kinds[..., 1:] *= names[..., 1:] != names[..., :-1]
    return np.sort(kinds)


def as_numbers(array: Integers) -> Integers:
    """One number for each distinct vector along the last axis."""
    numbers = np.zeros(array.shape[:-1], np.int64)
    for column in np.moveaxis(array, -1, 0):
        numbers = numbers * (column.max() + 1) + column
    return numbers
