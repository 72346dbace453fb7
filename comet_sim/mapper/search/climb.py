"""The order in which a search tries mappings.

A small space is gone through whole. In a large one, each round looks at the neighbours of the best
mappings so far. Rounds have a fixed size, so the result does not depend on the number of workers.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from random import Random

from comet_sim.analytic.cost_bounds import Cost
from comet_sim.errors import CometSimError, InputError
from comet_sim.mapper.search.goal import Goal, front_of
from comet_sim.mapper.search.trials import (
    Outcome,
    Point,
    Screened,
    SearchSpace,
    Trial,
    attempt,
    screen,
)
from comet_sim.run.pool import Lost, Pool
from comet_sim.run.result import Result

# A space of at most this many mappings is enumerated.
ENUMERABLE = 1000
# How many points a round simulates for the objective, and how many more for the Pareto front.
_FOR_GOAL, _FOR_FRONT = 6, 2
# How many of a parent's neighbours are tried: the best by `guess_cycles`, and random ones.
_LIKELY, _RANDOM = 6, 2
_LINEAGES = 3
_CHUNK = 6
# A smaller gain does not count as progress.
_GAIN = 0.002

# Called with the number of mappings simulated and the best cost so far.
Progress = Callable[[int, Cost | None], None]


class Climb:
    """The state of one search.

    A point is one mapping. It is first screened, which gives a lower bound on its cost, and is
    simulated only if it may be the best or improve the Pareto front. The points that descend from
    one starting point are a lineage.
    """

    def __init__(
        self,
        space: SearchSpace,
        goal: Goal,
        pool: Pool,
        random: Random,
        started: float,
        seconds: float,
        progress: Progress | None,
    ) -> None:
        self.space, self.goal, self.pool, self.progress = space, goal, pool, progress
        self.random = random
        self.started, self.seconds = started, seconds
        self.screened: dict[Point, Screened] = {}
        self.outcomes: dict[Point, Outcome] = {}
        # The whole run of the best one. The others' are dropped, for their size.
        self.runs: dict[Point, Result] = {}
        # Those that cannot run, with the reason, and those that were given up as too slow.
        self.refused: dict[Point, CometSimError] = {}
        self.abandoned: set[Point] = set()
        # What each screened point is expected to cost, until it is simulated.
        self.expected: dict[Point, Cost] = {}
        # The start that each point was reached from.
        self.lineage: dict[Point, Point] = {}
        self.unseen: dict[Point, list[Point]] = {}

    def run(self, starts: Sequence[Point]) -> str:
        """Searches from `starts`. Returns why it stopped: "exhausted", "converged" or "time"."""
        self._screen(dict.fromkeys(starts))
        firsts = list(self.expected) if self.space.trusted else self._likeliest(_FOR_GOAL)
        self._simulate(firsts)
        listed = self.space.listed(ENUMERABLE)
        if listed:
            self._screen(dict.fromkeys(listed))
            self._drain()
            left = self.abandoned or self._batch() or not all(map(self._seen, listed))
            if not left and self._closed({*listed, *starts}):
                return "exhausted"
        return "converged" if self._ascend() else "time"

    def _closed(self, points: set[Point]) -> bool:
        """Whether all neighbours of the points are among them. One that pads a size is not."""
        return all(points.issuperset(self.space.neighbours(point)) for point in points)

    def _drain(self) -> None:
        """Simulates screened points until none is promising, or the time is up."""
        while self._time_left() and (batch := self._batch()):
            self._simulate(batch)

    def _ascend(self) -> bool:
        """Climbs in rounds. True if it stopped for lack of gains, and False for lack of time."""
        # A longer budget asks for a more patient search.
        patience, stale = max(3, self.seconds / 8), 0
        while stale < patience and self._time_left():
            before = self._best_rank()
            parents = dict.fromkeys(self._parents())
            self._screen({p: parent for parent in parents for p in self._some_neighbours(parent)})
            self._simulate(self._batch())
            gained = self._best_rank() < tuple(figure * (1 - _GAIN) for figure in before)
            stale = 0 if gained else stale + 1
        return stale >= patience

    def ranked(self) -> list[Point]:
        """The simulated points, best first. One that fails `verify` comes after all others."""
        return sorted(self.outcomes, key=self._rank)

    def front(self) -> list[Point]:
        """The Pareto front of the simulated points that meet the caps.

        Points that fail `verify` are left out, unless all of them do.
        """
        wrong = all(outcome.wrong for outcome in self.outcomes.values())
        points = {
            outcome.cost: point
            for point, outcome in reversed(self.outcomes.items())
            if outcome.wrong == wrong and not self.goal.excess(outcome.cost)
        }
        return [points[cost] for cost in front_of(points)]

    def comet_pick(self) -> Point | None:
        """The candidate that COMET's model ranks first."""
        priced = {point: found.comet for point, found in self.screened.items() if found.comet}
        return min(priced, key=lambda point: self.goal.rank(priced[point]), default=None)

    def simulate_comet_pick(self) -> None:
        pick = self.comet_pick()
        if pick in self.expected or pick in self.abandoned:
            self._simulate([pick], self.started + self.seconds)

    def _rank(self, point: Point) -> tuple[float, ...]:
        outcome = self.outcomes[point]
        return (outcome.wrong, *self.goal.rank(outcome.cost))

    def _best_rank(self) -> tuple[float, ...]:
        return min(map(self._rank, self.outcomes), default=(math.inf,))[:3]

    def _deadline(self) -> float:
        """The `time.time()` at which to stop, early enough to simulate COMET's pick."""
        reserve = self.outcomes[self.ranked()[0]].seconds if self.outcomes else 0
        return self.started + 0.9 * self.seconds - reserve

    def _time_left(self) -> bool:
        return not self.outcomes or time.time() < self._deadline()

    def _parents(self) -> list[Point]:
        """The points whose neighbours the next round tries.

        They are the best two, the best of each leading lineage, one drawn from the front, and
        COMET's pick.
        """
        ranked = self.ranked() or list(self.refused)
        fertile = [point for point in ranked if self.unseen.get(point, True)]
        parents = list(dict.fromkeys(fertile[:2] + self._leaders(fertile)))
        parents.append(self.random.choice(self.front() or ranked))
        favourite = self.comet_pick()
        return parents if favourite is None else [*parents, favourite]

    def _leaders(self, points: list[Point]) -> list[Point]:
        """The first point of each of the first few lineages, since one behind may overtake."""
        leaders: dict[Point, Point] = {}
        for point in points:
            leaders.setdefault(self.lineage.get(point, point), point)
        return list(leaders.values())[:_LINEAGES]

    def _some_neighbours(self, parent: Point) -> list[Point]:
        if parent not in self.unseen:
            found = self.space.neighbours(parent)
            self.random.shuffle(found)
            self.unseen[parent] = sorted(found, key=self.space.guess_cycles)
        left = [point for point in self.unseen[parent] if not self._seen(point)]
        rest = left[_LIKELY:]
        self.unseen[parent] = rest
        chosen = left[:_LIKELY] + self.random.sample(rest, min(_RANDOM, len(rest)))
        # Neighbours of a neighbour may escape a local minimum that no single step does.
        beyond = self.space.neighbours(self.random.choice(chosen)) if chosen else []
        self.random.shuffle(beyond)
        return chosen + sorted(beyond, key=self.space.guess_cycles)[:_RANDOM]

    def _seen(self, point: Point) -> bool:
        return point in self.screened or point in self.refused

    def _screen(self, parents: Mapping[Point, Point]) -> None:
        """Bounds the new points. `parents` maps each to the point it came from, or to None."""
        fresh = [point for point in parents if not self._seen(point)]
        chunks = [fresh[at : at + _CHUNK] for at in range(0, len(fresh), _CHUNK)]
        answers = {}
        for index, answer in self.pool.run(screen, [(self.space, chunk) for chunk in chunks]):
            answers[index] = answer
            self._report()
            if not self._time_left():
                break
        for index, answer in sorted(answers.items()):
            lost = [InputError(answer.reason)] * _CHUNK if isinstance(answer, Lost) else answer
            for point, found in zip(chunks[index], lost, strict=False):
                if isinstance(found, InputError):
                    self.refused[point] = found
                else:
                    self.screened[point] = found
                    self.lineage[point] = self.lineage.get(parents[point], point)
                    self.expected[point] = self._expectation(point, parents[point])

    def _expectation(self, point: Point, parent: Point) -> Cost:
        """The point's modelled cost, scaled by its parent's ratio of simulated to modelled."""
        cost = self._modelled(point)
        if parent not in self.outcomes:
            return cost
        real, modelled = self.outcomes[parent].cost, self._modelled(parent)
        return Cost(*(own * r / (m or 1) for own, r, m in zip(cost, real, modelled, strict=True)))

    def _modelled(self, point: Point) -> Cost:
        bound = self.screened[point].bound
        return bound._replace(cycles=max(bound.cycles, self.space.guess_cycles(point)))

    def _likeliest(self, count: int) -> list[Point]:
        """The `count` most promising screened points whose bounds could beat the best so far."""
        points = list(self.expected)
        best = self.outcomes[self.ranked()[0]] if self.outcomes else None
        if best and not best.wrong:
            points = [p for p in points if self.goal.could_beat(self.screened[p].bound, best.cost)]
        points.sort(key=lambda point: self.goal.rank(self.expected[point]))
        return list(dict.fromkeys(self._leaders(points) + points))[:count]

    def _batch(self) -> list[Point]:
        """The points to simulate next: the likeliest to win, and to improve the front."""
        batch = self._likeliest(_FOR_GOAL)
        front = [self.outcomes[point].cost for point in self.front()]
        gains = {
            point: min(
                max(k / (c or 1) for k, c in zip(known, cost, strict=True)) for known in front
            )
            for point, cost in self.expected.items()
            if front and point not in batch and not self.goal.excess(cost)
        }
        promising = [point for point, gain in gains.items() if gain > 1 + 5 * _GAIN]
        return batch + sorted(promising, key=lambda point: -gains[point])[:_FOR_FRONT]

    def _simulate(self, points: Sequence[Point], deadline: float | None = None) -> None:
        right = [self.outcomes[p].cost for p in self.front() if not self.outcomes[p].wrong]
        slowest = max((outcome.seconds for outcome in self.outcomes.values()), default=0)
        most_seconds = max(self.seconds / 4, 1.5 * slowest)
        deadline = deadline or self._deadline()
        trials = [
            Trial(self.space, point, self.goal.objective, right, deadline, most_seconds)
            for point in points
        ]
        if trials and not self.outcomes:
            # Whatever the budget, there has to be one answer.
            trials[0] = trials[0]._replace(deadline=math.inf, most_seconds=math.inf)
        answers = {}
        for index, answer in self.pool.run(attempt, trials):
            answers[index] = answer
            self._report()
        for index, point in enumerate(points):
            answer = answers[index]
            self.expected.pop(point, None)
            self.abandoned.discard(point)
            if answer is None:
                self.abandoned.add(point)
            elif isinstance(answer, Lost):
                self.refused[point] = InputError(answer.reason)
            elif isinstance(answer, CometSimError):
                self.refused[point] = answer
            else:
                self.outcomes[point], self.runs[point] = answer
        self.runs = {best: self.runs[best] for best in self.ranked()[:1]}
        self._report()

    def _report(self) -> None:
        if self.progress:
            best = self.outcomes[self.ranked()[0]].cost if self.outcomes else None
            self.progress(len(self.outcomes), best)
