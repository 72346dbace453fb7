"""Decides when to skip a loop, and by how many periods."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from comet_sim.sim.periods.groups import ContentionGroup, WatchedLoop, watch_loops
from comet_sim.sim.periods.jump import jump, move_units
from comet_sim.sim.periods.known_fields import check_fields
from comet_sim.sim.periods.measure import (
    TOLERANCE,
    Period,
    PhaseSignature,
    bottleneck_ticks,
    concurrent_period,
    in_same_run,
    periods,
    phase_signature,
    same_phases,
    slowest_period,
)
from comet_sim.sim.periods.outsiders import Neighbours, Outsiders
from comet_sim.sim.processes.hardware import Processes
from comet_sim.sim.state import FLOWING, IN_FLIGHT, Execution, LoopSpan, ThreadState

# Loops with different periods are each skipped by whole periods of their own, so some resume
# early and meet too little contention for a while. That while may be this share of the skip.
_MISFIT = 5 * TOLERANCE
# How many periods are cached under one key.
_SIGNATURES_KEPT = 4
# Periods that are locked to each other still differ by the rounding of each task to ticks.
_ROUNDING = 1 + 1e-5


class Skip(NamedTuple):
    """Periods that are skipped at once, each with its number of times."""

    parts: list[tuple[Period, int]]
    ticks: int
    # Outsiders' long flows, which go on meanwhile, with their mean rates in bytes a tick.
    flows: dict[Execution, float]
    # Whether nothing but the end of a loop limits it.
    whole: bool


@dataclass
class GroupHistory:
    """What has been learned about one contention group."""

    outsiders: Outsiders
    # Cached periods, measured with no outsider active, by the key of their phase signature.
    found: dict[Hashable, list[tuple[PhaseSignature, Period]]] = field(default_factory=dict)
    # At its latest iterations: the time, and the bytes left of each flow of an outsider.
    watched: deque[tuple[int, dict[Execution, float]]] = field(default_factory=deque)


class Skipper:
    def __init__(
        self, processes: Processes, threads: list[ThreadState], spans: list[LoopSpan]
    ) -> None:
        check_fields()
        self.processes = processes
        self.scheduler = scheduler = processes.scheduler
        # The groups whose slowest member has started an iteration in this instant.
        self.due: dict[ContentionGroup, None] = {}
        self.loops: dict[ThreadState, list[WatchedLoop]] = {}
        for member in watch_loops(scheduler, spans, self.due):
            self.loops.setdefault(member.thread, []).append(member)
        self.neighbours = Neighbours(scheduler, threads)
        self.histories: dict[ContentionGroup, GroupHistory] = {}

    def look(self) -> None:
        """At the end of an instant, tries each group whose slowest member has gone round."""
        for group in sorted(self.due, key=lambda group: group.members[0].span.depth):
            # Background traffic is skipped only along with the work that the run waits for.
            if not _background(group.members) and (skip := self._best(group)):
                group.start_afresh()
                number = self.scheduler.repeat_count
                for execution, rate in skip.flows.items():
                    self.processes.postpone(execution, skip.ticks, rate * skip.ticks)
                for period, times in skip.parts:
                    jump(self.processes, period, times, number, self.loops)
                move_units(self.processes, skip.parts)
        self.due.clear()

    def _best(self, group: ContentionGroup) -> Skip | None:
        """The longest skip that a group allows now, by a cached or a newly measured period."""
        members, best = group.members, None
        history = self._watch(group) if in_same_run(members) and _skippable(members) else None
        if not group.worth_a_look():
            return None
        if history:
            now = phase_signature(members, self.scheduler.now)
            if skip := self._cached(history, now):
                return skip
            for period in chain(periods(members, twice=False), slowest_period(members)):
                skip = self._fit(history, [_feasible(period)], history.outsiders)
                if skip and len(skip.parts) == 1 and not skip.flows:
                    kept = history.found.setdefault(now.key, [])
                    kept[:] = [(now, skip.parts[0][0]), *kept][:_SIGNATURES_KEPT]
                if skip and (best is None or skip.ticks > best.ticks):
                    best = skip
                if skip and skip.whole:
                    break
        if best is None and len(group.sync_groups) > 1:
            return self._each_with_own_period(group)
        return best

    def _watch(self, group: ContentionGroup) -> GroupHistory:
        """Notes how far the outsiders' flows have come, so that their mean rates can be found."""
        if group not in self.histories:
            inside = {member.thread for member in group.members}
            self.histories[group] = GroupHistory(self.neighbours.outsiders(group.members, inside))
        history, now = self.histories[group], self.scheduler.now
        if history.watched and history.watched[-1][0] == now:
            return history
        left = {
            execution: execution.task.flows.left(execution, now)
            for thread in history.outsiders
            for execution in thread.executions
            if execution.phase == FLOWING and execution.task.flows
        }
        history.watched.append((now, left))
        if len(history.watched) > group.most_marks:
            history.watched.popleft()
        return history

    def _cached(self, history: GroupHistory, now: PhaseSignature) -> Skip | None:
        """A skip by a period that was measured earlier under the same phase signature."""
        for then, period in history.found.get(now.key, ()):
            if same_phases(then, now, period, _skippable(period.members) // period.iterations):
                undisturbed = period._replace(since=self.scheduler.now)
                return self._fit(history, [undisturbed], history.outsiders)
        return None

    def _each_with_own_period(self, group: ContentionGroup) -> Skip | None:
        """A skip in which each sync group has its own period, where the whole group has none."""
        found = []
        for sync_group in group.sync_groups:
            if in_same_run(sync_group) and _skippable(sync_group) * _MISFIT >= 1:
                period = next(periods(sync_group, twice=True), None)
                if period is None:
                    return None
                found.append(period)
        if not found:
            return None
        members = [member for period in found for member in period.members]
        outsiders = self.neighbours.outsiders(members, {member.thread for member in members})
        return self._fit(self._watch(group), found, outsiders)

    def _fit(self, history: GroupHistory, found: list[Period], outsiders: Outsiders) -> Skip | None:
        """The longest skip of these periods that the outsiders allow."""
        now, since = self.scheduler.now, min(period.since for period in found)
        still = {member.thread for period in found for member in period.members}
        flows: dict[Execution, float] = {}
        others = list(outsiders.items())
        for thread, tasks in others:
            if thread in still:
                continue
            active = [e for e in thread.executions if e.phase != IN_FLIGHT and e.task in tasks]
            rates = {flow: _mean_rate(history, flow, since, now) for flow in active}
            # An outsider that was idle, or in the same flows throughout, is a constant load.
            if all(rates.values()) and all(task.last_end - task.latency <= since for task in tasks):
                flows.update(rates)
                continue
            # This outsider is active, so it must be in a steady loop that can be skipped too. A
            # cached period was measured without it, and cannot vouch for it.
            longest = max(found, key=lambda period: period.ticks)
            concurrent = self._concurrent_loop(thread, longest) if since < now else None
            if concurrent is None:
                return None
            found = [*found, concurrent]
            still.update(member.thread for member in concurrent.members)
            others += self.neighbours.outsiders(concurrent.members, still).items()
        flows = {flow: rate for flow, rate in flows.items() if flow.thread not in still}
        ends = {flow: now + history.watched[-1][1][flow] / rate for flow, rate in flows.items()}
        move = self.neighbours.first_move((thread for thread, _ in others), still, ends)
        # Threads that have just been skipped would begin this skip when that one ends.
        start = max(now, *(m.thread.skipped_until for period in found for m in period.members))
        return _longest(found, max(0, move - start), flows)

    def _concurrent_loop(self, thread: ThreadState, beside: Period) -> Period | None:
        """The period of a loop that an outsider has run steadily all through `beside`, if any."""
        sync_groups = [
            member.sync_group
            for member in self.loops.get(thread, ())
            if in_same_run(member.sync_group)
        ]
        tried = [concurrent_period(sync_group, beside) for sync_group in sync_groups]
        found = [p for p in tried if p and _skippable(p.members) >= p.iterations]
        return max(
            found, key=lambda p: _skippable(p.members) // p.iterations * p.ticks, default=None
        )


def _skippable(members: list[WatchedLoop]) -> int:
    """How many iterations all of these threads may be moved forward."""
    return max(0, min(member.skippable for member in members))


def _background(members: list[WatchedLoop]) -> bool:
    return all(member.thread.background for member in members)


def _feasible(period: Period) -> Period:
    """Lengthens a period to what its bottleneck needs. A measurement may fall just short."""
    return period._replace(ticks=max(period.ticks, bottleneck_ticks(period)))


def _mean_rate(history: GroupHistory, execution: Execution, since: int, now: int) -> float:
    """The mean bytes a tick of a flow that has been moving ever since `since`; otherwise 0."""
    if execution.start > since or execution not in history.watched[-1][1]:
        return 0
    for time, left in history.watched:
        if since <= time < now and execution in left:
            return (left[execution] - history.watched[-1][1][execution]) / (now - time)
    return 0


def _longest(
    found: list[Period], horizon_ticks: float, flows: dict[Execution, float]
) -> Skip | None:
    """The longest skip, in whole periods of each loop, that ends within `horizon_ticks`.

    None if the loops would resume too far apart.
    """
    most = [_skippable(period.members) // period.iterations for period in found]
    reach = min(times * period.ticks for times, period in zip(most, found, strict=True))
    ticks = int(min(reach, horizon_ticks))
    parts = [
        (period, min(times, ticks // period.ticks) if period.ticks else times)
        for times, period in zip(most, found, strict=True)
    ]
    lengths = [times * p.ticks for p, times in parts if not _background(p.members)]
    if not all(times for p, times in parts if not _background(p.members)):
        return None
    if max(lengths) - min(lengths) > _MISFIT * max(lengths):
        return None
    ticks = min(lengths)
    for at, (period, _) in enumerate(parts):
        if _background(period.members) and period.ticks:
            # Background traffic resumes just when the work does. Any sooner, it would have
            # the links to itself and send more than they can carry.
            times = min(most[at], int(ticks / period.ticks * _ROUNDING))
            if ticks - times * period.ticks > _MISFIT * ticks or not times:
                return None
            parts[at] = period._replace(ticks=ticks // times), times
    return Skip(parts, ticks, flows, reach <= horizon_ticks)
