"""The size of each tensor in one chip's root memory, and the steps for which it is there."""

from collections.abc import Mapping, Sequence
from math import inf, prod
from typing import NamedTuple

from comet_sim.plan.model import Statement, TemporalLoop, TileNode, shared_depth
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Workload
from comet_sim.spec.mapping import Collective
from comet_sim.spec.problem import Tensor


class Held(NamedTuple):
    """A tensor's size in the root memory, and the first and last step at which it is there."""

    size_bytes: int
    first: float
    last: float


def held_in_root(
    hardware: Hardware, workload: Workload, statements: Sequence[Statement]
) -> dict[str, Held]:
    """The size and lifetime of each tensor that is ever in the root memory.

    A step is an index into the plan's statements. Inputs are there from the start, and outputs stay
    to the end.
    """
    users: dict[str, list[Statement]] = {}
    # The first and last step of each statement, loop and tile.
    spans: dict[object, tuple[int, int]] = {}
    for step, stmt in enumerate(statements):
        for key in (stmt, *stmt.loops, *(tile_node for tile_node, _ in stmt.path)):
            spans[key] = (spans.get(key, (step, step))[0], step)
        for buffer in stmt.buffers:
            if buffer.level == hardware.root:
                users.setdefault(buffer.tensor, []).append(stmt)
    problem, held = workload.problem, {}
    made = {operation.output for operation in problem.operations.values()}
    for tensor, using in users.items():
        is_input, is_output = tensor not in made, tensor in problem.outputs
        # A result that is made and used in the same iteration of a loop is held a tile at a time.
        depth = min(shared_depth(using[0].loops, stmt.loops) for stmt in using)
        depth = 0 if is_input or is_output else depth
        elements = max(_elements(workload, stmt, tensor, depth) for stmt in using)
        for stmt in using if is_input else ():
            if isinstance(stmt.node, Collective) and stmt.node.type == "allgather":
                # Each chip keeps its own shard, and the others pass through.
                elements = -(-elements // len(stmt.groups[0]))
        bits = min(stmt.dtype(tensor).size_bits(elements) for stmt in using)
        steps = [step for stmt in using for step in spans[_scope(stmt, depth)]]
        first, last = -inf if is_input else min(steps), inf if is_output else max(steps)
        held[tensor] = Held(-(-bits // 8), first, last)
    return held


def _scope(stmt: Statement, depth: int) -> TemporalLoop | TileNode | Statement:
    """The part of the nest throughout which a statement needs its tensor.

    This is its loop at `depth`. Without one, it is a transfer's tile node, or else the statement.
    """
    if stmt.loops[depth:]:
        return stmt.loops[depth]
    return stmt.path[-1][0] if stmt.entry >= 0 else stmt


def _elements(workload: Workload, stmt: Statement, tensor: str, depth: int) -> int:
    """The elements of a tensor on one chip, in one iteration of the first `depth` loops."""
    layout = stmt.layout
    view = layout.operation.tensors.get(tensor) or Tensor(tensor, stmt.writes.dims)
    dims = view.dims
    parts = layout.chip_parts(dims)
    for loop in stmt.loops[:depth]:
        if loop.dim in parts and loop in layout.strides:
            parts[loop.dim] *= loop.count
    extents = {dim: -(-workload.problem.sizes[dim] // parts[dim]) for dim in dims}
    # A window may step over elements, which take room all the same.
    windows = (
        max(window.elements(extents), -(-window.size // prod(parts[dim] for dim in window.dims)))
        for window in view.windows
    )
    return prod(windows) * prod(extents[axis] for axis in view.axes if isinstance(axis, str))


def fullest(held: Mapping[str, Held]) -> dict[str, int]:
    """The size of each tensor that is held when their sum is greatest."""
    # A lifetime includes its last step, so at one step allocations sort before releases.
    changes = sorted(
        change
        for each in held.values()
        for change in ((each.first, False, each.size_bytes), (each.last, True, -each.size_bytes))
    )
    total, peak, when = 0, 0, -inf
    for step, _, size_bytes in changes:
        total += size_bytes
        if total > peak:
            peak, when = total, step
    return {name: h.size_bytes for name, h in held.items() if h.first <= when <= h.last}
