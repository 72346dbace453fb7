"""Searches a space of mappings, and gathers the best one and what is known about it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

from comet_sim.analytic.cost_bounds import Cost, problem_bound
from comet_sim.analytic.estimate import estimate
from comet_sim.errors import InputError
from comet_sim.machine.build import build_machine
from comet_sim.mapper.search.climb import Climb, Progress
from comet_sim.mapper.search.goal import Goal
from comet_sim.mapper.search.result import SearchResult
from comet_sim.mapper.search.trials import Point, SearchSpace, found_job, is_large
from comet_sim.run.pool import ClusterLostError, Pool
from comet_sim.spec.job import Job
from comet_sim.verify.check import quick_verdict, structure_verdict
from comet_sim.views import readable

DEFAULT_SECONDS = 40
# Checking a large mapping of the builder's on values takes about this long, so a budget has to
# set it aside. A budget of under three times as much does without.
_VERIFY_SECONDS = 10


@dataclass(frozen=True)
class Options:
    """The objective, caps, seed and time budget of a search."""

    objective: str = "latency"
    max_energy_pj: float | None = None
    max_power_mw: float | None = None
    seed: int = 0
    seconds: float = DEFAULT_SECONDS

    def __post_init__(self) -> None:
        self.goal(1)
        if not 0 < self.seconds < math.inf:
            raise InputError(f"the time budget must be above 0 seconds, but is {self.seconds}")

    def goal(self, frequency_ghz: float) -> Goal:
        return Goal(self.objective.lower(), frequency_ghz, self.max_energy_pj, self.max_power_mw)


class Prepared(NamedTuple):
    """A space that is ready to be searched, with the warnings from making it."""

    space: SearchSpace
    warnings: list[str]
    # The dataflows whose starts there was no time to build.
    skipped: tuple[str, ...] = ()
    # How many mappings of single stages were simulated to find the starts.
    stage_trials: int = 0


def search_space(
    prepared: Prepared,
    options: Options,
    pool: Pool,
    started: float,
    progress: Progress | None = None,
) -> SearchResult:
    """Finds the best mapping. The time budget counts from `started`, a `time.time()`."""
    space, goal = prepared.space, options.goal(prepared.space.hardware.frequency_ghz)
    starts = space.starts(random := Random(options.seed))
    large = space.trusted and is_large(space.job(starts[0]))
    on_values = not large or options.seconds >= 3 * _VERIFY_SECONDS
    seconds = options.seconds - _VERIFY_SECONDS * (large and on_values)
    climb = Climb(space, goal, pool, random, started, seconds, progress)
    warnings = list(prepared.warnings)
    try:
        stopped = climb.run(starts)
        climb.simulate_comet_pick()
    except ClusterLostError as error:
        if not climb.outcomes:
            raise
        stopped = "disconnected"
        warnings.append(f"{error.cause}, so this is only the best mapping found until then")
    if prepared.skipped and stopped != "exhausted":
        stopped = "time" if stopped == "converged" else stopped
        warnings.append(f"there was no time to try these dataflows: {', '.join(prepared.skipped)}")
    _refuse_if_empty(climb, stopped)
    best = climb.ranked()[0]
    job = found_job(space, best, goal.objective)
    result, verdict = climb.runs[best], quick_verdict(job) if on_values else structure_verdict(job)
    warnings += _warnings(climb, stopped, job)
    if not verdict:
        which = "the best mapping fails" if space.trusted else "every mapping simulated fails"
        warnings.append(f"{which} `verify`: {verdict.finding} {verdict.cause}")
    figures = _figures(climb, stopped, _space_bound(climb, stopped, starts))
    for key in ("candidates", "simulated"):
        figures[key] += prepared.stage_trials
    figures |= {"seed": options.seed, "warnings": list(dict.fromkeys(result.warnings + warnings))}
    return SearchResult(result, job, verdict, figures, space, best)


def _refuse_if_empty(climb: Climb, stopped: str) -> None:
    """Refuses a search that has nothing to show, naming the limit that binds."""
    if not climb.outcomes:
        error = next(iter(climb.refused.values()))
        if not isinstance(error, InputError):
            raise error
        cause = f"none of the {len(climb.refused):,} mappings tried can run; in the first, "
        raise InputError(cause + error.cause, error.place, error.remedy)
    goal, (best, wrong, _) = climb.goal, climb.outcomes[climb.ranked()[0]]
    if not goal.excess(best):
        return
    costs = [outcome.cost for outcome in climb.outcomes.values() if outcome.wrong == wrong]
    nothing = "no mapping" if stopped == "exhausted" else "no mapping found"
    within = [cost for cost in costs if cost.energy_pj <= (goal.max_energy_pj or math.inf)]
    if goal.max_energy_pj and not within:
        least = min(cost.energy_pj for cost in costs)
        cause = f"{nothing} meets the cap on energy of {readable.energy(goal.max_energy_pj)}"
        raise InputError(
            cause, remedy=f"The least found is {math.ceil(least):,} pJ. Raise the cap."
        )
    cause = f"{nothing} meets the cap on power of {readable.power(goal.max_power_mw or 0)}"
    cause += ", together with that on energy" if len(within) < len(costs) else ""
    least = min(map(goal.power_mw, within))
    raise InputError(cause, remedy=f"The least found is {least:,.6g} mW. Raise the cap.")


def _warnings(climb: Climb, stopped: str, best: Job) -> list[str]:
    found = []
    if stopped == "time":
        found.append("the time budget ended the search, so a longer one may find better")
    elif climb.abandoned:
        found.append(f"mappings given up as too slow to simulate: {len(climb.abandoned)}")
    if climb.comet_pick() in climb.abandoned:
        found.append("there was no time to simulate COMET's pick")
    if climb.comet_pick() is None:
        try:
            estimate(best)
        except InputError as error:
            found.append(f"COMET's model could price no candidate; in the best, {error.cause}")
    return found


def _space_bound(climb: Climb, stopped: str, starts: Sequence[Point]) -> Cost:
    """A cost that no mapping in the space can beat.

    It is the least bound of any mapping, if all were screened. Otherwise it is the least bound of
    the problem, in each form that the dataflows give it.
    """
    machine = build_machine(climb.space.hardware)
    points = [p for p in starts if p in climb.screened] if climb.space.trusted else []
    jobs = map(climb.space.job, points or climb.ranked()[:1])
    bounds = [problem_bound(job.workloads[0], machine) for job in jobs]
    if stopped == "exhausted":
        bounds = [found.bound for found in climb.screened.values()]
    return Cost(*map(min, zip(*bounds, strict=True)))


def _figures(climb: Climb, stopped: str, bound: Cost) -> dict[str, Any]:
    goal, best = climb.goal, climb.ranked()[0]

    def described(point: Point) -> dict[str, Any]:
        cost = climb.outcomes[point].cost
        return {
            **cost._asdict(),
            "power_mw": goal.power_mw(cost),
            "mapping": climb.space.summary(point),
        }

    score = goal.score(climb.outcomes[best].cost)
    comet, pick = None, climb.comet_pick()
    if pick in climb.outcomes and (estimated := climb.screened[pick].comet):
        comet = described(pick) | {
            "estimated_cycles": estimated.cycles,
            "estimated_energy_pj": estimated.energy_pj,
            "over_best": goal.score(climb.outcomes[pick].cost) / (score or 1),
            "within_caps": not goal.excess(climb.outcomes[pick].cost),
        }
    return {
        "objective": goal.objective,
        "max_energy_pj": goal.max_energy_pj,
        "max_power_mw": goal.max_power_mw,
        "chosen": described(best),
        "lower_bound_cycles": bound.cycles,
        "lower_bound_energy_pj": bound.energy_pj,
        "over_bound": score / goal.score(bound) if goal.score(bound) else None,
        "candidates": len({*climb.screened, *climb.refused}),
        "simulated": len(climb.outcomes),
        "refused": len(climb.refused),
        "wrong": sum(outcome.wrong for outcome in climb.outcomes.values()),
        "stopped": stopped,
        "front": [described(point) for point in climb.front()],
        "points": [list(outcome.cost) for outcome in climb.outcomes.values()],
        "comet_pick": comet,
    }
