"""What a report tells of a plan: each operation's loops, and the buffers that have one slot."""

from comet_sim.plan.model import Plan, Statement
from comet_sim.program.program import LoopNest, SingleBuffer
from comet_sim.spec.hardware import CHIPS
from comet_sim.spec.job import Workload
from comet_sim.spec.mapping import Tile


def loop_nest(group: str, stmt: Statement) -> LoopNest:
    """The loops around a computation."""
    assert isinstance(stmt.node, Tile)
    layout, tiles = stmt.layout, []
    for node, factors in zip(layout.path, layout.factors, strict=True):
        entry = node.tile.entries[0]
        if node.level_depth < 0:
            over = ""
            loops = [(lp.dim or "waves", lp.count) for lp in node.loops if lp in layout.strides]
        else:
            over = CHIPS if entry.target == CHIPS else entry.child
            loops = [("tiles", node.tile.instances), *factors.items()]
        loops = [(dim, count) for dim, count in loops if count > 1]
        if loops and not node.tile.step:
            tiles.append((over, tuple(loops)))
    extents = tuple((dim, stmt.extents[dim]) for dim in stmt.dims)
    return LoopNest(group, layout.operation.name, tuple(tiles), extents)


def single_buffers(workload: Workload, planned: Plan) -> list[SingleBuffer]:
    tensors: dict[str, dict[str, None]] = {}
    for buffer in planned.buffers:
        if buffer.cramped:
            tensors.setdefault(buffer.level, {})[buffer.tensor] = None
    lead = f"{workload.name}, in its share of the buffers: " if workload.room_bytes else ""
    return [
        SingleBuffer(
            workload.name,
            level,
            tuple(names),
            f"{lead}{level} has no room for a second tile of {', '.join(names)}, so moving one "
            "tile cannot overlap with using the last.",
        )
        for level, names in tensors.items()
    ]
