"""Carries out a skip: advances loop indices and counters, and postpones what is under way."""

from comet_sim.sim.periods.groups import IterationMark, WatchedLoop
from comet_sim.sim.periods.measure import Period
from comet_sim.sim.processes.hardware import Processes
from comet_sim.sim.processes.timer import NO_TASK
from comet_sim.sim.state import TaskState, ThreadState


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
        ran = _ran(member, early, late)
        for task in ran:
            task.last_end += shift
        if thread.waits and early.waits and late.waits and all(task.unit < 0 for task in ran):
            # It only waits through this loop, and its next computation is charged with all of that.
            for reason, (before, after) in enumerate(zip(early.waits, late.waits, strict=True)):
                thread.waits[reason] += times * (after - before)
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
        for member, marks in zip(period.members, period.marks, strict=True):
            for unit in {task.unit for task in _ran(member, *marks) if task.unit >= 0}:
                shifts[unit] = min(shift, shifts.get(unit, shift))
    for unit, shift in shifts.items():
        processes.units[unit].skip(shift)


def _ran(member: WatchedLoop, early: IterationMark, late: IterationMark) -> list[TaskState]:
    """The tasks that a thread began between two marks."""
    before, after = early.counters, late.counters
    assert before is not None
    assert after is not None
    return [t for t in member.tasks if after[t.counter_offset] > before[t.counter_offset]]
