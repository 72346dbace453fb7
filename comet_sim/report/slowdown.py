"""Who slowed down whom: what other traffic added to each transfer, and which traffic that was."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from comet_sim.program.instructions import Label
from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.report.contention import ROUNDING_TICKS, Contention
from comet_sim.report.tasks import Floats, Tasks, add_up, join
from comet_sim.trace.model import Column, Trace

# Naming the traffic costs a pass over a link's rows for each transfer.
MOST_EXPLAINED = 1000
MOST_CAUSES = 3


class Slowdown(NamedTuple):
    """All the transfers that have one label."""

    label: Label
    transfers: int
    # Their time sending over that time without other traffic, and the difference for a mean one.
    factor: float
    lost_cycles: float
    # The port or link that cost them most, or -1.
    limit: int
    # The other traffic on it meanwhile, with each one's share of those bytes.
    causes: tuple[tuple[Label, float], ...]


def slowdowns(trace: Trace, tasks: Tasks, contention: Contention) -> list[Slowdown]:
    """The transfers that were slowed, by label. Those that lost most time in all come first."""
    size, moves = len(tasks.labels), tasks.is_transfer
    times = trace.totals.executions[moves].astype(np.float64) * tasks.size[moves]
    count = add_up(tasks.label[moves], times, size)
    busy = (trace.totals.busy_ticks * tasks.size)[moves]
    added = np.maximum(busy - times * tasks.alone_ticks[moves], 0) * contention.share[moves]
    taken, lost = (add_up(tasks.label[moves], ticks, size) for ticks in (busy, added))
    lost[lost <= ROUNDING_TICKS * count] = 0
    ranked = [label for label in np.argsort(-lost, kind="stable").tolist() if count[label]]
    victims = _victims(trace, tasks, contention)
    crossings = _Crossings(trace, tasks)
    found = []
    for rank, label in enumerate(ranked):
        limit, causes = -1, []
        if lost[label] and label in victims:
            limit, rows = victims[label]
            causes = crossings.causes(limit, rows) if rank < MOST_EXPLAINED else []
        factor = 1 + float(lost[label] / max(taken[label] - lost[label], 1))
        each = float(lost[label] / count[label] / TICKS_PER_CYCLE)
        found.append(
            Slowdown(tasks.labels[label], int(count[label]), factor, each, limit, tuple(causes))
        )
    return found


def _victims(trace: Trace, tasks: Tasks, contention: Contention) -> dict[int, tuple[int, Column]]:
    """By label: the port or link that cost its transfers most, and the rows that it slowed."""
    rows = trace.rows
    slowed = np.flatnonzero((contention.resource >= 0) & tasks.is_transfer[rows.task])
    task, lost, place = rows.task[slowed], contention.ticks[slowed], contention.resource[slowed]
    keys, entry = np.unique((tasks.label[task] << 32) + place, return_inverse=True)
    cost = add_up(
        entry, lost * rows.weight[slowed].astype(np.float64) * tasks.size[task], len(keys)
    )
    order = np.argsort(entry, kind="stable")
    edges = np.searchsorted(entry[order], np.arange(len(keys) + 1))
    found = {}
    # The costliest comes last, and stays.
    for index in np.argsort(cost, kind="stable").tolist():
        label, limit = divmod(int(keys[index]), 1 << 32)
        found[label] = limit, slowed[order[edges[index] : edges[index + 1]]]
    return found


@dataclass
class _Crossings:
    """Finds the rows that cross a port or link."""

    trace: Trace
    tasks: Tasks

    def __post_init__(self) -> None:
        task = self.tasks.like[self.trace.rows.task]
        self.rows_by_task = np.argsort(task, kind="stable")
        self.row_counts = np.bincount(task, minlength=len(self.tasks.label))
        self.known: dict[int, tuple[Column, Floats]] = {}

    def on(self, resource: int) -> tuple[Column, Floats]:
        """The rows that cross a port or link, and the bytes that each puts on it."""
        if resource not in self.known:
            loads = np.flatnonzero(self.tasks.load_resource == resource)
            load, row = join(self.tasks.load_task[loads], self.row_counts)
            # Interpolating at times that are nearly in order is several times quicker.
            order = np.argsort(crossing := self.rows_by_task[row])
            self.known[resource] = crossing[order], self.tasks.load_bytes[loads[load[order]]]
        return self.known[resource]

    def causes(self, resource: int, victims: Column) -> list[tuple[Label, float]]:
        rows, tasks = self.trace.rows, self.tasks
        crossing, size = self.on(resource)
        start, end = rows.start[crossing], rows.end[crossing]
        # The time that the victims have spent in flight, as a function of time.
        edges = np.concatenate([rows.start[victims], rows.end[victims]])
        order = np.argsort(edges, kind="stable")
        flying = np.cumsum(np.repeat([1.0, -1.0], len(victims))[order])
        edges = edges[order]
        spent = np.concatenate([[0], np.cumsum(flying[:-1] * np.diff(edges))])
        shared = np.interp(end, edges, spent) - np.interp(start, edges, spent)
        shared[tasks.label[rows.task[crossing]] == tasks.label[rows.task[victims[0]]]] = 0
        met = shared / np.maximum(end - start, 1) * size * rows.weight[crossing]
        labels, entry = np.unique(tasks.label[rows.task[crossing]], return_inverse=True)
        by_label = add_up(entry, met, len(labels))
        total = by_label.sum()
        return [
            (tasks.labels[labels[index]], float(by_label[index] / total))
            for index in np.argsort(-by_label, kind="stable")[:MOST_CAUSES]
            if by_label[index] > total / 100
        ]
