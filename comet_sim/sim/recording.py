"""Keeps the rows of a run within a bounded memory, and makes the trace of it."""

import numpy as np

from comet_sim.errors import InputError
from comet_sim.machine.chips import chip_strides
from comet_sim.machine.model import Machine
from comet_sim.program.program import Program
from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.sim.occupancy import Fullness, Occupied
from comet_sim.sim.path_rows import PathRows
from comet_sim.sim.processes.hardware import Processes
from comet_sim.sim.state import COUNTERS_PER_TASK, ThreadState
from comet_sim.trace.members import member_units
from comet_sim.trace.model import Column, Merging, Occupancy, Repeats, Rows, Task, Totals, Trace
from comet_sim.trace.weights import row_weights

# With these the largest runs stay under 500 MB.
MAX_ROWS = 750_000
_MAX_INTEGER = 2**63 - 1
_ROW_FIELDS, _OCCUPANCY_FIELDS, _REPEAT_FIELDS = 8, 3, 12


class Recorder:
    def __init__(
        self,
        processes: Processes,
        machine: Machine,
        threads: list[ThreadState],
        occupied: Occupied,
        *,
        timeline: bool,
    ) -> None:
        """Without `timeline` it keeps only the first rows."""
        self.most_rows = MAX_ROWS if timeline else 1
        self.scheduler = processes.scheduler
        self.machine = machine
        self.rows: list[Column] = []
        self.occupancy: list[Column] = []
        self.path_rows = PathRows(processes, threads)
        self.timeline = timeline
        self.kept = 0
        self.traced_ticks = 0
        self.fullness = Fullness(machine, occupied)

    def collect(self) -> None:
        """Takes over the rows that the scheduler has noted since the last call."""
        scheduler = self.scheduler
        _check_size(scheduler.now)
        occupancy = self.fullness.change(_table(scheduler.occupancy, _OCCUPANCY_FIELDS))
        if self.kept < self.most_rows:
            self.rows.append(_table(scheduler.rows, _ROW_FIELDS))
            self.occupancy.append(occupancy)
            self.kept, self.traced_ticks = scheduler.row_count, scheduler.now
        elif self.timeline:
            self.path_rows.add(_table(scheduler.rows, _ROW_FIELDS), self._repeats)
        scheduler.rows.clear()
        scheduler.occupancy.clear()

    def trace(self, program: Program, threads: list[ThreadState], tasks: list[Task]) -> Trace:
        self.collect()
        scheduler = self.scheduler
        path_rows, repeats = self.path_rows.finish(self.kept, self._repeats())
        columns, occupancy = _columns(self.rows), Occupancy(*_columns(self.occupancy))
        row_threads = np.array([task.thread for task in tasks], np.int64)[columns[0]]
        columns.append(row_weights(row_threads, repeats))
        merging = None
        if any(task.members for task in tasks):
            unit, memory, resource = chip_strides(self.machine)
            merging = Merging(unit, memory, resource, self.fullness.followed)
        return Trace(
            scheduler.now,
            scheduler.last_row if scheduler.last_row < self.kept else -1,
            self.traced_ticks,
            tuple(tasks),
            tuple(thread.name for thread in threads),
            program.loops,
            Rows(*columns),
            repeats,
            occupancy,
            self._totals(threads, tasks, merging),
            merging=merging,
            path_rows=path_rows,
        )

    def _repeats(self) -> Repeats:
        return Repeats(*_table(self.scheduler.repeats, _REPEAT_FIELDS).T.copy())

    def _totals(
        self, threads: list[ThreadState], tasks: list[Task], merging: Merging | None
    ) -> Totals:
        states = [task for thread in threads for task in thread.tasks]
        counters = [value for thread in threads for value in thread.counters]
        _check_size(max(counters[::COUNTERS_PER_TASK], default=0))
        table = np.array(counters, np.float64).reshape(-1, COUNTERS_PER_TASK)
        task, unit = member_units(tasks, merging)
        count = len(self.machine.units)
        on_units = np.array([np.bincount(unit, own[task], count) for own in table.T], float).T
        # What is credited for a skipped span is measured, and may overshoot by a little.
        waits, unused = on_units[:, 2:], np.maximum(0, self.scheduler.now - on_units[:, 1])
        waits *= np.minimum(1, unused / np.maximum(1, waits.sum(axis=1)))[:, None]
        return Totals(
            np.array(counters[::COUNTERS_PER_TASK], np.int64),
            table[:, 1].copy(),
            np.array([max(0, task.first_start) for task in states], np.int64),
            np.array([task.last_end for task in states], np.int64),
            waits,
            self.fullness.peak_bits,
        )


def _table(values: list[int], fields: int) -> Column:
    return np.array(values, np.int64).reshape(-1, fields)


def _columns(tables: list[Column]) -> list[Column]:
    """Empties `tables` as it goes, so that the rows are never held twice."""
    end = sum(map(len, tables))
    columns = np.empty((tables[0].shape[1], end), np.int64)
    while tables:
        table = tables.pop()
        columns[:, end - len(table) : end] = table.T
        end -= len(table)
    return list(columns)


def _check_size(count: int) -> None:
    if count > _MAX_INTEGER:
        raise InputError(
            f"the run is longer than the limit of {_MAX_INTEGER / TICKS_PER_CYCLE:.0e} cycles",
            remedy="Check the sizes and the bandwidths, or simulate a part of the work.",
        )
