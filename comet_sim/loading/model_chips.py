"""How a model's values lie over the chips, and the collectives that take them to another split."""

from collections.abc import Mapping
from typing import NamedTuple

from comet_sim.plan.model import Layout
from comet_sim.spec.scenario import Exchange, Node


class Spread(NamedTuple):
    """How one value is divided among the first `chips` chips, which may hold copies."""

    # Each cut as (blocks, parts): in row-major order the value is so many equal blocks, and every
    # block is cut into so many parts. Rows over 4 chips are (1, 4), and columns are (rows, 4).
    cuts: tuple[tuple[int, int], ...]
    chips: int
    # What each part also needs of its neighbours, as a share of its size: a convolution's halo.
    halo: float = 0

    @property
    def parts(self) -> int:
        count = 1
        for _, parts in self.cuts:
            count *= parts
        return count

    def serves(self, other: "Spread") -> bool:
        """Whether the chips can be numbered so that each has its part of `other` already."""
        finer = dict(other.cuts)
        within = all(finer.get(blocks, 1) % parts == 0 for blocks, parts in self.cuts)
        return within and self.chips >= other.chips


def spread_of(
    layout: Layout, tensor: str, blocks: Mapping[str, int], sizes: Mapping[str, int]
) -> Spread:
    """How an operation has a tensor. `blocks` has, by dimension, the elements of the outer ones."""
    view, cells = layout.operation.tensors[tensor], layout.cells[0]
    parts = {dim: len({cell.offsets.get(dim, 0) for cell in cells}) for dim in view.dims}
    cuts: list[tuple[int, int]] = []
    for outer, count in sorted((blocks.get(dim, 1), n) for dim, n in parts.items() if n > 1):
        # Cutting a batch of 2 in two, and then its rows in two, is one cut into four.
        if cuts and cuts[-1][0] * cuts[-1][1] == outer:
            cuts[-1] = cuts[-1][0], cuts[-1][1] * count
        else:
            cuts.append((outer, count))
    share = {dim: -(-sizes[dim] // parts[dim]) for dim in view.dims}
    once = view.density(sizes, sizes)
    overlap = view.density(share, sizes) / once if once else 1
    return Spread(tuple(cuts), len(cells), float(overlap - 1))


def exchange(root: str, held: Spread, wanted: Spread, size_bytes: int) -> Exchange | None:
    """The collective among the chips' root memories that turns one spread into another."""
    count = max(held.chips, wanted.chips)
    nodes = tuple(Node(root, chip) for chip in range(count))
    part_bytes = -(-size_bytes // wanted.parts)
    if held.serves(wanted):
        # Only a halo may be missing. Half of it comes from the chip on either side.
        side_bytes = int(part_bytes * wanted.halo * wanted.parts / max(2 * wanted.parts - 2, 1))
        if not side_bytes or held.cuts != wanted.cuts:
            return None
        pairs = (tuple(side_bytes * (abs(a - b) == 1) for b in range(count)) for a in range(count))
        return Exchange("alltoall", nodes, 0, pair_bytes=tuple(pairs))
    if not held.cuts:
        return Exchange("scatter" if wanted.cuts else "broadcast", nodes, size_bytes)
    if not wanted.cuts:
        return Exchange("allgather" if wanted.chips > 1 else "gather", nodes, size_bytes)
    return Exchange("alltoall", nodes, max(part_bytes, -(-size_bytes // held.parts)))


def following(
    held: Spread, blocks: Mapping[str, int], sizes: Mapping[str, int]
) -> dict[str, int] | None:
    """The split of a problem's dimensions that reads a tensor where it lies, if there is one."""
    dim_at = {outer: dim for dim, outer in blocks.items() if sizes[dim] > 1}
    split = {}
    for outer, parts in held.cuts:
        while parts > 1:
            if (dim := dim_at.get(outer)) is None:
                return None
            # A dimension with fewer elements than parts leaves the rest to the next.
            split[dim] = min(parts, sizes[dim])
            if parts % split[dim]:
                return None
            outer, parts = outer * split[dim], parts // split[dim]
    return split
