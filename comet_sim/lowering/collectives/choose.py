"""Which algorithms a request can use, and which of them `auto` takes."""

from collections.abc import Iterable, Sequence
from itertools import groupby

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
from comet_sim.lowering.collectives.schedule import Algorithm, Seating, Send, Team, in_turn
from comet_sim.machine.routing import route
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
MOST_TRANSFERS = 300_000
# Transfers cost simulation time, so `auto` looks at no algorithm with more than this many a chunk
# (or, if that is more, than halving-doubling has), and takes the fewest among times this close.
_AUTO_TRANSFERS = 4_200
_CLOSE = 1.03


def obstacle(name: str, elements: Elements, seating: Seating) -> str:
    """Why an algorithm cannot be used, or "" if it can."""
    kind = elements.request.kind
    if kind not in BY_NAME[name]:
        return f"it has no {kind}"
    if name == "row-column" and not seating.rows:
        return "the participants do not span rows and columns of a mesh or torus"
    if name == "hierarchical" and not seating.islands:
        return "the participants are not several to a chip or cluster, on several of those"
    if name == "in-network":
        spreads = seating.multicasts and kind in ("broadcast", "allgather", "allreduce")
        collects = seating.reduces and kind in ("reduction", "reducescatter", "allreduce")
        if not (spreads or collects):
            key = "broadcast" if kind in ("broadcast", "allgather") else "reduction"
            return f"the network between the participants has no {key}_support"
        if not elements.alike:
            return "the participants hold different tiles"
    return ""


def usable(elements: Elements, seating: Seating) -> list[str]:
    return [name for name in ALGORITHMS if not obstacle(name, elements, seating)]


def sends_of(name: str, elements: Elements, teams: Sequence[Team]) -> Chunks:
    request = elements.request
    chunks = []
    left = MOST_TRANSFERS
    for team in teams:
        sends = _at_most(left, _scheme(name, elements, team))
        if sends is None:
            raise TooManyTransfersError(
                f"{request.label.name}: the {name} {request.kind} among {len(team.ranks)} "
                f"takes more than {MOST_TRANSFERS:,} transfers",
                request.place,
                "Use fewer chunks, or an algorithm with fewer steps (auto finds one).",
            )
        left -= len(sends)
        chunks.append(sends)
    return chunks


def fastest(elements: Elements, teams: Sequence[Team], arithmetic: Arithmetic) -> str:
    """The algorithm that should end first, if nothing else is on the network."""
    team = teams[0]
    count = len(team.ranks)
    most = max(_AUTO_TRANSFERS, 2 * count * count.bit_length())
    most = min(most, MOST_TRANSFERS // len(teams))
    found = []
    for name in usable(elements, team.seating):
        sends = _at_most(most, _scheme(name, elements, team))
        if sends is not None:
            found.append((_expected_cycles(sends, len(teams), arithmetic), len(sends), name))
    if not found:
        return "recursive-doubling" if elements.request.kind == "alltoall" else "tree"
    best = min(cycles for cycles, _, _ in found)
    close = [entry for entry in found if entry[0] <= best * _CLOSE]
    return min(close, key=lambda entry: (entry[1], entry[0]))[2]


def _scheme(name: str, elements: Elements, team: Team) -> Iterable[Send]:
    kind = elements.request.kind
    sends = BY_NAME[name][kind](team)
    if kind != "reducescatter" or not elements.twins:
        return sends
    copies = (team.send(0, owner, twin, team.shares[owner]) for twin, owner in elements.twins)
    return in_turn(sends, copies)


def _at_most(most: float, sends: Iterable[Send]) -> list[Send] | None:
    """The sends that carry anything. Each further end of one counts as a quarter of a send."""
    found = []
    for send in sends:
        most -= (len(send.sources) + len(send.targets) + 2) / 4
        if most < 0:
            return None
        if send.block.size:
            found.append(send)
    return found


def _expected_cycles(sends: list[Send], chunks: int, arithmetic: Arithmetic) -> float:
    """One chunk step by step, and each further chunk at the pace of whatever is busiest.

    A send lasts as long as the most loaded port or link on its route needs for the whole step.
    """
    machine, request = arithmetic.machine, arithmetic.request
    clock = [0.0] * len(request.memories)
    sending, reducing = clock.copy(), clock.copy()
    for _, group in groupby(sorted(sends, key=lambda send: send.step), lambda send: send.step):
        busy: dict[int, float] = {}
        flows = []
        for send in group:
            sources = tuple(request.memories[rank] for rank in send.sources)
            targets = tuple(request.memories[rank] for rank in send.targets)
            size = send.block.size * request.element_bits / 8
            way = route(machine, sources, targets, send.via, size)
            for resource, share in way.loads:
                cycles = size * share / machine.resources[resource].bytes_per_cycle
                busy[resource] = busy.get(resource, 0) + cycles
            flows.append((send, way, size, max(clock[rank] for rank in send.sources)))
        spent: dict[int, float] = {}
        reduced: dict[int, int] = {}
        for send, way, size, start in flows:
            cycles = max([size / way.max_bytes_per_cycle, *(busy[r] for r, _ in way.loads)])
            for rank in send.sources:
                clock[rank] = max(clock[rank], start + cycles)
                spent[rank] = max(spent.get(rank, 0), cycles)
            for rank, latency in zip(send.targets, way.latency_cycles, strict=True):
                clock[rank] = max(clock[rank], start + cycles + latency)
                if send.reduces and len(send.sources) == 1:
                    reduced[rank] = reduced.get(rank, 0) + send.block.size
        for rank, cycles in spent.items():
            sending[rank] += cycles
        for rank, count in reduced.items():
            cycles = arithmetic.combining(rank, count).cycles
            clock[rank] += cycles
            reducing[rank] += cycles
    return max(clock) + (chunks - 1) * max(*sending, *reducing)
