"""The time of a mapping's innermost loop, in which a unit works on tiles from its buffers.

The simulator's lowering and the builder's estimate both take it from here.
"""

from collections.abc import Iterable, Mapping
from math import prod
from typing import NamedTuple

from comet_sim.machine.ports import stream_bytes_per_cycle
from comet_sim.spec.formula import functions, step_type
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import MATRIX_TYPES, Step
from comet_sim.spec.problem import Operation
from comet_sim.spec.unit import Role, UnitCost, UnitType, UnitWork


class OperandStream(NamedTuple):
    """The tiles of one tensor that go one way between a memory level and the unit."""

    level: str
    written: bool
    tile_bits: float
    tiles: float
    # Whether one of them moves before the first step or after the last, and so cannot overlap.
    exposed: bool = True


def leaf_cycles(
    hardware: Hardware,
    unit_level: str,
    streams: Iterable[OperandStream],
    active_cycles: float,
    *,
    output_tiles: float = 1,
) -> float:
    """The first operands, then the longer of computing and streaming, then the last result.

    Streams take turns if they go the same way at the same level, and otherwise run side by side.
    The unit's fixed cost comes on top; `output_tiles` is how many new ones the leaf begins.
    """
    # Cycles, by level and direction.
    exposed: dict[tuple[str, bool], float] = {}
    hidden: dict[tuple[str, bool], float] = {}
    for level, written, tile_bits, tiles, is_exposed in streams:
        tile_cycles = tile_bits / 8 / stream_bytes_per_cycle(hardware, level, unit_level, written)
        port = (level, written)
        exposed[port] = exposed.get(port, 0) + tile_cycles * is_exposed
        hidden[port] = hidden.get(port, 0) + tile_cycles * (tiles - is_exposed)
    fill = max((cycles for (_, written), cycles in exposed.items() if not written), default=0)
    drain = max(cycles for (_, written), cycles in exposed.items() if written)
    overhead = hardware.unit(unit_level).overhead_cycles(output_tiles)
    return overhead + fill + max(active_cycles, *hidden.values()) + drain


def new_output_tiles(
    unit: UnitType, operation: Operation, tile: Mapping[str, int], *, warm: bool
) -> float:
    """Those of each product of a batch, and none if the leaf continues an earlier result."""
    if warm or unit.is_vector or not unit.output_tile_cycles:
        return int(not warm)
    roles = roles_of(unit, operation)
    m, n, batch = (
        prod(tile[dim] for dim in roles if roles[dim] == role) for role in ("m", "n", "batch")
    )
    return float(batch * unit.output_tiles(m, n))


def tiles_in_launch(hardware: Hardware, unit: UnitType) -> int:
    """How many output tiles of each product a unit begins as part of its kernel's launch."""
    return int(bool(hardware.launch_cycles and unit.output_tile_cycles) and not unit.is_vector)


def block_cost(
    unit: UnitType,
    step: Step,
    operation: Operation,
    block: Mapping[str, int],
    steps: Mapping[str, int] | None = None,
) -> UnitCost:
    """The cost of all the primitives that cover `block`, which has an extent in each dimension.

    With `steps`, it is the cost of a leaf that takes so many such blocks along each dimension.
    """
    counts = {dim: (steps or {}).get(dim, 1) for dim in operation.dims}
    last = operation.dims[-1] if len(counts) > 1 else ""
    primitive = {dim: step.primitive.get(dim, 1) for dim in operation.dims}
    roles = roles_of(unit, operation)
    extents = dict.fromkeys(("m", "n", "k", "batch"), 1)
    for dim, role in roles.items():
        extents[role] *= primitive[dim]
    m, n, k, batch = extents.values()
    accumulates = step.rmw and step.specd and step.reduction_factors
    work = UnitWork(
        work_type(step, operation),
        m,
        n,
        k,
        batch,
        repeats=prod(counts[dim] * -(-block[dim] // extent) for dim, extent in primitive.items()),
        points=prod(block.values()) * prod(counts.values()),
        dimensions=len(primitive),
        streamed=roles.get(step.reduction_dims[-1], "m") if step.reduction_dims else "m",
        accumulated_length=step.reduction_factors[0] if accumulates else 0,
        columns=block[last] * counts[last] if last else 0,
        operands=step.operand_dtypes,
    )
    return unit.cost(work)


def work_type(step: Step, operation: Operation) -> str:
    """What the unit is asked to do, such as "gemm" or "silu+mult".

    A mapping's `type` knows only COMET's basic operations. Where it says the same as the
    operation's formula, the formula's functions are named, since they may have their own costs.
    """
    if step.type in MATRIX_TYPES or not operation.computes or step.type != step_type(operation):
        return step.type
    return "+".join(functions(operation))


def priced_as(unit: UnitType, step: Step, operation: Operation) -> str:
    """The name under which a leaf's work is counted, for `UnitType.price_pj`."""
    return unit.priced_as(work_type(step, operation), step.operand_dtypes)


def roles_of(unit: UnitType, operation: Operation) -> dict[str, Role]:
    return {dim: "n" if unit.is_vector else _gemm_role(operation, dim) for dim in operation.dims}


def _gemm_role(operation: Operation, dim: str) -> Role:
    """Which of a GEMM's dimensions `dim` plays, the first operand being M x K."""
    if dim in operation.reduced_dims:
        return "k"
    first, *others = (dim in operation.tensors[name].dims for name in operation.inputs)
    if first:
        return "batch" if any(others) else "m"
    return "n"
