"""Lets a process sleep until the earliest of some times, to which others may add meanwhile."""

from collections.abc import Generator
from heapq import heappop, heappush
from math import inf

from simpy import Environment, Event, Interrupt, Timeout

from comet_sim.sim.state import Execution

# The type of a process's `run()`.
Life = Generator[Event, None, None]
_AWAKE = -1


class Alarms:
    """The times at which one process wants to wake."""

    __slots__ = ("_asleep_until", "_env", "_first_set", "_sleeper", "_timeouts", "_times")

    def __init__(self, env: Environment) -> None:
        self._env = env
        self._times: list[int] = []
        self._timeouts: dict[int, Timeout] = {}
        self._asleep_until: float = _AWAKE

    def set(self, due: int) -> None:
        """Alarms for one instant ring in the order in which they were set, across processes."""
        if due in self._timeouts:
            return
        if due < self._asleep_until:
            if self._asleep_until == inf:
                self._first_set.succeed()
            elif self._sleeper:
                self._sleeper.interrupt()
            self._asleep_until = _AWAKE
        self._timeouts[due] = Timeout(self._env, due - self._env.now)
        heappush(self._times, due)

    def sleep(self) -> Generator[Event, None, int]:
        """Waits for the earliest alarm, and returns its time."""
        times = self._times
        if not times:
            self._asleep_until = inf
            self._first_set: Event = Event(self._env)
            yield self._first_set
        self._sleeper = self._env.active_process
        while True:
            self._asleep_until = due = times[0]
            try:
                yield self._timeouts[due]
            except Interrupt:
                continue  # An earlier alarm has been set.
            self._asleep_until = _AWAKE
            del self._timeouts[heappop(times)]
            return due


class Calendar(Alarms):
    """Executions that wait for nothing but a time, with an alarm for each such time."""

    __slots__ = ("_booked",)

    def __init__(self, env: Environment) -> None:
        super().__init__(env)
        self._booked: dict[int, list[Execution]] = {}

    def book(self, execution: Execution, due: int) -> None:
        """An execution that is booked again is due at the new time only."""
        execution.due = due
        booked = self._booked.get(due)
        if booked is None:
            self._booked[due] = [execution]
            self.set(due)
        else:
            booked.append(execution)

    def pop(self, now: int) -> list[Execution]:
        """Removes what is due now, and returns it in the order of booking."""
        return [execution for execution in self._booked.pop(now) if execution.due == now]
