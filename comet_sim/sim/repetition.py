"""Carries out `Repeat`: counts work that has ended as done again, without running it."""

from collections.abc import Sequence

from comet_sim.program.instructions import Repeat
from comet_sim.sim.scheduler import Scheduler
from comet_sim.sim.state import COUNTERS_PER_TASK, ThreadState


def repeat(scheduler: Scheduler, instruction: Repeat, threads: Sequence[ThreadState]) -> int:
    """Credits `threads` with the repeats, and returns the time at which the last would end."""
    now, times = scheduler.now, instruction.times
    starts = (task.first_start for thread in threads for task in thread.tasks)
    period = now - min(start for start in starts if start >= 0)
    end = now + times * period
    # Spans of loops are numbered by the same count, so no two spans have one number.
    span = earlier = scheduler.repeat_count
    for thread in threads:
        if any(thread.counters[::COUNTERS_PER_TASK]):
            thread.counters = [value * (times + 1) for value in thread.counters]
            # One entry of `trace.model.Repeats`, which covers all that the thread has done.
            scheduler.repeats += (span, thread.number, instruction.loop, now, end, times)
            scheduler.repeats += (0, 0, scheduler.row_count, 0, earlier, period)
            scheduler.repeat_count += 1
    return end
