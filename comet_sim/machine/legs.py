"""The path from one memory to another, as one leg on each network that it crosses."""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from comet_sim.errors import InputError
from comet_sim.machine.model import Attachment, Machine


class Endpoint(NamedTuple):
    """One end of a leg: the ports of a memory or, with `memory` -1, a bare router."""

    memory: int
    routers: tuple[int, ...]


class Leg(NamedTuple):
    """The part of a path that lies on one network."""

    network: int
    start: Endpoint
    end: Endpoint


class Legs(NamedTuple):
    """The legs of a transfer. Only between chips can it have several sequences of them."""

    # One whole sequence, from the source to the target.
    legs: list[Leg]
    # Every leg of every sequence, with the share of the data that takes it.
    shares: dict[Leg, float]


def legs_between(
    machine: Machine,
    source: int,
    target: int,
    plane: str,
    *,
    spread: bool,
    chip_path: list[int] | None = None,
) -> Legs:
    """Between networks, traffic passes the ports of the memory that is joined to both.

    `plane` is the one to take wherever there is a choice, or "" for the usual one. Without
    `spread`, all the data takes one path between chips: the links `chip_path`, if given.
    """
    if len(direct := _common(machine, source, target)) == 1:
        ((here, there),) = direct
        return _only(
            [Leg(here.network, Endpoint(source, here.routers), Endpoint(target, there.routers))]
        )
    up, down = [source], [target]
    while not _common(machine, up[-1], down[-1]):
        depths = [len(machine.memories[way[-1]].position) for way in (up, down)]
        if depths == [1, 1]:
            return _across_chips(machine, up, down[::-1], plane, chip_path, spread=spread)
        way = up if depths[0] >= depths[1] else down
        way.append(machine.networks[machine.memories[way[-1]].attachments[0].network].parent)
    return _only(_on_chip(machine, up + down[::-1], plane))


def can_branch(machine: Machine, leg: Leg) -> bool:
    """Whether a multicast or a reduction needs the routers of a leg's network to do the work.

    It does not if there is one router, if the leg ends where it starts, or if a memory meets a link
    between chips at its own router.
    """
    at_link = min(leg.start.memory, leg.end.memory) < 0 and leg.start.routers == leg.end.routers
    return len(machine.networks[leg.network].graph.names) > 1 and not (
        at_link or leg.start == leg.end
    )


def _only(legs: list[Leg]) -> Legs:
    return Legs(legs, dict.fromkeys(legs, 1.0))


def _common(machine: Machine, a: int, b: int) -> list[tuple[Attachment, Attachment]]:
    theirs = machine.memories[b].attachments
    return [(x, y) for x in machine.memories[a].attachments for y in theirs if x[0] == y[0]]


def _on_chip(machine: Machine, memories: list[int], plane: str) -> list[Leg]:
    return [
        _choose(
            machine,
            [
                Leg(here.network, Endpoint(a, here.routers), Endpoint(b, there.routers))
                for here, there in _common(machine, a, b)
            ],
            plane,
        )
        for a, b in pairwise(memories)
    ]


def _choose(machine: Machine, options: list[Leg], plane: str) -> Leg:
    """Fills take the first plane, drains the last, and other traffic the one with fewest hops."""
    first = machine.networks[options[0].network]
    options = [o for o in options if machine.networks[o.network].connection is first.connection]
    named = [option for option in options if machine.networks[option.network].group == plane]
    if named or len(options) == 1 or options[0].start.memory == first.parent:
        return (named or options)[0]
    if options[0].end.memory == first.parent:
        return options[-1]

    def hops(leg: Leg) -> float:
        path = machine.networks[leg.network].graph.path(leg.start.routers[0], leg.end.routers[0])
        return float("inf") if path is None else len(path)

    return min(options, key=hops)


def _across_chips(
    machine: Machine,
    up: list[int],
    down: list[int],
    plane: str,
    chosen: list[int] | None,
    *,
    spread: bool,
) -> Legs:
    """`up` ends at one chip's root and `down` starts at another's; neither root is passed."""
    between = machine.networks[-1]
    graph = between.graph
    here, there = (machine.memories[root].position[0] for root in (up[-1], down[0]))
    path = (chosen or graph.path(here, there)) if between.parent < 0 else None
    if path is None:
        raise unreachable(machine, up[0], down[-1])
    up, down = up[:-1] or up, down[1:] or down
    climb, descent = _on_chip(machine, up, plane), _on_chip(machine, down, plane)

    def crossing(shares: dict[int, float]) -> dict[Leg, float]:
        """The legs between the two chips' top networks, given the share of each link."""
        # On each chip the traffic crosses the top network, from a memory or a link to the next.
        entries: dict[int, list[tuple[int | Endpoint, float]]] = {here: [(up[-1], 1.0)]}
        for index, share in shares.items():
            a, b, *_ = graph.links[index]
            entries.setdefault(b, []).append((_link_stop(machine, b, a), share))
        found: dict[Leg, float] = defaultdict(float)

        def leave(chip: int, end: int | Endpoint, share: float) -> None:
            passing = sum(part for _, part in entries[chip])
            for entry, part in entries[chip]:
                key = chip, entry, end, plane
                if (leg := machine.route_pieces.get(key)) is None:
                    leg = machine.route_pieces[key] = _top_leg(machine, *key)
                found[leg] += share * part / passing

        for index, share in shares.items():
            a, b, *_ = graph.links[index]
            if a < machine.hardware.chips:
                leave(a, _link_stop(machine, a, b), share)
            found[Leg(len(machine.networks) - 1, Endpoint(-1, (a,)), Endpoint(-1, (b,)))] = share
        leave(there, down[0], 1.0)
        return found

    first = crossing(dict.fromkeys(path, 1.0))
    legs = [*climb, *first, *descent]
    if spread and len(shares := graph.shares(here, there)) > len(path):
        return Legs(legs, dict.fromkeys(climb + descent, 1.0) | crossing(shares))
    return _only(legs)


def _link_stop(machine: Machine, chip: int, neighbour: int) -> Endpoint:
    """A chip's links take its link routers in turn. Without any, they meet the last router."""
    between = machine.networks[-1]
    routers = between.connection.topology.port_routers or (-1,)
    near = [between.graph.links[index].target for index in between.graph.leaving[chip]]
    if between.graph.kind == "links":
        # The order in which the links are listed does not matter.
        near.sort()
    turn = near.index(neighbour) if neighbour in near else len(near)
    return Endpoint(-1, (routers[turn % len(routers)],))


def _top_leg(
    machine: Machine, chip: int, start: int | Endpoint, end: int | Endpoint, plane: str
) -> Leg:
    """A leg beneath a chip's root. Each end is a memory, or the router of a link."""
    options = []
    for network, _ in machine.memories[machine.at(machine.hardware.root, (chip,))].attachments:
        routers = len(machine.networks[network].graph.names)
        stops = []
        for stop in (start, end):
            if isinstance(stop, Endpoint):
                stops.append(Endpoint(-1, (stop.routers[0] % routers,)))
            else:
                joined = machine.memories[stop].attachments
                stops += [Endpoint(stop, at.routers) for at in joined if at.network == network]
        if len(stops) == 2:
            options.append(Leg(network, *stops))
    if not options:
        raise InputError(
            f"{machine.hardware.root} has no network beneath it for chip-to-chip links to join",
            remedy="Add a memory level beneath it, or use one chip.",
        )
    return _choose(machine, options, plane)


def unreachable(machine: Machine, source: int, target: int) -> InputError:
    return InputError(
        f"{machine.memories[target].name} is unreachable from {machine.memories[source].name}",
        remedy="Add a link between them, or bring a dead one back.",
    )
