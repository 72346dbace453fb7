"""Which child of a spatial tile takes which share of the work."""

from collections.abc import Mapping
from itertools import product
from math import prod

from comet_sim.errors import InputError
from comet_sim.plan.factors import Factors, combined
from comet_sim.plan.model import TileNode
from comet_sim.spec.hardware import CHIPS, Hardware

# Each child in use, with its index in each dimension that is spread, and its slot in a deal.
Assignments = list[tuple[int, dict[str, int], int]]


class Placer:
    """Assigns shares of the work to the children of one workload's spatial tiles.

    The same factors always get the same children, so that a result left in a buffer is where the
    next operation looks for it.
    """

    def __init__(
        self,
        hardware: Hardware,
        clusters: tuple[int, ...],
        factors: Mapping[TileNode, Mapping[str, Factors]],
    ) -> None:
        """`factors` are those of every operation at every tile."""
        self.factors = factors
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
        if tile_node.tile.instances > 1:
            return self._dealt(tile_node, factors, levels)
        self._check(tile_node, operation, total, levels)
        key = (tile_node.level_depth, frozenset(total.items()))
        if key not in self.known:
            self.known[key] = self._arrange(tile_node, factors)
        return self.known[key]

    def _dealt(self, tile_node: TileNode, factors: Factors, levels: set[str]) -> Assignments:
        """Each slot gets consecutive children: as many as the widest of the operations needs."""
        totals = {name: combined(own) for name, own in self.factors[tile_node].items()}
        widest = max(totals, key=lambda name: prod(totals[name].values()))
        slots, width = tile_node.tile.instances, prod(totals[widest].values())
        self._check(tile_node, widest, {**totals[widest], "instances": slots}, levels)
        confined = tile_node.level_depth == 1 and self.clusters
        children = self.clusters if confined else range(slots * width)
        shares = _shares(factors)
        return [
            (children[slot * width + index], share, slot)
            for slot in range(slots)
            for index, share in enumerate(shares)
        ]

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
        shares = _shares(factors)
        if tile_node.level_depth == 1 and self.clusters:
            return [(child, share, 0) for child, share in zip(self.clusters, shares, strict=False)]
        link = self.hardware.uplink(tile_node.tile.entries[0].child)
        width = prod(factors[0].values())
        if link and not link.count and width <= link.mesh_x and len(shares) <= width * link.mesh_y:
            return [(i // width * link.mesh_x + i % width, s, 0) for i, s in enumerate(shares)]
        return [(child, share, 0) for child, share in enumerate(shares)]


def _shares(factors: Factors) -> list[dict[str, int]]:
    """Each share's index in each dimension. The first axis varies fastest."""
    axes = [(dim, factor) for string in factors for dim, factor in sorted(string.items())]
    shares = []
    for indices in product(*(range(factor) for _, factor in reversed(axes))):
        share: dict[str, int] = {}
        for (dim, factor), index in zip(reversed(axes), indices, strict=True):
            share[dim] = share.get(dim, 0) * factor + index
        shares.append(share)
    return shares
