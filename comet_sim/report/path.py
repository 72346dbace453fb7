"""The critical path: the chain of tasks, each started by the one before, that ends the run."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.report.contention import Contention, lost_ticks
from comet_sim.report.tasks import Floats, Tasks, add_up
from comet_sim.trace.model import Column, Trace

PARTS = ("compute", "transfer", "latency", "contention")
COMPUTE, TRANSFER, LATENCY, CONTENTION = range(len(PARTS))
# Through how many copies of a period the path is followed.
_MOST_LAPS = 64


class Shares(NamedTuple):
    """Time on a path, with one entry for each task and the port or link that slowed it."""

    task: Column
    limit: Column
    # By entry and part.
    ticks: Floats


@dataclass(frozen=True)
class CriticalPath:
    # The timeline's rows on the path in time order, and each one's own ticks by part.
    rows: Column
    row_ticks: Floats
    # The whole path, skipped spans included.
    shares: Shares
    # Before the first task, and after the last row that was kept.
    lead_ticks: int
    untraced_ticks: int
    # The number and start of each skipped span that it crosses.
    spans: frozenset[tuple[int, int]]

    def parts(self, cycles: int) -> dict[str, float]:
        """Cycles by part. What rounding the run up to whole `cycles` adds counts as latency."""
        sums = (self.shares.ticks.sum(axis=0) / TICKS_PER_CYCLE).tolist()
        found = dict(zip(PARTS, sums, strict=True))
        found["latency"] += self.lead_ticks / TICKS_PER_CYCLE
        if self.untraced_ticks:
            found["untraced"] = self.untraced_ticks / TICKS_PER_CYCLE
        found["latency"] += max(0.0, round(cycles - sum(found.values()), 4))
        return found


def critical_path(trace: Trace, tasks: Tasks, contention: Contention) -> CriticalPath:
    drawn, contended = len(trace.rows.task), contention.ticks
    if trace.path_rows:
        later = lost_ticks(trace.path_rows, tasks) * contention.share[trace.path_rows.task]
        contended = np.append(contended, later)
        rows = trace.rows.followed_by(trace.path_rows)
        trace = replace(trace, rows=rows, last_row=len(rows.task) - 1)
    rows, last, end = trace.rows, trace.last_row, trace.end_ticks
    if last < 0 and trace.traced_ticks < end:
        last = len(rows.task) - 1
        end = min(end, int(rows.end[last]))
    walker = _Walker(trace, tasks, contended)
    chain = walker.chain(last, -1)
    lead = int(rows.start[chain[0]]) if len(chain) else end
    shares = walker.shares(chain, lead, end)
    crossed, chain = frozenset(walker.crossed), chain[chain < drawn]
    return CriticalPath(chain, walker.own(chain), shares, lead, trace.end_ticks - end, crossed)


@dataclass
class _Walker:
    trace: Trace
    tasks: Tasks
    # By row: the ticks that other traffic added.
    contended: Floats
    # By the thread, last row and length of a period: how a tick of it divides.
    periods: dict[tuple[int, int, int], Shares] = field(default_factory=dict)
    crossed: set[tuple[int, int]] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.causes: list[int] = self.trace.rows.cause.tolist()
        self.row_thread = self.tasks.thread[self.trace.rows.task]
        self.rows_of = cache(lambda thread: np.flatnonzero(self.row_thread == thread))

    def chain(self, row: int, after_ticks: int) -> Column:
        """`row` and its causes in time order, back to the first that starts by `after_ticks`."""
        found, starts = [], self.trace.rows.start
        while row >= 0:
            found.append(row)
            if after_ticks >= 0 and starts[row] <= after_ticks:
                break
            row = self.causes[row]
        return np.array(found[::-1], np.int64)

    def own(self, chain: Column) -> Floats:
        """The ticks of each row itself, by part."""
        rows, tasks = self.trace.rows, self.tasks
        task = rows.task[chain]
        # On packets a thread may go on while its transfer still queues, which is then off the path.
        ends = rows.end[chain]
        ends[:-1] = np.minimum(ends[:-1], rows.start[chain[1:]])
        length = ends - rows.start[chain] - rows.paused[chain]
        alone = np.minimum(tasks.alone_ticks[task], length)
        ticks = np.zeros((len(chain), len(PARTS)))
        moves = tasks.is_compute[task] | tasks.is_transfer[task]
        ticks[:, COMPUTE] = np.minimum(tasks.active_ticks[task], alone)
        ticks[:, LATENCY] = np.where(moves, np.minimum(tasks.delay_ticks[task], alone), length)
        ticks[:, CONTENTION] = np.minimum(self.contended[chain], length - alone)
        ticks[:, TRANSFER] = length - ticks.sum(axis=1)
        return ticks

    def shares(self, chain: Column, start_ticks: int, end_ticks: int) -> Shares:
        """Divides the time that `chain` covers between two moments."""
        rows, repeats = self.trace.rows, self.trace.repeats
        ticks = self.own(chain)
        lengths, starts, ends = ticks.sum(axis=1), rows.start[chain], rows.end[chain]
        # What is left before the next row is flight time, a delay, or a skipped span.
        left = np.diff(starts, append=max(end_ticks, ends.max(initial=0))) - lengths
        first = starts.clip(start_ticks, end_ticks)
        inside = np.diff(first, append=end_ticks).astype(np.float64)
        running = ends.clip(start_ticks, end_ticks) - first
        found = []
        for position, entry in self._spans(chain, left):
            start, end = int(repeats.start[entry]), int(repeats.end[entry])
            length = min(end, end_ticks) - max(start, start_ticks)
            if length <= 0 or end - start > left[position]:
                continue
            left[position] -= end - start
            running[position] -= length * (end <= ends[position])
            if repeats.iterations[entry]:
                period = self._period(entry)
            else:
                period = self._workloads(entry, int(chain[position]))
            if period.ticks.any():
                inside[position] -= length
                self.crossed.add((int(repeats.span[entry]), start))
                found.append(Shares(period.task, period.limit, period.ticks * length))
        whole = (start_ticks <= starts) & (ends <= end_ticks)
        ticks *= np.where(whole, 1, (running / np.maximum(lengths, 1)).clip(0, 1))[:, None]
        ticks[:, LATENCY] += np.maximum(inside - ticks.sum(axis=1), 0)
        return _merged([Shares(rows.task[chain], rows.limit[chain], ticks), *found])

    def _spans(self, chain: Column, left: Floats) -> list[tuple[int, int]]:
        """(position in `chain`, entry of `repeats`) for each skipped span that it may cross."""
        repeats, starts = self.trace.repeats, self.trace.rows.start[chain]
        if not len(chain):
            return []
        # A row that starts just as a span ends comes after it.
        position = np.searchsorted(starts, repeats.start, side="right") - 1
        entries = np.flatnonzero((position >= 0) & (left[position] >= repeats.end - repeats.start))
        position = position[entries]
        following = np.minimum(position + 1, len(chain) - 1)
        threads = self.row_thread[chain]
        # Of the threads of one span, the best guide is one that the path runs on there.
        rank = 2 * (repeats.thread[entries] == threads[position])
        # A row that is still running holds the path, whatever the next one's thread skips.
        ended = self.trace.rows.end[chain[position]] <= repeats.start[entries]
        rank += ended & (repeats.thread[entries] == threads[following])
        best = np.lexsort((-rank, repeats.span[entries]))
        best = best[np.unique(repeats.span[entries][best], return_index=True)[1]]
        best = best[rank[best] > 0]
        # Where they do not all fit, the shorter ones are of inner loops that the row was not in.
        best = best[np.argsort((repeats.start - repeats.end)[entries[best]], kind="stable")]
        return list(zip(position[best].tolist(), entries[best].tolist(), strict=True))

    def _workloads(self, entry: int, row: int) -> Shares:
        """The path through repeated workloads, which leads up to `row`, scaled to one tick."""
        end, length = int(self.trace.repeats.start[entry]), int(self.trace.repeats.offset[entry])
        path = self.shares(self.chain(row, end - length), end - length, end)
        return path._replace(ticks=path.ticks / length)

    def _period(self, entry: int) -> Shares:
        """The path through the original of a skipped span, scaled to one tick.

        That is the path that leads to the thread's first row after the original. The original's
        own rows need not be on it: a thread that is paced by a clock waits for none of them.
        """
        repeats, rows = self.trace.repeats, self.trace.rows
        thread, last = int(repeats.thread[entry]), int(repeats.last_row[entry])
        length = int((repeats.end[entry] - repeats.start[entry]) // repeats.times[entry])
        key = thread, last, length
        if key not in self.periods:
            self.periods[key] = _merged([])
            own = self.rows_of(thread)
            if len(own):
                row = int(own[min(int(np.searchsorted(own, last)), len(own) - 1)])
                # The original was itself followed by a skipped span, which is no part of it.
                later = int(repeats.last_repeat[entry])
                skipped = later + int(np.argmax(repeats.thread[later : entry + 1] == thread))
                end = min(int(rows.start[row]), int(repeats.start[skipped]))
                self.periods[key] = self._round_trip(row, max(end - length, 0), end)
        return self.periods[key]

    def _round_trip(self, row: int, start: int, end: int) -> Shares:
        """The mean path through one period, from `start` to `end`, scaled to one tick.

        A path may leave a period by another task than it entered by, as it does through a double
        buffer. It is followed through copies of the period until it comes back to the same row.
        """
        rows = self.trace.rows
        laps: dict[int, list[Shares]] = {}
        while row >= 0 and row not in laps and len(laps) < _MOST_LAPS:
            chain = self.chain(row, start)
            # Before a row that has no cause, the thread waited for its time to come.
            waited = np.zeros((1, len(PARTS)))
            waited[0, LATENCY] = max(0, min(int(rows.start[chain[0]]), end) - start)
            lead = Shares(rows.task[chain[:1]], np.array([-1]), waited)
            laps[row] = [self.shares(chain, start, end), lead]
            row = -1 if waited.any() else self._copy(int(chain[0]), end - start)
        order = list(laps)
        counted = order[order.index(row) :] if row in laps else order if row >= 0 else order[:1]
        task, limit, ticks = _merged([shares for lap in counted for shares in laps[lap]])
        return Shares(task, limit, ticks / max(ticks.sum(), 1))

    def _copy(self, row: int, period_ticks: int) -> int:
        """The row that does the same a period later, or -1."""
        rows = self.trace.rows
        own = self.rows_of(int(self.row_thread[row]))
        own = own[np.searchsorted(own, row, side="right") :]
        own = own[rows.task[own] == rows.task[row]]
        off = np.abs(rows.start[own] - rows.start[row] - period_ticks)
        return int(own[off.argmin()]) if len(own) and off.min() <= period_ticks / 100 else -1


def _merged(found: list[Shares]) -> Shares:
    if not found:
        return Shares(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, len(PARTS))))
    task = np.concatenate([shares.task for shares in found])
    limit = np.concatenate([shares.limit for shares in found])
    ticks = np.concatenate([shares.ticks for shares in found])
    _, first, entry = np.unique((task << 32) + limit, return_index=True, return_inverse=True)
    sums = [add_up(entry, ticks[:, part], len(first)) for part in range(len(PARTS))]
    return Shares(task[first], limit[first], np.column_stack(sums))
