"""How many tiles each statement of a plan moves, and how long its leaves take, in closed form.

The simulator arrives at the same numbers by running every task. Both start from the same plan, with
its rules for partial sums, and from the same costs and bandwidths in `machine`. The multicast rule
and a leaf's traffic and time are written here a second time on purpose, so that tests can hold
`lowering` against them.
"""

from collections.abc import Iterator
from functools import cache
from math import prod
from typing import NamedTuple

from comet_sim.machine.combining import Combiner, can_fetch, combiner
from comet_sim.machine.leaf import block_cost, new_output_tiles
from comet_sim.machine.ports import stream_bytes_per_cycle
from comet_sim.plan.model import Plan, Position, Statement, TemporalLoop, TileBuffer
from comet_sim.plan.parts import combining, fresh_loops, tile_elements
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Tile

# (memory level, whether it is written)
Port = tuple[str, bool]


class Flow(NamedTuple):
    """Transfers of `Statement.tile_bits` each, between some children and their parent."""

    children: tuple[Position, ...]
    times: int


class ComputeCounts(NamedTuple):
    """All that a leaf does on one unit."""

    # How long it holds the unit, and the part of that in which the unit does arithmetic.
    held_cycles: float
    active_cycles: float
    streamed_bits: dict[Port, int]


def flows(hardware: Hardware, stmt: Statement) -> Iterator[Flow]:
    """The transfers of a fill, drain or readback. A multicast is one flow with several children."""
    layout, dims = stmt.layout, stmt.writes.dims
    link = hardware.connections.get((stmt.reads[0].level, stmt.writes.level))
    multicast = stmt.kind == "fill" and link and (link.broadcast_support or link.crossbar)
    alike: dict[object, list[int]] = {}
    for cell in layout.cells[stmt.level_depth]:
        tile = tuple(cell.offsets.get(dim, 0) for dim in dims)
        alike.setdefault(tile if multicast else cell.child, []).append(cell.child)
    runs = cache(stmt.runs)
    for parent, _ in layout.instances(stmt.level_depth - 1, ()):
        for numbers in alike.values():
            children = tuple((*parent, number) for number in numbers)
            times = runs(())
            if stmt.kind == "readback":
                times -= runs(Plan.readback_loops(stmt, layout, children[0]))
            if times:
                yield Flow(children, times)


def joins(hardware: Hardware, stmt: Statement) -> Iterator[tuple[Position, int, Combiner]]:
    """For a drain, each child whose tile is combined with the parent's, how often, and the cost."""
    if stmt.kind != "drain" or not (operation := combining(stmt)):
        return
    each = combiner(hardware, stmt.writes.level, operation, tile_elements(stmt))
    runs = cache(stmt.runs)
    for child, _ in stmt.layout.instances(stmt.level_depth, ()):
        fresh = fresh_loops(stmt, child)
        if times := runs(()) - (0 if fresh is None else runs(fresh)):
            yield child, times, each


def fetches(hardware: Hardware, stmt: Statement) -> Iterator[Flow]:
    """The transfers that bring a drain's children the running sum, to combine their parts with."""
    if stmt.kind == "drain" and can_fetch(hardware, stmt.writes.level, stmt.reads[0].level):
        for child, times, _ in joins(hardware, stmt):
            yield Flow((child,), times)


def works(hardware: Hardware, stmt: Statement) -> Iterator[tuple[Position, ComputeCounts]]:
    """The totals of a computation on each unit that takes part, with the unit's position."""
    cold, warm = (_one_task(hardware, stmt, is_warm) for is_warm in (False, True))

    @cache
    def total(warm_loops: tuple[TemporalLoop, ...]) -> ComputeCounts:
        colds = stmt.runs(warm_loops)
        warms = stmt.runs() - colds
        return ComputeCounts(
            colds * cold.held_cycles + warms * warm.held_cycles,
            (colds + warms) * cold.active_cycles,
            {
                port: colds * cold.streamed_bits[port] + warms * bits
                for port, bits in warm.streamed_bits.items()
            },
        )

    sums = bool(stmt.layout.operation.reduced_dims)
    for position, _ in stmt.layout.instances(stmt.level_depth, ()):
        yield position, total(Plan.warm_loops(stmt.writes, stmt.layout, position) if sums else ())


def _one_task(hardware: Hardware, stmt: Statement, warm: bool) -> ComputeCounts:
    """The counts of one task. If `warm`, the output holds a partial sum that is read first."""
    leaf, layout, output = stmt.node, stmt.layout, stmt.writes
    assert isinstance(leaf, Tile)
    assert leaf.step is not None
    unit = leaf.entries[0].child
    factors = {d: n for d, n in layout.factors[-1].items() if n > 1 and d in layout.operation.dims}
    inner_first = [dim for dim in dict.fromkeys((*leaf.permutation, *factors)) if dim in factors]

    def changes(buffer: TileBuffer) -> int:
        """A tile changes with the innermost loop on one of its dimensions, and all outside it."""
        inmost = next((i for i, dim in enumerate(inner_first) if dim in buffer.dims), len(factors))
        return prod(factors[dim] for dim in inner_first[inmost:])

    new_outputs = 0 if warm else prod(factors.get(dim, 1) for dim in output.dims)
    # (buffer, written, tiles, how many of them move while the unit can do nothing else)
    streams = [(buffer, False, changes(buffer), 1) for buffer in dict.fromkeys(stmt.reads)]
    streams.append((output, False, changes(output) - new_outputs, int(warm)))
    streams.append((output, True, changes(output), 1))
    bits = {(buffer.level, written): 0 for buffer, written, _, _ in streams}
    at_the_ends = bits.copy()
    for buffer, written, tiles, exposed in streams:
        size = stmt.dtype(buffer.tensor).size_bits(prod(layout.block[dim] for dim in buffer.dims))
        bits[buffer.level, written] += tiles * size
        at_the_ends[buffer.level, written] += exposed * size

    def cycles(port: Port, size: int) -> float:
        return size and size / 8 / stream_bytes_per_cycle(hardware, port[0], unit, port[1])

    active, _ = block_cost(hardware.unit(unit), leaf.step, layout.operation, layout.block, factors)
    held = max(active, *(cycles(port, bits[port] - at_the_ends[port]) for port in bits))
    begun = new_output_tiles(hardware.unit(unit), layout.operation, stmt.extents, warm=warm)
    held += hardware.unit(unit).overhead_cycles(begun)
    for written in (False, True):
        held += max(cycles(port, size) for port, size in at_the_ends.items() if port[1] == written)
    return ComputeCounts(held, active, bits)
