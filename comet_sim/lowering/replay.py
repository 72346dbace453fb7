"""Replays a recording closed loop: each barrier ends when the simulated data has arrived.

A processor is one thread. Its writes leave in order from a queue, which is a second thread, so
that the processor does not wait for them before a barrier.
"""

from collections.abc import Iterator

from comet_sim.machine.model import Machine
from comet_sim.machine.routing import reservation_cycles, signal_cycles, via
from comet_sim.program.instructions import Delay, Flush, Give, Instruction, Label, Take, Transfer
from comet_sim.program.program import Draft, Thread
from comet_sim.spec.noc_trace import Call, NocTrace, Peer, Processor

_BETWEEN = Label("between calls", "overhead")
_BARRIER = Label("barrier", "overhead")
_PREPARING = Label("preparing a write", "overhead")


def lower_replay(draft: Draft, machine: Machine, replay: NocTrace) -> None:
    queues = []
    for processor in replay.processors:
        replayer = _Replayer(draft, machine, processor)
        name = f"{machine.memories[replayer.core].name} {processor.name}"
        draft.threads.append(Thread(name, tuple(replayer.calls(replay.barrier_cycles))))
        if replayer.queue:
            queues.append(Thread(f"{name} writes", tuple(replayer.queue)))
    draft.threads += queues


class _Replayer:
    def __init__(self, draft: Draft, machine: Machine, processor: Processor) -> None:
        self.machine = machine
        self.processor = processor
        self.core = machine.first[processor.core.level] + processor.core.number
        self.network = machine.home(self.core)[0].connection
        self.queue: list[Instruction] = []
        self.called, self.acknowledged = draft.signal(), draft.signal()

    def calls(self, barrier_cycles: float) -> Iterator[Instruction]:
        """The processor's instructions. Fills `queue` on the way."""
        busy = 0.0
        last_peers: tuple[Peer, ...] = ()
        # The writes since the last write barrier, each with the cycles to issue it.
        writes: list[tuple[Call, float]] = []
        for call in self.processor.calls:
            # A recorded gap includes the issue of the read before it.
            if gap := max(call.gap_cycles, busy):
                yield Delay(gap, _BETWEEN)
            moved = last_peers not in ((), call.peers)
            issuing = self.network.issue_cycles + moved * self.network.address_cycles
            busy = issuing if call.kind == "read" else 0
            last_peers = call.peers or last_peers
            if call.kind.endswith("barrier") and barrier_cycles:
                yield Delay(barrier_cycles, _BARRIER)
            if call.kind == "read":
                yield self.read(call)
            elif call.kind == "read barrier":
                yield Flush()
            elif call.kind == "write":
                writes.append((call, issuing))
                yield Give((self.called,))
            elif call.kind == "write barrier" and writes:
                self.queue += *self.sending(writes), Give((self.acknowledged,))
                writes = []
                yield Take((self.acknowledged,), what="its writes")
        if writes:
            self.queue += self.sending(writes)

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

    def sending(self, writes: list[tuple[Call, float]]) -> Iterator[Instruction]:
        """The queue's instructions for some writes, up to the last one's acknowledgement.

        Data from a far core reaches a shared port later than data from a near one. A flow holds its
        whole route at once, which would keep such cores in lockstep, so the first write is delayed
        by its flight time. The acknowledgement's return is shortened by as much.
        """
        (first, way), (last, way_back) = self.ends(writes[0][0]), self.ends(writes[-1][0])
        returning = signal_cycles(self.machine, last[-1], self.core, way_back)
        late = min(returning, signal_cycles(self.machine, self.core, first[0], way))
        for number, (call, issuing) in enumerate(writes):
            yield Take((self.called,), what="a call")
            if late and not number:
                yield Delay(late, _PREPARING)
            yield from self.write(call, issuing)
        yield Flush()
        if returning > late:
            yield Delay(returning - late, _BARRIER)

    def write(self, call: Call, issuing_cycles: float) -> Iterator[Instruction]:
        peers, way = self.ends(call)
        label, network = Label(f"write to {call.peers[0].level}", "traffic"), self.network
        reserving = 0.0 if call.linked else reservation_cycles(self.machine, self.core, peers, way)
        packet = (network.packet_bytes if reserving else 0) or call.size_bytes
        for start in range(0, call.size_bytes, packet):
            size = min(packet, call.size_bytes - start)
            leaving = size / network.bw
            # Only what the transfer does not take by itself is a delay.
            whole = max(reserving + leaving, issuing_cycles)
            if (preparing := whole - max(leaving, network.issue_cycles)) > 0:
                yield Delay(preparing, _PREPARING)
            yield Transfer(label, (self.core,), peers, 8 * size, via=way)
