"""Latency and energy of one primitive on a compute unit."""

from math import ceil, prod
from typing import NamedTuple

from comet_sim.analytic.comet import oddities
from comet_sim.analytic.comet.scope import unpriced
from comet_sim.errors import InputError
from comet_sim.machine.units.gemm import GemmUnit
from comet_sim.machine.units.per_primitive import PricedPerPrimitive
from comet_sim.machine.units.systolic_array import SystolicArray
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Step
from comet_sim.spec.unit import UnitType

# The kinds of unit that COMET has formulas for. Only their figures come from `machine.units`.
_KINDS = ("SystolicArray", "VSIMD", "GEMM", "intmac", "MAC")
MAC_ENERGY_PJ = 0.2296
GEMM_UNIT_MACS = 512
# By operation type: (cycles a vector, pJ a lane).
VECTOR_COSTS = {
    "add": (1, 0.11),
    "mult": (1, 0.64),
    "div": (1, 0.8),
    "max": (1, 0.0025),
    "sqrt": (1, 2.84),
    "exp": (3, 3.86),
    "softmax": (1, 1.0),
}
_ROW_REDUCTIONS = {"rowsum": "add", "rowmax": "max"}
# By the first reduction factor / 256.
_GEMM_UNIT_EXTRA_CYCLES = {2: 6, 4: 8, 8: 12, 16: 16}


class Primitive(NamedTuple):
    latency: int
    energy_pj: float
    volume: int


def primitive_cost(hardware: Hardware, level: str, step: Step) -> Primitive:
    unit = hardware.unit(level)
    volume = prod(step.primitive.values())
    if unit.model not in _KINDS:
        raise unpriced(f"{level}, a compute unit of the kind {unit.model}", unit.place)
    if isinstance(unit, SystolicArray):
        return Primitive(_systolic_latency(unit, step), MAC_ENERGY_PJ * volume, volume)
    if unit.model == "VSIMD":
        return _vector_cost(unit, step, volume)
    assert isinstance(unit, PricedPerPrimitive)
    latency = unit.compute_latency
    if unit.model == "intmac":
        latency *= volume
    elif isinstance(unit, GemmUnit) and len(step.primitive) == 3:
        latency = unit.startup_latency + volume // GEMM_UNIT_MACS * latency
        if step.specd and step.rmw and step.reduction_factors:
            latency += _GEMM_UNIT_EXTRA_CYCLES.get(step.reduction_factors[0] // 256, 0)
    return Primitive(ceil(latency), unit.compute_energy_pj * hardware.fanouts[level][-1], volume)


def _systolic_latency(unit: SystolicArray, step: Step) -> int:
    streamed = step.reduction_factors[-1] if step.reduction_factors else 0
    held = oddities.held_extents(step.primitive.values(), streamed)
    if held is None:
        raise InputError(
            f"the last reduction factor of {step.operation} is none of the values of its "
            "TilePrimitive, so COMET's model cannot tell what streams through the array",
            step.place,
            "Set `reduction_factors` to the primitive's extent in the streamed dimension.",
        )
    row_folds = -(-held[0] // (unit.array_rows * unit.num_sa_rows))
    column_folds = -(-held[1] // (unit.array_cols * unit.num_sa_cols))
    return (2 * unit.array_rows + unit.array_cols + streamed - 2) * row_folds * column_folds


def _vector_cost(unit: UnitType, step: Step, volume: int) -> Primitive:
    tree_depth = (unit.lanes - 1).bit_length()
    cycles, lane_pj = 0, 0.0
    for part in step.type.split("+"):
        if part in _ROW_REDUCTIONS:
            cycles += tree_depth
            lane_pj += tree_depth * VECTOR_COSTS[_ROW_REDUCTIONS[part]][1]
        else:
            cycles += VECTOR_COSTS[part][0]
            lane_pj += VECTOR_COSTS[part][1]
    vectors = -(-volume // (unit.lanes * prod(step.reduction_factors)))
    return Primitive(cycles * vectors, oddities.vector_energy_pj(unit.lanes, lane_pj), volume)
