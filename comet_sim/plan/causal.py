"""Skips the iterations of a loop over keys in which a mask hides everything."""

from collections.abc import Callable, Iterator
from math import gcd

import numpy as np

from comet_sim.plan.boxes import Boxes
from comet_sim.plan.deals import Integers
from comet_sim.plan.model import Deal, Statement, TemporalLoop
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


def visible_iterations(
    problem: Problem, stmt: Statement, loop: TemporalLoop, boxes: Boxes
) -> Iterator[tuple[int, int, int]]:
    """For each row that sees any key: (row, first iteration of `loop`, one past the last).

    `boxes` are those of the computation as it enters the loop.
    """
    mask, dims = stmt.layout.operation.causal, stmt.layout.operation.dims
    assert mask is not None
    queries, keys = problem.sizes[mask.query], problem.sizes[mask.key]
    first, end = (array[:, dims.index(mask.query)] for array in (boxes.origin, boxes.end))
    end = np.minimum(np.minimum(end, queries), first + _span(stmt, loop, mask.query))
    # The queries' own keys, counted from the loop's first key.
    own = keys - queries - boxes.origin[:, dims.index(mask.key)]
    stride = stmt.layout.strides[loop]
    stop = (end - 1 + own) // stride + 1
    lowest = first + own - (mask.window or keys) + 1
    start = np.maximum(0, (lowest - _span(stmt, loop, mask.key)) // stride + 1)
    rows = np.flatnonzero(~boxes.idle & (first < end) & (start < stop))
    return zip(rows.tolist(), start[rows].tolist(), stop[rows].tolist(), strict=True)


def _span(stmt: Statement, loop: TemporalLoop, dim: str) -> int:
    """From the first element of `dim` to the last that one iteration of `loop` touches."""
    span, layout = stmt.extents[dim], stmt.layout
    for inner in _after(stmt, loop):
        if inner.deal is None and inner.dim == dim and inner in layout.strides:
            span += (inner.count - 1) * layout.strides[inner]
        elif inner.deal and inner is inner.deal.waves and dim in inner.deal.grid:
            span += (inner.deal.grid[dim] - 1) * layout.dealt[inner.deal][dim]
    return span


def _linear(problem: Problem, stmt: Statement, keys: TemporalLoop) -> bool:
    """Whether moving a query tile by a block of keys moves both ends of `keys` by one iteration."""
    mask, layout = stmt.layout.operation.causal, stmt.layout
    assert mask is not None
    whole = layout.extents(0, -1)
    return (
        problem.sizes[mask.key] >= problem.sizes[mask.query]
        and layout.strides[keys] == stmt.extents[mask.key]
        and keys.count * layout.strides[keys] == whole[mask.key]
        and all(d in layout.sizes or whole[d] == problem.sizes[d] for d in (mask.query, mask.key))
    )


def steady_iterations(
    problem: Problem, stmt: Statement, keys: TemporalLoop, loop: TemporalLoop, full_tiles: int
) -> range:
    """The iterations of a loop on the queries in which a window spans equally many key blocks."""
    mask, strides = stmt.layout.operation.causal, stmt.layout.strides
    if not (mask and mask.window and loop.dim == mask.query and _linear(problem, stmt, keys)):
        return range(0)
    if strides[loop] % strides[keys]:
        return range(0)
    return range(-(-mask.window // strides[loop]), max(0, full_tiles - 1))


def stand_ins(
    problem: Problem, stmt: Statement, keys: TemporalLoop, deal: Deal, room: int
) -> Callable[[int], Integers] | None:
    """For each dealt query tile of a box of `room` queries, one that has the same work to do.

    Under a window, that holds of all tiles away from the ends. Under a plain mask it holds of pairs
    as wholes: what one pair's light tile does less, its heavy tile does more.
    """
    mask = stmt.layout.operation.causal
    assert mask is not None
    paired = deal.halves is not None and deal.halves.dim == mask.query
    if paired == bool(mask.window) or not _linear(problem, stmt, keys):
        return None
    tile, block = stmt.layout.dealt[deal][mask.query], stmt.layout.strides[keys]
    # Tiles that are this many apart lie alike on the blocks of keys.
    period = block // gcd(tile, block)
    # The tiles at the end that are smaller, or reach a smaller block of keys.
    short_block = problem.sizes[mask.key] % block
    odd = 0
    if room % tile or short_block:
        odd = 1 + max(0, -(-(short_block - (room % tile or tile)) // tile))

    def of(count: int) -> Integers:
        tiles = np.arange(count, dtype=np.int64)
        first = -(-mask.window // tile) if mask.window else odd
        alike = tiles[first : max(0, count - odd) if mask.window else count // 2]
        if len(alike):
            alike += (alike[-1] - alike) // period * period
        if paired:
            tiles[::-1][: count // 2] = count - 1 - tiles[: count // 2]
        return tiles

    return of
