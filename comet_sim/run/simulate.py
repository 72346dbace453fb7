"""From a job to its result."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from comet_sim.errors import InputError
from comet_sim.machine.build import build_machine
from comet_sim.machine.model import Machine
from comet_sim.program.program import Program
from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.program.timings import Timings
from comet_sim.report.report import Report
from comet_sim.run.described import describe
from comet_sim.run.lowered import lower
from comet_sim.run.networks import NETWORKS, ChosenNetwork, choose_network
from comet_sim.run.repeats import copy_offsets, without_repeats
from comet_sim.run.result import Result
from comet_sim.sim.engine import run
from comet_sim.sim.progress import Progress
from comet_sim.spec.job import Job
from comet_sim.trace.model import Trace


def simulate(
    job: Job,
    *,
    exact: bool = False,
    network: str = "auto",
    progress: Callable[[float, float], None] | None = None,
) -> Result:
    """Simulates a job.

    `exact` runs every iteration on every core, and so skips and merges nothing. `network` is
    "shared" for flows that share ports and links, "packets" for packets that take turns on them,
    or "auto" for packets in replays and small scenarios, and flows otherwise. With "ideal" flows
    share ports but not links; with "formula" transfers and leaves take the time that COMET's
    formulas give. `progress` is called with the share done and the seconds left.
    """
    network = network.lower()
    if network not in NETWORKS:
        raise InputError(f"unknown network {network!r}", remedy=f"Use {', '.join(NETWORKS)}.")
    timings = None
    if network == "formula":
        from comet_sim.analytic.timings import comet_timings

        timings = comet_timings(job)
    with without_collection():
        machine = build_machine(job.hardware)
        folded, copies = (job, {}) if exact else without_repeats(job)
        rehearsed = machine.derived.pop(rehearse, ())
        found = [each for work, each in rehearsed if work == folded.work]
        if found and not exact and network in ("auto", "shared"):
            program, chosen, trace = found[0]
        else:
            program, chosen, trace = _run(folded, machine, exact, network, timings, progress)
        setting = describe(job, machine, program, trace, chosen.name)
        setting = replace(setting, notes=(*setting.notes, *chosen.notes))
        return Result(Report(trace, replace(setting, copies=copy_offsets(copies, trace))))


class Rehearsal(NamedTuple):
    cycles: float
    # For one mapping whose stages run in turn: from the end of each stage to the end of the next.
    stage_cycles: list[float]


def rehearse(job: Job, progress: Progress | None = None) -> Rehearsal:
    """A default run, which the next `simulate` on this machine need not repeat."""
    with without_collection():
        machine = build_machine(job.hardware)
        earlier = machine.derived.get(rehearse, [])
        found = next((each for work, each in earlier if work == job.work), None)
        if found is None:
            found = _run(job, machine, False, "auto", None, progress)
            # A choice is between two.
            machine.derived[rehearse] = [*earlier[-1:], (job.work, found)]
    program, _, trace = found
    ends = dict.fromkeys(sorted(program.stages.values()), 0)
    for task, end in zip(trace.tasks, trace.totals.last_end.tolist(), strict=True):
        if (stage := program.stages.get((task.label.group, task.label.node))) is not None:
            ends[stage] = max(ends[stage], end)
    spans = pairwise([0, *ends.values()])
    return Rehearsal(trace.end_cycles, [(end - start) / TICKS_PER_CYCLE for start, end in spans])


def _run(
    job: Job,
    machine: Machine,
    exact: bool,
    network: str,
    timings: Timings | None,
    progress: Progress | None,
) -> tuple[Program, ChosenNetwork, Trace]:
    program = lower(job, machine, timings, "never" if exact or network == "packets" else "if slow")
    if not program.threads:
        raise InputError(
            "there is nothing to simulate",
            remedy="Give a problem, a scenario, a model or a kernel, or name a --workload.",
        )
    chosen = choose_network(network, job, program, machine)
    trace = run(
        program,
        machine,
        ideal_links=chosen.name == "ideal",
        packet_scale=chosen.packet_scale,
        exact=exact,
        progress=progress,
    )
    return program, chosen, trace


@contextmanager
def without_collection() -> Iterator[None]:
    """A run builds many objects that live to its end. Walking them takes a third of its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
