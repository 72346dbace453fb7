"""Says who waits for what, when nothing can move."""

from comet_sim.errors import DeadlockError
from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.sim.code import WAIT
from comet_sim.sim.kernel import Kernel
from comet_sim.sim.state import Runner

_LISTED = 24


def deadlock(kernel: Kernel, runners: list[Runner]) -> DeadlockError:
    lines = [f"  {r.name} waits for {_wait(kernel, r)}" for r in runners if not r.done]
    if len(lines) > _LISTED:
        lines[_LISTED:] = [f"  and {len(lines) - _LISTED} more"]
    cycle = kernel.now // TICKS_PER_CYCLE
    return DeadlockError("\n".join([f"deadlock at cycle {cycle:,}: nothing can move", *lines]))


def _wait(kernel: Kernel, runner: Runner) -> str:
    op, test, _, what = runner.code[runner.pc]
    if op == WAIT and any(runner in kernel.waiting[signal] for signal in test.signals):
        held = ", ".join(str(kernel.values[signal]) for signal in test.signals[:_LISTED])
        wanted = what or f"signals {list(test.signals)} to be {test.comparison} {test.value}"
        return f"{wanted}; it holds {held}"
    _, signal, _, what = runner.code[runner.pc - 1]
    return str(what or f"signal {signal}")
