"""Picks the loops that may be skipped, groups their threads, and marks their iterations."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from comet_sim.program.iteration import summarize_iteration
from comet_sim.sim.contention import connected
from comet_sim.sim.interpreter import observe
from comet_sim.sim.scheduler import Scheduler
from comet_sim.sim.state import LoopSpan, TaskState, ThreadState

# A period takes one iteration to measure and one to replace, and the last is always simulated.
_FEWEST_ITERATIONS = 3
_FEW_TASKS = 8
# A group is examined at each of its first passes, and then after a further sixth of them.
_LOOKS_AT_FIRST = 6
_Item = TypeVar("_Item")
# How many marks the members of a group may keep in all, and each at least and at most.
_MARKS, _FEWEST_MARKS, _MOST_MARKS = 100_000, 34, 4100


class IterationMark(NamedTuple):
    """A snapshot of a thread at the start of an iteration."""

    time: int
    iteration: int
    # A copy of the thread's counters. None once a skip of an outer loop has outdated them.
    counters: list[int] | None
    # How many rows and repeats the run had recorded.
    rows: int
    repeats: int
    open_transfers: int
    # A copy of the thread's waits that no computation has been charged with yet.
    waits: list[int] | None


@dataclass(eq=False, slots=True)
class WatchedLoop:
    """One thread's copy of a loop that may be skipped. It is a member of one sync group."""

    thread: ThreadState
    span: LoopSpan
    tasks: list[TaskState]
    # For each signal: what one iteration adds to it.
    balance: dict[int, int]
    # The first iteration that is like the rest, and how many at the end are not. Each is 0 or 1.
    first_alike: int
    last_unlike: int
    # The depths of the outer loops that change what this one does: by being in their first or last
    # iteration, and by their index, which bounds an inner loop.
    tested_depths: list[int]
    bounding_depths: list[int]
    # How many iterations ahead of another thread a signal lets it run: 2 with double buffering.
    lead: int
    # As in `IterationSummary`.
    regular: bool
    # The latest marks of this run of the loop.
    marks: list[IterationMark] = field(default_factory=list)
    # How often the thread has entered the loop, and how many marks it has made in all.
    entries: int = 0
    passes: int = 0
    sync_group: list[WatchedLoop] = field(default_factory=list)
    group: ContentionGroup = field(init=False)

    def entered(self) -> None:
        self.entries += 1
        self.marks = []
        self.group.start_afresh()
        self.passed(0)

    def passed(self, iteration: int) -> None:
        """The thread starts an iteration, or leaves the loop."""
        group, thread = self.group, self.thread
        scheduler, marks = group.scheduler, self.marks
        counters, rows = None, scheduler.row_count
        if iteration < thread.count[self.span.depth]:
            counters = thread.counters[:]
        else:
            # A loop that has been left is measured no more, and a thread may have very many.
            marks.clear()
        waits = thread.waits and thread.waits[:]
        marks.append(
            IterationMark(
                scheduler.now, iteration, counters, rows, scheduler.repeat_count, thread.open, waits
            )
        )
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
        return self.span.enter < self.thread.pc <= self.span.leave

    @property
    def iteration(self) -> int:
        return self.thread.index[self.span.depth]

    @property
    def skippable(self) -> int:
        """How many iterations it may be moved forward."""
        thread, depth = self.thread, self.span.depth
        if thread.index[depth] < self.first_alike:
            return 0
        return thread.count[depth] - 1 - self.last_unlike - thread.index[depth]


@dataclass(eq=False)
class ContentionGroup:
    """The sync groups of one loop that share stations, and so affect one another's timing."""

    scheduler: Scheduler
    members: list[WatchedLoop]
    sync_groups: list[list[WatchedLoop]]
    # The skipper's worklist, which it joins when its slowest member starts another iteration.
    due: dict[ContentionGroup, None]
    most_marks: int
    # A pass is the start of an iteration. For each, how many members have yet to make it.
    missing: dict[int, int] = field(default_factory=dict)
    # The passes since it was last skipped or its loop entered, and the next at which to look.
    passed: int = 0
    next_look: int = 0

    def worth_a_look(self) -> bool:
        """Counts a pass, and says whether to look for a period. That is done ever more rarely."""
        self.passed += 1
        if self.passed < self.next_look:
            return False
        self.next_look = self.passed + self.passed // _LOOKS_AT_FIRST
        return True

    def start_afresh(self) -> None:
        """Goes back to looking at every pass."""
        self.passed = self.next_look = 0


def watch_loops(
    scheduler: Scheduler, spans: list[LoopSpan], due: dict[ContentionGroup, None]
) -> list[WatchedLoop]:
    """Has the threads of every loop that could be skipped mark their iterations."""
    loops: dict[int, list[LoopSpan]] = {}
    for span in spans:
        loops.setdefault(span.loop.id, []).append(span)
    enlisted: list[WatchedLoop] = []
    for found in loops.values():
        if min(span.loop.count for span in found) < _FEWEST_ITERATIONS:
            continue
        if _brief(found):
            continue
        members = [_member(scheduler, span) for span in found]
        sync_groups = [
            sync_group
            for sync_group in _joined([(m, m.balance) for m in members])
            if _alike(sync_group)
        ]
        sync_groups = [sync_group for sync_group in sync_groups if _long_enough(sync_group)]
        used = [(t, {s for m in t for task in m.tasks for s in task.stations}) for t in sync_groups]
        for sharing in _joined(used):
            everyone = [member for sync_group in sharing for member in sync_group]
            most_marks = min(_MOST_MARKS, max(_FEWEST_MARKS, _MARKS // len(everyone)))
            group = ContentionGroup(scheduler, everyone, sharing, due, most_marks)
            for sync_group in sharing:
                for member in sync_group:
                    member.group, member.sync_group = group, sync_group
                    observe(member.span, member)
            enlisted += everyone
    return enlisted


def _brief(spans: list[LoopSpan]) -> bool:
    """Whether a loop runs so few tasks that watching it would cost more than simulating it."""
    innermost = all(task.loops[-1] is span for span in spans for task in span.tasks)
    return innermost and sum(span.loop.count * len(span.tasks) for span in spans) <= _FEW_TASKS


def _member(scheduler: Scheduler, span: LoopSpan) -> WatchedLoop:
    summary, loop = summarize_iteration(span.loop), span.loop.id
    tested = summary.tests_first | summary.tests_last
    return WatchedLoop(
        span.thread,
        span,
        span.tasks,
        summary.balance,
        first_alike=int(loop in summary.tests_first),
        last_unlike=int(loop in summary.tests_last),
        tested_depths=[depth for depth, outer in enumerate(span.outer) if outer in tested],
        bounding_depths=[d for d, outer in enumerate(span.outer) if outer in summary.bounded_by],
        lead=max([1, *(scheduler.values[signal] for signal in summary.taken)]),
        regular=summary.regular,
    )


def _alike(sync_group: list[WatchedLoop]) -> bool:
    """Whether every iteration does the same, and leaves each signal as it found it."""
    balance: dict[int, int] = {}
    for member in sync_group:
        for signal, change in member.balance.items():
            balance[signal] = balance.get(signal, 0) + change
    return all(member.regular for member in sync_group) and not any(balance.values())


def _long_enough(sync_group: list[WatchedLoop]) -> bool:
    """Whether the loop outlasts its measuring, which takes two periods if threads can run ahead."""
    count = sync_group[0].span.loop.count
    return count > _FEWEST_ITERATIONS + 1 or all(member.lead == 1 for member in sync_group)


def _joined(items: Sequence[tuple[_Item, Iterable[Hashable]]]) -> list[list[_Item]]:
    """Partitions items, each given with its keys, so that those which share a key are together."""
    holders: dict[Hashable, int] = {}
    links = [
        [number, *{holders.setdefault(key, number) for key in keys}]
        for number, (_, keys) in enumerate(items)
    ]
    return [[items[number][0] for number in sorted(found)] for found in connected(links)]
