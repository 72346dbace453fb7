"""Which threads go through a loop together, and whether its iterations are alike."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from comet_sim.sim import code
from comet_sim.sim.code import Seat
from comet_sim.sim.contention import connected
from comet_sim.sim.kernel import Kernel
from comet_sim.sim.state import Runner, Step
from comet_sim.sim.stations import Station

# A period takes one iteration to measure and one to replace, and the last is always simulated.
_FEWEST_ITERATIONS = 3
_LOOKS_AT_FIRST = 6
_Item = TypeVar("_Item")
# How many marks the members of a group may keep in all, and each at least and at most.
_MARKS, _FEWEST_MARKS, _MOST_MARKS = 100_000, 34, 4100


class Mark(NamedTuple):
    """A thread at the start of an iteration."""

    time: int
    iteration: int
    # None once a skip of an outer loop has made them useless.
    counters: list[int] | None
    rows: int
    repeats: int
    open_transfers: int


@dataclass(eq=False, slots=True)
class Member:
    """A thread's part in a loop whose periods may be skipped."""

    runner: Runner
    seat: Seat
    steps: list[Step] = field(default_factory=list)
    # For each signal: what one iteration adds to it.
    balance: dict[int, int] = field(default_factory=dict)
    # The iterations that are alike: from this one, to this many before the last.
    first_alike: int = 0
    last_unlike: int = 0
    # The outer loops whose first or last iteration changes what this one does.
    guards: set[int] = field(default_factory=set)
    # How many iterations ahead of another thread a signal lets it run.
    lead: int = 1
    regular: bool = True
    marks: list[Mark] = field(default_factory=list)
    entries: int = 0
    passes: int = 0
    team: list[Member] = field(default_factory=list)
    group: Group = field(init=False)

    def entered(self) -> None:
        self.entries += 1
        self.marks = []
        self.group.start_afresh()
        self.passed(0)

    def passed(self, iteration: int) -> None:
        """The thread starts an iteration, or leaves the loop."""
        group, runner = self.group, self.runner
        kernel, marks = group.kernel, self.marks
        counters, rows = runner.counters[:], kernel.row_count
        marks.append(Mark(kernel.now, iteration, counters, rows, kernel.repeat_count, runner.open))
        if len(marks) > group.most_marks:
            del marks[0]
        self.passes = passes = self.passes + 1
        missing = group.missing.pop(passes, len(group.members)) - 1
        if missing:
            group.missing[passes] = missing
        else:
            group.due[group] = None

    @property
    def inside(self) -> bool:
        return self.seat.enter < self.runner.pc <= self.seat.leave

    @property
    def iteration(self) -> int:
        return self.runner.index[self.seat.depth]

    @property
    def room(self) -> int:
        """How many iterations it may be moved forward."""
        runner, depth = self.runner, self.seat.depth
        if runner.index[depth] < self.first_alike:
            return 0
        return runner.count[depth] - 1 - self.last_unlike - runner.index[depth]


@dataclass(eq=False)
class Group:
    """Teams in one loop that share ports, links or units. A team is joined by signals."""

    kernel: Kernel
    members: list[Member]
    teams: list[list[Member]]
    # Where it enters itself when its slowest member has started another iteration.
    due: dict[Group, None]
    most_marks: int
    # For each pass, how many members have yet to make it.
    missing: dict[int, int] = field(default_factory=dict)
    # The passes since it was last skipped or its loop entered, and the next at which to look.
    passed: int = 0
    next_look: int = 0

    def worth_a_look(self) -> bool:
        """A loop that does not settle is looked at ever more rarely."""
        self.passed += 1
        if self.passed < self.next_look:
            return False
        self.next_look = self.passed + self.passed // _LOOKS_AT_FIRST
        return True

    def start_afresh(self) -> None:
        self.passed = self.next_look = 0


def stations(step: Step) -> Iterator[Station]:
    if step.unit:
        yield step.unit
    if step.flows:
        yield step.flows.domain


def enlist(kernel: Kernel, seats: list[Seat], due: dict[Group, None]) -> list[Member]:
    """Has the threads of every loop that could be skipped report their iterations."""
    loops: dict[int, list[Seat]] = {}
    for seat in seats:
        loops.setdefault(seat.loop, []).append(seat)
    enlisted: list[Member] = []
    for found in loops.values():
        if min(seat.runner.code[seat.enter][2][0] for seat in found) < _FEWEST_ITERATIONS:
            continue
        members = [_member(kernel, seat) for seat in found]
        teams = [team for team in _joined([(m, m.balance) for m in members]) if _alike(team)]
        teams = [team for team in teams if _long_enough(team)]
        used = [(t, {s for m in t for step in m.steps for s in stations(step)}) for t in teams]
        for together in _joined(used):
            everyone = [member for team in together for member in team]
            most_marks = min(_MOST_MARKS, max(_FEWEST_MARKS, _MARKS // len(everyone)))
            group = Group(kernel, everyone, together, due, most_marks)
            for team in together:
                for member in team:
                    member.group, member.team = group, team
                    ops = member.runner.code
                    for pc in (member.seat.enter, member.seat.leave):
                        ops[pc] = (*ops[pc][:3], member)
            enlisted += everyone
    return enlisted


def _member(kernel: Kernel, seat: Seat) -> Member:
    member = Member(seat.runner, seat)
    balance, depth = member.balance, seat.depth
    # Both sides of a branch give the same signals, so only the first side is counted.
    times, counted_from = [1], 0
    for pc in range(seat.enter + 1, seat.leave):
        op, a, b, _ = seat.runner.code[pc]
        given: tuple[int, ...] = ()
        if op == code.TAKE:
            balance[a] = balance.get(a, 0) - times[-1] * (pc >= counted_from)
            if len(times) == 1:
                member.lead = max(member.lead, kernel.values[a])
        elif op == code.GIVE:
            given = a
        elif op == code.RUN:
            member.steps.append(a)
            given = a.signals
        elif op == code.ENTER:
            times.append(times[-1] * b[0])
            member.regular &= not (b[1] and depth in dict(b[1][1]))
            member.guards.update(~outer for outer, _ in (b[1][1] if b[1] else ()) if outer < depth)
        elif op == code.NEXT:
            times.pop()
        elif op == code.JUMP:
            counted_from = max(counted_from, a)
        elif op in (code.FIRST, code.LAST):
            member.guards.update(outer for outer in a if outer < depth)
            member.first_alike |= op == code.FIRST and depth in a
            member.last_unlike |= op == code.LAST and depth in a
        elif op in (code.UPDATE, code.WAIT, code.UNLESS) or (op == code.SLEEP and b):
            member.regular = False
        for signal in given:
            balance[signal] = balance.get(signal, 0) + times[-1] * (pc >= counted_from)
    return member


def _alike(team: list[Member]) -> bool:
    """Whether every iteration does the same, and leaves each signal as it found it."""
    balance: dict[int, int] = {}
    for member in team:
        for signal, change in member.balance.items():
            balance[signal] = balance.get(signal, 0) + change
    return all(member.regular for member in team) and not any(balance.values())


def _long_enough(team: list[Member]) -> bool:
    """Where threads can run ahead of one another, a period has to be seen twice."""
    count = team[0].runner.code[team[0].seat.enter][2][0]
    return bool(count > _FEWEST_ITERATIONS + 1) or all(member.lead == 1 for member in team)


def _joined(items: Sequence[tuple[_Item, Iterable[Hashable]]]) -> list[list[_Item]]:
    """The sets of items that have keys in common."""
    holders: dict[Hashable, int] = {}
    links = [
        [number, *{holders.setdefault(key, number) for key in keys}]
        for number, (_, keys) in enumerate(items)
    ]
    return [[items[number][0] for number in sorted(found)] for found in connected(links)]
