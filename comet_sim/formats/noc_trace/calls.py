"""Turns the events of one processor into calls, and takes the recorded waits out of them."""

from dataclasses import dataclass, field
from typing import Literal

from comet_sim.formats.noc_trace.chip import Chip
from comet_sim.formats.noc_trace.events import FOREIGN, Event
from comet_sim.formats.values import brief, suggest
from comet_sim.spec.noc_trace import Call, CallKind, Peer

MAX_CALL_BYTES = 2**24
# A semaphore is one word, and so is the data of an inline write.
WORD_BYTES = 4

_Way = Literal["read", "write"]
# Waits with an event at each end.
_BARRIERS: dict[str, CallKind] = {
    "READ_BARRIER_START": "read barrier",
    "WRITE_BARRIER_START": "write barrier",
}
_BARRIER_ENDS = ("READ_BARRIER_END", "WRITE_BARRIER_END")
# Waits for the processor's own transfers, of which only the beginning is recorded.
_UNENDED: dict[str, CallKind] = {"WRITE_FLUSH": "flush", "FULL_BARRIER": "full barrier"}
_TRANSFERS = ("READ", "WRITE_", "WRITE", "WRITE_WITH_TRID", "WRITE_MULTICAST")
_WORDS = (
    *("WRITE_INLINE", "SEMAPHORE_INC", "SEMAPHORE_INC_MULTICAST"),
    *("SEMAPHORE_SET_REMOTE", "SEMAPHORE_SET_MULTICAST"),
)
# The first of these store a peer and a size, and the second move data with them.
_SETTING_STATE = (
    *("READ_SET_STATE", "READ_DRAM_SHARDED_SET_STATE"),
    *("WRITE_SET_STATE", "WRITE_WITH_TRID_SET_STATE"),
)
_WITH_STATE = (
    *("READ_WITH_STATE", "READ_WITH_STATE_AND_TRID", "READ_DRAM_SHARDED_WITH_STATE"),
    *("WRITE_WITH_STATE", "WRITE_WITH_STATE_AND_TRID", "WRITE_WITH_TRID_WITH_STATE"),
)
# These move nothing. The waits among them are for transfers that the trace does not identify.
_MARKS = (
    *("", "UNDEF", "UNSUPPORTED", "READ_SET_TRID", "WRITE_SET_TRID", "ATOMIC_BARRIER"),
    *("READ_BARRIER_WITH_TRID", "WRITE_BARRIER_WITH_TRID", "WRITE_FLUSH_WITH_TRID"),
)
_SEMAPHORES: dict[str, CallKind] = {"SEMAPHORE_WAIT": "wait", "SEMAPHORE_SET": "set"}
_TYPES = frozenset().union(
    *(_BARRIERS, _BARRIER_ENDS, _UNENDED, _TRANSFERS, _WORDS),
    *(_SETTING_STATE, _WITH_STATE, _MARKS, _SEMAPHORES),
)


@dataclass
class Recording:
    """The calls of one processor, gathered from its events in file order."""

    chip: Chip
    core: Peer
    # The timestamp of the latest event.
    now: int
    calls: list[Call] = field(default_factory=list)
    # The timestamp of each call.
    stamps: list[int] = field(default_factory=list)
    # The start of the barrier that it is in.
    waiting: Event | None = None
    # The wait that its last event began, if no event will end it.
    unended: CallKind | None = None
    # The last event that set the state for reads, and for writes.
    states: dict[_Way, Event] = field(default_factory=dict)

    def add(self, event: Event) -> None:
        kind = _checked_kind(event)
        gap = event.timestamp - self.now
        if not kind and (gap < 0 or self.waiting):
            # After a flush the profiler repeats the kernel's `begin`, with its old time. The time
            # of a zone inside a barrier is part of the wait.
            return
        if gap < 0:
            raise event.error("comes before the event above it on the same processor")
        self.now = event.timestamp
        if self.waiting:
            if kind != self.waiting.kind.replace("START", "END"):
                raise event.error(f"comes inside the barrier of event {self.waiting.number}")
            # This gap is the wait that is to be predicted, so it is dropped.
            self.waiting = None
            return
        if kind in _BARRIER_ENDS:
            raise event.error("ends a barrier that has not started")
        if self.unended:
            # The gap holds both the wait and the work after it, so the two run side by side.
            self._append(Call(self.unended, gap))
            gap = 0
        self.waiting, self.unended = event if kind in _BARRIERS else None, _UNENDED.get(kind)
        self._append(self._call(event, kind, gap))

    def finish(self) -> None:
        if self.waiting:
            raise self.waiting.error("starts a barrier that never ends: the trace is cut short")
        if self.unended:
            self._append(Call(self.unended, 0))

    def _append(self, call: Call) -> None:
        self.calls.append(call)
        self.stamps.append(self.now)

    def _call(self, event: Event, kind: str, gap: int) -> Call:
        way: _Way = "read" if kind.startswith("READ") else "write"
        addressing, size = event, 0
        if kind in _SETTING_STATE:
            self.states[way] = event
        elif kind in _WITH_STATE:
            # A trace may begin after the state was set.
            addressing = self.states.get(way, event)
            size = _size(addressing) or _size(event)
        elif kind in _TRANSFERS:
            size = event.integer("num_bytes", 0, MAX_CALL_BYTES)
        elif kind in _WORDS:
            size = WORD_BYTES
        if not size:
            return Call(_BARRIERS.get(kind) or _SEMAPHORES.get(kind, "mark"), gap)
        chip = self.chip
        peers = chip.rectangle(event) if "MULTICAST" in kind else (chip.peer(addressing),)
        return Call(way, gap, peers, size, chip.plane(event))


def _size(event: Event) -> int:
    return event.integer("num_bytes", 0, MAX_CALL_BYTES) if event.states("num_bytes") else 0


def _checked_kind(event: Event) -> str:
    kind = event.kind
    if "fabric_send" in event.fields or kind.startswith("FABRIC"):
        raise event.error(
            f"has the type {brief(kind)}, which is not modelled",
            "Only traffic within one chip can be replayed.",
        )
    if kind not in _TYPES:
        raise event.error(f"has the unknown type {brief(kind)}", suggest(kind, sorted(_TYPES)[1:]))
    if not kind and "zone" not in event.fields:
        raise event.error("has neither a type nor a zone", FOREIGN)
    return kind
