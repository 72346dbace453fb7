"""Gives every statement of some workloads its classes of instances."""

from collections.abc import Sequence
from typing import Literal

from comet_sim.lowering.mapping.classes import (
    Classes,
    Trait,
    chip_classes,
    find_classes,
    separate_chips,
)
from comet_sim.lowering.mapping.collectives import Group, crosses_chips, lower_groups, rank_trait
from comet_sim.lowering.mapping.model import LoweringContext
from comet_sim.lowering.mapping.stages import expected_tasks, stages, worth_merging_further
from comet_sim.plan.model import Plan, Statement

Merge = Literal["never", "if slow", "always"]
Groups = dict[Statement, list[Group]]
# In a stage whose classes would run more tasks than this, classes are coarse: a smaller tile at the
# edge splits none, nor does a participant's depth in a tree.
FEW_TASKS = 2000
# Coarse classes can add several percent to the cycles. So, except in a trial, a stage also keeps
# fine ones while it stays within its share of this many tasks.
AFFORDABLE_TASKS = 8000


def classify(
    workloads: Sequence[tuple[LoweringContext, Plan]], disturbed: Trait, merge: Merge, places: Trait
) -> Groups:
    """Fills in the `classes` of workloads that may overlap, and returns their collectives.

    Collectives are lowered here, since a participant's code depends on the algorithm. Cores at
    different `places` stay apart if the run is then still quick. Those of a class move in lockstep,
    where on a mesh they would drift apart and take turns on its links.
    """
    machine = workloads[0][0].machine
    contexts = {stmt: context for context, plan in workloads for stmt in plan.statements}
    collectives = [stmt for stmt in contexts if stmt.kind == "collective"]
    copies = workloads[0][0].chip_copies
    chips = {0: tuple(range(copies))} if copies > 1 else separate_chips(machine)
    groups: Groups = {}
    in_turn = stages(workloads[0][1]) if len(workloads) == 1 else [list(contexts)]
    for number, statements in enumerate(in_turn if in_turn[1:] else ()):
        for stmt in statements:
            contexts[stmt].draft.stages[contexts[stmt].group, stmt.node.number] = number

    def lower(statements: list[Statement]) -> None:
        for stmt in statements:
            groups[stmt] = lower_groups(contexts[stmt], stmt, chips, merge=merge != "never")

    def traits(statements: Sequence[Statement], coarse: bool = False) -> list[Trait]:
        ranks = [
            rank_trait(groups[stmt], coarse=coarse and not crosses_chips(stmt))
            for stmt in statements
            if stmt in groups
        ]
        return [*ranks, disturbed]

    def traits_in_stage(statements: Sequence[Statement], *, coarse: bool) -> list[Trait]:
        """Also how each statement's trip counts and tile sizes differ among its instances."""
        kinds = [contexts[stmt].tiling.kinds(stmt, chips, coarse=coarse) for stmt in statements]
        return [*traits(statements, coarse), *kinds]

    if merge == "never":
        lower(collectives)
        for stmt, context in contexts.items():
            context.classes[stmt] = Classes(chips)
        return groups
    lower([stmt for stmt in collectives if crosses_chips(stmt)])
    if copies == 1 and machine.hardware.chips > 1:
        unlike = [c.tiling.kinds(stmt) for stmt, c in contexts.items() if not c.tiling.alike_chips]
        chips = chip_classes(machine, list(contexts), [*traits(collectives), *unlike])
    lower([stmt for stmt in collectives if stmt not in groups])
    most = FEW_TASKS if merge == "always" else max(FEW_TASKS, AFFORDABLE_TASKS // len(in_turn))
    stage_traits = []
    for statements in in_turn:
        own = traits_in_stage(statements, coarse=False)
        # There are at least as many classes as any trait has values.
        fewest = max((len(set(trait.values())) for trait in own), default=1)
        if fewest > 1 and fewest * sum(map(expected_tasks, statements)) > most:
            own = traits_in_stage(statements, coarse=True)
        stage_traits.append(own)

    def with_traits(*more: Trait) -> dict[Statement, Classes]:
        found: dict[Statement, Classes] = {}
        for number, (statements, own) in enumerate(zip(in_turn, stage_traits, strict=True)):
            classes = find_classes(machine, number, statements, chips, [*own, *more])
            found |= dict.fromkeys(statements, classes)
        return found

    found = with_traits(places)
    if places and worth_merging_further(found):
        found = with_traits()
    for stmt, context in contexts.items():
        context.classes[stmt] = found[stmt]
    return groups
