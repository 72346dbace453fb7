"""A recording of the calls that cores made to their network, with the answers taken out."""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple


class Peer(NamedTuple):
    """Instance `number` of a level, and which of its ports."""

    level: str
    number: int
    port: int = 0
    # The router by which the port is reached, if that is not its own; otherwise -1.
    router: int = -1


class Release(NamedTuple):
    """Says that a call is one of those that a processor of `core` waits for, in wait `number`."""

    core: Peer
    number: int


# A "flush" waits until the processor's writes have left. A "wait" is for a semaphore, which a
# "set" on the same core or a write from another releases. A "mark" does nothing.
CallKind = Literal[
    "read", "write", "read barrier", "write barrier", "full barrier", "flush", "wait", "set", "mark"
]


class Call(NamedTuple):
    """A read or write does not wait for its data; a barrier waits for all of that kind."""

    kind: CallKind
    # The core's own time since the call before it returned.
    gap_cycles: float
    # A write to several peers is a multicast.
    peers: tuple[Peer, ...] = ()
    size_bytes: int = 0
    plane: str = ""
    # A linked multicast keeps the tree of the one before it.
    linked: bool = False
    # The waits that need this call.
    releases: tuple[Release, ...] = ()
    # Of a wait: its number, and how many calls it needs.
    wait: int = -1
    releases_needed: int = 0


class Processor(NamedTuple):
    """Makes its calls in order. The first gap counts from the start of the recording."""

    name: str
    core: Peer
    calls: tuple[Call, ...]


@dataclass(frozen=True)
class NocTrace:
    """The calls of every processor that a recording covers."""

    kind: ClassVar[str] = "trace"

    processors: tuple[Processor, ...]
    # What the profiler makes a barrier cost, even with nothing to wait for.
    barrier_cycles: float = 0
