"""Decides when to skip, and how far."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import chain, count
from typing import NamedTuple

from comet_sim.sim.code import Seat
from comet_sim.sim.kernel import Kernel
from comet_sim.sim.periods.jump import jump, move_units, put_off
from comet_sim.sim.periods.measure import (
    TOLERANCE,
    Period,
    Stance,
    alongside,
    drifting,
    fullest_ticks,
    periods,
    same_phases,
    stance,
    together,
)
from comet_sim.sim.periods.outsiders import NEVER, Neighbourhood, Outsiders
from comet_sim.sim.periods.teams import Group, Member, enlist
from comet_sim.sim.state import ARRIVES, FLOWS, Job, Runner

# Loops with different periods are skipped by whole periods of their own. Those that come out
# first meet less contention until the last does: that time may be this share of the span.
_MISFIT = 5 * TOLERANCE
_STANCES_KEPT = 4
# Periods that are locked together still differ by the rounding of each task to ticks.
_ROUNDING = 1 + 1e-5


class Skip(NamedTuple):
    """Periods that are skipped together, each with its number of times."""

    parts: list[tuple[Period, int]]
    ticks: int
    # The long flows that go on meanwhile, with their mean rates in bytes a tick.
    flows: dict[Job, float]
    # Whether nothing but the end of a loop limits it.
    whole: bool


@dataclass
class Notes:
    """What is known about one group."""

    outsiders: Outsiders
    # Periods that it has had with the machine to itself, by the stance that it had them in.
    found: dict[Hashable, list[tuple[Stance, Period]]] = field(default_factory=dict)
    # At its latest iterations: the time, and the bytes left of each flow of an outsider.
    watched: deque[tuple[int, dict[Job, float]]] = field(default_factory=deque)


class Skipper:
    def __init__(self, kernel: Kernel, runners: list[Runner], seats: list[Seat]) -> None:
        self.kernel = kernel
        self.due: dict[Group, None] = {}
        self.loops: dict[Runner, list[Member]] = {}
        for member in enlist(kernel, seats, self.due):
            self.loops.setdefault(member.runner, []).append(member)
        self.around = Neighbourhood(kernel, runners)
        self.notes: dict[Group, Notes] = {}
        self.spans = count()

    def look(self) -> None:
        """At the end of an instant, tries each group whose slowest member has gone round."""
        for group in sorted(self.due, key=lambda group: group.members[0].seat.depth):
            # Background traffic is skipped only along with the work that the run waits for.
            if not _background(group.members) and (skip := self._best(group)):
                group.start_afresh()
                span = next(self.spans)
                for job, rate in skip.flows.items():
                    put_off(self.kernel, job, skip.ticks, rate * skip.ticks)
                for period, times in skip.parts:
                    jump(self.kernel, period, times, span, self.loops)
                move_units(skip.parts)
        self.due.clear()

    def _best(self, group: Group) -> Skip | None:
        members, best = group.members, None
        notes = self._watch(group) if together(members) and _room(members) else None
        if not group.worth_a_look():
            return None
        if notes:
            now = stance(members, self.kernel.now)
            if skip := self._remembered(notes, now):
                return skip
            for period in chain(periods(members, twice=False), drifting(members)):
                skip = self._fit(notes, [_feasible(period)], notes.outsiders)
                if skip and len(skip.parts) == 1 and not skip.flows:
                    kept = notes.found.setdefault(now.key, [])
                    kept[:] = [(now, skip.parts[0][0]), *kept][:_STANCES_KEPT]
                if skip and (best is None or skip.ticks > best.ticks):
                    best = skip
                if skip and skip.whole:
                    break
        if best is None and len(group.teams) > 1:
            return self._each_at_its_pace(group)
        return best

    def _watch(self, group: Group) -> Notes:
        if group not in self.notes:
            inside = {member.runner for member in group.members}
            self.notes[group] = Notes(self.around.outsiders(group.members, inside))
        notes, now = self.notes[group], self.kernel.now
        if notes.watched and notes.watched[-1][0] == now:
            return notes
        left = {
            job: job.step.flows.left(job, now)
            for runner in notes.outsiders
            for job in runner.jobs
            if job.phase == FLOWS and job.step.flows
        }
        notes.watched.append((now, left))
        if len(notes.watched) > group.most_marks:
            notes.watched.popleft()
        return notes

    def _remembered(self, notes: Notes, now: Stance) -> Skip | None:
        for then, period in notes.found.get(now.key, ()):
            if same_phases(then, now, period, _room(period.members) // period.iterations):
                undisturbed = period._replace(since=self.kernel.now)
                return self._fit(notes, [undisturbed], notes.outsiders)
        return None

    def _each_at_its_pace(self, group: Group) -> Skip | None:
        """Teams that only share resources need not keep step."""
        found = []
        for team in group.teams:
            if together(team) and _room(team) * _MISFIT >= 1:
                period = next(periods(team, twice=True), None)
                if period is None:
                    return None
                found.append(period)
        if not found:
            return None
        members = [member for period in found for member in period.members]
        outsiders = self.around.outsiders(members, {member.runner for member in members})
        return self._fit(self._watch(group), found, outsiders)

    def _fit(self, notes: Notes, found: list[Period], outsiders: Outsiders) -> Skip | None:
        """The longest skip of these periods that the outsiders allow."""
        now, since = self.kernel.now, min(period.since for period in found)
        still = {member.runner: NEVER for period in found for member in period.members}
        flows: dict[Job, float] = {}
        others = list(outsiders.items())
        for runner, steps in others:
            if runner in still:
                continue
            jobs = [job for job in runner.jobs if job.phase != ARRIVES and job.step in steps]
            rates = {job: _mean_rate(notes, job, since, now) for job in jobs}
            if all(rates.values()) and all(step.last_end - step.latency <= since for step in steps):
                flows.update(rates)
                continue
            # A period that is only remembered says nothing of this company.
            longest = max(found, key=lambda period: period.ticks)
            rider = self._rider(runner, longest) if since < now else None
            if rider is None:
                return None
            found = [*found, rider]
            still.update((member.runner, NEVER) for member in rider.members)
            others += self.around.outsiders(rider.members, set(still)).items()
        flows = {job: rate for job, rate in flows.items() if job.runner not in still}
        ends = {job: now + notes.watched[-1][1][job] / rate for job, rate in flows.items()}
        moves = [self.around.next_move(runner, still, ends) for runner, _ in others]
        # Threads that have just been skipped would begin this span when that one ends.
        start = max(now, *(m.runner.skipped_until for period in found for m in period.members))
        return _longest(found, max(0, min(moves, default=NEVER) - start), flows)

    def _rider(self, runner: Runner, beside: Period) -> Period | None:
        """A loop of another thread that has been going round steadily all through a period."""
        teams = [member.team for member in self.loops.get(runner, ()) if together(member.team)]
        tried = [alongside(team, beside) for team in teams]
        found = [p for p in tried if p and _room(p.members) >= p.iterations]
        return max(found, key=lambda p: _room(p.members) // p.iterations * p.ticks, default=None)


def _room(members: list[Member]) -> int:
    return max(0, min(member.room for member in members))


def _background(members: list[Member]) -> bool:
    return all(member.runner.background for member in members)


def _feasible(period: Period) -> Period:
    """A measured period may be a little shorter than its work allows."""
    return period._replace(ticks=max(period.ticks, fullest_ticks(period)))


def _mean_rate(notes: Notes, job: Job, since: int, now: int) -> float:
    """Of a flow that has been in flight since then; otherwise 0."""
    if job.start > since or job not in notes.watched[-1][1]:
        return 0
    for time, left in notes.watched:
        if since <= time < now and job in left:
            return (left[job] - notes.watched[-1][1][job]) / (now - time)
    return 0


def _longest(found: list[Period], horizon_ticks: float, flows: dict[Job, float]) -> Skip | None:
    most = [_room(period.members) // period.iterations for period in found]
    reach = min(times * period.ticks for times, period in zip(most, found, strict=True))
    span = int(min(reach, horizon_ticks))
    parts = [
        (period, min(times, span // period.ticks) if period.ticks else times)
        for times, period in zip(most, found, strict=True)
    ]
    spans = [times * p.ticks for p, times in parts if not _background(p.members)]
    if not all(times for p, times in parts if not _background(p.members)):
        return None
    if max(spans) - min(spans) > _MISFIT * max(spans):
        return None
    span = min(spans)
    for at, (period, _) in enumerate(parts):
        if _background(period.members) and period.ticks:
            # Background traffic comes back just when the work does. Any sooner, it would have
            # the links to itself and send more than they can carry.
            times = min(most[at], int(span / period.ticks * _ROUNDING))
            if span - times * period.ticks > _MISFIT * span or not times:
                return None
            parts[at] = period._replace(ticks=span // times), times
    return Skip(parts, span, flows, reach <= horizon_ticks)
