"""The actors of a leaf: one for each class of the compute units that take part."""

from functools import cache, partial
from itertools import chain, product, repeat
from math import prod

from comet_sim.lowering.mapping.classes import counting_children, grouped
from comet_sim.lowering.mapping.leaf import LeafCost, leaf_cost
from comet_sim.lowering.mapping.model import Actor, LoweringContext, loop_steps
from comet_sim.machine.leaf import priced_as, tiles_in_launch
from comet_sim.plan.lanes import reach
from comet_sim.plan.model import Plan, Position, Statement, TemporalLoop
from comet_sim.plan.parts import combining
from comet_sim.plan.tiling import Runs, Size
from comet_sim.program.data import Evaluate, Region
from comet_sim.program.instructions import Body, Compute, Label, Stream, for_members
from comet_sim.spec.mapping import MATRIX_TYPES, Tile


def compute_actors(context: LoweringContext, stmt: Statement) -> list[Actor]:
    machine, leaf, operation = context.machine, stmt.node, stmt.layout.operation
    assert isinstance(leaf, Tile)
    assert leaf.step is not None
    level, op_type, combine = leaf.entries[0].child, leaf.step.type, combining(stmt)
    label = Label(operation.name, "compute", operation.output, leaf.number, context.group)
    counted_as = priced_as(machine.hardware.unit(level), leaf.step, operation)
    fixed_cycles = context.timings.nodes.get(leaf.number)
    repeats, depth = _repeats(stmt), reach(machine.hardware, stmt)
    stores, buffers, classes = context.store_ids, stmt.buffers, context.classes[stmt]
    # Where instances repeat one another's work, the products count on the first.
    counting = [counting_children(stmt.layout, at) for at in range(stmt.level_depth + 1)]

    in_launch = tiles_in_launch(machine.hardware, machine.hardware.unit(level))

    @cache
    def cost(size: Size, warm: bool, continues: bool, paid: int) -> LeafCost:
        extents = dict(zip(operation.dims, size, strict=True))
        return leaf_cost(machine.hardware, stmt, extents, warm=warm, continues=continues, paid=paid)

    def actor(alike: list[tuple[Position, tuple[int, ...]]]) -> Actor:
        alike.sort()
        position = alike[0][0]
        counts = op_type in MATRIX_TYPES and all(map(set.__contains__, counting, position))
        units = [machine.at(level, at) for at, _ in alike]
        unit, members = units[0], classes.members(position[0], units)
        memory = {buffer: machine.at(buffer.level, position) for buffer in buffers}
        inputs = tuple((b.tensor, memory[b], stores[b]) for b in stmt.reads)
        output = (memory[stmt.writes], stores[stmt.writes])
        sums = Plan.warm_loops(stmt.writes, stmt.layout, position) if combine else ()

        examples, size_index = context.by_size(stmt, [at for at, _ in alike])

        def variant(effect: Evaluate, size: Size, *state: int) -> Compute:
            cycles, active_cycles, count, traffic = cost(size, *state)
            if fixed_cycles is not None:
                cycles, active_cycles = fixed_cycles, min(fixed_cycles, active_cycles)
            streams = tuple(
                Stream(memory[t.buffer], t.buffer.tensor, t.written, t.bits) for t in traffic
            )
            macs = prod(size) if counts else 0
            work, fixed = ((level, counted_as, count),), fixed_cycles is not None
            return Compute(label, unit, cycles, active_cycles, macs, work, streams, effect, fixed)

        def task(
            runs: Runs, effect: Evaluate, warm: bool, continues: bool = False, paid: int = 0
        ) -> Body:
            others = (context.tiling.tiles(stmt, runs, at)[0].size for at in examples[1:])
            own = [variant(effect, s, warm, continues, paid) for s in (effect.region.size, *others)]
            once = for_members(own, members, size_index)
            if once.macs and repeats:
                again = for_members([each._replace(macs=0) for each in own], members, size_index)
                return context.at_edge(runs, repeats, (once,), (again,))
            return (once,)

        def work(runs: Runs) -> Body:
            boxes = context.tiling.tiles(stmt, runs, position)
            if not boxes:
                return ()
            region = Region(*boxes[0], loop_steps(context, stmt, runs))
            effect = Evaluate(operation.name, op_type, region, inputs, output, combine)
            if not all(region.size):
                # An empty share of a reduction takes no time, and leaves the sum of nothing.
                return (Compute(label, -1, 0, effect=effect),) if context.draft.with_values else ()
            cold = task(runs, effect, False)
            if in_launch:
                first = task(runs, effect, False, paid=in_launch)
                cold = context.at_edge(runs, stmt.loops, first, cold)
            if stmt.feeding:
                later = task(runs, effect, False, continues=True)
                cold = context.at_edge(runs, stmt.feeding, cold, later)
            return context.at_edge(runs, sums, cold, task(runs, effect, True)) if sums else cold

        thread = (stmt.lane, classes.stage, *position[:depth])
        levels = {b.level for b in buffers}
        held = {level: [machine.at(level, at) for at, _ in alike] for level in levels}
        each = (zip(repeat(b), held[b.level]) for b in buffers)
        uses = tuple(chain.from_iterable(zip(*each, strict=True)))
        places = [at[:depth] for at, _ in alike]
        return Actor(stmt, thread, machine.units[unit].name, uses, position, work, places)

    instances = classes.instances(stmt, ())
    return [actor(alike) for alike in grouped(instances, lambda pair: classes.of(pair[0]))]


def points_done(context: LoweringContext, stmt: Statement) -> int:
    """The number of iteration-space points that a leaf covers, padded and masked included."""
    counting = [counting_children(stmt.layout, at) for at in range(stmt.level_depth + 1)]
    if context.tiling.even:
        tasks = prod(map(len, counting)) * stmt.runs(_repeats(stmt))
        return tasks * prod(stmt.extents[dim] for dim in stmt.dims)
    copies = 1
    if context.tiling.alike_chips:
        copies, counting[0] = len(counting[0]), {min(counting[0])}
    return sum(
        copies * len(alike) * times * prod(size)
        for alike in grouped(product(*counting), partial(context.tiling.kind, stmt))
        for (size,), times in context.tiling.tasks(stmt, alike[0], _repeats(stmt)).items()
    )


def _repeats(stmt: Statement) -> tuple[TemporalLoop, ...]:
    """The loops in whose every iteration the leaf does the same points again."""
    others = {*stmt.layout.strides, *stmt.first, *stmt.last}
    return tuple(loop for loop in stmt.loops if loop not in others)
