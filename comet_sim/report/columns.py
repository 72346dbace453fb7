"""The rows of a trace in users' terms: names and cycles, not indices and ticks."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.report.report import Report
from comet_sim.trace.model import Task
from comet_sim.trace.setting import Setting


def columns(report: Report) -> dict[str, NDArray[Any]]:
    report = report.by_instance
    rows, tasks, setting = report.trace.rows, report.trace.tasks, report.setting
    critical = np.zeros(len(rows.task), bool)
    critical[report.path.rows] = True

    def by_task(values: Iterable[Any], kind: type = object) -> NDArray[Any]:
        found: NDArray[Any] = np.array(list(values), kind)
        return found[rows.task]

    limits = np.array([*(resource.name for resource in setting.resources), ""], object)
    return {
        "name": by_task(task.label.name for task in tasks),
        "role": by_task(task.label.role for task in tasks),
        "tensor": by_task(task.label.tensor for task in tasks),
        "group": by_task(task.label.group for task in tasks),
        "where": by_task(where(task, setting) for task in tasks),
        "start": rows.start / TICKS_PER_CYCLE,
        "end": rows.end / TICKS_PER_CYCLE,
        "cycles": (rows.end - rows.start - rows.paused) / TICKS_PER_CYCLE,
        "cycles_alone": report.tasks.alone_ticks[rows.task] / TICKS_PER_CYCLE,
        "contention": report.contention.ticks / TICKS_PER_CYCLE,
        "bytes": by_task((task.bits / 8 for task in tasks), float),
        "limit": limits[rows.limit],
        "repeats": rows.weight.copy(),
        "critical": critical,
    }


def where(task: Task, setting: Setting) -> str:
    """The unit of a computation, or the ends of a transfer."""
    if task.unit >= 0:
        return setting.units[task.unit].name
    ends = (
        setting.memories[side[0]].name + (f" and {len(side) - 1} more" if len(side) > 1 else "")
        for side in (task.sources, task.targets)
        if side
    )
    return " -> ".join(ends)
