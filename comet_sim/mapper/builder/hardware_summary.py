"""What the builder needs to know of hardware: its units, the way to them, and how fast that is."""

from collections import defaultdict
from collections.abc import Iterable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from comet_sim.errors import InputError
from comet_sim.machine.build import build_machine
from comet_sim.machine.layout import startup_cycles
from comet_sim.machine.model import Route
from comet_sim.machine.routing import route
from comet_sim.machine.scaling import cached_via
from comet_sim.mapper.builder.arrays import fingerprints
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.unit import UnitWork

# Memory levels, from the root down.
Path = tuple[str, ...]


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
    # For each byte, when all children are served, each with its own data.
    together: float
    # As `together`, for data that the parent's cache does not hold.
    uncached: float
    # The cycles that each transfer takes however small it is, alone and together.
    issue_alone: float
    issue_together: float
    # As `together`, when a row of the mesh gets the same data, a column does, or all do.
    multicasts: tuple[float, float, float] | None = None

    def multicast_pace(self, along_x: Any, along_y: Any) -> Any:
        """For a tile that goes to a block of `along_x` x `along_y` children. Takes arrays."""
        assert self.multicasts is not None
        rows, columns, whole = self.multicasts
        # Between the four patterns that were measured.
        x = np.minimum(1, np.log(along_x) / np.log(max(2, self.mesh[0])))
        y = np.minimum(1, np.log(along_y) / np.log(max(2, self.mesh[1])))
        flat, tall = self.together ** (1 - x) * rows**x, columns ** (1 - x) * whole**x
        return flat ** (1 - y) * tall**y


class HardwareSummary:
    """The hardware as the builder sees it: its units, and the cost of each path between levels."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.machine = build_machine(hardware)
        self._pipes: dict[tuple[str, str, bool], Pipe] = {}
        self._interference: dict[tuple[str, str], float] = {}
        # For each shape of stage, what `trials.trials_of` has found out.
        self.trials: dict[object, object] = {}
        self._unit_cycles: dict[object, dict[tuple[int, ...], list[float]]] = {}
        units = [name for name, level in hardware.levels.items() if level.is_compute]
        self._vector = [name for name in units if hardware.unit(name).is_vector]
        self._matrix = [name for name in units if name not in self._vector]
        root = self.machine.first[hardware.root]
        # What a collective among all chips takes before any data moves.
        self.startup_cycles = startup_cycles(self.machine, range(root, root + hardware.chips))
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

    def unit_cycles(self, unit: str, work: UnitWork, extents: Any, repeats: Any) -> Any:
        """A unit's time for many leaves. `extents` has arrays of a primitive's m, n, k and batch.

        The unit is asked for one primitive and for two. Each further one costs as the second does.
        """
        known = self._unit_cycles.setdefault((unit, work), {})
        flat = extents.reshape(4, -1)
        _, first, inverse = np.unique(fingerprints(flat), return_index=True, return_inverse=True)
        shapes, cost = (
            list(zip(*flat[:, first].tolist(), strict=True)),
            self.hardware.unit(unit).cost,
        )
        for shape in set(shapes).difference(known):
            m, n, k, batch = shape
            one = work._replace(
                m=m, n=n, k=k, batch=batch, accumulated_length=m, repeats=1, points=prod(shape)
            )
            two = one._replace(repeats=2, points=2 * one.points)
            known[shape] = [cost(one).cycles, cost(two).cycles]
        times = np.array([known[shape] for shape in shapes])[inverse]
        once, twice = times.T.reshape(2, *repeats.shape)
        return once + (repeats - 1) * (twice - once)

    def pipe(self, parent: str, child: str, up: bool) -> Pipe:
        if (parent, child, up) not in self._pipes:
            self._pipes[parent, child, up] = self._measured(parent, child, up)
        return self._pipes[parent, child, up]

    def interference(self, parent: str, child: str) -> float:
        """How much fills and drains between two levels take from each other, from 0 to 1."""
        if (parent, child) not in self._interference:
            own, first = (self.machine.first[parent],), self.machine.first[child]
            seats = [(first + n,) for n in range(self.hardware.connections[parent, child].fanout)]
            down = [route(self.machine, own, seat) for seat in seats]
            up = [route(self.machine, seat, own) for seat in seats]
            less, more = sorted(map(self._cycles_per_byte, (down, up)))
            self._interference[parent, child] = (2 * self._cycles_per_byte(down + up) - more) / less
        return self._interference[parent, child]

    def _measured(self, parent: str, child: str, up: bool) -> Pipe:
        machine, link = self.machine, self.hardware.connections[parent, child]
        width = link.fanout if link.count else link.mesh_x
        mesh = width, link.fanout // width
        first = machine.first[child]
        rows = [tuple(range(first + y * width, first + (y + 1) * width)) for y in range(mesh[1])]
        everyone = tuple(seat for row in rows for seat in row)

        cached = cached_via(1 if self.hardware.memory(parent).cache_bytes else 0)

        def routes(groups: Iterable[tuple[int, ...]], via: str = cached) -> list[Route]:
            own = (machine.first[parent],)
            pairs = ((group, own) if up else (own, group) for group in groups)
            return [route(machine, sources, targets, via) for sources, targets in pairs]

        single = routes((seat,) for seat in everyone)
        uncached = routes(((seat,) for seat in everyone), "")
        pipe = self._pipe(link.network or child, mesh, single, uncached)
        if up or not (link.broadcast_support or link.crossbar):
            return pipe
        patterns = (rows, zip(*rows, strict=True), [everyone])
        by_row, by_column, whole = (self._cycles_per_byte(routes(each)) for each in patterns)
        return pipe._replace(multicasts=(by_row, by_column, whole))

    def peers(self, level: str) -> Pipe:
        """Between two instances of a level; those of the root are on different chips."""
        if (level, level, False) not in self._pipes:
            first = self.machine.first[level]
            way = route(self.machine, (first,), (first + 1,), "link")
            self._pipes[level, level, False] = self._pipe(level, (1, 1), [way], [way])
        return self._pipes[level, level, False]

    def _pipe(
        self, network: str, mesh: tuple[int, int], routes: list[Route], uncached: list[Route]
    ) -> Pipe:
        """`routes` has one for each child, the farthest last."""
        alone, together, missed = map(self._cycles_per_byte, (routes[-1:], routes, uncached))
        issues = [way.fixed_loads for way in routes]
        issuing = self._busiest(issues[-1:]), self._busiest(issues)
        return Pipe(network, mesh, routes[-1].latency_cycles[0], alone, together, missed, *issuing)

    def _cycles_per_byte(self, routes: list[Route]) -> float:
        return self._busiest([way.loads for way in routes])

    def _busiest(self, loads: list[tuple[tuple[int, float], ...]]) -> float:
        """The cycles of the busiest resource, for each of the transfers that have these loads."""
        busy: dict[int, float] = defaultdict(float)
        for resource, load in (load for each in loads for load in each):
            busy[resource] += load / self.machine.resources[resource].bytes_per_cycle
        return max(busy.values(), default=0) / len(loads)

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


# So many summaries are remembered, each until it knows so many shapes of stage.
_MOST_SUMMARIES, _MOST_SHAPES = 4, 1000
_recent: list[HardwareSummary] = []


def summary_of(hardware: Hardware) -> HardwareSummary:
    """Problems that are mapped onto equal hardware, as a model's are, share a summary."""
    usable = (s for s in _recent if s.hardware == hardware and len(s.trials) < _MOST_SHAPES)
    found = next(usable, None) or HardwareSummary(hardware)
    _recent[:] = [found, *(other for other in _recent if other is not found)][:_MOST_SUMMARIES]
    return found
