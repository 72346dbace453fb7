"""Replays a recording closed loop: each barrier ends when the simulated data has arrived."""

from collections.abc import Iterator

from comet_sim.machine.model import Machine
from comet_sim.machine.routing import reservation_cycles, signal_cycles, via
from comet_sim.program.instructions import Delay, Flush, Instruction, Label, Transfer
from comet_sim.program.program import Draft, Thread
from comet_sim.spec.noc_trace import Call, NocTrace, Peer, Processor

_BETWEEN = Label("between calls", "overhead")
_BARRIER = Label("barrier", "overhead")
_PREPARING = Label("preparing a write", "overhead")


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
        self.last_peers: tuple[Peer, ...] = ()
        # How long the acknowledgement of the latest write takes to come back.
        self.acknowledgement_cycles = 0.0

    def run(self, processor: Processor) -> Iterator[Instruction]:
        busy = 0.0
        for call in processor.calls:
            # A recorded gap includes the issue of the read before it.
            if gap := max(call.gap_cycles, busy):
                yield Delay(gap, _BETWEEN)
            busy = self.issuing_cycles(call) if call.kind == "read" else 0
            if call.kind == "read":
                yield self.read(call)
            elif call.kind == "write":
                yield from self.write(call)
            elif call.kind != "mark":
                yield from self.barrier(call)
            self.last_peers = call.peers or self.last_peers

    def issuing_cycles(self, call: Call) -> float:
        moved = self.last_peers not in ((), call.peers)
        return self.network.issue_cycles + moved * self.network.address_cycles

    def ends(self, call: Call) -> tuple[tuple[int, ...], str]:
        """The peers' memories, and the way to them."""
        peers = tuple(self.machine.first[peer.level] + peer.number for peer in call.peers)
        return peers, via(call.plane, call.peers[0].port, call.kind == "read")

    def read(self, call: Call) -> Transfer:
        peers, way = self.ends(call)
        return Transfer(
            Label(f"read from {call.peers[0].level}", "traffic"),
            peers,
            (self.core,),
            8 * call.size_bytes,
            blocking=False,
            delay_cycles=signal_cycles(self.machine, self.core, peers[0], way),
            via=way,
        )

    def write(self, call: Call) -> Iterator[Instruction]:
        """A core's writes leave one after another, in the order of their calls."""
        peers, way = self.ends(call)
        label, network = Label(f"write to {call.peers[0].level}", "traffic"), self.network
        self.acknowledgement_cycles = signal_cycles(self.machine, peers[-1], self.core, way)
        reserving = 0.0 if call.linked else reservation_cycles(self.machine, self.core, peers, way)
        packet = (network.packet_bytes if reserving else 0) or call.size_bytes
        for start in range(0, call.size_bytes, packet):
            size = min(packet, call.size_bytes - start)
            leaving = size / network.bw
            # Only what the transfer does not take by itself is a delay.
            whole = max(reserving + leaving, self.issuing_cycles(call))
            if (preparing := whole - max(leaving, network.issue_cycles)) > 0:
                yield Delay(preparing, _PREPARING)
            yield Transfer(label, (self.core,), peers, 8 * size, via=way)

    def barrier(self, call: Call) -> Iterator[Instruction]:
        if self.barrier_cycles:
            yield Delay(self.barrier_cycles, _BARRIER)
        yield Flush()
        if call.kind == "write barrier" and self.acknowledgement_cycles:
            yield Delay(self.acknowledgement_cycles, _BARRIER)
            self.acknowledgement_cycles = 0
