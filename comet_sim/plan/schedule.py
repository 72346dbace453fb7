"""Chooses the loops in which each statement runs, and the order of the statements.

This is loop-invariant code motion. A statement is hoisted out of the innermost loops that change
nothing for it: in a GEMM with K innermost, the drain of C runs once, after the K loop. It cannot
leave such a loop further out, but may run in only its first or its last iteration.
"""

from collections.abc import Callable
from itertools import groupby

from comet_sim.plan.model import Statement, TemporalLoop, TileBuffer


def schedule(statements: list[Statement]) -> list[Statement]:
    """Sets `loops`, `first`, `last` and `revisits`, and drops the readbacks that are not needed."""
    around = {
        stmt: tuple(loop for tile_node, _ in stmt.path for loop in tile_node.loops)
        for stmt in statements
    }
    before = _dependencies(statements)
    owned = _owned_loops(statements, around)
    depth = {
        stmt: max((i + 1 for i, loop in enumerate(around[stmt]) if loop in owned[stmt]), default=0)
        for stmt in statements
    }
    loops = {loop: i for stmt in statements for i, loop in enumerate(around[stmt])}
    under = {loop: [stmt for stmt in statements if loop in around[stmt]] for loop in loops}
    for loop in sorted(loops, key=loops.__getitem__, reverse=True):
        # A statement stays in the loop if it depends on one inside, and one inside depends on it.
        inside = {stmt for stmt in under[loop] if depth[stmt] > loops[loop]}
        for stmt in _later(inside, under[loop], before) & _earlier(inside, under[loop], before):
            depth[stmt] = max(depth[stmt], loops[loop] + 1)
    for stmt in statements:
        stmt.loops = around[stmt][: depth[stmt]]
    for loop, members in under.items():
        _choose_iterations(loop, members, {s for s in members if loop in owned[s]}, before)
    kept = [stmt for stmt in statements if stmt.kind != "readback" or _revisited(stmt, statements)]
    for loop in sorted(loops, key=loops.__getitem__, reverse=True):
        kept = _peeled(loop, kept, around, before)
    return _in_order(kept, 0, around, before)


def _dependencies(statements: list[Statement]) -> dict[Statement, set[Statement]]:
    """For each statement, the earlier ones that share a buffer with it that either writes."""
    users: dict[TileBuffer, list[Statement]] = {}
    before: dict[Statement, set[Statement]] = {}
    for stmt in statements:
        before[stmt] = {
            other
            for buffer in stmt.buffers
            for other in users.get(buffer, ())
            if buffer in (stmt.writes, other.writes)
        }
        for buffer in stmt.buffers:
            users.setdefault(buffer, []).append(stmt)
    return before


def _owned_loops(
    statements: list[Statement], around: dict[Statement, tuple[TemporalLoop, ...]]
) -> dict[Statement, set[TemporalLoop]]:
    """For each statement, the loops in whose every iteration it has something new to do."""
    owned: dict[Statement, set[TemporalLoop]] = {}
    carried: dict[TileBuffer, str] = {}
    for stmt in reversed(statements):
        owned[stmt] = set(stmt.layout.strides)
        if stmt.kind != "compute":
            owned[stmt] = {loop for loop in owned[stmt] if loop.moves(stmt.writes.dims)}
            continue
        for deal in stmt.layout.dealt:
            # An outer loop on a dealt dimension may bring a smaller box, which is dealt anew.
            outer = around[stmt][: around[stmt].index(deal.waves)]
            owned[stmt].update(loop for loop in outer if loop.moves(deal.grid))
        if carry := stmt.layout.operation.carry:
            carried[stmt.writes] = carry.over
        over = {carried[buffer] for buffer in stmt.buffers if buffer in carried}
        owned[stmt].update(loop for loop in around[stmt] if loop.dim in over)
    return owned


def _later(
    start: set[Statement], statements: list[Statement], before: dict[Statement, set[Statement]]
) -> set[Statement]:
    """The statements in `start`, and all that depend on them, directly or not."""
    found = set(start)
    for stmt in statements:
        if before[stmt] & found:
            found.add(stmt)
    return found


def _earlier(
    start: set[Statement], statements: list[Statement], before: dict[Statement, set[Statement]]
) -> set[Statement]:
    """The statements in `start`, and all that they depend on, directly or not."""
    found = set(start)
    for stmt in reversed(statements):
        if stmt in found:
            found |= before[stmt]
    return found


def _choose_iterations(
    loop: TemporalLoop,
    statements: list[Statement],
    owners: set[Statement],
    before: dict[Statement, set[Statement]],
) -> None:
    """Confines statements to the loop's first or last iteration, where that is enough.

    `owners` have new work in every iteration. Another computation runs in the last if it only
    consumes their results, and in the first if the loop does not change its inputs. A transfer
    follows the computation that it serves.
    """
    changing = _later(owners, statements, before)
    needed = _earlier(owners, statements, before)
    others = [stmt for stmt in statements if loop in stmt.loops and stmt not in owners]
    computes = {stmt.layout.operation.name: stmt for stmt in statements if stmt.kind == "compute"}
    for stmt in (stmt for stmt in others if stmt.kind == "compute"):
        if stmt in changing and stmt not in needed:
            stmt.last += (loop,)
        elif stmt not in changing and not (stmt in needed and loop in stmt.layout.repeats):
            stmt.first += (loop,)
    for stmt in (stmt for stmt in others if stmt.kind != "compute"):
        compute = computes.get(stmt.layout.operation.name)
        # An input that has been gathered stays gathered.
        gathers_input = stmt.kind == "collective" and not before[stmt]
        if gathers_input or (compute and loop in compute.first):
            stmt.first += (loop,)
        elif compute and (loop in compute.last or loop not in compute.loops):
            stmt.last += (loop,)
    for stmt in reversed(others):
        # A partial sum that stays in its buffer needs one collective, when it is complete.
        readers = [
            s for s in statements if stmt in before[s] and loop in s.loops and loop not in s.last
        ]
        if stmt.kind == "collective" and stmt in changing and not readers:
            stmt.last = tuple(dict.fromkeys((*stmt.last, loop)))


def _peeled(
    loop: TemporalLoop,
    statements: list[Statement],
    around: dict[Statement, tuple[TemporalLoop, ...]],
    before: dict[Statement, set[Statement]],
) -> list[Statement]:
    """Moves what runs only in the first iteration before the loop, and in the last after it."""
    under = [stmt for stmt in statements if loop in around[stmt]]
    inside = {stmt for stmt in under if loop in stmt.loops}

    def movable(chosen: set[Statement], spread: Callable[..., set[Statement]]) -> set[Statement]:
        """The statements of `chosen` that can leave the loop, with those that must go along.

        One cannot leave if it would take along a statement that stays, or shares an inner loop with
        one.
        """
        while True:
            staying = inside - chosen
            inner = {lp for stmt in staying for lp in stmt.loops[stmt.loops.index(loop) + 1 :]}
            stuck = {
                stmt
                for stmt in chosen
                if inner.intersection(stmt.loops) or spread({stmt}, under, before) & staying
            }
            if not stuck:
                return spread(chosen, under, before).intersection(under)
            chosen -= stuck

    head = movable({stmt for stmt in inside if loop in stmt.first}, _earlier)
    tail = movable({stmt for stmt in inside if loop in stmt.last}, _later) - head
    for stmt in head | tail:
        around[stmt], stmt.loops, stmt.first, stmt.last = (
            tuple(other for other in loops if other is not loop)
            for loops in (around[stmt], stmt.loops, stmt.first, stmt.last)
        )
    moved = iter(sorted(under, key=lambda stmt: (stmt in tail) - (stmt in head)))
    return [next(moved) if stmt in under else stmt for stmt in statements]


def _revisited(readback: Statement, statements: list[Statement]) -> bool:
    """Whether a readback is needed: its tile is drained and later continued. Sets `revisits`."""
    drain = next(s for s in statements if s.kind == "drain" and s.reads == (readback.writes,))
    readback.revisits = tuple(
        loop
        for loop in readback.loops
        if loop in readback.layout.strides and not loop.moves(readback.writes.dims)
    )
    return bool(readback.revisits) and drain.loops == readback.loops


def _in_order(
    statements: list[Statement],
    depth: int,
    around: dict[Statement, tuple[TemporalLoop, ...]],
    before: dict[Statement, set[Statement]],
) -> list[Statement]:
    """The statements in running order, with hoisted ones before or after the loop they left."""
    ordered: list[Statement] = []
    for loop, run in groupby(statements, key=lambda stmt: around[stmt][depth : depth + 1]):
        members = list(run)
        if not loop:
            ordered += members
            continue
        inside = [stmt for stmt in members if len(stmt.loops) > depth]
        late = _later(set(inside), members, before)
        ordered += [stmt for stmt in members if stmt not in late]
        ordered += _in_order(inside, depth + 1, around, before)
        ordered += [stmt for stmt in members if stmt in late and len(stmt.loops) <= depth]
    return ordered
