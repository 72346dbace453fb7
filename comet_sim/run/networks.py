"""Chooses the model of the network, from a count that is made before the run."""

from math import inf
from typing import NamedTuple

from comet_sim.errors import InputError
from comet_sim.machine.model import Machine
from comet_sim.program.program import Program
from comet_sim.sim.packets.sizes import PacketCount, count_packets
from comet_sim.spec.job import Job

NETWORKS = ("auto", "shared", "packets", "ideal", "formula")
# Sizes of runs in hops, which are crossings of a port or link by a packet. `auto` takes packets for
# a scenario of up to the first, and for a replay, on which flows are no quicker, up to the second.
SCENARIO_HOPS, REPLAY_HOPS = 250_000, 20_000_000
# Where packets are asked for, they are made coarse past the first, and refused past the second.
FINE_HOPS, MOST_HOPS = 3_000_000, 50_000_000


class ChosenNetwork(NamedTuple):
    # Any of `NETWORKS` but "auto".
    name: str
    # How many times larger than the hardware's the packets are; 0 for flows.
    packet_scale: int = 0
    notes: tuple[str, ...] = ()


def choose_network(asked: str, job: Job, program: Program, machine: Machine) -> ChosenNetwork:
    kinds = {work.kind for work in job.work}
    if asked == "packets":
        return _packets(
            count_packets(program, machine, REPLAY_HOPS if "trace" in kinds else FINE_HOPS)
        )
    if asked != "auto":
        return ChosenNetwork(asked)
    if not kinds <= {"scenario", "trace"}:
        return ChosenNetwork("shared")
    count = count_packets(program, machine, inf)
    limit = REPLAY_HOPS if "trace" in kinds else SCENARIO_HOPS
    if count.hops <= limit:
        return _packets(count)
    note = f"Transfers ran as flows: packets would take {count.hops:.1e} hops, over {limit:,}."
    return ChosenNetwork("shared", notes=(note,))


def _packets(count: PacketCount) -> ChosenNetwork:
    if count.hops > MOST_HOPS:
        raise InputError(
            f"this run is too long for packets: {count.hops:.1e} hops, of at most {MOST_HOPS:,}",
            remedy="Use --network shared, which skips repeated work, or simulate a smaller part.",
        )
    note = f"Packets are enlarged {count.scale:,} times, which may delay small transfers."
    return ChosenNetwork("packets", count.scale, (note,) if count.coarse else ())
