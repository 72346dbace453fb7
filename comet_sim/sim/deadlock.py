"""Says who waits for what, when nothing can move."""

from comet_sim.errors import DeadlockError
from comet_sim.program.instructions import Take
from comet_sim.program.signals import signals_awaited, signals_given
from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.sim.interpreter import blocked_on
from comet_sim.sim.scheduler import Scheduler
from comet_sim.sim.state import ThreadState

_LISTED = 24


def deadlock(scheduler: Scheduler, threads: list[ThreadState]) -> DeadlockError:
    lines = [
        f"  {t.name} waits for {_wait(scheduler, t)}"
        for t in threads
        if not (t.done or t.background)
    ]
    if len(lines) > _LISTED:
        lines[_LISTED:] = [f"  and {len(lines) - _LISTED} more"]
    cycle = scheduler.now // TICKS_PER_CYCLE
    return DeadlockError("\n".join([f"deadlock at cycle {cycle:,}: nothing can move", *lines]))


def stuck_beside_background(scheduler: Scheduler, threads: list[ThreadState]) -> bool:
    """Whether only background traffic moves, none of which gives a signal that the work uses."""
    work = [thread for thread in threads if not thread.background]
    if any(thread.executions for thread in work) or not all(t.background for t in scheduler.ready):
        return False
    awaited = {signal for thread in work for signal in signals_awaited(thread.body)}
    return all(awaited.isdisjoint(signals_given(t.body)) for t in threads if t.background)


def _wait(scheduler: Scheduler, thread: ThreadState) -> str:
    """What a blocked thread waits for, in words."""
    blocked = blocked_on(scheduler, thread)
    assert blocked is not None
    instruction, signal = blocked
    if isinstance(instruction, Take):
        return instruction.what or f"signal {signal}"
    test = instruction.test
    held = ", ".join(str(scheduler.values[signal]) for signal in test.signals[:_LISTED])
    wanted = f"signals {list(test.signals)} to be {test.comparison} {test.value}"
    return f"{instruction.what or wanted}; it holds {held}"
