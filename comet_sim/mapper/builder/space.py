"""All the mappings that the builder can write for one problem on one machine."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import permutations, product
from math import inf
from typing import Any

from comet_sim.errors import InputError
from comet_sim.formats.builder_settings import Settings
from comet_sim.formats.constants import Constants
from comet_sim.formats.mapping.tree import read_mapping
from comet_sim.formats.yamlfile import from_data
from comet_sim.mapper.builder import descent
from comet_sim.mapper.builder.chips import shard
from comet_sim.mapper.builder.choice import Choice, Stage
from comet_sim.mapper.builder.cost import cost
from comet_sim.mapper.builder.fusion import Run, chains, in_order
from comet_sim.mapper.builder.group import Fixed, FusedGroup
from comet_sim.mapper.builder.hardware_summary import HardwareSummary
from comet_sim.mapper.builder.heuristic import Heuristic
from comet_sim.mapper.builder.mapping import mapping_of
from comet_sim.mapper.builder.text import problem_dict
from comet_sim.mapper.builder.traffic import traffic
from comet_sim.plan.build import plan
from comet_sim.plan.fit import check_fit
from comet_sim.plan.layouts import layouts
from comet_sim.plan.tree import tile_tree
from comet_sim.spec.collective import AUTO
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Workload
from comet_sim.spec.problem import Problem

# Those that suit every collective that the builder writes, on any network.
_ALGORITHMS = (AUTO, "direct", "ring", "tree")
# The builder's count of buffer space leaves out gaps between tiles. Where those matter, it tries
# again with these shares of each buffer.
_SHARES = (1, 0.8, 0.5, 0.25)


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
        self.summary = HardwareSummary(hardware)
        self.sharding = shard(self.problem, hardware.chips, self.settings.parallel)
        self.chains = chains(self.summary, self.problem, self.sharding)
        self._groups: dict[tuple[tuple[str, ...], str], FusedGroup] = {}
        self._written = lru_cache(maxsize=4)(self._write)
        self._heuristics = [Heuristic(self.chains, self._group, share) for share in _SHARES]

    def group(self, stage: Stage) -> FusedGroup:
        run = tuple(self.problem.operations[name] for name in stage.operations)
        return self._group(run, stage.dataflow)

    def _group(self, run: Run, dataflow: str) -> FusedGroup:
        key = tuple(operation.name for operation in run), dataflow
        if key not in self._groups:
            setting = self.summary, self.problem, self.settings, self.sharding
            self._groups[key] = FusedGroup(*setting, run, dataflow, self.fixed)
        return self._groups[key]

    def dataflows(self) -> list[str]:
        """Those that apply to the problem."""
        return self._heuristics[0].dataflows()

    def best(self, dataflow: str) -> tuple[Choice, Workload]:
        """The heuristic's answer, checked against the simulator's own reading of it."""
        for heuristic in self._heuristics:
            choice = heuristic.choose(dataflow)
            workload = self.workload(choice)
            try:
                plan(self.hardware, workload)
                break
            except InputError:
                if heuristic is self._heuristics[-1]:
                    raise
        return choice, workload

    def cycles(self, choice: Choice) -> float:
        """A quick estimate; infinite where the tiles do not fit."""
        return sum(map(self._cycles, choice.stages))

    def _cycles(self, stage: Stage) -> float:
        found = cost(self.group(stage), stage)
        return found.cycles if found.fullness <= 1 else inf

    def neighbours(self, choice: Choice) -> list[Choice]:
        """Those that fit, and differ in one step of one stage."""
        found = []
        for index, stage in enumerate(choice.stages):
            group = self.group(stage)
            others = [descent.stepped(group, stage, step) for step in descent.changes(group)]
            others += [*descent.rearranged(group, stage), *self._algorithms(stage)]
            found += [
                Choice((*choice.stages[:index], other, *choice.stages[index + 1 :]))
                for other in dict.fromkeys(others)
                if other and other != stage and self._cycles(other) < inf
            ]
        return found

    def _algorithms(self, stage: Stage) -> list[Stage]:
        if self.settings.algorithm == AUTO and traffic(self.group(stage), stage).exchanges:
            return [stage._replace(algorithm=name) for name in _ALGORITHMS]
        return [stage]

    def choices(self) -> Iterator[Choice]:
        """Every choice that fits and needs no padding of its own."""
        return map(Choice, self._completions([], self.chains))

    def _completions(
        self, cut: list[tuple[Run, str]], rest: Sequence[Run]
    ) -> Iterator[tuple[Stage, ...]]:
        if cut:
            tilings = self._tilings(self._group(*cut[0]))
            yield from ((s, *tail) for s in tilings for tail in self._completions(cut[1:], rest))
        elif rest:
            for option in self._heuristics[0].cuts(rest[0], self.settings.dataflow):
                yield from self._completions(option, rest[1:])
        else:
            yield ()

    def _tilings(self, group: FusedGroup) -> Iterator[Stage]:
        for factored in descent.factorings(group):
            bindings = ("pipeline", "sequential") if group.operations[1:] else ("pipeline",)
            orders = product(*map(permutations, factored.temporal))
            turns = (descent.orientations(group, *each) for each in enumerate(factored.spatial))
            for temporal, spatial, binding in product(orders, product(*turns), bindings):
                stage = factored._replace(temporal=temporal, spatial=spatial, binding=binding)
                if self._cycles(stage) < inf:
                    yield from self._algorithms(stage)

    def workload(self, choice: Choice) -> Workload:
        return self._written(choice)[1]

    def document(self, choice: Choice) -> dict[str, Any]:
        mapping, workload = self._written(choice)
        return {"format": 1, "problem": problem_dict(workload.problem), "mapping": mapping}

    def _write(self, choice: Choice) -> tuple[dict[str, Any], Workload]:
        stages = [(self.group(stage), stage) for stage in choice.stages]
        operations = {op.name: op for group, _ in stages for op in group.operations}
        problem, mapping = replace(self.problem, operations=operations), mapping_of(stages)
        value = from_data(mapping, "the built mapping")
        root = read_mapping(value, self.hardware, problem, Constants({}), [])
        workload = Workload(problem, root)
        tree = tile_tree(self.hardware, problem, root)
        cut = layouts(self.hardware, workload, tree)
        try:
            check_fit(self.hardware, tree, cut)
        except InputError:
            # COMET's check counts a tile once for each operation that uses it.
            return {"fit": "live", **mapping}, Workload(problem, replace(root, fit_live=True))
        return mapping, workload
