"""The actors of a leaf: one on each compute unit that takes part."""

from functools import cache
from math import prod

from comet_sim.lowering.mapping.leaf import leaf_cost
from comet_sim.lowering.mapping.model import Actor, Context, loop_steps
from comet_sim.machine.units import multiplies
from comet_sim.plan.lanes import reach
from comet_sim.plan.model import Loop, Plan, Position, Site
from comet_sim.plan.parts import combining
from comet_sim.program.data import Evaluate, Region
from comet_sim.program.instructions import Branch, Compute, Label, Stream
from comet_sim.spec.mapping import Tile


def compute_actors(context: Context, site: Site) -> list[Actor]:
    machine, leaf, operation = context.machine, site.node, site.layout.operation
    assert isinstance(leaf, Tile)
    assert leaf.step is not None
    level, op_type, combine = leaf.entries[0].child, leaf.step.type, combining(site)
    label = Label(operation.name, "compute", operation.output, leaf.number, context.group)
    size = tuple(site.extents[dim] for dim in operation.dims)
    steps = loop_steps(context, site, operation.dims)
    products = prod(size) if multiplies(leaf.step) else 0
    fixed_cycles = context.timings.nodes.get(leaf.number)
    repeats, depth = _repeats(site), reach(machine.hardware, site)
    stores, buffers = context.store_ids, site.buffers

    cost = cache(lambda warm: leaf_cost(machine.hardware, site, warm=warm))

    def actor(position: Position, base: tuple[int, ...], macs: int) -> Actor:
        unit = machine.at(level, position)
        memory = {buffer: machine.at(buffer.level, position) for buffer in buffers}
        inputs = tuple((b.tensor, memory[b], stores[b]) for b in site.reads)
        output = (memory[site.writes], stores[site.writes])
        region = Region(base, size, steps)
        effect = Evaluate(operation.name, op_type, region, inputs, output, combine)

        def task(warm: bool) -> Compute | Branch:
            cycles, active_cycles, count, traffic = cost(warm)
            if fixed_cycles is not None:
                cycles, active_cycles = fixed_cycles, min(fixed_cycles, active_cycles)
            streams = tuple(
                Stream(memory[t.buffer], t.buffer.tensor, t.written, t.tile_bits * t.tiles)
                for t in traffic
            )
            work, fixed = ((level, op_type, count),), fixed_cycles is not None
            once = Compute(label, unit, cycles, active_cycles, macs, work, streams, effect, fixed)
            if macs and repeats:
                return Branch(context.edge(repeats), (once,), (once._replace(macs=0),))
            return once

        work = task(False)
        if combine and (warm := Plan.warm_loops(site.writes, site.layout, position)):
            work = Branch(context.edge(warm), (work,), (task(True),))
        thread = (site.lane, *position[:depth])
        return Actor(site, thread, machine.units[unit].name, tuple(memory.items()), (work,))

    # Where instances repeat one another's work, the products count on the first.
    instances = site.layout.instances(site.slot, operation.dims)
    first = {base: position for position, base in reversed(instances)}
    return [actor(at, base, products if first[base] == at else 0) for at, base in instances]


def points_done(site: Site) -> int:
    """The points of its operation that a leaf covers, padded and masked ones included."""
    dims = site.layout.operation.dims
    shares = len({base for _, base in site.layout.instances(site.slot, dims)})
    return shares * site.runs(_repeats(site)) * prod(site.extents[dim] for dim in dims)


def _repeats(site: Site) -> tuple[Loop, ...]:
    """The loops in whose every iteration the leaf does the same points again."""
    others = {*site.layout.strides, *site.first, *site.last}
    return tuple(loop for loop in site.loops if loop not in others)
