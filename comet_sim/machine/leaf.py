"""The time of a mapping's innermost loop, in which a unit works on tiles from its buffers.

The simulator's lowering and the builder's estimate both take it from here.
"""

from collections.abc import Iterable, Mapping
from math import prod
from typing import NamedTuple

from comet_sim.machine.ports import stream_bytes_per_cycle
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Step
from comet_sim.spec.problem import Operation
from comet_sim.spec.unit import Role, UnitCost, UnitType, UnitWork


class OperandStream(NamedTuple):
    """The tiles of one tensor that go one way between a memory level and the unit."""

    level: str
    written: bool
    tile_bits: float
    tiles: int
    # Whether one of them moves before the first step or after the last, and so cannot overlap.
    exposed: bool = True


def leaf_cycles(
    hardware: Hardware, unit_level: str, streams: Iterable[OperandStream], active_cycles: float
) -> float:
    """The first operands, then the longer of computing and streaming, then the last result.

    Streams take turns if they go the same way at the same level, and otherwise run side by side.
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
    return fill + max(active_cycles, *hidden.values()) + drain


def block_cost(
    unit: UnitType, step: Step, operation: Operation, block: Mapping[str, int]
) -> UnitCost:
    """The cost of all the primitives that cover `block`, which has an extent in each dimension."""
    primitive = {dim: step.primitive.get(dim, 1) for dim in operation.dims}
    roles: dict[str, Role] = {
        dim: "n" if unit.is_vector else _gemm_role(operation, dim) for dim in primitive
    }
    extents = dict.fromkeys(("m", "n", "k", "batch"), 1)
    for dim, role in roles.items():
        extents[role] *= primitive[dim]
    m, n, k, batch = extents.values()
    accumulates = step.rmw and step.specd and step.reduction_factors
    work = UnitWork(
        step.type,
        m,
        n,
        k,
        batch,
        repeats=prod(-(-block[dim] // extent) for dim, extent in primitive.items()),
        points=prod(block.values()),
        dimensions=len(primitive),
        streamed=roles.get(step.reduction_dims[-1], "m") if step.reduction_dims else "m",
        accumulated_length=step.reduction_factors[0] if accumulates else 0,
    )
    return unit.cost(work)


def _gemm_role(operation: Operation, dim: str) -> Role:
    """Which of a GEMM's dimensions `dim` plays, the first operand being M x K."""
    if dim in operation.reduced_dims:
        return "k"
    first, *others = (dim in operation.tensors[name].dims for name in operation.inputs)
    if first:
        return "batch" if any(others) else "m"
    return "n"
