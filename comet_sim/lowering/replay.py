"""Replays a recording closed loop: each wait ends when the simulated event does.

A processor is one thread. Its writes leave in order from a queue, which is a second thread, so
that the processor does not wait for them before a barrier.
"""

from collections import defaultdict
from collections.abc import Iterator
from math import ceil

from comet_sim.machine.model import Machine
from comet_sim.machine.routing import reservation_cycles, route, signal_cycles, via
from comet_sim.program.instructions import (
    Delay,
    Flush,
    Give,
    Instruction,
    Label,
    Take,
    Test,
    Transfer,
    Update,
    Wait,
)
from comet_sim.program.program import Draft, Thread
from comet_sim.spec.noc_trace import Call, NocTrace, Peer, Processor

_BETWEEN = Label("between calls", "overhead")
_BARRIER = Label("barrier", "overhead")
_PREPARING = Label("preparing a write", "overhead")
# The tree of a multicast: its sender, its targets and its plane.
_Tree = tuple[Peer, tuple[Peer, ...], str]


def lower_replay(draft: Draft, machine: Machine, replay: NocTrace) -> None:
    queues = []
    # The signal of each wait on a semaphore, by its number.
    waits: dict[int, int] = defaultdict(draft.signal)
    locks = _tree_locks(draft, machine, replay)
    for processor in replay.processors:
        replayer = _Replayer(draft, machine, processor, waits, locks)
        name = f"{machine.memories[replayer.core].name} {processor.name}"
        draft.threads.append(Thread(name, tuple(replayer.calls(replay.barrier_cycles))))
        if replayer.queue:
            queues.append(Thread(f"{name} writes", tuple(replayer.queue)))
    draft.threads += queues


def _memory(machine: Machine, peer: Peer) -> int:
    return machine.first[peer.level] + peer.number


def _tree_locks(draft: Draft, machine: Machine, replay: NocTrace) -> dict[_Tree, tuple[int, Wait]]:
    """For each multicast that crosses another core's: its own signal, and its wait for the others.

    A multicast holds its whole tree against other multicasts. Its signal is above 0 meanwhile.
    """
    trees = dict.fromkeys(
        (processor.core, call.peers, call.plane)
        for processor in replay.processors
        for call in processor.calls
        if len(call.peers) > 1
    )
    users: dict[int, list[_Tree]] = defaultdict(list)
    for tree in trees:
        targets = tuple(_memory(machine, peer) for peer in tree[1])
        for resource, _ in route(
            machine, (_memory(machine, tree[0]),), targets, via(tree[2])
        ).loads:
            users[resource].append(tree)
    signals = {tree: draft.signal() for tree in trees}
    rivals: dict[int, set[int]] = defaultdict(set)
    for sharing in users.values():
        own = [(signals[tree], tree[0]) for tree in sharing]
        for signal, sender in own:
            rivals[signal].update(other for other, core in own if core != sender)
    return {
        tree: (signal, Wait(Test(tuple(sorted(rivals[signal])), "eq", 0), what="its tree"))
        for tree, signal in signals.items()
        if rivals[signal]
    }


class _Replayer:
    def __init__(
        self,
        draft: Draft,
        machine: Machine,
        processor: Processor,
        waits: dict[int, int],
        locks: dict[_Tree, tuple[int, Wait]],
    ) -> None:
        self.machine, self.processor, self.waits, self.locks = machine, processor, waits, locks
        self.core = _memory(machine, processor.core)
        self.network = machine.home(self.core)[0].connection
        self.queue: list[Instruction] = []
        # From the processor to its queue, and back.
        self.called, self.answered = draft.signal(), draft.signal()
        # The last write, if there has been any since the last write barrier.
        self.unacknowledged: Call | None = None

    def calls(self, barrier_cycles: float) -> Iterator[Instruction]:
        """The processor's instructions. Fills `queue` on the way."""
        busy, network = 0.0, self.network
        last_peers: tuple[Peer, ...] = ()
        for call in self.processor.calls:
            # A recorded gap includes the issue of the read before it.
            if gap := max(call.gap_cycles, busy):
                yield Delay(gap, _BETWEEN)
            addressing = network.address_cycles * (last_peers not in ((), call.peers))
            busy, last_peers = 0, call.peers or last_peers
            if call.kind == "read":
                # Each packet is asked for by a request of its own.
                requests = ceil(call.size_bytes / (network.packet_bytes or call.size_bytes))
                busy = requests * network.issue_cycles + addressing
                yield self.read(call)
            elif call.kind == "write":
                yield Give((self.called,))
                self.queue += Take((self.called,), what="a call"), *self.write(call, addressing)
                self.unacknowledged = call
            elif call.kind == "set" and call.releases:
                yield Give(tuple(self.waits[number] for _, number in call.releases))
            else:
                yield from self.wait(call, barrier_cycles)
        self.queue += self.acknowledgement()

    def wait(self, call: Call, barrier_cycles: float) -> Iterator[Instruction]:
        if call.kind in ("read barrier", "write barrier") and barrier_cycles:
            yield Delay(barrier_cycles, _BARRIER)
        if call.kind in ("read barrier", "full barrier"):
            yield Flush()
        if call.kind in ("write barrier", "full barrier", "flush") and self.unacknowledged:
            self.queue += () if call.kind == "flush" else self.acknowledgement()
            self.queue.append(Give((self.answered,)))
            yield Take((self.answered,), what="its writes")
        if call.releases_needed:
            yield Take((self.waits[call.wait],) * call.releases_needed, what="a semaphore")

    def acknowledgement(self) -> Iterator[Instruction]:
        """The queue's wait until its writes have arrived, and the last has been acknowledged."""
        if self.unacknowledged:
            peers, way = self.ends(self.unacknowledged)
            self.unacknowledged = None
            yield Flush()
            yield Delay(signal_cycles(self.machine, peers[-1], self.core, way), _BARRIER)

    def ends(self, call: Call) -> tuple[tuple[int, ...], str]:
        """The peers' memories, and the way to them."""
        peers, first = tuple(_memory(self.machine, peer) for peer in call.peers), call.peers[0]
        return peers, via(call.plane, first.port, call.kind == "read", first.router)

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

    def write(self, call: Call, addressing_cycles: float) -> Iterator[Instruction]:
        """The queue's instructions for a write.

        A multicast that has its tree keeps it for the next, if that has been called by then.
        """
        peers, way = self.ends(call)
        label, network = Label(f"write to {call.peers[0].level}", "traffic"), self.network
        lock = self.locks.get((self.processor.core, call.peers, call.plane))
        if lock:
            yield from (lock[1], Update(lock[0], 1, add=True))
        reserving = 0.0 if call.linked else reservation_cycles(self.machine, self.core, peers, way)
        packet = (network.packet_bytes if reserving else 0) or call.size_bytes
        for start in range(0, call.size_bytes, packet):
            size = min(packet, call.size_bytes - start)
            leaving = size / network.bw
            # Only what the transfer does not take by itself is a delay.
            whole = max(reserving + leaving, network.issue_cycles + addressing_cycles)
            if (preparing := whole - max(leaving, network.issue_cycles)) > 0:
                yield Delay(preparing, _PREPARING)
            arrived = self.released(call) if start + size == call.size_bytes else ()
            yield Transfer(label, (self.core,), peers, 8 * size, arrived, via=way)
        if lock:
            yield Update(lock[0], -1, add=True)

    def released(self, call: Call) -> tuple[tuple[int, ...], ...]:
        """For each peer of a write, the signals of the waits there that need it."""
        return tuple(
            tuple(self.waits[number] for core, number in call.releases if core == peer)
            for peer in (call.peers if call.releases else ())
        )
