"""The tasks of a trace as columns, so that reductions over many rows need no Python loop."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from comet_sim.program.instructions import Label
from comet_sim.trace.model import Column, Task

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Tasks:
    # The distinct labels, in order of first appearance, and each task's index into them.
    labels: tuple[Label, ...]
    label: Column
    is_compute: Mask
    is_transfer: Mask
    thread: Column
    # For how many instances a task stands, and on how many chips those lie.
    size: Column
    chips: Column
    unit: Column
    alone_ticks: Column
    active_ticks: Column
    delay_ticks: Column
    latency_ticks: Column
    # The first task with the same label, chips and loads. Only such first tasks list their loads.
    like: Column
    # One entry for each port or link of each, in task order. A class has those of its first chip.
    load_task: Column
    load_resource: Column
    load_bytes: Floats

    def moved_bytes(self, times: Floats | Column) -> Floats:
        """For each entry of the loads, its bytes if each task runs so many times."""
        return self.load_bytes * add_up(self.like, times, len(self.like))[self.load_task]

    def by_task(self, per_load: Floats) -> Floats:
        """For each task, the sum of a figure over its ports and links."""
        return add_up(self.load_task, per_load, len(self.like))[self.like]

    def bytes_on(self, resource: int) -> Floats:
        """What one execution of each task puts on a port or link."""
        return self.by_task(self.load_bytes * (self.load_resource == resource))


def tabulate(tasks: Sequence[Task]) -> Tasks:
    numbers: dict[Label, int] = {}
    # Readers cannot tell apart two mapping nodes of one name, so these count as one.
    known = {
        label: numbers.setdefault(label._replace(node=-1), len(numbers))
        for label in dict.fromkeys(task.label for task in tasks)
    }
    like = _first_alike(tasks)
    listing = [task.loads if like[number] == number else () for number, task in enumerate(tasks)]
    pairs = chain.from_iterable(chain.from_iterable(listing))
    loads = np.fromiter(pairs, np.float64).reshape(-1, 2)
    return Tasks(
        labels=tuple(numbers),
        label=column(known[task.label] for task in tasks),
        is_compute=np.array([task.kind == "compute" for task in tasks], bool),
        is_transfer=np.array([task.kind == "transfer" for task in tasks], bool),
        thread=column(task.thread for task in tasks),
        size=column(task.size for task in tasks),
        chips=column(len(task.members.chip_offsets) if task.members else 1 for task in tasks),
        unit=column(task.unit for task in tasks),
        alone_ticks=column(task.alone_ticks for task in tasks),
        active_ticks=column(min(task.active_ticks, task.alone_ticks) for task in tasks),
        delay_ticks=column(task.delay_ticks for task in tasks),
        latency_ticks=column(task.latency_ticks for task in tasks),
        like=column(like),
        load_task=np.repeat(np.arange(len(tasks)), column(map(len, listing))),
        load_resource=loads[:, 0].astype(np.int64),
        load_bytes=loads[:, 1] / 8,
    )


def _first_alike(tasks: Sequence[Task]) -> list[int]:
    """`Tasks.like`. Many tasks share one long tuple of loads, which is hashed only once."""
    distinct: dict[Hashable, int] = {}
    shared = {id(task.loads): task.loads for task in tasks}
    number = {key: distinct.setdefault(loads, len(distinct)) for key, loads in shared.items()}
    firsts: dict[Hashable, int] = {}
    return [
        firsts.setdefault((number[id(t.loads)], t.label, t.members and t.members.chip_offsets), at)
        for at, t in enumerate(tasks)
    ]


def column(values: Iterable[int]) -> Column:
    return np.fromiter(values, np.int64)


def add_up(index: Column, values: Floats | Column, size: int) -> Floats:
    """The sum of `values` for each index below `size`."""
    return np.bincount(index, values, size).astype(np.float64)


def join(keys: Column, counts: Column) -> tuple[Column, Column]:
    """Pairs each of `keys` with its entries in a table that lists `counts[key]` for each key.

    Returns the positions in `keys` and in the table.
    """
    wanted = counts[keys]
    left = np.repeat(np.arange(len(keys)), wanted)
    firsts = (np.cumsum(counts) - counts)[keys] - (np.cumsum(wanted) - wanted)
    return left, firsts[left] + np.arange(len(left))


def title(label: Label, name: str = "") -> str:
    """A label's name, or another within its group, led by the group where that says more."""
    name = name or label.name
    return name if label.group in ("", name) else f"{label.group}/{name}"
