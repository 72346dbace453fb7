"""Lowers all the work of a job into one program, so that all of it contends.

Each lowering is imported when it is used, so that a run pays only for the kinds that it has.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

from comet_sim.machine.model import Machine
from comet_sim.program.program import Draft, Program, Thread
from comet_sim.program.timings import Timings
from comet_sim.spec.job import Job, Repetition, Work, Workload

if TYPE_CHECKING:
    from comet_sim.lowering.mapping.classes import Trait
    from comet_sim.lowering.mapping.merging import Merge
    from comet_sim.spec.kernel import Kernel
    from comet_sim.spec.multicast_matmul import MulticastMatmul
    from comet_sim.spec.noc_trace import NocTrace
    from comet_sim.spec.scenario import Scenario


class LoweringTarget(NamedTuple):
    """The program being written, and what all the lowerings of one job share."""

    draft: Draft
    machine: Machine
    # Durations from COMET's formulas, under `--network formula`.
    timings: Timings | None
    # For each workload or scenario item that another waits for, the signal of its end.
    ended: Mapping[str, int]
    # When instances that run the same code become one thread, and how other work sets them apart.
    merge: Merge = "never"
    disturbed: Trait | None = None


def _workloads(into: LoweringTarget, workloads: Sequence[Workload]) -> None:
    from comet_sim.lowering.mapping.lower import lower_workloads

    lower_workloads(
        into.draft, into.machine, workloads, into.timings, into.ended, into.merge, into.disturbed
    )


def _repetitions(into: LoweringTarget, repetitions: Sequence[Repetition]) -> None:
    from comet_sim.lowering.repetition import lower_repetition

    for repetition in repetitions:
        lower_repetition(into.draft, repetition, into.ended)


def _kernels(into: LoweringTarget, kernels: Sequence[Kernel]) -> None:
    from comet_sim.lowering.kernel.lower import lower_kernel

    for kernel in kernels:
        lower_kernel(into.draft, into.machine, kernel)


def _traces(into: LoweringTarget, traces: Sequence[NocTrace]) -> None:
    from comet_sim.lowering.replay import lower_replay

    for trace in traces:
        lower_replay(into.draft, into.machine, trace)


def _multicast_matmuls(into: LoweringTarget, matmuls: Sequence[MulticastMatmul]) -> None:
    from comet_sim.lowering.multicast_matmul import lower_multicast_matmul

    for matmul in matmuls:
        lower_multicast_matmul(into.draft, into.machine, matmul)


def _scenarios(into: LoweringTarget, scenarios: Sequence[Scenario]) -> None:
    from comet_sim.lowering.scenario import lower_scenario

    for scenario in scenarios:
        lower_scenario(into.draft, into.machine, scenario, into.ended)


# By `kind` of work. Each is given all the work of its kind at once. They are called in this order,
# so the program does not depend on how the kinds are ordered in the job.
LOWERINGS: Mapping[str, Callable[[LoweringTarget, Sequence[Any]], None]] = {
    "mapping": _workloads,
    "repetition": _repetitions,
    "kernel": _kernels,
    "trace": _traces,
    "multicast-matmul": _multicast_matmuls,
    "scenario": _scenarios,
}


def lower(
    job: Job, machine: Machine, timings: Timings | None = None, merge: Merge = "never"
) -> Program:
    """The job's program. A kind of work that `LOWERINGS` lacks raises `KeyError`."""
    disturbed = _disturbed(job, machine) if merge != "never" and job.workloads else None
    draft = Draft()
    _add_work(job.work, LoweringTarget(draft, machine, timings, {}, merge, disturbed))
    return draft.finish()


def _add_work(all_work: Sequence[Work], into: LoweringTarget) -> None:
    by_kind: dict[str, list[Work]] = {kind: [] for kind in LOWERINGS}
    for work in all_work:
        by_kind[work.kind].append(work)
    awaited = (name for work in chain(*by_kind.values()) for name in getattr(work, "after", ()))
    target = into._replace(ended={name: into.draft.signal() for name in dict.fromkeys(awaited)})
    for kind, found in by_kind.items():
        if found:
            LOWERINGS[kind](target, found)


def _disturbed(job: Job, machine: Machine) -> Trait:
    """How the work other than workloads disturbs each instance, found by lowering it on trial."""
    from comet_sim.lowering.mapping.disturbance import disturbance

    others = tuple(
        work
        for work in job.work
        if not isinstance(work, Workload | Repetition) and not getattr(work, "in_turn", False)
    )
    # A thread in the workloads' place lets the others be background traffic.
    trial = Draft([Thread("workloads", ())])
    _add_work(others, LoweringTarget(trial, machine, None, {}))
    return disturbance(machine, trial.threads[1:])
