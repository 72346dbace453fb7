"""One collective, as a body of instructions for each participant."""

from collections.abc import Hashable
from itertools import cycle
from operator import sub

from comet_sim.errors import NOWHERE, InputError
from comet_sim.lowering.collectives.arithmetic import Arithmetic
from comet_sim.lowering.collectives.bodies import Bodies
from comet_sim.lowering.collectives.choose import (
    MOST_TRANSFERS,
    fastest,
    obstacle,
    sends_of,
    usable,
)
from comet_sim.lowering.collectives.elements import Elements
from comet_sim.lowering.collectives.library import as_library_call
from comet_sim.lowering.collectives.placement import placement_of
from comet_sim.lowering.collectives.request import Request
from comet_sim.machine.layout import startup_cycles
from comet_sim.machine.model import Machine
from comet_sim.program.data import Piece, Region
from comet_sim.program.instructions import Body, Delay, Give, Label, Take
from comet_sim.program.program import Draft, Pick
from comet_sim.spec.collective import AUTO

__all__ = ["Request", "algorithms_for", "lower_collective", "lower_in_steps"]


def algorithms_for(machine: Machine, request: Request) -> list[str]:
    return usable(Elements(request), placement_of(machine, request.memories))


def lower_collective(draft: Draft, machine: Machine, request: Request) -> list[Body]:
    """The instructions of each participant, in the order of `request.memories`.

    They can run in a loop, since they leave every signal as they found it. Nothing is written into
    a participant before it has begun its body, and its buffer is free again when that ends.
    Reductions work in place, so elements for which a participant gets no result are overwritten.
    """
    return lower_in_steps(draft, machine, request)[0]


def lower_in_steps(
    draft: Draft, machine: Machine, request: Request
) -> tuple[list[Body], list[Hashable]]:
    """As `lower_collective`, with the steps of the algorithm in which each participant acts."""
    acting: list[Hashable] = [() for _ in request.memories]
    if len(request.memories) == 1:
        return _taking_fixed_time(draft, request, [()]), acting
    startup = startup_cycles(machine, request.memories) if request.fixed_cycles is None else 0
    placement = placement_of(machine, request.memories)
    if call := as_library_call(machine, request, placement):
        request, startup = call
    programs = _halves(request) if startup and request.algorithm == AUTO else [request]
    pick = Pick(request.label.name, "", request.label.node, request.label.group)
    # Groups that run one collective side by side run the same algorithm.
    earlier = next((p.algorithm for p in draft.picks if p._replace(algorithm="") == pick), "")
    bodies: list[Body] = [() for _ in request.memories]
    names = []
    for program, preferred in zip(programs, cycle(earlier.split("+"))):
        elements, arithmetic = Elements(program), Arithmetic(machine, program)
        comms = elements.comms(placement)
        name = program.algorithm
        if name == AUTO:
            name = preferred
            if preferred not in usable(elements, placement):
                if (key := (fastest, _anonymous(program))) not in machine.derived:
                    machine.derived[key] = fastest(elements, comms, arithmetic)
                name, _, too_long = machine.derived[key]
                draft.warnings += [
                    f"{pick.name} runs as {name}: {other} might be quicker, but among "
                    f"{len(request.memories)} it takes more than {MOST_TRANSFERS:,} transfers"
                    for other in too_long
                ]
        elif reason := obstacle(name, elements, placement):
            raise InputError(
                f"{pick.name} cannot use the algorithm {name}: {reason}",
                request.place,
                f"Use one of: {', '.join([AUTO, *usable(elements, placement)])}.",
            )
        names.append(name)
        launches = 2 if program.kind == "allreduce" and not call else 1
        launch = (Delay(launches * startup, request.label),) if startup else ()
        sends = sends_of(name, elements, comms, "full" if draft.with_values else "looped")
        writer = Bodies(draft, elements, arithmetic)
        steps = writer.of(sends)
        acting = [(before, writer.steps(rank)) for rank, before in enumerate(acting)]
        bodies = [(*body, *launch, *own) for body, own in zip(bodies, steps, strict=True)]
    if (pick := pick._replace(algorithm="+".join(dict.fromkeys(names)))) not in draft.picks:
        draft.picks.append(pick)
    return _taking_fixed_time(draft, request, bodies), acting


def _anonymous(request: Request) -> Request:
    """Without what cannot change its time: its name, and which tile of which tensor it moves."""
    origin = request.pieces[0].region.base
    pieces = tuple(
        Piece(0, Region(tuple(map(sub, region.base, origin)), region.size), part)
        for _, region, part in request.pieces
    )
    return request._replace(label=Label("", "collective"), pieces=pieces, place=NOWHERE)


def _halves(request: Request) -> list[Request]:
    """An allreduce as a reducescatter and an allgather; any other request as it is.

    Where each collective is launched as a program, the halves are two launches, and each gets an
    algorithm of its own.
    """
    elements = Elements(request)
    if request.kind != "allreduce" or not elements.alike:
        return [request]
    nothing = request.pieces[0]._replace(part=(0, 0))
    shares = elements.row.split(len(request.memories))
    shards = tuple(next(elements.pieces(share, 0), nothing) for share in shares)
    return [request._replace(kind=kind, pieces=shards) for kind in ("reducescatter", "allgather")]


def _taking_fixed_time(draft: Draft, request: Request, bodies: list[Body]) -> list[Body]:
    """The bodies, made to last `request.fixed_cycles` if that is set.

    The participants meet at a barrier, move the data in no time, and then wait that long.
    """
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
