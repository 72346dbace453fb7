"""Says who waits for what, when nothing can move."""

from comet_sim.errors import DeadlockError
from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.sim.code import TAKE, WAIT, given_by
from comet_sim.sim.kernel import Kernel
from comet_sim.sim.state import Runner

_LISTED = 24


def deadlock(kernel: Kernel, runners: list[Runner]) -> DeadlockError:
    lines = [
        f"  {r.name} waits for {_wait(kernel, r)}" for r in runners if not (r.done or r.background)
    ]
    if len(lines) > _LISTED:
        lines[_LISTED:] = [f"  and {len(lines) - _LISTED} more"]
    cycle = kernel.now // TICKS_PER_CYCLE
    return DeadlockError("\n".join([f"deadlock at cycle {cycle:,}: nothing can move", *lines]))


def stuck_beside_background(kernel: Kernel, runners: list[Runner]) -> bool:
    """Whether only background traffic moves, none of which gives a signal that the work uses."""
    work = [runner for runner in runners if not runner.background]
    if any(runner.jobs for runner in work) or not all(r.background for r in kernel.ready):
        return False
    ops = [op for runner in work for op in runner.code]
    used = {a for op, a, _, _ in ops if op == TAKE}
    used.update(signal for op, test, _, _ in ops if op == WAIT for signal in test.signals)
    return not any(
        used.intersection(given_by(op)) for r in runners if r.background for op in r.code
    )


def _wait(kernel: Kernel, runner: Runner) -> str:
    op, test, _, what = runner.code[runner.pc]
    if op == WAIT and any(runner in kernel.waiting[signal] for signal in test.signals):
        held = ", ".join(str(kernel.values[signal]) for signal in test.signals[:_LISTED])
        wanted = what or f"signals {list(test.signals)} to be {test.comparison} {test.value}"
        return f"{wanted}; it holds {held}"
    _, signal, _, what = runner.code[runner.pc - 1]
    return str(what or f"signal {signal}")
