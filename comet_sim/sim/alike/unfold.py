"""The trace of a whole program, from that of its folded form."""

from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from comet_sim.sim import recording
from comet_sim.sim.alike.clusters import Cluster, places_of
from comet_sim.sim.alike.fold import Copies, Folded, counterparts
from comet_sim.sim.simulation import Simulation
from comet_sim.sim.state import Domain
from comet_sim.trace.model import Column, Occupancy, Repeats, Rows, Totals, Trace

_Table = TypeVar("_Table", Rows, Repeats, Occupancy)


class _Spread(NamedTuple):
    """The entries of a table, each followed by its copies."""

    # For each new entry: the old one, which of the twins it is for, and its own task or the like.
    origin: Column
    twin: Column
    key: Column
    # For each old entry, and for the end: where it now starts.
    start: Column


def unfold(simulation: Simulation, folded: Folded, trace: Trace) -> Trace:
    def copies(listed: Callable[[Cluster], list[int]]) -> Copies:
        tables = [counterparts(map(listed, twins)) for twins in folded.classes]
        return {own: found for table in tables for own, found in table.items()}

    lookup = partial(_lookup, max(map(len, folded.classes)))
    machine, runners = simulation.machine, simulation.threads
    own_tasks = [step.number for number in folded.threads for step in runners[number].tasks]
    tasks = lookup(own_tasks, copies(lambda c: [s.number for r in c.runners for s in r.tasks]))
    threads = lookup(folded.threads, copies(lambda c: [runner.number for runner in c.runners]))
    memories = lookup(range(len(machine.memories)), folded.memories)
    # The last entry serves for a `limit` of -1.
    resources = lookup([*range(len(machine.resources)), -1], copies(_resources))

    old = trace.rows
    row_start = np.append(0, np.cumsum((tasks >= 0).sum(axis=1)[old.task]))
    kept = int(np.searchsorted(row_start[1:], recording.MAX_ROWS, "right"))
    whole = kept == len(old.task)
    rows, repeats = _spread(tasks, old.task[:kept]), _spread(threads, trace.repeats.thread)
    cause, limit = old.cause[rows.origin], old.limit[rows.origin]
    # A row outside follows the copy in the cluster that it serves.
    twin = np.minimum(_served(simulation, folded)[rows.key], np.diff(row_start)[cause] - 1)
    traced_ticks = trace.traced_ticks if whole else int(old.end[kept - 1])
    changes = np.searchsorted(trace.occupancy.time, traced_ticks, "right")
    occupancy = _spread(memories, trace.occupancy.memory[:changes])

    def renumbered(numbers: Column) -> Column:
        """Rows past the limit are not copied."""
        moved = row_start[numbers.clip(0, kept)] + np.maximum(numbers - kept, 0)
        return np.where(numbers < 0, -1, moved)

    marks = {
        "first_row": renumbered(trace.repeats.first_row),
        "last_row": renumbered(trace.repeats.last_row),
        "first_repeat": repeats.start[trace.repeats.first_repeat],
        "last_repeat": repeats.start[trace.repeats.last_repeat],
    }
    later = _rows_past(trace, kept)
    return replace(
        trace,
        last_row=int(row_start[trace.last_row]) if 0 <= trace.last_row < kept else -1,
        traced_ticks=traced_ticks,
        path_rows=later
        and replace(later, task=tasks[later.task, 0], cause=renumbered(later.cause)),
        tasks=tuple(simulation.tasks),
        threads=tuple(runner.name for runner in runners),
        rows=_copied(
            old,
            rows,
            task=rows.key,
            cause=np.where(cause < 0, -1, row_start[cause] + twin),
            limit=resources[limit, rows.twin],
        ),
        repeats=_copied(replace(trace.repeats, **marks), repeats, thread=repeats.key),
        occupancy=_copied(trace.occupancy, occupancy, memory=occupancy.key),
        totals=_totals(trace.totals, tasks, copies(_units), folded.memories),
        cut_off=tuple(
            cut._replace(task=task, limit=int(resources[cut.limit, twin]))
            for cut in trace.cut_off
            for twin, task in enumerate(tasks[cut.task].tolist())
            if task >= 0
        ),
        copied_clusters=sum(len(twins) - 1 for twins in folded.classes),
    )


def _rows_past(trace: Trace, kept: int) -> Rows | None:
    """Those from number `kept` up to the one that ended the run."""
    rows = trace.rows.followed_by(trace.path_rows) if trace.path_rows else trace.rows
    end = len(rows.task) if trace.path_rows else trace.last_row + 1
    return Rows(*(getattr(rows, c.name)[kept:end] for c in fields(Rows))) if end > kept else None


def _resources(cluster: Cluster) -> list[int]:
    return [
        r for domain in cluster.stations if isinstance(domain, Domain) for r in domain.resources
    ]


def _units(cluster: Cluster) -> list[int]:
    return [unit for unit in cluster.stations if isinstance(unit, int)]


def _lookup(width: int, own: Iterable[int], copies: Copies) -> Column:
    """A row for each of `own`, with its copies, filled up with -1."""
    first = np.array(list(own), np.int64)
    table = np.full((len(first), width), -1)
    table[:, 0] = first
    for at, number in enumerate(first.tolist()):
        if found := copies.get(number):
            table[at, : len(found)] = found
    return table


def _spread(lookup: Column, keys: Column) -> _Spread:
    counts = (lookup >= 0).sum(axis=1)[keys]
    start = np.append(0, np.cumsum(counts))
    origin = np.repeat(np.arange(len(keys)), counts)
    twin = np.arange(len(origin)) - start[origin]
    return _Spread(origin, twin, lookup[keys[origin], twin], start)


def _copied(table: _Table, spread: _Spread, **changed: Column) -> _Table:
    names = [column.name for column in fields(table) if column.name not in changed]
    return replace(
        table, **{name: getattr(table, name)[spread.origin] for name in names}, **changed
    )


def _served(simulation: Simulation, folded: Folded) -> Column:
    """For each task, which of its twins the cluster is that it works in or for."""
    ranks = {c.place: rank for twins in folded.classes for rank, c in enumerate(twins)}
    steps = [step for runner in simulation.threads for step in runner.tasks]
    found = [[ranks[p] for p in places_of(simulation, step) if p in ranks] for step in steps]
    return np.array([min(some, default=0) for some in found], np.int64)


def _totals(totals: Totals, tasks: Column, units: Copies, memories: Copies) -> Totals:
    spread = _spread(tasks, np.arange(len(tasks)))
    origin = spread.origin[np.argsort(spread.key)]
    return Totals(
        totals.executions[origin],
        totals.busy_ticks[origin],
        totals.first_start[origin],
        totals.last_end[origin],
        _shared_out(totals.unit_waits, units),
        _shared_out(totals.peak_bits, memories),
    )


def _shared_out(values: NDArray[Any], copies: Copies) -> NDArray[Any]:
    origin = np.arange(len(values))
    for own, found in copies.items():
        origin[list(found)] = own
    return values[origin]
