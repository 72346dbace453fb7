"""COMET's `intmac`: a single multiplier."""

from dataclasses import dataclass

from comet_sim.machine.units.per_primitive import PricedPerPrimitive
from comet_sim.spec.unit import NativeShape, UnitWork


@dataclass(frozen=True)
class IntegerMac(PricedPerPrimitive):
    """Takes `compute_latency` cycles for each point of a primitive."""

    model = "intmac"

    def cycles(self, work: UnitWork) -> float:
        return work.repeats * (self.compute_latency * work.volume)

    def peak_macs_per_cycle(self) -> float:
        return 1 / self.compute_latency

    def native_shape(self) -> NativeShape:
        return NativeShape(1, 1, 1)
