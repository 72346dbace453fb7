"""Just the cycles and energy of a job, as quickly as they can be had, for comparing mappings."""

from dataclasses import dataclass
from functools import cached_property

from comet_sim.machine.build import build_machine
from comet_sim.machine.model import Machine
from comet_sim.program.program import Program
from comet_sim.program.time import whole_cycles
from comet_sim.report.report import Report
from comet_sim.run.described import describe
from comet_sim.run.lowered import lower
from comet_sim.run.repeats import without_repeats
from comet_sim.run.simulate import without_collection
from comet_sim.sim.engine import run
from comet_sim.sim.progress import Progress
from comet_sim.spec.job import Job
from comet_sim.trace.model import Trace


@dataclass(frozen=True)
class Cost:
    """A merged run without its timeline. The energy is worked out when it is first read."""

    job: Job
    machine: Machine
    program: Program
    trace: Trace

    @property
    def cycles(self) -> int:
        return whole_cycles(self.trace.end_cycles)

    @cached_property
    def energy_pj(self) -> float:
        setting = describe(self.job, self.machine, self.program, self.trace, "shared")
        return Report(self.trace, setting).energy.total_pj


def simulated_cost(
    job: Job, machine: Machine | None = None, progress: Progress | None = None
) -> Cost:
    """Simulates a job with its instances merged, however small it is.

    Jobs on the same hardware should be given one `machine`, which keeps the routes that it finds.
    """
    with without_collection():
        machine = machine or build_machine(job.hardware)
        program = lower(without_repeats(job)[0], machine, merge="always")
        return Cost(job, machine, program, run(program, machine, progress=progress, timeline=False))
