"""Moves threads forward by whole periods: their loops at once, their jobs for later."""

from heapq import heapify

from comet_sim.sim.kernel import Kernel
from comet_sim.sim.periods.measure import Period
from comet_sim.sim.periods.teams import Member
from comet_sim.sim.state import COMPUTES, FLOWS, LEAVES, QUEUED, Job, Runner
from comet_sim.sim.stations import Unit


def jump(
    kernel: Kernel, period: Period, times: int, span: int, nested: dict[Runner, list[Member]]
) -> None:
    """`nested` has the loops of each thread that are watched for periods."""
    shift, now = times * period.ticks, kernel.now
    for member, (early, late) in zip(period.members, period.marks, strict=True):
        runner, seat = member.runner, member.seat
        assert early.counters is not None
        assert late.counters is not None
        runner.index[seat.depth] += times * period.iterations
        runner.counters = [
            total + times * (after - before)
            for total, before, after in zip(
                runner.counters, early.counters, late.counters, strict=True
            )
        ]
        for step in member.steps:
            if late.counters[step.slot] > early.counters[step.slot]:
                step.last_end += shift
        runner.since += shift
        if runner.landing > now:
            runner.landing += shift
        for job in runner.jobs:
            if job.step.pc < 0 or seat.enter < job.step.pc < seat.leave:
                job.paused += shift
                put_off(kernel, job, shift)
        for inner in nested[runner]:
            if inner.seat.depth > seat.depth and inner.marks:
                last = inner.marks[-1]
                inner.marks = [last._replace(time=last.time + shift, counters=None)]
        # A thread that is in a skipped span already begins this one when that ends.
        start = max(now, runner.skipped_until)
        runner.skipped_until = start + shift
        offset = member.marks[-1].time - early.time
        kernel.repeats += (span, runner.number, seat.loop, start, start + shift, times)
        kernel.repeats += (
            period.iterations,
            early.rows,
            late.rows,
            early.repeats,
            late.repeats,
            offset,
        )
        kernel.repeat_count += 1


def move_units(parts: list[tuple[Period, int]]) -> None:
    """Takes a skipped span out of the time that units have been unused or asked for.

    A unit that serves several of the loops moves once, as far as the first that comes back to it.
    """
    shifts: dict[Unit, int] = {}
    for period, times in parts:
        shift = times * period.ticks
        for step in (step for member in period.members for step in member.steps):
            if step.unit:
                shifts[step.unit] = min(shift, shifts.get(step.unit, shift))
    for unit, shift in shifts.items():
        unit.free_since += shift
        unit.queue = [(entry[0] + shift, *entry[1:]) for entry in unit.queue]
        heapify(unit.queue)


def put_off(kernel: Kernel, job: Job, ticks: int, moved_bytes: float = 0) -> None:
    """Has a job stand still for a time, in which a flow may be said to have moved some bytes."""
    unit, flows = job.step.unit, job.step.flows
    if job.phase == FLOWS:
        assert flows is not None
        job.left = max(0, flows.left(job, kernel.now) - moved_bytes)
        flows.catch_up(kernel.now)
        job.lost = dict(flows.lost_by(job))
        if moved_bytes and job.lost:
            limit = flows.limit if flows.limit >= 0 else max(job.lost, key=job.lost.__getitem__)
            job.lost[limit] = job.lost.get(limit, 0) + ticks - moved_bytes / flows.ceiling
        flows.domain.remove(job)
        job.phase = LEAVES
        kernel.book(job, kernel.now + ticks)
    elif job.phase == COMPUTES:
        assert unit is not None
        job.due += ticks
        unit.set_alarm(job.due)
    elif job.phase != QUEUED:
        kernel.book(job, job.due + ticks)
