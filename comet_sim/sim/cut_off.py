"""Background transfers that the end of the run cuts off count for the part that they have sent."""

from dataclasses import replace

import numpy as np

from comet_sim.sim.state import ARRIVES, ENDS, FLOWS, LEAVES, WAKES, Job, Runner
from comet_sim.trace.model import CutOff, Rows, Task, Trace


def stop_unfinished(runners: list[Runner], now: int) -> tuple[CutOff, ...]:
    """Takes the tasks that are under way out of the counters, and says how far each has come."""
    found = []
    for job in (job for runner in runners for job in runner.jobs):
        if job.phase not in (ARRIVES, WAKES):
            job.runner.counters[job.step.slot] -= 1
            share, limit = _progress(job, now)
            found.append(CutOff(job.step.task, job.start, job.paused, limit, share))
    return tuple(found)


def _progress(job: Job, now: int) -> tuple[float, int]:
    """The share of its bytes that have left, and the port or link that cost it most or -1."""
    step, flows = job.step, job.step.flows
    if job.phase == ENDS and step.size:
        return 1 - (job.due - now) / max(step.ticks, 1), -1
    if flows is None or job.phase not in (FLOWS, LEAVES):
        return 0, -1
    left = flows.left(job, now) if job.phase == FLOWS else job.left
    flows.catch_up(now)
    lost = flows.lost_by(job) if job.phase == FLOWS else job.lost
    return 1 - left / step.size, flows.costliest(lost)


def with_parts(trace: Trace) -> Trace:
    """Makes what each cut-off transfer has sent a task of its own, which ends with the run."""
    parts = [(cut, part) for cut in trace.cut_off if (part := _part(trace.tasks[cut.task], cut))]
    if not parts:
        return replace(trace, cut_off=())
    task, start, paused, limit = np.array([cut[:4] for cut, _ in parts], np.int64).T
    zero, end = np.zeros_like(task), np.full_like(task, trace.end_ticks)
    rows, totals = trace.rows, trace.totals
    if trace.traced_ticks == trace.end_ticks:
        numbers = len(trace.tasks) + np.arange(len(parts))
        added = Rows(numbers, start, end, paused, zero - 1, zero, zero, limit, zero + 1)
        rows = rows.followed_by(added)
    totals = replace(
        totals,
        executions=np.append(totals.executions, zero + 1),
        busy_ticks=np.append(totals.busy_ticks, end - start - paused),
        first_start=np.append(totals.first_start, start),
        # Its last byte arrives after the run, which is how a report knows that it is unfinished.
        last_end=np.append(totals.last_end, end + 1),
    )
    tasks = (*trace.tasks, *(part for _, part in parts))
    return replace(trace, tasks=tasks, rows=rows, totals=totals, cut_off=())


def _part(whole: Task, cut: CutOff) -> Task | None:
    # Whole bytes; the allowance is for the rounding of rates.
    bits = 8 * int(cut.share * whole.bits / 8 + 1e-3)
    if bits <= 0:
        return None
    share = bits / whole.bits
    return whole._replace(
        alone_ticks=whole.delay_ticks + round(share * (whole.alone_ticks - whole.delay_ticks)),
        loads=tuple((resource, load * share) for resource, load in whole.loads),
        bits=bits,
        latency_ticks=0,
    )
