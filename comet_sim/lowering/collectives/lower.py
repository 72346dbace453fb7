"""One collective, as a body of instructions for each participant."""

from comet_sim.errors import InputError
from comet_sim.lowering.collectives.arithmetic import Arithmetic
from comet_sim.lowering.collectives.bodies import Bodies
from comet_sim.lowering.collectives.choose import fastest, obstacle, sends_of, usable
from comet_sim.lowering.collectives.elements import Elements
from comet_sim.lowering.collectives.request import Request
from comet_sim.lowering.collectives.seating import seating_of
from comet_sim.machine.model import Machine
from comet_sim.program.instructions import Body, Delay, Give, Take
from comet_sim.program.program import Draft, Pick
from comet_sim.spec.collective import AUTO

__all__ = ["Request", "algorithms_for", "lower_collective"]


def algorithms_for(machine: Machine, request: Request) -> list[str]:
    return usable(Elements(request), seating_of(machine, request.memories))


def lower_collective(draft: Draft, machine: Machine, request: Request) -> list[Body]:
    """The bodies can run again and again: they leave every signal as they found it.

    Nothing is written into a participant before it has begun its body, and its buffer is free
    again when that ends. Reductions work in place, and spoil the values that get no result.
    """
    if len(request.memories) == 1:
        return _taking_fixed_time(draft, request, [()])
    elements, arithmetic = Elements(request), Arithmetic(machine, request)
    seating = seating_of(machine, request.memories)
    teams = elements.teams(seating)
    label, name = request.label, request.algorithm
    pick = Pick(label.name, name, label.node, label.group)
    if name == AUTO:
        # Groups that run one collective side by side run the same algorithm.
        options = [pick._replace(algorithm=option) for option in usable(elements, seating)]
        earlier = [option.algorithm for option in options if option in draft.picks]
        name = earlier[0] if earlier else fastest(elements, teams, arithmetic)
    elif reason := obstacle(name, elements, seating):
        raise InputError(
            f"{label.name} cannot use the algorithm {name}: {reason}",
            request.place,
            f"Use one of: {', '.join([AUTO, *usable(elements, seating)])}.",
        )
    if (pick := pick._replace(algorithm=name)) not in draft.picks:
        draft.picks.append(pick)
    bodies = Bodies(draft, elements, arithmetic).of(sends_of(name, elements, teams))
    return _taking_fixed_time(draft, request, bodies)


def _taking_fixed_time(draft: Draft, request: Request, bodies: list[Body]) -> list[Body]:
    """Where the time is imposed, all meet, move the data in no time, and wait that long."""
    if request.fixed_cycles is None:
        return bodies
    wait = Delay(request.fixed_cycles, request.label)
    if len(bodies) == 1:
        return [(wait,)]
    what = request.label.name
    here = tuple(draft.signal() for _ in bodies[1:])
    go = tuple(draft.signal() for _ in bodies[1:])
    meetings: list[Body] = [(Take(here, "collective", what), Give(go))]
    meetings += [
        (Give((h,)), Take((g,), "collective", what)) for h, g in zip(here, go, strict=True)
    ]
    return [(*meeting, *body, wait) for meeting, body in zip(meetings, bodies, strict=True)]
