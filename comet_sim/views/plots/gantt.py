"""The Gantt chart: a band for each kind of unit or transfer, and a lane for each instance."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from comet_sim.report.path import COMPUTE, CONTENTION, LATENCY, PARTS, TRANSFER
from comet_sim.report.report import Report
from comet_sim.report.tasks import Floats, add_up, join
from comet_sim.trace.model import Column
from comet_sim.views import readable
from comet_sim.views.plots import canvas
from comet_sim.views.plots.bars import Bars, draw_bars
from comet_sim.views.plots.canvas import FAINT, INK, LEFT, PAPER, PLOT_WIDTH, boxes, write
from comet_sim.views.plots.lanes import Band, Lanes, arrange, select
from comet_sim.views.plots.spans import draw_spans
from comet_sim.views.plots.timeline import Timeline, executions, repeated_tasks, timeline
from comet_sim.views.text import tables

PART_COLOURS = dict(zip(PARTS, ("#1c2430", "#7f93ad", "#e3c565", "#d63a3a"), strict=True))
_TOP, _PATH_HEIGHT, _GAP = 88, 16, 7
_HEIGHT_OF_BANDS, _TALLEST_LANE, _LOWEST_BAND = 660, 18, 16
_MOST_PATH_LINKS, _MOST_PATH_BARS = 150, 3000
_BARS_AT_A_TIME = 100_000
_PALE = 0.38


class _Layout(NamedTuple):
    """The vertical positions of bands and lanes, in pixels from the top of the plot."""

    band_top: Floats
    band_height: Floats
    lane_top: Floats
    lane_height: Floats
    height: int


def gantt(
    report: Report, start: float | None = None, end: float | None = None, units: Sequence[str] = ()
) -> Figure:
    report = report.by_instance
    chosen = select(report.setting, units)
    shown = timeline(report.trace, start, end)
    lanes = arrange(report, shown.rows.task, chosen)
    layout = _lay_out(lanes.bands, _fill(shown, lanes))
    colour, entries = canvas.colours(report)
    in_use = [entries[index] for index in np.unique(colour[lanes.counts > 0])]
    bottom = _TOP + layout.height
    figure = canvas.sheet(
        bottom + 92 + canvas.legend_height(in_use),
        f"{report.setting.hardware}: {report.cycles:,} cycles, {readable.duration(report.time_us)}",
        f"Bottleneck: {tables.bottleneck(report)}",
    )
    axes = canvas.panel(figure, LEFT, _TOP, PLOT_WIDTH, layout.height)
    bands = layout.band_top, layout.band_top + layout.band_height
    axes.add_collection(boxes(0, PLOT_WIDTH, *bands, facecolors=PAPER, zorder=0))
    palette = to_rgba_array([shade for _, shade in entries])[:, :3]
    count = int(lanes.counts[shown.rows.task].sum())
    batches = np.array_split(np.arange(len(shown.rows.task)), 1 + count // _BARS_AT_A_TIME)
    bars = (_task_bars(report, shown, some, lanes, layout, palette[colour]) for some in batches)
    draw_bars(axes, chain([_path_bars(report, shown)], bars), layout.height)
    _mark_path(axes, report, shown, lanes, layout)
    draw_spans(figure, axes, shown, _TOP, _skipped_heights(report, shown, lanes, layout))
    canvas.time_axis(figure, axes, shown, bottom)
    _name_lanes(figure, lanes.bands, layout)
    _explain(figure, report, bottom + 56, in_use)
    return figure


def _fill(shown: Timeline, lanes: Lanes) -> Floats:
    """For each band, the share of it that bars cover."""
    rows, band_of = shown.rows, lanes.band_of_lane
    by_task = add_up(rows.task, shown.x(rows.end) - shown.x(rows.start), len(lanes.counts))
    covered = add_up(band_of[lanes.lane], np.repeat(by_task, lanes.counts), len(lanes.bands))
    return covered / np.bincount(band_of)


def _lay_out(bands: list[Band], fill: Floats) -> _Layout:
    """The heights of the bands: most for units, least for transfers that are nearly idle."""
    wanted = [
        min(len(band.lanes), 32) * (2 if band.of_units else 1 if share > 0.02 else 0.5)
        for band, share in zip(bands, fill, strict=True)
    ]
    scale = _HEIGHT_OF_BANDS / max(sum(wanted), 1)
    top = _PATH_HEIGHT + 2 * _GAP
    tops, heights, lane_tops, lane_heights = [], [], [], []
    for band, share in zip(bands, wanted, strict=True):
        count = len(band.lanes)
        height = round(min(max(share * scale, _LOWEST_BAND), count * _TALLEST_LANE))
        # Lanes are whole pixels high, or a whole number of them share a pixel: no moire.
        pitch = round(height / count) if height >= count else 1 / round(count / height)
        height = int(np.ceil(count * pitch))
        tops.append(top)
        heights.append(height)
        lane_tops += [top + lane * pitch for lane in range(count)]
        lane_heights += [pitch - (pitch >= 4) - (pitch >= 12)] * count
        top += max(height, _LOWEST_BAND - 4) + _GAP
    return _Layout(
        np.array(tops), np.array(heights), np.array(lane_tops), np.array(lane_heights), top
    )


def _task_bars(
    report: Report, shown: Timeline, some: Column, lanes: Lanes, layout: _Layout, colour: Floats
) -> Bars:
    """Two bars for each execution and lane.

    The solid bar is the time that the task needs alone. The pale one is the rest: time lost to
    sharing, spent awaiting operands, or spent in flight.
    """
    rows, tasks = shown.rows, report.tasks
    row, entry = join(rows.task[some], lanes.counts)
    copy, start, end = executions(rows, some[row])
    task, lane = rows.task[some[row[copy]]], lanes.lane[entry[copy]]
    needed = np.where(tasks.unit >= 0, tasks.active_ticks, tasks.alone_ticks)[task]
    lost = np.maximum(end - start - needed, 0)
    arrival = end + tasks.latency_ticks[task]
    left, middle, right = (shown.x(ticks) * PLOT_WIDTH for ticks in (start, end - lost, arrival))
    # A hairline between tasks that follow one another.
    middle = np.where(middle - left > 6, middle - 0.7, middle)
    right = right - 0.7 * (right - left > 6)
    middle = np.where(right - left < 2, right, np.minimum(middle, right))
    both = np.tile(lane, 2)
    bars = Bars(
        np.concatenate([middle, left]),
        np.concatenate([right, middle]),
        layout.lane_top[both],
        layout.lane_height[both],
        np.concatenate([1 - _PALE * (1 - colour[task]), colour[task]]),
    )
    return bars.only(bars.right > bars.left)


def _path_bars(report: Report, shown: Timeline) -> Bars:
    """The strip at the top: what the critical path was doing at each moment."""
    path, rows = report.path, report.trace.rows
    order = [LATENCY, COMPUTE, TRANSFER, CONTENTION]
    copy, start, end = executions(rows, path.rows)
    after = np.append(rows.start[path.rows[1:]], report.trace.end_ticks - path.untraced_ticks)
    flight = np.minimum(report.tasks.latency_ticks[rows.task[path.rows[copy]]], after[copy] - end)
    steps = np.column_stack([start, path.row_ticks[copy][:, order], flight]).cumsum(axis=1)
    edges = shown.x(steps) * PLOT_WIDTH
    shades = to_rgba_array(list(PART_COLOURS.values()))[[*order, LATENCY], :3]
    left = np.append(edges[:, :-1].ravel(), 0)
    right = np.append(edges[:, 1:].ravel(), shown.x(path.lead_ticks) * PLOT_WIDTH)
    colour = np.vstack([np.tile(shades, (len(start), 1)), shades[:1]])
    bars = Bars(left, right, np.zeros(len(left)), np.full(len(left), _PATH_HEIGHT), colour)
    return bars.only(right > left)


def _mark_path(axes: Axes, report: Report, shown: Timeline, lanes: Lanes, layout: _Layout) -> None:
    """A line through the tasks of the critical path."""
    rows, path = report.trace.rows, report.path.rows
    seen = (rows.end[path] > shown.knots[0]) & (rows.start[path] < shown.knots[-1])
    path = path[seen & (lanes.counts[rows.task[path]] > 0)]
    if not 0 < len(path) <= _MOST_PATH_BARS:
        return
    lane = lanes.first_lane[rows.task[path]]
    y = layout.lane_top[lane] + layout.lane_height[lane] / 2
    left, right = (shown.x(side[path]) * PLOT_WIDTH for side in (rows.start, rows.end))
    starts, ends = np.column_stack([left, y]), np.column_stack([right, y])
    along = list(np.stack([starts, ends], axis=1))
    axes.add_collection(LineCollection(along, colors=INK, linewidths=1.3, zorder=2))
    if len(path) <= _MOST_PATH_LINKS:
        joined = (rows.cause[path[1:]] == path[:-1]) & (left[1:] - right[:-1] < 30)
        across = list(np.stack([ends[:-1], starts[1:]], axis=1)[joined])
        axes.add_collection(LineCollection(across, colors=INK, linewidths=0.5, alpha=0.6, zorder=2))


def _skipped_heights(
    report: Report, shown: Timeline, lanes: Lanes, layout: _Layout
) -> list[list[tuple[float, float]]]:
    """For each skipped span, the (top, bottom) ranges to hatch: the lanes that it repeats."""
    if shown.unfolded:
        # A window writes out the tasks of a span, but not the critical path through them.
        spans = [(span.number, span.start) for span in shown.spans]
        return [[(0.0, float(_PATH_HEIGHT))] * (span in report.path.spans) for span in spans]
    threads = report.tasks.thread
    repeated = repeated_tasks(report.trace, threads)
    found = []
    for span in shown.spans:
        tasks = repeated[span.number]
        entries = join(tasks[np.isin(threads[tasks], span.threads)], lanes.counts)[1]
        inside = np.unique(lanes.lane[entries])
        runs = np.split(inside, np.flatnonzero(np.diff(inside) > 1) + 1) if len(inside) else []
        on_path = (span.number, span.start) in report.path.spans
        found.append(
            [(0.0, float(_PATH_HEIGHT))] * on_path
            + [
                (layout.lane_top[run[0]], layout.lane_top[run[-1]] + layout.lane_height[run[-1]])
                for run in runs
            ]
        )
    return found


def _name_lanes(figure: Figure, bands: list[Band], layout: _Layout) -> None:
    write(figure, LEFT - 10, _TOP + _PATH_HEIGHT / 2, "critical path", ha="right", weight="bold")
    side = LEFT + PLOT_WIDTH + 6
    for band, top, height in zip(bands, _TOP + layout.band_top, layout.band_height, strict=True):
        weight = "bold" if band.of_units else "normal"
        write(
            figure,
            LEFT - 10,
            top + height / 2,
            readable.plain(band.title, 25),
            ha="right",
            weight=weight,
        )
        count = len(band.lanes)
        if height / count >= 11:
            places = {lane: top + (lane + 0.5) * height / count for lane in range(count)}
        elif height >= 24:
            places = {0: top + 5, count - 1: top + height - 5}
        else:
            write(figure, side, top + height / 2, f"{count} lanes", size=7, color=FAINT)
            continue
        for lane, y in places.items():
            write(figure, side, y, readable.plain(band.lanes[lane], 17), size=7, color=FAINT)


def _explain(figure: Figure, report: Report, top: float, entries: list[tuple[str, str]]) -> None:
    parts = report.path.parts(report.cycles)
    shares = [
        (f"{part} {readable.percent(parts[part] / max(report.cycles, 1))}", shade)
        for part, shade in PART_COLOURS.items()
    ]
    write(figure, LEFT - 10, top, "tasks", ha="right", color=FAINT)
    canvas.legend(figure, top, entries)
    top += canvas.legend_height(entries) + 2
    write(figure, LEFT - 10, top, "critical path", ha="right", color=FAINT)
    canvas.legend(figure, top, shares)
    hint = "Black line: critical path.  Pale: lost to sharing, in flight, or awaiting operands."
    write(figure, LEFT + PLOT_WIDTH, top, hint, ha="right", size=8, color=FAINT)
