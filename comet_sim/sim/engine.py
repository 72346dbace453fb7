"""Runs a program on a machine."""

from comet_sim.machine.model import Machine
from comet_sim.program.program import Program
from comet_sim.sim.cut_off import with_parts
from comet_sim.sim.progress import Progress, rising
from comet_sim.sim.simulation import Simulation
from comet_sim.trace.model import Trace


def run(
    program: Program,
    machine: Machine,
    *,
    ideal_links: bool = False,
    packet_scale: int = 0,
    exact: bool = False,
    progress: Progress | None = None,
    timeline: bool = True,
) -> Trace:
    """`exact` simulates every iteration, and `ideal_links` gives each flow the links to itself.

    With `packet_scale`, transfers go as packets of so many times the hardware's size.
    Without `timeline` the trace has its totals, but only its first rows and no occupancy.
    """
    simulation = Simulation(
        program, machine, ideal_links=ideal_links, packet_scale=packet_scale, timeline=timeline
    )
    reporter = rising(progress) if progress else None
    return with_parts(simulation.run(exact=exact, progress=reporter))
