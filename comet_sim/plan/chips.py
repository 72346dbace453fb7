"""Whether all the chips of a plan go through the same iterations, on tiles of the same sizes."""

from collections.abc import Sequence

from comet_sim.plan.model import Layout, Statement


def alike_chips(statements: Sequence[Statement]) -> tuple[int, ...]:
    """The chips of a plan if there are several and the first can answer for all; else none."""
    layouts = dict.fromkeys(stmt.layout for stmt in statements)
    used = {tuple(cell.child for cell in layout.cells[0]) for layout in layouts}
    if len(used) != 1 or len(chips := used.pop()) == 1:
        return ()
    return chips if all(map(_shared_evenly, layouts)) else ()


def _shared_evenly(layout: Layout) -> bool:
    if any(0 in deal.slots for deal in layout.dealt):
        return False
    split = {dim for cell in layout.cells[0] for dim, offset in cell.offsets.items() if offset}
    mask = layout.operation.causal
    if split & {*layout.scale, *((mask.query, mask.key) if mask else ())}:
        return False
    for node, tile_sizes in zip(layout.path, layout.tile_sizes, strict=True):
        if node.level_depth >= 0:
            break
        # A loop or a cut above the chips may leave a last tile that they cannot share evenly.
        if node.loops or tile_sizes:
            return False
    covered = layout.extents(0, -1)
    return all(covered[dim] <= size for dim, size in layout.sizes.items() if dim in split)
