"""COMET's fixed-function matrix engine."""

from dataclasses import dataclass

from comet_sim.machine.units.per_primitive import PricedPerPrimitive
from comet_sim.spec.unit import UnitWork, attribute

_MACS_A_PASS = 512
# The cycles that accumulating in place adds to a primitive, by the sum's length / 256.
_ACCUMULATION_CYCLES = {2: 6, 4: 8, 8: 12, 16: 16}


@dataclass(frozen=True)
class GemmUnit(PricedPerPrimitive):
    """Starts up for each primitive, then does 512 products every `compute_latency` cycles.

    As in COMET, a primitive of fewer than three dimensions takes one latency, whatever its size.
    """

    model = "GEMM"
    products_only = True

    startup_latency: float = attribute("startupLatency", "number", 0)

    def cycles(self, work: UnitWork) -> float:
        if work.dimensions < 3:
            return work.repeats * self.compute_latency
        passes = -(-work.volume // _MACS_A_PASS)
        accumulating = _ACCUMULATION_CYCLES.get(work.accumulated_length // 256, 0)
        return work.repeats * (self.startup_latency + passes * self.compute_latency + accumulating)

    def peak_macs_per_cycle(self) -> float:
        return _MACS_A_PASS / self.compute_latency
