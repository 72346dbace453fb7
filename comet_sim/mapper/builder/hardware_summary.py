"""What the builder needs to know of hardware: its units, the way to them, and how fast that is."""

from collections import defaultdict
from collections.abc import Iterable
from math import log
from typing import NamedTuple

from comet_sim.errors import InputError
from comet_sim.machine.build import build_machine
from comet_sim.machine.layout import startup_cycles
from comet_sim.machine.model import Route
from comet_sim.machine.routing import route
from comet_sim.spec.hardware import Hardware

# Memory levels, from the root down.
Path = tuple[str, ...]

_SAMPLES_A_SIDE = 4


class Engine(NamedTuple):
    """A compute unit, with the way to the memory of each of its operands."""

    unit: str
    first: Path
    second: Path
    output: Path


class Pipe(NamedTuple):
    """One direction between a memory and its children of one level. Figures are cycles a byte."""

    # Pipes on one network take turns.
    network: str
    mesh: tuple[int, int]
    latency_cycles: float
    # For one child on its own.
    alone: float
    # For each byte of different data, when all children are served: each with its own, a row of
    # the mesh with the same, a column with the same, or all with the same.
    together: float
    multicasts: tuple[float, float, float] | None = None

    def cycles_per_byte(self, distinct: int, along_x: int, along_y: int) -> float:
        """For `distinct` tiles, each of which goes to a block of `along_x` x `along_y` children."""
        if self.multicasts is None:
            return max(self.alone, distinct * along_x * along_y * self.together)
        rows, columns, whole = self.multicasts
        # Between the four patterns that were measured.
        x = min(1, log(along_x, max(2, self.mesh[0])))
        y = min(1, log(along_y, max(2, self.mesh[1])))
        flat, tall = self.together ** (1 - x) * rows**x, columns ** (1 - x) * whole**x
        return max(self.alone, distinct * float(flat ** (1 - y) * tall**y))


class HardwareSummary:
    """The hardware as the builder sees it: its units, and the cost of each path between levels."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self._machine = build_machine(hardware)
        self._pipes: dict[tuple[str, str, bool], Pipe] = {}
        units = [name for name, level in hardware.levels.items() if level.is_compute]
        self._vector = [name for name in units if hardware.unit(name).is_vector]
        self._matrix = [name for name in units if name not in self._vector]
        root = self._machine.first[hardware.root]
        # What a collective among all chips takes before any data moves.
        self.startup_cycles = startup_cycles(self._machine, range(root, root + hardware.chips))
        self.lanes = max((hardware.unit(name).lanes for name in self._vector), default=1)

    def engine(self, matrix: bool) -> Engine:
        """The quickest unit for a contraction, or for any other operation."""
        hardware = self.hardware
        if self._vector and not matrix:
            unit = max(self._vector, key=lambda u: hardware.unit(u).lanes * hardware.instances(u))
            path = self._path(self._output_memory(unit, self._matrix))
            return Engine(unit, path, path, path)
        if not self._matrix:
            cause = f"{hardware.name} has no unit that can multiply matrices"
            raise InputError(cause, remedy="Add a SystolicArray, GEMM, intmac or MAC unit.")
        unit = max(
            self._matrix,
            key=lambda u: hardware.unit(u).peak_macs_per_cycle() * hardware.instances(u),
        )
        output = self._output_memory(unit, self._vector)
        others = [memory for memory in self._memories(unit) if memory != output]
        first, second = [*others, output, output][:2] if matrix else (output, output)
        return Engine(unit, self._path(first), self._path(second), self._path(output))

    def pipe(self, parent: str, child: str, up: bool) -> Pipe:
        if (parent, child, up) not in self._pipes:
            self._pipes[parent, child, up] = self._measured(parent, child, up)
        return self._pipes[parent, child, up]

    def _measured(self, parent: str, child: str, up: bool) -> Pipe:
        machine, link = self._machine, self.hardware.connections[parent, child]
        width = link.fanout if link.count else link.mesh_x
        mesh = width, link.fanout // width
        xs, ys = (range(0, side, -(-side // _SAMPLES_A_SIDE)) for side in mesh)
        rows = [tuple(machine.first[child] + y * width + x for x in xs) for y in ys]
        everyone = tuple(seat for row in rows for seat in row)

        def routes(groups: Iterable[tuple[int, ...]]) -> list[Route]:
            pairs = (((machine.first[parent],), group) for group in groups)
            return [route(machine, *(pair[::-1] if up else pair)) for pair in pairs]

        single = routes((seat,) for seat in everyone)
        alone, together = map(self._cycles_per_byte, (single[-1:], single))
        pipe = Pipe(link.network or child, mesh, self._latency_cycles(single[-1]), alone, together)
        if up or not (link.broadcast_support or link.crossbar):
            return pipe
        patterns = (rows, zip(*rows, strict=True), [everyone])
        by_row, by_column, whole = (self._cycles_per_byte(routes(each)) for each in patterns)
        return pipe._replace(multicasts=(by_row, by_column, whole))

    def peers(self, level: str) -> Pipe:
        """Between two instances of a level; those of the root are on different chips."""
        if (level, level, False) not in self._pipes:
            first = self._machine.first[level]
            way = route(self._machine, (first,), (first + 1,), "link")
            latency, per_byte = self._latency_cycles(way), self._cycles_per_byte([way])
            self._pipes[level, level, False] = Pipe(level, (1, 1), latency, per_byte, per_byte)
        return self._pipes[level, level, False]

    def _cycles_per_byte(self, routes: list[Route]) -> float:
        busy: dict[int, float] = defaultdict(float)
        for resource, load in (load for way in routes for load in way.loads):
            busy[resource] += load / self._machine.resources[resource].bytes_per_cycle
        return max(busy.values()) / len(routes)

    @staticmethod
    def _latency_cycles(way: Route) -> float:
        return way.latency_cycles[0] + sum(cycles for _, cycles in way.fixed_loads)

    def _memories(self, unit: str) -> list[str]:
        return [name for name in self.hardware.levels if (name, unit) in self.hardware.connections]

    def _output_memory(self, unit: str, partners: list[str]) -> str:
        """One that can be written and drained, and that the other kind of unit reads too."""

        def merit(name: str) -> tuple[bool, bool, int]:
            memory = self.hardware.memory(name)
            shared = any(name in self._memories(partner) for partner in partners)
            writable = bool(memory.child_write_bw and memory.parent_read_bw)
            return writable, shared, self.hardware.depth(name)

        # Of equals the last, since files list a unit's memories as inputs, weights, outputs.
        return max(reversed(self._memories(unit)), key=merit)

    def _path(self, level: str) -> Path:
        parent = self.hardware.levels[level].parent
        return (*self._path(parent), level) if parent else (level,)
