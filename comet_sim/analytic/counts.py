"""How many tiles each site of a plan moves, in closed form.

The simulator arrives at the same numbers by running every task, and shares no code with this.
"""

from collections.abc import Iterator
from functools import cache
from math import prod
from typing import NamedTuple

from comet_sim.machine.combining import Combiner, can_fetch, combiner
from comet_sim.machine.ports import stream_bytes_per_cycle
from comet_sim.machine.units import block_cost
from comet_sim.plan.model import Buffer, Loop, Plan, Position, Site
from comet_sim.plan.parts import combining, fresh_loops, tile_elements
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Tile

# (memory level, whether it is written)
Port = tuple[str, bool]


class Flow(NamedTuple):
    """Transfers of `Site.tile_bits` each, between some children and their parent."""

    children: tuple[Position, ...]
    times: int


class Work(NamedTuple):
    """All that a leaf does on one unit."""

    # How long it holds the unit, and the part of that in which the unit does arithmetic.
    held_cycles: float
    active_cycles: float
    streamed_bits: dict[Port, int]


def flows(hardware: Hardware, site: Site) -> Iterator[Flow]:
    """Of a fill, a drain or a readback."""
    layout, dims = site.layout, site.writes.dims
    link = hardware.connections.get((site.reads[0].level, site.writes.level))
    multicast = site.kind == "fill" and link and (link.broadcast_support or link.crossbar)
    alike: dict[object, list[int]] = {}
    for cell in layout.cells[site.slot]:
        tile = tuple(cell.offsets.get(dim, 0) for dim in dims)
        alike.setdefault(tile if multicast else cell.child, []).append(cell.child)
    runs = cache(site.runs)
    for parent, _ in layout.instances(site.slot - 1, ()):
        for numbers in alike.values():
            children = tuple((*parent, number) for number in numbers)
            times = runs(())
            if site.kind == "readback":
                times -= runs(Plan.readback_loops(site, layout, children[0]))
            if times:
                yield Flow(children, times)


def joins(hardware: Hardware, site: Site) -> Iterator[tuple[Position, int, Combiner]]:
    """Of a drain: how often each child's tile is joined to a part that its parent has already."""
    if site.kind != "drain" or not (operation := combining(site)):
        return
    each = combiner(hardware, site.writes.level, operation, tile_elements(site))
    runs = cache(site.runs)
    for child, _ in site.layout.instances(site.slot, ()):
        fresh = fresh_loops(site, child)
        if times := runs(()) - (0 if fresh is None else runs(fresh)):
            yield child, times, each


def fetches(hardware: Hardware, site: Site) -> Iterator[Flow]:
    """Of a drain: the running sums that go the other way, for children to join their parts to."""
    if site.kind == "drain" and can_fetch(hardware, site.writes.level, site.reads[0].level):
        for child, times, _ in joins(hardware, site):
            yield Flow((child,), times)


def works(hardware: Hardware, site: Site) -> Iterator[tuple[Position, Work]]:
    """Of a leaf, on each unit that takes part."""
    cold, warm = (_one_task(hardware, site, is_warm) for is_warm in (False, True))

    @cache
    def total(warm_loops: tuple[Loop, ...]) -> Work:
        colds = site.runs(warm_loops)
        warms = site.runs() - colds
        return Work(
            colds * cold.held_cycles + warms * warm.held_cycles,
            (colds + warms) * cold.active_cycles,
            {
                port: colds * cold.streamed_bits[port] + warms * bits
                for port, bits in warm.streamed_bits.items()
            },
        )

    sums = bool(site.layout.operation.reduced_dims)
    for position, _ in site.layout.instances(site.slot, ()):
        yield position, total(Plan.warm_loops(site.writes, site.layout, position) if sums else ())


def _one_task(hardware: Hardware, site: Site, warm: bool) -> Work:
    """`warm` says that the output already holds a partial sum, which has to be read first."""
    leaf, layout, output = site.node, site.layout, site.writes
    assert isinstance(leaf, Tile)
    assert leaf.step is not None
    unit = leaf.entries[0].child
    factors = {d: n for d, n in layout.factors[-1].items() if n > 1 and d in layout.operation.dims}
    inner_first = [dim for dim in dict.fromkeys((*leaf.permutation, *factors)) if dim in factors]

    def changes(buffer: Buffer) -> int:
        """A tile changes with the innermost loop on one of its dimensions, and all outside it."""
        inmost = next((i for i, dim in enumerate(inner_first) if dim in buffer.dims), len(factors))
        return prod(factors[dim] for dim in inner_first[inmost:])

    new_outputs = 0 if warm else prod(factors.get(dim, 1) for dim in output.dims)
    # (buffer, written, tiles, how many of them move while the unit can do nothing else)
    streams = [(buffer, False, changes(buffer), 1) for buffer in dict.fromkeys(site.reads)]
    streams.append((output, False, changes(output) - new_outputs, int(warm)))
    streams.append((output, True, changes(output), 1))
    bits = {(buffer.level, written): 0 for buffer, written, _, _ in streams}
    at_the_ends = bits.copy()
    for buffer, written, tiles, exposed in streams:
        size = prod(layout.block[dim] for dim in buffer.dims) * site.precision_bits(buffer.tensor)
        bits[buffer.level, written] += tiles * size
        at_the_ends[buffer.level, written] += exposed * size

    def cycles(port: Port, size: int) -> float:
        return size and size / 8 / stream_bytes_per_cycle(hardware, port[0], unit, port[1])

    step_cycles, _ = block_cost(hardware.unit(unit), leaf.step, layout.operation, layout.block)
    active = prod(factors.values()) * step_cycles
    held = max(active, *(cycles(port, bits[port] - at_the_ends[port]) for port in bits))
    for written in (False, True):
        held += max(cycles(port, size) for port, size in at_the_ends.items() if port[1] == written)
    return Work(held, active, bits)
