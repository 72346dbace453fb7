"""Lanes: sets of statements that run one after another on an instance, and so share a thread."""

from comet_sim.plan.model import Statement
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Collective


def sequential(a: Statement, b: Statement) -> bool:
    """Whether two computations or collectives may not overlap on an instance."""
    for (tile_node, i), (_, j) in zip(a.path, b.path, strict=False):
        if i != j:
            joins = tile_node.tile.bindings[min(i, j) : max(i, j)]
            return all(binding == "sequential" for binding in joins)
    return False


def reach(hardware: Hardware, stmt: Statement) -> int:
    """The number of leading indices of a position that identify a statement's instance.

    Trailing levels with a fanout of 1 are left out, so that a core's buffer and its only unit count
    as the same instance.
    """
    node = stmt.node
    fanouts = hardware.fanouts[
        node.level if isinstance(node, Collective) else node.entries[0].child
    ]
    return max(
        (level_depth + 1 for level_depth, fanout in enumerate(fanouts) if fanout > 1), default=0
    )


def assign_lanes(hardware: Hardware, statements: list[Statement]) -> None:
    """Sets each statement's `lane`.

    Every transfer gets a lane of its own, as a DMA queue would. Computations and collectives share
    one if they run on the same instances and sequential bindings join them.
    """
    lanes: list[list[Statement]] = []
    for stmt in statements:
        stmt.lane = len(lanes)
        for number, lane in enumerate(lanes):
            if (
                max(stmt.entry, lane[0].entry) < 0
                and reach(hardware, stmt) == reach(hardware, lane[0])
                and all(sequential(stmt, other) for other in lane)
            ):
                stmt.lane = number
        if stmt.lane == len(lanes):
            lanes.append([])
        lanes[stmt.lane].append(stmt)
