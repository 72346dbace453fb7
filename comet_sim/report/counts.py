"""Exact integer counts of a whole run: bits, operations and products."""

from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from comet_sim.program.instructions import Label
from comet_sim.trace.members import executed
from comet_sim.trace.model import Trace
from comet_sim.trace.setting import Setting

# A memory's own role in an access, as in the names of its four energies.
Access = Literal["parent_read", "parent_write", "child_read", "child_write"]


@dataclass(frozen=True)
class Counts:
    # By (label, tensor, memory level, access).
    bits: Counter[tuple[Label, str, str, Access]]
    # By (label, unit level, operation type).
    work: Counter[tuple[Label, str, str]]
    # By group, without padding and masked points.
    macs: Counter[str]


def count(trace: Trace, setting: Setting) -> Counts:
    level = [memory.level for memory in setting.memories]
    depth = [setting.tariffs[name].depth for name in level]
    counts = Counts(Counter(), Counter(), Counter())
    bits = counts.bits
    products: Counter[tuple[str, str]] = Counter()
    for _, task, times in executed(trace):
        label = task.label
        if task.macs:
            products[label.group, label.name] += times * task.macs
        for unit, op_type, amount in task.work:
            counts.work[label, unit, op_type] += times * amount
        for memory, tensor, written, size in task.streams:
            access: Access = "parent_write" if written else "parent_read"
            bits[label, tensor, level[memory], access] += times * size
        if task.sources and task.targets:
            descent = depth[task.targets[0]] - depth[task.sources[0]]
            read: Access = "parent_read" if descent > 0 else "child_read"
            write: Access = "parent_write" if descent < 0 else "child_write"
            # Only the upper end of a transfer can have a cache.
            read_bits = task.bits - (task.cached_bits if descent > 0 else 0)
            written_bits = task.bits - (task.cached_bits if descent < 0 else 0)
            for memory in task.sources:
                bits[label, label.tensor, level[memory], read] += times * read_bits
            for memory in task.targets:
                bits[label, label.tensor, level[memory], write] += times * written_bits
    for key, done in products.items():
        counts.macs[key[0]] += round(done * setting.useful.get(key, Fraction(1)))
    return counts


def traffic_bytes(counts: Counts, setting: Setting) -> dict[str, dict[str, float]]:
    """For each memory level, the bytes read from it and written into it."""
    bits = {level: {"read": 0, "write": 0} for level in setting.tariffs}
    for (_, _, level, access), amount in counts.bits.items():
        bits[level][access.partition("_")[2]] += amount
    return {
        level: {way: to_bytes(amount) for way, amount in ways.items()}
        for level, ways in bits.items()
    }


def to_bytes(bits: int) -> float:
    """An exact integer, unless elements narrower than a byte leave a part of one."""
    return bits / 8 if bits % 8 else bits // 8
