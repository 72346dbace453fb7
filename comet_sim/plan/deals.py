"""Dealing: tiles that are numbered over several dimensions, and handed to instances in waves."""

from collections.abc import Sequence
from math import prod

from comet_sim.errors import InputError
from comet_sim.plan.model import Deal, Extents, TemporalLoop, TileNode
from comet_sim.plan.tree import leaf_paths
from comet_sim.spec.problem import Operation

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
