"""Gathers what reports need to know of a job and its machine."""

from comet_sim.machine.model import Machine
from comet_sim.program.instructions import Body, Compute, Delay, Loop, Transfer
from comet_sim.program.program import Program
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job
from comet_sim.trace.model import Trace
from comet_sim.trace.setting import AccessEnergy, Drawing, Instance, Setting


def describe(job: Job, machine: Machine, program: Program, trace: Trace, network: str) -> Setting:
    """The facts about the job and the machine that a report needs beside the trace."""
    hardware = machine.hardware
    units = [name for name, level in hardware.levels.items() if level.is_compute]
    work = {(level, op_type) for task in trace.tasks for level, op_type, _ in task.work}
    static_mw = hardware.static_power_mw
    unpriced = {n.group for n in machine.networks if n.connection.link_energy_pj is None}
    return Setting(
        hardware=hardware.name + (f" x {hardware.chips}" if hardware.chips > 1 else ""),
        resources=machine.resources,
        memories=tuple(
            Instance(m.name, m.level, m.capacity_bytes, m.position) for m in machine.memories
        ),
        units=tuple(Instance(unit.name, unit.level, 0, unit.position) for unit in machine.units),
        tariffs={
            name: _access_energy(hardware, name) for name in hardware.levels if name not in units
        },
        work_pj={key: hardware.unit(key[0]).price_pj(key[1], 1) for key in sorted(work)},
        peak_macs_per_cycle={
            name: hardware.unit(name).peak_for(kind for at, kind in work if at == name)
            for name in units
        },
        frequency_ghz=hardware.frequency_ghz,
        static_power_mw=None if static_mw is None else static_mw * hardware.chips,
        unpriced=tuple(sorted(unpriced)),
        drawings=_drawings(machine),
        network=network,
        useful=program.useful,
        unfinished=_unfinished(program, trace),
        last_groups={each.model: each.name for each in job.workloads if each.model},
        picks=program.picks,
        nests=program.nests,
        single_buffers=program.single_buffers,
        warnings=tuple(dict.fromkeys((*job.warnings, *program.warnings))),
        notes=(*job.notes, *_merging_note(trace)),
        inputs=job.inputs,
        served=job.served,
    )


def _merging_note(trace: Trace) -> list[str]:
    if trace.merging is None:
        return []
    return ["Cores that run the same code were simulated as one; --exact simulates each."]


def _unfinished(program: Program, trace: Trace) -> tuple[str, ...]:
    """The groups of background traffic that still had work to do when the run ended."""
    threads = enumerate(program.threads)
    owed = {number: _executions(thread.body) for number, thread in threads if thread.background}
    for task, times in zip(trace.tasks, trace.totals.executions.tolist(), strict=True):
        if task.thread in owed:
            owed[task.thread] -= times
    in_flight = (trace.totals.last_end > trace.end_ticks).tolist()
    tasks = zip(trace.tasks, in_flight, strict=True)
    return tuple({task.label.group: 0 for task, late in tasks if late or owed.get(task.thread)})


def _executions(body: Body) -> int:
    """How many tasks a body runs. It must have no branches, and a scenario's have none."""
    return sum(
        step.count * _executions(step.body)
        if isinstance(step, Loop)
        else isinstance(step, Compute | Transfer | Delay) and step.label is not None
        for step in body
    )


def _access_energy(hardware: Hardware, level: str) -> AccessEnergy:
    memory = hardware.memory(level)
    return AccessEnergy(
        depth=hardware.depth(level),
        parent_read=memory.parent_read_energy_pj / memory.word_bytes,
        parent_write=memory.parent_write_energy_pj / memory.word_bytes,
        child_read=memory.child_read_energy_pj / memory.word_bytes,
        child_write=memory.child_write_energy_pj / memory.word_bytes,
    )


def _drawings(machine: Machine) -> tuple[Drawing, ...]:
    found = []
    for index, network in enumerate(machine.networks):
        graph = network.graph
        above = machine.memories[network.parent].attachments if network.parent >= 0 else ()
        found.append(
            Drawing(
                name=network.name,
                family=network.group,
                kind=graph.kind,
                routers=graph.names,
                coordinates=graph.coordinates,
                links=tuple(link[:2] for link in graph.links),
                first_link=network.first_link,
                parent=network.parent,
                ports=next((at.routers for at in above if at.network == index), ()),
                layers=graph.layers,
            )
        )
    return tuple(found)
