"""COMET's `MAC`: a unit whose size is whatever the mapping's primitive says."""

from dataclasses import dataclass

from comet_sim.machine.units.per_primitive import PricedPerPrimitive
from comet_sim.spec.unit import NativeShape, UnitCost, UnitWork


@dataclass(frozen=True)
class Mac(PricedPerPrimitive):
    """Takes `compute_latency` cycles for a primitive of any size."""

    model = "MAC"

    def cycles(self, work: UnitWork) -> float:
        return work.repeats * self.compute_latency

    def peak_macs_per_cycle(self) -> float:
        """With primitives of one point, which are those that the builder gives it."""
        return 1 / self.compute_latency

    def native_shape(self) -> NativeShape:
        return NativeShape(1, 1, 1)

    def least_cost(self, op_type: str, points: int) -> UnitCost:
        """Nothing, since a mapping may put all the points in one primitive."""
        return UnitCost(0, 0)
