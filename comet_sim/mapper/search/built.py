"""The builder's mappings, as a space to search."""

import time
from collections.abc import Sequence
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
from comet_sim.mapper.builder.descent import factorings
from comet_sim.mapper.builder.space import Space
from comet_sim.mapper.builder.text import document_text
from comet_sim.mapper.builder.tuned import write_entry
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
        groups = (self.builder.group(stage) for first in self.firsts for stage in first.stages)
        if any(at_most(factorings(group), most) is None for group in groups):
            return None
        choices = at_most(self.builder.choices(), most)
        return choices and [choice for choice in choices if self.sound(_choice(choice))]

    def sound(self, choice: Choice) -> bool:
        """Whether the choice splits only dimensions that its dataflow allows.

        A pin may split one that must stay whole, such as a softmax's row in the dataflow `rows`.
        """
        return all(
            dim in dims
            for stage in choice.stages
            for group in [self.builder.group(stage)]
            for tiles, free in ((stage.temporal, group.loopable), (stage.spatial, group.spreadable))
            for factors, dims in zip(tiles, free, strict=True)
            for dim, _ in factors
        )

    def neighbours(self, point: Point) -> list[Point]:
        return list(self.builder.neighbours(_choice(point)))

    def guess_cycles(self, point: Point) -> float:
        return self.builder.cycles(_choice(point))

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
        stages = _choice(point).stages
        named = [f"{'+'.join(stage.operations)} " * (len(stages) > 1) for stage in stages]
        return " | ".join(map(str.__add__, named, map(self._stage_text, stages)))

    def _stage_text(self, stage: Stage) -> str:
        parts = [stage.dataflow + f", {stage.binding}" * (len(stage.operations) > 1)]
        parts[0] += f", {stage.algorithm}" * (stage.algorithm != AUTO)
        levels = self.builder.group(stage).levels
        for names, *tiles in zip(levels, stage.temporal, stage.spatial, strict=False):
            for kind, factors in zip(("temporal", "spatial"), tiles, strict=True):
                if factors:
                    parts.append(" ".join([names[0], kind, *(f"{d}={n}" for d, n in factors)]))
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

    They are the mapping that `run` would use, and the heuristic's choice for each dataflow.
    """
    builder, asked = space.builder, space.settings.dataflow
    own = [] if space.pins else [build_in(builder, tuned).choice]
    found: list[Choice] = []
    skipped = []
    for dataflow in (asked, *(builder.dataflows() if asked == AUTO else ())):
        # `flash` rewrites the problem, and the bound for the space needs it in both forms.
        forms = {any(stage.dataflow == "flash" for stage in c.stages) for c in (*own, *found)}
        if dataflow != asked and time.time() > deadline and (dataflow == "flash") in forms:
            skipped.append(dataflow)
            continue
        with suppress(InputError):
            choice, workload = builder.best(dataflow)
            if not space.pins or (
                space.sound(choice) and not _broken(space.hardware, workload, space.pins)
            ):
                found.append(choice)
    firsts = dict.fromkeys([*own, *sorted(found, key=builder.cycles)])
    return replace(space, firsts=tuple(firsts), skipped=tuple(skipped))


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
