"""How the numbers of units, memories, ports and links run on from one chip to the next."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from comet_sim.machine.model import Machine, per_machine


@per_machine
def chip_strides(machine: Machine) -> tuple[NDArray[np.int64], ...]:
    """For each unit, memory and resource: how much higher its number is on the next chip."""
    hardware, count = machine.hardware, len(machine.resources)
    each = {level: hardware.instances(level) // hardware.chips for level in machine.first}
    # All ports come before all links, and the instances of a level have as many ports each.
    levels = [level for level in machine.first if not hardware.levels[level].is_compute]
    starts = [machine.memories[machine.first[level]].first_port for level in levels]
    starts.append(machine.networks[0].first_link if machine.networks else count)
    lengths = np.diff(starts).tolist()
    strides = [ports // hardware.chips for ports in lengths]
    copies = Counter(id(network.graph) for network in machine.networks if network.parent >= 0)
    for network in machine.networks:
        lengths.append(len(network.graph.links))
        strides.append(lengths[-1] * copies[id(network.graph)] // hardware.chips)

    def of_instances(names: list[str]) -> NDArray[np.int64]:
        on_chip = np.array([each[name] for name in names], np.int64)
        return on_chip.repeat(on_chip * hardware.chips)

    units = of_instances([level for level in machine.first if level not in levels])
    return units, of_instances(levels), np.array(strides, np.int64).repeat(lengths)
