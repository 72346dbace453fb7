"""Lays a thread's typed instructions out as flat code with jumps, which is quicker to run.

The code is private to this module and `interpreter.py`. Analyses read the typed instructions.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from comet_sim.machine.model import Machine
from comet_sim.program import instructions as ins
from comet_sim.program.program import Thread
from comet_sim.program.time import ticks
from comet_sim.sim.occupancy import Occupied
from comet_sim.sim.state import COUNTERS_PER_TASK, LoopSpan, StageState, TaskState, ThreadState
from comet_sim.sim.tasks import TransferCosts, compute_task, delay_task, transfer_task
from comet_sim.trace.model import REASONS, Task

# The opcodes, each with its arguments. A depth counts loops from the outermost, which is 0.
TAKE = 0  # signal, reason, the instruction
GIVE = 1  # signals
RUN = 2  # task
OCCUPY = 3  # memory or class of memories, bits
NEXT = 4  # depth, the start of the loop's body, the loop's observer or None
FIRST = 5  # depths, where to go unless all are in their first iteration
JUMP = 6  # where to go
ENTER = 7  # depth, (count, bound), the loop's observer or None
LAST = 8  # as FIRST
FLUSH = 9  # reason
SLEEP = 10  # ticks, whether they count from the start of the run
UPDATE = 11  # signal, value, whether it is added
WAIT = 12  # test, reason, the instruction
UNLESS = 13  # test, where to go unless it holds
REPEAT = 14  # the instruction, the threads of each group
END = 15

_REASON = {name: number for number, name in enumerate((*REASONS, "idle"))}


@dataclass
class Assembler:
    """Assembles the threads of one program, and lists their tasks and loops."""

    machine: Machine
    # As in `Program`.
    stage_numbers: Mapping[tuple[str, int], int]
    # Whether the run follows how full the memories get.
    with_occupancy: bool = True
    tasks: list[Task] = field(default_factory=list)
    spans: list[LoopSpan] = field(default_factory=list)
    # The signals that some test looks at.
    watched: set[int] = field(default_factory=set)
    # The threads that have tasks of each group, as an ordered set.
    groups: dict[str, dict[ThreadState, None]] = field(default_factory=dict)
    # The stages of each group, by number.
    stages: dict[str, dict[int, StageState]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.costs = TransferCosts(self.machine)
        self.occupied = Occupied(len(self.machine.memories))

    def assemble(self, number: int, source: Thread) -> ThreadState:
        thread = ThreadState(number, source.name, source.background, source.body)
        self._body(thread, source.body, ())
        thread.code += [(FLUSH, _REASON["idle"], 0, 0), (END, 0, 0, 0)]
        thread.counters = [0] * (COUNTERS_PER_TASK * len(thread.tasks))
        if any(task.unit >= 0 for task in thread.tasks):
            thread.waits = [0] * len(_REASON)
        return thread

    def _body(self, thread: ThreadState, body: ins.Body, loops: tuple[LoopSpan, ...]) -> None:
        code = thread.code
        for item in body:
            if isinstance(item, ins.Take):
                code += [(TAKE, signal, _REASON[item.reason], item) for signal in item.signals]
            elif isinstance(item, ins.Give):
                code.append((GIVE, item.signals, 0, 0))
            elif isinstance(item, ins.Occupy):
                if self.with_occupancy:
                    code.append((OCCUPY, self.occupied.name(item), item.bits, 0))
            elif isinstance(item, ins.Loop):
                self._loop(thread, item, loops)
            elif isinstance(item, ins.Branch):
                self._branch(thread, item, loops)
            elif isinstance(item, ins.Flush):
                code.append((FLUSH, _REASON[item.reason], 0, 0))
            elif isinstance(item, ins.Update):
                self.watched.add(item.signal)
                code.append((UPDATE, item.signal, item.value, item.add))
            elif isinstance(item, ins.Wait):
                self.watched.update(item.test.signals)
                code.append((WAIT, item.test, _REASON[item.reason], item))
            elif isinstance(item, ins.Repeat):
                code.append((REPEAT, item, self.groups, 0))
            elif isinstance(item, ins.Delay) and (item.absolute or item.label is None):
                code.append((SLEEP, ticks(item.cycles), item.absolute, 0))
            elif isinstance(item, ins.Compute | ins.Transfer | ins.Delay):
                code.append((RUN, self._task(thread, item, loops), 0, 0))
            else:
                ins.unknown_instruction(item, "the simulator")

    def _task(
        self,
        thread: ThreadState,
        item: ins.Compute | ins.Transfer | ins.Delay,
        loops: tuple[LoopSpan, ...],
    ) -> TaskState:
        task = TaskState(
            len(self.tasks), COUNTERS_PER_TASK * len(thread.tasks), len(thread.code), loops
        )
        thread.tasks.append(task)
        for span in loops:
            span.tasks.append(task)
        if isinstance(item, ins.Transfer):
            self.tasks.append(transfer_task(self.costs, thread.number, item, task))
        elif isinstance(item, ins.Delay):
            self.tasks.append(delay_task(thread.number, item, task))
        else:
            self.tasks.append(compute_task(self.machine, thread.number, item, task))
            if item.unit >= 0:
                task.unit, task.stage = item.unit, self._stage(item.label)
            else:
                task.collective = item.label.role == "collective"
        self.groups.setdefault(self.tasks[-1].label.group, {})[thread] = None
        return task

    def _stage(self, label: ins.Label) -> StageState | None:
        if (number := self.stage_numbers.get((label.group, label.node))) is None:
            return None
        stages = self.stages.setdefault(label.group, {})
        return stages.setdefault(number, StageState(stages, number))

    def _loop(self, thread: ThreadState, loop: ins.Loop, loops: tuple[LoopSpan, ...]) -> None:
        if loop.count < 1:
            return
        code, depth = thread.code, len(loops)
        if depth == len(thread.index):
            thread.index.append(0)
            thread.count.append(0)
        ids = tuple([outer.loop.id for outer in loops])
        span = LoopSpan(thread, loop, ids, depth, len(code))
        self.spans.append(span)
        bound: Any = None
        if loop.bound:
            terms = tuple((ids.index(outer), stride) for outer, stride in loop.bound.strides)
            bound = (loop.bound.offset, terms, loop.bound.divisor)
        code.append((ENTER, depth, (loop.count, bound), None))
        self._body(thread, loop.body, (*loops, span))
        if loop.until:
            self.watched.update(loop.until.signals)
            code += [(UNLESS, loop.until, len(code) + 2, 0), (JUMP, len(code) + 3, 0, 0)]
        span.leave = len(code)
        code.append((NEXT, depth, span.enter + 1, None))

    def _branch(self, thread: ThreadState, branch: ins.Branch, loops: tuple[LoopSpan, ...]) -> None:
        code, test = thread.code, branch.test
        at = len(code)
        code.append((JUMP, 0, 0, 0))
        self._body(thread, branch.then, loops)
        otherwise = len(code) + bool(branch.otherwise)
        if branch.otherwise:
            code.append((JUMP, 0, 0, 0))
            self._body(thread, branch.otherwise, loops)
            code[otherwise - 1] = (JUMP, len(code), 0, 0)
        if isinstance(test, ins.Edge):
            ids = [span.loop.id for span in loops]
            depths = tuple(map(ids.index, reversed(test.loops)))
            code[at] = (LAST if test.last else FIRST, depths, otherwise, 0)
        else:
            self.watched.update(test.signals)
            code[at] = (UNLESS, test, otherwise, 0)
