"""Starts and ends tasks, passes signals, and arbitrates at the end of each instant."""

from heapq import heappop, heappush
from typing import Any

from simpy import Event

from comet_sim.sim.state import ARRIVES, COMPUTES, ENDS, LEAVES, QUEUED, WAKES, Job, Runner, Step
from comet_sim.sim.stations import Clock, Domain, Unit

_COLLECTIVE = 1
_NO_STEP = Step(-1, 0, 0, pc=-1)


class Kernel:
    def __init__(self, signals: tuple[int, ...]) -> None:
        self.clock = Clock()
        self.now = 0
        self.values = list(signals)
        # For each signal: None, its blocked taker, or a list of threads whose tests look at it.
        self.waiting: list[Any] = [None] * len(signals)
        self.ready: list[Runner] = []
        self.units: dict[int, Unit] = {}
        self.changed: dict[Domain, None] = {}
        self.contested: dict[Unit, None] = {}
        # Jobs that need nothing but time, by the instant at which they are due.
        self.calendar: dict[int, list[Job]] = {}
        # The columns of `Rows` (but for the weight), `Occupancy` and `Repeats`, row after row.
        self.rows: list[int] = []
        self.occupancy: list[int] = []
        self.repeats: list[int] = []
        self.row_count = self.repeat_count = 0
        self.working = 0
        self.last_row = -1
        # When the thread of `last_row` ended, and its number.
        self.last_ended = (-1, -1)

    def unit(self, number: int) -> Unit:
        if number not in self.units:
            self.units[number] = Unit(self.clock, self.finish, number)
        return self.units[number]

    def book(self, job: Job, due: int) -> None:
        """A job that is booked again is due at the later time only."""
        job.due = due
        jobs = self.calendar.get(due)
        if jobs is None:
            self.calendar[due] = [job]
            self.clock[due].append(self._come_due)
        else:
            jobs.append(job)

    def sleep(self, runner: Runner, until: int, cause: int) -> None:
        self.book(Job(runner, _NO_STEP, self.now, cause, WAKES), until)

    def give(self, signals: tuple[int, ...], cause: int) -> None:
        waiting = self.waiting
        for signal in signals:
            runner = waiting[signal]
            if runner is None:
                self.values[signal] += 1
            elif runner.__class__ is list:
                self.values[signal] += 1
                self.notify(signal, cause)
            else:
                waiting[signal] = None
                runner.cause = cause
                if runner.waits:
                    runner.waits[runner.reason] += self.now - runner.since
                self.ready.append(runner)

    def notify(self, signal: int, cause: int) -> None:
        """Has the threads that wait on a test of this signal try it again."""
        watchers, self.waiting[signal] = self.waiting[signal], []
        for runner in watchers:
            self.resume(runner, cause)

    def resume(self, runner: Runner, cause: int) -> None:
        runner.cause = cause
        if runner.waits:
            runner.waits[runner.reason] += self.now - runner.since
        self.ready.append(runner)

    def start(self, runner: Runner, step: Step) -> None:
        now = self.now
        job = Job(runner, step, now, runner.cause, ENDS)
        runner.counters[step.slot] += 1
        unit = step.unit
        if unit is not None:
            if len(unit.threads) == 1:
                self._occupy(unit, job)
            else:
                job.phase = QUEUED
                heappush(unit.queue, (now, runner.name, runner.number, job))
                self.contested[unit] = None
            return
        if step.first_start < 0:
            step.first_start = now
        flows = step.flows
        if flows is None:
            self.book(job, now + step.delay + step.ticks)
        elif step.delay:
            job.phase, job.left = LEAVES, step.size
            self.book(job, now + step.delay)
        else:
            flows.domain.add(flows, job, step.size, now)

    def finish(self, job: Job, limit: int) -> None:
        now, step, runner, row = self.now, job.step, job.runner, self.row_count
        self.row_count = row + 1
        del runner.jobs[job]
        took = now - job.start - job.paused
        if took <= step.delay + step.ticks + 1:
            limit = -1
        self.rows += (
            step.task,
            job.start,
            now,
            job.paused,
            job.cause,
            job.waited,
            job.reason,
            limit,
        )
        runner.counters[step.slot + 1] += took
        step.last_end = landing = now + step.latency
        unit = step.unit
        if unit is not None:
            unit.job, unit.free_since, unit.last_row = None, now, row
            if unit.queue:
                self.contested[unit] = None
        else:
            if landing >= runner.landing:
                runner.landing, runner.landing_row = landing, row
            if step.sent:
                self.give(step.sent, row)
            for latency, signals in step.arrivals:
                arrival = Job(runner, step, now, row, ARRIVES)
                arrival.signals = signals
                self.book(arrival, now + latency)
            if not step.blocking:
                runner.open -= 1
                if runner.flushing and not runner.open:
                    runner.flushing = False
                    self.resume(runner, row)
                return
            if step.collective and runner.waits:
                runner.waits[_COLLECTIVE] += took
        runner.cause = row
        self.ready.append(runner)

    def grant_units(self) -> None:
        """A free unit goes to the task that asked first, and among those by thread name."""
        for unit in self.contested:
            if unit.job is None:
                job = heappop(unit.queue)[3]
                if job.start + job.paused < self.now:
                    job.cause = unit.last_row
                job.start, job.paused = self.now, 0
                self._occupy(unit, job)
        self.contested.clear()

    def _occupy(self, unit: Unit, job: Job) -> None:
        now, step, runner = self.now, job.step, job.runner
        unit.job = job
        if step.first_start < 0:
            step.first_start = now
        waits = runner.waits
        assert waits is not None
        if waits[0] or waits[1] or waits[2]:
            _charge_waits(job, waits, max(0, now - unit.free_since))
        flows = step.flows
        if flows is None:
            job.phase, job.due = COMPUTES, now + step.ticks
            unit.set_alarm(job.due)
        else:
            flows.domain.add(flows, job, step.size, now)

    def _come_due(self, _: Event) -> None:
        now = self.now
        for job in self.calendar.pop(now):
            phase = job.phase
            if job.due != now:
                continue
            if phase == ARRIVES:
                del job.runner.jobs[job]
                self.give(job.signals, job.cause)
            elif phase == ENDS:
                self.finish(job, -1)
            elif phase == WAKES:
                del job.runner.jobs[job]
                self.resume(job.runner, job.cause)
            else:
                flows = job.step.flows
                assert flows is not None
                flows.domain.add(flows, job, job.left, now)


def _charge_waits(job: Job, waits: list[int], unused_ticks: int) -> None:
    """A thread's waits count against the unit that it needs next, so far as that was unused."""
    counters, slot = job.runner.counters, job.step.slot + 2
    longest = 0
    for reason in (1, 0, 2):
        waited = waits[reason]
        if waited:
            waits[reason] = 0
            if waited > unused_ticks:
                waited = unused_ticks
            unused_ticks -= waited
            counters[slot + reason] += waited
            job.waited += waited
            if waited > longest:
                longest, job.reason = waited, reason
