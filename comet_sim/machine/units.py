"""Time and energy of the compute units.

A cost is (cycles, count). The count is of what the unit's energy is priced by: products on a
systolic array, vectors on a vector unit, and primitives on the others.
"""

from collections.abc import Mapping
from math import prod

from comet_sim.spec.hardware import UnitType
from comet_sim.spec.mapping import Step
from comet_sim.spec.problem import Operation

GEMM_UNIT_MACS = 512
_LANE_ENERGY_PJ = {
    "add": 0.11,
    "mult": 0.64,
    "div": 0.8,
    "max": 0.0025,
    "sqrt": 2.84,
    "exp": 3.86,
    "softmax": 1.0,
}
# A row reduction is a tree of these, as deep as log2 of the lanes.
_TREES = {"rowsum": "add", "rowmax": "max"}
# Cycles that a GEMM unit adds to accumulate, by reduction length / 256.
_ACCUMULATION_CYCLES = {2: 6, 4: 8, 8: 12, 16: 16}


def multiplies(step: Step) -> bool:
    """Whether the points of this operation count as multiply-accumulates."""
    return step.type in ("gemm", "convolution")


def peak_macs_per_cycle(unit: UnitType) -> float:
    if unit.model == "SystolicArray":
        return unit.array_rows * unit.array_cols * unit.num_sa_rows * unit.num_sa_cols
    if unit.model == "VSIMD":
        return 0
    return (GEMM_UNIT_MACS if unit.model == "GEMM" else 1) / unit.compute_latency


def vector_cost(unit: UnitType, op_type: str, elements: int) -> tuple[float, int]:
    """An element-wise operation or a row reduction. `add+exp` costs both."""
    if unit.model != "VSIMD":
        return elements * unit.compute_latency / unit.efficiency, elements
    vectors = -(-elements // unit.lanes)
    cycles = sum(_vector_cycles(unit, part) for part in op_type.split("+"))
    return vectors * cycles / unit.efficiency, vectors


def energy_pj(unit: UnitType, op_type: str, count: float) -> float:
    if unit.model == "SystolicArray":
        return count * unit.mac_energy_pj
    if unit.model == "VSIMD":
        return count * unit.lanes * sum(_lane_energy_pj(unit, part) for part in op_type.split("+"))
    return count * unit.compute_energy_pj


def block_cost(
    unit: UnitType, step: Step, operation: Operation, block: Mapping[str, int]
) -> tuple[float, int]:
    """All the primitives that cover `block`, which has an extent in each dimension."""
    primitive = {dim: step.primitive.get(dim, 1) for dim in operation.dims}
    primitives = prod(-(-block[dim] // extent) for dim, extent in primitive.items())
    volume = prod(primitive.values())
    if unit.model == "SystolicArray":
        passes = primitives * _array_cycles(unit, step, operation, primitive)
        return passes / unit.efficiency, prod(block.values())
    if unit.model == "VSIMD":
        cycles, vectors = vector_cost(unit, step.type, volume)
        return primitives * cycles, primitives * vectors
    cycles = unit.compute_latency
    if unit.model == "intmac":
        cycles *= volume
    elif unit.model == "GEMM" and len(primitive) >= 3:
        cycles = unit.startup_latency + -(-volume // GEMM_UNIT_MACS) * cycles
        if step.rmw and step.specd and step.reduction_factors:
            cycles += _ACCUMULATION_CYCLES.get(step.reduction_factors[0] // 256, 0)
    return primitives * cycles / unit.efficiency, primitives


def _tree_depth(unit: UnitType) -> int:
    return max(1, (unit.lanes - 1).bit_length())


def _vector_cycles(unit: UnitType, op_type: str) -> float:
    default = _tree_depth(unit) if op_type in _TREES else 3 if op_type == "exp" else 1
    return unit.op_cycles.get(op_type, default)


def _lane_energy_pj(unit: UnitType, op_type: str) -> float:
    if op_type in unit.op_energy_pj:
        return unit.op_energy_pj[op_type]
    if op_type in _TREES:
        return _LANE_ENERGY_PJ[_TREES[op_type]] * _tree_depth(unit)
    return _LANE_ENERGY_PJ[op_type]


def _array_cycles(
    unit: UnitType, step: Step, operation: Operation, primitive: Mapping[str, int]
) -> int:
    """One primitive on a systolic array: a pass through the array for each fold."""
    extent = dict.fromkeys(("m", "n", "k", "batch"), 1)
    roles = {dim: _gemm_role(operation, dim) for dim in primitive}
    for dim, role in roles.items():
        extent[role] *= primitive[dim]
    m, n, k, batch = extent.values()
    rows, cols = unit.array_rows, unit.array_cols
    named = roles.get(step.reduction_dims[-1], "m") if step.reduction_dims else "m"
    # Only an output-stationary array needs no pass to load its stationary operand.
    load = 0 if unit.dataflow == "os" else rows
    if unit.dataflow == "os" or (unit.dataflow == "ws" and named == "k"):
        on_rows, on_cols, streamed = m, n, k
    elif unit.dataflow == "is" or named == "n":
        on_rows, on_cols, streamed = k, m, n
    else:
        on_rows, on_cols, streamed = k, n, m
    folds = -(-on_rows // (rows * unit.num_sa_rows)) * -(-on_cols // (cols * unit.num_sa_cols))
    return batch * folds * (load + rows + cols + streamed - 2)


def _gemm_role(operation: Operation, dim: str) -> str:
    """Which of a GEMM's dimensions `dim` plays, the first operand being M x K."""
    if dim in operation.reduced_dims:
        return "k"
    first, *others = (dim in operation.tensors[name].dims for name in operation.inputs)
    if first:
        return "batch" if any(others) else "m"
    return "n"
