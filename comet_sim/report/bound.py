"""A time that the run could not beat, however its tasks overlapped: that of its busiest part."""

from typing import NamedTuple

import numpy as np

from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.report.tasks import Tasks, add_up
from comet_sim.report.usage import binding_rates
from comet_sim.trace.members import member_units
from comet_sim.trace.model import Trace
from comet_sim.trace.setting import Setting


class LowerBound(NamedTuple):
    cycles: int
    # "unit", "port" or "link", and which one.
    kind: str
    name: str


def find_bound(trace: Trace, setting: Setting, tasks: Tasks) -> LowerBound | None:
    """None if nothing was used. Background traffic that the end cut off does not count."""
    needed = np.array([label.group not in setting.unfinished for label in tasks.labels], bool)
    runs = trace.totals.executions * needed[tasks.label].astype(np.float64)
    task, unit = member_units(trace.tasks, trace.merging)
    held = add_up(unit, (tasks.alone_ticks * runs)[task], len(setting.units)) / TICKS_PER_CYCLE
    # A class of chips has the loads of its first, which is as busy as the others.
    loads = tasks.moved_bytes(runs)
    moved = add_up(tasks.load_resource, loads, len(setting.resources))
    cycles = np.concatenate([held, moved / binding_rates(setting)])
    if not cycles.any():
        return None
    parts = [("unit", each.name) for each in setting.units]
    parts += [(each.kind, each.name) for each in setting.resources]
    least = min(round(cycles.max()), round(trace.end_cycles))
    return LowerBound(least, *parts[int(cycles.argmax())])
