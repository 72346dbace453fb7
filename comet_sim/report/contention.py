"""Divides the time that a task lost between its own lanes and other traffic.

The lanes of one transfer or collective are the tasks that have its label. What they take from one
another is the bandwidth that the transfer needs. Only what other labels add is contention.

A trace has the start and end of each task, but not its rate in between. So each task's bytes are
taken to be spread evenly over its time.
"""

from typing import NamedTuple

import numpy as np

from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.report.tasks import Floats, Tasks, add_up, join
from comet_sim.report.usage import binding_rates
from comet_sim.trace.model import Column, Rows, Trace
from comet_sim.trace.setting import Setting

# A smaller share of a port or link is an error of rounding.
_NEGLIGIBLE = 1e-5
# Rounding to ticks loses no more than this.
ROUNDING_TICKS = 2


class Contention(NamedTuple):
    # By row of the timeline: the ticks that other traffic added, and the port or link where it
    # did, or -1.
    ticks: Floats
    resource: Column
    # By task: the share of its lost time that is contention, for executions past the timeline.
    share: Floats

    def of_members(self, merged: Trace, written: Trace) -> "Contention":
        """The same for `written`, which has a task and rows for each member of a class."""
        sizes = np.array([task.size for task in merged.tasks], np.int64)
        ends = np.cumsum(sizes[merged.rows.task])
        origin = np.searchsorted(ends, np.arange(len(written.rows.task)), side="right")
        resource = self.resource[origin]
        # A member's limit lies on its own chip.
        resource = np.where(resource == merged.rows.limit[origin], written.rows.limit, resource)
        ticks = self.ticks[origin]
        return Contention(ticks, np.where(ticks > 0, resource, -1), np.repeat(self.share, sizes))


def lost_ticks(rows: Rows, tasks: Tasks) -> Column:
    """By row: how much longer it took than it would have alone."""
    lost = rows.end - rows.start - rows.paused - tasks.alone_ticks[rows.task]
    moves = (tasks.is_compute | tasks.is_transfer)[rows.task]
    return np.where(moves & (lost > ROUNDING_TICKS), lost, 0)


def find_contention(trace: Trace, setting: Setting, tasks: Tasks) -> Contention:
    rows, count = trace.rows, len(tasks.label)
    lost = lost_ticks(rows, tasks)
    ticks, resource = np.zeros(len(lost)), np.full(len(lost), -1)
    if lost.any() and len(tasks.load_task):
        ticks, resource = _from_others(trace, setting, tasks, lost)
    weight, labels = rows.weight.astype(np.float64), len(tasks.labels)
    caused, whole = (add_up(rows.task, each * weight, count) for each in (ticks, lost))
    # A task that lost nothing within the timeline is taken to fare as its label does.
    of_label = add_up(tasks.label, caused, labels) / add_up(tasks.label, whole, labels).clip(1)
    share = np.where(whole > 0, caused / whole.clip(1), of_label[tasks.label])
    return Contention(ticks, resource, share)


def _from_others(
    trace: Trace, setting: Setting, tasks: Tasks, lost: Column
) -> tuple[Floats, Column]:
    """By row: the part of `lost` that other labels caused, and where."""
    rows, count = trace.rows, len(lost)
    # For how long one execution needs each port and link that it crosses.
    needed = tasks.load_bytes / binding_rates(setting)[tasks.load_resource] * TICKS_PER_CYCLE
    loads = np.flatnonzero(_watched(trace, tasks, needed, lost)[tasks.load_resource])
    row, at = join(
        tasks.like[rows.task], np.bincount(tasks.load_task[loads], minlength=len(tasks.label))
    )
    load = loads[at]
    place, label = tasks.load_resource[load], tasks.label[rows.task[row]]

    delay = tasks.delay_ticks[rows.task]
    start = np.minimum(rows.start + delay, rows.end - 1)
    sending = np.maximum(rows.end - start - rows.paused, 1)
    itself = needed[load] / sending[row]
    moments, moment = np.unique(np.append(start, rows.end), return_inverse=True)
    edges = moment[np.append(row, row + count)]
    everyone = _mean_load(place, moments, edges, itself)
    lanes = _mean_load(label * len(setting.resources) + place, moments, edges, itself)
    others = np.where(everyone - lanes > _NEGLIGIBLE, everyone - lanes, 0)

    # No lane can end before the lanes together have crossed their narrowest place.
    fullest = np.zeros(count)
    np.maximum.at(fullest, row, lanes)
    excess = np.minimum(lost, sending * (1 - fullest))
    # A row that met none of its own lanes owes all of that to others. Any other owes no more than
    # their share of the place that limited it.
    crowded = add_up(row, lanes - itself, count) > _NEGLIGIBLE
    limiting = np.where(rows.limit[row] >= 0, place == rows.limit[row], everyone)
    met = _best(row, limiting, count)
    owed = sending * np.append(others / everyone.clip(_NEGLIGIBLE), 0)[met]
    blamed = _best(row, np.where(others > 0, others + 1e6 * (place == rows.limit[row]), 0), count)
    single = add_up(tasks.label, tasks.size, len(tasks.labels))[tasks.label[rows.task]] == 1
    # Packets can be held up by traffic that never crosses their own way, but also by such lanes.
    ticks = np.where(crowded, np.minimum(excess, owed), excess * ((blamed >= 0) | single))
    ticks[ticks <= np.maximum(ROUNDING_TICKS, _NEGLIGIBLE * sending)] = 0
    resource = np.where(blamed >= 0, np.append(place, -1)[blamed], rows.limit)
    return ticks.round(), np.where(ticks > 0, resource, -1)


def _watched(trace: Trace, tasks: Tasks, needed: Floats, lost: Column) -> Column:
    """1 for each port and link worth a look, since a look at all would cost more than the run.

    Those are the limits of slowed rows, and the place on each one's way that its label needs most.
    """
    rows = trace.rows
    keys = (tasks.label[tasks.load_task] << 32) + tasks.load_resource
    entry = np.unique(keys, return_inverse=True)[1]
    runs = add_up(tasks.like, trace.totals.executions, len(tasks.like))
    demand = add_up(entry, needed * runs[tasks.load_task], 0)[entry]
    narrowest = _best(tasks.load_task, demand, len(tasks.label))[tasks.like[rows.task[lost > 0]]]
    found = np.zeros(max(tasks.load_resource.max(), rows.limit.max()) + 1, np.int64)
    found[tasks.load_resource[narrowest[narrowest >= 0]]] = 1
    found[rows.limit[rows.limit >= 0]] = 1
    return found


def _best(owner: Column, score: Floats, owners: int) -> Column:
    """For each owner, the position of its highest score, or -1 if none is above 0."""
    highest, found = np.zeros(owners), np.full(owners, -1)
    np.maximum.at(highest, owner, score)
    winners = np.flatnonzero((score > 0) & (score == highest[owner]))
    found[owner[winners]] = winners
    return found


def _mean_load(key: Column, moments: Column, edges: Column, load: Floats) -> Floats:
    """For each interval, the mean during it of the summed `load` of the intervals with its key.

    `edges` has the start of each interval and then the end of each, as positions in `moments`.
    """
    count, times = len(key), moments[edges]
    order = np.argsort(np.tile(key * len(moments), 2) + edges)
    level = np.cumsum(np.concatenate([load, -load])[order])
    # Where nothing is under way the level is exactly 0, whatever the sum has rounded to.
    level[np.cumsum(np.where(order < count, 1, -1)) == 0] = 0
    area = np.zeros(len(times), np.longdouble)
    area[order[1:]] = np.cumsum(level[:-1] * np.diff(times[order]), dtype=np.longdouble)
    mean: Floats = (area[count:] - area[:count]).astype(np.float64) / (
        times[count:] - times[:count]
    )
    return mean
