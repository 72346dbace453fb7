"""Outsiders are threads that share stations with a loop. This finds how long they let it repeat."""

from collections.abc import Iterable
from functools import cached_property

from comet_sim.program.signals import signals_given
from comet_sim.sim.interpreter import blocked_on
from comet_sim.sim.periods.groups import WatchedLoop
from comet_sim.sim.scheduler import Scheduler
from comet_sim.sim.state import FLOWING, QUEUED, Execution, Station, TaskState, ThreadState

NEVER = float("inf")
# The threads outside a loop, each with its tasks that use the loop's stations.
Outsiders = dict[ThreadState, set[TaskState]]


class Neighbours:
    """Who uses each station, and who gives each signal."""

    def __init__(self, scheduler: Scheduler, threads: list[ThreadState]) -> None:
        self.scheduler = scheduler
        self.threads = threads

    @cached_property
    def _users(self) -> dict[Station, Outsiders]:
        users: dict[Station, Outsiders] = {}
        for thread in self.threads:
            for task in thread.tasks:
                for station in task.stations:
                    users.setdefault(station, {}).setdefault(thread, set()).add(task)
        return users

    @cached_property
    def _givers(self) -> dict[int, ThreadState | None]:
        """The thread that gives each signal, or None where several do."""
        givers: dict[int, ThreadState | None] = {}
        for thread in self.threads:
            for signal in signals_given(thread.body):
                if givers.setdefault(signal, thread) is not thread:
                    givers[signal] = None
        return givers

    def outsiders(self, members: Iterable[WatchedLoop], inside: set[ThreadState]) -> Outsiders:
        """The threads, other than those `inside`, that use any station of `members`."""
        found: Outsiders = {}
        used = dict.fromkeys(s for m in members for task in m.tasks for s in task.stations)
        for station in used:
            for thread, tasks in self._users[station].items():
                if thread not in inside:
                    found[thread] = found[thread] | tasks if thread in found else tasks
        return found

    def first_move(
        self, threads: Iterable[ThreadState], still: set[ThreadState], ends: dict[Execution, float]
    ) -> float:
        """The earliest time at which any of `threads` can do anything new.

        A thread that waits for a signal moves no sooner than the one that gives it, so this follows
        the chain of givers. `still` are the threads to be skipped, and `ends` has the expected ends
        of the flows that share stations with those.
        """
        reached = self._with_givers(threads, still)
        if reached is None:
            reached = [t for t in self.threads if t.executions and t not in still]
        executions = (execution for thread in reached for execution in thread.executions)
        return min((ends.get(each) or self._due(each) for each in executions), default=NEVER)

    def _with_givers(
        self, threads: Iterable[ThreadState], still: set[ThreadState]
    ) -> list[ThreadState] | None:
        """The threads and all that they wait for. None if any thread might be among those."""
        reached: dict[ThreadState, None] = {}
        for thread in threads:
            while thread not in reached and thread not in still:
                reached[thread] = None
                blocked = blocked_on(self.scheduler, thread)
                # A signal that tests read may be set by anyone, and has a list of waiting threads.
                if blocked and self.scheduler.waiting[blocked[1]] is thread:
                    if (giver := self._givers.get(blocked[1])) is None:
                        return None
                    thread = giver
                elif not thread.executions and not thread.done:
                    return None
        return list(reached)

    def _due(self, execution: Execution) -> float:
        """When an execution will end or change phase, at present rates."""
        now, flows = self.scheduler.now, execution.task.flows
        if execution.phase == FLOWING:
            assert flows is not None
            return now + flows.left(execution, now) / (flows.rate or flows.ceiling)
        return now if execution.phase == QUEUED else execution.due
