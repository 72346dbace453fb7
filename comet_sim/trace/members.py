"""Writes out the members of a merged run's classes, for the views that show every core."""

from collections.abc import Iterator, Sequence
from dataclasses import fields, replace

import numpy as np

from comet_sim.program.instructions import Members
from comet_sim.trace.model import Column, Merging, Rows, Task, Trace

# The timeline is written out up to this many rows.
MOST_ROWS = 750_000


def written_out(trace: Trace) -> Trace:
    """The trace with a task and rows for each member. Members share their class's thread.

    The loads of a class on one chip are all put down to its first member there. Its members' rows
    have the same times, so the load of each port and link over time is that of the run.
    """
    if trace.merging is None:
        return trace
    sizes = np.array([task.size for task in trace.tasks], np.int64)
    first_task = np.cumsum(sizes) - sizes
    old = trace.rows
    first_row = np.append(0, np.cumsum(sizes[old.task]))
    kept = int(np.searchsorted(first_row[1:], MOST_ROWS, "right"))
    origin = np.repeat(np.arange(kept), sizes[old.task[:kept]])

    def renumbered(rows: Column) -> Column:
        """Each row's first copy. Rows past the limit have no others."""
        return np.where(rows < 0, -1, first_row[rows.clip(0, kept)] + np.maximum(rows - kept, 0))

    rows = Rows(*(getattr(old, column.name)[origin] for column in fields(Rows)))
    member = np.arange(len(origin)) - first_row[origin]
    # A member follows the member of the earlier class that lies as far into that class.
    cause_size = np.where((rows.cause >= 0), sizes[old.task[rows.cause]], 0)
    cause = renumbered(rows.cause) + member * cause_size // sizes[rows.task]
    offsets = np.array([offset for task in trace.tasks for offset in _chip_offsets(task)], np.int64)
    task = first_task[rows.task] + member
    limit = (
        rows.limit + (rows.limit >= 0) * offsets[task] * trace.merging.resource_stride[rows.limit]
    )
    later = _rows_from(trace, kept)
    totals, of_task = trace.totals, np.repeat(np.arange(len(sizes)), sizes)
    totals = replace(
        totals,
        executions=totals.executions[of_task],
        busy_ticks=totals.busy_ticks[of_task],
        first_start=totals.first_start[of_task],
        last_end=totals.last_end[of_task],
    )
    return replace(
        trace,
        last_row=int(first_row[trace.last_row]) if 0 <= trace.last_row < kept else -1,
        traced_ticks=trace.traced_ticks if kept == len(old.task) else int(old.end[kept - 1]),
        tasks=tuple(member for task in trace.tasks for member in each_member(task, trace.merging)),
        rows=replace(rows, task=task, cause=cause, limit=limit),
        path_rows=later
        and replace(later, task=first_task[later.task], cause=renumbered(later.cause)),
        repeats=replace(
            trace.repeats,
            first_row=renumbered(trace.repeats.first_row),
            last_row=renumbered(trace.repeats.last_row),
        ),
        totals=totals,
    )


def member_units(tasks: Sequence[Task], merging: Merging | None) -> tuple[Column, Column]:
    """Pairs of a task's number and a unit that it holds: its own, or each of its class's."""
    alone = [(n, task.unit) for n, task in enumerate(tasks) if task.unit >= 0 and not task.members]
    pairs = [np.array(alone, np.int64).reshape(-1, 2).T]
    for number, task in enumerate(tasks):
        if task.unit >= 0 and task.members and merging:
            shifts = np.array(task.members.chip_offsets) * merging.unit_stride[task.unit]
            units = np.add.outer(shifts, task.members.instances).ravel()
            pairs.append(np.stack([np.full_like(units, number), units]))
    numbers, units = np.concatenate(pairs, axis=1)
    return numbers, units


def member_active_ticks(tasks: Sequence[Task]) -> Column:
    """For each pair of `member_units`: the ticks of arithmetic in one execution."""
    found = [task.active_ticks for task in tasks if task.unit >= 0 and not task.members]
    for task in tasks:
        if task.unit >= 0 and task.members:
            own = [each.active_ticks for each in task.variants()]
            found += [own[at] for at in _size_index(task.members)] * len(task.members.chip_offsets)
    return np.array(found, np.int64)


def executed(trace: Trace) -> Iterator[tuple[int, Task, int]]:
    """Each task that ran with its number, and how often on all its instances.

    A class whose members differ in size comes once for each size.
    """
    counted = zip(trace.tasks, trace.totals.executions.tolist(), strict=True)
    for number, (task, times) in enumerate(counted):
        if times and task.members and task.members.sizes:
            times *= len(task.members.chip_offsets)
            for index, variant in enumerate(task.variants()):
                yield number, variant, times * task.members.size_index.count(index)
        elif times:
            yield number, task, times * task.size


def _size_index(members: Members) -> Sequence[int]:
    return members.size_index or [0] * len(members.instances)


def _chip_offsets(task: Task) -> list[int]:
    if task.members is None:
        return [0]
    return [offset for offset in task.members.chip_offsets for _ in task.members.instances]


def each_member(task: Task, merging: Merging) -> Iterator[Task]:
    """A task for each member of a class, chip by chip."""
    if task.members is None:
        yield task
        return
    variants = [each._replace(members=None, loads=()) for each in task.variants()]
    members = [variants[index] for index in _size_index(task.members)]
    resources = np.array([resource for resource, _ in task.loads], np.int64)
    bits = [load for _, load in task.loads]
    for offset in task.members.chip_offsets:
        moved = resources + offset * merging.resource_stride[resources]
        loads = tuple(zip(moved.tolist(), bits, strict=True))
        for instance, alone in zip(task.members.instances, members, strict=True):
            if task.kind == "transfer":
                sources, targets = (
                    tuple([m + offset * int(merging.memory_stride[m]) for m in side])
                    for side in instance
                )
                yield alone._replace(sources=sources, targets=targets, loads=loads)
            elif instance < 0:
                yield alone
            else:
                unit = instance + offset * int(merging.unit_stride[instance])
                yield alone._replace(unit=unit, loads=loads)
            loads = ()


def _rows_from(trace: Trace, first: int) -> Rows | None:
    """The rows from number `first` up to the one that ended the run."""
    rows = trace.rows.followed_by(trace.path_rows) if trace.path_rows else trace.rows
    end = len(rows.task) if trace.path_rows else trace.last_row + 1
    if end <= first:
        return None
    return Rows(*(getattr(rows, column.name)[first:end] for column in fields(Rows)))
