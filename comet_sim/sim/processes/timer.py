"""The process for what takes time and no hardware: delays, and threads that sleep."""

from simpy import Environment

from comet_sim.sim.processes.alarms import Calendar, Life
from comet_sim.sim.scheduler import Scheduler
from comet_sim.sim.state import ASLEEP, Execution, TaskState, ThreadState

# Stands in for the task of a sleep, which leaves no row.
NO_TASK = TaskState(number=-1, counter_offset=0, pc=-1)


class TimerProcess:
    __slots__ = ("calendar", "scheduler")

    def __init__(self, env: Environment, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.calendar = Calendar(env)

    def run(self) -> Life:
        """Sleeps until something is due, and lets its thread go on."""
        scheduler, calendar = self.scheduler, self.calendar
        while True:
            now = yield from calendar.sleep()
            for execution in calendar.pop(now):
                if execution.phase == ASLEEP:
                    del execution.thread.executions[execution]
                    scheduler.resume(execution.thread, execution.cause)
                else:
                    scheduler.ended(execution, -1, now)

    def start(self, execution: Execution) -> None:
        """Begins a labelled delay, or a computation that needs no unit."""
        task, now = execution.task, execution.start
        if task.first_start < 0:
            task.first_start = now
        self.calendar.book(execution, now + task.ticks)

    def sleep(self, thread: ThreadState, until: int, cause: int) -> None:
        self.calendar.book(Execution(thread, NO_TASK, self.scheduler.now, cause, ASLEEP), until)

    def postpone(self, execution: Execution, ticks: int) -> None:
        if ticks:
            self.calendar.book(execution, execution.due + ticks)
