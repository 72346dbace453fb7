"""What lies between one workload and the next: tensors kept on the chip, and moves among chips."""

from comet_sim.lowering.collectives.lower import lower_collective
from comet_sim.lowering.scenario import requests_of
from comet_sim.machine.model import Machine
from comet_sim.plan.kept import keeping_level
from comet_sim.program.instructions import Give, Instruction, Label, Members, Occupy, Take
from comet_sim.program.program import Draft, Thread
from comet_sim.spec.job import Workload
from comet_sim.spec.scenario import Item


def keeper(machine: Machine, clusters: tuple[int, ...], memory: int) -> int:
    """The sibling that stands for all those over which a kept tensor is interleaved.

    It lies a quarter of the way along each side of the mesh. That gives every sibling an equal
    load, and sends as much across the middle as uniform traffic would.
    """
    level, (chip, child) = machine.memories[memory].level, machine.memories[memory].position
    link = machine.hardware.uplink(level)
    assert link is not None
    if clusters:
        return machine.at(level, (chip, clusters[_shifted(clusters.index(child), len(clusters))]))
    width = link.count or link.mesh_x
    row, column = divmod(child, width)
    other = _shifted(row, link.fanout // width) * width + _shifted(column, width)
    return machine.at(level, (chip, other))


def _shifted(index: int, count: int) -> int:
    return (index + -(-count // 4)) % count


def reservation(machine: Machine, clusters: tuple[int, ...], size_bytes: int) -> Occupy:
    """The room that the kept tensors take, in every instance that holds a share."""
    hardware = machine.hardware
    level = keeping_level(hardware)
    assert level is not None
    children = clusters or range(hardware.fanouts[level][-1])
    memories = tuple(machine.at(level, (0, child)) for child in children)
    return Occupy(memories[0], size_bytes * 8, Members(memories, tuple(range(hardware.chips))))


def exchanging(draft: Draft, machine: Machine, workload: Workload) -> list[Instruction]:
    """Adds the threads of a workload's exchanges, and returns steps that run them in turn."""
    steps: list[Instruction] = []
    for number, exchange in enumerate(workload.exchanges, 1):
        name = f"{exchange.kind} of inputs" + (f" #{number}" if number > 1 else "")
        label = Label(name, "collective", group=workload.name)
        (request,) = requests_of(draft, machine, Item(name, exchange), exchange)
        bodies = lower_collective(draft, machine, request._replace(label=label))
        started, ended = (tuple(draft.signal() for _ in bodies) for _ in range(2))
        for memory, body, start, end in zip(request.memories, bodies, started, ended, strict=True):
            wait = Take((start,), "idle", f"the start of {workload.name}")
            thread = f"{name}, {machine.memories[memory].name}"
            draft.threads.append(Thread(thread, (wait, *body, Give((end,)))))
        steps += Give(started), Take(ended, "collective", name)
    return steps
