"""How far a run has got."""

from collections.abc import Callable
from math import prod

from comet_sim.sim.state import ASLEEP, IN_FLIGHT, TaskState, ThreadState

# Called now and then with the fraction of the work that is done and the seconds expected to remain.
Progress = Callable[[float, float], None]
_SAMPLED_THREADS = 64
# What is reported until the run is over, so that no display rounds it up to 100%.
_MOST_DONE = 0.99


def rising(report: Progress) -> Progress:
    """Passes progress on, but never lets it fall or reach 100%, as a sampled estimate may."""
    shown = 0.0

    def advance(done: float, seconds_left: float) -> None:
        nonlocal shown
        shown = min(_MOST_DONE, max(shown, done))
        report(shown, seconds_left)

    return advance


class TaskCount:
    """Measures progress in executions of tasks, with both sides of each branch counted."""

    def __init__(self, threads: list[ThreadState]) -> None:
        self.totals = {t: sum(map(_executions, t.tasks)) for t in threads if not t.background}

    def fraction_done(self) -> float:
        """Threads that have ended count in full. The others are judged by a sample of them."""
        totals = self.totals
        running = [thread for thread, total in totals.items() if total and not thread.done]
        if not running:
            return 1.0
        sample = running[:: 1 + len(running) // _SAMPLED_THREADS]
        share_left = 1 - sum(map(_ended, sample)) / sum(totals[thread] for thread in sample)
        return 1 - share_left * sum(totals[thread] for thread in running) / sum(totals.values())


def _executions(task: TaskState) -> int:
    return prod([span.loop.count for span in task.loops])


def _ended(thread: ThreadState) -> int:
    under_way = sum(execution.phase not in (IN_FLIGHT, ASLEEP) for execution in thread.executions)
    return sum(_started(thread, task) for task in thread.tasks) - under_way


def _started(thread: ThreadState, task: TaskState) -> int:
    """The executions of a task that lie behind the thread's present position."""
    started, each = 0, _executions(task)
    for span in task.loops:
        if not span.enter < thread.pc <= span.leave:
            break
        each //= span.loop.count
        started += thread.index[span.depth] * each
    return started + each * (task.pc < thread.pc)
