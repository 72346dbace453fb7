"""Which blocks of keys each tile of queries sees, and which tiles have the same work to do."""

from collections.abc import Iterator
from math import gcd

import numpy as np

from comet_sim.plan.boxes import Boxes
from comet_sim.plan.model import Deal, Statement, TemporalLoop
from comet_sim.plan.waves import Integers
from comet_sim.spec.problem import Problem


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
    for inner in stmt.loops[stmt.loops.index(loop) + 1 :]:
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


def growing_tiles(problem: Problem, stmt: Statement, deal: Deal, room: int) -> int | None:
    """How many dealt query tiles come before a window starts to slide, rounded down to even.

    It is None without a window, and 0 if the deal has only part of the queries.
    """
    mask = stmt.layout.operation.causal
    if mask is None or not mask.window:
        return None
    if room < problem.sizes[mask.query]:
        return 0
    unslid = mask.window - (problem.sizes[mask.key] - problem.sizes[mask.query])
    return max(0, min(unslid, room)) // stmt.layout.dealt[deal][mask.query] // 2 * 2


def stand_ins(
    problem: Problem, stmt: Statement, keys: TemporalLoop, deal: Deal, room: int
) -> Integers | None:
    """For each dealt query tile of a box of `room` queries, one that has the same work to do.

    Once a window slides, all tiles are alike. Before that, and under a plain mask, pairs are alike
    as wholes: what one pair's light tile does less, its heavy tile does more.
    """
    mask = stmt.layout.operation.causal
    assert mask is not None
    paired = deal.halves is not None and deal.halves.dim == mask.query
    if not (paired or mask.window) or not _linear(problem, stmt, keys):
        return None
    tile, block = stmt.layout.dealt[deal][mask.query], stmt.layout.strides[keys]
    tiles = np.arange(-(-room // tile), dtype=np.int64)
    pairs = tiles[: growing_tiles(problem, stmt, deal, room) if paired else 0]
    half, short_block = len(pairs) // 2, problem.sizes[mask.key] % block
    # The tiles at the end that stand for themselves: one that is smaller, for a start.
    odd = int(room % tile > 0)
    if room == problem.sizes[mask.query] and tile == stmt.extents[mask.query]:
        # Each tile's place is known, and so are its key blocks and whether the last is short.
        own_key = tiles * tile + problem.sizes[mask.key] - room
        stop = (own_key + tile - 1) // block + 1
        start = np.maximum(0, own_key + 1 - mask.window) // block if mask.window else 0
        work = 3 * (stop - start) + (stop * block > problem.sizes[mask.key])
        pair_work = work[:half] + work[: len(pairs)][::-1][:half]
    else:
        # Tiles that are a period apart lie alike on the blocks, unless they reach a short one.
        work = tiles % (block // gcd(tile, block))
        pair_work = work[:half]
        if short_block:
            odd = 1 + max(0, -(-(short_block - (room % tile or tile)) // tile))
    regular = max(0, len(tiles) - odd)
    if mask.window:
        sliding = slice(-(-mask.window // tile), regular)
        _level(tiles[sliding], work[sliding])
    light = slice(max(0, len(pairs) - regular), half)
    _level(pairs[light], pair_work[light])
    pairs[::-1][:half] = len(pairs) - 1 - pairs[:half]
    return tiles


def _level(tiles: Integers, work: Integers) -> None:
    """Replaces each of `tiles` by the last of them that has the same `work`."""
    _, last, kind = np.unique(work[::-1], return_index=True, return_inverse=True)
    tiles[::-1] = tiles[::-1][last][kind]
