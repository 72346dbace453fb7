"""Costs that cannot be beaten: by one mapping, and by any mapping of a problem."""

from math import inf, prod
from typing import NamedTuple

from comet_sim.analytic.bound import lower_bound_cycles
from comet_sim.analytic.counts import flows, joins, works
from comet_sim.machine.leaf import priced_as, work_type
from comet_sim.machine.model import Machine
from comet_sim.machine.ports import crossed
from comet_sim.plan.build import plan
from comet_sim.plan.cache import cached_shares
from comet_sim.plan.kept import moves_kept
from comet_sim.plan.model import Statement
from comet_sim.plan.parts import combining
from comet_sim.plan.tiling import Tiling
from comet_sim.program.time import whole_cycles
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job, Workload
from comet_sim.spec.mapping import Tile, walk
from comet_sim.spec.problem import Problem


class Cost(NamedTuple):
    """The two figures on which mappings are compared."""

    cycles: float
    energy_pj: float

    def covers(self, other: "Cost") -> bool:
        """Whether it is no worse in either figure."""
        return self.cycles <= other.cycles and self.energy_pj <= other.energy_pj


def mapping_bound(job: Job, machine: Machine) -> Cost:
    """A cost that this job's mappings cannot beat. Its energy omits links and collectives."""
    hardware = job.hardware
    cycles = lower_bound_cycles(job, machine)
    energy_pj = _static_pj(hardware, cycles)
    for workload in job.workloads:
        planned = plan(hardware, workload)
        cached = cached_shares(hardware, workload, planned)
        tiling = Tiling(hardware, workload.problem, planned.statements)
        for stmt in planned.statements:
            if stmt.kind == "compute":
                energy_pj += _leaf_pj(tiling, stmt)
            elif stmt.kind != "collective" and not moves_kept(stmt):
                energy_pj += _transfer_pj(tiling, stmt, 1 - cached.get(stmt, 0))
    return Cost(cycles, energy_pj)


def problem_bound(workload: Workload, machine: Machine) -> Cost:
    """A cost that no mapping of the workload's problem can beat.

    It has every input read once, every output written once, and every unit always at its peak. No
    element of an output is final before all that it depends on has been read: for a softmax, all
    the weights. Of the mapping, only the precisions and the unit of each operation count.
    """
    hardware, problem = machine.hardware, workload.problem
    tiles = [node for node in walk(workload.mapping) if isinstance(node, Tile)]
    busy: dict[str, float] = {}
    energy_pj = 0.0
    for tile in tiles:
        if tile.step:
            level = tile.entries[0].child
            unit, operation = hardware.unit(level), problem.operations[tile.step.operation]
            points = problem.points(operation)
            cycles, count = unit.least_cost(work_type(tile.step, operation), points)
            cycles /= unit.speedup(tile.step.operand_dtypes)
            busy[level] = busy.get(level, 0) + cycles / hardware.instances(level)
            energy_pj += unit.price_pj(priced_as(unit, tile.step, operation), count)
    bits = _root_bits(hardware, tiles)
    bits |= dict.fromkeys(workload.mapping.keep, 0)
    views = {n: t for op in problem.operations.values() for n, t in op.tensors.items()}
    sizes = problem.sizes
    whole = {n: bits.get(n, 0) / 8 * view.fetched(sizes, sizes) for n, view in views.items()}
    read_bytes, written_bytes = (
        sum(whole.get(name, 0) for name in names) for names in (problem.inputs, problem.outputs)
    )
    root = hardware.memory(hardware.root)
    energy_pj += read_bytes / root.word_bytes * root.parent_read_energy_pj
    energy_pj += written_bytes / root.word_bytes * root.parent_write_energy_pj
    read_rate, write_rate = (_root_bytes_per_cycle(machine, way) or inf for way in (False, True))
    times = [read_bytes / read_rate, written_bytes / write_rate, *busy.values()]
    for output in problem.outputs:
        needs = _needed(problem, output).items()
        first_bytes = sum(bits.get(n, 0) / 8 * count for n, count in needs if n in problem.inputs)
        times.append(first_bytes / read_rate + whole.get(output, 0) / write_rate)
    least = whole_cycles(hardware.launch_cycles + max(times))
    return Cost(least, energy_pj + _static_pj(hardware, least))


def _root_bits(hardware: Hardware, tiles: list[Tile]) -> dict[str, float]:
    """The least precision at which each tensor moves into or out of the root memory."""
    bits: dict[str, float] = {}
    for entry in (entry for tile in tiles if not tile.temporal for entry in tile.entries):
        if entry.target == hardware.root:
            bits[entry.tensor] = min(entry.dtype.bits, bits.get(entry.tensor, entry.dtype.bits))
    return bits


def _needed(problem: Problem, output: str) -> dict[str, int]:
    """At least how many elements of each tensor go into any one element of the output."""
    # By tensor: the axes that are needed whole, for each way in which it leads to the output.
    axes: dict[str, set[frozenset[int]]] = {output: {frozenset()}}
    counts: dict[str, int] = {}
    for op in reversed(list(problem.operations.values())):
        masked = {op.causal.query, op.causal.key} if op.causal else set()
        for needed in list(axes.get(op.output, ())):
            whole = {op.tensors[op.output].dims[axis] for axis in needed} | set(op.reduced_dims)
            for name in op.inputs:
                views = enumerate(op.tensors[name].axes)
                own = {axis: d for axis, d in views if isinstance(d, str) and d in whole - masked}
                axes.setdefault(name, set()).add(frozenset(own))
                count = prod(problem.sizes[dim] for dim in own.values())
                counts[name] = max(count, counts.get(name, 0))
    return counts


def _root_bytes_per_cycle(machine: Machine, written: bool) -> float:
    hardware = machine.hardware
    memory = hardware.memory(hardware.root)
    ports = sum(
        min(machine.resources[port].bytes_per_cycle for port in crossed(machine, root, access))
        for root in [machine.first[hardware.root]]
        for access in machine.accesses[hardware.root]
        if (access.side, access.written) == ("child", written)
    )
    return hardware.chips * min(ports, memory.child_write_bw if written else memory.child_read_bw)


def _static_pj(hardware: Hardware, cycles: float) -> float:
    # Cycles are reported rounded up.
    return (hardware.static_power_mw or 0) * max(cycles - 1, 0) / hardware.frequency_ghz


def _transfer_pj(tiling: Tiling, stmt: Statement, missed: float) -> float:
    hardware = tiling.hardware
    source, target = hardware.memory(stmt.reads[0].level), hardware.memory(stmt.writes.level)
    up = stmt.kind == "drain"
    read_pj = source.child_read_energy_pj if up else source.parent_read_energy_pj
    write_pj = target.parent_write_energy_pj if up else target.child_write_energy_pj
    read_pj, write_pj = (read_pj, write_pj * missed) if up else (read_pj * missed, write_pj)
    moving_pj = sum(
        times
        * bits
        / 8
        * (read_pj / source.word_bytes + len(children) * write_pj / target.word_bytes)
        for children, times, bits in flows(tiling, stmt)
    )
    joining_pj = sum(
        hardware.unit(each.unit).energy_pj(combining(stmt), times * each.priced_count)
        for (_, times, _), each in joins(tiling, stmt)
    )
    return moving_pj + joining_pj


def _leaf_pj(tiling: Tiling, stmt: Statement) -> float:
    hardware, leaf, layout = tiling.hardware, stmt.node, stmt.layout
    assert isinstance(leaf, Tile)
    assert leaf.step is not None
    unit = hardware.unit(leaf.entries[0].child)
    total_pj = 0.0
    for _, work in works(tiling, stmt):
        total_pj += unit.price_pj(priced_as(unit, leaf.step, layout.operation), work.priced_count)
        for (level, written), bits in work.streamed_bits.items():
            memory = hardware.memory(level)
            price_pj = memory.parent_write_energy_pj if written else memory.parent_read_energy_pj
            total_pj += bits / 8 / memory.word_bytes * price_pj
    return total_pj
