"""Chooses the model of the network, from a count that is made before the run."""

from typing import NamedTuple

from comet_sim.errors import InputError
from comet_sim.machine.model import Machine
from comet_sim.program.program import Program
from comet_sim.sim.packets.sizes import count_packets
from comet_sim.spec.job import Job

NETWORKS = ("auto", "shared", "packets", "ideal", "formula")
# Sizes of runs, in crossings of a port or link by a packet. `auto` takes packets for a scenario up
# to the first, and for a replay, on which flows are no quicker, up to the second. Past that,
# packets are refused.
SCENARIO_HOPS, MOST_HOPS = 400_000, 50_000_000


class ChosenNetwork(NamedTuple):
    # Any of `NETWORKS` but "auto".
    name: str
    # The most packets into which a transfer is cut; 0 for flows.
    most_packets: int = 0
    notes: tuple[str, ...] = ()


def choose_network(asked: str, job: Job, program: Program, machine: Machine) -> ChosenNetwork:
    kinds = {work.kind for work in job.work}
    if asked == "auto" and not kinds <= {"trace"}:
        return ChosenNetwork("shared")
    if asked not in ("auto", "packets"):
        return ChosenNetwork(asked)
    most_packets, hops = count_packets(program, machine)
    limit = SCENARIO_HOPS if asked == "auto" and "trace" not in kinds else MOST_HOPS
    if hops <= limit:
        return ChosenNetwork("packets", most_packets)
    size = f"packets would take about {hops:.1e} hops, and the limit is {limit:,}"
    if asked == "packets":
        raise InputError(
            f"this run is too long for the packet model: {size}",
            remedy="Use --network shared, which skips repeated work, or simulate a smaller part.",
        )
    return ChosenNetwork("shared", notes=(f"Transfers are flows, since {size} by default.",))
