"""What the page's scripts know of a run. Times are in ticks, and tables are lists by column.

A class of instances stays one task with many lanes, so the page grows with what was simulated and
not with the machine.
"""

from collections.abc import Hashable, Iterable
from typing import TypeVar

import numpy as np

from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.report.columns import where
from comet_sim.report.figures import Json
from comet_sim.report.path import PARTS
from comet_sim.report.report import Report
from comet_sim.report.roofline import roofline
from comet_sim.report.tasks import title
from comet_sim.trace.model import REASONS, Column, Task
from comet_sim.views.html.tree import lane_positions, lane_tree
from comet_sim.views.plots import canvas
from comet_sim.views.plots.heat_map import ports_in_use
from comet_sim.views.plots.lanes import Lanes, arrange
from comet_sim.views.plots.strip import PART_COLOURS, path_stretches
from comet_sim.views.plots.timeline import executions, tasks_in_spans, timeline
from comet_sim.views.plots.topology import ROUTER_RADIUS, shape

MOST_ROWS = 200_000
T = TypeVar("T", bound=Hashable)


def page_data(report: Report, found: Json) -> Json:
    trace, setting = report.trace, report.setting
    kept = min(len(trace.rows.task), MOST_ROWS)
    cut = int(trace.rows.end[kept]) if kept < len(trace.rows.task) else trace.traced_ticks
    shown = timeline(trace)
    lanes = arrange(report, trace.rows.task[:kept])
    positions = lane_positions(lanes.bands, setting)
    colour, legend = canvas.colours(report)
    start, end, part = path_stretches(report)
    stretches = np.column_stack([start, end, part])[start < cut].round().astype(np.int64)
    repeated = tasks_in_spans(trace, report.tasks.thread, shown.spans)
    span_tasks, task_sets = _numbered(tuple(tasks.tolist()) for tasks in repeated)
    roofs = roofline(report, found)
    return {
        "ticksPerCycle": TICKS_PER_CYCLE,
        "packets": setting.network == "packets",
        "end": trace.end_ticks,
        "cut": min(cut, trace.end_ticks),
        "axis": {
            "knots": shown.knots.tolist(),
            "places": shown.places.tolist(),
            "folds": shown.folds.tolist(),
        },
        "legend": legend,
        "parts": [(name, PART_COLOURS[name]) for name in PARTS],
        "path": stretches.tolist(),
        "reasons": REASONS,
        "lanes": {"name": [n for band in lanes.bands for n in band.lanes], "position": positions},
        "tree": lane_tree(lanes.bands, positions, setting),
        "labels": [(title(label), label.role) for label in report.tasks.labels],
        **_tasks(report, lanes, colour),
        "rows": _rows(report, kept),
        "spans": [
            {"start": span.start, "end": span.end, "times": span.times, "loop": span.loop}
            | {"tasks": tasks, "onPath": (span.number, span.start) in report.path.spans}
            for span, tasks in zip(shown.spans, span_tasks, strict=True)
        ],
        "taskSets": task_sets,
        **_machine(report),
        "roofline": roofs and roofs._asdict(),
    }


def _numbered(values: Iterable[T]) -> tuple[list[int], list[T]]:
    """Each value's number among the distinct values, and those."""
    numbers: dict[T, int] = {}
    return [numbers.setdefault(value, len(numbers)) for value in values], list(numbers)


def _tasks(report: Report, lanes: Lanes, colour: Column) -> Json:
    tasks, table = report.trace.tasks, report.tasks
    every, ends = lanes.lane.tolist(), np.cumsum(lanes.counts).tolist()
    own = (tuple(every[start:end]) for start, end in zip([0, *ends], ends, strict=False))
    lane_set, lane_sets = _numbered(own)
    route, routes = _numbered(task.loads for task in tasks)
    return {
        "tasks": {
            "label": table.label.tolist(),
            "colour": colour.tolist(),
            "kind": [task.kind for task in tasks],
            "tensor": [_tensors(task) for task in tasks],
            "bytes": [(task.bits + sum(s.bits for s in task.streams)) / 8 for task in tasks],
            "macs": [task.macs for task in tasks],
            "where": [where(task, report.setting) for task in tasks],
            "alone": table.alone_ticks.tolist(),
            "active": table.active_ticks.tolist(),
            "flight": table.latency_ticks.tolist(),
            "members": table.size.tolist(),
            "chips": table.chips.tolist(),
            "lanes": lane_set,
            "route": route,
        },
        "laneSets": lane_sets,
        # The ports and links of each route, and the bytes that a task puts on each.
        "routes": [
            ([place for place, _ in loads], [round(bits / 8) for _, bits in loads])
            for loads in routes
        ],
    }


def _tensors(task: Task) -> str:
    return ", ".join(dict.fromkeys(stream.tensor for stream in task.streams)) or task.label.tensor


def _rows(report: Report, kept: int) -> Json:
    """The first `kept` rows. One that a skipped span interrupts has a second entry after them."""
    rows, contention = report.trace.rows, report.contention
    row, start, end = executions(rows, np.arange(kept))
    columns = {
        "task": rows.task[row],
        # Differences are small and repeat, so they compress well.
        "endStep": np.diff(end, prepend=0),
        "length": end - start,
        "causeBack": np.where(rows.cause[row] < 0, 0, np.arange(len(row)) - rows.cause[row]),
        "waited": rows.waited[row],
        "reason": rows.reason[row],
        "limit": rows.limit[row],
        "contention": contention.ticks[row],
        "metAt": contention.resource[row],
        "weight": rows.weight[row],
        "onPath": np.isin(row, report.path.rows),
    }
    return {name: values.astype(np.int64).tolist() for name, values in columns.items()}


def _machine(report: Report) -> Json:
    """The ports and links in use, and the networks that have any of them."""
    setting, merging = report.setting, report.trace.merging
    in_use = report.usage.resource_bytes > 0
    used = np.flatnonzero(in_use)
    drawings = [d for d in setting.drawings if in_use[d.first_link :][: len(d.links)].any()]
    shapes = {}
    for family, drawing in {drawing.family: drawing for drawing in drawings}.items():
        outline = {key: array.round(2).tolist() for key, array in shape(drawing)._asdict().items()}
        shapes[family] = outline | {"names": drawing.routers, "links": len(drawing.links)}
    return {
        "resources": {
            "number": used.tolist(),
            "name": [setting.resources[index].name for index in used.tolist()],
            "kind": [setting.resources[index].kind for index in used.tolist()],
            # How much higher its number is on the next chip.
            "stride": merging.resource_stride[used].tolist() if merging else [0] * len(used),
        },
        "shapes": shapes,
        "routerRadius": ROUTER_RADIUS,
        "networks": [
            {
                "name": one.name,
                "family": one.family,
                "firstLink": one.first_link,
                "ports": ports_in_use(report, one),
            }
            | {"position": setting.memories[one.parent].position if one.parent >= 0 else ()}
            for one in drawings
        ],
    }
