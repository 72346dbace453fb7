"""The Gantt chart: a band for each kind of unit or transfer, and a lane for each instance.

A band with more lanes than can be read shows how many tasks are under way in all of them, and
a few lanes in full.
"""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from comet_sim.report.report import Report
from comet_sim.report.tasks import Floats, Mask, add_up, column, join
from comet_sim.trace.model import Column
from comet_sim.views import readable
from comet_sim.views.plots import canvas
from comet_sim.views.plots.bars import Bars, draw_bars, draw_profile
from comet_sim.views.plots.canvas import FAINT, INK, LEFT, PAPER, PLOT_WIDTH, boxes, write
from comet_sim.views.plots.lanes import Band, Lanes, arrange, select
from comet_sim.views.plots.model_gantt import model_gantt
from comet_sim.views.plots.spans import draw_spans
from comet_sim.views.plots.strip import PART_COLOURS, path_stretches
from comet_sim.views.plots.timeline import Timeline, executions, tasks_in_spans, timeline
from comet_sim.views.text import tables

_TOP, _PATH_HEIGHT, _GAP = 88, 16, 7
_HEIGHT_OF_BANDS, _TALLEST_LANE, _LOWEST_BAND = 660, 18, 16
_MOST_PATH_LINKS, _MOST_PATH_BARS = 150, 3000
_BARS_AT_A_TIME = 100_000
_PALE = 0.38
_MOST_LANES, _SAMPLES, _SAMPLE_LANE = 32, 3, 12
_LOWEST_PROFILE, _TALLEST_PROFILE = 24, 72


class _Layout(NamedTuple):
    """The vertical positions of bands and lanes, in pixels from the top of the plot."""

    band_top: Floats
    band_height: Floats
    # Of a crowded band, the height of its profile; 0 for the others.
    profile_height: Column
    # A lane that only counts toward a profile has the profile's place, and is not `drawn`.
    lane_top: Floats
    lane_height: Floats
    drawn: Mask
    height: int


def gantt(
    report: Report, start: float | None = None, end: float | None = None, units: Sequence[str] = ()
) -> Figure:
    if report.setting.served and start is None and end is None and not units:
        return model_gantt(report)
    report = report.by_instance
    chosen = select(report.setting, units)
    shown = timeline(report.trace, start, end)
    lanes = arrange(report, shown.rows.task, chosen)
    covered = _covered(shown, lanes)
    layout = _lay_out(lanes.bands, covered, _drawn(report, lanes, covered))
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
    _draw_profiles(axes, shown, lanes, layout, colour, palette)
    _mark_path(axes, report, shown, lanes, layout)
    draw_spans(figure, axes, shown, _TOP, _skipped_heights(report, shown, lanes, layout))
    canvas.time_axis(figure, axes, shown, bottom)
    _name_lanes(figure, lanes.bands, layout)
    _explain(figure, report, bottom + 56, in_use)
    return figure


def _covered(shown: Timeline, lanes: Lanes) -> Floats:
    """For each lane, the share of the chart's width that its bars cover."""
    rows = shown.rows
    by_task = add_up(rows.task, shown.x(rows.end) - shown.x(rows.start), len(lanes.counts))
    return add_up(lanes.lane, np.repeat(by_task, lanes.counts), len(lanes.band_of_lane))


def _drawn(report: Report, lanes: Lanes, covered: Floats) -> Mask:
    """Which lanes are drawn in full.

    Of a crowded band: the one that has most of the critical path, the busiest and the idlest.
    Lanes that are equally busy are drawn once.
    """
    band_of, path = lanes.band_of_lane, report.path
    path_lane = lanes.first_lane[report.trace.rows.task[path.rows]]
    on_path = add_up(path_lane + 1, path.row_ticks.sum(axis=1), len(band_of) + 1)[1:]
    drawn, busy = np.ones(len(band_of), bool), covered.round(9)
    for band in np.flatnonzero(np.bincount(band_of) > _MOST_LANES):
        own = np.flatnonzero(band_of == band)
        samples = own[[busy[own].argmin(), busy[own].argmax(), on_path[own].argmax()]]
        drawn[own] = False
        drawn[list({busy[lane]: lane for lane in samples}.values())] = True
    return drawn


def _lay_out(bands: list[Band], covered: Floats, drawn: Mask) -> _Layout:
    """The heights of the bands: most for units, least for transfers that are nearly idle."""
    firsts = np.cumsum([0, *(len(band.lanes) for band in bands)])
    own = [slice(first, last) for first, last in pairwise(firsts)]
    wanted = [
        min(len(band.lanes), _MOST_LANES)
        * (2 if band.of_units else 1 if covered[lanes].mean() > 0.02 else 0.5)
        for band, lanes in zip(bands, own, strict=True)
    ]
    scale = _HEIGHT_OF_BANDS / max(sum(wanted), 1)
    top = _PATH_HEIGHT + 2 * _GAP
    tops, heights, profiles = [], [], []
    lane_top, lane_height = np.zeros((2, len(drawn)))
    for lanes, share in zip(own, wanted, strict=True):
        count, profile = int(drawn[lanes].sum()), 0
        if drawn[lanes].all():
            height = round(min(max(share * scale, _LOWEST_BAND), count * _TALLEST_LANE))
            # Lanes are whole pixels high, or a whole number of them share a pixel: no moire.
            pitch = round(height / count) if height >= count else 1 / round(count / height)
        else:
            room = share * scale - _SAMPLES * _SAMPLE_LANE
            profile, pitch = round(np.clip(room, _LOWEST_PROFILE, _TALLEST_PROFILE)), _SAMPLE_LANE
        first = top + profile + 3 * (profile > 0)
        height = int(np.ceil(first - top + count * pitch))
        places = first + (np.cumsum(drawn[lanes]) - 1) * pitch
        lane_top[lanes] = np.where(drawn[lanes], places, top)
        lane_height[lanes] = np.where(drawn[lanes], pitch - (pitch >= 4) - (pitch >= 12), profile)
        tops.append(top)
        heights.append(height)
        profiles.append(profile)
        top += max(height, _LOWEST_BAND - 4) + _GAP
    return _Layout(
        np.array(tops), np.array(heights), column(profiles), lane_top, lane_height, drawn, top
    )


def _draw_profiles(
    axes: Axes, shown: Timeline, lanes: Lanes, layout: _Layout, colour: Column, palette: Floats
) -> None:
    """Above the sample lanes of each crowded band, how many tasks are under way in all."""
    band_of_task = np.append(lanes.band_of_lane, -1)[lanes.first_lane]
    for band in np.flatnonzero(layout.profile_height).tolist():
        own = np.flatnonzero(band_of_task[shown.rows.task] == band)
        copy, start, end = executions(shown.rows, own)
        task = shown.rows.task[own[copy]]
        left, right = shown.x(start) * PLOT_WIDTH, shown.x(end) * PLOT_WIDTH
        layer, weight = np.array([colour[task], lanes.counts[task]], np.float64)
        bars = Bars(left, right, layer, weight, palette[colour[task]])
        place = layout.band_top[band], int(layout.profile_height[band])
        draw_profile(axes, bars, len(lanes.bands[band].lanes), *place)


def _task_bars(
    report: Report, shown: Timeline, some: Column, lanes: Lanes, layout: _Layout, colour: Floats
) -> Bars:
    """Two bars for each execution and lane.

    The solid bar is arithmetic, or the time that a transfer needs. The pale one is the rest: time
    lost to other traffic, spent awaiting operands, or spent in flight.
    """
    rows, tasks = shown.rows, report.tasks
    row, entry = join(rows.task[some], lanes.counts)
    drawn = layout.drawn[lanes.lane[entry]]
    row, entry = row[drawn], entry[drawn]
    copy, start, end = executions(rows, some[row])
    task, lane = rows.task[some[row[copy]]], lanes.lane[entry[copy]]
    contention = report.contention.ticks[shown.origin[some[row[copy]]]]
    stalled = np.maximum(end - start - tasks.active_ticks[task], 0)
    lost = np.where(tasks.unit[task] >= 0, stalled, contention)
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
    start, end, part = path_stretches(report)
    left, right = shown.x(start) * PLOT_WIDTH, shown.x(end) * PLOT_WIDTH
    colour = to_rgba_array(list(PART_COLOURS.values()))[part, :3]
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
    found, bottoms = [], layout.lane_top + layout.lane_height
    repeated = tasks_in_spans(report.trace, report.tasks.thread, shown.spans)
    for span, tasks in zip(shown.spans, repeated, strict=True):
        inside = np.unique(lanes.lane[join(tasks, lanes.counts)[1]])
        runs = np.split(inside, np.flatnonzero(np.diff(inside) > 1) + 1) if len(inside) else []
        on_path = (span.number, span.start) in report.path.spans
        ranges = [(layout.lane_top[run].min(), bottoms[run].max()) for run in runs]
        found.append([(0.0, float(_PATH_HEIGHT))] * on_path + list(dict.fromkeys(ranges)))
    return found


def _name_lanes(figure: Figure, bands: list[Band], layout: _Layout) -> None:
    write(figure, LEFT - 10, _TOP + _PATH_HEIGHT / 2, "critical path", ha="right", weight="bold")
    side = LEFT + PLOT_WIDTH + 6
    first = 0
    for band, top, height, profile in zip(
        bands, _TOP + layout.band_top, layout.band_height, layout.profile_height, strict=True
    ):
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
        own, first = slice(first, first + count), first + count
        if profile:
            write(figure, side, top + profile / 2, f"all {count:,} lanes", size=7)
        if profile or height / count >= 11:
            middles = _TOP + layout.lane_top[own] + layout.lane_height[own] / 2 + 1
            places = {lane: middles[lane] for lane in np.flatnonzero(layout.drawn[own]).tolist()}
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
    hint = "Black line: critical path.  Pale: contention, flight, or awaiting operands."
    write(figure, LEFT + PLOT_WIDTH, top, hint, ha="right", size=8, color=FAINT)
