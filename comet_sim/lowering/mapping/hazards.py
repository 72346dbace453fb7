"""Which statement must wait for which, because they share a buffer or a binding orders them.

Every hazard follows the order in which one processor would run the statements, so none can
deadlock.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from comet_sim.plan.lanes import sequential
from comet_sim.plan.model import Statement, TileBuffer, shared_depth
from comet_sim.program.instructions import Reason


class Hazard(NamedTuple):
    """A dependence: `waiter` may start only after `giver` has finished.

    It holds once in each iteration of the first `depth` loops, and `lead` is its distance in
    iterations. With two buffer slots, for example, a fill waits for the computation with a lead of
    2: fill number i needs the slot that computation i - 2 frees.
    """

    giver: Statement
    waiter: Statement
    depth: int
    lead: int
    reason: Reason
    # Whether it waits for the giver's transfer to arrive, and not only to leave.
    arrival: bool = False
    # Whether it concerns single tiles, and not the buffer as a whole.
    by_tile: bool = False


def buffer_hazards(buffer: TileBuffer, statements: Sequence[Statement]) -> list[Hazard]:
    """The hazards among the `statements` that use one instance of a buffer."""
    found = [*_within_iteration(buffer, statements), *_between_iterations(buffer, statements)]
    if buffer.loops:
        # A partial sum must have landed before it can be read back.
        spills = buffer.statements[0].kind == "readback" and buffer.statements[0].writes is buffer
        found += [
            Hazard(
                last,
                first,
                len(buffer.loops),
                buffer.slots,
                "space",
                spills or last.writes is buffer,
            )
            for last in _outermost(buffer, statements[::-1])
            for first in _outermost(buffer, statements)
            if first is not last
        ]
    return found


def reuse_hazards(
    early: TileBuffer,
    early_statements: Sequence[Statement],
    late: TileBuffer,
    late_statements: Sequence[Statement],
) -> Iterator[Hazard]:
    """The hazards between two buffers that take turns at the same addresses."""
    depth = shared_depth(early_statements[-1].loops, late_statements[0].loops)
    for last in _outermost(early, early_statements[::-1]):
        for first in _outermost(late, late_statements):
            yield Hazard(last, first, depth, 0, "space", last.writes is early)
    for last in _outermost(late, late_statements[::-1]) if depth else ():
        for first in _outermost(early, early_statements):
            yield Hazard(last, first, depth, 1, "space", last.writes is late)


def order_hazards(statements: Sequence[Statement]) -> list[Hazard]:
    """The hazards that sequential bindings make between the statements of two lanes.

    A hazard that another implies is left out.
    """
    pairs = [
        (a, b, shared_depth(a.loops, b.loops))
        for index, b in enumerate(statements)
        for a in statements[:index]
        if a.lane != b.lane and sequential(a, b)
    ]
    found = [Hazard(a, b, depth, 0, _reason(a)) for a, b, depth in pairs]
    found += [Hazard(b, a, depth, 1, _reason(b)) for a, b, depth in pairs if depth]
    order = statements.index

    def implies(one: Hazard, other: Hazard) -> bool:
        return (
            one is not other
            and one.giver.lane == other.giver.lane
            and one.giver.loops[: one.depth] == other.giver.loops[: other.depth]
            and order(one.giver) >= order(other.giver)
            and (one.lead, order(one.waiter)) <= (other.lead, order(other.waiter))
        )

    return [hazard for hazard in found if not any(implies(other, hazard) for other in found)]


def _within_iteration(buffer: TileBuffer, statements: Sequence[Statement]) -> Iterator[Hazard]:
    """The hazards on one tile: reads after its write, and writes after earlier uses."""
    for index, stmt in enumerate(statements):
        earlier = _outermost(buffer, statements[:index][::-1])
        if stmt.writes is not buffer:
            earlier = [other for other in statements[:index] if other.writes is buffer][-1:]
        for other in earlier:
            # The drain of a tile that was read back follows it through the child's buffer.
            if (other.kind, stmt.kind) != ("readback", "drain") or other.writes is buffer:
                yield _on_data(buffer, other, stmt, shared_depth(other.loops, stmt.loops), 0)


def _between_iterations(buffer: TileBuffer, statements: Sequence[Statement]) -> Iterator[Hazard]:
    """The hazards across iterations of inner loops that return to the same elements."""
    scope = len(buffer.loops)
    depths = {lp: i + 1 for stmt in statements for i, lp in enumerate(stmt.loops) if i >= scope}
    for loop, depth in depths.items():
        inside = [s for s in statements if loop in s.loops and loop not in (*s.first, *s.last)]
        if loop.dim in buffer.dims and all(loop in stmt.layout.strides for stmt in inside):
            continue
        for last in _outermost(buffer, inside[::-1]):
            for first in _outermost(buffer, inside):
                # The child's slots keep a readback behind the drain that it depends on.
                spill = (first.kind, last.kind) == (
                    "readback",
                    "drain",
                ) and first.writes in last.reads
                if first is not last and buffer in (first.writes, last.writes) and not spill:
                    yield _on_data(buffer, last, first, depth, 1)


def _on_data(
    buffer: TileBuffer, giver: Statement, waiter: Statement, depth: int, lead: int
) -> Hazard:
    wrote = giver.writes is buffer
    return Hazard(giver, waiter, depth, lead, _reason(giver) if wrote else "space", wrote, True)


def _outermost(buffer: TileBuffer, statements: Sequence[Statement]) -> list[Statement]:
    """The first statement if it writes the buffer, and otherwise all before the first write.

    These are the uses that no other use precedes. Given the statements in reverse, they are the
    uses that no other follows.
    """
    found: list[Statement] = []
    for stmt in statements:
        if stmt.writes is buffer:
            return found or [stmt]
        found.append(stmt)
    return found


def _reason(giver: Statement) -> Reason:
    return "collective" if giver.kind == "collective" else "data"
