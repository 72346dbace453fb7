"""The tasks of a trace as columns, so that reductions over many rows need no Python loop."""

from collections.abc import Iterable, Sequence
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
    # One entry for each port or link of each task, in task order. A class has those of its
    # first chip.
    load_task: Column
    load_resource: Column
    load_bytes: Floats

    @property
    def load_counts(self) -> Column:
        return np.bincount(self.load_task, minlength=len(self.label))


def tabulate(tasks: Sequence[Task]) -> Tasks:
    numbers: dict[Label, int] = {}
    # Readers cannot tell apart two mapping nodes of one name, so these count as one.
    known = {
        label: numbers.setdefault(label._replace(node=-1), len(numbers))
        for label in dict.fromkeys(task.label for task in tasks)
    }
    pairs = chain.from_iterable(chain.from_iterable(task.loads for task in tasks))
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
        load_task=np.repeat(np.arange(len(tasks)), column(len(task.loads) for task in tasks)),
        load_resource=loads[:, 0].astype(np.int64),
        load_bytes=loads[:, 1] / 8,
    )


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
