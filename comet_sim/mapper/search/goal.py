"""What a search is after, and how two mappings compare on it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from comet_sim.analytic.cost_bounds import Cost
from comet_sim.errors import InputError

OBJECTIVES = ("latency", "energy", "edp")


@dataclass(frozen=True)
class Goal:
    """The objective to minimize, and any caps on energy and power."""

    objective: str
    frequency_ghz: float
    max_energy_pj: float | None = None
    max_power_mw: float | None = None

    def __post_init__(self) -> None:
        if self.objective not in OBJECTIVES:
            remedy = f"Use {', '.join(OBJECTIVES)}."
            raise InputError(f"unknown objective {self.objective!r}", remedy=remedy)
        for name, cap in (("energy", self.max_energy_pj), ("power", self.max_power_mw)):
            if cap is not None and not 0 < cap < math.inf:
                raise InputError(f"the cap on {name} must be a number above 0, but is {cap}")

    def score(self, cost: Cost) -> float:
        figures = (cost.cycles, cost.energy_pj, cost.cycles * cost.energy_pj)
        return figures[OBJECTIVES.index(self.objective)]

    def power_mw(self, cost: Cost) -> float:
        # A picojoule a nanosecond is a milliwatt.
        return cost.energy_pj * self.frequency_ghz / max(cost.cycles, 1)

    def excess(self, cost: Cost) -> float:
        """The fraction by which the cost is over its worst cap, or 0 if it meets the caps."""
        energy = cost.energy_pj / (self.max_energy_pj or math.inf)
        return max(1, energy, self.power_mw(cost) / (self.max_power_mw or math.inf)) - 1

    def rank(self, cost: Cost) -> tuple[float, ...]:
        """A sort key, lowest best: the excess over the caps, the objective, then both figures."""
        return (self.excess(cost), self.score(cost), *cost)

    def could_beat(self, bound: Cost, best: Cost) -> bool:
        """Whether a mapping that costs at least `bound` might rank above `best`."""
        if self.excess(best):
            return self.max_power_mw is not None or bound.energy_pj < best.energy_pj
        within = bound.energy_pj <= (self.max_energy_pj or math.inf)
        return within and (self.score(bound), *bound) < (self.score(best), *best)


def front_of(costs: Iterable[Cost]) -> list[Cost]:
    """The costs that no other beats in both figures, fastest first."""
    front: list[Cost] = []
    for cost in sorted(costs):
        if not front or cost.energy_pj < front[-1].energy_pj:
            front.append(cost)
    return front
