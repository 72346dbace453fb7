"""Simulates the short list of one stage, and remembers the outcome for all stages of its shape."""

import time
from itertools import count
from math import inf
from typing import NamedTuple

from comet_sim.errors import InputError
from comet_sim.mapper.builder.choice import Factors, Stage
from comet_sim.mapper.builder.group import FusedGroup
from comet_sim.mapper.builder.mapping import written
from comet_sim.mapper.builder.shortlist import Candidate, Shortlist
from comet_sim.mapper.builder.trust import Trust
from comet_sim.run.cost import simulated_cost
from comet_sim.sim.progress import Progress
from comet_sim.spec.job import Job

# The estimate's count of buffer space leaves out gaps between tiles. Where those matter, the list
# is drawn up again with these shares of each buffer.
_SHARES = (1, 0.8, 0.5, 0.25)
# Simulated times this close count as equal, and the earlier on the list is kept.
_TIE = 0.002
# An estimate this close to the simulation counts as exact.
_EXACT = 0.015
# A simulation reports its progress after a fixed count of tasks, about a quarter of a second's
# worth. One is given up if, after the first few reports, it would need more than the most. The
# stage then stays in the running at its estimate, times the margin by which those fall short.
_FIRST_REPORTS, _MOST_REPORTS, _UNCONFIRMED = 3, 12, 1.1


class Budget(NamedTuple):
    """How hard the mapper tries. The builder's is all counts, so its answer never varies."""

    # How many tilings go on from one set of the short list to the next.
    width: int = 4
    # The most simulations of one stage, and the most ways to run one chain or to split the chips.
    simulations: int = 3
    rivals: int = 3
    # Another tiling is simulated only if its estimate promises to gain this share of the whole
    # problem's time. Below 0, some are tried that are expected to lose.
    gain: float = 0.015
    # Once the estimate has proved inexact for a stage, it is taken to be this share too high.
    doubt: float = 0.1
    # A search's `time.time()`, after which every stage gets just the simulation that it must have.
    deadline: float = inf
    # If given, it collects the stages whose simulated times were compared.
    tried: set[object] | None = None
    # If given, stages may be taken at their estimates.
    trust: Trust | None = None


class Timed(NamedTuple):
    """Stages that run in turn, and their simulated cycles. These are infinite if none fits."""

    stages: tuple[Stage, ...]
    cycles: float
    # Whether the estimate was inexact for any tiling that was simulated to find them.
    surprised: bool = False


class TooLongError(Exception):
    pass


def giving_up() -> Progress:
    """Watches a simulation, and raises `TooLongError` if that would take many seconds."""
    reports = count(1)

    def watch(share_done: float, _: float) -> None:
        if next(reports) > max(_FIRST_REPORTS, _MOST_REPORTS * share_done):
            raise TooLongError

    return watch


class StageTrials:
    """What is known of the stages of one shape."""

    def __init__(self, group: FusedGroup, width: int) -> None:
        self.group = group
        self.lists = [Shortlist(group, share, width) for share in _SHARES]
        self._cycles: dict[Stage, float] = {}
        self._too_long: set[Stage] = set()
        # Why the last stage that could not run was refused.
        self.refusal: InputError | None = None

    def best(self, group: FusedGroup, budget: Budget, slack: float, rival: float = inf) -> Timed:
        """The quickest in simulation, in the names of `group`.

        A gain of under `slack` cycles is not worth a simulation, nor is losing to `rival` cycles.
        """
        if budget.trust and self.lists[0].candidates:
            stage, estimated, _ = self.lists[0].candidates[0]
            estimated += group.summary.hardware.launch_cycles
            if budget.trust.covers((group, self.renamed(stage, group)), estimated + slack):
                return Timed((self.renamed(stage, group),), estimated)
            budget.trust.note(estimated, self._simulated(stage, estimated), slack)
        for shortlist in self.lists:
            found = self._quickest(shortlist.candidates, budget, slack, rival)
            if found.cycles < inf or not shortlist.candidates:
                break
        return found._replace(stages=tuple(self.renamed(each, group) for each in found.stages))

    def _quickest(
        self, candidates: list[Candidate], budget: Budget, slack: float, rival: float
    ) -> Timed:
        best, launch = Timed((), inf), self.group.summary.hardware.launch_cycles
        # Simulated over estimated cycles, for each that has run.
        errors: list[float] = []
        for stage, estimated, _ in candidates:
            if errors and (len(errors) >= budget.simulations or time.time() > budget.deadline):
                break
            expected = estimated + launch
            if budget.doubt:
                expected *= 1 - budget.doubt * _inexact(errors)
            elif errors[1:]:
                # What the estimate has missed in two unlike tilings, it is taken to miss in all.
                expected *= max(1, min(errors))
            if not errors or expected < min(best.cycles, rival) - slack:
                cycles = self._simulated(stage, estimated + launch)
                if budget.tried is not None:
                    budget.tried.add((self, stage))
                errors += [cycles / (estimated + launch)] if cycles < inf else []
                best = Timed((stage,), cycles) if cycles < best.cycles * (1 - _TIE) else best
                if stage in self._too_long:
                    break
        return best._replace(surprised=_inexact(errors))

    def _simulated(self, stage: Stage, estimated: float) -> float:
        if stage not in self._cycles:
            machine = self.group.summary.machine
            try:
                job = Job(machine.hardware, (written(self.group.alone, [(self.group, stage)])[1],))
                self._cycles[stage] = simulated_cost(job, machine, giving_up()).cycles
            except InputError as error:
                self._cycles[stage], self.refusal = inf, error
            except TooLongError:
                self._cycles[stage] = estimated * _UNCONFIRMED
                self._too_long.add(stage)
        return self._cycles[stage]

    def renamed(self, stage: Stage, group: FusedGroup) -> Stage:
        """A stage of the first group of this shape, as one of another."""
        names = dict(zip(self.group.dims, group.dims, strict=True))

        def rename(factors: Factors) -> Factors:
            return tuple((names[dim], factor) for dim, factor in factors)

        return stage._replace(
            operations=tuple(operation.name for operation in group.run),
            temporal=tuple(map(rename, stage.temporal)),
            spatial=tuple(map(rename, stage.spatial)),
            tile=rename(stage.tile),
        )


def _inexact(errors: list[float]) -> bool:
    return any(abs(error - 1) > _EXACT for error in errors)


def trials_of(group: FusedGroup, budget: Budget) -> StageTrials:
    """Groups of one shape on one machine share their trials, whichever problem they are in."""
    known, key = group.summary.trials, (group.shape, budget.width)
    if key not in known:
        known[key] = StageTrials(group, budget.width)
    found = known[key]
    assert isinstance(found, StageTrials)
    return found
