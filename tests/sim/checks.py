"""What must hold in every run."""

import numpy as np

from comet_sim.machine.build import build_machine
from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.run.lowered import lower
from comet_sim.sim.engine import run


def simulated(job, **options):
    machine = build_machine(job.hardware)
    program = lower(job, machine)
    return program, machine, run(program, machine, **options)


def check_run(machine, trace):
    rows, totals, tasks = trace.rows, trace.totals, trace.tasks
    alone = np.array([task.alone_ticks for task in tasks])
    assert (rows.end - rows.start - rows.paused >= alone[rows.task] - 1).all()
    assert np.bincount(rows.task, rows.weight, len(tasks)).tolist() == totals.executions.tolist()
    carried = np.zeros(len(machine.resources))
    for task, executions in zip(tasks, totals.executions, strict=True):
        for resource, bits in task.loads:
            carried[resource] += executions * bits / 8
    rates = np.array([resource.bytes_per_cycle for resource in machine.resources])
    assert (carried <= rates * trace.end_ticks / TICKS_PER_CYCLE * (1 + 1e-9)).all()
    units = np.array([task.unit for task in tasks])
    for unit in set(units.tolist()) - {-1}:
        own = np.flatnonzero(units[rows.task] == unit)
        assert (rows.start[own][1:] >= rows.end[own][:-1]).all()
        used = totals.busy_ticks[units == unit].sum() + totals.unit_waits[unit].sum()
        assert used <= trace.end_ticks * (1 + 1e-9)
    held = np.bincount(trace.occupancy.memory, trace.occupancy.bits)
    assert not held.any()
    for memory, bits in zip(machine.memories, totals.peak_bits, strict=True):
        assert bits <= 8 * memory.capacity_bytes or not memory.capacity_bytes
