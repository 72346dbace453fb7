"""The actors of fills, drains and readbacks."""

from functools import partial
from math import prod

from comet_sim.lowering.mapping.between import keeper
from comet_sim.lowering.mapping.classes import grouped
from comet_sim.lowering.mapping.model import Actor, LoweringContext, loop_steps
from comet_sim.machine.combining import can_fetch, combiner
from comet_sim.machine.scaling import cached_bits, cached_via
from comet_sim.plan.kept import moves_kept
from comet_sim.plan.model import Plan, Position, Statement, TemporalLoop
from comet_sim.plan.parts import combining, fresh_loops
from comet_sim.plan.teams import multicasts
from comet_sim.plan.tiling import Runs
from comet_sim.program.data import Move, Piece, Region
from comet_sim.program.instructions import (
    Body,
    Compute,
    Flush,
    Instruction,
    Label,
    Members,
    MemberSize,
    Transfer,
    for_members,
)

# The source of a transfer, and its targets.
_Ends = tuple[tuple[int], tuple[int, ...]]


def transfer_actors(context: LoweringContext, stmt: Statement) -> list[Actor]:
    """The actors of a fill, drain or readback: one for each class of the tiles that move."""
    machine, (source,), target = context.machine, stmt.reads, stmt.writes
    actors: list[Actor] = []
    classes = context.classes[stmt]
    for alike in grouped(_flows(context, stmt), lambda f: tuple(sorted(map(classes.of, f[1])))):
        flows = [children for _, children in alike]
        warm: tuple[TemporalLoop, ...] = ()
        if stmt.kind == "readback":
            warm = Plan.readback_loops(stmt, stmt.layout, flows[0][0])
            if not warm:
                continue
        ends = tuple(_ends(context, stmt, children) for children in flows)
        (origin,), targets = ends[0]
        used = {(source, sources[0]): None for sources, _ in ends}
        uses = (*used, *((target, memory) for _, memories in ends for memory in memories))
        child = machine.memories[origin if stmt.kind == "drain" else targets[0]].name
        queue = f"{stmt.kind} of {target.tensor}, {child}"
        thread, bases = (stmt.lane, classes.stage, len(actors)), [base for base, _ in alike]
        work = partial(_work, context, stmt, flows, ends)
        actors.append(Actor(stmt, thread, queue, uses, flows[0][0], work, (), bases, warm))
    return actors


def _work(
    context: LoweringContext,
    stmt: Statement,
    flows: list[list[Position]],
    ends: tuple[_Ends, ...],
    runs: Runs,
) -> Body:
    """The transfer of one class in some runs. `flows` has the children of each member."""
    tiles, classes = partial(context.tiling.tiles, stmt, runs), context.classes[stmt]
    if not context.tiling.even and not all(map(tiles, flows[0])):
        # A multicast leaves out the children that have nothing to do.
        flows = [list(filter(tiles, children)) for children in flows]
        if not flows[0]:
            return ()
        ends = tuple(_ends(context, stmt, children) for children in flows)
    (source,), target, first = stmt.reads, stmt.writes, flows[0][0]
    members = classes.members(first[0], ends)
    if classes.first and len(flows[0]) > 1:
        # A multicast pays its longest flight, since one target may stand for the others.
        members = Members(ends, classes.chips[first[0]])
    boxes, steps = tiles(first), loop_steps(context, stmt, runs)
    # A readback may land after the first part of a new sum has.
    joins = stmt.kind == "readback" or (stmt.kind == "drain" and _in_parts(stmt))
    combine, stores = combining(stmt) if joins else "", context.store_ids
    moves = tuple(
        Move(Piece(stores[source], at), Piece(stores[target], at), combine, stmt.kind == "readback")
        for at in (Region(*box, steps) for box in boxes)
    )
    # Verification finds values by their memory, so there a kept tensor is still in the root.
    kept = moves_kept(stmt) and not context.draft.with_values
    levels = (
        [(target if source.kept else source).level] * 2 if kept else [source.level, target.level]
    )
    name = f"{target.tensor} {'->'.join(levels)}"
    children, via = [own[0] for own in flows], cached_via(context.cached.get(stmt, 0))
    examples, size_index = context.by_size(stmt, children)
    tile_sizes = [[box.size for box in own] for own in (boxes, *map(tiles, examples[1:]))]
    bits = list(map(stmt.bits, tile_sizes))
    if members and bits[1:]:
        sizes = [MemberSize(each, 0 if kept else cached_bits(via, each)) for each in bits]
        members = members.sized(sizes, size_index)
    work = Transfer(
        Label(name, stmt.kind, target.tensor, stmt.node.number, context.group),
        *ends[0],
        max(bits),
        via=via,
        fixed_cycles=context.timings.transfers.get((stmt.node.number, stmt.entry)),
        moves=moves,
        members=members,
    )
    work = _to_keepers(context, stmt, work) if kept else work
    if stmt.kind != "drain":
        return (work,)
    elements = [sum(map(prod, own)) for own in tile_sizes]
    return (*_joining(context, stmt, children, work, runs, (elements, size_index)), work)


def _ends(context: LoweringContext, stmt: Statement, children: list[Position]) -> _Ends:
    """The source and the targets of the transfer that serves some children."""
    at, (source,), target = context.machine.at, stmt.reads, stmt.writes
    return (at(source.level, children[0]),), tuple([at(target.level, c) for c in children])


def _to_keepers(context: LoweringContext, stmt: Statement, work: Transfer) -> Transfer:
    """A transfer of a kept tensor, with a sibling of its child in place of the root.

    Where the level has one instance, the tensor is there already and nothing moves.
    """

    def rerouted(sources: tuple[int, ...], targets: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
        child = sources[0] if stmt.kind == "drain" else targets[0]
        sibling = (keeper(context.machine, context.clusters, child),)
        return (sources, sibling) if stmt.kind == "drain" else (sibling, targets)

    sources, targets = rerouted(work.sources, work.targets)
    if members := work.members:
        members = members._replace(instances=tuple(rerouted(*ends) for ends in members.instances))
    work = work._replace(sources=sources, targets=targets, members=members, via="")
    return work._replace(bits=0, fixed_cycles=0) if sources == targets else work


def _joining(
    context: LoweringContext,
    drain: Statement,
    children: list[Position],
    work: Transfer,
    runs: Runs,
    elements: tuple[list[int], list[int]],
) -> Body:
    """The instructions with which a child combines its part with the parent's running sum.

    The child fetches the sum and adds its part, before `work` drains the result. These instructions
    only account for time and energy: the drain's own moves combine the values. `elements` has the
    distinct sizes of the children's tiles, and each child's index into those.
    """
    fresh = fresh_loops(drain, children[0])
    if fresh == ():
        return ()
    machine, (own,), parent = context.machine, drain.reads, drain.writes
    operation, tensor = combining(drain), parent.tensor
    costs = [combiner(machine.hardware, parent.level, operation, each) for each in elements[0]]
    unit, held, *_ = costs[0]
    # With `--network formula`, COMET's time for the drain stands for all of this.
    free = work.fixed_cycles is not None
    body: list[Instruction] = []
    if can_fetch(machine.hardware, parent.level, own.level):
        back = work.label._replace(name=f"{tensor} {parent.level}->{own.level}", role="readback")
        fixed_cycles = 0 if free else None
        fetch = Transfer(
            back, work.targets, work.sources, work.bits, via=work.via, fixed_cycles=fixed_cycles
        )
        if work.members:
            reverse = tuple(ends[::-1] for ends in work.members.instances)
            fetch = fetch._replace(members=work.members._replace(instances=reverse))
        body += [fetch, Flush()]
    label = work.label._replace(name=f"{operation} {tensor} for {parent.level}", role="compute")
    units = [machine.at(unit, child) if held and not free else -1 for child in children]
    variants = [
        Compute(label, units[0], cycles, cycles, work=((unit, operation, cost[-1]),))
        for cost in costs
        for cycles in [0 if free else cost.cycles]
    ]
    members = context.classes[drain].members(children[0][0], units)
    body.append(for_members(variants, members, elements[1]))
    return tuple(body) if fresh is None else context.at_edge(runs, fresh, (), tuple(body))


def _flows(
    context: LoweringContext, stmt: Statement
) -> list[tuple[tuple[int, ...], list[Position]]]:
    """The slots and base of each tile that moves, with the children that it moves to or from."""
    instances = context.classes[stmt].instances(stmt, stmt.writes.dims)
    slots = [{cell.child: cell.slot for cell in cells} for cells in stmt.layout.cells]
    if any(any(own.values()) for own in slots):
        instances = [(at, (*map(dict.__getitem__, slots, at), *base)) for at, base in instances]
    if not multicasts(context.machine.hardware, stmt):
        return [(base, [position]) for position, base in instances]
    alike: dict[tuple[Position, tuple[int, ...]], list[Position]] = {}
    for position, base in instances:
        alike.setdefault((position[:-1], base), []).append(position)
    return [(base, positions) for (_, base), positions in alike.items()]


def _in_parts(drain: Statement) -> bool:
    """Whether a tile of the result arrives from several children, or several times."""
    layout, dims = drain.layout, drain.writes.dims
    return any(not cell.leads(dims) for cell in layout.cells[drain.level_depth]) or any(
        loop in layout.strides and not loop.moves(dims) for loop in drain.loops
    )
