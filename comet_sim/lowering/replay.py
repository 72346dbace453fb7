"""Replays a recording closed loop: each barrier ends when the simulated data has arrived."""

from collections.abc import Iterator

from comet_sim.machine.model import Machine
from comet_sim.machine.routing import reservation_cycles, route, via
from comet_sim.program.instructions import Delay, Flush, Instruction, Label, Transfer
from comet_sim.program.program import Draft, Thread
from comet_sim.spec.noc_trace import Call, NocTrace, Processor

_BETWEEN = Label("between calls", "overhead")
_BARRIER = Label("barrier", "overhead")
_RESERVING = Label("reserving a tree", "overhead")


def lower_replay(draft: Draft, machine: Machine, replay: NocTrace) -> None:
    for processor in replay.processors:
        core = machine.first[processor.core.level] + processor.core.number
        body = tuple(_Replayer(machine, core, replay.barrier_cycles).run(processor))
        draft.threads.append(Thread(f"{machine.memories[core].name} {processor.name}", body))


class _Replayer:
    def __init__(self, machine: Machine, core: int, barrier_cycles: float) -> None:
        self.machine = machine
        self.core = core
        self.barrier_cycles = barrier_cycles
        self.network = machine.home(core)[0].connection
        # How long the acknowledgement of the latest write takes to come back.
        self.acknowledgement_cycles = 0.0

    def run(self, processor: Processor) -> Iterator[Instruction]:
        busy = 0.0
        for call in processor.calls:
            # A recorded gap includes the issue of the call before it.
            if gap := max(call.gap_cycles, busy):
                yield Delay(gap, _BETWEEN)
            busy = self.network.issue_cycles if call.kind == "read" else 0
            if call.kind == "read":
                yield self.read(call)
            elif call.kind == "write":
                yield from self.write(call)
            elif call.kind != "mark":
                yield from self.barrier(call)

    def ends(self, call: Call) -> tuple[tuple[int, ...], str, str]:
        """The peers' memories, the way to them, and the name of their level."""
        peers = tuple(self.machine.first[peer.level] + peer.number for peer in call.peers)
        return peers, via(call.plane, call.peers[0].port), call.peers[0].level

    def flight_cycles(self, source: int, target: int, way: str) -> float:
        """Of a request or an acknowledgement, which no memory has to store or fetch."""
        levels = (self.machine.memories[memory].level for memory in (source, target))
        access = sum(self.machine.hardware.memory(level).access_latency for level in levels)
        return route(self.machine, (source,), (target,), way).latency_cycles[0] - access

    def read(self, call: Call) -> Transfer:
        peers, way, level = self.ends(call)
        return Transfer(
            Label(f"read from {level}", "traffic"),
            peers,
            (self.core,),
            8 * call.size_bytes,
            blocking=False,
            delay_cycles=self.flight_cycles(self.core, peers[0], way),
            via=way,
        )

    def write(self, call: Call) -> Iterator[Instruction]:
        """A core's writes leave one after another, in the order of their calls."""
        peers, way, level = self.ends(call)
        self.acknowledgement_cycles = self.flight_cycles(peers[-1], self.core, way)
        reserving = 0.0 if call.linked else reservation_cycles(self.machine, self.core, peers, way)
        packet = (self.network.packet_bytes if reserving else 0) or call.size_bytes
        for start in range(0, call.size_bytes, packet):
            if reserving:
                yield Delay(reserving, _RESERVING)
            bits = 8 * min(packet, call.size_bytes - start)
            yield Transfer(
                Label(f"write to {level}", "traffic"), (self.core,), peers, bits, via=way
            )

    def barrier(self, call: Call) -> Iterator[Instruction]:
        if self.barrier_cycles:
            yield Delay(self.barrier_cycles, _BARRIER)
        yield Flush()
        if call.kind == "write barrier" and self.acknowledgement_cycles:
            yield Delay(self.acknowledgement_cycles, _BARRIER)
            self.acknowledgement_cycles = 0
