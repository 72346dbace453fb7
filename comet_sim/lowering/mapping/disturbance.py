"""How work that runs beside the workloads tells their instances apart."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress

from comet_sim.errors import InputError
from comet_sim.machine.model import Machine, Route
from comet_sim.machine.routing import route
from comet_sim.plan.model import Position
from comet_sim.program.instructions import Compute, Transfer
from comet_sim.program.program import Thread, flatten

# A port or link that carries less than this share of a memory's traffic barely slows it.
_LEAST_SHARE = 0.2


def disturbance(machine: Machine, others: Sequence[Thread]) -> dict[Position, Hashable]:
    """A value for each instance, equal for two if the threads `others` disturb them alike.

    Each chip, and each unit that those threads hold, is on its own. Memories are alike if their
    traffic to and from the level above meets the others' on the same ports and links.
    """
    if not others:
        return {}
    items = [item for thread in others for item in flatten(thread.body)]
    moves = {(item.sources, item.targets, item.via) for item in items if isinstance(item, Transfer)}
    busy = {resource for move in moves for resource, _ in route(machine, *move).loads}
    found: dict[Position, list[Hashable]] = {(c,): [c] for c in range(machine.hardware.chips)}
    for number, memory in enumerate(machine.memories):
        if busy and len(memory.position) > 1 and memory.attachments:
            loads = (load for way in _ways_to_parent(machine, number) for load in way.loads)
            met = frozenset(at for at, share in loads if at in busy and share >= _LEAST_SHARE)
            found.setdefault(memory.position, []).append(met)
    for unit in sorted({item.unit for item in items if isinstance(item, Compute)} - {-1}):
        found.setdefault(machine.units[unit].position, []).append(unit)
    return {position: tuple(values) for position, values in found.items()}


def _ways_to_parent(machine: Machine, memory: int) -> Iterator[Route]:
    parent = machine.home(memory)[0].parent
    for source, target in ((parent, memory), (memory, parent)):
        # A buffer that is only ever filled may have no bandwidth the other way.
        with suppress(InputError):
            yield route(machine, (source,), (target,))
