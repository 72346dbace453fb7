"""How much a fill moves of a tensor that is read through sliding windows."""

from collections.abc import Sequence

from comet_sim.plan.model import Statement, TileBuffer, shared_depth
from comet_sim.spec.problem import Problem


def set_densities(
    problem: Problem, statements: Sequence[Statement], buffers: Sequence[TileBuffer]
) -> None:
    """Sets the `density` of each fill through windows.

    A tile comes with its halo. But where the innermost loop moves on to the adjacent tile, what the
    two share stays in the buffer, as in a line buffer. The tiles of that loop then cost as much as
    one tile of their whole length.
    """
    for stmt in statements:
        view = stmt.layout.operation.tensors.get(stmt.writes.tensor)
        if stmt.kind != "fill" or view is None or not view.windows:
            continue
        extents = dict(stmt.extents)
        for loop in stmt.loops[-1:]:
            adjacent = loop.dim in extents and stmt.layout.strides.get(loop) == extents[loop.dim]
            if adjacent and not _overwritten(stmt, buffers):
                extents[loop.dim] *= loop.count
        stmt.density = view.density(extents, problem.sizes)


def _overwritten(fill: Statement, buffers: Sequence[TileBuffer]) -> bool:
    """Whether another buffer uses the same addresses between one tile and the next."""
    rivals = [*fill.writes.reuses, *(other for other in buffers if fill.writes in other.reuses)]
    return any(
        shared_depth(fill.loops, stmt.loops) == len(fill.loops)
        for rival in rivals
        for stmt in rival.statements
    )
