"""The ports and links that a transfer loads, and how long its flight takes."""

from collections import defaultdict
from math import inf, lcm
from typing import NamedTuple

from comet_sim.machine.legs import Leg, Stop, legs, unreachable
from comet_sim.machine.model import Access, Machine, Network, Route
from comet_sim.machine.ports import crossed


class _Choice(NamedTuple):
    via: str
    plane: str
    # The one port to use of a memory that has several, or -1 to stripe over them all.
    port: int


class _Path(NamedTuple):
    """From one source to one target."""

    # By (resource, stripe). Paths of a multicast or a reduction share what has the same key.
    loads: dict[tuple[int, int], float]
    latency_cycles: float
    networks: list[Network]
    hops: int


def via(plane: str = "", port: int | None = None) -> str:
    """The `via` of a transfer that keeps to one plane, or to one port of a memory with several."""
    return f"{plane}@{'' if port is None else port}"


def route(
    machine: Machine,
    sources: tuple[int, ...],
    targets: tuple[int, ...],
    via: str = "",
    size_bytes: float = 0,
) -> Route:
    """The way of a transfer.

    `via` is "", or what `via()` makes; in a collective it is "link", or "reduce" for data that its
    receiver combines. With `size_bytes`, the route includes the cost of issuing the transfer.
    """
    key = sources, targets, via
    if key not in machine.routes:
        plane, _, port = via.rpartition("@")
        choice = _Choice(via, plane, int(port) if port.isdigit() else -1)
        machine.routes[key] = _find(machine, sources, targets, choice)
    found = machine.routes[key]
    return _issued(machine, found, size_bytes) if size_bytes and found.fixed_loads else found


def _issued(machine: Machine, found: Route, size_bytes: float) -> Route:
    """A sender issues one transfer while the one before it leaves, so the longer of the two sets
    its pace. The shorter only delays the arrival.
    """
    leaving = max(
        size_bytes * load / machine.resources[r].bytes_per_cycle for r, load in found.loads
    )
    hidden = min(leaving, max(cycles for _, cycles in found.fixed_loads))
    return found._replace(
        loads=(*found.loads, *((r, cycles / size_bytes) for r, cycles in found.fixed_loads)),
        latency_cycles=tuple(latency + hidden for latency in found.latency_cycles),
    )


def reservation_cycles(machine: Machine, source: int, targets: tuple[int, ...], via: str) -> float:
    """The time to reserve the tree of a multicast: to its farthest target and back."""
    if len(targets) < 2:
        return 0
    farthest = max(route(machine, (source,), targets, via).latency_cycles)
    return 2 * (farthest - machine.home(source)[0].connection.endpoint_latency)


def _find(
    machine: Machine, sources: tuple[int, ...], targets: tuple[int, ...], choice: _Choice
) -> Route:
    paths = {(s, t): _path(machine, s, t, choice) for s in sources for t in targets}
    # A network with one router has nothing to copy or combine.
    networks = [n for path in paths.values() for n in path.networks if len(n.graph.names) > 1]
    multicasts = all(network.multicasts for network in networks)
    reduces = len(sources) > 1 and all(n.connection.reduction_support for n in networks)
    streams: dict[tuple[int, int], dict[tuple[int, int], float]] = defaultdict(dict)
    for (source, target), path in paths.items():
        streams[-1 if reduces else source, -1 if multicasts else target].update(path.loads)
    loads: dict[int, float] = defaultdict(float)
    for stream in streams.values():
        for (resource, _), load in stream.items():
            loads[resource] += load
    adding = max((n.connection.reduction_latency for n in networks), default=0) if reduces else 0
    latencies = tuple(
        max(paths[s, t].latency_cycles + adding * paths[s, t].hops for s in sources)
        for t in targets
    )
    copies = 1 if multicasts else len(targets)
    issues = [_issue(machine, s, targets[0], paths[s, targets[0]], copies) for s in sources]
    fixed = tuple(issue for issue in issues if issue)
    ceilings = (n.connection.collective_copy_bw for n in networks if choice.via == "link")
    ceiling = min(filter(None, ceilings), default=inf)
    return Route(tuple(sorted(loads.items())), latencies, ceiling, fixed)


def _issue(
    machine: Machine, source: int, target: int, path: _Path, copies: int
) -> tuple[int, float] | None:
    """The sender's time. A root has no sender: the memory beneath it asks for the data."""
    for memory, network in ((source, path.networks[0]), (target, path.networks[-1])):
        access = Access("issue", False, network.group)
        if access in machine.accesses[machine.memories[memory].level]:
            return crossed(machine, memory, access)[0], network.connection.issue_cycles * copies
    return None


def _path(machine: Machine, source: int, target: int, choice: _Choice) -> _Path:
    way = legs(machine, source, target, choice.plane)
    loads: dict[tuple[int, int], float] = defaultdict(float)
    ends = (machine.hardware.memory(machine.memories[m].level) for m in (source, target))
    latency, hops = float(sum(memory.access_latency for memory in ends)), 0
    networks = [machine.networks[leg.network] for leg in way]
    for leg, network in zip(way, networks, strict=True):
        graph = network.graph
        stripes = _stripes(leg, choice.port)
        share, flight, longest = 1 / len(stripes), 0.0, 0
        for stripe, (out, into) in enumerate(stripes):
            links = graph.path(leg.start.routers[out], leg.end.routers[into])
            if links is None:
                raise unreachable(machine, source, target)
            flight = max(flight, sum(graph.links[link].latency_cycles for link in links))
            longest = max(longest, len(links))
            resources = [network.first_link + link for link in links]
            resources += _port(machine, network, leg.start, out, False, leg is way[0], choice)
            resources += _port(machine, network, leg.end, into, True, leg is way[-1], choice)
            for resource in resources:
                loads[resource, stripe] += share
        latency += flight
        hops += longest
    # Entering and leaving are paid once for each family of networks, however often it is crossed.
    latency += sum({n.group: n.connection.endpoint_latency for n in networks}.values())
    return _Path(loads, latency, networks, hops)


def _stripes(leg: Leg, port: int) -> list[tuple[int, int]]:
    """The port at each end, for each equal share of the data."""
    out, into = len(leg.start.routers), len(leg.end.routers)
    return [(i % out, i % into) for i in (range(lcm(out, into)) if port < 0 else (port,))]


def _port(
    machine: Machine,
    network: Network,
    stop: Stop,
    port: int,
    written: bool,
    is_end: bool,
    choice: _Choice,
) -> list[int]:
    if stop.memory < 0:
        return []
    access = Access(
        "link" if choice.via in ("link", "reduce") else "parent", written, network.group, port
    )
    if not is_end:
        access = access._replace(side="through")
    elif stop.memory == network.parent:
        access = access._replace(side="child")
    return crossed(machine, stop.memory, access)
