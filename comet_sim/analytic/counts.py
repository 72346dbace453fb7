"""How many tiles each statement of a plan moves, and how long its leaves take, in closed form.

The simulator arrives at the same numbers by running every task. Both start from the same plan, with
its rules for partial sums, and from the same costs and bandwidths in `machine`. The multicast rule
and a leaf's traffic and time are written here a second time on purpose, so that tests can hold
`lowering` against them.
"""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from math import ceil, prod
from typing import NamedTuple

from comet_sim.machine.combining import Combiner, can_fetch, combiner
from comet_sim.machine.leaf import new_output_tiles, tiles_in_launch
from comet_sim.machine.ports import stream_bytes_per_cycle
from comet_sim.plan.leaves import leaf_arithmetic
from comet_sim.plan.model import Extents, Participant, Plan, Position, Statement, TileBuffer
from comet_sim.plan.parts import combining, fresh_loops
from comet_sim.plan.tiling import Size, Tiling
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Tile

# (memory level, whether it is written)
Port = tuple[str, bool]


class Flow(NamedTuple):
    """Transfers of one size, between some children and their parent."""

    children: tuple[Position, ...]
    times: int
    bits: int


class ComputeCounts(NamedTuple):
    """All that a leaf does on one unit."""

    # How long it holds the unit, and the part of that in which the unit does arithmetic.
    held_cycles: float
    active_cycles: float
    streamed_bits: dict[Port, int]
    # What the unit's energy is priced by.
    priced_count: int


def flows(tiling: Tiling, stmt: Statement) -> Iterator[Flow]:
    """The transfers of a fill, drain or readback. A multicast is one flow with several children."""
    layout, dims = stmt.layout, stmt.writes.dims
    assert isinstance(stmt.node, Tile)
    link = tiling.hardware.connections.get((stmt.reads[0].level, stmt.writes.level))
    multicast = stmt.kind == "fill" and link and (link.broadcast_support or link.crossbar)
    alike: dict[object, list[int]] = {}
    for cell in layout.cells[stmt.level_depth]:
        tile = (cell.slot, *(cell.offsets.get(dim, 0) for dim in dims))
        alike.setdefault(tile if multicast and stmt.node.multicast else cell.child, []).append(
            cell.child
        )
    for parent, _ in layout.instances(stmt.level_depth - 1, ()):
        for numbers in alike.values():
            children = tuple((*parent, number) for number in numbers)
            for runs in tiling.nests(stmt.loops, children[0]):
                times = tiling.times(stmt, runs)
                if stmt.kind == "readback":
                    times -= tiling.times(
                        stmt, runs, Plan.readback_loops(stmt, layout, children[0])
                    )
                busy = tuple(child for child in children if tiling.tiles(stmt, runs, child))
                if times and busy:
                    boxes = tiling.tiles(stmt, runs, busy[0])
                    yield Flow(busy, times, stmt.bits(box.size for box in boxes))


def joins(tiling: Tiling, stmt: Statement) -> Iterator[tuple[Flow, Combiner]]:
    """The tiles of a drain that are combined with the parent's, each with the cost of that."""
    if stmt.kind != "drain" or not (operation := combining(stmt)):
        return
    cost = cache(lambda elements: combiner(tiling.hardware, stmt.writes.level, operation, elements))
    for child, _ in stmt.layout.instances(stmt.level_depth, ()):
        tasks = tiling.tasks(stmt, child)
        if (fresh := fresh_loops(stmt, child)) is not None:
            tasks -= tiling.tasks(stmt, child, fresh)
        for sizes, times in tasks.items():
            yield Flow((child,), times, stmt.bits(sizes)), cost(sum(map(prod, sizes)))


def fetches(tiling: Tiling, stmt: Statement) -> Iterator[Flow]:
    """The transfers that bring a drain's children the running sum, to combine their parts with."""
    if stmt.kind == "drain" and can_fetch(tiling.hardware, stmt.writes.level, stmt.reads[0].level):
        yield from (flow for flow, _ in joins(tiling, stmt))


def exchanges(tiling: Tiling, stmt: Statement) -> Iterator[tuple[tuple[Participant, ...], int]]:
    """Each group of a collective, with each size of tiles that it has, and how often it runs so."""
    for group in stmt.groups:
        for runs in tiling.nests(stmt.loops, group[0].position):
            if (times := tiling.times(stmt, runs)) and (sized := tiling.members(stmt, runs, group)):
                yield sized, times


def works(tiling: Tiling, stmt: Statement) -> Iterator[tuple[Position, ComputeCounts]]:
    """The totals of a computation on each unit that takes part, with the unit's position."""
    assert isinstance(stmt.node, Tile)
    unit = tiling.hardware.unit(stmt.node.entries[0].child)
    in_launch = tiles_in_launch(tiling.hardware, unit) * unit.output_tile_cycles

    @cache
    def one(size: Size, warm: bool, begins: bool) -> ComputeCounts:
        tile = dict(zip(stmt.dims, size, strict=True))
        return _one_task(tiling.hardware, stmt, tile, warm, begins)

    @cache
    def total(tasks: tuple[tuple[Size, bool, bool, int], ...]) -> ComputeCounts:
        held, active, count = 0.0, 0.0, 0
        bits: Counter[Port] = Counter()
        for size, warm, begins, times in tasks:
            each = one(size, warm, begins)
            held += times * each.held_cycles
            active += times * each.active_cycles
            count += times * each.priced_count
            bits.update({port: times * own for port, own in each.streamed_bits.items()})
        # The unit's first task, if it has any, begins a tile that the launch has paid for.
        return ComputeCounts(max(0, held - in_launch), active, dict(bits), count)

    sums = bool(stmt.layout.operation.reduced_dims)
    for position, _ in stmt.layout.instances(stmt.level_depth, ()):
        warm_loops = Plan.warm_loops(stmt.writes, stmt.layout, position) if sums else ()
        every, cold = (tiling.tasks(stmt, position, first) for first in ((), warm_loops))
        new = tiling.tasks(stmt, position, (*warm_loops, *stmt.feeding)) if stmt.feeding else cold
        tasks = [(sizes[0], False, True, times) for sizes, times in new.items()]
        tasks += [(sizes[0], False, False, times) for sizes, times in (cold - new).items()]
        tasks += [(sizes[0], True, False, times - cold[sizes]) for sizes, times in every.items()]
        yield position, total(tuple(tasks))


def _one_task(
    hardware: Hardware, stmt: Statement, tile: Extents, warm: bool, begins: bool
) -> ComputeCounts:
    """The counts of one task. If `warm`, the output holds a partial sum that is read first.

    `begins` says whether it starts on a new tile of the kernel's result.
    """
    leaf, layout, output = stmt.node, stmt.layout, stmt.writes
    assert isinstance(leaf, Tile)
    assert leaf.step is not None
    unit = leaf.entries[0].child
    block = {dim: min(extent, tile[dim]) for dim, extent in layout.block.items()}
    # How many blocks the tile holds along each dimension that takes more than one step.
    factors = {
        d: Fraction(tile[d], block[d])
        for d in layout.factors[-1]
        if tile.get(d, 0) > block.get(d, 0)
    }
    inner_first = [dim for dim in dict.fromkeys((*leaf.permutation, *factors)) if dim in factors]

    def changes(buffer: TileBuffer) -> Fraction | int:
        """A tile changes with the innermost loop on one of its dimensions, and all outside it."""
        inmost = next((i for i, dim in enumerate(inner_first) if dim in buffer.dims), len(factors))
        return prod(
            factors[d] if d in buffer.dims else ceil(factors[d]) for d in inner_first[inmost:]
        )

    new_outputs = 0 if warm else prod(factors.get(dim, 1) for dim in output.dims)
    # (buffer, written, tiles, how many of them move while the unit can do nothing else)
    streams = [(buffer, False, changes(buffer), 1) for buffer in dict.fromkeys(stmt.reads)]
    streams.append((output, False, changes(output) - new_outputs, int(warm)))
    streams.append((output, True, changes(output), 1))
    bits = {(buffer.level, written): 0 for buffer, written, _, _ in streams}
    at_the_ends = bits.copy()
    for buffer, written, tiles, exposed in streams:
        size = stmt.dtype(buffer.tensor).size_bits(prod(block[dim] for dim in buffer.dims))
        bits[buffer.level, written] += ceil(tiles * size)
        at_the_ends[buffer.level, written] += exposed * size

    def cycles(port: Port, size: int) -> float:
        return size and size / 8 / stream_bytes_per_cycle(hardware, port[0], unit, port[1])

    active, count = leaf_arithmetic(hardware, stmt, tile)
    held = max(active, *(cycles(port, bits[port] - at_the_ends[port]) for port in bits))
    begun = new_output_tiles(hardware.unit(unit), layout.operation, tile, warm=not begins)
    held += hardware.unit(unit).overhead_cycles(begun)
    for written in (False, True):
        held += max(cycles(port, size) for port, size in at_the_ends.items() if port[1] == written)
    return ComputeCounts(held, active, bits, count)
