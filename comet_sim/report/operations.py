"""A row for each operation and collective: its time on the critical path, and its useful work."""

from collections import Counter, defaultdict
from fractions import Fraction
from typing import NamedTuple

from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.report.path import CriticalPath
from comet_sim.report.tasks import Tasks, add_up, title
from comet_sim.trace.members import executed
from comet_sim.trace.model import Trace
from comet_sim.trace.setting import Setting


class OperationRow(NamedTuple):
    name: str
    # The level of the unit that runs it; "" for a collective.
    unit: str
    path_share: float
    macs: int
    # Its MACs over those that its units could have done while busy with it. None without MACs.
    array_fill: float | None


def operation_rows(
    trace: Trace, setting: Setting, tasks: Tasks, path: CriticalPath
) -> list[OperationRow]:
    """Those that hold the critical path longest come first."""
    size = len(tasks.labels)
    on_path = add_up(tasks.label[path.shares.task], path.shares.ticks.sum(axis=1), size)
    busy: dict[int, float] = defaultdict(float)
    products: Counter[int] = Counter()
    units: dict[int, str] = {}
    labels = tasks.label.tolist()
    for task, number in zip(trace.tasks, labels, strict=True):
        if task.unit >= 0:
            units[number] = setting.units[task.unit].level
    for at, task, times in executed(trace):
        if task.unit >= 0:
            products[labels[at]] += times * task.macs
            busy[labels[at]] += times * min(task.active_ticks, task.alone_ticks) / TICKS_PER_CYCLE
    rows = []
    for number, label in enumerate(tasks.labels):
        if label.role in ("compute", "collective"):
            unit = units.get(number, "") if label.role == "compute" else ""
            useful = setting.useful.get((label.group, label.name), Fraction(1))
            macs = round(products[number] * useful)
            possible = busy[number] * setting.peak_macs_per_cycle.get(unit, 0)
            # COMET's `MAC` unit is as large as the mapping says, and so can exceed its peak.
            fill = min(1.0, macs / possible) if macs and possible else None
            share = float(on_path[number] / max(trace.end_ticks, 1))
            rows.append(OperationRow(title(label), unit, share, macs, fill))
    return sorted(rows, key=lambda row: (-round(row.path_share, 9), -row.macs))
