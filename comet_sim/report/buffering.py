"""Which of the buffers that lack a second slot cost the run time."""

import numpy as np

from comet_sim.program.program import SingleBuffer
from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.report.path import CriticalPath
from comet_sim.report.tasks import Tasks
from comet_sim.trace.model import Task, Trace
from comet_sim.trace.setting import Setting

# A smaller share of the run is not worth a warning.
_LEAST_SHARE = 0.01


def costly_single_buffers(
    trace: Trace, setting: Setting, tasks: Tasks, path: CriticalPath, bound_cycles: float
) -> dict[SingleBuffer, float]:
    """Each with the most cycles that a second slot could save, the costliest first.

    A second slot lets the tiles move while something else goes on. So it saves no more than the
    time that they spend on the critical path, or the rest of the path, or the distance from the
    lower bound.
    """
    on_path = np.bincount(path.shares.task, path.shares.ticks.sum(axis=1), len(trace.tasks))
    each = trace.totals.busy_ticks / trace.totals.executions.clip(1) + tasks.latency_ticks
    by_tensor: dict[tuple[str, str], list[int]] = {}
    for number, task in enumerate(trace.tasks):
        by_tensor.setdefault((task.label.group, task.label.tensor), []).append(number)
    found = {}
    for buffer in setting.single_buffers:
        exposed = 0.0
        for tensor in buffer.tensors:
            own = by_tensor.get((buffer.group, tensor), ())
            near = [n for n in own if _touches(trace.tasks[n], buffer.level, setting)]
            # A tile that never moves passes from one unit to another, which then take turns.
            moves = [n for n in near if tasks.is_transfer[n]] or near
            # No slot can hide the first tile, or the last.
            exposed += max(0, on_path[moves].sum() - each[moves].max(initial=0))
        cycles, whole = exposed / TICKS_PER_CYCLE, trace.end_cycles
        saved = min(cycles, whole - cycles, whole - bound_cycles)
        if saved >= _LEAST_SHARE * whole:
            found[buffer] = float(saved)
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def _touches(task: Task, level: str, setting: Setting) -> bool:
    memories = (*task.sources[:1], *task.targets[:1], *(stream.memory for stream in task.streams))
    return any(setting.memories[memory].level == level for memory in memories)
