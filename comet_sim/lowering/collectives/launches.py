"""The programs that a collective is launched as, each with its algorithm's sends."""

from itertools import cycle
from operator import sub
from typing import NamedTuple

from comet_sim.errors import NOWHERE, InputError
from comet_sim.lowering.collectives.arithmetic import Arithmetic
from comet_sim.lowering.collectives.choose import (
    MOST_TRANSFERS,
    Chunks,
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
from comet_sim.program.instructions import Label
from comet_sim.program.program import Draft, Pick
from comet_sim.spec.collective import AUTO


class Launch(NamedTuple):
    """One program of a collective."""

    algorithm: str
    # Before its first send.
    startup_cycles: float
    elements: Elements
    arithmetic: Arithmetic
    chunks: Chunks


def launches_of(draft: Draft, machine: Machine, request: Request) -> list[Launch]:
    """Also notes in the draft which algorithms were chosen."""
    if len(request.memories) == 1:
        return []
    startup = startup_cycles(machine, request.memories) if request.fixed_cycles is None else 0
    placement = placement_of(machine, request.memories)
    if call := as_library_call(machine, request, placement):
        request, startup = call
    programs = _halves(request) if startup and request.algorithm == AUTO else [request]
    pick = Pick(request.label.name, "", request.label.node, request.label.group)
    # Groups that run one collective side by side run the same algorithm.
    earlier = next((p.algorithm for p in draft.picks if p._replace(algorithm="") == pick), "")
    launches = []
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
        times = 2 if program.kind == "allreduce" and not call else 1
        sends = sends_of(name, elements, comms, "full" if draft.with_values else "looped")
        launches.append(Launch(name, times * startup, elements, arithmetic, sends))
    names = dict.fromkeys(launch.algorithm for launch in launches)
    if (pick := pick._replace(algorithm="+".join(names))) not in draft.picks:
        draft.picks.append(pick)
    return launches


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
