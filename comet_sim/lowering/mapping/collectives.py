"""The actors of a collective: one for each class of its participants."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import repeat
from typing import NamedTuple

from comet_sim.lowering.collectives.lower import Acting, Party, Pattern, Request
from comet_sim.lowering.collectives.placement import placement_of
from comet_sim.lowering.mapping.classes import ChipClasses, Trait, grouped
from comet_sim.lowering.mapping.model import Actor, LoweringContext, loop_steps
from comet_sim.plan.lanes import reach
from comet_sim.plan.model import Participant, Position, Statement
from comet_sim.plan.tiling import Runs
from comet_sim.program.data import Piece, Region
from comet_sim.program.instructions import Body, Label
from comet_sim.spec.mapping import Collective


class Group(NamedTuple):
    """The participants of one run of a collective, root first."""

    positions: tuple[Position, ...]
    memories: tuple[int, ...]
    # What it does in each combination of runs of the loops in which it has anything to move.
    patterns: dict[Runs, Pattern]


def crosses_chips(stmt: Statement) -> bool:
    return any(
        member.position[0] != group[0].position[0] for group in stmt.groups[:1] for member in group
    )


def lower_groups(
    context: LoweringContext, stmt: Statement, chips: ChipClasses, *, merge: bool
) -> list[Group]:
    """A collective's groups on the first chip of each class, or all if they span chips."""
    patterns: dict[Hashable, Pattern] = {}
    groups, everywhere = [], crosses_chips(stmt)
    # Copies on other chips are members of a class, even where cores are not.
    merge = merge or context.chip_copies > 1
    for members in stmt.groups:
        if not everywhere and members[0].position[0] not in chips:
            continue
        positions = tuple(member.position for member in members)
        memories = tuple(context.machine.at(stmt.writes.level, at) for at in positions)
        groups.append(Group(positions, memories, {}))
        placement = placement_of(context.machine, memories) if merge else None
        for runs in context.tiling.nests(stmt.loops, positions[0]):
            if not (sized := context.tiling.members(stmt, runs, members)):
                continue
            # A merged run follows no values, so groups and runs of one shape share a pattern.
            exactly: Hashable = (runs, memories)
            loosely = exactly
            if placement:
                cut = _cut(sized)
                exactly, loosely = (cut, placement), (cut, placement._replace(rows=(), islands=()))
            if (pattern := patterns.get(exactly) or patterns.get(loosely)) is None:
                request = _request(context, stmt, sized, memories, runs)
                pattern = Pattern(context.draft, context.machine, request)
                patterns[exactly if pattern.follows_the_layout else loosely] = pattern
            groups[-1].patterns[runs] = pattern
    return groups


def rank_trait(groups: list[Group], *, coarse: bool) -> Trait:
    """What code each participant runs. `coarse` is as in `Pattern.kinds`."""
    used = dict.fromkeys(pattern for group in groups for pattern in group.patterns.values())
    kinds = {pattern: pattern.kinds(coarse) for pattern in used}
    numbers: dict[Hashable, int] = {}
    trait: dict[Position, Hashable] = {}
    for positions, _, patterns in groups:
        code = tuple((runs, each.form if coarse else each) for runs, each in patterns.items())
        number = numbers.setdefault(code, len(numbers))
        ranks = zip(repeat(number), *map(kinds.__getitem__, patterns.values()))
        trait.update(zip(positions, ranks, strict=False))
    return trait


def collective_actors(
    context: LoweringContext, stmt: Statement, groups: list[Group]
) -> list[Actor]:
    machine, classes = context.machine, context.classes[stmt]
    depth, name = reach(machine.hardware, stmt), _label(context, stmt).name
    ranks = [(group, rank) for group in groups for rank in range(len(group.positions))]
    bodies, actors = _bodies(context, stmt, groups), []
    for alike in grouped(ranks, lambda pair: classes.of(pair[0].positions[pair[1]])):
        alike.sort(key=lambda pair: pair[0].positions[pair[1]])
        first = alike[0][0].positions[alike[0][1]]
        here = [(g.positions[r], g.memories[r]) for g, r in alike if g.positions[r][0] == first[0]]
        uses = tuple((stmt.writes, memory) for _, memory in here)
        thread = (stmt.lane, classes.stage, *first[:depth])
        title = f"{name}, {machine.memories[here[0][1]].name}"
        places = [at[:depth] for at, _ in here]
        work = bodies[classes.of(first)].__getitem__
        actors.append(Actor(stmt, thread, title, uses, first, work, places))
    return actors


def _bodies(
    context: LoweringContext, stmt: Statement, groups: list[Group]
) -> dict[Position, dict[Runs, Body]]:
    """The instructions of each class, by its first position."""
    classes, everywhere = context.classes[stmt], crosses_chips(stmt)
    found: dict[Position, dict[Runs, Body]] = defaultdict(lambda: defaultdict(tuple))

    def party(first: Position) -> Party:
        offsets = (0,) if everywhere else classes.chips[first[0]]
        return Party(context.machine.at(stmt.writes.level, first), offsets)

    uses = [(runs, pattern, group) for group in groups for runs, pattern in group.patterns.items()]
    merged = bool(classes.first) or context.chip_copies > 1
    for together in grouped(uses, lambda use: (use[0], use[1].form if merged else use[1])):
        (runs, pattern, _), acting = together[0], []
        parties: dict[Position, int] = {}
        for _, own_pattern, group in together:
            own = [parties.setdefault(classes.of(at), len(parties)) for at in group.positions]
            acting.append(Acting(own_pattern, group.memories, tuple(own)))
        if merged:
            bodies = pattern.of_classes(tuple(acting), tuple(map(party, parties)))
        else:
            bodies = pattern.of_ranks()
        for first, body in zip(parties, bodies, strict=True):
            found[first][runs] = body
    return found


def _label(context: LoweringContext, stmt: Statement) -> Label:
    node = stmt.node
    assert isinstance(node, Collective)
    name = f"{node.type} {node.tensor}"
    return Label(name, "collective", node.tensor, node.number, context.group)


def _request(
    context: LoweringContext,
    stmt: Statement,
    members: tuple[Participant, ...],
    memories: tuple[int, ...],
    runs: Runs,
) -> Request:
    node, store = stmt.node, context.store_ids[stmt.writes]
    assert isinstance(node, Collective)
    steps = loop_steps(context, stmt, runs)
    reduces = node.type in ("reduction", "allreduce", "reducescatter")
    return Request(
        _label(context, stmt),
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


def _cut(members: tuple[Participant, ...]) -> Hashable:
    """The participants' pieces, counted from the root's."""
    origin = members[0].base
    return tuple((tuple(map(int.__sub__, each.base, origin)), each.size) for each in members)
