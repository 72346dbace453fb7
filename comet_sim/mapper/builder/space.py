"""All the mappings that the builder can write for one problem on one machine."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from math import inf
from typing import Any, NamedTuple

from comet_sim.errors import InputError
from comet_sim.formats.builder_settings import Settings
from comet_sim.machine.build import build_machine
from comet_sim.mapper.builder.chips import Sharding, shardings
from comet_sim.mapper.builder.choice import Choice, Stage
from comet_sim.mapper.builder.cost import estimate
from comet_sim.mapper.builder.cuts import Cutter
from comet_sim.mapper.builder.fusion import Run, chains, in_order
from comet_sim.mapper.builder.group import Fixed, FusedGroup
from comet_sim.mapper.builder.hardware_summary import summary_of
from comet_sim.mapper.builder.mapping import written
from comet_sim.mapper.builder.text import problem_dict
from comet_sim.mapper.builder.tilings import Tilings
from comet_sim.mapper.builder.trials import Budget, TooLongError, giving_up
from comet_sim.mapper.builder.trust import Trust
from comet_sim.mapper.keeping import with_kept
from comet_sim.run.simulate import Rehearsal, rehearse, without_collection
from comet_sim.spec.collective import AUTO
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job, Workload
from comet_sim.spec.problem import Problem

# Another split is simulated only if its rough estimate is under this multiple of the best time.
_NEAR = 1.05
# A split's estimate is not finished once it is over this multiple of the best estimate.
_IN_REACH = 1.2
# Keeping tensors on the chip saves energy, so it may take this multiple of the time.
_KEEPING_MAY_COST = 1.01
_TOY_POINTS = 2**20


class Best(NamedTuple):
    choice: Choice
    # The sum of its stages' times, each simulated alone or taken on trust.
    cycles: float


class Space:
    def __init__(
        self,
        hardware: Hardware,
        problem: Problem,
        settings: Settings | None = None,
        fixed: Fixed | None = None,
    ) -> None:
        self.hardware = hardware
        self.problem = in_order(problem)
        self.settings = settings or Settings()
        self.fixed = fixed or {}
        self.summary = summary_of(hardware)
        # Held here, since it keeps the runs of `rehearse`.
        self._machine = build_machine(hardware)
        self.shardings = shardings(self.problem, hardware.chips, self.settings)
        self._groups: dict[tuple[str, tuple[str, ...], str], FusedGroup] = {}
        self._written = lru_cache(maxsize=4)(self._write)

    def group(self, sharding: Sharding, stage: Stage) -> FusedGroup:
        run = tuple(self.problem.operations[name] for name in stage.operations)
        return self._group(sharding, run, stage.dataflow)

    def stages(self, choice: Choice) -> list[tuple[FusedGroup, Stage]]:
        return [(self.group(choice.sharding, stage), stage) for stage in choice.stages]

    def _group(self, sharding: Sharding, run: Run, dataflow: str) -> FusedGroup:
        key = repr(sharding), tuple(operation.name for operation in run), dataflow
        if key not in self._groups:
            setting = self.summary, self.problem, self.settings, sharding
            self._groups[key] = FusedGroup(*setting, run, dataflow, self.fixed)
        return self._groups[key]

    def cutter(self, sharding: Sharding, budget: Budget | None = None) -> Cutter:
        runs = chains(self.summary, self.problem, sharding)
        return Cutter(runs, partial(self._group, sharding), budget or Budget())

    def dataflows(self) -> list[str]:
        """Those that apply to the problem."""
        return self.cutter(self.shardings[0]).dataflows()

    def _usual_budget(self) -> Budget:
        """A problem of one chain can afford a wider list, and a toy does not repay one."""
        if sum(map(self.problem.points, self.problem.operations.values())) < _TOY_POINTS:
            return Budget(width=1, simulations=2, rivals=2, doubt=0)
        return Budget() if self.cutter(self.shardings[0]).chains[1:] else Budget(width=6, rivals=5)

    @without_collection()
    def best(self, dataflow: str, budget: Budget | None = None) -> Best:
        """The quickest mapping that the budget finds, over all the splits across chips."""
        budget = budget or self._usual_budget()
        cutters = [self.cutter(sharding, budget) for sharding in self.shardings]
        able = [i for i, c in enumerate(cutters) if dataflow in (AUTO, "fused", *c.dataflows())]
        if not able:
            remedy = f"Its dataflows are: {', '.join((AUTO, *self.dataflows()))}."
            cause = f"the dataflow {dataflow} does not apply to this problem"
            raise InputError(cause, remedy=remedy)
        rough: dict[int, float] = {}
        for index in sorted(able, key=lambda index: cutters[index].bound):
            if cutters[index].bound < (least := min(rough.values(), default=inf)):
                rough[index] = cutters[index].rough_cycles(dataflow, _IN_REACH * least)
        first, *others = sorted(rough, key=rough.__getitem__)[: budget.rivals]
        stages, cycles, _ = cutters[first].choose(dataflow)
        best = Best(Choice(stages, self.shardings[first]), cycles)
        for index in others:
            if (
                rough[index] < _NEAR * best.cycles
                and cutters[index].bound < (1 - budget.gain) * best.cycles
            ):
                with suppress(InputError):
                    stages, cycles, _ = cutters[index].choose(dataflow)
                    if cycles < best.cycles:
                        best = Best(Choice(stages, self.shardings[index]), cycles)
        return best

    def best_as_a_whole(self, dataflow: str) -> Best:
        """As `best`, for a problem that is all of a job, whose run can stand in for some trials."""
        budget, trust = self._usual_budget(), Trust()
        if not self.cutter(self.shardings[0]).chains[1:]:
            return self.best(dataflow)
        best = self.best(dataflow, budget._replace(trust=trust))
        cycles: Sequence[float] = ()
        if trust.granted:
            with suppress(InputError, TooLongError):
                cycles = self._rehearsed(best.choice).stage_cycles
        if trust.upheld(self.stages(best.choice), cycles):
            return best
        return self.best(dataflow, budget._replace(trust=trust))

    def _rehearsed(self, choice: Choice) -> Rehearsal:
        return rehearse(Job(self.hardware, (self.workload(choice),)), giving_up())

    def with_keeping_tried(self, choice: Choice, cycles: float) -> Choice:
        """The choice, without tensors kept on the chip if the whole run is then quicker.

        Kept tensors spare the root memory but load the links. `cycles` is the sum of the stages'
        times, each alone and so with nothing kept.
        """
        if not self.workload(choice).mapping.keep:
            return choice
        with suppress(TooLongError):
            kept, plain = self._rehearsed(choice).cycles, replace(choice, keeps=False)
            limit = kept / _KEEPING_MAY_COST
            if cycles < limit and self._rehearsed(plain).cycles < limit:
                return plain
        return choice

    def estimated_cycles(self, choice: Choice) -> float:
        """Infinite where the tiles do not fit."""
        stages = (estimate(Tilings.of(group, [stage])) for group, stage in self.stages(choice))
        return float(sum(each.cycles[0] + self.hardware.launch_cycles for each in stages))

    def workload(self, choice: Choice) -> Workload:
        return self._written(choice)[1]

    def document(self, choice: Choice) -> dict[str, Any]:
        mapping, workload = self._written(choice)
        return {"format": 1, "problem": problem_dict(workload.problem), "mapping": mapping}

    def _write(self, choice: Choice) -> tuple[dict[str, Any], Workload]:
        mapping, workload = written(self.problem, self.stages(choice))
        if choice.keeps and choice.stages[1:] and self.settings.dataflow != "unfused":
            workload = with_kept(self.hardware, workload)
        keep = list(workload.mapping.keep)
        return {"keep": keep, **mapping} if keep else mapping, workload
