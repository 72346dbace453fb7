"""A thread's nested instructions, laid out as a flat list of operations with jumps."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from comet_sim.machine.model import Machine
from comet_sim.program import instructions as ins
from comet_sim.program.program import Thread
from comet_sim.program.time import ticks
from comet_sim.sim.state import COUNTERS_PER_TASK, Op, Runner, Step
from comet_sim.sim.stations import Unit
from comet_sim.sim.tasks import compute_task, delay_task, transfer_task
from comet_sim.trace.model import REASONS, Task

TAKE = 0  # signal, reason, what
GIVE = 1  # signals
RUN = 2  # step
OCCUPY = 3  # memory, bits
NEXT = 4  # depth, the start of the loop's body, whom to tell if periods are looked for
FIRST = 5  # depths, where to go unless all are in their first iteration
JUMP = 6  # where to go
ENTER = 7  # depth, (count, bound), whom to tell
LAST = 8  # as FIRST
FLUSH = 9  # reason
SLEEP = 10  # ticks, whether they count from the start of the run
UPDATE = 11  # signal, value, whether it is added
WAIT = 12  # test, reason, what
UNLESS = 13  # test, where to go unless it holds
END = 14

_REASON = {name: number for number, name in enumerate((*REASONS, "idle"))}


def given_by(op: Op) -> tuple[int, ...]:
    signals: tuple[int, ...] = op[1] if op[0] == GIVE else op[1].signals if op[0] == RUN else ()
    return signals


@dataclass(eq=False)
class Seat:
    """One thread's part in a loop: its code from the ENTER at `enter` to the NEXT at `leave`."""

    runner: Runner
    loop: int
    depth: int
    enter: int
    leave: int = 0


@dataclass
class Assembler:
    machine: Machine
    unit: Callable[[int], Unit]
    tasks: list[Task] = field(default_factory=list)
    seats: list[Seat] = field(default_factory=list)
    # The signals that some test looks at.
    watched: set[int] = field(default_factory=set)

    def runner(self, number: int, thread: Thread) -> Runner:
        runner = Runner(number, thread.name, thread.background)
        self._body(runner, thread.body, ())
        runner.code += [(FLUSH, _REASON["idle"], 0, 0), (END, 0, 0, 0)]
        runner.counters = [0] * (COUNTERS_PER_TASK * len(runner.steps))
        if any(step.unit for step in runner.steps):
            runner.waits = [0] * len(_REASON)
        return runner

    def _body(self, runner: Runner, body: ins.Body, loops: tuple[int, ...]) -> None:
        code = runner.code
        for item in body:
            if isinstance(item, ins.Take):
                code += [(TAKE, signal, _REASON[item.reason], item.what) for signal in item.signals]
            elif isinstance(item, ins.Give):
                code.append((GIVE, item.signals, 0, 0))
            elif isinstance(item, ins.Occupy):
                code.append((OCCUPY, item.memory, item.bits, 0))
            elif isinstance(item, ins.Loop):
                self._loop(runner, item, loops)
            elif isinstance(item, ins.Branch):
                self._branch(runner, item, loops)
            elif isinstance(item, ins.Flush):
                code.append((FLUSH, _REASON[item.reason], 0, 0))
            elif isinstance(item, ins.Update):
                self.watched.add(item.signal)
                code.append((UPDATE, item.signal, item.value, item.add))
            elif isinstance(item, ins.Wait):
                self.watched.update(item.test.signals)
                code.append((WAIT, item.test, _REASON[item.reason], item.what))
            elif isinstance(item, ins.Delay) and (item.absolute or item.label is None):
                code.append((SLEEP, ticks(item.cycles), item.absolute, 0))
            else:
                code.append((RUN, self._step(runner, item), 0, 0))

    def _step(self, runner: Runner, item: ins.Compute | ins.Transfer | ins.Delay) -> Step:
        step = Step(len(self.tasks), COUNTERS_PER_TASK * len(runner.steps), 0, pc=len(runner.code))
        runner.steps.append(step)
        if isinstance(item, ins.Transfer):
            self.tasks.append(transfer_task(self.machine, runner.number, item, step))
        elif isinstance(item, ins.Delay):
            self.tasks.append(delay_task(runner.number, item, step))
        else:
            self.tasks.append(compute_task(self.machine, runner.number, item, step))
            if item.unit >= 0:
                step.unit = self.unit(item.unit)
                step.unit.threads.add(runner.number)
            else:
                step.collective = item.label.role == "collective"
        return step

    def _loop(self, runner: Runner, loop: ins.Loop, loops: tuple[int, ...]) -> None:
        if loop.count < 1:
            return
        code, depth = runner.code, len(loops)
        if depth == len(runner.index):
            runner.index.append(0)
            runner.count.append(0)
        seat = Seat(runner, loop.id, depth, len(code))
        self.seats.append(seat)
        bound: Any = None
        if loop.bound:
            terms = tuple((loops.index(outer), stride) for outer, stride in loop.bound.strides)
            bound = (loop.bound.offset, terms, loop.bound.divisor)
        code.append((ENTER, depth, (loop.count, bound), None))
        self._body(runner, loop.body, (*loops, loop.id))
        if loop.until:
            self.watched.update(loop.until.signals)
            code += [(UNLESS, loop.until, len(code) + 2, 0), (JUMP, len(code) + 3, 0, 0)]
        seat.leave = len(code)
        code.append((NEXT, depth, seat.enter + 1, None))

    def _branch(self, runner: Runner, branch: ins.Branch, loops: tuple[int, ...]) -> None:
        code, test = runner.code, branch.test
        at = len(code)
        code.append((JUMP, 0, 0, 0))
        self._body(runner, branch.then, loops)
        otherwise = len(code) + bool(branch.otherwise)
        if branch.otherwise:
            code.append((JUMP, 0, 0, 0))
            self._body(runner, branch.otherwise, loops)
            code[otherwise - 1] = (JUMP, len(code), 0, 0)
        if isinstance(test, ins.Edge):
            depths = tuple(map(loops.index, reversed(test.loops)))
            code[at] = (LAST if test.last else FIRST, depths, otherwise, 0)
        else:
            self.watched.update(test.signals)
            code[at] = (UNLESS, test, otherwise, 0)
