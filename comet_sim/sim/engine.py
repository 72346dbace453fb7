"""Runs a program on a machine."""

from comet_sim.machine.model import Machine
from comet_sim.program.program import Program
from comet_sim.sim.cut_off import with_parts
from comet_sim.sim.progress import Progress, ProgressMeter
from comet_sim.sim.simulation import Simulation
from comet_sim.trace.model import Trace


def run(
    program: Program,
    machine: Machine,
    *,
    ideal_links: bool = False,
    most_packets: int = 0,
    exact: bool = False,
    progress: Progress | None = None,
    timeline: bool = True,
) -> Trace:
    """`exact` simulates every iteration, and `ideal_links` gives each flow the links to itself.

    With `most_packets`, transfers go as at most so many packets each, and not as flows.
    Without `timeline` the trace has its totals, but only its first rows.
    """
    simulation = Simulation(program, machine, ideal_links=ideal_links, most_packets=most_packets)
    reporter = ProgressMeter(progress).stage(1)
    return with_parts(simulation.run(exact=exact, progress=reporter, timeline=timeline))
