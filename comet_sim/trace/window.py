"""The rows in a stretch of time, with skipped spans written out."""

from dataclasses import fields
from functools import cache
from typing import NamedTuple

import numpy as np

from comet_sim.errors import InputError
from comet_sim.trace.model import Column, Rows, Trace


class Window(NamedTuple):
    rows: Rows
    # For each, the row of the trace that it is or repeats.
    origin: Column


def window(trace: Trace, start_ticks: int, end_ticks: int, limit: int = 200_000) -> Window:
    """Every execution that overlaps the window. Each stands for itself alone, and has no cause."""
    rows = trace.rows
    real = np.flatnonzero((rows.end > start_ticks) & (rows.start < end_ticks))
    copies = _Copies(trace, end_ticks, limit)
    copies.add(real, np.zeros_like(real))
    repeats = trace.repeats
    for entry in np.flatnonzero((repeats.end > start_ticks) & (repeats.start < end_ticks)).tolist():
        copies.write_out(entry, 0, start_ticks, trace.end_ticks)
    origin, shift = np.concatenate(copies.origins), np.concatenate(copies.shifts)
    order = np.argsort(rows.end[origin] + shift, kind="stable")
    columns = {field.name: getattr(rows, field.name)[origin[order]] for field in fields(Rows)}
    columns["start"] += shift[order]
    columns["end"] += shift[order]
    columns["cause"][:], columns["weight"][:] = -1, 1
    return Window(Rows(**columns), origin[order])


class _Copies:
    """Collects rows, each as the row that it copies and how much later it lies."""

    def __init__(self, trace: Trace, end_ticks: int, limit: int) -> None:
        self.trace = trace
        self.end_ticks = end_ticks
        self.limit = self.room = limit
        self.origins: list[Column] = []
        self.shifts: list[Column] = []
        self.threads = np.array([task.thread for task in trace.tasks], np.int64)[trace.rows.task]
        self.contents = cache(self._contents)

    def add(self, origins: Column, shifts: Column) -> None:
        self._spend(len(origins))
        self.origins.append(origins)
        self.shifts.append(shifts)

    def write_out(self, entry: int, shift: int, after: int, until: int) -> None:
        """Adds the rows of one skipped span, moved by `shift`, that end in (`after`, `until`]."""
        rows, repeats = self.trace.rows, self.trace.repeats
        start, end, times = (int(c[entry]) for c in (repeats.start, repeats.end, repeats.times))
        period, first = (end - start) // times, shift + int(repeats.offset[entry])
        after, until = max(after, start + shift), min(until, end + shift)
        own, inner, earliest, latest = self.contents(entry)
        if after >= min(until, self.end_ticks + period) or latest < earliest:
            return
        # Only the copies that reach into the window.
        low = (after - latest - first) // period + 1
        high = (min(until, self.end_ticks) - earliest - first) // period + 1
        if (high - low - 2) * max(1, len(own)) > self.room:
            self._spend(self.room + 1)
        moves = first + period * np.arange(low, max(low, high))
        origins, shifts = np.tile(own, len(moves)), np.repeat(moves, len(own))
        ends = rows.end[origins] + shifts
        kept = (after < ends) & (ends <= until) & (rows.start[origins] + shifts < self.end_ticks)
        self.add(origins[kept], shifts[kept])
        for move in moves.tolist() if inner else ():
            for other in inner:
                self.write_out(other, move, after, until)

    def _contents(self, entry: int) -> tuple[Column, list[int], int, int]:
        """The rows and entries that an entry repeats, and the times between which they lie."""
        rows, repeats = self.trace.rows, self.trace.repeats
        thread, row, other = (
            repeats.thread[entry],
            repeats.first_row[entry],
            repeats.first_repeat[entry],
        )
        own = row + np.flatnonzero(self.threads[row : repeats.last_row[entry]] == thread)
        inner = other + np.flatnonzero(repeats.thread[other : repeats.last_repeat[entry]] == thread)
        starts = np.concatenate([rows.start[own], repeats.start[inner]])
        ends = np.concatenate([rows.end[own], repeats.end[inner]])
        return (
            own,
            inner.tolist(),
            int(starts.min(initial=self.trace.end_ticks)),
            int(ends.max(initial=-1)),
        )

    def _spend(self, count: int) -> None:
        self.room -= count
        if self.room < 0:
            raise InputError(
                f"this window holds more than {self.limit:,} tasks", remedy="Choose a shorter one."
            )
