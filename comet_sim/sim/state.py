"""The plain data that a run works on.

Threads are records and not generators, so that period skipping can move them forward in time.
All times are in ticks. A row is one finished execution of a task, as the trace lists it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from comet_sim.program.instructions import Body, Loop

# An opcode and three arguments. Only `assembler.py` and `interpreter.py` look inside one.
Op = tuple[int, Any, Any, Any]

# The phases of an execution.
TIMED = 0  # It needs nothing but time, and ends when it is due.
BEFORE_FLOW = 1  # Its bytes start to move when it is due.
FLOWING = 2  # Its bytes are moving, at a rate that depends on other flows.
IN_FLIGHT = 3  # Its last byte has left, and reaches some targets when it is due.
ASLEEP = 4  # It stands for a thread that sleeps until it is due.
QUEUED = 5  # It waits for its compute unit.
COMPUTING = 6  # It holds its compute unit until it is due.
AS_PACKETS = 7  # Its packets are leaving. Loops are never skipped in such a run.

# A thread has these counters for each task: its executions, its busy ticks, and from `WAITS` on
# the ticks that its unit waited for each of `trace.model.REASONS`.
BUSY, WAITS, COUNTERS_PER_TASK = 1, 2, 5
# The reasons for a wait: the positions in `REASONS`, and one more for waits that are not counted.
DATA, COLLECTIVE, SPACE, IDLE = range(4)


@dataclass(slots=True, eq=False)
class Domain:
    """A contention domain: ports and links that flows tie together, so that they share as one."""

    number: int
    # Indices into `Machine.resources`. Inside the domain, a resource goes by its position here.
    resources: list[int]
    bytes_per_tick: list[float]
    classes: list[FlowClass] = field(default_factory=list)


# Where tasks can hold one another up: a compute unit, by its number, or a contention domain.
Station = int | Domain


@dataclass(slots=True, eq=False)
class FlowClass:
    """The flows that cross the same resources of a domain, and so always have the same rate."""

    domain: Domain
    # Classes with the same loads, ceiling and capacities have the same kind, in any domain.
    kind: int
    # A random number for the kind. The sum over the flows in a domain is a hash of that set.
    token: int
    # (position in the domain, bytes that cross that resource for each byte of a flow)
    loads: tuple[tuple[int, float], ...]
    # The rate of a flow that has the machine to itself, in bytes a tick.
    ceiling: float
    # A heap of (the value of `served` at which a flow ends, order of arrival, the flow).
    queue: list[tuple[float, int, Execution]] = field(default_factory=list)
    # The bytes served to each flow up to the time `since`. From then on, `rate` bytes a tick.
    served: float = 0
    since: int = 0
    rate: float = 0
    # The position of the resource that holds the rate below the ceiling, or -1.
    limit: int = -1
    # When the first flow ends, or -1 until that is worked out.
    due: int = -1
    # The ticks lost to each resource since the queue was last empty, up to the time `lost_until`,
    # when `served` was `lost_served`. Since then `limit` has not changed.
    lost: dict[int, float] = field(default_factory=dict)
    lost_until: int = 0
    lost_served: float = 0

    def catch_up(self, now: int) -> None:
        """Brings `served` and `lost` up to `now`."""
        if now != self.lost_until:
            self.served = served = self.served + (now - self.since) * self.rate
            if self.limit >= 0:
                loss = now - self.lost_until - (served - self.lost_served) / self.ceiling
                self.lost[self.limit] = self.lost.get(self.limit, 0) + loss
            self.since, self.lost_until, self.lost_served = now, now, served

    def lost_by(self, flow: Execution) -> dict[int, float]:
        """The ticks that one flow has lost to each resource."""
        if not flow.lost:
            return self.lost
        return {at: self.lost.get(at, 0) + flow.lost.get(at, 0) for at in self.lost | flow.lost}

    def costliest(self, lost: dict[int, float]) -> int:
        """The machine's index of the port or link that has cost most time, or -1."""
        return self.domain.resources[max(lost, key=lost.__getitem__)] if lost else -1

    def left(self, flow: Execution, now: int) -> float:
        """The bytes that one flow has yet to move."""
        return flow.left - self.served - (now - self.since) * self.rate


@dataclass(slots=True, eq=False)
class StageState:
    """One of the stages of a mapping that run in turn."""

    # All the stages of the mapping by number, and this one's.
    stages: dict[int, StageState]
    number: int
    # When one of its computations last ended.
    last_end: int = 0

    def turn_began(self) -> int:
        """When the stages before it last computed."""
        earlier = (each for each in self.stages.values() if each.number < self.number)
        return max((each.last_end for each in earlier), default=0)


@dataclass(slots=True, eq=False)
class TaskState:
    """An instruction that takes time: what it asks of the machine, and when it has run."""

    # Its index in `Trace.tasks`.
    number: int
    # The index of its first counter in `ThreadState.counters`.
    counter_offset: int
    # Its position in its thread's code, and the loops around it, outermost first.
    pc: int
    loops: tuple[LoopSpan, ...] = ()
    # Its duration after `delay`, with the machine to itself.
    ticks: int = 0
    # The bytes that it moves, and their greatest rate in bytes a tick.
    size: float = 0
    ceiling: float = 0
    # (resource, bytes that cross it for each byte moved)
    loads: tuple[tuple[int, float], ...] = ()
    # None if no other task can slow it.
    flows: FlowClass | None = None
    # The compute unit that it holds, or -1.
    unit: int = -1
    # Of a computation in a mapping of several stages.
    stage: StageState | None = None
    # The ticks before its first byte leaves, and from its last byte's leaving to the last arrival.
    delay: int = 0
    latency: int = 0
    blocking: bool = True
    # Whether the thread's time in it counts as a wait for a collective.
    collective: bool = False
    # The signals to give when its last byte leaves, and as (latency, signals) those given later.
    sent: tuple[int, ...] = ()
    arrivals: tuple[tuple[int, tuple[int, ...]], ...] = ()
    first_start: int = -1
    last_end: int = 0
    # Hands an execution to the process that carries it out.
    submit: Callable[[Execution], None] = field(init=False)

    @property
    def stations(self) -> list[Station]:
        found: list[Station] = [self.unit] if self.unit >= 0 else []
        return [*found, self.flows.domain] if self.flows else found


@dataclass(slots=True, eq=False)
class LoopSpan:
    """One thread's copy of a loop, and where it lies in that thread's code."""

    thread: ThreadState
    loop: Loop
    # The ids of the loops around it, outermost first, and how many those are.
    outer: tuple[int, ...]
    depth: int
    # The positions of the operations that enter the loop and that end an iteration.
    enter: int
    leave: int = 0
    # The tasks in its body, those of inner loops included.
    tasks: list[TaskState] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class ThreadState:
    """A thread in progress."""

    number: int
    name: str
    background: bool
    # Its instructions, for analyses; and the same as flat code, for the interpreter.
    body: Body
    code: list[Op] = field(default_factory=list)
    tasks: list[TaskState] = field(default_factory=list)
    counters: list[int] = field(default_factory=list)
    # The position of its next operation.
    pc: int = 0
    # By loop depth: the iteration that it is in, and the trip count of this run of the loop.
    index: list[int] = field(default_factory=list)
    count: list[int] = field(default_factory=list)
    # The row whose end or arrival last let it go on.
    cause: int = -1
    # When its present wait began, and why it waits.
    since: int = 0
    reason: int = 0
    # The ticks waited since its last computation began, by reason. None if it never computes.
    waits: list[int] | None = None
    # How many of its non-blocking transfers have not yet left.
    open: int = 0
    # The time and the row of the last arrival among the transfers that have left.
    landing: int = 0
    landing_row: int = -1
    # Whether it is blocked until `open` is 0.
    flushing: bool = False
    done: bool = False
    # What it has under way, as an ordered set.
    executions: dict[Execution, None] = field(default_factory=dict)
    # The end of the last span of time that period skipping took it over.
    skipped_until: int = 0


class Execution:
    """One run of a task. An arrival that is still to come, and a thread's sleep, are one too."""

    __slots__ = (
        "cause",
        "due",
        "left",
        "lost",
        "paused",
        "phase",
        "reason",
        "signals",
        "start",
        "task",
        "thread",
        "waited",
    )
    # When its phase ends. Not used while it is queued or flowing.
    due: int
    # The bytes still to leave; but while flowing, what `FlowClass.served` must reach.
    left: float
    # The ticks lost to each resource. While flowing, `FlowClass.lost` has to be added.
    lost: dict[int, float]
    # The signals that an arrival gives.
    signals: tuple[int, ...]

    def __init__(
        self, thread: ThreadState, task: TaskState, start: int, cause: int, phase: int
    ) -> None:
        self.thread = thread
        self.task = task
        self.phase = phase
        # These five become the columns of the same names in `trace.model.Rows`.
        self.start = start
        self.cause = cause
        self.paused = self.waited = self.reason = 0
        self.lost = {}
        thread.executions[self] = None
