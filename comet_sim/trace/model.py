"""What a run leaves behind. Times are integer ticks, and intervals are half open."""

from dataclasses import dataclass, fields
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from comet_sim.program.instructions import Label, Members, Stream
from comet_sim.program.time import TICKS_PER_CYCLE, ticks

Column = NDArray[np.int64]

# The values of `Rows.reason`, and the columns of `Totals.unit_waits`.
REASONS = ("data", "collective", "space")


class Task(NamedTuple):
    """One instruction that takes time. Each of its executions is a row.

    With `members` it stands for a class of instances. Its `loads` are then the sum over the members
    on the first chip, and its other figures are those of the largest member.
    """

    kind: Literal["compute", "transfer", "delay"]
    label: Label
    thread: int
    # How long it takes with the machine to itself, `delay_ticks` included.
    alone_ticks: int
    # Each port and link that it crosses, with the bits that one execution puts on it.
    loads: tuple[tuple[int, float], ...] = ()
    # Of a computation:
    unit: int = -1
    active_ticks: int = 0
    macs: int = 0
    work: tuple[tuple[str, str, int], ...] = ()
    streams: tuple[Stream, ...] = ()
    # Of a transfer:
    sources: tuple[int, ...] = ()
    targets: tuple[int, ...] = ()
    bits: int = 0
    # From its row's `start` to the first byte's leaving.
    delay_ticks: int = 0
    # From its row's `end` to the arrival at its farthest target.
    latency_ticks: int = 0
    # Of `bits`, those that the root memory's cache serves in its place.
    cached_bits: int = 0
    members: Members | None = None

    @property
    def size(self) -> int:
        """For how many instances it stands."""
        return self.members.size if self.members else 1

    def variants(self) -> list["Task"]:
        """What its members do: a task for each of `Members.sizes`, or only itself."""
        if not (self.members and self.members.sizes):
            return [self]
        return [
            self._replace(
                bits=bits,
                cached_bits=cached_bits,
                active_ticks=ticks(active_cycles),
                macs=macs,
                work=work,
                streams=streams,
            )
            for bits, cached_bits, active_cycles, macs, work, streams in self.members.sizes
        ]


class CutOff(NamedTuple):
    """An execution of a background task that was under way when the run ended."""

    task: int
    # As in `Rows`.
    start: int
    paused: int
    limit: int
    # Of its bytes, those that had left.
    share: float


@dataclass(frozen=True)
class Rows:
    """The executions that were simulated, in the order in which they ended."""

    task: Column
    start: Column
    # Of a transfer, when its last byte left.
    end: Column
    # Ticks between `start` and `end` that belong to skipped spans, and not to the task.
    paused: Column
    # The row whose end or arrival let this one start, or -1.
    cause: Column
    # Of a computation: how long its unit had been waiting, and for which of `REASONS`.
    waited: Column
    reason: Column
    # The port or link that cost it most time, or -1 if it ran as if alone.
    limit: Column
    # How many executions the row stands for: 1, and more inside a span that was repeated.
    weight: Column

    def followed_by(self, later: "Rows") -> "Rows":
        names = [column.name for column in fields(self)]
        return Rows(*(np.append(getattr(self, name), getattr(later, name)) for name in names))


@dataclass(frozen=True)
class Repeats:
    """Skipped spans, one entry for each thread that took part in one.

    From `start` to `end` the thread did, `times` over, what it had done in its rows from
    `first_row` up to `last_row` and in its own entries from `first_repeat` up to `last_repeat`.
    The first copy lies `offset` ticks after the original, and each further one a period later.
    """

    # Entries with one `span` were skipped together.
    span: Column
    thread: Column
    loop: Column
    start: Column
    end: Column
    times: Column
    # How many iterations of the loop one copy holds, or 0 where whole workloads are repeated.
    iterations: Column
    first_row: Column
    last_row: Column
    first_repeat: Column
    last_repeat: Column
    offset: Column


@dataclass(frozen=True)
class Occupancy:
    """Changes in how full the buffers are, in time order. A skipped span changes nothing."""

    time: Column
    memory: Column
    bits: Column


@dataclass(frozen=True)
class Totals:
    """Counters over the whole run, skipped spans and dropped rows included."""

    # By task:
    executions: Column
    # The sum of end - start - paused.
    busy_ticks: NDArray[np.float64]
    first_start: Column
    # The last end or arrival, and 0 for a task that never ran. Repeats of workloads do not count.
    last_end: Column
    # By unit and reason. With the unit's busy time they never exceed the run; the rest is idle.
    unit_waits: NDArray[np.float64]
    # By memory:
    peak_bits: Column


@dataclass(frozen=True)
class Merging:
    """What it takes to go from the first member of a class to the others."""

    # For each unit, memory and resource: how much higher its number is on the next chip.
    unit_stride: Column
    memory_stride: Column
    resource_stride: Column
    # For each memory, the one under which `Occupancy` lists its changes.
    followed: Column


@dataclass(frozen=True)
class Trace:
    end_ticks: int
    # The row that ended the run, or -1 if it was dropped or nothing ran.
    last_row: int
    # Rows and occupancy cover the run up to here; later ones were dropped to bound memory.
    traced_ticks: int
    tasks: tuple[Task, ...]
    threads: tuple[str, ...]
    loops: tuple[str, ...]
    rows: Rows
    repeats: Repeats
    occupancy: Occupancy
    totals: Totals
    # None if every instance was simulated.
    merging: Merging | None = None
    # Those that are not yet in the tasks, rows and totals; the engine leaves none.
    cut_off: tuple[CutOff, ...] = ()
    # Of the rows after `traced_ticks`, those that the critical path needs. Their numbers carry on
    # from `rows`, and the last of them ended the run.
    path_rows: Rows | None = None

    @property
    def end_cycles(self) -> float:
        return self.end_ticks / TICKS_PER_CYCLE
