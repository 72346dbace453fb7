"""Tenstorrent's 2D multicast matrix product, as its kernels run it.

For each step, one core of each row gets a block of A and multicasts it along the row, and one
core of each column does the same with B. It first waits until every receiver has said that it
has room, and it fetches the next block only after this one has gone.
"""

from collections.abc import Callable
from fractions import Fraction
from itertools import pairwise, product
from math import prod

from comet_sim.machine.model import Machine
from comet_sim.machine.ports import stream_bytes_per_cycle
from comet_sim.machine.routing import reservation_cycles, route, signal_cycles, via
from comet_sim.program.instructions import (
    Body,
    Compute,
    Delay,
    Flush,
    Give,
    Label,
    Loop,
    Occupy,
    Stream,
    Take,
    Transfer,
)
from comet_sim.program.program import Draft, LoopNest, SingleBuffer, Thread
from comet_sim.spec.multicast_matmul import TILE, MulticastMatmul

_OPERATION = "matmul"
_LAUNCH = Label("launch", "overhead")
_RESERVING = Label("reserving a tree", "overhead")


def lower_multicast_matmul(draft: Draft, machine: Machine, matmul: MulticastMatmul) -> None:
    kernels = _Kernels(draft, machine, matmul)
    for row, cores in enumerate(kernels.grid):
        kernels.add_sender("A", f"row {row}", cores)
    for column, cores in enumerate(map(list, zip(*kernels.grid, strict=True))):
        kernels.add_sender("B", f"column {column}", cores)
    for cores in kernels.grid:
        for core in cores:
            kernels.add_core(core)
    done = prod((matmul.rows, matmul.columns, matmul.blocks, matmul.steps, kernels.step_macs))
    draft.useful["", _OPERATION] = Fraction(matmul.macs, done)
    spread = matmul.level, (("M", matmul.rows), ("N", matmul.columns))
    loops = "", (("blocks", matmul.blocks), ("K", matmul.steps))
    block = ("M", TILE * matmul.block_m), ("N", TILE * matmul.block_n), ("K", TILE * matmul.block_k)
    draft.nests.append(LoopNest("", _OPERATION, (spread, loops), block))
    if matmul.slots == 1:
        warning = (
            f"{matmul.level} has no room for a second block of A and of B, so fetching does not "
            "overlap computing. Raise k_block_div."
        )
        draft.single_buffers.append(SingleBuffer("", matmul.level, ("A", "B"), warning))


class _Kernels:
    def __init__(self, draft: Draft, machine: Machine, matmul: MulticastMatmul) -> None:
        self.draft, self.machine, self.matmul = draft, machine, matmul
        hardware = machine.hardware
        self.root = machine.first[hardware.root]
        self.network = hardware.connections[hardware.root, matmul.level]
        first, width = machine.first[matmul.level], self.network.mesh_x
        self.grid = [
            [first + row * width + column for column in range(matmul.columns)]
            for row in range(matmul.rows)
        ]
        pairs = list(product("AB", (core for cores in self.grid for core in cores)))
        self.room = {pair: draft.signal(matmul.slots) for pair in pairs}
        self.ready = {pair: draft.signal() for pair in pairs}
        self.tiles = {
            "A": matmul.block_m * matmul.block_k,
            "B": matmul.block_k * matmul.block_n,
            "C": matmul.block_m * matmul.block_n,
        }
        self.step_macs = self.tiles["C"] * matmul.block_k * TILE**3
        # B takes the plane that suits reads, and A and C the other.
        planes = [plane.name for plane in self.network.topology.planes] or [""]
        self.ways = {"A": via(planes[-1]), "B": via(planes[0]), "C": via(planes[-1])}
        self.blocks = draft.loop("blocks of C")
        # The steps are cut wherever the shard of A or of B passes to another sender.
        lines = [n for t, n in (("A", matmul.columns), ("B", matmul.rows)) if t in matmul.sharded]
        cuts = {-(-i * matmul.steps // n) for n in lines for i in range(n)} | {0, matmul.steps}
        self.spans = [(a, b - a, draft.loop("K")) for a, b in pairwise(sorted(cuts))]

    def bits(self, tensor: str) -> int:
        return 8 * self.tiles[tensor] * self.matmul.tile_bytes

    def add_thread(self, name: str, step: Callable[[int], Body], end: Body = ()) -> None:
        """`step` makes the body of the steps from a given one on, and `end` follows a block."""
        steps = (Loop(loop, count, step(start)) for start, count, loop in self.spans)
        launch = Delay(self.machine.hardware.launch_cycles, _LAUNCH)
        blocks = Loop(self.blocks, self.matmul.blocks, (*steps, *end))
        self.draft.threads.append(Thread(name, (launch, blocks)))

    def add_sender(self, tensor: str, line: str, cores: list[int]) -> None:
        def step(start: int) -> Body:
            if tensor in self.matmul.sharded:
                sender = cores[start * len(cores) // self.matmul.steps]
                return self.multicast(tensor, sender, cores)
            own = Take((self.room[tensor, cores[0]],), "space")
            onward = self.multicast(tensor, cores[0], cores[1:]) if cores[1:] else ()
            return (
                own,
                *self.fetch(tensor, cores[0]),
                *onward,
                Give((self.ready[tensor, cores[0]],)),
            )

        self.add_thread(f"{tensor} for {line}", step)

    def calls_cycles(self, tensor: str) -> float:
        """Each tile of a block lies in another channel, and takes a call of its own."""
        return self.tiles[tensor] * (self.network.issue_cycles + self.network.address_cycles)

    def fetch(self, tensor: str, core: int) -> Body:
        """A read for each tile, and a barrier."""
        hardware = self.machine.hardware
        label = Label(f"{tensor}: {hardware.root} -> {self.matmul.level}", "fill", tensor)
        way = self.ways[tensor]
        request = signal_cycles(self.machine, core, self.root, way)
        # The last call still has its way to go, there and back.
        tail = request + route(self.machine, (self.root,), (core,), way).latency_cycles[0]
        read = Transfer(
            label,
            (self.root,),
            (core,),
            self.bits(tensor),
            blocking=False,
            delay_cycles=request,
            via=way,
        )
        return read, Delay(self.calls_cycles(tensor) + tail), Flush()

    def multicast(self, tensor: str, sender: int, cores: list[int]) -> Body:
        way, targets = self.ways[tensor], tuple(cores)
        reserving = reservation_cycles(self.machine, sender, targets, way)
        return (
            Take(tuple(self.room[tensor, core] for core in cores), "space"),
            Delay(reserving, _RESERVING),
            Transfer(
                Label(f"{tensor}: multicast", "fill", tensor),
                (sender,),
                targets,
                self.bits(tensor),
                arrived=tuple((self.ready[tensor, core],) for core in cores),
                via=way,
            ),
        )

    def add_core(self, core: int) -> None:
        matmul, memory = self.matmul, self.machine.memories[core]
        step = (
            Take((self.ready["A", core], self.ready["B", core])),
            self.compute(core),
            Give((self.room["A", core], self.room["B", core])),
        )
        label = Label(f"C: {matmul.level} -> {self.machine.hardware.root}", "drain", "C")
        write = Transfer(label, (core,), (self.root,), self.bits("C"), via=self.ways["C"])
        self.add_thread(memory.name, lambda _: step, () if "C" in matmul.sharded else (write,))
        thread = self.draft.threads.pop()
        held = Occupy(core, 8 * matmul.held_bytes)
        self.draft.threads.append(thread._replace(body=(held, *thread.body)))

    def compute(self, core: int) -> Compute:
        """The longest of the arithmetic, unpacking operands, and packing partial sums."""
        matmul, hardware = self.matmul, self.machine.hardware
        unit = hardware.unit(matmul.unit)
        peak = unit.peak_macs_per_cycle() * unit.speedup([matmul.dtype])
        active = self.step_macs * matmul.slowdown / peak
        # The unit's register holds 4 x 2 tiles of C, for which 4 of A and 2 of B are unpacked.
        unpacked = {"A": -(-matmul.block_n // 2), "B": -(-matmul.block_m // 4), "C": 1}
        streams = tuple(
            Stream(core, tensor, tensor == "C", times * self.bits(tensor))
            for tensor, times in unpacked.items()
        )
        moving = max(
            sum(stream.bits for stream in streams if stream.written == written)
            / (8 * stream_bytes_per_cycle(hardware, matmul.level, matmul.unit, written))
            for written in (False, True)
        )
        return Compute(
            Label(_OPERATION, "compute", "C"),
            self.machine.at(matmul.unit, self.machine.memories[core].position),
            max(active / unit.efficiency, moving),
            active,
            self.step_macs,
            ((matmul.unit, unit.priced_as("gemm", [matmul.dtype]), self.step_macs),),
            streams,
        )
