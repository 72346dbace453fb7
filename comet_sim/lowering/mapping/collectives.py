"""The actors of a collective: one for each class of its participants.

Groups of one shape are lowered once, as a `Pattern`. Its ranks that run the same instructions in
the same steps may share a class, which then waits for every class that any of them waits for.
Every wait is for an earlier step, so that cannot deadlock.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

from comet_sim.lowering.collectives.lower import Request, lower_in_steps
from comet_sim.lowering.collectives.placement import placement_of
from comet_sim.lowering.mapping.classes import ChipClasses, Trait, grouped
from comet_sim.lowering.mapping.model import Actor, LoweringContext, loop_steps
from comet_sim.plan.lanes import reach
from comet_sim.plan.model import Participant, Position, Statement
from comet_sim.plan.tiling import Runs
from comet_sim.program.data import Piece, Region
from comet_sim.program.instructions import (
    Body,
    Compute,
    Delay,
    Give,
    Instruction,
    Label,
    Loop,
    Members,
    Take,
    Transfer,
)
from comet_sim.program.program import flatten
from comet_sim.program.signals import signals_awaited, signals_given
from comet_sim.spec.mapping import Collective

_Task = Compute | Transfer | Delay


@dataclass(eq=False)
class Pattern:
    """A collective lowered for one group, whose participants are in `memories`."""

    memories: tuple[int, ...]
    bodies: list[Body]
    # For each rank, the steps of the algorithm in which it acts.
    steps: list[Hashable]
    # The rest is filled in by `compare_ranks`. Ranks of one kind run the same code.
    kinds: list[int] = field(default_factory=list)
    # For each rank: its tasks in order, and its own number for each signal that it uses.
    tasks: list[list[_Task]] = field(default_factory=list)
    numbers: list[dict[int, int]] = field(default_factory=list)
    # For each signal: (giving rank, its number there, taking rank, its number there).
    waits: list[tuple[int, int, int, int]] = field(default_factory=list)

    def compare_ranks(self) -> None:
        kinds: dict[Hashable, int] = {}
        for body, steps in zip(self.bodies, self.steps, strict=True):
            self.numbers.append({})
            shape = steps, tuple(_shape(body, self.numbers[-1]))
            self.kinds.append(kinds.setdefault(shape, len(kinds)))
            self.tasks.append([i for i in flatten(body) if isinstance(i, _Task)])
        takers = {s: rank for rank, body in enumerate(self.bodies) for s in signals_awaited(body)}
        self.waits = [
            (rank, self.numbers[rank][signal], taker, self.numbers[taker][signal])
            for rank, body in enumerate(self.bodies)
            for signal in dict.fromkeys(signals_given(body))
            if (taker := takers.get(signal)) is not None
        ]


class Group(NamedTuple):
    """The participants of one run of a collective, root first."""

    positions: tuple[Position, ...]
    memories: tuple[int, ...]
    # Its code in each combination of runs of the loops in which it has anything to move.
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
        for runs in context.tiling.nests(stmt.loops, positions[0]):
            if not (sized := context.tiling.members(stmt, runs, members)):
                continue
            shape = (placement_of(context.machine, memories), _cut(sized)) if merge else memories
            if (key := (runs, shape)) not in patterns:
                request = _request(context, stmt, sized, memories, runs)
                lowered = lower_in_steps(context.draft, context.machine, request)
                patterns[key] = Pattern(memories, *lowered)
                if merge:
                    patterns[key].compare_ranks()
            groups[-1].patterns[runs] = patterns[key]
    return groups


def rank_trait(groups: list[Group]) -> Trait:
    """What code each participant runs."""
    return {
        position: tuple((runs, pattern, pattern.kinds[rank]) for runs, pattern in patterns.items())
        for positions, _, patterns in groups
        for rank, position in enumerate(positions)
    }


def collective_actors(
    context: LoweringContext, stmt: Statement, groups: list[Group]
) -> list[Actor]:
    machine, classes = context.machine, context.classes[stmt]
    depth, name = reach(machine.hardware, stmt), _label(context, stmt).name
    ranks = [(group, rank) for group in groups for rank in range(len(group.positions))]
    signals = cache(partial(_signals, context, stmt, groups))
    everywhere, actors = crosses_chips(stmt), []
    for alike in grouped(ranks, lambda pair: classes.of(pair[0].positions[pair[1]])):
        alike.sort(key=lambda pair: pair[0].positions[pair[1]])
        group, rank = alike[0]
        first = group.positions[rank]
        bodies: dict[Runs, Body] = defaultdict(tuple)
        for runs, pattern in group.patterns.items():
            bodies[runs] = pattern.bodies[rank]
            if classes.first or context.chip_copies > 1:
                offsets = (0,) if everywhere else classes.chips[first[0]]
                of_class = _ClassBody(context, alike, pattern, offsets, signals(runs))
                bodies[runs] = of_class.rewritten(bodies[runs])
        here = [(g.positions[r], g.memories[r]) for g, r in alike if g.positions[r][0] == first[0]]
        uses = tuple((stmt.writes, memory) for _, memory in here)
        thread = (stmt.lane, classes.stage, *first[:depth])
        title = f"{name}, {machine.memories[here[0][1]].name}"
        places = [at[:depth] for at, _ in here]
        actors.append(Actor(stmt, thread, title, uses, first, bodies.__getitem__, places))
    return actors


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


def _shape(body: Body, numbers: dict[int, int]) -> Iterator[Hashable]:
    """A body without its places, and with its signals numbered as they appear, in `numbers`."""

    def numbered(signals: Iterable[int]) -> tuple[int, ...]:
        return tuple([numbers.setdefault(signal, len(numbers)) for signal in signals])

    for item in body:
        if isinstance(item, Take | Give):
            yield isinstance(item, Take), numbered(item.signals)
        elif isinstance(item, Transfer):
            signals = numbered(item.sent), tuple(map(numbered, item.arrived))
            yield item.bits, item.via, item.blocking, len(item.sources), signals
        elif isinstance(item, Compute):
            yield item.cycles, item.work, item.unit >= 0, tuple(s.bits for s in item.streams)
        elif isinstance(item, Loop):
            yield item.id, item.count, tuple(_shape(item.body, numbers))
        else:
            yield item


# By a class's first position and its own number for a signal: the signals that it gives in that
# one's place, and those that it takes.
_Signals = dict[tuple[Position, int], tuple[list[int], list[int]]]


def _signals(
    context: LoweringContext, stmt: Statement, groups: list[Group], runs: Runs
) -> _Signals:
    """A signal for each pair of classes, wherever a member of one waits for one of the other."""
    classes, found = context.classes[stmt], _Signals()
    casts = {
        (g.patterns[runs], tuple(map(classes.of, g.positions))): 0
        for g in groups
        if runs in g.patterns
    }
    pairs = {
        ((firsts[giver], given), (firsts[taker], taken)): 0
        for pattern, firsts in casts
        for giver, given, taker, taken in pattern.waits
    }
    for giving, taking in pairs:
        signal = context.draft.signal()
        found.setdefault(giving, ([], []))[0].append(signal)
        found.setdefault(taking, ([], []))[1].append(signal)
    return found


class _ClassBody:
    """Turns the body of a pattern's rank into that of a class, given as (group, rank) pairs."""

    def __init__(
        self,
        context: LoweringContext,
        alike: list[tuple[Group, int]],
        pattern: Pattern,
        chip_offsets: tuple[int, ...],
        signals: _Signals,
    ) -> None:
        self.machine, self.alike, self.chip_offsets = context.machine, alike, chip_offsets
        group, rank = alike[0]
        self.pattern, self.first, self.signals = pattern, group.positions[rank], signals
        self.numbers = pattern.numbers[rank]
        self.ranks = {memory: rank for rank, memory in enumerate(pattern.memories)}
        tasks = pattern.tasks[rank]
        self.members = iter([self._members(number) for number in range(len(tasks))])
        # How often the class sends to each set of targets, counting a loop as twice.
        self.sends: Counter[object] = Counter()
        for item in flatten(pattern.bodies[rank]):
            inner = item.body if isinstance(item, Loop) else (item,)
            self.sends.update(each.targets for each in inner if isinstance(each, Transfer))

    def rewritten(self, body: Body) -> Body:
        return tuple(map(self._instruction, body))

    def _instruction(self, item: Instruction) -> Instruction:
        given = self._renamer(0)
        if isinstance(item, Take):
            return item._replace(signals=self._renamer(1)(item.signals))
        if isinstance(item, Give):
            return Give(given(item.signals))
        if isinstance(item, Loop):
            return item._replace(body=self.rewritten(item.body))
        if not isinstance(item, _Task):
            return item
        members = next(self.members)
        # A multicast pays its longest flight, since one of its targets may stand for the others.
        multicast = isinstance(item, Transfer) and len(item.targets) > 1
        listed = members if members.size > 1 or multicast else None
        if isinstance(item, Delay):
            return item._replace(members=listed)
        if isinstance(item, Compute):
            group, rank = self.alike[0]
            streams = tuple(s._replace(memory=group.memories[rank]) for s in item.streams)
            return item._replace(unit=members.instances[0], streams=streams, members=listed)
        sources, targets = members.instances[0]
        return item._replace(
            sources=sources,
            targets=targets,
            sent=given(item.sent),
            arrived=tuple(map(given, item.arrived)),
            members=listed and listed._replace(relayed=self.sends[item.targets] > 1),
        )

    def _renamer(self, side: int) -> Callable[[Iterable[int]], tuple[int, ...]]:
        return lambda signals: tuple(
            new
            for signal in signals
            for new in self.signals.get((self.first, self.numbers[signal]), ((), ()))[side]
        )

    def _members(self, number: int) -> Members:
        """Where each member runs its task of this number."""
        found: list[object] = []
        for group, rank in self.alike:
            task = self.pattern.tasks[rank][number]
            if isinstance(task, Transfer):
                memories, ranks = group.memories, self.ranks
                sources = tuple([memories[ranks[memory]] for memory in task.sources])
                found.append((sources, tuple([memories[ranks[memory]] for memory in task.targets])))
            elif isinstance(task, Delay) or task.unit < 0:
                found.append(-1)
            else:
                level = self.machine.units[task.unit].level
                found.append(self.machine.at(level, group.positions[rank]))
        return Members(tuple(found), self.chip_offsets)
