"""What the kinds share that have a latency, and a fixed energy for each primitive."""

from dataclasses import dataclass

from comet_sim.spec.unit import UnitType, UnitWork, attribute


@dataclass(frozen=True)
class PricedPerPrimitive(UnitType):
    """Every primitive costs the same energy, whatever its size."""

    compute_latency: float = attribute("computeLatency", "rate", UnitType.compute_latency)
    compute_energy_pj: float = attribute("compute_energy", "number", 0)

    def priced_count(self, work: UnitWork) -> int:
        return work.repeats

    def energy_pj(self, op_type: str, count: float) -> float:
        return count * self.compute_energy_pj
