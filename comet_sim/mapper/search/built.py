"""The builder's mappings, as a space to search."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import prod
from pathlib import Path
from random import Random
from typing import Any

from comet_sim.errors import InputError
from comet_sim.formats.builder_settings import Settings
from comet_sim.formats.constraints import CORE, Constraint
from comet_sim.mapper.builder.build import build_in
from comet_sim.mapper.builder.choice import Choice, Stage
from comet_sim.mapper.builder.cost import estimate
from comet_sim.mapper.builder.group import FusedGroup
from comet_sim.mapper.builder.shortlist import Shortlist
from comet_sim.mapper.builder.space import Space
from comet_sim.mapper.builder.text import document_text
from comet_sim.mapper.builder.tilings import Tilings
from comet_sim.mapper.builder.trials import Budget
from comet_sim.mapper.builder.tuned import write_entry
from comet_sim.mapper.search.listing import factorings, stages_of, with_algorithms
from comet_sim.mapper.search.trials import Point, at_most
from comet_sim.plan.layouts import layouts
from comet_sim.plan.root import root_need
from comet_sim.plan.tree import tile_tree
from comet_sim.spec.collective import AUTO
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job, Workload
from comet_sim.spec.mapping import MATRIX_TYPES
from comet_sim.spec.problem import Problem

# By (target, type, dimension). The builder lays out meshes itself, so X and Y count as one.
Pins = dict[tuple[str, str, str], Constraint]

# With these in turn the mapper makes a search's best starts: less trust in the estimate, and then
# a longer list too.
_THOROUGH = Budget(simulations=8, rivals=4, gain=-0.05)
_WIDE = Budget(width=10, simulations=16, rivals=6, gain=-0.05)
# For the start of each named dataflow.
_HASTY = Budget(simulations=1, rivals=1, doubt=0)
# About how many neighbours one stage has.
_NEIGHBOURS = 48


@dataclass(frozen=True)
class BuiltSpace:
    """The `SearchSpace` whose points are the builder's choices. A pin is a user's constraint."""

    # With the builder's own mapping, and any background traffic.
    base: Job
    problem: Problem
    settings: Settings
    pins: Pins
    firsts: tuple[Choice, ...] = ()
    # The dataflows whose starts there was no time to build.
    skipped: tuple[str, ...] = ()
    trusted: bool = True
    # How many mappings of single stages were simulated to find the starts.
    stage_trials: int = 0

    def __getstate__(self) -> dict[str, Any]:
        """Without the builder's caches."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def builder(self) -> Space:
        fixed: dict[tuple[str, str], dict[str, int]] = {}
        for pin in self.pins.values():
            fixed.setdefault((pin.target, pin.type), {})[pin.dim] = pin.factor
        return Space(self.hardware, self.problem, self.settings, fixed)

    @property
    def hardware(self) -> Hardware:
        return self.base.hardware

    def starts(self, random: Random) -> list[Point]:
        return list(self.firsts)

    def listed(self, most: int) -> list[Point] | None:
        # Listing a large problem's choices would pass over millions that do not fit, before the
        # first that does. Its factors can be counted without that.
        groups = (group for first in self.firsts for group, _ in self.builder.stages(first))
        if any(at_most(factorings(group), most) is None for group in groups):
            return None
        choices = at_most(self.choices(), most)
        return choices and [choice for choice in choices if self.sound(_choice(choice))]

    def choices(self) -> Iterator[Choice]:
        """Every choice that fits, and whose factors divide the sizes."""

        def stages(groups: list[FusedGroup]) -> Iterator[tuple[Stage, ...]]:
            for first in stages_of(groups[0]):
                yield from ((first, *rest) for rest in (stages(groups[1:]) if groups[1:] else [()]))

        for sharding in self.builder.shardings:
            cutter = self.builder.cutter(sharding)
            for groups in cutter.crossed([(run, self.settings.dataflow) for run in cutter.chains]):
                yield from (Choice(each, sharding) for each in stages(groups))

    def sound(self, choice: Choice) -> bool:
        """Whether the choice splits only dimensions that its dataflow allows.

        A pin may split one that must stay whole, such as a softmax's row in the dataflow `rows`.
        """
        return all(
            dim in dims
            for group, stage in self.builder.stages(choice)
            for tiles, free in ((stage.temporal, group.loopable), (stage.spatial, group.spreadable))
            for factors, dims in zip(tiles, free, strict=True)
            for dim, _ in factors
        )

    def neighbours(self, point: Point) -> list[Point]:
        """Those that fit, and differ in one set of choices of one stage."""
        choice = _choice(point)
        return [
            replace(choice, stages=(*choice.stages[:index], other, *choice.stages[index + 1 :]))
            for index, (group, stage) in enumerate(self.builder.stages(choice))
            for other in self._near(group, stage)
        ]

    @cached_property
    def _known(self) -> tuple[dict[object, list[Stage]], dict[object, float]]:
        """By group and stage: its neighbours, and its estimated cycles."""
        return {}, {}

    def _near(self, group: FusedGroup, stage: Stage) -> list[Stage]:
        near, cycles = self._known
        if (group, stage) not in near:
            found = Shortlist(group, 1, 1).around(stage, _NEIGHBOURS)
            cycles.update({(group, each.stage): each.cycles for each in found})
            others = [each.stage for each in found] + with_algorithms(group, stage)
            near[group, stage] = [other for other in dict.fromkeys(others) if other != stage]
        return near[group, stage]

    def guess_cycles(self, point: Point) -> float:
        stages, cycles = self.builder.stages(_choice(point)), self._known[1]
        for group, stage in stages:
            if (group, stage) not in cycles:
                cycles[group, stage] = float(estimate(Tilings.of(group, [stage])).cycles[0])
        return sum(cycles[each] + self.hardware.launch_cycles for each in stages)

    def job(self, point: Point) -> Job:
        workload = self.builder.workload(_choice(point))
        if self.pins and (pin := _broken(self.hardware, workload, self.pins)):
            raise InputError(f"the constraint {pin} is not met", pin.place, "Change or drop it.")
        root_bytes = root_need(self.hardware, workload)
        return replace(self.base.with_workloads(workload), root_bytes=root_bytes)

    def text(self, point: Point) -> str:
        comment = f"Found by comet-sim search on {self.hardware.name}: {self.summary(point)}"
        return document_text({"format": 1, **self.builder.document(_choice(point))}, comment)

    def summary(self, point: Point) -> str:
        stages = self.builder.stages(choice := _choice(point))
        texts = [
            f"{'+'.join(stage.operations)} " * (len(stages) > 1) + self._stage_text(group, stage)
            for group, stage in stages
        ]
        split = " ".join(f"{dim}={count}" for dim, count in choice.sharding.parts.items())
        return " | ".join([f"chips {split}", *texts] if split else texts)

    @staticmethod
    def _stage_text(group: FusedGroup, stage: Stage) -> str:
        parts = [stage.dataflow + f", {stage.binding}" * (len(stage.operations) > 1)]
        parts[0] += f", {stage.algorithm}" * (stage.algorithm != AUTO)
        for names, *tiles in zip(group.levels, stage.temporal, stage.spatial, strict=False):
            for kind, factors in zip(("temporal", "spatial"), tiles, strict=True):
                if factors:
                    parts.append(" ".join([names[0], kind, *(f"{d}={n}" for d, n in factors)]))
        parts += [f"dealt to {prod(stage.instances)}"] if stage.instances else []
        parts += [" ".join(["tile", *(f"{d}={n}" for d, n in stage.tile)])] if stage.tile else []
        return "; ".join(parts)

    def write_tuned(self, path: Path, point: Point) -> None:
        write_entry(path, self.builder, _choice(point))


def built_space(
    base: Job,
    problem: Problem,
    settings: Settings,
    tuned: str | None,
    constraints: Sequence[Constraint],
    deadline: float,
) -> BuiltSpace:
    """The builder's mappings of `problem`, each to run in place of the one workload of `base`.

    Once `time.time()` passes `deadline`, only the starting points that a search cannot do without
    are built. `tuned` is the path of the user's table of tuned mappings.
    """
    pins: Pins = {}
    for each in constraints:
        other = pins.get(key := (each.target, each.type, each.dim))
        pins[key] = each._replace(factor=each.factor * other.factor) if other else each
    if len(base.workloads) != 1:
        raise InputError("a search takes one problem, and these inputs have several workloads")
    space = BuiltSpace(base, problem, settings, pins)
    if (started := _started(space, deadline, tuned)).firsts:
        return started
    ordered = list(pins.items())
    count = next(
        n
        for n in range(len(pins) - 1, -1, -1)
        if _started(replace(space, pins=dict(ordered[:n])), deadline=0).firsts
    )
    pin = ordered[count][1]
    remedy = "Change or drop it. The builder chooses the leaves, and the split over chips, itself."
    cause = f"no mapping satisfies the constraint {pin}" + ", given those before it" * (count > 0)
    raise InputError(cause, pin.place, remedy)


def _started(space: BuiltSpace, deadline: float, tuned: str | None = None) -> BuiltSpace:
    """The space with its starting points, of those that meet the pins.

    They are the mapping that `run` would use, the mapper's choice with a larger budget, and its
    choice for each dataflow.
    """
    builder, asked, begun = space.builder, space.settings.dataflow, time.time()
    built = [] if space.pins else [build_in(builder, tuned)]
    own = [builder.with_keeping_tried(each.choice, each.cycles) for each in built]
    found: list[Choice] = []
    skipped = []
    names = sorted(builder.dataflows() if asked == AUTO else (), key="partly-fused".__ne__)
    tried: set[object] = set()
    thorough = [
        (asked, each._replace(deadline=deadline, tried=tried)) for each in (_THOROUGH, _WIDE)
    ]
    for dataflow, budget in (*thorough, *((name, _HASTY) for name in names)):
        # `flash` rewrites the problem, and the bound for the space needs it in both forms.
        forms = {choice.dataflow == "flash" for choice in (*own, *found)}
        needed = not forms or (dataflow != asked and (dataflow == "flash") not in forms)
        # The longer list is drawn up anew, which takes about as long as all before it.
        time_left = (
            deadline - time.time() - (time.time() - begun) * 2 * (budget.width > _THOROUGH.width)
        )
        if time_left > 0 or needed:
            with suppress(InputError):
                choice = builder.best(dataflow, budget).choice
                if not space.pins or (
                    space.sound(choice)
                    and not _broken(space.hardware, builder.workload(choice), space.pins)
                ):
                    found.append(choice)
            if dataflow != asked or time.time() < deadline:
                continue
        skipped += [dataflow] if dataflow != AUTO else []
    firsts = dict.fromkeys([*own, *found[:2][::-1], *sorted(found, key=space.guess_cycles)])
    return replace(
        space, firsts=tuple(firsts), skipped=tuple(dict.fromkeys(skipped)), stage_trials=len(tried)
    )


def _broken(hardware: Hardware, workload: Workload, pins: Pins) -> Constraint | None:
    """The first pin that the mapping does not meet, if any.

    Pins apply to the matrix products, or to all operations where there is no product.
    """
    cut = layouts(
        hardware, workload, tile_tree(hardware, workload.problem, workload.mapping)
    ).values()
    matrix = [c for c in cut if (step := c.path[-1].tile.step) and step.type in MATRIX_TYPES]
    for pin in pins.values():
        for layout in matrix or cut:
            factor = prod(
                factors.get(pin.dim, 1)
                for frame, factors in zip(layout.path, layout.factors, strict=True)
                if (CORE if frame.tile.step else frame.tile.entries[0].target) == pin.target
                and frame.tile.temporal == (pin.type == "temporal")
            )
            if pin.dim in layout.operation.dims and factor != pin.factor:
                return pin
    return None


def _choice(point: Point) -> Choice:
    assert isinstance(point, Choice)
    return point
