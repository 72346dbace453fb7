"""The cost of a tile whose groups overlap as the stages of a pipeline."""

from collections.abc import Sequence

from comet_sim.analytic.comet.costs import TileCost
from comet_sim.analytic.comet.group import Port, StreamGroup
from comet_sim.analytic.comet.scope import unpriced


def pipeline_cycles(tile: TileCost, stages: Sequence[StreamGroup]) -> int:
    alone = _fill_and_drain(tile, stages)
    return alone + sum(max(0, busy - alone) for busy in _port_conflicts(tile))


def _fill_and_drain(tile: TileCost, stages: Sequence[StreamGroup]) -> int:
    """The slowest stage's total, and the steps before it starts and after it ends."""
    if not stages:
        raise unpriced("a pipeline in which no stage moves data", tile.node.place)
    n = tile.iterations

    def time(stage: StreamGroup, iteration: int) -> int:
        if stage.iterations is not None and iteration >= stage.iterations:
            raise unpriced(
                "a pipeline stage that has fewer iterations than the tile around it",
                tile.node.place,
            )
        ramp = stage.up if iteration == 0 else stage.down if iteration == n - 1 else 0
        return stage.window // n + stage.stalls.at(iteration) + ramp

    totals = [stage.total for stage in stages]
    slowest = totals.index(max(totals))
    return totals[slowest] + sum(
        max(time(stage, step - q) for q, stage in enumerate(stages) if 0 <= step - q < n)
        for step in (*range(slowest), *range(slowest + n, n + len(stages) - 1))
    )


def _port_conflicts(top: TileCost) -> list[int]:
    """For each depth, the busy time of the busiest port that two or more groups use."""
    iterations: dict[int, int] = {}
    users: dict[tuple[int, Port], list[int]] = {}
    breadth_first = [(top, 0)]
    for tile, depth in breadth_first:
        iterations[depth] = tile.iterations
        for group in tile.groups:
            for port, busy in group.busy.items():
                if busy:
                    users.setdefault((depth, port), []).append(busy)
        for child in tile.children:
            if isinstance(child, TileCost):
                same_level = child.node.entries[0].target == tile.node.entries[0].target
                beside = same_level and not child.node.temporal
                breadth_first.append((child, depth if beside else depth + 1))
    busiest = [0] * len(iterations)
    for (depth, _), times in users.items():
        if len(times) > 1:
            busiest[depth] = max(busiest[depth], sum(times))
    executions = 1
    for depth in range(len(busiest)):
        busiest[depth] *= executions
        executions *= iterations[depth]
    return busiest
