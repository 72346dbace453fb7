"""Sorts the tasks of a run into bands, with a lane in each for every unit or memory in use."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from comet_sim.errors import InputError
from comet_sim.program.instructions import Members
from comet_sim.report.report import Report
from comet_sim.report.tasks import add_up, column, title
from comet_sim.report.usage import members
from comet_sim.trace.members import each_member
from comet_sim.trace.model import Column, Task
from comet_sim.trace.setting import Instance, Setting

MOST_NAMED_BANDS = 16
MOST_NAMED_LANES = 64
MOST_COLOURS = 18
_STAGES = {"fill": 0, "readback": 0, "compute": 1, "collective": 2, "drain": 3}
_MOVES = ("fill", "drain", "readback")
_NAMED = ("compute", "traffic")
_INSTANCES = re.compile(r"(\d{1,9})(?:(?:-|\.\.)(\d{1,9}))?")


class Band(NamedTuple):
    """A group of lanes under one title: one level of units, or one kind of transfer."""

    title: str
    of_units: bool
    lanes: tuple[str, ...]


@dataclass(frozen=True)
class Lanes:
    bands: list[Band]
    # For each task, how many lanes show it; and those lanes, numbered through all the bands.
    counts: Column
    lane: Column

    @property
    def first_lane(self) -> Column:
        """The first lane that shows each task, or -1 if none does."""
        places = np.where(self.counts > 0, np.cumsum(self.counts) - self.counts, -1)
        return np.append(self.lane, -1)[places]

    @property
    def band_of_lane(self) -> Column:
        sizes = column(len(band.lanes) for band in self.bands)
        return np.repeat(np.arange(len(sizes)), sizes)


class Selection(NamedTuple):
    units: set[int]
    memories: set[int]


def arrange(report: Report, shown: Column, chosen: Selection | None = None) -> Lanes:
    """Lanes for the tasks that occur in `shown`. Data flows from the top band to the bottom one.

    A task that stands for a class lies in the lanes of all its members.
    """
    trace, setting = report.trace, report.setting
    numbers = np.flatnonzero(np.bincount(shown)).tolist()
    labels = {trace.tasks[n].label for n in numbers if trace.tasks[n].unit < 0}
    by_name = len({label.name for label in labels}) <= MOST_NAMED_BANDS
    by_label = not by_name and sum(x.role == "traffic" for x in labels) <= MOST_NAMED_LANES
    depth = [setting.tariffs[memory.level].depth for memory in setting.memories]
    starts = trace.totals.first_start.tolist()
    ranks: dict[tuple[str, bool], tuple[int, int, int]] = {}
    placed: list[tuple[int, tuple[str, bool], tuple[int, str]]] = []
    classes: dict[Members | None, list[Task]] = {}
    for number in numbers:
        task = trace.tasks[number]
        if task.members and trace.merging and task.members not in classes:
            classes[task.members] = list(each_member(task, trace.merging))
        alike = classes.get(task.members, [task])
        stage, level = _STAGES.get(task.label.role, 4), 0
        if task.unit >= 0:
            unit = setting.units[task.unit]
            band, stage = (unit.level, True), _STAGES["compute"]
            units = (one.unit for one in alike if not chosen or one.unit in chosen.units)
            lanes = [(index, setting.units[index].name) for index in units]
        else:
            band = task.label.name if by_name else _kind(task, setting), False
            own = alike if task.sources else [task]
            ends = [end for one in own for end in _ends(one, depth, chosen)]
            lanes = [(memory, setting.memories[memory].name) for memory in ends]
            level = depth[ends[0]] * {0: 1, 3: -1}.get(stage, 0) if ends else 0
            if by_label and task.label.role == "traffic" and ends:
                lanes = [(int(report.tasks.label[number]), title(task.label))]
            elif not (task.sources or task.streams or chosen):
                lanes = [(task.thread, trace.threads[task.thread])]
        if lanes:
            rank = stage, level, starts[number]
            ranks[band] = min(rank, ranks.get(band, rank))
            placed += [(number, band, lane) for lane in lanes]
    found: dict[tuple[str, bool], set[tuple[int, str]]] = {
        band: set() for band in sorted(ranks, key=lambda band: (ranks[band], band))
    }
    for _, band, lane in placed:
        found[band].add(lane)
    order = [(band, lane) for band, held in found.items() for lane in sorted(held)]
    index = {key: position for position, key in enumerate(order)}
    return Lanes(
        [Band(*band, tuple(name for _, name in sorted(held))) for band, held in found.items()],
        np.bincount(column(number for number, _, _ in placed), minlength=len(trace.tasks)),
        column(index[band, lane] for _, band, lane in placed),
    )


def _kind(task: Task, setting: Setting) -> str:
    if not task.sources or task.label.role not in _MOVES:
        return task.label.role
    ends = (setting.memories[side[0]].level for side in (task.sources, task.targets))
    return " -> ".join(ends)


def _ends(task: Task, depth: list[int], chosen: Selection | None) -> Sequence[int]:
    """The memories whose lanes show a task: a transfer's lower end, or between peers the sender."""
    other: tuple[int, ...]
    if not task.sources:
        lower, other = [stream.memory for stream in task.streams[:1]], ()
    elif depth[task.targets[0]] > depth[task.sources[0]]:
        lower, other = list(task.targets), task.sources
    else:
        lower, other = list(task.sources), task.targets
    if chosen is None or chosen.memories.intersection(other):
        return lower
    return [memory for memory in lower if memory in chosen.memories]


def colour_keys(report: Report) -> list[str]:
    """The legend entry of each task label: the finest grouping that has few enough colours."""
    labels = report.tasks.labels
    subjects = [x.tensor if x.tensor and x.role in _MOVES else x.name for x in labels]
    titles = [title(x, name) for x, name in zip(labels, subjects, strict=True)]
    groups = [x.group or x.role for x in labels]
    for keys in (titles, subjects, groups) if len({x.group for x in labels}) > 1 else (subjects,):
        if len(set(keys)) <= MOST_COLOURS:
            return keys
    # Only the operations and traffic that take longest keep colours of their own.
    busy = add_up(report.tasks.label, report.trace.totals.busy_ticks, len(labels))
    ranked = (labels[index] for index in np.argsort(-busy, kind="stable"))
    names = dict.fromkeys(x.name for x in ranked if x.role in _NAMED)
    kept = list(names)[: MOST_COLOURS - len({x.role for x in labels})]
    return [
        x.role if x.role not in _NAMED else x.name if x.name in kept else f"other {x.role}"
        for x in labels
    ]


def select(setting: Setting, patterns: Sequence[str]) -> Selection | None:
    """Reads patterns such as `SE`, `GB[2]` and `SE[0-3,8],DRAM`, in any letter case."""
    if not patterns:
        return None
    chosen = Selection(set(), set())
    for pattern in re.split(r",(?![^\[]*\])", ",".join(patterns)):
        name, bracket, rest = pattern.partition("[")
        sides = (setting.units, chosen.units), (setting.memories, chosen.memories)
        matches = [(level, into) for side, into in sides if (level := _level(side, name.strip()))]
        if not matches:
            known = dict.fromkeys(one.level for one in (*setting.units, *setting.memories))
            cause = f"this run has no unit or memory called {name.strip()!r}"
            raise InputError(cause, remedy=f"It has {', '.join(known)}.")
        level, into = matches[0]
        into.update(_instances(level, name.strip(), rest) if bracket else level)
    return chosen


def _level(instances: Sequence[Instance], name: str) -> list[int]:
    return members(one.level.casefold() for one in instances).get(name.casefold(), [])


def _instances(level: list[int], name: str, listed: str) -> list[int]:
    found = []
    for item in listed.replace(" ", "").removesuffix("]").split(","):
        match = _INSTANCES.fullmatch(item)
        if not match or not int(match[1]) <= int(match[2] or match[1]) < len(level):
            remedy = f"Give numbers or ranges within {name}[0-{len(level) - 1}]."
            raise InputError(f"{item!r} names no instance of {name}", remedy=remedy)
        found += level[int(match[1]) : int(match[2] or match[1]) + 1]
    return found
