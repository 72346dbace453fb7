"""Which unit joins the parts of a sum that meet in a memory, and what that costs it."""

from typing import NamedTuple

from comet_sim.machine.ports import bandwidth
from comet_sim.spec.hardware import Hardware


class Combiner(NamedTuple):
    """The work of joining one part to the running sum."""

    unit: str
    # A vector unit is held while it works. Any other only gives its rate and its energy.
    held: bool
    cycles: float
    # What the unit's energy is priced by.
    priced_count: int


def combining_unit(hardware: Hardware, level: str) -> str:
    """The nearest vector unit beneath a level, or else the nearest unit; "" if there is none."""
    found = [level]
    for name in found:
        found += [c for parent, c in hardware.connections if parent == name and c not in found]
    units = [name for name in found if hardware.levels[name].is_compute]
    return min(units, key=lambda name: not hardware.unit(name).is_vector, default="")


def can_fetch(hardware: Hardware, parent: str, child: str) -> bool:
    """Whether a running sum can come down to a child. If not, the parent accumulates in place."""
    reads = bandwidth(hardware.memory(parent), "child", written=False)
    return bool(reads and bandwidth(hardware.memory(child), "parent", written=True))


def combiner(hardware: Hardware, level: str, operation: str, elements: int) -> Combiner:
    """The cost of joining `elements` in a memory of `level`, which has a unit beneath it."""
    unit = combining_unit(hardware, level)
    cycles, count = hardware.unit(unit).elementwise_cost(operation, elements)
    return Combiner(unit, hardware.unit(unit).is_vector, cycles, count)
