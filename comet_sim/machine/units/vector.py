"""A SIMD unit for element-wise operations and row reductions."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import lcm

from comet_sim.spec.formula import MADE_OF, SHARED_DIVISOR
from comet_sim.spec.mapping import VECTOR_TYPES
from comet_sim.spec.unit import (
    NativeShape,
    UnitCost,
    UnitType,
    UnitWork,
    attribute,
    attribute_by_name,
)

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
# What a hardware file may give a cost to.
_PRICED = tuple(name for name in dict.fromkeys((*VECTOR_TYPES, *MADE_OF)) if name != SHARED_DIVISOR)
# How a function is worked out on a unit that has a cost for another: that other, and the steps.
_BY_WAY_OF = {
    SHARED_DIVISOR: ("reciprocal", ("mult",)),
    "div": ("reciprocal", ("reciprocal", "mult")),
    "rsqrt": ("reciprocal", ("sqrt", "reciprocal")),
    "sigmoid": ("reciprocal", ("exp", "add", "reciprocal")),
    "silu": ("sigmoid", ("sigmoid", "mult")),
    "gelu": ("erf", ("mult", "erf", "add", "mult")),
}


def _parts(op_type: str, listed: Mapping[str, float]) -> list[str]:
    """The operations that make up a type such as `gelu+add`: listed ones, or else basic ones."""
    found = []
    for name in op_type.split("+"):
        other, steps = _BY_WAY_OF.get(name, ("", ()))
        steps = steps if other in listed else MADE_OF.get(name, (name,))
        whole = name in listed or steps == (name,)
        found += [name] if whole else _parts("+".join(steps), listed)
    return found


@dataclass(frozen=True)
class VectorUnit(UnitType):
    """Works on `lanes` elements at once; a vector that is partly empty costs as much as a full one.

    A type such as `add+exp` costs the sum of its parts. Energy is priced by the vector.
    """

    model = "VSIMD"
    is_vector = True

    lanes: int = attribute("computeWidth", "count", UnitType.lanes)
    # Replace the default costs, by type of operation: cycles a vector, and energy a lane.
    op_cycles: Mapping[str, float] = attribute_by_name("op_cycles", "rate", _PRICED)
    op_energy_pj: Mapping[str, float] = attribute_by_name("op_energy_pj", "number", _PRICED)
    # Where the unit works only on whole blocks of a matrix: their shape.
    block_rows: int = attribute("block_rows", "count", 1)
    block_cols: int = attribute("block_cols", "count", 1)

    def cycles(self, work: UnitWork) -> float:
        return self.priced_count(work) * sum(
            map(self._vector_cycles, _parts(work.type, self.op_cycles))
        )

    def priced_count(self, work: UnitWork) -> int:
        block = self.block_rows * self.block_cols
        if block == 1:
            return work.repeats * -(-work.volume // self.lanes)
        # Points that have no shape are packed into full rows.
        columns = work.columns or self.block_cols
        blocks = -(-work.points // (columns * self.block_rows)) * -(-columns // self.block_cols)
        return -(-blocks * block // self.lanes)

    def energy_pj(self, op_type: str, count: float) -> float:
        return (
            count * self.lanes * sum(map(self._lane_energy_pj, _parts(op_type, self.op_energy_pj)))
        )

    def peak_macs_per_cycle(self) -> float:
        return 0

    def native_shape(self) -> NativeShape:
        """`n` is along an operation's last dimension, and `m` along all the others together."""
        blocked = self.block_rows * self.block_cols > 1
        return NativeShape(self.block_rows, self.block_cols) if blocked else NativeShape()

    def description(self) -> str:
        rows, columns, _ = self.native_shape()
        return f"{self.lanes} lanes" + (f", blocks of {rows}x{columns}" if rows else "")

    def elementwise_cost(self, op_type: str, elements: int) -> UnitCost:
        return self.cost(UnitWork(op_type, n=elements, points=elements))

    def least_cost(self, op_type: str, points: int) -> UnitCost:
        whole = lcm(self.lanes, self.block_rows * self.block_cols)
        return self.elementwise_cost(op_type, points - points % whole)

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
