"""Adds the threads of mapped workloads to a draft."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from comet_sim.lowering.mapping.between import exchanging, reservation
from comet_sim.lowering.mapping.bodies import in_loops
from comet_sim.lowering.mapping.classes import Trait, place_trait
from comet_sim.lowering.mapping.collectives import collective_actors
from comet_sim.lowering.mapping.computes import compute_actors, points_done
from comet_sim.lowering.mapping.launches import launch, threads_by_kernel
from comet_sim.lowering.mapping.merging import Groups, Merge, classify
from comet_sim.lowering.mapping.model import Actor, LoweringContext
from comet_sim.lowering.mapping.outline import loop_nest, single_buffers
from comet_sim.lowering.mapping.signals import Wiring
from comet_sim.lowering.mapping.stages import overlapping, worth_merging
from comet_sim.lowering.mapping.transfers import transfer_actors
from comet_sim.machine.model import Machine
from comet_sim.plan.build import plan
from comet_sim.plan.cache import cached_shares
from comet_sim.plan.model import Plan
from comet_sim.plan.tiling import Detail, Tiling
from comet_sim.program.data import Store
from comet_sim.program.instructions import (
    Body,
    Delay,
    Flush,
    Give,
    Instruction,
    Take,
    Test,
    Wait,
)
from comet_sim.program.program import Draft, Thread
from comet_sim.program.timings import Timings
from comet_sim.spec.job import Workload


def lower_workloads(
    draft: Draft,
    machine: Machine,
    workloads: Sequence[Workload],
    timings: Timings | None = None,
    ended: Mapping[str, int] | None = None,
    merge: Merge = "never",
    disturbed: Trait | None = None,
) -> None:
    """Adds the threads of each workload, behind its launch and whatever it waits for.

    `ended` has a signal for each workload or item that another waits for, which becomes 1 when that
    has ended. Without it the workloads are outside any scenario, and wait only for one another.

    `merge` says when instances that run the same code become one thread. Those that other work
    has `disturbed` in different ways stay apart.
    """
    if ended is None:
        awaited = {name for workload in workloads for name in workload.after}
        ended = {each.name: draft.signal() for each in workloads if each.name in awaited}
    plans = [plan(machine.hardware, workload) for workload in workloads]
    if merge == "if slow" and not worth_merging(plans):
        merge = "never"
    detail: Detail = "values" if draft.with_values else "exact" if merge == "never" else "merged"
    contexts = [
        _context(draft, machine, workload, planned, timings or Timings({}, {}), detail)
        for workload, planned in zip(workloads, plans, strict=True)
    ]
    core_depth = max(map(machine.hardware.depth, machine.hardware.fanouts))
    cheap = merge == "if slow" and not worth_merging(plans, core_depth)
    places = place_trait(machine) if cheap else {}
    groups: Groups = {}
    for together in overlapping(workloads):
        pairs = [(contexts[i], plans[i]) for i in together]
        groups |= classify(pairs, disturbed or {}, merge, places)
    for workload, context, planned in zip(workloads, contexts, plans, strict=True):
        threads = _threads(context, workload, planned, groups)
        before: list[Instruction] = []
        if after := [name for name in workload.after if name in ended]:
            test = Test(tuple(ended[name] for name in after), "ge", 1)
            before.append(Wait(test, what=f"the end of {', '.join(after)}"))
        if workload.start:
            before.append(Delay(workload.start, absolute=True))
        closing: list[Instruction] = []
        if planned.reserved_bytes:
            before.append(claim := reservation(machine, workload.clusters, planned.reserved_bytes))
            closing.append(claim._replace(bits=-claim.bits))
        # Exchanges carry no values: `verify` checks each workload by itself.
        before += [] if draft.with_values else exchanging(draft, machine, workload)
        if cycles := machine.hardware.launch_cycles:
            before.append(launch(workload.name, cycles))
        if before:
            threads = _started_by(draft, threads, tuple(before), workload.name)
        if workload.name in ended:
            closing.append(Give((ended[workload.name],)))
        if closing:
            threads = _ending_with(draft, threads, tuple(closing), workload.name)
        draft.threads += threads


def _context(
    draft: Draft,
    machine: Machine,
    workload: Workload,
    planned: Plan,
    timings: Timings,
    detail: Detail,
) -> LoweringContext:
    """Enters a plan's loops and buffers in the draft. `classify` fills in the classes."""
    lead = f"{workload.name}, in its share of the buffers: " if workload.room_bytes else ""
    draft.warnings += [lead + warning for warning in planned.warnings]
    draft.single_buffers += single_buffers(workload, planned)
    loops = dict.fromkeys(loop for stmt in planned.statements for loop in stmt.loops)
    loop_ids = {loop: draft.loop(loop.name) for loop in loops}
    store_ids = {}
    for buffer in planned.buffers:
        scope, home = tuple(map(loop_ids.__getitem__, buffer.loops)), machine.hardware.root
        store = Store(buffer.tensor, scope, buffer.level == home, workload.name)
        store_ids[buffer] = draft.store(store)
    tiling = Tiling(machine.hardware, workload.problem, planned.statements, detail)
    cached = cached_shares(machine.hardware, workload, planned, tiling)
    return LoweringContext(
        draft,
        machine,
        workload.name,
        timings,
        loop_ids,
        store_ids,
        cached,
        {},
        tiling,
        {},
        workload.clusters,
        1 if draft.with_values else workload.chip_copies,
    )


def _threads(
    context: LoweringContext, workload: Workload, planned: Plan, groups: Groups
) -> list[Thread]:
    draft = context.draft
    actors: list[Actor] = []
    for stmt in planned.statements:
        if stmt.kind == "collective":
            actors += collective_actors(context, stmt, groups[stmt])
        elif stmt.kind != "compute":
            actors += transfer_actors(context, stmt)
        else:
            actors += compute_actors(context, stmt)
            draft.nests.append(loop_nest(workload.name, stmt))
            operation = stmt.layout.operation
            useful = Fraction(workload.problem.points(operation), points_done(context, stmt))
            if (share := min(useful, Fraction(1)) * operation.useful) != 1:
                draft.useful[workload.name, operation.name] = share
    by_thread: dict[tuple[int, ...], list[Actor]] = {}
    for actor in actors:
        by_thread.setdefault(actor.thread, []).append(actor)
    wiring = Wiring(context)
    wiring.connect_buffers(actors)
    wiring.connect_lanes(planned, actors)
    threads = threads_by_kernel(context, planned, list(by_thread.values()))
    for relay in wiring.relays:
        body = in_loops(context, relay.giver, relay.depth, (relay.take, relay.give))
        threads.append(Thread(f"barrier on {relay.take.what}", body))
    return threads


def _started_by(draft: Draft, threads: list[Thread], before: Body, name: str) -> list[Thread]:
    """The threads, held back until a new thread has run `before`."""
    signals = tuple(draft.signal() for _ in threads)
    held = [
        thread._replace(body=(Take((signal,), "idle", f"the start of {name}"), *thread.body))
        for thread, signal in zip(threads, signals, strict=True)
    ]
    return [Thread(f"start of {name}", (*before, Give(signals))), *held]


def _ending_with(draft: Draft, threads: list[Thread], closing: Body, name: str) -> list[Thread]:
    """The threads, and a new one that runs `closing` when all have ended and their data landed."""
    signals = tuple(draft.signal() for _ in threads)
    telling = [
        thread._replace(body=(*thread.body, Flush(), Give((signal,))))
        for thread, signal in zip(threads, signals, strict=True)
    ]
    return [*telling, Thread(f"end of {name}", (Take(signals, what="its last tile"), *closing))]
