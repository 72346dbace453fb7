"""Which statements must share their classes, and whether finding classes is worth it.

Work that may use a compute unit at the same time must agree on which instance stands for which,
or it would not meet there. Work that runs strictly in turn need not, and so one stage's classes do
not split another's.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby
from math import prod

from comet_sim.lowering.mapping.classes import Classes
from comet_sim.plan.model import Plan, Statement
from comet_sim.spec.job import Workload

# A run of fewer tasks than this is simulated instance by instance.
FEWEST_TASKS = 20_000
# About how many iterations of a long loop are simulated before the rest is skipped.
_WARM_UP = 8
# Lowering a statement on one instance costs about as much as simulating this many tasks.
_LOWERING_TASKS = 8


def worth_merging(plans: Sequence[Plan], depth: int = 0) -> bool:
    """Whether simulating every instance would be slow, by a count of the tasks to expect.

    The levels above `depth` count as one instance each.
    """
    tasks = (
        prod(map(len, stmt.layout.cells[depth : stmt.level_depth + 1])) * expected_tasks(stmt)
        for plan in plans
        for stmt in plan.statements
    )
    return sum(tasks) >= FEWEST_TASKS


def worth_merging_further(classes: Mapping[Statement, Classes]) -> bool:
    """As `worth_merging`, for statements that have these classes already."""
    tasks = (
        len({own.of(at) for at, _ in own.instances(stmt, ())}) * expected_tasks(stmt)
        for stmt, own in classes.items()
    )
    return sum(tasks) >= FEWEST_TASKS


def expected_tasks(stmt: Statement) -> int:
    """What a statement costs on one instance, in simulated tasks."""
    # A loop on whose index another's trip count depends is never skipped.
    unskipped = {outer for loop in stmt.loops if loop.bound for outer, _ in loop.bound[1]}
    if any(loop.masked for loop in stmt.loops):
        unskipped.update(loop for loop in stmt.loops if not loop.masked)
    runs = prod(
        loop.count if loop in unskipped else min(loop.count, _WARM_UP) for loop in stmt.loops
    )
    if stmt.groups:
        # A participant sends and combines at least once for each doubling of its group.
        runs *= 2 * len(stmt.groups[0]).bit_length()
    return runs + _LOWERING_TASKS


def overlapping(workloads: Sequence[Workload]) -> list[list[int]]:
    """The indices of the workloads in runs, each of which ends before the next run starts."""
    names = {workload.name for workload in workloads}
    # Each workload's ancestors. What it waits for outside the list may hide more of them.
    earlier: dict[str, set[str]] = {}
    for workload in workloads:
        direct = names.intersection(workload.after)
        earlier[workload.name] = direct.union(*(earlier.get(name, ()) for name in direct))
    runs: list[list[int]] = []
    for index, workload in enumerate(workloads):
        run = [index]
        while any(workloads[i].name not in earlier[workload.name] for past in runs for i in past):
            run = runs.pop() + run
        runs.append(run)
    return runs


def stages(plan: Plan) -> list[list[Statement]]:
    """The statements under each child of the tree's first fork, if those children run in turn.

    Transfers above the fork belong to the stage in whose turn they run.
    """
    whole = [list(plan.statements)]
    working = [stmt for stmt in plan.statements if stmt.entry < 0]
    for steps in zip(*(stmt.path for stmt in working), strict=False):
        node = steps[0][0]
        if node.loops:
            break
        if len({child for _, child in steps}) > 1:
            if any(binding != "sequential" for binding in node.tile.bindings):
                break
            turn, turns = 0, {}
            for stmt in plan.statements:
                turns[stmt] = turn = max(turn, dict(stmt.path).get(node, 0))
            return [list(found) for _, found in groupby(plan.statements, turns.__getitem__)]
    return whole
