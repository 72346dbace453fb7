"""Runs a program on a machine."""

from comet_sim.machine.model import Machine
from comet_sim.program.program import Program
from comet_sim.sim.alike.trust import run_folded
from comet_sim.sim.cut_off import with_parts
from comet_sim.sim.progress import Progress, ProgressMeter
from comet_sim.sim.simulation import Simulation
from comet_sim.trace.model import Trace


def run(
    program: Program,
    machine: Machine,
    *,
    ideal_links: bool = False,
    exact: bool = False,
    progress: Progress | None = None,
) -> Trace:
    """`exact` simulates every iteration of every cluster.

    `ideal_links` gives each flow the links to itself.
    """

    meter = ProgressMeter(progress)

    def run_part(part: Program, timeline: bool) -> Trace:
        simulation = Simulation(part, machine, ideal_links=ideal_links)
        # A folded run may be rejected, so it leaves room for the run that would follow.
        return simulation.run(exact=False, progress=meter.stage(0.5), timeline=timeline)

    whole = Simulation(program, machine, ideal_links=ideal_links)
    trace = None if exact else run_folded(whole, run_part)
    return with_parts(trace or whole.run(exact=exact, progress=meter.stage(1)))
