"""Bare networks for tests."""

from comet_sim.formats.network import hardware_for_network, with_chips
from comet_sim.formats.yamlfile import from_data
from comet_sim.machine.build import build_machine


def machine_of(chips=None, **network):
    hardware = hardware_for_network(from_data({"link_bw": 64} | network, "network"), [])
    return build_machine(with_chips(hardware, chips))


def nodes_of(machine):
    return [index for index, memory in enumerate(machine.memories) if memory.level == "node"]
