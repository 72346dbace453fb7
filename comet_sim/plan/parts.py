"""Partial sums: when a drained tile has to be combined with one that the parent already holds."""

from comet_sim.plan.model import Plan, Position, Statement, TemporalLoop
from comet_sim.spec.mapping import combine_operation


def combining(stmt: Statement) -> str:
    """How parts of the result of a statement's operation are joined, and "" if it has none."""
    operation, step = stmt.layout.operation, stmt.layout.path[-1].tile.step
    assert step is not None
    if not operation.reduced_dims:
        return ""
    return combine_operation(step.type)


def fresh_loops(drain: Statement, child: Position) -> tuple[TemporalLoop, ...] | None:
    """The loops in whose first iteration a child's drained tile is the parent's first part.

    In every other iteration the tile has to be combined with what the parent holds. None means that
    it always has to, because another child brings the first part. An empty tuple means that it
    never has to: the tile comes once, or the child has read the running sum back and continued it.
    """
    layout = drain.layout
    if not combining(drain):
        return ()
    cell = next(
        cell for cell in layout.cells[drain.level_depth] if cell.child == child[drain.level_depth]
    )
    if not cell.leads(drain.writes.dims):
        return None
    back = drain.reads[0].statements[0]
    if back.kind == "readback" and back.writes is drain.reads[0]:
        return ()
    warm = Plan.warm_loops(drain.writes, layout, child)
    return tuple(loop for loop in warm if loop in drain.loops and loop not in drain.last)
