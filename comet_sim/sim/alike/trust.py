"""Decides whether a folded run may stand for the whole one.

Folding holds twins in step. Left alone they can drift apart, and then one computes while another
has the memory to itself; so a folded run counts only where that is shown not to matter.
"""

from collections.abc import Callable
from itertools import chain

import numpy as np

from comet_sim.errors import DeadlockError
from comet_sim.program.instructions import Label
from comet_sim.program.program import Program
from comet_sim.sim import assembler as code
from comet_sim.sim.alike.clusters import Cluster, Twins, find_twins, given_by, places_of
from comet_sim.sim.alike.fold import Folded, fold
from comet_sim.sim.alike.unfold import unfold
from comet_sim.sim.contention import connected
from comet_sim.sim.simulation import Simulation
from comet_sim.sim.state import ThreadState
from comet_sim.trace.model import Trace

# The share of the run's time that may be in doubt.
DOUBT = 0.005
# A run of fewer rows is quick as it is.
FEWEST_ROWS = 25_000
# About how many iterations of a long loop are simulated before the rest is skipped.
_WARM_UP = 5


def run_folded(simulation: Simulation, run: Callable[[Program, bool], Trace]) -> Trace | None:
    """The trace of the whole program, or None if every cluster has to be simulated.

    `run` simulates a program, with or without its timeline.
    """
    rows = {runner: _expected_rows(runner) for runner in simulation.threads}
    if sum(rows.values()) < FEWEST_ROWS or simulation.races:
        return None
    classes = find_twins(simulation)
    saved = sum(rows[r] for twins in classes for cluster in twins[1:] for r in cluster.runners)
    if saved < 0.4 * sum(rows.values()):
        return None
    folded = fold(simulation, classes)
    try:
        trace = run(folded.program, True)
    except DeadlockError:
        # Twins that wait for one another cannot move as one.
        return None
    allowed = DOUBT * trace.end_ticks
    once, in_all, nearest = _unevenness(simulation, folded, trace)
    if once > allowed:
        return None
    if _ticks_outside(folded, trace) > allowed:
        most, parted = max(map(len, classes)), _set_free(simulation, classes, nearest)
        # Trying pays only where it simulates far fewer clusters than there are.
        if in_all > allowed or 2 * len(parted) > sum(map(len, classes)):
            return None
        # What one cluster gains by going its own way, each of them might.
        others = fold(simulation, parted)
        ends, tried = _ends(folded, trace), _ends(others, run(others.program, False))
        if any(abs(tried[group] - end) * most > DOUBT * end for group, end in ends.items()):
            return None
    return unfold(simulation, folded, trace)


def _expected_rows(runner: ThreadState) -> int:
    rows, times = 0, [1]
    for op, _, argument, _ in runner.code:
        if op == code.RUN:
            rows += times[-1]
        elif op == code.ENTER:
            count, bound = argument
            if bound:
                # The loops on whose index a bound depends are never skipped.
                times = [runs * count for runs in times]
            times.append(times[-1] * min(count, _WARM_UP))
        elif op == code.NEXT:
            times.pop()
    return rows


def _ends(folded: Folded, trace: Trace) -> dict[str, int]:
    """When each workload, and each item of a scenario, that the run waits for ends."""
    ends: dict[str, int] = {}
    for task, end in zip(trace.tasks, trace.totals.last_end.tolist(), strict=True):
        if not folded.program.threads[task.thread].background:
            ends[task.label.group] = max(end, ends.get(task.label.group, 0))
    return ends


def _ticks_outside(folded: Folded, trace: Trace) -> float:
    """What the critical path spends outside the twins, between first entering and last leaving.

    The path says nothing of a workload that is not on it.
    """
    if trace.last_row < 0:
        return np.inf
    own = {runner.number for twins in folded.classes for runner in twins[0].runners}
    inside = np.array([folded.threads[task.thread] in own for task in trace.tasks])
    rows, path, row = trace.rows, [], trace.last_row
    causes = rows.cause.tolist()
    while row >= 0:
        path.append(row)
        row = causes[row]
    tasks = rows.task[path]
    if _ends(folded, trace).keys() - {
        trace.tasks[task].label.group for task in set(tasks.tolist())
    }:
        return np.inf
    flights = np.array([task.latency_ticks for task in trace.tasks])[tasks]
    ticks = (rows.end[path] - rows.start[path] - rows.paused[path] + flights) * rows.weight[path]
    within = np.flatnonzero(inside[tasks])
    if not len(within):
        return np.inf
    # The path is listed from its end. A last stretch that repeats nothing leaves no time to drift.
    left, entered = within[0], within[-1]
    if rows.weight[path[:left]].sum() > len(set(tasks[:left].tolist())):
        left = 0
    return float(ticks[left:entered] @ ~inside[tasks[left:entered]])


def _set_free(simulation: Simulation, classes: list[Twins], free: list[Cluster]) -> list[Twins]:
    """Parts some clusters from their twins, with those that multicasts or collectives tie in."""
    clusters = list(chain.from_iterable(classes))
    numbers = {cluster.place: number for number, cluster in enumerate(clusters)}
    ties: dict[Label, list[list[int]]] = {}
    for step in (step for runner in simulation.threads for step in runner.tasks):
        tied = [numbers[place] for place in places_of(simulation, step) if place in numbers]
        if len(tied) > 1:
            ties.setdefault(simulation.tasks[step.number].label, []).append(tied)
    parties = [{clusters[n] for n in party} for tied in ties.values() for party in connected(tied)]
    parties = [{cluster} for cluster in free] + [p for p in parties if not p.isdisjoint(free)]
    parted: dict[tuple[int, ...], Twins] = {}
    for number, twins in enumerate(classes):
        for cluster in twins:
            key = (number, *(cluster in party for party in parties))
            parted.setdefault(key, []).append(cluster)
    return list(parted.values())


def _unevenness(
    simulation: Simulation, folded: Folded, trace: Trace
) -> tuple[float, float, list[Cluster]]:
    """How differently the threads outside serve twins: in one round, and over the whole run.

    Also the cluster of each class that they reach soonest.
    """
    runners = [simulation.threads[number] for number in folded.threads]
    givers = {s: at for at, r in enumerate(runners) for op in r.code for s in given_by(op)}
    totals, threads = trace.totals, [task.thread for task in trace.tasks]
    flights = [task.latency_ticks for task in trace.tasks]
    # The last entry stands for a signal that no thread gives.
    busy, a_round = (
        np.bincount(threads, ticks, len(runners) + 1)
        for ticks in (
            totals.busy_ticks,
            totals.busy_ticks / np.maximum(1, totals.executions) + flights,
        )
    )

    def serving(twins: Twins) -> list[list[int]]:
        signals = [copies for s, copies in folded.inbound.items() if s in twins[0].signals]
        found = {tuple(givers.get(signal, -1) for signal in copies) for copies in signals}
        return [list(threads) for threads in sorted(found)] or [[-1] * len(twins)]

    once, in_all, nearest = 0.0, 0.0, []
    for twins in folded.classes:
        table = np.array(serving(twins))
        once += np.ptp(a_round[table], axis=1).sum()
        in_all += np.ptp(busy[table], axis=1).sum()
        nearest.append(twins[int(a_round[table].sum(axis=0).argmin())])
    return once, in_all, nearest
