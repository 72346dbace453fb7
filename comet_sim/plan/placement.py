"""Which child of a spatial tile takes which share of the work."""

from itertools import product
from math import prod

from comet_sim.errors import InputError
from comet_sim.plan.factors import Factors, combined
from comet_sim.plan.model import TileNode
from comet_sim.spec.hardware import CHIPS, Hardware

# Each child in use, with its index in each dimension that is spread.
Assignments = list[tuple[int, dict[str, int]]]


class Placer:
    """Assigns shares of the work to the children of one workload's spatial tiles.

    The same factors always get the same children, so that a result left in a buffer is where the
    next operation looks for it.
    """

    def __init__(self, hardware: Hardware, clusters: tuple[int, ...]) -> None:
        self.hardware = hardware
        self.clusters = clusters
        self.known: dict[tuple[int, frozenset[tuple[str, int]]], Assignments] = {}

    def assign(
        self, tile_node: TileNode, operation: str, factors: Factors, levels: set[str]
    ) -> Assignments:
        """The children that an operation uses under a spatial tile, with their shares.

        `levels` are the levels that the operation uses; each must have enough instances.
        """
        total = combined(factors)
        self._check(tile_node, operation, total, levels)
        key = (tile_node.level_depth, frozenset(total.items()))
        if key not in self.known:
            self.known[key] = self._arrange(tile_node, factors)
        return self.known[key]

    def _check(
        self, tile_node: TileNode, operation: str, total: dict[str, int], levels: set[str]
    ) -> None:
        fanouts = self.hardware.fanouts
        room, level = min(
            (fanouts[level][tile_node.level_depth], level)
            for level in levels | {entry.child for entry in tile_node.tile.entries[:1]}
            if self.hardware.depth(level) >= tile_node.level_depth
        )
        while self.hardware.depth(level) > tile_node.level_depth:
            level = self.hardware.levels[level].parent or level
        where = f"each {self.hardware.levels[level].parent} has {room} {level}"
        if tile_node.level_depth == 0:
            where = f"the machine has {room} {CHIPS}"
        elif tile_node.level_depth == 1 and self.clusters:
            room, where = len(self.clusters), f"the workload has {len(self.clusters)} {level}"
        if prod(total.values()) > room:
            spread = " x ".join(f"{dim}={factor}" for dim, factor in total.items())
            raise InputError(
                f"{operation} is spread over {prod(total.values())} instances ({spread}), "
                f"but {where}",
                tile_node.tile.place,
                "Lower these spatial factors and raise the temporal ones, or use a larger mesh.",
            )

    def _arrange(self, tile_node: TileNode, factors: Factors) -> Assignments:
        """A block of the mesh where the X and Y factors fit it; otherwise the first children."""
        axes = [(dim, factor) for string in factors for dim, factor in sorted(string.items())]
        shares = []
        # The first axis varies fastest, both among the children and in the work.
        for indices in product(*(range(factor) for _, factor in reversed(axes))):
            share: dict[str, int] = {}
            for (dim, factor), index in zip(reversed(axes), indices, strict=True):
                share[dim] = share.get(dim, 0) * factor + index
            shares.append(share)
        if tile_node.level_depth == 1 and self.clusters:
            return list(zip(self.clusters, shares, strict=False))
        link = self.hardware.uplink(tile_node.tile.entries[0].child)
        width = prod(factors[0].values())
        if link and not link.count and width <= link.mesh_x and len(shares) <= width * link.mesh_y:
            return [(i // width * link.mesh_x + i % width, s) for i, s in enumerate(shares)]
        return list(enumerate(shares))
