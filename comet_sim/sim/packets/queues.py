"""Packets, and the queues in which they wait for a port or link. Times are in ticks."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from heapq import heappush
from itertools import count
from math import inf
from typing import Protocol

from comet_sim.sim.state import Execution

# Of two packets that have been ready equally long, the one that was offered first goes first.
_offer_order = count()
NEVER = 1 << 200


class Server(Protocol):
    """A port or link, as its queues see it."""

    # When it is next to send, or `NEVER`; when its last packet has gone, and whose that was.
    due: int
    free_at: int
    last_message: object

    def wake(self, ready: int) -> None:
        """Has it look for a packet to send at that time, or as soon after as it is free."""


@dataclass(slots=True, eq=False)
class Hop:
    """One port or link on the way of a transfer's packets."""

    channel: Channel
    ticks_per_byte: float
    latency: int
    # The bytes that the link has in flight at full rate. They take no room in the next buffer.
    wire_bytes: float
    # Whether a memory that has an access latency is read or written here.
    accesses: bool = False
    # Where a packet goes on to: one hop, several in a multicast, or none at a target.
    onward: tuple[Hop, ...] = ()
    # At a target, its index among the transfer's targets; otherwise -1.
    target: int = -1
    # How many hops lead here. With several, their packets are combined into one.
    inputs: int = 1
    # Whether it has one onward hop, whose port or link takes packets from no other.
    leads_alone: bool = False


@dataclass(slots=True, eq=False)
class Message:
    """One execution of a task, from its first packet's leaving to its last one's arrival."""

    execution: Execution
    # Told when the last packet is leaving a source, and when a target has been sent its last.
    on_sent: Callable[[Message], None]
    on_delivered: Callable[[Message, int], None]
    # How many packets have yet to leave, and when the last of the others had left.
    unsent: int
    sent_at: int = 0
    # By target: how many packets it is yet to be sent, and when the last of the others arrives.
    undelivered: list[int] = field(default_factory=list)
    arrives_at: list[int] = field(default_factory=list)
    # The ticks that its packets have waited because of each port or link.
    lost: dict[int, float] = field(default_factory=dict)
    # In a reduction, by hop and packet: how many inputs have come, and their latest head and tail.
    combining: dict[tuple[Hop, int], tuple[int, int, int]] = field(default_factory=dict)
    # Its row and the end of that row, once its thread has been let go on.
    row: int = -1
    released_at: int = 0
    # How many of its targets have yet to receive it.
    awaited: int = 0

    def deliver(self, target: int, tail: int) -> None:
        """Notes that a target will have the whole of one more packet at the time `tail`."""
        if tail > self.arrives_at[target]:
            self.arrives_at[target] = tail
        self.undelivered[target] -= 1
        if not self.undelivered[target]:
            self.on_delivered(self, target)


@dataclass(slots=True, eq=False)
class Packet:
    message: Message
    number: int
    size_bytes: float
    # When its first and its last byte reach the queue that it is in.
    head: int
    tail: int
    # The hops that it takes next, and how many of those have yet to send it.
    onward: tuple[Hop, ...]
    copies: int = 0


class Queue:
    """Packets that leave first in, first out. Only the one at the front competes."""

    __slots__ = ("culprit", "free_at", "ticks_per_byte")

    def __init__(self, ticks_per_byte: float = inf) -> None:
        # Of the port or link that fills it, if there is one.
        self.ticks_per_byte = ticks_per_byte
        # When the last packet to leave has gone.
        self.free_at = 0
        # The port or link whose other traffic last held this queue up, or -1.
        self.culprit = -1

    def offer(self, packet: Packet) -> None:
        """Enters the packet at the front for each port or link that it takes next."""
        ready = packet.head if packet.head > self.free_at else self.free_at
        onward = packet.onward
        packet.copies = len(onward)
        for hop in onward:
            channel = hop.channel
            heappush(channel.offers, (ready, next(_offer_order), packet, hop, self))
            if ready < channel.server.due:
                channel.server.wake(ready)

    def advance(self, packet: Packet, now: int) -> None:
        """Removes the packet at the front, which has started to leave, and offers the next."""


class Channel(Queue):
    """One virtual channel of a port or link: who wants it, and the buffer at its far end."""

    __slots__ = ("blocked", "buffer_bytes", "held_bytes", "offers", "packets", "server")

    def __init__(self, server: Server, ticks_per_byte: float, buffer_bytes: float) -> None:
        super().__init__(ticks_per_byte)
        self.server, self.buffer_bytes = server, buffer_bytes
        # A heap of (when it was ready, order, a packet, its hop here, the queue that it is in).
        self.offers: list[tuple[int, int, Packet, Hop, Queue]] = []
        self.packets: deque[Packet] = deque()
        self.held_bytes = 0.0
        # Whether the first offer has found the buffer too full.
        self.blocked = False

    def advance(self, packet: Packet, now: int) -> None:
        packets = self.packets
        packets.popleft()
        if packets:
            self.held_bytes -= packet.size_bytes
            self.offer(packets[0])
        else:
            self.held_bytes = 0.0
        if self.blocked:
            self.blocked = False
            self.server.wake(now)


class Source(Queue):
    """The packets of one message that have yet to leave by one port. They are made as needed."""

    __slots__ = ("packets", "pipelined")

    def __init__(self, packets: Iterator[Packet], *, pipelined: bool) -> None:
        """Transfers at one port take turns. `pipelined` packets go in order of request instead."""
        super().__init__()
        self.packets, self.pipelined = packets, pipelined
        self.offer(next(packets))

    def advance(self, packet: Packet, now: int) -> None:
        message = packet.message
        message.sent_at = max(message.sent_at, self.free_at, packet.tail)
        message.execution.left -= packet.size_bytes
        message.unsent -= 1
        if not message.unsent:
            message.on_sent(message)
        elif following := next(self.packets, None):
            if self.pipelined:
                self.free_at = 0
            # A packet has not waited while those before it were leaving.
            following.head = max(following.head, self.free_at)
            self.offer(following)
