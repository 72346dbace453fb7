"""The actors of fills, drains, readbacks and collectives."""

from comet_sim.lowering.collectives.lower import Request, lower_collective
from comet_sim.lowering.mapping.model import Actor, LoweringContext, loop_steps
from comet_sim.machine.combining import can_fetch, combiner
from comet_sim.machine.scaling import cached_via
from comet_sim.plan.lanes import reach
from comet_sim.plan.model import Plan, Position, Statement, TemporalLoop
from comet_sim.plan.parts import combining, fresh_loops, tile_elements
from comet_sim.program.data import Move, Piece, Region
from comet_sim.program.instructions import (
    Body,
    Branch,
    Compute,
    Flush,
    Instruction,
    Label,
    Transfer,
)
from comet_sim.spec.mapping import Collective


def transfer_actors(context: LoweringContext, stmt: Statement) -> list[Actor]:
    """The actors of a fill, drain or readback: one for each tile that moves at a time."""
    machine, (source,), target = context.machine, stmt.reads, stmt.writes
    name = f"{target.tensor} {source.level}->{target.level}"
    label = Label(name, stmt.kind, target.tensor, stmt.node.number, context.group)
    size = tuple(stmt.extents[dim] for dim in target.dims)
    steps, bits = loop_steps(context, stmt, target.dims), stmt.tile_bits
    fixed_cycles = context.timings.transfers.get((stmt.node.number, stmt.entry))
    # A readback may land after the first part of a new sum has.
    joins = stmt.kind == "readback" or (stmt.kind == "drain" and _in_parts(stmt))
    combine = combining(stmt) if joins else ""
    via = cached_via(context.cached.get(stmt, 0))
    actors: list[Actor] = []
    for base, positions in _flows(context, stmt):
        warm: tuple[TemporalLoop, ...] = ()
        if stmt.kind == "readback":
            warm = Plan.readback_loops(stmt, stmt.layout, positions[0])
            if not warm:
                continue
        origin = machine.at(source.level, positions[0])
        targets = tuple(machine.at(target.level, position) for position in positions)
        region = Region(base, size, steps)
        pieces = Piece(context.store_ids[source], region), Piece(context.store_ids[target], region)
        moves = (Move(*pieces, combine, empties=stmt.kind == "readback"),)
        work = Transfer(
            label, (origin,), targets, bits, via=via, fixed_cycles=fixed_cycles, moves=moves
        )
        uses = ((source, origin), *((target, memory) for memory in targets))
        child = machine.memories[origin if stmt.kind == "drain" else targets[0]].name
        queue = f"{stmt.kind} of {target.tensor}, {child}"
        joining = _joining(context, stmt, positions[0], work) if stmt.kind == "drain" else ()
        thread = (stmt.lane, len(actors))
        actors.append(Actor(stmt, thread, queue, uses, work, base, warm, joining))
    return actors


def _joining(context: LoweringContext, drain: Statement, child: Position, work: Transfer) -> Body:
    """The instructions with which a child combines its part with the parent's running sum.

    The child fetches the sum and adds its part, before `work` drains the result. These instructions
    only account for time and energy: the drain's own moves combine the values.
    """
    fresh = fresh_loops(drain, child)
    if fresh == ():
        return ()
    machine, (own,), parent = context.machine, drain.reads, drain.writes
    operation, tensor = combining(drain), parent.tensor
    unit, held, cycles, count = combiner(
        machine.hardware, parent.level, operation, tile_elements(drain)
    )
    # With `--network formula`, COMET's time for the drain stands for all of this.
    free = work.fixed_cycles is not None
    body: list[Instruction] = []
    if can_fetch(machine.hardware, parent.level, own.level):
        back = work.label._replace(name=f"{tensor} {parent.level}->{own.level}", role="readback")
        fixed_cycles = 0 if free else None
        fetch = Transfer(
            back, work.targets, work.sources, work.bits, via=work.via, fixed_cycles=fixed_cycles
        )
        body += [fetch, Flush()]
    label = work.label._replace(name=f"{operation} {tensor} for {parent.level}", role="compute")
    index, cycles = (-1, 0) if free else (machine.at(unit, child) if held else -1, cycles)
    body.append(Compute(label, index, cycles, cycles, work=((unit, operation, count),)))
    return tuple(body) if fresh is None else (Branch(context.edge(fresh), (), tuple(body)),)


def collective_actors(context: LoweringContext, stmt: Statement) -> list[Actor]:
    """The actors of a collective: one for each participant of each group."""
    machine, node, buffer = context.machine, stmt.node, stmt.writes
    assert isinstance(node, Collective)
    label = Label(
        f"{node.type} {node.tensor}", "collective", node.tensor, node.number, context.group
    )
    steps, depth = loop_steps(context, stmt, buffer.dims), reach(machine.hardware, stmt)
    store = context.store_ids[buffer]
    reduces = node.type in ("reduction", "allreduce", "reducescatter")
    actors = []
    for members in stmt.groups:
        memories = tuple(machine.at(node.level, member.position) for member in members)
        request = Request(
            label,
            node.type,
            memories,
            tuple(Piece(store, Region(member.base, member.size, steps)) for member in members),
            node.dtype.bits,
            combine=(node.reduction_op or "add") if reduces else "",
            algorithm=node.algorithm,
            chunks=node.chunks,
            place=node.place,
            fixed_cycles=context.timings.nodes.get(node.number),
        )
        bodies = lower_collective(context.draft, machine, request)
        for member, memory, body in zip(members, memories, bodies, strict=True):
            thread = (stmt.lane, *member.position[:depth])
            name = f"{label.name}, {machine.memories[memory].name}"
            actors.append(Actor(stmt, thread, name, ((buffer, memory),), body))
    return actors


def _flows(
    context: LoweringContext, stmt: Statement
) -> list[tuple[tuple[int, ...], list[Position]]]:
    """The base of each tile that moves, with the children that it moves to or from."""
    instances = stmt.layout.instances(stmt.level_depth, stmt.writes.dims)
    link = context.machine.hardware.connections.get((stmt.reads[0].level, stmt.writes.level))
    if stmt.kind != "fill" or link is None or not (link.broadcast_support or link.crossbar):
        return [(base, [position]) for position, base in instances]
    alike: dict[tuple[Position, tuple[int, ...]], list[Position]] = {}
    for position, base in instances:
        alike.setdefault((position[:-1], base), []).append(position)
    return [(base, positions) for (_, base), positions in alike.items()]


def _in_parts(drain: Statement) -> bool:
    """Whether a tile of the result arrives from several children, or several times."""
    layout, dims = drain.layout, drain.writes.dims
    return any(not cell.leads(dims) for cell in layout.cells[drain.level_depth]) or any(
        loop in layout.strides and loop.dim not in dims for loop in drain.loops
    )
