"""Load and buffer occupancy over time, on the time axis of the Gantt chart."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from comet_sim.report.load import (
    busiest_resources,
    fullest_memories,
    load_over_time,
    occupancy_over_time,
)
from comet_sim.report.report import Report
from comet_sim.report.tasks import Floats, add_up
from comet_sim.views import readable
from comet_sim.views.plots import canvas
from comet_sim.views.plots.canvas import FAINT, LEFT, PAPER, PLOT_WIDTH, boxes, write
from comet_sim.views.plots.spans import draw_spans
from comet_sim.views.plots.timeline import timeline

_TOP, _STRIP, _GAP = 88, 54, 14
_MOST_LOADS, _MOST_BUFFERS, _BINS = 6, 6, 400
_BUFFER_COLOUR = "#7f93ad"


def load_chart(report: Report, start: float | None = None, end: float | None = None) -> Figure:
    report = report.by_instance
    shown = timeline(report.trace, start, end)
    resources = busiest_resources(report)[:_MOST_LOADS]
    memories = fullest_memories(report)[:_MOST_BUFFERS]
    edges = shown.edges(_BINS)
    x, bins = shown.x(edges) * PLOT_WIDTH, len(edges) - 1
    colour, entries = canvas.colours(report)
    loads = [load_over_time(report, shown.rows, resource, edges) for resource in resources]
    in_use = sorted({int(index) for load in loads for index in np.unique(colour[load.task])})
    legend = [entries[index] for index in in_use]
    tops = [strip * (_STRIP + _GAP) for strip in range(len(resources) + len(memories))]
    height = max(len(tops), 1) * (_STRIP + _GAP) - _GAP
    figure = canvas.sheet(
        _TOP + height + 56 + canvas.legend_height(legend),
        "Load and buffer occupancy over time",
        "The busiest port of each level and link of each network, by what crosses it;"
        " then the fullest buffer of each level.",
    )
    axes = canvas.panel(figure, LEFT, _TOP, PLOT_WIDTH, height)
    axes.add_collection(
        boxes(0, PLOT_WIDTH, tops, np.add(tops, _STRIP), facecolors=PAPER, zorder=0)
    )
    for resource, load, top in zip(resources, loads, tops, strict=False):
        stack = add_up(colour[load.task] * bins + load.bin, load.share, len(entries) * bins)
        layers = np.vstack([np.zeros(bins), stack.reshape(-1, bins).cumsum(axis=0)])
        # Load can exceed 100% only on an ideal network, whose links are not shared.
        full = max(1.0, float(layers.max()))
        for index in np.unique(colour[load.task]):
            _fill(axes, x, top, layers[index : index + 2] / full, entries[index][1])
        mean = f"{readable.percent(report.usage.resource_share[resource])} over the run"
        _name(figure, top, report.setting.resources[resource].name, mean, f"{full:.0%}")
    for index, top in zip(memories, tops[len(resources) :], strict=True):
        memory, peak = report.setting.memories[index], report.trace.totals.peak_bits[index] / 8
        full = max(memory.capacity_bytes, peak)
        held = occupancy_over_time(report.trace, index, edges) / full
        _fill(axes, x, top, np.vstack([np.zeros(bins), held]), _BUFFER_COLOUR)
        _name(
            figure,
            top,
            f"{memory.name} occupancy",
            f"peak {readable.size(peak)}",
            readable.size(full),
        )
    draw_spans(figure, axes, shown, _TOP, [[(0, height)] * (not shown.unfolded)] * len(shown.spans))
    canvas.time_axis(figure, axes, shown, _TOP + height)
    canvas.legend(figure, _TOP + height + 56, legend)
    return figure


def _fill(axes: Axes, x: Floats, top: float, between: Floats, colour: str) -> None:
    low, high = np.repeat(top + _STRIP * (1 - between), 2, axis=1)
    steps = np.repeat(x, 2)[1:-1]
    outline = np.column_stack([np.append(steps, steps[::-1]), np.append(low, high[::-1])])
    axes.add_collection(PolyCollection([outline], facecolors=colour, linewidths=0))


def _name(figure: Figure, top: float, name: str, detail: str, full: str) -> None:
    middle, side = _TOP + top + _STRIP / 2, LEFT + PLOT_WIDTH + 6
    write(figure, LEFT - 10, middle - 8, readable.plain(name, 29), ha="right", size=8.5)
    write(figure, LEFT - 10, middle + 8, detail, ha="right", size=8, color=FAINT)
    write(figure, side, _TOP + top + 5, full, size=7, color=FAINT)
