"""Several mappings of one problem, ranked by each of COMET's totals and by simulation."""

from collections.abc import Mapping
from typing import NamedTuple

# COMET's two totals, and the simulation's.
MEASURES = ("cycles", "root_cycles", "simulated")


class Standing(NamedTuple):
    cycles: int
    # Over the first mapping; None if COMET cannot price that one.
    speedup: float | None
    # From 1, the fastest. Equals share a rank.
    rank: int


class Entrant(NamedTuple):
    name: str
    # By measure. COMET's are missing for a mapping that it cannot price.
    standings: Mapping[str, Standing]
    # By each of COMET's measures, the mappings that it puts on the wrong side of this one.
    overtakes: Mapping[str, tuple[str, ...]]
    overtaken_by: Mapping[str, tuple[str, ...]]

    @property
    def rank_changed(self) -> bool:
        return any(self.overtakes.values()) or any(self.overtaken_by.values())


def rank(cycles: Mapping[str, Mapping[str, int]]) -> tuple[Entrant, ...]:
    """`cycles` are by mapping and then by measure."""
    first = next(iter(cycles.values()))

    def standing(measure: str, own: int) -> Standing:
        faster = sum(other.get(measure, own) < own for other in cycles.values())
        speedup = first[measure] / own if measure in first and own else None
        return Standing(own, speedup, 1 + faster)

    def passes(a: str, b: str, measure: str) -> bool:
        """Whether the simulation has `a` ahead of `b`, and COMET has not."""
        one, other = cycles[a], cycles[b]
        priced = measure in one and measure in other
        return priced and one["simulated"] < other["simulated"] and one[measure] >= other[measure]

    return tuple(
        Entrant(
            name,
            {measure: standing(measure, own[measure]) for measure in MEASURES if measure in own},
            {m: tuple(other for other in cycles if passes(name, other, m)) for m in MEASURES[:2]},
            {m: tuple(other for other in cycles if passes(other, name, m)) for m in MEASURES[:2]},
        )
        for name, own in cycles.items()
    )
