"""Runs threads until each must wait."""

import operator

from comet_sim.program.instructions import Test
from comet_sim.sim.code import (
    ENTER,
    FIRST,
    FLUSH,
    GIVE,
    JUMP,
    LAST,
    NEXT,
    OCCUPY,
    RUN,
    SLEEP,
    TAKE,
    UNLESS,
    UPDATE,
    WAIT,
)
from comet_sim.sim.kernel import Kernel
from comet_sim.sim.state import Runner

_IDLE = 3


def run_ready(kernel: Kernel) -> None:
    """One function, with the commonest operations first: most of a run's time is spent here."""
    ready, values, waiting, now = kernel.ready, kernel.values, kernel.waiting, kernel.now
    occupancy = kernel.occupancy
    # Threads that become ready on the way join the end of the list.
    for runner in ready:
        code, pc = runner.code, runner.pc
        while True:
            op, a, b, c = code[pc]
            pc += 1
            if op == TAKE:
                if values[a] > 0:
                    values[a] -= 1
                    continue
                if waiting[a] is None:
                    waiting[a] = runner
                else:
                    waiting[a].append(runner)
                    pc -= 1
                runner.since, runner.reason = now, b
                break
            if op == RUN:
                kernel.start(runner, a)
                if a.blocking:
                    break
                runner.open += 1
            elif op == OCCUPY:
                occupancy += (now, a, b)
            elif op == GIVE:
                kernel.give(a, runner.cause)
            elif op == NEXT:
                index = runner.index[a] + 1
                if c is not None:
                    c.passed(index)
                if index < runner.count[a]:
                    runner.index[a], pc = index, b
            elif op == FIRST:
                for depth in a:
                    if runner.index[depth]:
                        pc = b
                        break
            elif op == JUMP:
                pc = a
            elif op == ENTER:
                runner.index[a] = 0
                runner.count[a] = _bounded(runner, b[0], *b[1]) if b[1] else b[0]
                if c is not None:
                    c.entered()
            elif op == LAST:
                for depth in a:
                    if runner.index[depth] + 1 < runner.count[depth]:
                        pc = b
                        break
            else:
                runner.pc = pc
                goes_on = _rare(kernel, runner)
                pc = runner.pc
                if not goes_on:
                    break
        runner.pc = pc
    ready.clear()


def failing_signal(test: Test, values: list[int]) -> int | None:
    """The first signal for which a test does not hold."""
    holds = getattr(operator, test.comparison)
    return next((s for s in test.signals if not holds(values[s], test.value)), None)


def _bounded(
    runner: Runner, count: int, offset: int, terms: tuple[tuple[int, int], ...], divisor: int
) -> int:
    reach = offset + sum(runner.index[depth] * stride for depth, stride in terms)
    return max(1, min(count, 1 + reach // divisor))


def _rare(kernel: Kernel, runner: Runner) -> bool:
    """Does the operation before the thread's `pc`, and says whether the thread goes on."""
    op, a, b, c = runner.code[runner.pc - 1]
    now = runner.since = kernel.now
    if op == FLUSH:
        runner.reason = a
        if runner.open:
            runner.flushing = True
            runner.pc -= 1
        elif runner.landing > now:
            kernel.sleep(runner, runner.landing, runner.landing_row)
        else:
            return True
    elif op == SLEEP:
        runner.reason, until = _IDLE, a if b else now + a
        if until <= now:
            return True
        kernel.sleep(runner, until, -1 if b else runner.cause)
    elif op == UPDATE:
        kernel.values[a] = kernel.values[a] + b if c else b
        kernel.notify(a, runner.cause)
        return True
    elif op == WAIT:
        signal = failing_signal(a, kernel.values)
        if signal is None:
            return True
        kernel.waiting[signal].append(runner)
        runner.reason = b
        runner.pc -= 1
    elif op == UNLESS:
        if failing_signal(a, kernel.values) is not None:
            runner.pc = b
        return True
    else:
        runner.done = True
        if not runner.background:
            kernel.working -= 1
            # Which of several threads that end together ends the run must not depend on skipping.
            if runner.cause >= 0 and (now, runner.number) > kernel.last_ended:
                kernel.last_row, kernel.last_ended = runner.cause, (now, runner.number)
    return False
