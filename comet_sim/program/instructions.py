"""The instructions of a thread. Memories and units are indices into the machine.

Threads synchronize through signals, which are counting semaphores named by their index in
`Program.signals`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any, Literal, NamedTuple, NoReturn

from comet_sim.program.data import Evaluate, Move

Role = Literal["compute", "fill", "drain", "readback", "collective", "traffic", "overhead"]
# What a wait is put down to in the report.
Reason = Literal["data", "collective", "space", "idle"]
Comparison = Literal["eq", "ne", "gt", "ge", "lt", "le"]


class Label(NamedTuple):
    """What a task is called in reports."""

    # The operation, the collective, or the tensor and the levels that it moves between.
    name: str
    role: Role
    tensor: str = ""
    # The number of the mapping node that it came from.
    node: int = -1
    # The workload or scenario item that it belongs to. Each has an end time in the report.
    group: str = ""


class Stream(NamedTuple):
    """Operand traffic of a computation, between its unit and one memory."""

    memory: int
    tensor: str
    written: bool
    bits: int


class MemberSize(NamedTuple):
    """What one member of a class does in a task, where not all do as much."""

    # Of a transfer: its bits, and those that the root memory's cache serves.
    bits: int = 0
    cached_bits: int = 0
    # Of a computation, as in `Compute`. The streams name the memories of the first member.
    active_cycles: float = 0
    macs: int = 0
    work: tuple[tuple[str, str, int], ...] = ()
    streams: tuple[Stream, ...] = ()


class Members(NamedTuple):
    """The instances that run an instruction at once, where one thread stands for a class of them.

    The instruction's own sizes and counts are those of one member: the largest, if they differ.
    """

    # Those on one chip. Each is a transfer's (sources, targets), the memory that is occupied, a
    # computation's unit, or -1 for a task that holds no unit.
    instances: tuple[Any, ...]
    # The same happens on each chip that lies this many further on.
    chip_offsets: tuple[int, ...] = (0,)
    # Whether the members of a transfer pass data on to one another, step after step.
    relayed: bool = False
    # Only where the members differ: the distinct sizes, and each instance's index into them.
    sizes: tuple[MemberSize, ...] = ()
    size_index: tuple[int, ...] = ()
    # If `relayed`: the (sources, targets) of the other classes' transfers in the same step.
    partners: tuple[Any, ...] = ()

    @property
    def size(self) -> int:
        return len(self.instances) * len(self.chip_offsets)

    def sized(self, sizes: Sequence[MemberSize], size_index: Iterable[int]) -> Members:
        """With these sizes, unless they are all equal."""
        if len(set(sizes)) < 2:
            return self
        return self._replace(sizes=tuple(sizes), size_index=tuple(size_index))


class Compute(NamedTuple):
    """Holds `unit` for `cycles`, or longer if its streams have to share their ports."""

    label: Label
    # -1 takes the time and no unit.
    unit: int
    cycles: float
    # The part of `cycles` in which the unit does arithmetic.
    active_cycles: float = 0
    # Products that count toward the problem's; repeated work has none.
    macs: int = 0
    # What is priced: (unit level, operation type, count). See `UnitType.energy_pj`.
    work: tuple[tuple[str, str, int], ...] = ()
    streams: tuple[Stream, ...] = ()
    # An operation of the problem, or moves inside the memory of the first stream.
    effect: Evaluate | tuple[Move, ...] = ()
    # Takes exactly `cycles`, whatever the ports can carry.
    fixed: bool = False
    members: Members | None = None

    @property
    def member_size(self) -> MemberSize:
        return MemberSize(0, 0, self.active_cycles, self.macs, self.work, self.streams)


class Transfer(NamedTuple):
    """One flow. Several targets make a multicast, several sources an in-network reduction."""

    label: Label
    sources: tuple[int, ...]
    targets: tuple[int, ...]
    bits: int
    # For each target, the signals that gain 1 when the data has arrived there.
    arrived: tuple[tuple[int, ...], ...] = ()
    # Signals that gain 1 when the last byte has left.
    sent: tuple[int, ...] = ()
    # Whether the thread waits for the last byte to leave. It never waits for the flight.
    blocking: bool = True
    # From the issue to the first byte's leaving; it occupies nothing.
    delay_cycles: float = 0
    # Passed to the routing, where there is a choice of networks or ports.
    via: str = ""
    # Takes exactly this long instead, whatever else is in flight.
    fixed_cycles: float | None = None
    # Applied from each source to each target.
    moves: tuple[Move, ...] = ()
    members: Members | None = None


class Delay(NamedTuple):
    """Keeps the thread for `cycles`. With a label it is a task of the trace."""

    cycles: float
    label: Label | None = None
    # Wait until that cycle of the run instead.
    absolute: bool = False
    members: Members | None = None


class Flush(NamedTuple):
    """Waits until every transfer that the thread has issued has arrived."""

    reason: Reason = "data"


class Give(NamedTuple):
    """Adds 1 to each signal."""

    signals: tuple[int, ...]


class Take(NamedTuple):
    """Waits until each signal is at least 1, and subtracts 1. A signal has one taker."""

    signals: tuple[int, ...]
    reason: Reason = "data"
    # For the deadlock report.
    what: str = ""


class Update(NamedTuple):
    """Sets a signal to `value`, or adds `value` to it."""

    signal: int
    value: int
    add: bool = False


class Test(NamedTuple):
    """Holds if `signal <comparison> value` for all the signals."""

    signals: tuple[int, ...]
    comparison: Comparison
    value: int


class Wait(NamedTuple):
    """Waits until `test` holds, and changes nothing. Any number of threads may wait."""

    test: Test
    reason: Reason = "data"
    what: str = ""


class Edge(NamedTuple):
    """Holds in the first iteration of all `loops` at once, or in the last."""

    loops: tuple[int, ...]
    last: bool = False


class Branch(NamedTuple):
    """Runs `then` if `test` holds, and `otherwise` if it does not."""

    test: Test | Edge
    then: Body
    otherwise: Body = ()


class Bound(NamedTuple):
    """Cuts a loop short: at most 1 + (offset + the sum of index x stride) // divisor iterations.

    The loop still runs at least once.
    """

    offset: int
    # (outer loop, stride)
    strides: tuple[tuple[int, int], ...]
    divisor: int


class Loop(NamedTuple):
    """Threads that work through the same iterations together give their loops the same `id`."""

    id: int
    count: int  # type: ignore[assignment]  # hides tuple.count, which nothing uses
    body: Body
    bound: Bound | None = None
    # Ends the loop after the first iteration at whose end it holds.
    until: Test | None = None


class Occupy(NamedTuple):
    """Notes that `bits` of a memory are taken or, if negative, given back."""

    memory: int
    bits: int
    members: Members | None = None


class Repeat(NamedTuple):
    """Counts all that some groups have done `times` more, and takes as long as that would.

    The groups must have just ended, and have had the machine to themselves.
    """

    # The number under which the program's `loops` has its name.
    loop: int
    groups: tuple[str, ...]
    times: int


Instruction = (
    Compute
    | Transfer
    | Delay
    | Flush
    | Give
    | Take
    | Update
    | Wait
    | Branch
    | Loop
    | Occupy
    | Repeat
)
Body = tuple[Instruction, ...]


def for_members(
    variants: Sequence[Compute], members: Members | None, size_index: Iterable[int]
) -> Compute:
    """One computation for a class whose members each run one of `variants`.

    All hold their units for as long as the slowest takes.
    """
    if members and variants[1:]:
        members = members.sized([each.member_size for each in variants], size_index)
    return max(variants, key=attrgetter("cycles"))._replace(members=members)


def unknown_instruction(instruction: NoReturn, reader: str) -> NoReturn:
    """Ends a chain of `isinstance` tests. mypy refuses the call if the chain misses a kind."""
    raise TypeError(f"{reader} does not know the instruction {type(instruction).__name__}")
