"""Finds runs of equal workloads in a chain, so that only the first of each is simulated.

In a chain each workload starts when the one before has ended, with the machine to itself. Equal
workloads therefore take equal times, wherever in the chain they stand.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from comet_sim.spec.job import Job, Repetition, Workload
from comet_sim.spec.scenario import Scenario
from comet_sim.trace.model import Trace


class Copy(NamedTuple):
    """A workload that is left out, since it repeats `original`."""

    original: str
    # For each repetition around it: that one's name, and in which of its rounds the copy lies.
    rounds: tuple[tuple[str, int], ...] = ()


def without_repeats(job: Job) -> tuple[Job, dict[str, Copy]]:
    """The job with a `Repetition` in place of each run of copies, and those copies by name."""
    if not _is_chain(job):
        return job, {}
    workloads = job.workloads
    folder = _Folder(workloads, _kinds(workloads))
    folder.fold(0, len(workloads))
    copies = {name: copy for name, copy in folder.copies.items() if copy.rounds}
    if not copies:
        return job, {}
    linked, last = [], workloads[0].name
    for early, late in pairwise(folder.kept):
        # Each also names the last workload before it, so lowering sees that no two overlap.
        last = early.name if isinstance(early, Workload) else last
        linked.append(replace(late, after=tuple(dict.fromkeys((early.name, last)))))
    return replace(job, work=(folder.kept[0], *linked)), copies


def copy_offsets(copies: Mapping[str, Copy], trace: Trace) -> dict[str, tuple[str, int]]:
    """For each copy: its original, and how many ticks after that it runs."""
    whole = trace.repeats.iterations == 0
    periods = (trace.repeats.end - trace.repeats.start)[whole] // trace.repeats.times[whole]
    names = (trace.loops[loop] for loop in trace.repeats.loop[whole].tolist())
    period = dict(zip(names, periods.tolist(), strict=True))
    return {
        name: (copy.original, sum(number * period[outer] for outer, number in copy.rounds))
        for name, copy in copies.items()
    }


def _is_chain(job: Job) -> bool:
    """Whether the job is workloads that run one after another, with nothing beside them."""
    workloads = job.workloads
    others = (each for each in job.work if not isinstance(each, Workload))
    return (
        len(workloads) > 1
        and all(isinstance(each, Scenario) and not each.items for each in others)
        and not workloads[0].after
        and all(b.after == (a.name,) and not b.start for a, b in pairwise(workloads))
    )


def _kinds(workloads: Sequence[Workload]) -> list[int]:
    """A number for each workload, which is the same for those that differ only in their names."""
    distinct: list[Workload] = []
    kinds = []
    for workload in workloads:
        nameless = replace(workload, name="", model="", after=())
        if nameless not in distinct:
            distinct.append(nameless)
        kinds.append(distinct.index(nameless))
    return kinds


def longest_run(kinds: Sequence[int], first: int, end: int) -> tuple[int, int]:
    """The length and the count of the block at `first` whose direct repeats cover most."""
    length, count = 1, 1
    for size in range(1, (end - first) // 2 + 1):
        covered = length * (count - 1)
        if end - first - size <= covered:
            break
        at = first + size
        while at < end and kinds[at] == kinds[at - size]:
            at += 1
        if (repeats := (at - first) // size - 1) * size > covered:
            length, count = size, repeats + 1
    return length, count


@dataclass
class _Folder:
    workloads: Sequence[Workload]
    kinds: Sequence[int]
    kept: list[Workload | Repetition] = field(default_factory=list)
    # Every workload seen so far. One that is kept is its own original.
    copies: dict[str, Copy] = field(default_factory=dict)

    def fold(self, first: int, end: int) -> None:
        """Takes in the workloads from `first` up to `end`. A block may hold runs of its own."""
        while first < end:
            length, count = longest_run(self.kinds, first, end)
            if length == 1:
                self.kept.append(workload := self.workloads[first])
                self.copies[workload.name] = Copy(workload.name)
            else:
                self.fold(first, first + length)
            if count > 1:
                self._repeat(first, length, count)
            first += length * count

    def _repeat(self, first: int, length: int, count: int) -> None:
        names = [each.name for each in self.workloads[first : first + length * count]]
        block = [self.copies[name] for name in names[:length]]
        title = f"{names[0]} to {names[-1]}"
        originals = tuple(dict.fromkeys(copy.original for copy in block))
        self.kept.append(Repetition(title, originals, count - 1))
        for at in range(length, len(names)):
            original, rounds = block[at % length]
            self.copies[names[at]] = Copy(original, (*rounds, (title, at // length)))
