"""The arithmetic of a leaf, whose tile may be smaller than its steps cover."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

from comet_sim.machine.leaf import block_cost
from comet_sim.plan.model import Extents, Statement
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Tile


class _Part(NamedTuple):
    """Steps of one size along one dimension."""

    block: int
    primitive: int
    steps: int


def leaf_arithmetic(hardware: Hardware, stmt: Statement, size: Extents) -> tuple[float, int]:
    """The cycles of arithmetic in one task on a tile of `size`, and the count that is priced.

    A smaller tile has fewer steps, and its last step and last primitive are cut to what is left.
    """
    leaf, layout = stmt.node, stmt.layout
    assert isinstance(leaf, Tile)
    step, unit, operation = leaf.step, hardware.unit(leaf.entries[0].child), layout.operation
    assert step is not None
    steps = {dim: -(-size[dim] // block) for dim, block in layout.block.items()}
    padded = block_cost(unit, step, operation, layout.block, steps)
    if not any(size[dim] % block for dim, block in layout.block.items()):
        return padded
    cuts = [_parts(size[d], layout.block[d], step.primitive.get(d, 1)) for d in operation.dims]
    total_cycles, total_count = 0.0, 0
    for parts in product(*cuts):
        blocks, primitives, steps = (
            dict(zip(operation.dims, column, strict=True)) for column in zip(*parts, strict=True)
        )
        smaller = replace(step, primitive={dim: primitives.get(dim, 1) for dim in step.primitive})
        cycles, count = block_cost(unit, smaller, operation, blocks, steps)
        total_cycles += cycles
        total_count += count
    # Each part fills the unit's pipeline anew, which can cost more than padding would.
    return min(total_cycles, padded[0]), total_count


def _parts(size: int, block: int, primitive: int) -> list[_Part]:
    """The whole steps, the whole primitives of the last step, and its last primitive."""
    steps, left = divmod(size, block)
    last = left % primitive
    parts = _Part(block, primitive, steps), _Part(left - last, primitive, 1), _Part(last, last, 1)
    return [part for part in parts if all(part)]
