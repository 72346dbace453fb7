"""A SIMD unit for element-wise operations and row reductions."""

from collections.abc import Mapping
from dataclasses import dataclass

from comet_sim.spec.unit import UnitCost, UnitType, UnitWork, attribute, attribute_by_type

_LANE_ENERGY_PJ = {
    "add": 0.11,
    "mult": 0.64,
    "div": 0.8,
    "max": 0.0025,
    "sqrt": 2.84,
    "exp": 3.86,
    "softmax": 1.0,
}
# A row reduction is a tree of these operations, as deep as log2 of the lanes.
_TREES = {"rowsum": "add", "rowmax": "max"}


@dataclass(frozen=True)
class VectorUnit(UnitType):
    """Works on `lanes` elements at once; a vector that is partly empty costs as much as a full one.

    A type such as `add+exp` costs the sum of its parts. Energy is priced by the vector.
    """

    model = "VSIMD"
    is_vector = True

    lanes: int = attribute("computeWidth", "count", UnitType.lanes)
    # Replace the default costs, by type of operation: cycles a vector, and energy a lane.
    op_cycles: Mapping[str, float] = attribute_by_type("op_cycles", "rate")
    op_energy_pj: Mapping[str, float] = attribute_by_type("op_energy_pj", "number")

    def cycles(self, work: UnitWork) -> float:
        return self.priced_count(work) * sum(map(self._vector_cycles, work.type.split("+")))

    def priced_count(self, work: UnitWork) -> int:
        return work.repeats * -(-work.volume // self.lanes)

    def energy_pj(self, op_type: str, count: float) -> float:
        return count * self.lanes * sum(map(self._lane_energy_pj, op_type.split("+")))

    def peak_macs_per_cycle(self) -> float:
        return 0

    def description(self) -> str:
        return f"{self.lanes} lanes"

    def elementwise_cost(self, op_type: str, elements: int) -> UnitCost:
        return self.cost(UnitWork(op_type, n=elements, points=elements))

    def least_cost(self, op_type: str, points: int) -> UnitCost:
        return self.elementwise_cost(op_type, points - points % self.lanes)

    def _tree_depth(self) -> int:
        return max(1, (self.lanes - 1).bit_length())

    def _vector_cycles(self, op_type: str) -> float:
        default = self._tree_depth() if op_type in _TREES else 3 if op_type == "exp" else 1
        return self.op_cycles.get(op_type, default)

    def _lane_energy_pj(self, op_type: str) -> float:
        if op_type in self.op_energy_pj:
            return self.op_energy_pj[op_type]
        if op_type in _TREES:
            return _LANE_ENERGY_PJ[_TREES[op_type]] * self._tree_depth()
        return _LANE_ENERGY_PJ[op_type]
