"""A leaf loop as one task: first fill, the longer of computing and streaming, last drain."""

from math import prod
from typing import NamedTuple

from comet_sim.machine.leaf import OperandStream, block_cost, leaf_cycles, new_output_tiles
from comet_sim.plan.model import Statement, TileBuffer
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Tile


class LeafTraffic(NamedTuple):
    """The tiles of one tensor that go one way between a buffer and the unit."""

    buffer: TileBuffer
    written: bool
    tile_bits: int
    tiles: int
    # Whether one of them moves before the first step or after the last, and so cannot overlap.
    exposed: bool = True


class LeafCost(NamedTuple):
    cycles: float
    active_cycles: float
    # What the unit's energy is priced by.
    priced_count: int
    traffic: tuple[LeafTraffic, ...]


def leaf_cost(hardware: Hardware, stmt: Statement, *, warm: bool) -> LeafCost:
    """`warm` means that the output buffer holds a partial result already."""
    leaf, layout = stmt.node, stmt.layout
    assert isinstance(leaf, Tile)
    assert leaf.step is not None
    unit_level, operation = leaf.entries[0].child, layout.operation
    factors = {d: f for d, f in layout.factors[-1].items() if d in operation.dims}
    steps = prod(factors.values())
    unit = hardware.unit(unit_level)
    active_cycles, count = block_cost(unit, leaf.step, operation, layout.block, factors)
    order = [d for d in dict.fromkeys((*leaf.permutation, *factors)) if d in factors]

    def moved(buffer: TileBuffer, written: bool) -> LeafTraffic:
        tiles = steps
        for dim in order:
            if dim in buffer.dims:
                break
            tiles //= factors[dim]
        elements = prod(layout.block[dim] for dim in buffer.dims)
        return LeafTraffic(buffer, written, stmt.dtype(buffer.tensor).size_bits(elements), tiles)

    traffic = [moved(buffer, False) for buffer in dict.fromkeys(stmt.reads)]
    output = moved(stmt.writes, True)
    distinct = prod(factor for dim, factor in factors.items() if dim in stmt.writes.dims)
    revisits = output.tiles - (0 if warm else distinct)
    if revisits:
        traffic.append(output._replace(written=False, tiles=revisits, exposed=warm))
    traffic.append(output)
    streams = [
        OperandStream(t.buffer.level, t.written, t.tile_bits, t.tiles, t.exposed) for t in traffic
    ]
    begun = new_output_tiles(unit, operation, stmt.extents, warm=warm)
    cycles = leaf_cycles(hardware, unit_level, streams, active_cycles, output_tiles=begun)
    return LeafCost(cycles, active_cycles, count, tuple(traffic))
