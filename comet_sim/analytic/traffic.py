"""The bytes that a mapping reads from each level and writes into it, without simulating."""

from collections import Counter
from collections.abc import Mapping

from comet_sim.analytic.counts import Port, exchanges, fetches, flows, works
from comet_sim.analytic.exchanges import volume
from comet_sim.machine.layout import joining
from comet_sim.machine.model import Machine
from comet_sim.plan.build import plan
from comet_sim.plan.cache import cached_shares
from comet_sim.plan.kept import moves_kept
from comet_sim.plan.model import Statement
from comet_sim.plan.tiling import Tiling
from comet_sim.spec.job import Workload
from comet_sim.spec.mapping import Collective


def traffic_bytes(
    machine: Machine, workload: Workload, algorithms: Mapping[int, str]
) -> dict[str, dict[str, float]]:
    """For each memory level, the bytes "read" from it and those that it takes by "write".

    `algorithms` gives each collective's algorithm by node number, with `auto` already resolved.
    """
    hardware = machine.hardware
    bits: Counter[Port] = Counter()
    planned = plan(hardware, workload)
    cached = cached_shares(hardware, workload, planned)
    tiling = Tiling(hardware, workload.problem, planned.statements)
    for stmt in planned.statements:
        if stmt.kind == "compute":
            for _, work in works(tiling, stmt):
                bits.update(work.streamed_bits)
        elif stmt.kind == "collective":
            bits.update(_collective_bits(machine, tiling, stmt, algorithms))
        elif moves_kept(stmt):
            bits.update(_kept_bits(tiling, stmt))
        else:
            hits = cached.get(stmt, 0)
            for children, times, size in flows(tiling, stmt):
                bits[hardware.root, stmt.kind == "drain"] -= times * int(size * hits)
                bits[stmt.reads[0].level, False] += times * size
                bits[stmt.writes.level, True] += times * size * len(children)
            for _, times, size in fetches(tiling, stmt):
                bits[hardware.root, False] -= times * int(size * hits)
                bits[stmt.writes.level, False] += times * size
                bits[stmt.reads[0].level, True] += times * size
    return {
        name: {"read": bits[name, False] / 8, "write": bits[name, True] / 8}
        for name, level in hardware.levels.items()
        if not level.is_compute
    }


def _kept_bits(tiling: Tiling, stmt: Statement) -> Counter[Port]:
    """A kept tensor moves among the instances of its level, and not at all if there is one."""
    level = next(buffer.level for buffer in stmt.buffers if not buffer.kept)
    bits: Counter[Port] = Counter()
    if tiling.hardware.fanouts[level][-1] > 1:
        for children, times, size in (*flows(tiling, stmt), *fetches(tiling, stmt)):
            bits[level, False] += times * size
            bits[level, True] += times * size * len(children)
    return bits


def _collective_bits(
    machine: Machine, tiling: Tiling, stmt: Statement, algorithms: Mapping[int, str]
) -> Counter[Port]:
    node, hardware = stmt.node, machine.hardware
    assert isinstance(node, Collective)
    # A level's own vector unit reads two operands and writes one. Others reduce in place.
    has_vector_unit = any(
        hardware.levels[child].is_compute and hardware.unit(child).is_vector
        for parent, child in hardware.connections
        if parent == node.level
    )
    bits: Counter[Port] = Counter()
    for members, runs in exchanges(tiling, stmt):
        if len(members) > 1:
            placement = joining(machine, [machine.at(node.level, m.position) for m in members])
            sent, received, combined = volume(node, algorithms[node.number], members, placement)
            streamed = combined if has_vector_unit else 0
            bits[node.level, False] += node.dtype.size_bits(runs * (sent + 2 * streamed))
            bits[node.level, True] += node.dtype.size_bits(runs * (received + streamed))
    return bits
