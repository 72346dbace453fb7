"""Carries out a skip: advances loop indices and counters, and postpones what is under way."""

from comet_sim.sim.periods.groups import WatchedLoop
from comet_sim.sim.periods.measure import Period
from comet_sim.sim.processes.hardware import Processes
from comet_sim.sim.processes.timer import NO_TASK
from comet_sim.sim.state import ThreadState


def jump(
    processes: Processes,
    period: Period,
    times: int,
    skip_number: int,
    nested: dict[ThreadState, list[WatchedLoop]],
) -> None:
    """Moves the threads of `period` forward by `times` periods.

    `skip_number` goes into the trace. `nested` has the watched loops of each thread.
    """
    scheduler = processes.scheduler
    shift, now = times * period.ticks, scheduler.now
    for member, (early, late) in zip(period.members, period.marks, strict=True):
        thread, span = member.thread, member.span
        assert early.counters is not None
        assert late.counters is not None
        thread.index[span.depth] += times * period.iterations
        thread.counters = [
            total + times * (after - before)
            for total, before, after in zip(
                thread.counters, early.counters, late.counters, strict=True
            )
        ]
        for task in member.tasks:
            if late.counters[task.counter_offset] > early.counters[task.counter_offset]:
                task.last_end += shift
        thread.since += shift
        if thread.landing > now:
            thread.landing += shift
        for execution in thread.executions:
            if execution.task is NO_TASK or span in execution.task.loops:
                execution.paused += shift
                processes.postpone(execution, shift)
        # Earlier marks of inner loops would count the skip as part of an iteration.
        for inner in nested[thread]:
            if inner.span.depth > span.depth and inner.marks:
                last = inner.marks[-1]
                inner.marks = [last._replace(time=last.time + shift, counters=None)]
        # A thread that is in a skipped span already begins this one when that ends.
        start = max(now, thread.skipped_until)
        thread.skipped_until = start + shift
        offset = member.marks[-1].time - early.time
        # One entry of `trace.model.Repeats`.
        scheduler.repeats += (skip_number, thread.number, span.loop.id, start, start + shift, times)
        scheduler.repeats += (
            period.iterations,
            early.rows,
            late.rows,
            early.repeats,
            late.repeats,
            offset,
        )
        scheduler.repeat_count += 1


def move_units(processes: Processes, parts: list[tuple[Period, int]]) -> None:
    """Keeps skipped time from counting as time that units were unused or asked for.

    A unit that serves several of the loops moves once, by the shortest of their skips.
    """
    shifts: dict[int, int] = {}
    for period, times in parts:
        shift = times * period.ticks
        for task in (task for member in period.members for task in member.tasks):
            if task.unit >= 0:
                shifts[task.unit] = min(shift, shifts.get(task.unit, shift))
    for unit, shift in shifts.items():
        processes.units[unit].skip(shift)
