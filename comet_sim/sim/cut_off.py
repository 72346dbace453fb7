"""Background transfers that the end of the run cuts off count for the part that they have sent."""

from dataclasses import replace

import numpy as np

from comet_sim.sim.state import (
    AS_PACKETS,
    ASLEEP,
    BEFORE_FLOW,
    FLOWING,
    IN_FLIGHT,
    TIMED,
    Execution,
    ThreadState,
)
from comet_sim.trace.model import CutOff, Rows, Task, Trace


def stop_unfinished(threads: list[ThreadState], now: int) -> tuple[CutOff, ...]:
    """Takes the tasks that are under way out of the counters, and says how far each has come."""
    found = []
    for execution in (execution for thread in threads for execution in thread.executions):
        if execution.phase not in (IN_FLIGHT, ASLEEP):
            execution.thread.counters[execution.task.counter_offset] -= 1
            share, limit = _progress(execution, now)
            found.append(
                CutOff(execution.task.number, execution.start, execution.paused, limit, share)
            )
    return tuple(found)


def _progress(execution: Execution, now: int) -> tuple[float, int]:
    """The share of its bytes that have left, and the port or link that cost it most or -1."""
    task, flows = execution.task, execution.task.flows
    if execution.phase == TIMED and task.size:
        return 1 - (execution.due - now) / max(task.ticks, 1), -1
    if execution.phase == AS_PACKETS:
        return _packet_progress(execution, now)
    if flows is None or execution.phase not in (FLOWING, BEFORE_FLOW):
        return 0, -1
    left = flows.left(execution, now) if execution.phase == FLOWING else execution.left
    flows.catch_up(now)
    lost = flows.lost_by(execution) if execution.phase == FLOWING else execution.lost
    return 1 - left / task.size, flows.costliest(lost)


def _packet_progress(execution: Execution, now: int) -> tuple[float, int]:
    task, lost = execution.task, execution.lost
    # A packet counts from when it starts to leave, which must not outrun the transfer alone.
    alone = (now - execution.start - task.delay) / max(task.ticks, 1)
    return min(1 - execution.left / task.size, alone), max(lost, key=lost.__getitem__, default=-1)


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
