"""The strip above a timeline, which shows what the critical path was doing at each moment."""

import numpy as np

from comet_sim.report.path import COMPUTE, CONTENTION, LATENCY, PARTS, TRANSFER
from comet_sim.report.report import Report
from comet_sim.report.tasks import Floats
from comet_sim.trace.model import Column
from comet_sim.views.plots.timeline import executions

PART_COLOURS = dict(zip(PARTS, ("#1c2430", "#7f93ad", "#e3c565", "#d63a3a"), strict=True))


def path_stretches(report: Report) -> tuple[Floats, Floats, Column]:
    """The start and end in ticks of each stretch of the critical path, and its part."""
    path, rows = report.path, report.trace.rows
    order = [LATENCY, COMPUTE, TRANSFER, CONTENTION]
    copy, start, end = executions(rows, path.rows)
    after = np.append(rows.start[path.rows[1:]], report.trace.end_ticks - path.untraced_ticks)
    flight = np.minimum(report.tasks.latency_ticks[rows.task[path.rows[copy]]], after[copy] - end)
    steps = np.column_stack([start, path.row_ticks[copy][:, order], flight]).cumsum(axis=1)
    starts, ends = np.append(steps[:, :-1], 0), np.append(steps[:, 1:], path.lead_ticks)
    part = np.append(np.tile([*order, LATENCY], len(start)), LATENCY)
    return starts[ends > starts], ends[ends > starts], part[ends > starts]
