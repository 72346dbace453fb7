"""Runs the flat code of threads, each until it must wait. `assembler.py` lists the operations."""

import operator
from typing import Protocol

from comet_sim.program.instructions import Take, Test, Wait
from comet_sim.sim.assembler import (
    END,
    ENTER,
    FIRST,
    FLUSH,
    GIVE,
    JUMP,
    LAST,
    NEXT,
    OCCUPY,
    REPEAT,
    RUN,
    SLEEP,
    TAKE,
    UNLESS,
    UPDATE,
    WAIT,
)
from comet_sim.sim.processes.timer import TimerProcess
from comet_sim.sim.repetition import repeat
from comet_sim.sim.scheduler import Scheduler
from comet_sim.sim.state import IDLE, TIMED, Execution, LoopSpan, ThreadState


class LoopObserver(Protocol):
    def entered(self) -> None:
        """The thread starts the loop's first iteration."""

    def passed(self, iteration: int) -> None:
        """The thread starts a later iteration, or leaves the loop."""


def observe(span: LoopSpan, observer: LoopObserver) -> None:
    """Has a thread report its iterations of a loop."""
    code = span.thread.code
    for pc in (span.enter, span.leave):
        code[pc] = (*code[pc][:3], observer)


def blocked_on(scheduler: Scheduler, thread: ThreadState) -> tuple[Take | Wait, int] | None:
    """The instruction and the signal at which a thread is blocked, if it waits for a signal."""
    op, signal, _, instruction = thread.code[thread.pc - 1]
    if op == TAKE and scheduler.waiting[signal] is thread:
        return instruction, signal
    # A thread that waits on a signal which tests read stays at its operation, to try it again.
    op, argument, _, instruction = thread.code[min(thread.pc, len(thread.code) - 1)]
    for signal in (argument,) if op == TAKE else argument.signals if op == WAIT else ():
        waiting = scheduler.waiting[signal]
        if isinstance(waiting, list) and thread in waiting:
            return instruction, signal
    return None


def run_ready(scheduler: Scheduler, timer: TimerProcess) -> None:
    """Runs every ready thread.

    Most of a run's time is spent here, so it is one function with the commonest operations first.
    """
    ready, values, waiting, now = (
        scheduler.ready,
        scheduler.values,
        scheduler.waiting,
        scheduler.now,
    )
    occupancy = scheduler.occupancy
    # Threads that become ready on the way join the end of the list.
    for thread in ready:
        code, pc = thread.code, thread.pc
        while True:
            op, a, b, c = code[pc]
            pc += 1
            if op == TAKE:
                if values[a] > 0:
                    values[a] -= 1
                    continue
                if waiting[a] is None:
                    waiting[a] = thread
                else:
                    waiting[a].append(thread)
                    pc -= 1
                thread.since, thread.reason = now, b
                break
            if op == RUN:
                thread.counters[a.counter_offset] += 1
                a.submit(Execution(thread, a, now, thread.cause, TIMED))
                if a.blocking:
                    break
                thread.open += 1
            elif op == OCCUPY:
                occupancy += (now, a, b)
            elif op == GIVE:
                scheduler.give(a, thread.cause)
            elif op == NEXT:
                index = thread.index[a] + 1
                if c is not None:
                    c.passed(index)
                if index < thread.count[a]:
                    thread.index[a], pc = index, b
            elif op == FIRST:
                for depth in a:
                    if thread.index[depth]:
                        pc = b
                        break
            elif op == JUMP:
                pc = a
            elif op == ENTER:
                thread.index[a] = 0
                thread.count[a] = _bounded(thread, b[0], *b[1]) if b[1] else b[0]
                if c is not None:
                    c.entered()
            elif op == LAST:
                for depth in a:
                    if thread.index[depth] + 1 < thread.count[depth]:
                        pc = b
                        break
            else:
                thread.pc = pc
                goes_on = _rare(scheduler, timer, thread)
                pc = thread.pc
                if not goes_on:
                    break
        thread.pc = pc
    ready.clear()


def failing_signal(test: Test, values: list[int]) -> int | None:
    """The first signal for which a test does not hold."""
    holds = getattr(operator, test.comparison)
    return next((s for s in test.signals if not holds(values[s], test.value)), None)


def _bounded(
    thread: ThreadState, count: int, offset: int, terms: tuple[tuple[int, int], ...], divisor: int
) -> int:
    """The trip count of a loop that has a `Bound`, at the present indices of the outer loops."""
    reach = offset + sum(thread.index[depth] * stride for depth, stride in terms)
    return max(1, min(count, 1 + reach // divisor))


def _rare(scheduler: Scheduler, timer: TimerProcess, thread: ThreadState) -> bool:
    """Does the operation before the thread's `pc`, and says whether the thread goes on."""
    op, a, b, c = thread.code[thread.pc - 1]
    now = thread.since = scheduler.now
    if op == FLUSH:
        thread.reason = a
        if thread.open:
            thread.flushing = True
            thread.pc -= 1
        elif thread.landing > now:
            timer.sleep(thread, thread.landing, thread.landing_row)
        else:
            return True
    elif op == SLEEP:
        thread.reason, until = IDLE, a if b else now + a
        if until <= now:
            return True
        timer.sleep(thread, until, -1 if b else thread.cause)
    elif op == REPEAT:
        thread.reason = IDLE
        repeated = [other for group in a.groups for other in b[group]]
        timer.sleep(thread, repeat(scheduler, a, repeated), thread.cause)
    elif op == UPDATE:
        scheduler.values[a] = scheduler.values[a] + b if c else b
        scheduler.notify(a, thread.cause)
        return True
    elif op == WAIT:
        signal = failing_signal(a, scheduler.values)
        if signal is None:
            return True
        scheduler.waiting[signal].append(thread)
        thread.reason = b
        thread.pc -= 1
    elif op == UNLESS:
        if failing_signal(a, scheduler.values) is not None:
            thread.pc = b
        return True
    else:
        assert op == END
        thread.done = True
        if not thread.background:
            scheduler.working -= 1
            # Which of several threads that end together ends the run must not depend on skipping.
            if thread.cause >= 0 and (now, thread.number) > scheduler.last_ended:
                scheduler.last_row, scheduler.last_ended = thread.cause, (now, thread.number)
    return False
