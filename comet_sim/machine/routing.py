"""The ports and links that a transfer loads, and how long its flight takes."""

from collections.abc import Iterable
from functools import cache
from math import inf, lcm
from typing import NamedTuple

from comet_sim.machine.legs import Endpoint, Leg, can_branch, legs_between, unreachable
from comet_sim.machine.model import Access, Machine, Network, Route, Side, per_machine
from comet_sim.machine.ports import crossed
from comet_sim.machine.scaling import CACHED, SCALED, read_scaled_via, scaled


class Choice(NamedTuple):
    """A transfer's `via`, taken apart."""

    # "link", "reduce" or "result" in a collective, "read" where the target asks for the data, or
    # else "".
    purpose: str
    plane: str
    # The one port to use of a memory that has several, or -1 to stripe over them all.
    port: int
    # The router by which that port is reached, or -1 for its own.
    router: int = -1


# What one link or port carries of a multicast or a reduction: (the resource, the stripe, the
# stripe's data from one fraction, to another, the stripe's share of the transfer).
_Part = tuple[int, int, float, float, float]


class _Crossing(NamedTuple):
    """What one leg of a path loads, and how far it is."""

    # Each port and link, with the bytes that cross it for each byte of the transfer.
    loads: list[tuple[int, float]]
    # Instead, in a multicast or a reduction.
    parts: frozenset[_Part]
    flight_cycles: float
    hops: int


class _Path(NamedTuple):
    """The part of a route that leads from one source to one target."""

    crossings: list[_Crossing]
    latency_cycles: float
    legs: list[Leg]
    hops: int


def via(plane: str = "", port: int = -1, read: bool = False, router: int = -1) -> str:
    """The `via` of a transfer that keeps to one plane, or to one port of a memory with several.

    With `read`, its source does not send it but answers a request. `router` is where the data meets
    that port, if not at the port's own.
    """
    return f"{'read' if read else ''} {port} {router} {plane}"


_access = cache(Access)


@cache
def choice_of(via: str) -> Choice:
    purpose, port, router, plane = via.split(" ", 3) if " " in via else (via, "-1", "-1", "")
    return Choice(purpose, plane, int(port), int(router))


def route(
    machine: Machine,
    sources: tuple[int, ...],
    targets: tuple[int, ...],
    via: str = "",
    size_bytes: float = 0,
) -> Route:
    """The route of a transfer between memories, a multicast or a reduction included.

    `via` is "", or what `via()` makes; in a collective it is "link", or "reduce" for data that its
    receiver combines, or "result" for what the routers have just combined for the source, and pass
    on without reading it again. With `size_bytes`, the route includes the cost of issuing the
    transfer. `scaled_via` makes the `via` of a transfer that loads a part of its route differently.
    """
    key = sources, targets, via
    found = machine.routes.get(key)
    if found is None and via.startswith(SCALED):
        purpose, share = read_scaled_via(via)
        plain = route(machine, sources, targets, "" if purpose == CACHED else purpose)
        found = machine.routes[key] = scaled(machine, plain, sources, targets, purpose, share)
    elif found is None and via == "reduce":
        # It goes the way of a copy, without the limit on the rate of copies.
        copy = route(machine, sources, targets, "link")
        found = machine.routes[key] = Route(copy.loads, copy.latency_cycles, inf, copy.fixed_loads)
    elif found is None:
        found = machine.routes[key] = _find(machine, sources, targets, choice_of(via))
    return _issued(machine, found, size_bytes) if size_bytes and found.fixed_loads else found


def _issued(machine: Machine, found: Route, size_bytes: float) -> Route:
    """The route with the sender's cost of issuing a transfer of this size added.

    A sender issues one transfer while the one before it leaves, so the longer of the two times
    sets the throughput. The shorter only delays the arrival.
    """
    loads, latencies, ceiling, fixed = found
    resources = machine.resources
    leaving = size_bytes * max([n / resources[r].bytes_per_cycle for r, n in loads])
    hidden = min(leaving, max([cycles for _, cycles in fixed]))
    loads += tuple([(r, cycles / size_bytes) for r, cycles in fixed])
    return Route(loads, tuple([latency + hidden for latency in latencies]), ceiling, fixed)


def signal_cycles(machine: Machine, source: int, target: int, via: str) -> float:
    """The flight of a request or an acknowledgement, which no memory has to store or fetch."""
    (flight,) = route(machine, (source,), (target,), via).latency_cycles
    return flight - _access_cycles(machine, source, target)


def reservation_cycles(machine: Machine, source: int, targets: tuple[int, ...], via: str) -> float:
    """The time to reserve the tree of a multicast: to its farthest target and back."""
    if len(targets) < 2:
        return 0
    farthest = max(route(machine, (source,), targets, via).latency_cycles)
    return 2 * (farthest - machine.home(source)[0].connection.endpoint_latency)


def copied_on_the_way(machine: Machine, source: int, targets: tuple[int, ...]) -> bool:
    """Whether routers make the copies for these targets, so that the source sends only one."""
    paths = (_path(machine, source, target, choice_of("")) for target in targets)
    return all(network.multicasts for network in _branching(machine, paths))


def _branching(machine: Machine, paths: Iterable[_Path]) -> list[Network]:
    """The networks whose routers would have to copy or combine the data."""
    numbers = {leg.network for path in paths for leg in path.legs if can_branch(machine, leg)}
    return [machine.networks[number] for number in numbers]


def _access_cycles(machine: Machine, source: int, target: int) -> float:
    memory, memories = machine.hardware.memory, machine.memories
    return memory(memories[source].level).access_latency + (
        memory(memories[target].level).access_latency
    )


def _find(
    machine: Machine, sources: tuple[int, ...], targets: tuple[int, ...], choice: Choice
) -> Route:
    if len(sources) == len(targets) == 1:
        path = _path(machine, sources[0], targets[0], choice)
        fixed = _issuing(machine, sources[0], targets[0], path, choice, 1)
        return _route(machine, _added([path]), [path.latency_cycles], [path], fixed, choice)
    pairs = [(source, target) for source in sources for target in targets]
    paths = [_branch(machine, *pair, choice, "in" if sources[1:] else "out") for pair in pairs]
    networks = _branching(machine, paths)
    multicasts = len(targets) > 1 and all(network.multicasts for network in networks)
    reduces = len(sources) > 1 and all(n.connection.reduction_support for n in networks)
    if multicasts or reduces:
        loads = _covered([each.parts for path in paths for each in path.crossings])
    else:
        paths = [_path(machine, *pair, choice) for pair in pairs]
        loads = _added(paths)
    adding = max([n.connection.reduction_latency for n in networks], default=0) if reduces else 0
    flights = [path.latency_cycles + adding * path.hops for path in paths]
    latencies = [max(flights[at :: len(targets)]) for at in range(len(targets))]
    copies, fixed = 1 if multicasts else len(targets), ()
    for source, path in zip(sources, paths[:: len(targets)], strict=True):
        fixed += _issuing(machine, source, targets[0], path, choice, copies)
    return _route(machine, loads, latencies, paths, fixed, choice)


def _route(
    machine: Machine,
    loads: dict[int, float],
    latencies: list[float],
    paths: list[_Path],
    fixed: tuple[tuple[int, float], ...],
    choice: Choice,
) -> Route:
    """With the limit that the networks put on the copies of a collective."""
    ceiling = inf
    for path in paths if choice.purpose in ("link", "result") else ():
        for leg in path.legs:
            limit = machine.networks[leg.network].connection.collective_copy_bw
            if limit and limit < ceiling and can_branch(machine, leg):
                ceiling = limit
    return Route(tuple(sorted(loads.items())), tuple(latencies), ceiling, fixed)


def _added(paths: list[_Path]) -> dict[int, float]:
    """The loads of paths that each carry all the data."""
    loads: dict[int, float] = {}
    for path in paths:
        for crossing in path.crossings:
            for resource, load in crossing.loads:
                loads[resource] = loads[resource] + load if resource in loads else load
    return loads


def _covered(paths: Iterable[frozenset[_Part]]) -> dict[int, float]:
    """The loads of a multicast or a reduction, whose paths carry a byte once where they meet."""
    loads: dict[int, float] = {}
    last_resource = last_stripe = -1
    reached = 0.0
    for resource, stripe, start, stop, stripe_share in sorted(frozenset[_Part]().union(*paths)):
        if resource != last_resource or stripe != last_stripe:
            last_resource, last_stripe, reached = resource, stripe, 0
        if stop > reached:
            more = stop - (start if start > reached else reached)
            loads[resource], reached = loads.get(resource, 0) + more * stripe_share, stop
    return loads


def _issuing(
    machine: Machine, source: int, target: int, path: _Path, choice: Choice, copies: int
) -> tuple[tuple[int, float], ...]:
    """The resource of the memory that issues a transfer with its cycles, if issuing takes any.

    A read is issued by its target. A network's parent issues nothing there: the memory beneath it
    asks for the data.
    """
    ends = (source, path.legs[0]), (target, path.legs[-1])
    for memory, leg in reversed(ends) if choice.purpose == "read" else ends:
        network = machine.networks[leg.network]
        if (cycles := network.connection.issue_cycles) and memory != network.parent:
            resource = crossed(machine, memory, _access("issue", False, network.group))[0]
            return ((resource, cycles * copies),)
    return ()


def _path(machine: Machine, source: int, target: int, choice: Choice, tree: str = "") -> _Path:
    """`tree` is "out" in a multicast and "in" in a reduction, where the routers do that work."""
    way = legs_between(machine, source, target, choice.plane, spread=not tree)
    pair, networks = (source, target), machine.networks
    latency = _access_cycles(machine, source, target)
    if len(way.shares) == 1:
        (leg,) = way.legs
        only = _crossing(machine, leg, 1.0, pair, choice, tree)
        latency += only.flight_cycles
        latency += networks[leg.network].connection.endpoint_latency
        return _Path([only], latency, way.legs, only.hops)
    crossings: dict[Leg, _Crossing] = {}
    for leg, share in way.shares.items():
        # Paths of several legs have many of them in common.
        key = leg, share, leg.start.memory == source, leg.end.memory == target, choice, tree
        if (found := machine.route_pieces.get(key)) is None:
            found = machine.route_pieces[key] = _crossing(machine, leg, share, pair, choice, tree)
        crossings[leg] = found
    latency = sum([crossings[leg].flight_cycles for leg in way.legs], latency)
    # Entering and leaving are paid once for each kind of network, however often it is crossed.
    kinds = (networks[leg.network].connection for leg in way.legs)
    latency += sum({kind.child: kind.endpoint_latency for kind in kinds}.values())
    hops = sum([crossings[leg].hops for leg in way.legs])
    return _Path(list(crossings.values()), latency, way.legs, hops)


# A path of a multicast or a reduction. Those to a row, a column and a block have many in common.
_branch = per_machine(_path)


def _crossing(
    machine: Machine, leg: Leg, leg_share: float, pair: tuple[int, int], choice: Choice, tree: str
) -> _Crossing:
    """One leg of the path between `pair`, which `leg_share` of the data takes."""
    network = machine.networks[leg.network]
    graph, first = network.graph, network.first_link
    stripes = stripes_between(len(leg.start.routers), len(leg.end.routers), choice.port)
    share, flight, longest = leg_share / len(stripes), 0.0, 0
    loads: list[tuple[int, float]] = []
    parts: list[_Part] = []
    for stripe, (out, into) in enumerate(stripes):
        ends = leg_routers(machine, leg, choice, (out, into))
        links = graph.path(*ends)
        if links is None:
            raise unreachable(machine, *pair)
        flight = max(flight, sum(map(graph.latencies.__getitem__, links)))
        longest = max(longest, len(links))
        left, entered = leg_ports(machine, leg, pair, choice, (out, into))
        if tree:
            branches = graph.branches(*ends, inward=tree == "in")
            parts += [(first + link, stripe, a, b, share) for link, a, b in branches]
            parts += [(port, stripe, 0, 1, share) for port in entered + left]
        else:
            loads += [(first + link, share * part) for link, part in graph.shares(*ends).items()]
            loads += [(port, share) for port in entered + left]
    return _Crossing(loads, frozenset(parts), flight, longest)


def leg_routers(
    machine: Machine, leg: Leg, choice: Choice, stripe: tuple[int, int]
) -> tuple[int, int]:
    """The routers at which a stripe starts and ends a leg."""
    first, last = leg.start.routers[stripe[0]], leg.end.routers[stripe[1]]
    if choice.router < 0:
        return first, last
    parent = machine.networks[leg.network].parent
    return (choice.router, last) if leg.start.memory == parent else (first, choice.router)


def leg_ports(
    machine: Machine, leg: Leg, pair: tuple[int, int], choice: Choice, stripe: tuple[int, int]
) -> tuple[list[int], list[int]]:
    """The ports by which a stripe of the data from `pair[0]` to `pair[1]` starts and ends a leg."""
    network, (source, target) = machine.networks[leg.network], pair
    side: Side = "link" if choice.purpose in ("link", "reduce", "result") else "parent"
    sending: Side = "response" if choice.purpose == "read" else side
    leaves = sending if leg.start.memory == source else "through"
    enters = side if leg.end.memory == target else "through"
    entered = _port(machine, network, leg.end, enters, True, stripe[1])
    if choice.purpose == "result" and leg.start.memory == source:
        return [], entered
    return _port(machine, network, leg.start, leaves, False, stripe[0]), entered


@cache
def stripes_between(out: int, into: int, port: int) -> list[tuple[int, int]]:
    """The port at each end, of `out` and of `into`, for each equal share of the data."""
    return [(i % out, i % into) for i in (range(lcm(out, into)) if port < 0 else (port,))]


def _port(
    machine: Machine, network: Network, stop: Endpoint, side: Side, written: bool, port: int
) -> list[int]:
    if stop.memory < 0:
        return []
    if side != "through" and stop.memory == network.parent:
        side = "child"
    return crossed(machine, stop.memory, _access(side, written, network.group, port))
