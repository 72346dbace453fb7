"""The load of a port or link, and the occupancy of a buffer, over time."""

from typing import NamedTuple

import numpy as np

from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.report.report import Report
from comet_sim.report.tasks import Floats, add_up
from comet_sim.report.usage import members
from comet_sim.trace.model import Column, Rows, Trace

_FITTING_ROUNDS = 40


class Load(NamedTuple):
    """One entry for each row and each bin of time that the row touches."""

    task: Column
    bin: Column
    # Of what the port or link can move in that bin.
    share: Floats


def busiest_resources(report: Report) -> list[int]:
    """The busiest port of each level and link of each network, the bottleneck first."""
    resources, share = report.setting.resources, report.usage.resource_share
    groups = members(f"{resource.kind} {resource.group}" for resource in resources).values()
    found = [indices[int(share[indices].argmax())] for indices in groups]
    found.sort(key=lambda index: -share[index])
    named = report.bottleneck.name if report.bottleneck else ""
    first = [index for index, resource in enumerate(resources) if resource.name == named]
    first += [slow.limit for slow in report.slowdowns[:2] if slow.limit >= 0]
    return [index for index in dict.fromkeys(first + found) if share[index] > 0]


def load_over_time(report: Report, rows: Rows, resource: int, edges: Floats) -> Load:
    """Spreads each row's bytes over the bins between `edges` (ticks) that it was in flight for.

    A trace keeps when a flow began and ended, not each change of its rate. Bytes are first
    spread evenly, and then moved out of bins that cannot hold them into the flow's other bins.
    """
    tasks = report.tasks
    size = tasks.bytes_on(resource)[rows.task]
    chosen = np.flatnonzero((size > 0) & (rows.end > edges[0]) & (rows.start < edges[-1]))
    task, end, paused = rows.task[chosen], rows.end[chosen], rows.paused[chosen]
    start = np.minimum(rows.start[chosen] + tasks.delay_ticks[task], end - 1)
    # A bin on either side takes what falls outside.
    bounds = np.concatenate([[start.min(initial=0) - 1.0], edges, [np.inf]])
    first = np.searchsorted(bounds, start, side="right") - 1
    counts = np.searchsorted(bounds, end, side="left") - first
    row = np.repeat(np.arange(len(chosen)), counts)
    bins = first[row] + np.arange(len(row)) - (np.cumsum(counts) - counts)[row]
    within = np.minimum(end[row], bounds[bins + 1]) - np.maximum(start[row], bounds[bins])
    # A row that a skipped span interrupts keeps its pace through the span.
    moved = within * (size[chosen] / np.maximum(end - start - paused, 1))[row]
    rate = report.setting.resources[resource].bytes_per_cycle / TICKS_PER_CYCLE
    room = np.maximum(np.diff(bounds) * rate, 1e-30)
    network, kind = report.setting.network, report.setting.resources[resource].kind
    if network in ("shared", "packets") or (network, kind) == ("ideal", "port"):
        moved = _fitted(moved, row, bins, room, within * rate)
    inside = (bins > 0) & (bins < len(edges))
    return Load(task[row[inside]], bins[inside] - 1, moved[inside] / room[bins[inside]])


def _fitted(moved: Floats, row: Column, bins: Column, room: Floats, most: Floats) -> Floats:
    """Iterative proportional fitting: rows keep their bytes, and no bin holds more than `room`."""
    owed = add_up(row, moved, 0)
    for _ in range(_FITTING_ROUNDS):
        moved = np.minimum(moved * (owed / np.maximum(add_up(row, moved, 0), 1e-30))[row], most)
        excess = np.maximum(add_up(bins, moved, len(room)) / room, 1)
        moved = moved / excess[bins]
        if excess.max() < 1.001:
            break
    return moved


def fullest_memories(report: Report) -> list[int]:
    """For each level that held tiles, the instance that held most."""
    peak = report.trace.totals.peak_bits
    levels = members(memory.level for memory in report.setting.memories).values()
    found = (indices[int(peak[indices].argmax())] for indices in levels)
    return [index for index in found if peak[index]]


def occupancy_over_time(trace: Trace, memory: int, edges: Floats) -> Floats:
    """The most bytes that a memory held in each bin."""
    own = trace.occupancy.memory == (trace.merging.followed[memory] if trace.merging else memory)
    time = trace.occupancy.time[own]
    held = np.cumsum(trace.occupancy.bits[own]) / 8
    # Only what is left at the end of an instant was ever held.
    settled = np.diff(time, append=-1) != 0
    time, held = time[settled], held[settled]
    found: Floats = np.concatenate([[0], held])[np.searchsorted(time, edges[:-1], side="right")]
    bins = np.searchsorted(edges, time, side="right") - 1
    inside = (bins >= 0) & (bins < len(found))
    np.maximum.at(found, bins[inside], held[inside])
    return found
