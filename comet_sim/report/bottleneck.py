"""What limits a run: the kind of unit, port or link that holds the critical path longest."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from comet_sim.report.path import COMPUTE, CONTENTION, LATENCY, TRANSFER, CriticalPath
from comet_sim.report.tasks import Floats, Tasks, add_up
from comet_sim.report.usage import Usage, rates
from comet_sim.trace.model import Column
from comet_sim.trace.setting import Setting


class Bottleneck(NamedTuple):
    # "unit", "port", "link", or "latency" where the path mostly waits for flights and delays.
    kind: str
    # The unit level, memory level or network, and the instance of it that held the path longest.
    group: str
    name: str
    # Of that instance.
    utilization: float
    # The share of the critical path that the whole group held.
    path_share: float


def find_bottleneck(
    setting: Setting, tasks: Tasks, usage: Usage, path: CriticalPath
) -> Bottleneck | None:
    """None if nothing took any time."""
    held = holding_ticks(setting, tasks, path)
    total = held.sum()
    if not total:
        return None
    holders = [("unit", unit.level, unit.name) for unit in setting.units]
    holders += [(resource.kind, resource.group, resource.name) for resource in setting.resources]
    holders += [("unit", "", "reductions"), ("latency", "", "latency")]
    involved = np.flatnonzero(held).tolist()
    by_group: Counter[tuple[str, str]] = Counter()
    for index in involved:
        by_group[holders[index][:2]] += held[index]
    [(worst, amount)] = by_group.most_common(1)
    index = max((i for i in involved if holders[i][:2] == worst), key=lambda i: held[i])
    shares = np.concatenate([usage.unit_share, usage.resource_share, [0, 0]])
    return Bottleneck(*holders[index], float(shares[index]), float(amount / total))


def holding_ticks(setting: Setting, tasks: Tasks, path: CriticalPath) -> Floats:
    """For how long each thing holds the critical path.

    Units come first, then ports and links, then one place for arithmetic that holds no unit, and
    one for time that nothing holds.
    """
    task, limit, ticks = path.shares
    units, nothing = len(setting.units), len(setting.units) + len(setting.resources) + 1
    narrowest = _narrowest(setting, tasks)[task]
    limit = np.where(limit >= 0, limit, narrowest)
    held_by = {
        COMPUTE: np.where(tasks.unit[task] >= 0, tasks.unit[task], nothing - 1),
        # A flow that was slowed ran at the pace of its limit throughout.
        TRANSFER: np.where(limit >= 0, units + limit, nothing),
        CONTENTION: np.where(limit >= 0, units + limit, nothing),
        LATENCY: np.full(len(task), nothing),
    }
    held: Floats = np.sum(
        [add_up(by, ticks[:, part], nothing + 1) for part, by in held_by.items()], 0
    )
    held[nothing] += path.lead_ticks
    return held


def _narrowest(setting: Setting, tasks: Tasks) -> Column:
    """For each task, the port or link that its bytes take longest to cross, or -1."""
    cycles = tasks.load_bytes / rates(setting)[tasks.load_resource]
    # Ports come last among equals, so that a link is blamed only where it is the narrower.
    is_port = np.array([resource.kind == "port" for resource in setting.resources], bool)
    order = np.lexsort((is_port[tasks.load_resource], cycles, tasks.load_task))
    counts = np.bincount(tasks.load_task, minlength=len(tasks.like))
    found = np.full(len(counts), -1)
    found[counts > 0] = tasks.load_resource[order[np.cumsum(counts)[counts > 0] - 1]]
    return found[tasks.like]
