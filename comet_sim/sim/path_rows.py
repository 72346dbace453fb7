"""Past the end of the timeline, keeps just the rows that the critical path may run through."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from comet_sim.sim.processes.hardware import Processes
from comet_sim.sim.state import ThreadState
from comet_sim.trace.model import Column, Repeats, Rows

# Where more than these can still lie on the path, the rest of the run goes untraced.
MAX_PATH_ROWS = 1_500_000
_FEWEST_TO_PRUNE = 200_000
# Columns of a table of rows.
_TASK, _CAUSE = 0, 4


class PathRows:
    def __init__(self, processes: Processes, threads: list[ThreadState]) -> None:
        self.scheduler, self.units, self.threads = processes.scheduler, processes.units, threads
        self.task_thread = np.array([r.number for r in threads for _ in r.tasks], np.int64)
        # Tables of rows, and the number that each row has in the whole run.
        self.tables: list[Column] = []
        self.numbers: list[Column] = []
        self.prune_at = _FEWEST_TO_PRUNE
        self.given_up = False

    def add(self, table: Column, repeats: Callable[[], Repeats]) -> None:
        """Takes the scheduler's latest rows."""
        if self.given_up or not len(table):
            return
        count = self.scheduler.row_count
        latest = np.arange(count - len(table), count)
        self.tables.append(table)
        self.numbers.append(latest)
        if sum(map(len, self.numbers)) < self.prune_at:
            return
        # The latest rows all stay, since a period that ends among them may yet be skipped.
        self._prune([*self._live_causes(), *latest.tolist()], repeats())
        left = len(self.numbers[0])
        self.prune_at = left + max(_FEWEST_TO_PRUNE, left // 2)
        if left > MAX_PATH_ROWS:
            self.tables, self.numbers, self.given_up = [], [], True

    def finish(self, kept: int, repeats: Repeats) -> tuple[Rows | None, Repeats]:
        """The rows and `repeats`, renumbered to follow the `kept` rows of the timeline."""
        last = self.scheduler.last_row
        if self.given_up or not self.tables or last < kept:
            return None, repeats
        self._prune([last], repeats)
        needed = self.numbers[0] <= last
        table, numbers = self.tables[0][needed], self.numbers[0][needed]

        def renumbered(rows: Column) -> Column:
            return np.where(rows < kept, rows, kept + np.searchsorted(numbers, rows))

        table[:, _CAUSE] = renumbered(table[:, _CAUSE])
        columns = [*table.T.copy(), np.ones(len(table), np.int64)]
        first_row, last_row = renumbered(repeats.first_row), renumbered(repeats.last_row)
        return Rows(*columns), replace(repeats, first_row=first_row, last_row=last_row)

    def _live_causes(self) -> Iterator[int]:
        """Every row that can still become the cause of another."""
        yield self.scheduler.last_row
        yield from (unit.last_row for unit in self.units.values())
        for thread in self.threads:
            yield from (
                thread.cause,
                thread.landing_row,
                *(execution.cause for execution in thread.executions),
            )

    def _prune(self, roots: list[int], repeats: Repeats) -> None:
        """Drops the rows that lead neither to one of `roots` nor out of a skipped period."""
        table, numbers = np.concatenate(self.tables), np.concatenate(self.numbers)
        self.tables = []

        def positions(rows: Column) -> list[int]:
            found = np.searchsorted(numbers, rows).clip(max=len(numbers) - 1)
            return list(np.where(numbers[found] == rows, found, -1).tolist())

        causes, wanted = positions(table[:, _CAUSE]), bytearray(len(numbers))
        exits = _period_exits(self.task_thread[table[:, _TASK]], numbers, repeats)
        for root in (*positions(np.array(roots, np.int64)), *exits):
            at = root
            while at >= 0 and not wanted[at]:
                wanted[at], at = True, causes[at]
        stays = np.frombuffer(wanted, bool)
        self.tables, self.numbers = [table[stays]], [numbers[stays]]


def _period_exits(threads: Column, numbers: Column, repeats: Repeats) -> list[int]:
    """The position of each thread's first row after each period that it repeats."""
    order, size = np.argsort(threads, kind="stable"), len(threads) + 1
    after = repeats.thread * size + np.searchsorted(numbers, repeats.last_row)
    found = order[np.searchsorted(threads[order] * size + order, after).clip(max=len(order) - 1)]
    return list(found[threads[found] == repeats.thread].tolist())
