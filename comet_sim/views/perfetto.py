"""A run as a JSON trace for ui.perfetto.dev.

Perfetto drops a slice that partly overlaps another of its track, and rounds starts and lengths to
nanoseconds separately. So times are rounded first, and tasks that overlap get tracks of their own.
It may list tracks by name, so names are made to sort in the order of the Gantt chart.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.report.columns import where
from comet_sim.report.load import (
    busiest_resources,
    fullest_memories,
    load_over_time,
    occupancy_over_time,
)
from comet_sim.report.report import Report
from comet_sim.report.tasks import Floats, add_up, title
from comet_sim.trace.model import Column
from comet_sim.views.plots.lanes import arrange
from comet_sim.views.plots.timeline import executions, skipped_spans, timeline
from comet_sim.views.readable import repeated

MOST_SLICES = 50_000
MOST_ARROWS = 10_000
_MOST_COUNTERS, _BINS = 12, 500
_OVERVIEW, _LOAD, _BUFFERS, _FIRST_BAND = 1, 2, 3, 4

Event = dict[str, Any]


def perfetto(report: Report) -> str:
    report, tracks = report.by_instance, _Tracks()
    events = [*_overview(report, tracks), *_tasks(report, tracks), *_counters(report)]
    events = tracks.names + events
    return json.dumps({"format": 1, "traceEvents": events}, separators=(",", ":"))


def _ns(report: Report, ticks: Column | Floats) -> list[int]:
    found: list[int] = (
        np.rint(ticks / (TICKS_PER_CYCLE * report.setting.frequency_ghz)).astype(np.int64).tolist()
    )
    return found


def _slice(name: str, track: tuple[int, int], start_ns: int, end_ns: int, **args: Any) -> Event:
    times = {"ts": start_ns / 1e3, "dur": (end_ns - start_ns) / 1e3}
    return {"ph": "X", "name": name, "pid": track[0], "tid": track[1], **times, "args": args}


def _named(kind: str, pid: int, tid: int, name: str, order: int) -> Iterator[Event]:
    place = {"ph": "M", "pid": pid, "tid": tid}
    yield place | {"name": f"{kind}_name", "args": {"name": name}}
    yield place | {"name": f"{kind}_sort_index", "args": {"sort_index": order}}


def _numbered(name: str, number: int, digits: int = 2) -> str:
    return f"{number:0{digits}} {name}"


def _in_order(names: Sequence[str]) -> list[str]:
    """Names that sort as they are listed: `PE[2]` becomes `PE[02]`, and others get a number."""
    index = re.compile(r"(?<=\[)\d+(?=\]$)")
    digits = max((len(found[0]) for found in map(index.search, names) if found), default=0)
    padded = [index.sub(lambda found: found[0].zfill(digits), name) for name in names]
    if padded == sorted(padded):
        return padded
    return [_numbered(name, at, len(str(len(names)))) for at, name in enumerate(padded, 1)]


def _process(pid: int, name: str) -> Iterator[Event]:
    return _named("process", pid, 1, _numbered(name, pid), pid)


class _Tracks:
    """Gives each slice the first track of its lane that is free. Slices come in order of start."""

    def __init__(self) -> None:
        # By lane: [tid, the end of its last slice] for each track.
        self.tracks: dict[tuple[int, int], list[list[int]]] = {}
        self.names: list[Event] = []
        # Perfetto takes a thread whose tid is a pid for that process's main thread.
        self.next_tid = 1000

    def take(self, pid: int, lane: int, name: str, start_ns: int, end_ns: int) -> tuple[int, int]:
        tracks = self.tracks.setdefault((pid, lane), [])
        for track in tracks:
            if track[1] <= start_ns:
                track[1] = end_ns
                return pid, track[0]
        tid = self.next_tid
        self.next_tid += 1
        self.names += _named("thread", pid, tid, name, lane)
        tracks.append([tid, end_ns])
        return pid, tid


def _overview(report: Report, tracks: _Tracks) -> Iterator[Event]:
    """Tracks for the critical path, the skipped spans, and any part of the run that is left out."""
    trace = report.trace
    rows, path = trace.rows, report.path.rows[:MOST_ARROWS]
    yield from _process(_OVERVIEW, "Overview")
    copy, starts, ends = executions(rows, path)
    slices: list[tuple[int, str, str, int, int, Event]] = [
        (0, "critical path", title(trace.tasks[task].label), start, end, {})
        for start, end, task in sorted(
            np.column_stack([starts, ends, rows.task[path][copy]]).tolist()
        )
    ]
    slices += [
        (2, "skipped", repeated(span.times), span.start, span.end, {"loop": span.loop})
        for span in sorted(skipped_spans(trace), key=lambda span: span.start)[:MOST_ARROWS]
    ]
    cut = int(rows.end[MOST_SLICES]) if len(rows.end) > MOST_SLICES else trace.traced_ticks
    if cut < trace.end_ticks:
        note = "tasks that end from here on are left out, to bound the size of this file"
        slices.append((1, "left out", note, cut, trace.end_ticks, {}))
    for lane, lane_name, name, start, end, args in slices:
        times = _ns(report, np.array([start, end]))
        if times[0] < times[1]:
            yield _slice(name, tracks.take(_OVERVIEW, lane, lane_name, *times), *times, **args)


def _tasks(report: Report, tracks: _Tracks) -> Iterator[Event]:
    trace, setting = report.trace, report.setting
    rows = trace.rows
    kept = min(len(rows.task), MOST_SLICES)
    lanes = arrange(report, rows.task[:kept])
    for number, band in enumerate(lanes.bands, _FIRST_BAND):
        yield from _process(number, band.title)
    lane_names = [name for band in lanes.bands for name in _in_order(band.lanes)]
    lane_of, pids = lanes.first_lane.tolist(), (lanes.band_of_lane + _FIRST_BAND).tolist()
    copy, begun, ended = executions(rows, np.arange(kept))
    starts, ends = _ns(report, begun), _ns(report, ended)
    numbers, limits, weights = (c[copy].tolist() for c in (rows.task, rows.limit, rows.weight))
    cycles = ((ended - begun) / TICKS_PER_CYCLE).tolist()
    contention = (report.contention.ticks[copy] / TICKS_PER_CYCLE).tolist()
    placed = {}
    for at in np.argsort(begun, kind="stable").tolist():
        if starts[at] == ends[at]:
            continue
        task, lane = trace.tasks[numbers[at]], lane_of[numbers[at]]
        args: dict[str, Any] = {"cycles": cycles[at]}
        if task.sources:
            args |= {"bytes": task.bits / 8, "route": where(task, setting)}
        if limits[at] >= 0:
            args["cycles_alone"] = task.alone_ticks / TICKS_PER_CYCLE
            args["slowed_at"] = setting.resources[limits[at]].name
        if contention[at]:
            args["cycles_of_contention"] = contention[at]
        if weights[at] > 1:
            args["repeats"] = weights[at]
        placed[at] = tracks.take(pids[lane], lane, lane_names[lane], starts[at], ends[at])
        yield _slice(title(task.label), placed[at], starts[at], ends[at], **args)
    # An arrow leaves the copy of a row that ends last, and enters the one that starts first.
    entered = dict(zip(copy.tolist(), range(len(copy)), strict=True))
    causes = rows.cause[:kept].tolist()
    # It passes over tasks that have no slice. A cause comes before the row that it starts.
    for row, cause in enumerate(causes):
        if cause >= 0 and cause not in placed:
            causes[row] = causes[cause]
    order = np.argsort(~np.isin(np.arange(kept), report.path.rows), kind="stable").tolist()
    arrows = [
        (causes[row], entered[row])
        for row in order
        if causes[row] >= 0 and entered[row] in placed and placed[causes[row]] != placed.get(row)
    ]
    for cause, row in arrows[:MOST_ARROWS]:
        for phase, at in (("s", cause), ("f", row)):
            place = {"pid": placed[at][0], "tid": placed[at][1], "ts": starts[at] / 1e3}
            yield {"ph": phase, "bp": "e", "id": row, "cat": "cause", "name": "cause", **place}


def _counters(report: Report) -> Iterator[Event]:
    shown = timeline(report.trace)
    edges = shown.edges(_BINS)
    times = _ns(report, edges)
    middles = (edges[:-1] + edges[1:]) / 2
    begun = np.searchsorted(np.sort([span.start for span in shown.spans]), middles)
    skipped = begun > np.searchsorted(np.sort([span.end for span in shown.spans]), middles)
    yield from _process(_LOAD, "Load (%)")
    for resource in busiest_resources(report)[:_MOST_COUNTERS]:
        load = load_over_time(report, shown.rows, resource, edges)
        percent = 100 * add_up(load.bin, load.share, len(middles))
        if skipped.any():
            # The load in skipped spans is the run's total less what the simulated stretches account
            # for, spread evenly.
            whole = 100 * report.usage.resource_share[resource] * report.trace.end_ticks
            rest = whole - (percent * np.diff(edges))[~skipped].sum()
            percent[skipped] = max(rest, 0) / np.diff(edges)[skipped].sum()
        yield from _counter(_LOAD, report.setting.resources[resource].name, times, percent.round(1))
    yield from _process(_BUFFERS, "Buffer occupancy (bytes)")
    for memory in fullest_memories(report)[:_MOST_COUNTERS]:
        held = occupancy_over_time(report.trace, memory, edges)
        yield from _counter(_BUFFERS, report.setting.memories[memory].name, times, held)


def _counter(pid: int, name: str, times_ns: list[int], values: Floats) -> Iterator[Event]:
    before = None
    for time, value in zip(times_ns, [*values.tolist(), 0], strict=True):
        if value != before:
            yield {"ph": "C", "name": name, "pid": pid, "ts": time / 1e3, "args": {"value": value}}
        before = value
