"""Every kind of work in a job, lowered into one program, so that all of it contends."""

from itertools import chain

from comet_sim.machine.model import Machine
from comet_sim.program.program import Draft, Program
from comet_sim.program.timings import Timings
from comet_sim.spec.job import Job


def lower(job: Job, machine: Machine, timings: Timings | None = None) -> Program:
    draft = Draft()
    items = job.scenario.items if job.scenario else ()
    waits = [*(workload.after for workload in job.workloads), *(item.after for item in items)]
    ended = {name: draft.signal() for name in dict.fromkeys(chain.from_iterable(waits))}
    if job.workloads:
        from comet_sim.lowering.mapping.lower import lower_workloads

        lower_workloads(draft, machine, job.workloads, timings, ended)
    if job.kernel:
        from comet_sim.lowering.kernel.lower import lower_kernel

        lower_kernel(draft, machine, job.kernel)
    if job.replay:
        from comet_sim.lowering.replay import lower_replay

        lower_replay(draft, machine, job.replay)
    if job.multicast_matmul:
        from comet_sim.lowering.multicast_matmul import lower_multicast_matmul

        lower_multicast_matmul(draft, machine, job.multicast_matmul)
    if job.scenario:
        from comet_sim.lowering.scenario import lower_scenario

        lower_scenario(draft, machine, job.scenario, ended)
    return draft.finish()
