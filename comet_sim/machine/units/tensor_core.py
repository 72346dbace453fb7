"""A matrix unit that multiplies small blocks of a fixed shape, as on GPUs and Tensix cores."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from comet_sim.spec.unit import (
    FIDELITY_PASSES,
    NativeShape,
    UnitCost,
    UnitType,
    UnitWork,
    attribute,
    attribute_by_name,
)


@dataclass(frozen=True)
class TensorCore(UnitType):
    """Works in whole blocks at a steady rate. It adds in trees, so it has no wavefront to fill.

    With a `fidelity`, the multipliers are narrower than the operands, and a product takes up to
    four passes through them. Energy is priced by the product, without padding.
    """

    model = "TensorCore"
    products_only = True

    # These two are for one pass.
    macs_per_cycle: float = attribute("macs_per_cycle", "rate", 1024)
    mac_energy_pj: float = attribute("mac_energy_pj", "number", 0.2296)
    block_m: int = attribute("block_m", "count", 16)
    block_n: int = attribute("block_n", "count", 16)
    block_k: int = attribute("block_k", "count", 16)
    # The largest piece of the output that it holds in registers; None for any.
    accumulator_m: int | None = attribute("accumulator_m", "count", None)
    accumulator_n: int | None = attribute("accumulator_n", "count", None)
    fidelity: str = attribute("fidelity", tuple(FIDELITY_PASSES), "")
    # Multiples of `mac_energy_pj`, where energy is not in proportion to the passes.
    energy_by_fidelity: Mapping[str, float] = attribute_by_name(
        "energy_by_fidelity", "number", tuple(FIDELITY_PASSES)
    )

    @property
    def passes(self) -> int:
        return FIDELITY_PASSES.get(self.fidelity, 1)

    def cycles(self, work: UnitWork) -> float:
        padded = work.repeats * work.batch
        for extent, side in (
            (work.m, self.block_m),
            (work.n, self.block_n),
            (work.k, self.block_k),
        ):
            padded *= -(-extent // side) * side
        return padded / self.peak_macs_per_cycle()

    def priced_count(self, work: UnitWork) -> int:
        return work.points

    def energy_pj(self, op_type: str, count: float) -> float:
        return count * self.mac_energy_pj * self.energy_by_fidelity.get(self.fidelity, self.passes)

    def peak_macs_per_cycle(self) -> float:
        rate = self.macs_per_cycle / self.passes
        return rate if rate % 1 else int(rate)

    def native_shape(self) -> NativeShape:
        return NativeShape(self.block_m, self.block_n, self.block_k)

    def largest_primitive(self) -> NativeShape:
        return NativeShape(self.accumulator_m, self.accumulator_n, self.block_k)

    def output_tiles(self, m: Any, n: Any) -> Any:
        # Imported here, so that `estimate` starts without NumPy.
        import numpy as np

        # A result that is larger than the accumulator is begun piece by piece.
        rows, columns = self.accumulator_m or m, self.accumulator_n or n
        return np.maximum(1, m / rows) * np.maximum(1, n / columns)

    def description(self) -> str:
        blocks = f"blocks of {self.block_m}x{self.block_n}x{self.block_k}"
        return f"{blocks}, {self.fidelity}" if self.fidelity else blocks

    def least_cost(self, op_type: str, points: int) -> UnitCost:
        return UnitCost(points / self.peak_macs_per_cycle(), points)
