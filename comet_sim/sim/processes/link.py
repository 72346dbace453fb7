"""A directed link of the packet model, which sends one whole packet at a time."""

from heapq import heappop

from simpy import Environment, Event, Timeout

from comet_sim.sim.packets.queues import NEVER, Channel, Hop, Packet, Queue
from comet_sim.sim.processes.alarms import Life

# Bytes that are in flight may differ from those that a wire holds by the rounding of times.
_SLACK_BYTES = 0.1


class LinkProcess:
    __slots__ = (
        "alarm",
        "channels",
        "due",
        "env",
        "free_at",
        "last_message",
        "resource",
    )

    def __init__(self, env: Environment, resource: int) -> None:
        self.env, self.resource = env, resource
        self.channels: list[Channel] = []
        # The event that it sleeps on, and when that fires.
        self.alarm = Event(env)
        self.due = NEVER
        # When the packet that it sent last has gone, and whose that was.
        self.free_at = 0
        self.last_message: object = None

    def run(self) -> Life:
        """Sleeps until it is free and a packet is ready, and sends the one that has waited longest.

        The far end may pass the packet on as soon as it has the first byte.
        """
        while True:
            yield self.alarm
            now = self.due
            if channel := self.choose(now):
                self.pass_on(*self.send(channel, now))
            self.set_alarm(now)

    def wake(self, ready: int) -> None:
        """Brings the alarm forward to that time, or to when the link is free."""
        due = ready if ready > self.free_at else self.free_at
        if due < self.due:
            self.due, later = due, self.alarm
            self.alarm = Timeout(self.env, due - self.env.now)
            # The sleeping process now listens to the new alarm, and nobody to the old one.
            self.alarm.callbacks, later.callbacks = later.callbacks, []

    def choose(self, now: int) -> Channel | None:
        """Of the channels that have room for their first offer, the one whose offer is oldest."""
        # While it is awake, nothing needs to wake it.
        self.due = -1
        best = None
        for channel in self.channels:
            offers = channel.offers
            if offers and offers[0][0] <= now and (best is None or offers[0] < best.offers[0]):
                _, _, packet, hop, _ = offers[0]
                # An empty buffer takes a packet of any size.
                stored = channel.held_bytes - hop.wire_bytes
                if stored <= _SLACK_BYTES or stored + packet.size_bytes <= channel.buffer_bytes:
                    best = channel
                else:
                    channel.blocked = True
        return best

    def send(self, channel: Channel, now: int) -> tuple[Packet, Hop]:
        """Starts on a channel's first offer. Returns the packet as it reaches the far end."""
        ready, _, packet, hop, queue = heappop(channel.offers)
        message = packet.message
        if now > packet.head:
            if now > ready:
                if now > self.free_at:
                    # The link stood idle, so the packet waited for whatever holds up the buffer.
                    queue.culprit = channel.culprit
                else:
                    queue.culprit = -1 if self.last_message is message else self.resource
            if queue.culprit >= 0:
                lost = message.lost
                lost[queue.culprit] = lost.get(queue.culprit, 0) + now - packet.head
        self.last_message = message
        self.free_at = gone = now + int(packet.size_bytes * hop.ticks_per_byte)
        # A queue can be emptied as quickly as it is filled, even onto a slower link.
        if queue.ticks_per_byte < hop.ticks_per_byte:
            queue.free_at = now + int(packet.size_bytes * queue.ticks_per_byte)
        else:
            queue.free_at = gone
        tail = (gone if gone > packet.tail else packet.tail) + hop.latency
        packet.copies -= 1
        if packet.copies:
            packet = Packet(message, packet.number, packet.size_bytes, 0, 0, ())
        else:
            queue.advance(packet, now)
        packet.head, packet.tail, packet.onward = now + hop.latency, tail, hop.onward
        return packet, hop

    def pass_on(self, packet: Packet, hop: Hop) -> None:
        """Puts a packet in the buffer at the far end, or at its target.

        A link that only one other feeds has no rival to wait for. If it will be free and has room
        beyond, its sending is certain, and is booked at once to spare waking it.
        """
        while packet.onward:
            channel, following = hop.channel, packet.onward[0]
            if following.inputs > 1:
                _combine(packet, following)
                return
            beyond, head = following.channel, packet.head
            server = beyond.server
            if (
                not hop.leads_alone
                or channel.packets
                or beyond.offers
                or server.due != NEVER
                or head < server.free_at
                or head < channel.free_at
                or beyond.held_bytes + packet.size_bytes > beyond.buffer_bytes
                or following.accesses
            ):
                channel.held_bytes += packet.size_bytes
                channel.packets.append(packet)
                if len(channel.packets) == 1:
                    channel.offer(packet)
                return
            hop, gone = following, head + int(packet.size_bytes * following.ticks_per_byte)
            channel.free_at = head + int(packet.size_bytes * channel.ticks_per_byte)
            if gone < channel.free_at:
                channel.free_at = gone
            server.free_at, server.last_message = gone, packet.message
            packet.head, packet.onward = head + hop.latency, hop.onward
            packet.tail = (gone if gone > packet.tail else packet.tail) + hop.latency
        packet.message.deliver(hop.target, packet.tail)

    def set_alarm(self, now: int) -> None:
        """Sets the alarm for the next offer. A blocked channel wakes the link when it has room."""
        due = NEVER
        for channel in self.channels:
            if channel.offers and not channel.blocked and channel.offers[0][0] < due:
                due = channel.offers[0][0]
        if due == NEVER:
            self.due, self.alarm = due, Event(self.env)
        else:
            if due < self.free_at:
                due = self.free_at
            self.due = due = due if due > now else now
            self.alarm = Timeout(self.env, due - now)


def _combine(packet: Packet, hop: Hop) -> None:
    """Adds a packet to its fellows in a reduction. The router sends the sum when all have come."""
    combining, key = packet.message.combining, (hop, packet.number)
    come, head, tail = combining.pop(key, (0, 0, 0))
    packet.head, packet.tail = max(head, packet.head), max(tail, packet.tail)
    if come + 1 < hop.inputs:
        combining[key] = come + 1, packet.head, packet.tail
    else:
        Queue().offer(packet)
