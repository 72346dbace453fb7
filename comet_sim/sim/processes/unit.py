"""A compute unit, which does one computation at a time."""

from collections.abc import Callable
from heapq import heapify, heappop, heappush

from simpy import Environment, Event, Timeout

from comet_sim.sim.processes.alarms import Life
from comet_sim.sim.scheduler import Scheduler
from comet_sim.sim.state import COLLECTIVE, COMPUTING, DATA, QUEUED, SPACE, WAITS, Execution


class UnitProcess:
    __slots__ = (
        "assigned",
        "computed",
        "contested",
        "current",
        "env",
        "free_since",
        "last_row",
        "queue",
        "scheduler",
        "stream",
    )
    # Fires when the current computation has had its time.
    computed: Timeout

    def __init__(
        self,
        env: Environment,
        scheduler: Scheduler,
        stream: Callable[[Execution], None],
        contested: "dict[UnitProcess, None]",
    ) -> None:
        """`contested` lists the units whose queues are to be served at the end of the instant.

        `stream` starts to move the operands of a computation whose ports others may want too.
        """
        self.env, self.scheduler, self.stream = env, scheduler, stream
        self.contested = contested
        self.assigned = Event(env)
        self.current: Execution | None = None
        # A heap of (when it was asked for, its thread's name and number, the computation).
        self.queue: list[tuple[int, str, int, Execution]] = []
        # The end and the row of its last computation.
        self.free_since = 0
        self.last_row = -1

    def run(self) -> Life:
        """Waits for a computation, is busy for its time, and hands it back to its thread.

        A computation whose operands compete for memory ports has no time known in advance. The
        unit is held until those ports have moved the last byte, and `finish` is called.
        """
        while True:
            yield self.assigned
            self.assigned = Event(self.env)
            computation = self.current
            assert computation is not None
            yield self.computed
            while computation.due > self.scheduler.now:  # Its loop was skipped meanwhile.
                yield self.computed
            self.finish(computation, -1)

    def request(self, computation: Execution) -> None:
        """Queues a computation, on a unit that several threads use."""
        thread = computation.thread
        computation.phase = QUEUED
        heappush(self.queue, (computation.start, thread.name, thread.number, computation))
        self.contested[self] = None

    def grant(self) -> None:
        """If free, starts the computation that was asked for first. Thread names break ties."""
        if self.current is None:
            computation, now = heappop(self.queue)[3], self.scheduler.now
            if computation.start + computation.paused < now:
                computation.cause = self.last_row
            computation.start, computation.paused = now, 0
            self.start(computation)

    def start(self, computation: Execution) -> None:
        """Begins a computation. The unit must be free."""
        now, task, waits = computation.start, computation.task, computation.thread.waits
        self.current = computation
        since = self.free_since
        if task.first_start < 0:
            task.first_start = now
            # Until its stage's turn has come, a unit is idle and not waiting.
            since = max(since, task.stage.turn_began()) if task.stage else since
        assert waits is not None
        if waits[DATA] or waits[COLLECTIVE] or waits[SPACE]:
            _charge_waits(computation, waits, max(0, now - since))
        if task.flows is None:
            computation.phase, computation.due = COMPUTING, now + task.ticks
            self.assigned.succeed()
            # Made here and not in `run`, so that tasks that end together do so in starting order.
            self.computed = Timeout(self.env, task.ticks)
        else:
            self.stream(computation)

    def finish(self, computation: Execution, limit: int) -> None:
        self.current = None
        self.free_since = now = self.scheduler.now
        if stage := computation.task.stage:
            stage.last_end = now
        self.last_row = self.scheduler.ended(computation, limit, now)
        if self.queue:
            self.contested[self] = None

    def postpone(self, computation: Execution, ticks: int) -> None:
        """Has the current computation end later."""
        if ticks:
            computation.due += ticks
            self.computed = Timeout(self.env, computation.due - self.scheduler.now)

    def skip(self, ticks: int) -> None:
        """Keeps a skipped span out of the time that the unit has been unused or asked for."""
        self.free_since += ticks
        self.queue = [(entry[0] + ticks, *entry[1:]) for entry in self.queue]
        heapify(self.queue)


def _charge_waits(computation: Execution, waits: list[int], unused_ticks: int) -> None:
    """Counts a thread's waits against the unit that it now uses, up to that unit's unused time."""
    counters, offset = computation.thread.counters, computation.task.counter_offset + WAITS
    longest = 0
    for reason in (COLLECTIVE, DATA, SPACE):
        waited = waits[reason]
        if waited:
            waits[reason] = 0
            if waited > unused_ticks:
                waited = unused_ticks
            unused_ticks -= waited
            counters[offset + reason] += waited
            computation.waited += waited
            if waited > longest:
                longest, computation.reason = waited, reason
