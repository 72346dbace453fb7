"""The kernels of a mapping: the parts that are launched one after another."""

from collections.abc import Sequence

from comet_sim.plan.lanes import sequential
from comet_sim.plan.model import Statement
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import MATRIX_TYPES, Tile


def kernels(hardware: Hardware, statements: Sequence[Statement]) -> list[list[Statement]]:
    """The statements of each kernel, in order.

    A kernel ends between two children of the mapping's root if a sequential binding joins them, no
    loop encloses both, and they share data only through the root memory. A collective that stands
    between two kernels belongs to the earlier.
    """
    last_use = {
        buffer: index
        for index, stmt in enumerate(statements)
        for buffer in stmt.buffers
        if buffer.level != hardware.root
    }
    found: list[list[Statement]] = [[]]
    in_use_until = -1
    for index, stmt in enumerate(statements):
        if in_use_until < index and _follows(found[-1], stmt):
            found.append([])
        found[-1].append(stmt)
        in_use_until = max(in_use_until, *(last_use.get(each, -1) for each in stmt.buffers))
    return found


def set_feeding_loops(hardware: Hardware, statements: Sequence[Statement]) -> None:
    """Sets `feeding` for each computation whose unit has a cost for a new output tile."""
    leaves = [(s, s.node) for s in statements if s.kind == "compute" and isinstance(s.node, Tile)]
    for index, (stmt, leaf) in enumerate(leaves):
        if hardware.unit(leaf.entries[0].child).output_tile_cycles:
            summed = {
                loop
                for later, node in leaves[index:]
                if node.step and node.step.type in MATRIX_TYPES
                for loop in later.loops
                if loop.dim in later.layout.operation.reduced_dims
            }
            # In any other loop it adds to its own result, which is no new tile either.
            stmt.feeding = tuple(loop for loop in stmt.writes.loops if loop in summed)


def _follows(kernel: list[Statement], stmt: Statement) -> bool:
    """Whether a statement is under a later child of the root, which waits for all of `kernel`."""
    if not kernel or len(stmt.path) < 2:
        return False
    (root, child), before = stmt.path[0], kernel[-1]
    return (
        not root.loops
        and child != before.path[0][1]
        and sequential(before, stmt)
        and any(each.kind == "compute" for each in kernel)
    )
