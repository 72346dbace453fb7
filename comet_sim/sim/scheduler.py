"""What the threads and the hardware share: the time, the signals, and the record of the run."""

from typing import Any

from comet_sim.sim.state import BUSY, COLLECTIVE, Execution, ThreadState


class Scheduler:
    """Makes threads ready when a signal is given, or when the hardware ends one of their tasks."""

    def __init__(self, signals: tuple[int, ...]) -> None:
        self.now = 0
        self.values = list(signals)
        # For each signal: None or its blocked taker; or, if any test reads the signal, a list of
        # the threads that are blocked on it.
        self.waiting: list[Any] = [None] * len(signals)
        self.ready: list[ThreadState] = []
        # The columns of `Rows` (but for the weight), `Occupancy` and `Repeats`, row after row.
        self.rows: list[int] = []
        self.occupancy: list[int] = []
        self.repeats: list[int] = []
        self.row_count = self.repeat_count = 0
        # How many threads the run still waits for.
        self.working = 0
        # The last row of the last thread to end; and when that thread ended, with its number.
        self.last_row = -1
        self.last_ended = (-1, -1)

    def give(self, signals: tuple[int, ...], cause: int) -> None:
        """Adds 1 to each signal, or hands it straight to a blocked taker. `cause` is a row."""
        waiting = self.waiting
        for signal in signals:
            thread = waiting[signal]
            if thread is None:
                self.values[signal] += 1
            elif thread.__class__ is list:
                self.values[signal] += 1
                self.notify(signal, cause)
            else:
                waiting[signal] = None
                # The same as `resume`, without the cost of a call.
                thread.cause = cause
                if thread.waits:
                    thread.waits[thread.reason] += self.now - thread.since
                self.ready.append(thread)

    def notify(self, signal: int, cause: int) -> None:
        """Has the threads that wait on a test of this signal try it again."""
        watchers, self.waiting[signal] = self.waiting[signal], []
        for thread in watchers:
            self.resume(thread, cause)

    def resume(self, thread: ThreadState, cause: int) -> None:
        """Ends a thread's wait, and counts how long that was."""
        thread.cause = cause
        if thread.waits:
            thread.waits[thread.reason] += self.now - thread.since
        self.ready.append(thread)

    def ended(self, execution: Execution, limit: int, landing: int) -> int:
        """Records a task that ends now, lets its thread go on, and returns its row.

        A transfer ends when its last byte leaves, and `landing` is when its last target has it.
        `limit` is the port or link that cost the task most time, or -1.
        """
        now, task, thread, row = self.now, execution.task, execution.thread, self.row_count
        self.row_count = row + 1
        del thread.executions[execution]
        took = now - execution.start - execution.paused
        if took <= task.delay + task.ticks + 1:
            limit = -1
        self.rows += (
            task.number,
            execution.start,
            now,
            execution.paused,
            execution.cause,
            execution.waited,
            execution.reason,
            limit,
        )
        thread.counters[task.counter_offset + BUSY] += took
        task.last_end = landing
        if landing >= thread.landing:
            thread.landing, thread.landing_row = landing, row
        if task.sent:
            self.give(task.sent, row)
        if task.blocking:
            if task.collective and thread.waits:
                thread.waits[COLLECTIVE] += took
            thread.cause = row
            self.ready.append(thread)
        else:
            thread.open -= 1
            if thread.flushing and not thread.open:
                thread.flushing = False
                self.resume(thread, row)
        return row

    def arrived(self, arrival: Execution) -> None:
        """Gives the signals of a transfer that has reached some of its targets."""
        del arrival.thread.executions[arrival]
        self.give(arrival.signals, arrival.cause)
