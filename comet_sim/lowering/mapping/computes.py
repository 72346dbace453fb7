"""The actors of a leaf: one for each class of the compute units that take part."""

from functools import cache
from math import prod

from comet_sim.lowering.mapping.classes import counting_children, grouped
from comet_sim.lowering.mapping.leaf import leaf_cost
from comet_sim.lowering.mapping.model import Actor, LoweringContext, loop_steps
from comet_sim.machine.leaf import priced_as
from comet_sim.plan.lanes import reach
from comet_sim.plan.model import Plan, Position, Statement, TemporalLoop
from comet_sim.plan.parts import combining
from comet_sim.program.data import Evaluate, Region
from comet_sim.program.instructions import Branch, Compute, Label, Stream
from comet_sim.spec.mapping import MATRIX_TYPES, Tile


def compute_actors(context: LoweringContext, stmt: Statement) -> list[Actor]:
    machine, leaf, operation = context.machine, stmt.node, stmt.layout.operation
    assert isinstance(leaf, Tile)
    assert leaf.step is not None
    level, op_type, combine = leaf.entries[0].child, leaf.step.type, combining(stmt)
    label = Label(operation.name, "compute", operation.output, leaf.number, context.group)
    size = tuple(stmt.extents[dim] for dim in operation.dims)
    steps = loop_steps(context, stmt, operation.dims)
    products = prod(size) if leaf.step.type in MATRIX_TYPES else 0
    counted_as = priced_as(machine.hardware.unit(level), leaf.step, operation)
    fixed_cycles = context.timings.nodes.get(leaf.number)
    repeats, depth = _repeats(stmt), reach(machine.hardware, stmt)
    stores, buffers, classes = context.store_ids, stmt.buffers, context.classes[stmt]
    # Where instances repeat one another's work, the products count on the first.
    counting = [counting_children(stmt.layout, at) for at in range(stmt.level_depth + 1)]

    cost = cache(lambda warm: leaf_cost(machine.hardware, stmt, warm=warm))

    def actor(alike: list[tuple[Position, tuple[int, ...]]]) -> Actor:
        alike.sort()
        position, base = alike[0]
        macs = products if all(map(set.__contains__, counting, position)) else 0
        units = [machine.at(level, at) for at, _ in alike]
        unit, members = units[0], classes.members(position[0], units)
        memory = {buffer: machine.at(buffer.level, position) for buffer in buffers}
        inputs = tuple((b.tensor, memory[b], stores[b]) for b in stmt.reads)
        output = (memory[stmt.writes], stores[stmt.writes])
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
            work, fixed = ((level, counted_as, count),), fixed_cycles is not None
            once = Compute(
                label, unit, cycles, active_cycles, macs, work, streams, effect, fixed, members
            )
            if macs and repeats:
                return Branch(context.edge(repeats), (once,), (once._replace(macs=0),))
            return once

        work = task(False)
        if combine and (warm := Plan.warm_loops(stmt.writes, stmt.layout, position)):
            work = Branch(context.edge(warm), (work,), (task(True),))
        thread = (stmt.lane, classes.stage, *position[:depth])
        uses = tuple((b, machine.at(b.level, at)) for at, _ in alike for b in buffers)
        places = [at[:depth] for at, _ in alike]
        return Actor(stmt, thread, machine.units[unit].name, uses, (work,), places)

    instances = classes.instances(stmt, operation.dims)
    return [actor(alike) for alike in grouped(instances, lambda pair: classes.of(pair[0]))]


def points_done(stmt: Statement) -> int:
    """The number of iteration-space points that a leaf covers, padded and masked included."""
    dims = stmt.layout.operation.dims
    shares = len({base for _, base in stmt.layout.instances(stmt.level_depth, dims)})
    return shares * stmt.runs(_repeats(stmt)) * prod(stmt.extents[dim] for dim in dims)


def _repeats(stmt: Statement) -> tuple[TemporalLoop, ...]:
    """The loops in whose every iteration the leaf does the same points again."""
    others = {*stmt.layout.strides, *stmt.first, *stmt.last}
    return tuple(loop for loop in stmt.loops if loop not in others)
