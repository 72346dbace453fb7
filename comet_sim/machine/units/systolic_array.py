"""A grid of systolic arrays that work side by side on one product."""

from dataclasses import dataclass
from typing import Literal

from comet_sim.spec.unit import NativeShape, UnitCost, UnitType, UnitWork, attribute


@dataclass(frozen=True)
class SystolicArray(UnitType):
    """Two dimensions of a product lie on the rows and columns, and the third streams through.

    A product larger than the grid is cut into folds. Each fold loads its stationary operand,
    fills the array and drains it. With `overlap_loads`, the next fold is loaded while this one
    streams, and the array fills and drains only once in a task. Energy is priced by the product.
    """

    model = "SystolicArray"
    products_only = True
    streams = True

    array_rows: int = attribute("array_rows", "count", 32)
    array_cols: int = attribute("array_cols", "count", 32)
    # The grid of arrays.
    num_sa_rows: int = attribute("num_sa_rows", "count", 1)
    num_sa_cols: int = attribute("num_sa_cols", "count", 1)
    # Which operand is stationary: the weights, the output or the input.
    dataflow: Literal["ws", "os", "is"] = attribute("dataflow", ("ws", "os", "is"), "ws")
    mac_energy_pj: float = attribute("mac_energy_pj", "number", 0.2296)
    overlap_loads: bool = attribute("overlap_loads", "flag", False)
    # How fast the stationary operand is shifted into each array.
    load_rows_per_cycle: float = attribute("load_rows_per_cycle", "rate", 1)

    def cycles(self, work: UnitWork) -> float:
        if self.dataflow == "os" or (self.dataflow == "ws" and work.streamed == "k"):
            on_rows, on_cols, streamed = work.m, work.n, work.k
        elif self.dataflow == "is" or work.streamed == "n":
            on_rows, on_cols, streamed = work.k, work.m, work.n
        else:
            on_rows, on_cols, streamed = work.k, work.n, work.m
        rows, cols = self.array_rows, self.array_cols
        folds = -(-on_rows // (rows * self.num_sa_rows)) * -(-on_cols // (cols * self.num_sa_cols))
        shift = rows / self.load_rows_per_cycle
        if self.overlap_loads:
            # An output-stationary array shifts its last results out instead.
            fold_cycles = max(streamed, shift)
        else:
            # Only an output-stationary array needs no pass to load its stationary operand.
            fold_cycles = (0 if self.dataflow == "os" else shift) + rows + cols + streamed - 2
        return work.repeats * work.batch * folds * fold_cycles

    def overhead_cycles(self, output_tiles: float) -> float:
        wavefront = self.array_rows + self.array_cols - 2 if self.overlap_loads else 0
        return super().overhead_cycles(output_tiles) + wavefront

    def priced_count(self, work: UnitWork) -> int:
        return work.points

    def energy_pj(self, op_type: str, count: float) -> float:
        return count * self.mac_energy_pj

    def peak_macs_per_cycle(self) -> float:
        return self.array_rows * self.array_cols * self.num_sa_rows * self.num_sa_cols

    def native_shape(self) -> NativeShape:
        """That of stationary weights, whatever the `dataflow`."""
        return NativeShape(
            n=self.array_cols * self.num_sa_cols, k=self.array_rows * self.num_sa_rows
        )

    def description(self) -> str:
        arrays = f"{self.num_sa_rows}x{self.num_sa_cols}"
        loads = ", overlapped loads" if self.overlap_loads else ""
        return f"{arrays} arrays of {self.array_rows}x{self.array_cols}, {self.dataflow}{loads}"

    def least_cost(self, op_type: str, points: int) -> UnitCost:
        return UnitCost(points / self.peak_macs_per_cycle(), points)
