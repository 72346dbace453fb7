"""A time that no run with the default network can beat: the launches and the busiest resource."""

from collections import defaultdict
from typing import Literal, NamedTuple

from comet_sim.analytic.counts import exchanges, fetches, flows, joins, works
from comet_sim.analytic.exchanges import least_elements
from comet_sim.machine.build import build_machine
from comet_sim.machine.model import Machine
from comet_sim.machine.ports import crossed, stream_ports
from comet_sim.machine.routing import route
from comet_sim.machine.scaling import cached_via
from comet_sim.plan.build import plan
from comet_sim.plan.cache import cached_shares
from comet_sim.plan.kept import moves_kept
from comet_sim.plan.kernels import kernels
from comet_sim.plan.lanes import reach
from comet_sim.plan.model import Statement
from comet_sim.plan.tiling import Tiling
from comet_sim.program.time import whole_cycles
from comet_sim.spec.job import Job
from comet_sim.spec.mapping import Collective, Tile


class ResourceBound(NamedTuple):
    """The cycles for which one resource is busy. No run can be shorter."""

    cycles: float
    # "arithmetic" is a unit without the time in which it waits for operands, "unit" is with it,
    # and "sequence" is the leaves that sequential bindings put in one line on one instance.
    kind: Literal["arithmetic", "port", "link", "unit", "sequence"]
    name: str
    # The bytes that cross a port or link.
    size_bytes: float = 0


def lower_bound_cycles(job: Job, machine: Machine | None = None) -> int:
    """The time of the launches plus the busy time of the busiest resource.

    Pass the `machine` of the job's hardware to reuse its routes from one mapping to the next.
    """
    busiest = max((limit.cycles for limit in limits(job, machine)), default=0)
    hardware, launches = job.hardware, 1
    # One workload may run while another's kernel is launched.
    if hardware.launch_cycles and len(job.workloads) == 1:
        launches = len(kernels(hardware, plan(hardware, job.workloads[0]).statements))
    return whole_cycles(launches * hardware.launch_cycles + busiest)


def limits(job: Job, machine: Machine | None = None) -> list[ResourceBound]:
    """The busiest resource of each kind."""
    loads = _Loads(machine or build_machine(job.hardware))
    for number, workload in enumerate(job.workloads):
        planned = plan(job.hardware, workload)
        cached = cached_shares(job.hardware, workload, planned)
        tiling = Tiling(job.hardware, workload.problem, planned.statements)
        for stmt in planned.statements:
            if stmt.kind == "compute":
                loads.add_leaf(tiling, stmt, number)
            elif stmt.kind == "collective":
                loads.add_collective(tiling, stmt)
            elif not moves_kept(stmt):
                loads.add_transfers(tiling, stmt, cached_via(cached.get(stmt, 0)))
    return loads.busiest()


class _Loads:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        # Bytes, by port or link.
        self.crossing: dict[int, float] = defaultdict(float)
        # Cycles, by unit; and by workload, lane and instance.
        self.active: dict[int, float] = defaultdict(float)
        self.held: dict[int, float] = defaultdict(float)
        self.in_line: dict[tuple[int, ...], float] = defaultdict(float)
        self.operations: dict[tuple[int, ...], list[str]] = defaultdict(list)

    def add_transfers(self, tiling: Tiling, stmt: Statement, via: str) -> None:
        machine = self.machine
        ends = stmt.reads[0].level, stmt.writes.level
        for moved, (origin, target) in ((flows, ends), (fetches, ends[::-1])):
            for children, times, bits in moved(tiling, stmt):
                size_bytes = bits / 8
                source = machine.at(origin, children[0])
                targets = tuple(machine.at(target, child) for child in children)
                for resource, share in route(machine, (source,), targets, via, size_bytes).loads:
                    self.crossing[resource] += times * size_bytes * share
        for ((child,), times, _), each in joins(tiling, stmt):
            if each.held:
                self.held[machine.at(each.unit, child)] += times * each.cycles

    def add_leaf(self, tiling: Tiling, stmt: Statement, workload: int) -> None:
        machine, depth = self.machine, reach(self.machine.hardware, stmt)
        assert isinstance(stmt.node, Tile)
        self.operations[workload, stmt.lane].append(stmt.layout.operation.name)
        for position, work in works(tiling, stmt):
            unit = machine.at(stmt.node.entries[0].child, position)
            self.active[unit] += work.active_cycles
            self.held[unit] += work.held_cycles
            self.in_line[workload, stmt.lane, *position[:depth]] += work.held_cycles
            for (level, written), bits in work.streamed_bits.items():
                memory = machine.at(level, position)
                for port in stream_ports(machine, unit, memory, written) if bits else ():
                    self.crossing[port] += bits / 8

    def add_collective(self, tiling: Tiling, stmt: Statement) -> None:
        """Adds the bytes that any algorithm must move, on ports that any route crosses."""
        machine, node = self.machine, stmt.node
        assert isinstance(node, Collective)
        # The ports that a root memory uses depend on where its peer is, so none is certain.
        if node.level == machine.hardware.root:
            return
        ways = [access for access in machine.accesses[node.level] if access.side == "link"]
        for members, times in exchanges(tiling, stmt):
            element_bytes = times * node.dtype.bits / 8
            for member, both in zip(members, least_elements(node.type, members), strict=True):
                memory = machine.at(node.level, member.position)
                for written, elements in zip((False, True), both, strict=True):
                    ports = [set(crossed(machine, memory, w)) for w in ways if w.written == written]
                    for port in set.intersection(*ports) if ports else ():
                        self.crossing[port] += elements * element_bytes

    def busiest(self) -> list[ResourceBound]:
        resources, units = self.machine.resources, self.machine.units
        found = [
            ResourceBound(size / resource.bytes_per_cycle, resource.kind, resource.name, size)
            for index, size in sorted(self.crossing.items())
            for resource in (resources[index],)
        ]
        found += [
            ResourceBound(cycles, "arithmetic", units[u].name) for u, cycles in self.active.items()
        ]
        found += [ResourceBound(cycles, "unit", units[u].name) for u, cycles in self.held.items()]
        found += [
            ResourceBound(cycles, "sequence", ", ".join(self.operations[key[:2]]))
            for key, cycles in self.in_line.items()
        ]
        top: dict[str, ResourceBound] = {}
        for limit in found:
            if limit.cycles > top.setdefault(limit.kind, limit).cycles:
                top[limit.kind] = limit
        return list(top.values())
