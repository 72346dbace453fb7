"""What each instruction that takes time asks of the machine, and how long it takes alone."""

from comet_sim.machine.model import Machine
from comet_sim.machine.ports import stream_ports
from comet_sim.machine.routing import route
from comet_sim.program.instructions import Compute, Delay, Transfer
from comet_sim.program.time import TICKS_PER_CYCLE, ticks
from comet_sim.sim.state import Step
from comet_sim.trace.model import Task


def compute_task(machine: Machine, thread: int, work: Compute, step: Step) -> Task:
    """Like the other two, this fills in `step` as well."""
    bits: dict[int, float] = {}
    for stream in work.streams if work.unit >= 0 else ():
        for port in stream_ports(machine, work.unit, stream.memory, stream.written):
            bits[port] = bits.get(port, 0) + stream.bits
    cycles, total_bits = work.cycles, sum(stream.bits for stream in work.streams)
    if bits and total_bits and not work.fixed:
        resources = machine.resources
        cycles = max(cycles, *(b / 8 / resources[port].bytes_per_cycle for port, b in bits.items()))
        step.size, step.ceiling = total_bits / 8, total_bits / 8 / cycles / TICKS_PER_CYCLE
        step.loads = tuple((port, b / total_bits) for port, b in bits.items() if b)
    step.ticks = ticks(cycles)
    return Task(
        "compute",
        work.label,
        thread,
        step.ticks,
        tuple(bits.items()),
        work.unit,
        ticks(work.active_cycles),
        work.macs,
        work.work,
        work.streams,
    )


def transfer_task(machine: Machine, thread: int, move: Transfer, step: Step) -> Task:
    size = move.bits / 8
    way = route(machine, move.sources, move.targets, move.via, size)
    latencies = [ticks(cycles) for cycles in way.latency_cycles]
    if move.fixed_cycles is not None:
        step.ticks, latencies = ticks(move.fixed_cycles), [0] * len(latencies)
    elif size:
        resources = machine.resources
        rates = [resources[resource].bytes_per_cycle / load for resource, load in way.loads]
        rate = min([way.max_bytes_per_cycle, *rates])
        step.size, step.ceiling, step.loads = size, rate / TICKS_PER_CYCLE, way.loads
        step.ticks = ticks(size / rate)
    signals: dict[int, tuple[int, ...]] = {}
    for latency, arrived in zip(latencies, move.arrived, strict=False):
        if arrived:
            signals[latency] = signals.get(latency, ()) + arrived
    step.sent = move.sent + signals.pop(0, ())
    step.arrivals, step.latency = tuple(signals.items()), max(latencies)
    step.delay, step.blocking = ticks(move.delay_cycles), move.blocking
    step.collective = move.label.role == "collective"
    return Task(
        "transfer",
        move.label,
        thread,
        step.delay + step.ticks,
        tuple([(resource, load * move.bits) for resource, load in way.loads]),
        sources=move.sources,
        targets=move.targets,
        bits=move.bits,
        delay_ticks=step.delay,
        latency_ticks=step.latency,
    )


def delay_task(thread: int, delay: Delay, step: Step) -> Task:
    assert delay.label is not None
    step.ticks, step.collective = ticks(delay.cycles), delay.label.role == "collective"
    return Task("delay", delay.label, thread, step.ticks)
