"""Which algorithms a request can use, and which of them `auto` takes."""

from collections.abc import Iterable, Sequence
from heapq import heapify, heappop, heappush
from math import inf
from typing import NamedTuple

from comet_sim.lowering.collectives.algorithms import (
    bidirectional_ring,
    direct,
    halving_doubling,
    hierarchical,
    in_network,
    line,
    recursive_doubling,
    ring,
    row_column,
    tree,
)
from comet_sim.lowering.collectives.arithmetic import Arithmetic
from comet_sim.lowering.collectives.elements import Elements
from comet_sim.lowering.collectives.expected import chip_link_cycles, expected_cycles
from comet_sim.lowering.collectives.request import Request
from comet_sim.lowering.collectives.schedule import (
    Algorithm,
    Communicator,
    Detail,
    Placement,
    Send,
    in_turn,
)
from comet_sim.spec.collective import ALGORITHMS, TooManyTransfersError

Chunks = list[list[Send]]

BY_NAME: dict[str, Algorithm] = {
    "direct": direct.ALGORITHM,
    "ring": ring.ALGORITHM,
    "bidirectional-ring": bidirectional_ring.ALGORITHM,
    "line": line.ALGORITHM,
    "tree": tree.ALGORITHM,
    "recursive-doubling": recursive_doubling.ALGORITHM,
    "halving-doubling": halving_doubling.ALGORITHM,
    "row-column": row_column.ALGORITHM,
    "hierarchical": hierarchical.ALGORITHM,
    "in-network": in_network.ALGORITHM,
}
# These send along the rows of a mesh, or within chips and clusters. No other looks at either.
FOLLOW_THE_LAYOUT = ("row-column", "hierarchical")
# The most transfer instructions that one collective may have. Those in a loop count once.
MOST_TRANSFERS = 300_000
# Estimates this close are a tie, which the algorithm with fewer transfers wins.
_TIE = 1.001
# `auto` looks at these first, since their few sends soon give it a time to beat.
_BRIEF = ("in-network", "recursive-doubling", "halving-doubling", "tree")
# Among so few participants, an outline saves nothing.
_FEW = 8


class Fastest(NamedTuple):
    algorithm: str
    cycles: float
    # The algorithms that might be quicker, but need more than `MOST_TRANSFERS`.
    too_long: tuple[str, ...]


def obstacle(name: str, elements: Elements, placement: Placement) -> str:
    """Why an algorithm cannot be used, or "" if it can."""
    kind = elements.request.kind
    if kind not in BY_NAME[name]:
        return f"it has no {kind}"
    if name == "row-column" and not placement.rows:
        return "the participants do not span rows and columns of a mesh or torus"
    if name == "hierarchical" and not placement.islands:
        return "the participants are not several to a chip or cluster, on several of those"
    if name == "in-network":
        spreads = placement.multicasts and kind in ("broadcast", "allgather", "allreduce")
        collects = placement.reduces and kind in ("reduction", "reducescatter", "allreduce")
        if not (spreads or collects):
            key = "broadcast" if kind in ("broadcast", "allgather") else "reduction"
            return f"the network between the participants has no {key}_support"
        if not elements.alike:
            return "the participants hold different tiles"
    return ""


def usable(elements: Elements, placement: Placement) -> list[str]:
    return [name for name in ALGORITHMS if not obstacle(name, elements, placement)]


def sends_of(
    name: str, elements: Elements, comms: Sequence[Communicator], detail: Detail
) -> Chunks:
    """The sends of each chunk under the algorithm `name`. Refuses too many."""
    chunks = []
    left = MOST_TRANSFERS
    for comm in comms:
        sends = _at_most(left, _scheme(name, elements, comm._replace(detail=detail)))
        if sends is None:
            raise _too_many(name, elements.request)
        left -= len(sends)
        chunks.append(sends)
    # The chunks of a step share its loop, so all must loop alike.
    if len({frozenset(s.step for s in sends if s.repeats > 1) for sends in chunks}) > 1:
        return sends_of(name, elements, comms, "full")
    return chunks


def fastest(elements: Elements, comms: Sequence[Communicator], arithmetic: Arithmetic) -> Fastest:
    """The algorithm that should end first, if nothing else is on the network."""
    comm, most, best = comms[0], MOST_TRANSFERS // len(comms), inf

    def sends(name: str, detail: Detail, samples: int = comm.samples) -> list[Send] | None:
        return _at_most(
            most, _scheme(name, elements, comm._replace(detail=detail, samples=samples))
        )

    def cycles(found: list[Send]) -> float:
        return expected_cycles(found, len(comms), arithmetic, best * _TIE)

    names = usable(elements, comm.placement)
    names = [name for name in _BRIEF if name in names] + [n for n in names if n not in _BRIEF]
    many, memories = len(comm.ranks) > _FEW, arithmetic.machine.memories
    chips = {memories[memory].position[0] for memory in elements.request.memories}
    outlines = {name: sends(name, "outline") for name in names if many and name not in _BRIEF}
    # The least that each could take. It is made sharper only for those that may yet be the best.
    least = dict.fromkeys(names, 0.0)
    for name in names if len(chips) > 2 else ():
        found = outlines[name] if name in outlines else sends(name, "looped")
        least[name] = chip_link_cycles(found or [], len(comms), arithmetic) / _TIE**3
    samples = dict.fromkeys(names, comm.samples)
    waiting = [(least[name], order, name) for order, name in enumerate(names)]
    heapify(waiting)
    timed, too_long = [], []
    while waiting:
        _, order, name = heappop(waiting)
        if least[name] * _TIE >= best:
            break
        if outline := outlines.pop(name, None):
            least[name] = cycles(outline)
            # A larger sample may still rule it out, for far less than all of its sends cost.
            samples[name] *= 2
            sampled = outline[0].weight != 1 and 4 * samples[name] < len(comm.ranks)
            if sampled and least[name] * _TIE < best:
                outlines[name] = sends(name, "outline", samples[name])
            heappush(waiting, (least[name], order, name))
            continue
        if (found := sends(name, "looped")) is None:
            too_long.append(name)
        else:
            timed.append((sum(send.repeats for send in found), cycles(found), name))
            best = min(best, timed[-1][1])
    rivals = tuple(name for name in too_long if least[name] * _TIE < best)
    # Unless each block goes straight to its target, an alltoall can be several times slower.
    if not timed or (rivals and elements.request.kind == "alltoall"):
        raise _too_many(rivals[0], elements.request)
    close = [entry for entry in timed if entry[1] <= best * _TIE]
    return Fastest(min(close)[2], best, rivals)


def _too_many(name: str, request: Request) -> TooManyTransfersError:
    return TooManyTransfersError(
        f"{request.label.name}: the {name} {request.kind} among {len(request.memories)} "
        f"takes more than {MOST_TRANSFERS:,} transfers",
        request.place,
        "Use fewer chunks, or name an algorithm with fewer steps.",
    )


def _scheme(name: str, elements: Elements, comm: Communicator) -> Iterable[Send]:
    kind = elements.request.kind
    sends = BY_NAME[name][kind](comm)
    if kind != "reducescatter" or not elements.duplicates:
        return sends
    copies = (
        comm.send(0, owner, duplicate, comm.shares[owner])
        for duplicate, owner in elements.duplicates
    )
    return in_turn(sends, copies)


def _at_most(most: float, sends: Iterable[Send]) -> list[Send] | None:
    """The sends that are not empty, or None if there are more than `most`.

    Each source or target beyond the usual two counts as a quarter of a send.
    """
    found = []
    for send in sends:
        most -= (len(send.sources) + len(send.targets) + 2) / 4
        if most < 0:
            return None
        if send.block.size:
            found.append(send)
    return found
