"""The barriers and launches between the kernels of one mapping."""

from itertools import groupby

from comet_sim.lowering.mapping.bodies import nest
from comet_sim.lowering.mapping.model import Actor, LoweringContext
from comet_sim.plan.kernels import kernels
from comet_sim.plan.model import Plan
from comet_sim.program.instructions import Delay, Flush, Give, Instruction, Label, Take
from comet_sim.program.program import Thread


def launch(group: str, cycles: float) -> Delay:
    return Delay(cycles, Label("launch", "overhead", group=group))


def threads_by_kernel(
    context: LoweringContext, planned: Plan, actors_by_thread: list[list[Actor]]
) -> list[Thread]:
    """A thread for each list of actors, and one that launches each kernel after the first.

    A kernel is launched when the one before has ended everywhere and its data has landed. Hardware
    without `launch_cycles` has no kernels, and its stages overlap as their data allows.
    """
    hardware, signal = context.machine.hardware, context.draft.signal
    parts = kernels(hardware, planned.statements) if hardware.launch_cycles else []
    if len(parts) < 2:
        return [Thread(actors[0].name, nest(context, actors)) for actors in actors_by_thread]
    number = {stmt: index for index, part in enumerate(parts) for stmt in part}
    started: list[list[int]] = [[] for _ in parts]
    ended: list[list[int]] = [[] for _ in parts]
    threads = []
    for actors in actors_by_thread:
        body: list[Instruction] = []
        for index, own in groupby(actors, lambda actor: number[actor.stmt]):
            if index:
                started[index].append(signal())
                body.append(Take((started[index][-1],), "idle", "the launch of its kernel"))
            body += nest(context, list(own))
            if index < len(parts) - 1:
                ended[index].append(signal())
                body += [Flush(), Give((ended[index][-1],))]
        threads.append(Thread(actors[0].name, tuple(body)))
    steps: list[Instruction] = []
    for before, after in zip(ended, started[1:], strict=False):
        steps.append(Take(tuple(before), what="the end of a kernel"))
        steps += [launch(context.group, hardware.launch_cycles), Give(tuple(after))]
    return [*threads, Thread(f"kernels of {context.group}", tuple(steps))]
