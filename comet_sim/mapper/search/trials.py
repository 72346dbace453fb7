"""What a worker does with a candidate: first its bounds, and then, if it survives, a simulation."""

import time
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from random import Random
from typing import NamedTuple, Protocol

from comet_sim.analytic.cost_bounds import Cost, mapping_bound, problem_bound
from comet_sim.analytic.estimate import estimate
from comet_sim.errors import CometSimError, InputError
from comet_sim.machine.build import build_machine
from comet_sim.run.result import Result
from comet_sim.run.simulate import simulate
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job
from comet_sim.verify.check import quick_verdict

# One mapping of a space, in the space's own terms.
Point = Hashable

# From this many operations times compute units, a mapping is `is_large`.
_LARGE = 2500


class SearchSpace(Protocol):
    """A set of mappings to search. It must pickle, since it is sent to the workers."""

    @property
    def hardware(self) -> Hardware: ...

    @property
    def trusted(self) -> bool:
        """Whether its mappings compute the problem by construction."""

    def starts(self, random: Random) -> list[Point]:
        """The points to start from, the most promising first."""

    def listed(self, most: int) -> list[Point] | None:
        """Every point that needs no padding; or None, quickly, if there are over `most`."""

    def neighbours(self, point: Point) -> list[Point]:
        """The points that differ from this one by one small change."""

    def guess_cycles(self, point: Point) -> float:
        """A quick figure to put candidates in order, or 0 where there is none."""

    def job(self, point: Point) -> Job:
        """A job with the point's mapping. Raises `InputError` if it cannot be made."""

    def text(self, point: Point) -> str:
        """The problem and the point's mapping, as a file that `comet-sim run` reads."""

    def summary(self, point: Point) -> str:
        """The point in one line, for tables."""


class Screened(NamedTuple):
    """What is known of a mapping without simulating it."""

    bound: Cost
    # None where COMET's model cannot price the mapping.
    comet: Cost | None


class Outcome(NamedTuple):
    """What simulating a mapping showed, and how long that took."""

    cost: Cost
    # Whether it was checked on numbers, and failed.
    wrong: bool
    seconds: float


class Trial(NamedTuple):
    """A request that a worker simulate one point."""

    space: SearchSpace
    point: Point
    objective: str
    # The costs of verified mappings. A mapping that beats none of them is not worth verifying.
    front: Sequence[Cost]
    # It is given up at this `time.time()`, or after this long.
    deadline: float
    most_seconds: float


class _TooSlowError(Exception):
    pass


def at_most(points: Iterable[Point], most: int) -> list[Point] | None:
    """The points as a list, or None if there are more than `most`."""
    found = list(islice(points, most + 1))
    return found if len(found) <= most else None


def is_large(job: Job) -> bool:
    """Whether work that looks at every instance takes longer than a merged simulation does."""
    hardware = job.hardware
    units = sum(
        hardware.instances(name) for name, each in hardware.levels.items() if each.is_compute
    )
    return units * sum(len(each.problem.operations) for each in job.workloads) >= _LARGE


def screen(task: tuple[SearchSpace, Sequence[Point]]) -> list[Screened | InputError]:
    """Bounds each point, or says why it cannot run. They share one machine and its routes."""
    space, points = task
    machine = build_machine(space.hardware)
    found: list[Screened | InputError] = []
    for point in points:
        try:
            job = space.job(point)
            large = space.trusted and is_large(job)
            bound = (
                problem_bound(job.workloads[0], machine) if large else mapping_bound(job, machine)
            )
            found.append(Screened(bound, _comet_cost(job)))
        except InputError as error:
            found.append(error)
    return found


def found_job(space: SearchSpace, point: Point, objective: str) -> Job:
    return replace(space.job(point), notes=(f"mapping found by a search for {objective}",))


def attempt(trial: Trial) -> tuple[Outcome, Result] | CometSimError | None:
    """Simulates a point. Gives the error if it cannot run, and None if the time ran out."""
    started = time.time()
    deadline = min(trial.deadline, started + trial.most_seconds)

    def watch(*_: float) -> None:
        if time.time() > deadline:
            raise _TooSlowError

    try:
        watch()
        job = found_job(trial.space, trial.point, trial.objective)
        result = simulate(job, progress=watch)
        cost = Cost(result.cycles, result.energy_pj)
        unchecked = trial.space.trusted or any(known.covers(cost) for known in trial.front)
        return Outcome(cost, not (unchecked or quick_verdict(job)), time.time() - started), result
    except _TooSlowError:
        return None
    except CometSimError as error:
        return error


def _comet_cost(job: Job) -> Cost | None:
    try:
        priced = estimate(job)
    except InputError:
        return None
    return Cost(priced.root_cycles, priced.energy_pj)
