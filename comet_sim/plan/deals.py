"""Dealing: tiles that are numbered over several dimensions, and handed to instances in waves."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from comet_sim.errors import InputError
from comet_sim.plan.model import Deal, Extents, TemporalLoop, TileNode
from comet_sim.plan.tree import leaf_paths
from comet_sim.spec.problem import Operation

Integers = NDArray[np.int64]
MOST_TILES = 1 << 22


def deal_of(tile_node: TileNode, factors: Sequence[tuple[Operation, Extents]]) -> Deal:
    """The deal of a temporal tile, given each operation beneath it with its factors there."""
    tile = tile_node.tile
    grid = {}
    for dim in (dim for dim in dict.fromkeys((*tile.permutation, *tile.deal)) if dim in tile.deal):
        for operation, _ in factors:
            if dim in operation.reduced_dims or (operation.carry and operation.carry.over == dim):
                raise InputError(
                    f"{dim} cannot be dealt, since {operation.name} reduces over it",
                    tile.place,
                    f"To split {dim} over instances, give a spatial tile a factor on it.",
                )
        counts = {found.get(dim, 1) for operation, found in factors if dim in operation.dims}
        if len(counts) > 1:
            cause = f"{dim} is dealt, but the operations have the factors {sorted(counts)} on it"
            raise InputError(cause, tile.place, "Give them all the same factor.")
        if counts:
            grid[dim] = counts.pop()
    grid = {dim: count for dim, count in grid.items() if count > 1} or grid
    if not grid or not any(set(grid) <= set(operation.dims) for operation, _ in factors):
        cause = f"no operation beneath this tile has all of {', '.join(tile.deal)}"
        raise InputError(cause, tile.place, "Deal only the dimensions of one operation.")
    if (tiles := prod(grid.values())) > MOST_TILES:
        cause = f"this deal has {tiles:,} tiles, and the most is {MOST_TILES:,}"
        raise InputError(cause, tile.place, "Use larger tiles, or loop over blocks further up.")
    pair = tile.pair if grid.get(tile.pair, 1) > 1 else ""
    slots, level = _slots(tile_node), tile.entries[0].target
    hands = prod(-(-count // 2) if dim == pair else count for dim, count in grid.items())
    waves = TemporalLoop("", -(-hands // prod(slots.values())), f"waves at {level}")
    halves = TemporalLoop(pair, 2, f"pair of {pair} at {level}") if pair else None
    waves.deal = Deal(grid, tile.band, slots, waves, halves)
    if halves:
        halves.deal = waves.deal
    return waves.deal


def _slots(tile_node: TileNode) -> dict[int, int]:
    """By level depth, the `instances` of the spatial tiles from here down to the next deal."""
    found: list[dict[int, int]] = []
    for path in leaf_paths(tile_node):
        found.append({})
        for node in path[1:]:
            if node.level_depth < 0 and node.tile.deal:
                break
            if node.tile.instances > 1:
                found[-1][node.level_depth] = node.tile.instances
    if any(slots != found[0] for slots in found):
        cause = "the branches beneath this deal have different `instances`"
        raise InputError(cause, tile_node.tile.place, "Make them equal, or give each its own deal.")
    return found[0]


def check_instances(path: tuple[TileNode, ...]) -> None:
    """Refuses `instances` with no deal above it."""
    for node in path:
        if node.level_depth < 0 and node.tile.deal:
            return
        if node.tile.instances > 1:
            cause = "this tile has `instances`, but no tile above it deals anything"
            raise InputError(cause, node.tile.place, "Add `deal: [M, N]` to a temporal tile above.")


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
    # From the number of tiles along it, the tile that can stand in for each. None if none can.
    stand_ins: Callable[[int], Integers] | None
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
    tiles = _numbered(deal, counts)
    slots, siblings = prod(deal.slots.values()), deal.slots[max(deal.slots)] if deal.slots else 1
    tiles = np.pad(tiles, ((0, -len(tiles) % slots), (0, 0), (0, 0)), constant_values=-1)
    whole, size = (np.array([extents[dim] for dim in dims]) for extents in (room, tile))
    sizes = np.where(tiles < 0, 0, np.minimum(size, whole - tiles * size))
    stand_ins, axis = tiles.copy(), dims.index(queries.dim) if queries else 0
    keys = [*sizes.reshape(len(tiles), -1).T, sizes.prod(2).sum(1)]
    if queries and queries.stand_ins:
        others = queries.stand_ins(counts[queries.dim])
        stand_ins[..., axis] = np.where(tiles[..., axis] < 0, -1, others[tiles[..., axis]])
        keys.insert(0, stand_ins[:, 0, axis])
    order = np.lexsort([*(-key for key in keys), np.arange(len(tiles)) // siblings])

    def by_wave(array: Integers) -> Integers:
        return array[order].reshape(-1, slots, *array.shape[1:]).swapaxes(1, 2)

    tiles, stand_ins, sizes = by_wave(tiles), by_wave(stand_ins), by_wave(sizes)
    work = [sizes, *(_distinct(tiles, sizes, [d in own for d in dims], n) for own, n in shared)]
    if queries and queries.stand_ins:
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


def _numbered(deal: Deal, counts: Mapping[str, int]) -> Integers:
    """The tiles in the order of their numbers, by [number, half of a pair, dimension]."""
    dims, pair = list(counts), deal.halves.dim if deal.halves else ""
    shape = [-(-count // 2) if dim == pair else count for dim, count in counts.items()]
    tiles = np.indices(shape[::-1], np.int64).reshape(len(dims), prod(shape))[::-1].T
    if bands := [tiles[:, dims.index(dim)] // n for dim, n in deal.band.items() if dim in dims]:
        tiles = tiles[np.lexsort(bands)]
    if not pair:
        return tiles[:, None]
    heavy, axis = tiles.copy(), dims.index(pair)
    heavy[:, axis] = counts[pair] - 1 - tiles[:, axis]
    heavy[heavy[:, axis] == tiles[:, axis]] = -1
    return np.stack([tiles, heavy], 1)


def _distinct(tiles: Integers, sizes: Integers, axes: list[bool], slots: int) -> Integers:
    """For each run of `slots` slots, the sizes of its distinct tiles along `axes`, as numbers."""
    shape = (*tiles.shape[:2], -1, slots)
    names, kinds = (_as_numbers(array[..., axes]).reshape(shape) for array in (tiles + 1, sizes))
    order = np.argsort(names)
    names, kinds = (np.take_along_axis(array, order, -1) for array in (names, kinds))
    kinds[..., 1:] *= names[..., 1:] != names[..., :-1]
    return np.sort(kinds)


def _as_numbers(array: Integers) -> Integers:
    """One number for each distinct vector along the last axis."""
    numbers = np.zeros(array.shape[:-1], np.int64)
    for column in np.moveaxis(array, -1, 0):
        numbers = numbers * (column.max() + 1) + column
    return numbers
