"""Finds the loops over keys that may skip the iterations in which a mask hides everything."""

from comet_sim.plan.model import Statement, TemporalLoop
from comet_sim.spec.problem import Problem


def bound_loops(problem: Problem, statements: list[Statement]) -> None:
    """Sets `bound` or `masked` on each loop over keys that can skip iterations.

    A loop can do so if all its computations have the same mask, and nothing outside the loop needs
    the tiles that the skipped iterations would have made. Where all tiles are whole and there is no
    window, one formula bounds the loop on all instances. Otherwise `tiling` works out each range.
    """
    computes = [stmt for stmt in statements if stmt.kind == "compute"]
    masks = [stmt.layout.operation.causal for stmt in computes]
    uneven = any(s.layout.uneven for s in computes) or any(mask and mask.window for mask in masks)
    for loop in dict.fromkeys(loop for stmt in computes for loop in stmt.layout.strides):
        inside = [stmt for stmt in computes if loop in stmt.layout.strides]
        made = {stmt.writes.tensor for stmt in inside if loop.dim in stmt.writes.dims}
        needed_outside = set(problem.outputs).union(
            *(stmt.layout.operation.inputs for stmt in computes if stmt not in inside)
        )
        if uneven:
            mask, *others = {stmt.layout.operation.causal for stmt in inside}
            loop.masked = bool(mask and mask.key == loop.dim and not others)
            loop.masked &= not made & needed_outside
            continue
        bounds = {_bound(problem, stmt, loop) for stmt in inside}
        # The innermost loop on the keys is enough, and keeps bounds from depending on bounds.
        innermost = not any(
            other.dim == loop.dim for stmt in inside for other in _after(stmt, loop)
        )
        if len(bounds) == 1 and innermost and not made & needed_outside:
            loop.bound = bounds.pop()


def _after(stmt: Statement, loop: TemporalLoop) -> tuple[TemporalLoop, ...]:
    return stmt.loops[stmt.loops.index(loop) + 1 :]


def _bound(
    problem: Problem, stmt: Statement, loop: TemporalLoop
) -> tuple[int, tuple[tuple[TemporalLoop, int], ...], int] | None:
    """The `TemporalLoop.bound` that a statement's mask allows, or None if it allows none.

    The loop has to reach the last key that the last query of the current tile may see.
    """
    mask, strides = stmt.layout.operation.causal, stmt.layout.strides
    if mask is None or mask.key != loop.dim:
        return None
    outer = [other for other in stmt.loops[: stmt.loops.index(loop)] if other in strides]
    queries = [other for other in outer if other.dim == mask.query]
    if not queries:
        return None
    last_query = stmt.layout.extents(0, -1)[mask.query] - 1
    last_query -= sum((other.count - 1) * strides[other] for other in queries)
    terms = [(other, strides[other]) for other in queries]
    terms += [(other, -strides[other]) for other in outer if other.dim == mask.key]
    shift = problem.sizes[mask.key] - problem.sizes[mask.query]
    return last_query + shift, tuple(terms), strides[loop]
