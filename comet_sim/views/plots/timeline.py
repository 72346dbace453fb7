"""The stretch of a run that a chart shows, and the axis on which skipped spans are folded up."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from comet_sim.errors import InputError
from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.report.tasks import Floats, Mask
from comet_sim.trace.model import Column, Rows, Trace

MOST_ROWS = 1_000_000
# The width of one fold and of all together, as shares of what is not folded.
_FOLD, _ALL_FOLDS = 0.07, 0.35


class Span(NamedTuple):
    """A stretch of time in ticks that the simulator skipped, as `times` repeats of a period."""

    number: int
    start: int
    end: int
    times: int
    loop: str
    threads: list[int]


@dataclass(frozen=True)
class Timeline:
    """The rows that a chart shows, and a piecewise linear map from ticks to its width."""

    rows: Rows
    # For each, the row of the trace that it is or repeats.
    origin: Column
    spans: list[Span]
    # Whether `rows` has the skipped spans written out.
    unfolded: bool
    # Where the scale changes: in ticks, and from 0 to 1 across the chart.
    knots: Floats
    places: Floats

    def x(self, ticks: ArrayLike) -> Floats:
        return np.asarray(np.interp(np.asarray(ticks, np.float64), self.knots, self.places))

    def edges(self, bins: int) -> Floats:
        """In ticks: the edges of about `bins` bins of one width, none of which crosses a knot."""
        even = np.interp(np.linspace(0, 1, bins + 1), self.places, self.knots)
        return np.unique(np.concatenate([even, self.knots]))

    @property
    def scales(self) -> Floats:
        """For each stretch between two knots, the ticks that the whole width would hold."""
        return np.asarray(np.diff(self.knots) / np.diff(self.places).clip(1e-12))

    @property
    def folds(self) -> Mask:
        """Which stretches between knots are shortened."""
        return self.scales > 1.001 * float(self.scales.min())


def skipped_spans(trace: Trace) -> list[Span]:
    """The skipped spans. Threads skipped together get one for each distinct start time."""
    repeats = trace.repeats
    columns = (
        repeats.span,
        repeats.start,
        repeats.end,
        repeats.times,
        repeats.loop,
        repeats.thread,
    )
    found: dict[tuple[int, int], Span] = {}
    for number, start, end, times, loop, thread in np.column_stack(columns).tolist():
        if (number, start) not in found:
            found[number, start] = Span(number, start, end, times, trace.loops[loop], [])
        found[number, start].threads.append(thread)
    return list(found.values())


def _repeated_tasks(trace: Trace, task_threads: Column) -> dict[int, Column]:
    """For each skipped span, the tasks that run in it."""
    repeats = trace.repeats
    found: dict[int, Column] = {}
    for number in np.unique(repeats.span).tolist():
        entries = np.flatnonzero(repeats.span == number)
        rows = slice(repeats.first_row[entries].min(), repeats.last_row[entries].max())
        within = slice(repeats.first_repeat[entries].min(), repeats.last_repeat[entries].max())
        inner = (found[span] for span in set(repeats.span[within].tolist()) & found.keys())
        tasks = np.unique(np.concatenate([trace.rows.task[rows], *inner]))
        found[number] = tasks[np.isin(task_threads[tasks], repeats.thread[entries])]
    return found


def tasks_in_spans(trace: Trace, task_threads: Column, spans: list[Span]) -> list[Column]:
    """For each of `spans`, the tasks that its own threads repeat."""
    repeated = _repeated_tasks(trace, task_threads)
    found = [repeated[span.number] for span in spans]
    pairs = zip(found, spans, strict=True)
    return [tasks[np.isin(task_threads[tasks], span.threads)] for tasks, span in pairs]


def executions(rows: Rows, chosen: Column) -> tuple[Column, Column, Column]:
    """The position in `chosen`, start and end of each execution to draw.

    A row that a skipped span interrupts is two: one that runs into the span, and one that leaves.
    """
    twice = np.flatnonzero(rows.paused[chosen])
    start, end, paused = rows.start[chosen], rows.end[chosen], rows.paused[chosen]
    return (
        np.append(np.arange(len(chosen)), twice),
        np.append(start + paused, start[twice]),
        np.append(end, (end - paused)[twice]),
    )


def timeline(trace: Trace, start: float | None = None, end: float | None = None) -> Timeline:
    """The whole run with its skipped spans folded, or a window (cycles) with them written out."""
    spans = skipped_spans(trace)
    if start is None and end is None:
        every = np.arange(len(trace.rows.task))
        return Timeline(trace.rows, every, spans, False, *_folded(trace, spans))
    from comet_sim.trace.window import window

    first, last = _window_ticks(trace, start or 0, trace.end_cycles if end is None else end)
    rows, origin = window(trace, first, last, limit=MOST_ROWS)
    shown = [span for span in spans if span.start < last and span.end > first]
    return Timeline(rows, origin, shown, True, np.array([first, last], float), np.array([0.0, 1.0]))


def _window_ticks(trace: Trace, start: float, end: float) -> tuple[int, int]:
    length = min(trace.end_ticks, trace.traced_ticks)
    if math.isfinite(start) and not math.isnan(end):
        first, last = round(start * TICKS_PER_CYCLE), round(min(end * TICKS_PER_CYCLE, length))
        if 0 <= first < last:
            return first, last
    raise InputError(
        f"the timeline holds nothing from cycle {start:,.10g} to cycle {end:,.10g}",
        remedy=f"Choose a start before the end, within 0 to {length // TICKS_PER_CYCLE:,}.",
    )


def _folded(trace: Trace, spans: list[Span]) -> tuple[Floats, Floats]:
    """Shortens each long stretch of a skipped span in which no row starts or ends."""
    length = max(min(trace.end_ticks, trace.traced_ticks), 1)
    starts = np.sort([span.start for span in spans])
    ends = np.sort([span.end for span in spans])
    rows = (trace.rows.start, trace.rows.end) if spans else ()
    events = np.unique(np.concatenate([[0, length], starts, ends, *rows]).clip(0, length))
    begun, over = (np.searchsorted(side, events[:-1], side="right") for side in (starts, ends))
    gaps, skipped = np.diff(events), begun > over
    # Folding one stretch makes the others look longer, so the width takes a few rounds to settle.
    folds = skipped & (gaps > length * 1e-3)
    for _ in range(6):
        rest = max(gaps[~folds].sum(), 1)
        width = rest * min(_FOLD, _ALL_FOLDS / max(folds.sum(), 1))
        folds = skipped & (gaps > max(width, rest / 500))
    places = np.concatenate([[0], np.cumsum(np.where(folds, np.minimum(width, gaps), gaps))])
    kept = np.concatenate([[True], folds[:-1] | folds[1:], [True]])
    return events[kept].astype(np.float64), places[kept] / places[-1]
