"""How much of the run each unit, port and link was in use, and how full the buffers got."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.report.counts import to_bytes
from comet_sim.report.tasks import Floats, Tasks, add_up
from comet_sim.trace.members import member_active_ticks, member_units
from comet_sim.trace.model import REASONS, Trace
from comet_sim.trace.setting import Setting

STATES = ("busy", *(f"waiting_for_{reason}" for reason in REASONS), "idle")


@dataclass(frozen=True)
class Usage:
    # By unit and state. Each row adds up to the run's cycles.
    unit_cycles: Floats
    # By unit: the share of the run that it was busy.
    unit_share: Floats
    # By port or link.
    resource_bytes: Floats
    resource_share: Floats


def measure(trace: Trace, setting: Setting, tasks: Tasks, cycles: int) -> Usage:
    totals, units = trace.totals, len(setting.units)
    ran, unit = member_units(trace.tasks, trace.merging)
    held = totals.busy_ticks[ran]
    once = np.minimum(member_active_ticks(trace.tasks), tasks.alone_ticks[ran])
    active = np.minimum(once * totals.executions[ran].astype(float), held)
    busy = add_up(unit, active, units)
    waits = totals.unit_waits.reshape(units, len(REASONS)).astype(np.float64)
    # A unit that is held by a task but does no arithmetic waits for its operand streams.
    waits[:, REASONS.index("data")] += add_up(unit, held - active, units)
    spent = np.column_stack([busy, waits]) / TICKS_PER_CYCLE
    idle = np.maximum(cycles - spent.sum(axis=1), 0)

    moved = _resource_bytes(trace, tasks, len(setting.resources))
    length = max(trace.end_ticks, 1)
    capacity = rates(setting) * length / TICKS_PER_CYCLE
    share = np.divide(moved, capacity, out=np.zeros_like(moved), where=capacity > 0)
    return Usage(np.column_stack([spent, idle]), busy / length, moved, share)


def _resource_bytes(trace: Trace, tasks: Tasks, count: int) -> Floats:
    """The bytes that crossed each port and link, on every chip of each class."""
    loads = tasks.moved_bytes(trace.totals.executions)
    if trace.merging is None:
        return add_up(tasks.load_resource, loads, count)
    offsets = [task.members.chip_offsets if task.members else (0,) for task in trace.tasks]
    moved = np.zeros(count)
    for chips in dict.fromkeys(offsets):
        own = np.array([found == chips for found in offsets])[tasks.load_task]
        first = add_up(tasks.load_resource[own], loads[own], count)
        used = np.flatnonzero(first)
        for offset in chips:
            moved[used + offset * trace.merging.resource_stride[used]] += first[used]
    return moved


def rates(setting: Setting) -> Floats:
    """The bytes a cycle of each port and link."""
    return np.array([resource.bytes_per_cycle for resource in setting.resources], np.float64)


def binding_rates(setting: Setting) -> Floats:
    """As `rates`, but infinite for the ports and links that this run's network does not limit."""
    free = {"ideal": ("link",), "formula": ("link", "port")}.get(setting.network, ())
    return np.where([each.kind in free for each in setting.resources], np.inf, rates(setting))


def members(keys: Iterable[str]) -> dict[str, list[int]]:
    """The positions at which each key stands."""
    found: dict[str, list[int]] = {}
    for index, key in enumerate(keys):
        found.setdefault(key, []).append(index)
    return found


def peak_buffers(trace: Trace, setting: Setting) -> dict[str, dict[str, float]]:
    """For each level that held tiles, the most that any one instance held, and its size."""
    found = {}
    for level, indices in members(memory.level for memory in setting.memories).items():
        if peak := int(trace.totals.peak_bits[indices].max()):
            capacity = setting.memories[indices[0]].capacity_bytes
            found[level] = {"peak_bytes": to_bytes(peak), "capacity_bytes": capacity}
    return found
