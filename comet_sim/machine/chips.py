"""How the numbers of units, memories, ports and links run on from one chip to the next."""

from collections import Counter

from comet_sim.machine.model import Machine


def chip_strides(machine: Machine) -> tuple[list[int], list[int], list[int]]:
    """For each unit, memory and resource: how much higher its number is on the next chip."""
    hardware, count = machine.hardware, len(machine.resources)
    each = {level: hardware.instances(level) // hardware.chips for level in machine.first}
    resources: list[int] = []
    # All ports come before all links.
    starts = [memory.first_port for memory in machine.memories]
    starts.append(machine.networks[0].first_link if machine.networks else count)
    for memory, start, end in zip(machine.memories, starts, starts[1:], strict=False):
        resources += [(end - start) * each[memory.level]] * (end - start)
    copies = Counter(id(network.graph) for network in machine.networks if network.parent >= 0)
    for network in machine.networks:
        links = len(network.graph.links)
        resources += [links * copies[id(network.graph)] // hardware.chips] * links
    units = [each[unit.level] for unit in machine.units]
    return units, [each[memory.level] for memory in machine.memories], resources
