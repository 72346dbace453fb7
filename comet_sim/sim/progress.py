"""How far a run has got."""

from comet_sim.sim.code import ENTER, NEXT, RUN
from comet_sim.sim.state import Runner

_SAMPLED_THREADS = 64


def fraction_done(runners: list[Runner]) -> float:
    """By the tasks that lie behind some of the threads, with both sides of each branch counted."""
    working = [runner for runner in runners if not runner.background]
    counts = [_tasks(runner) for runner in working[:: 1 + len(working) // _SAMPLED_THREADS]]
    return sum(done for done, _ in counts) / max(1, sum(total for _, total in counts))


def _tasks(runner: Runner) -> tuple[int, int]:
    """Those done, and all."""
    # For each loop that is open in the listing: [done, all, its count, where it is entered].
    loops = [[0, 0, 1, -1]]
    for pc, (op, depth, argument, _) in enumerate(runner.code):
        if op == RUN:
            loops[-1][0] += pc < runner.pc
            loops[-1][1] += 1
        elif op == ENTER:
            loops.append([0, 0, argument[0], pc])
        elif op == NEXT:
            done, each, count, enter = loops.pop()
            if enter < runner.pc:
                loops[-1][0] += (
                    count * each if pc < runner.pc else runner.index[depth] * each + done
                )
            loops[-1][1] += count * each
    return loops[0][0], loops[0][1]
