"""A leaf loop as one task: first fill, the longer of computing and streaming, last drain."""

from fractions import Fraction
from itertools import dropwhile
from math import ceil, prod
from typing import NamedTuple

from comet_sim.machine.leaf import OperandStream, leaf_cycles, new_output_tiles
from comet_sim.plan.leaves import leaf_arithmetic
from comet_sim.plan.model import Extents, Statement, TileBuffer
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Tile


class LeafTraffic(NamedTuple):
    """The tiles of one tensor that go one way between a buffer and the unit."""

    buffer: TileBuffer
    written: bool
    tile_bits: int
    # An edge tile counts as its share of a whole one.
    tiles: Fraction
    # Whether one of them moves before the first step or after the last, and so cannot overlap.
    exposed: bool = True

    @property
    def bits(self) -> int:
        return ceil(self.tile_bits * self.tiles)


class LeafCost(NamedTuple):
    cycles: float
    # Arithmetic and the unit's fixed costs. For the rest of `cycles` it waits for operands.
    active_cycles: float
    # What the unit's energy is priced by.
    priced_count: int
    traffic: tuple[LeafTraffic, ...]


def leaf_cost(
    hardware: Hardware, stmt: Statement, size: Extents, *, warm: bool, continues: bool, paid: int
) -> LeafCost:
    """The cost on a tile of `size`. If `warm`, the output buffer holds a partial result already.

    With `continues`, the task works toward a tile of the kernel's result that is already begun.
    The launch has `paid` for so many of the output tiles that it begins.
    """
    leaf, layout = stmt.node, stmt.layout
    assert isinstance(leaf, Tile)
    assert leaf.step is not None
    unit_level, operation = leaf.entries[0].child, layout.operation
    factors = {d: -(-size[d] // layout.block[d]) for d in layout.factors[-1] if d in size}
    block = {dim: min(extent, size[dim]) for dim, extent in layout.block.items()}
    unit = hardware.unit(unit_level)
    active_cycles, count = leaf_arithmetic(hardware, stmt, size)
    order = [d for d in dict.fromkeys((*leaf.permutation, *factors)) if factors.get(d, 1) > 1]

    def distinct(buffer: TileBuffer) -> Fraction:
        return Fraction(*(prod(extents[dim] for dim in buffer.dims) for extents in (size, block)))

    def moved(buffer: TileBuffer, written: bool) -> LeafTraffic:
        outer = dropwhile(lambda dim: dim not in buffer.dims, order)
        passes = prod(factors[dim] for dim in outer if dim not in buffer.dims)
        tile_bits = stmt.dtype(buffer.tensor).size_bits(prod(block[dim] for dim in buffer.dims))
        return LeafTraffic(buffer, written, tile_bits, passes * distinct(buffer))

    traffic = [moved(buffer, False) for buffer in dict.fromkeys(stmt.reads)]
    output = moved(stmt.writes, True)
    revisits = output.tiles - (0 if warm else distinct(stmt.writes))
    if revisits:
        traffic.append(output._replace(written=False, tiles=revisits, exposed=warm))
    traffic.append(output)
    streams = [
        OperandStream(t.buffer.level, t.written, t.tile_bits, float(t.tiles), t.exposed)
        for t in traffic
    ]
    begun = new_output_tiles(unit, operation, size, warm=warm or continues) - paid
    cycles = leaf_cycles(hardware, unit_level, streams, active_cycles, output_tiles=begun)
    return LeafCost(cycles, active_cycles + unit.overhead_cycles(begun), count, tuple(traffic))
