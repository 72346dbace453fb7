"""How finely transfers are cut into packets, and a count of the work that this makes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from comet_sim.machine.model import Machine
from comet_sim.machine.routing import route
from comet_sim.program.instructions import Body, Branch, Compute, Delay, Loop, Transfer, Wait
from comet_sim.program.program import Program

# For networks that state neither. They are those of a router with 8 virtual channels of 16 flits
# of 64 B, and packets of 8 flits.
DEFAULT_PACKET_BYTES, DEFAULT_BUFFER_BYTES = 512, 8192
# A run of more hops than this has its packets enlarged: all by one factor, since a link serves
# packets in turn and would favour larger ones. Each transfer keeps at least `_FEWEST_PACKETS`.
_AMPLE_HOPS, _FEWEST_PACKETS = 20_000, 32


class PacketCount(NamedTuple):
    """The size of a run on packets."""

    # How many times larger than the hardware's its packets are.
    scale: int
    # About how often a packet crosses a port or link, in the whole run.
    hops: float
    # Whether some transfers are left with few packets, and so are timed less well.
    coarse: bool = False


class PacketSizes:
    """The size of the packets on each route."""

    def __init__(self, machine: Machine) -> None:
        # By resource. A port has the size of its memory's networks.
        self._stated: dict[int, int] = {}
        for network in machine.networks:
            if size := network.connection.packet_bytes:
                links = range(network.first_link, network.first_link + len(network.graph.links))
                self._stated.update(dict.fromkeys(links, size))
        for memory in machine.memories if self._stated else ():
            joined = (machine.networks[at.network].connection for at in memory.attachments)
            if size := max((network.packet_bytes for network in joined), default=0):
                offsets = set().union(*machine.accesses[memory.level].values())
                self._stated.update((memory.first_port + offset, size) for offset in offsets)

    def on(self, loads: Iterable[tuple[int, float]]) -> int:
        """The smallest packet that any of these resources states, in bytes."""
        stated = self._stated
        found = [stated[resource] for resource, _ in loads if resource in stated] if stated else []
        return min(found, default=DEFAULT_PACKET_BYTES)


def count_packets(program: Program, machine: Machine, most_hops: float) -> PacketCount:
    """Counts from the program alone, so that the same input always gives the same count.

    Past `most_hops`, packets are enlarged even if that makes them coarse.
    """
    counter = _Counter(machine, PacketSizes(machine))
    for thread in program.threads:
        counter.measure(thread.body)
    work = [thread.body for thread in program.threads if not thread.background]
    # Work that waits for other work may all run in sequence.
    waiting = [any(isinstance(item, Wait) for item in body) for body in work]
    lengths = [counter.measure(body) for body in work]
    run_cycles = max(lengths, default=0)
    run_cycles += sum(cycles for cycles, waits in zip(lengths, waiting, strict=True) if waits)
    for thread in program.threads:
        counter.add(thread.body, 1, run_cycles if thread.background else inf)
    sizes = [shape.packets for shape in counter.executions] or [0]
    scale, hops = 1, counter.hops(1)
    while hops > _AMPLE_HOPS and min(sizes) >= 2 * scale * _FEWEST_PACKETS:
        scale, hops = 2 * scale, counter.hops(2 * scale)
    fine = scale
    while hops > most_hops and max(sizes) > scale:
        scale, hops = 2 * scale, counter.hops(2 * scale)
    return PacketCount(scale, hops, scale > fine)


class _Shape(NamedTuple):
    """What decides the hops of a transfer."""

    packets: float
    # The resources on its route, and how many of them a byte crosses.
    resources: int
    crossings: float
    alone_cycles: float


@dataclass
class _Counter:
    machine: Machine
    sizes: PacketSizes
    # By loop: the longest that an iteration takes in any thread, with nothing in its way.
    iteration_cycles: dict[int, float] = field(default_factory=dict)
    # How often transfers of each shape run.
    executions: Counter[_Shape] = field(default_factory=Counter)
    _shapes: dict[object, _Shape] = field(default_factory=dict)

    def measure(self, body: Body) -> float:
        """The cycles that a body takes if it never waits."""
        cycles = 0.0
        for item in body:
            if isinstance(item, Transfer):
                cycles += item.delay_cycles + self._shape(item).alone_cycles
            elif isinstance(item, Compute | Delay):
                cycles += item.cycles
            elif isinstance(item, Branch):
                cycles += max(self.measure(item.then), self.measure(item.otherwise))
            elif isinstance(item, Loop):
                each = max(self.measure(item.body), self.iteration_cycles.get(item.id, 0))
                self.iteration_cycles[item.id] = each
                cycles += item.count * each
        return cycles

    def add(self, body: Body, times: int, until_cycles: float) -> None:
        """Counts the transfers of a body that runs `times`, with no loop past `until_cycles`."""
        for item in body:
            if isinstance(item, Transfer):
                self.executions[self._shape(item)] += times
            elif isinstance(item, Compute):
                streams = len(item.streams)
                packets = sum(s.bits for s in item.streams) / 8 / DEFAULT_PACKET_BYTES
                self.executions[_Shape(packets, streams + 1, min(streams, 1), 0)] += times
            elif isinstance(item, Branch):
                self.add(max(item.then, item.otherwise, key=len), times, until_cycles)
            elif isinstance(item, Loop):
                fitting = 1 + until_cycles / max(self.iteration_cycles[item.id], 1e-9)
                self.add(item.body, times * int(min(item.count, fitting)), until_cycles)

    def hops(self, scale: int) -> float:
        return sum(
            times * max(shape.resources, shape.packets / scale * shape.crossings)
            for shape, times in self.executions.items()
        )

    def _shape(self, move: Transfer) -> _Shape:
        key = move.sources, move.targets, move.via, move.bits
        if key not in self._shapes:
            loads, size = route(self.machine, *key[:3]).loads, move.bits / 8
            resources = self.machine.resources
            pace = max([load / resources[at].bytes_per_cycle for at, load in loads], default=0)
            crossings = sum([load for _, load in loads])
            packets = size / self.sizes.on(loads)
            self._shapes[key] = _Shape(packets, len(loads), crossings, size * pace)
        return self._shapes[key]
