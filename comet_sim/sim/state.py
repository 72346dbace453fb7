"""The plain data that a run works on. None of it is a generator, so it can be moved forward."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from comet_sim.sim.stations import Flows, Unit

# An operation of a thread's code, as `code.py` lists them: the opcode, then three arguments.
Op = tuple[int, Any, Any, Any]

# The phases of a job. In the first four it is in the calendar, and does that when it is due.
ENDS, LEAVES, ARRIVES, WAKES, QUEUED, COMPUTES, FLOWS = range(7)
# A thread's counters hold, for each of its tasks: executions, busy ticks, then ticks waited for
# each of the three reasons.
COUNTERS_PER_TASK = 5


@dataclass(slots=True, eq=False)
class Step:
    """A task of the trace, as the simulator needs it."""

    task: int
    # Of its first counter in `Runner.counters`.
    slot: int
    # With the machine to itself, and after `delay`.
    ticks: int
    # The bytes of its flow, and their greatest rate in bytes a tick.
    size: float = 0
    ceiling: float = 0
    loads: tuple[tuple[int, float], ...] = ()
    # Set where it can be slowed by others.
    flows: Flows | None = None
    unit: Unit | None = None
    delay: int = 0
    latency: int = 0
    blocking: bool = True
    # Whether the thread's time in it counts as a wait for a collective.
    collective: bool = False
    sent: tuple[int, ...] = ()
    # (latency, signals)
    arrivals: tuple[tuple[int, tuple[int, ...]], ...] = ()
    # Where it stands in its thread's code.
    pc: int = 0
    first_start: int = -1
    last_end: int = 0

    @property
    def signals(self) -> tuple[int, ...]:
        """All that it gives."""
        return sum((signals for _, signals in self.arrivals), self.sent)


@dataclass(slots=True, eq=False)
class Runner:
    """A thread in progress."""

    number: int
    name: str
    background: bool
    code: list[Op] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    counters: list[int] = field(default_factory=list)
    pc: int = 0
    # By loop depth: the iteration that it is in, and how many there are this time.
    index: list[int] = field(default_factory=list)
    count: list[int] = field(default_factory=list)
    # The row whose end or arrival last let it go on.
    cause: int = -1
    # When its present wait began, and why it waits.
    since: int = 0
    reason: int = 0
    # Ticks waited since its last computation began, by reason.
    waits: list[int] | None = None
    # Its transfers that have not yet left, and the last arrival of those that have.
    open: int = 0
    landing: int = 0
    landing_row: int = -1
    flushing: bool = False
    done: bool = False
    # What it has under way.
    jobs: dict[Job, None] = field(default_factory=dict)
    skipped_until: int = 0


class Job:
    """One execution of a step, or something that follows from one."""

    __slots__ = (
        "cause",
        "due",
        "left",
        "lost",
        "paused",
        "phase",
        "reason",
        "runner",
        "signals",
        "start",
        "step",
        "waited",
    )
    # While it is in the calendar or on a unit.
    due: int
    # The bytes that it has yet to move when it leaves; in flight, what `Flows.served` must reach.
    left: float
    # The ticks that it has lost to each resource; in flight, less what `Flows.lost` says.
    lost: dict[int, float]
    signals: tuple[int, ...]

    def __init__(self, runner: Runner, step: Step, start: int, cause: int, phase: int) -> None:
        self.runner = runner
        self.step = step
        self.start = start
        self.cause = cause
        self.phase = phase
        self.paused = self.waited = self.reason = 0
        self.lost = {}
        runner.jobs[self] = None
