"""What each instruction that takes time asks of the machine, and how long it takes alone."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from itertools import compress

from comet_sim.machine.model import Machine, Route, per_machine
from comet_sim.machine.ports import stream_ports
from comet_sim.machine.scaling import cached_bits
from comet_sim.program.instructions import Compute, Delay, Transfer
from comet_sim.program.time import TICKS_PER_CYCLE, ticks
from comet_sim.sim.members import JointRoutes, Loads, bytes_per_cycle_alone
from comet_sim.sim.state import TaskState
from comet_sim.trace.model import Task


def compute_task(machine: Machine, thread: int, work: Compute, state: TaskState) -> Task:
    """The trace's record of a computation. Also fills in `state`, as the other two do."""
    bits: dict[int, float] = {}
    for stream in work.streams if work.unit >= 0 else ():
        for port in stream_ports(machine, work.unit, stream.memory, stream.written):
            bits[port] = bits.get(port, 0) + stream.bits
    all_bits = _streams_of_members(machine, work) if work.members and bits else bits
    cycles, total_bits = work.cycles, sum(stream.bits for stream in work.streams)
    if bits and total_bits and not work.fixed:
        resources = machine.resources
        cycles = max(cycles, *(b / 8 / resources[port].bytes_per_cycle for port, b in bits.items()))
        state.size, state.ceiling = total_bits / 8, total_bits / 8 / cycles / TICKS_PER_CYCLE
        state.loads = tuple([(port, b / total_bits) for port, b in all_bits.items() if b])
    state.ticks = ticks(cycles)
    return Task(
        "compute",
        work.label,
        thread,
        state.ticks,
        tuple(all_bits.items()),
        work.unit,
        ticks(work.active_cycles),
        work.macs,
        work.work,
        work.streams,
        members=work.members,
    )


def _streams_of_members(machine: Machine, work: Compute) -> dict[int, float]:
    """The bits that the operands of a class's units put on each port of the first chip."""
    assert work.members is not None
    members, bits = work.members, dict[int, float]()
    for index, size in enumerate(members.sizes or [work.member_size]):
        chosen = (own == index for own in members.size_index)
        units = tuple(compress(members.instances, chosen)) or members.instances
        # By a memory level and the place of a port among those of one memory.
        alike: dict[tuple[str, int], float] = defaultdict(float)
        for stream in size.streams:
            memory = machine.memories[stream.memory]
            for port in stream_ports(machine, work.unit, stream.memory, stream.written):
                alike[memory.level, port - memory.first_port] += stream.bits
        for place, moved in alike.items():
            for port, users in _ports_of(machine, units, *place):
                bits[port] = bits.get(port, 0) + users * moved
    return bits


@per_machine
def _ports_of(
    machine: Machine, units: tuple[int, ...], level: str, place: int
) -> list[tuple[int, int]]:
    """That port of each unit's memory of a level, with the number of the units that use it."""
    memories = (machine.memories[machine.at(level, machine.units[u].position)] for u in units)
    return list(Counter(memory.first_port + place for memory in memories).items())


class TransferCosts:
    """Works out once what is the same for all transfers of one size between the same ends."""

    def __init__(self, machine: Machine) -> None:
        self._routes = JointRoutes(machine)
        self._known: dict[Hashable, tuple[Route, float, Loads]] = {}

    def of(self, move: Transfer) -> tuple[Route, float, Loads]:
        """Its route, its bytes a cycle alone, and the bits that it puts on each port and link."""
        key = move.sources, move.targets, move.via, move.bits, move.members
        if (found := self._known.get(key)) is None:
            way = self._routes.of(move)
            rate = way.max_bytes_per_cycle
            # Members that get in one another's way are slowed by sharing, like any other flows.
            if not move.members:
                rate = bytes_per_cycle_alone(self._routes.machine, way)
            bits = tuple([(resource, load * move.bits) for resource, load in way.loads])
            found = self._known[key] = way, rate, bits
        return found


def transfer_task(costs: TransferCosts, thread: int, move: Transfer, state: TaskState) -> Task:
    size = move.bits / 8
    way, rate, bits = costs.of(move)
    latencies = [ticks(cycles) for cycles in way.latency_cycles]
    if move.fixed_cycles is not None:
        state.ticks, latencies = ticks(move.fixed_cycles), [0] * len(latencies)
    elif size:
        state.size, state.ceiling, state.loads = size, rate / TICKS_PER_CYCLE, way.loads
        state.ticks = ticks(size / rate)
    signals: dict[int, tuple[int, ...]] = {}
    for latency, arrived in zip(latencies, move.arrived, strict=False):
        if arrived:
            signals[latency] = signals.get(latency, ()) + arrived
    state.sent = move.sent + signals.pop(0, ())
    state.arrivals, state.latency = tuple(signals.items()), max(latencies)
    state.delay, state.blocking = ticks(move.delay_cycles), move.blocking
    state.collective = move.label.role == "collective"
    return Task(
        "transfer",
        move.label,
        thread,
        state.delay + state.ticks,
        bits,
        sources=move.sources,
        targets=move.targets,
        bits=move.bits,
        delay_ticks=state.delay,
        latency_ticks=state.latency,
        members=move.members,
        cached_bits=cached_bits(move.via, move.bits),
    )


def delay_task(thread: int, delay: Delay, state: TaskState) -> Task:
    assert delay.label is not None
    state.ticks, state.collective = ticks(delay.cycles), delay.label.role == "collective"
    return Task("delay", delay.label, thread, state.ticks, members=delay.members)
