"""What the networks of a machine look like as a whole."""

from collections.abc import Sequence
from typing import NamedTuple

from comet_sim.machine.graph import Graph
from comet_sim.machine.model import Machine, Network
from comet_sim.machine.shortest import GraphLink
from comet_sim.machine.topologies import make_graph
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.network import Plane

_CUTS_TRIED = 256


class Joining(NamedTuple):
    """The innermost network that joins some memories."""

    # (column, row) of each memory, or of the memory or chip above it on that network.
    coordinates: tuple[tuple[int, int], ...]
    # Whether its rows and columns close into rings.
    wraps: bool
    multicasts: bool
    reduces: bool
    network: Network


def joining(machine: Machine, memories: Sequence[int]) -> Joining:
    """The innermost network that joins `memories`, which are two or more of one level."""
    crossed = []
    while True:
        homes = [machine.home(memory) for memory in memories]
        crossed += [network for network, _ in homes if len(network.graph.names) > 1]
        network = homes[0][0]
        if all(other is network for other, _ in homes):
            break
        memories = [other.parent for other, _ in homes]
    columns = network.connection.mesh_x
    indices = (machine.memories[memory].position[-1] for memory in memories)
    return Joining(
        tuple((index % columns, index // columns) for index in indices),
        network.graph.kind in ("ring", "torus"),
        all(other.multicasts for other in crossed),
        all(other.connection.reduction_support for other in crossed),
        network,
    )


def startup_cycles(machine: Machine, memories: Sequence[int]) -> float:
    """What a collective among these memories costs before any data moves.

    It is 0 but between chips with `collective_programs`. There the program is launched, and a
    barrier goes out to the farthest chip and back. It does not use the link that closes a ring.
    """
    chips = sorted({machine.memories[memory].position[0] for memory in memories})
    if len(chips) < 2 or not machine.networks[-1].connection.collective_programs:
        return 0
    graph = machine.networks[-1].graph
    ends = [[(chips[0], chip)] for chip in chips[1:]]
    if graph.kind == "ring":
        ends = [[(chip, chip + 1) for chip in range(chips[0], chips[-1])]]
    flight = max(
        sum(graph.links[link].latency_cycles for a, b in way for link in graph.path(a, b) or ())
        for way in ends
    )
    return machine.hardware.launch_cycles + 2 * flight


def chip_links(hardware: Hardware) -> int:
    """The two-way links between chips. Parallel links count one by one."""
    network = hardware.chip_network
    if network is None or hardware.chips == 1:
        return 0
    if network.topology.kind == "links":
        ends = [(link.source, link.target) for link in network.topology.links]
    else:
        plane = Plane("", direction=network.topology.direction)
        ends = [link[:2] for link in make_graph(network, plane).links]
    present = set(ends)
    return sum(a < b or (b, a) not in present for a, b in ends)


def bisection_bytes_per_cycle(graph: Graph) -> float:
    """The rate one way across the narrowest straight cut through the middle.

    A list of links has no middle, so some cuts are tried: each parts the nearer half of the nodes
    from the farther, as seen from one end of a link and not from the other.
    """
    columns, rows = graph.shape
    nodes = columns * rows
    halves = [
        [n for n in range(nodes) if n % columns < columns // 2],
        [n for n in range(nodes) if graph.place(n)[1] < graph.extents[1] // 2],
        list(range(graph.layers // 2 * nodes // graph.layers)),
    ]
    if graph.kind == "links":
        halves += [_nearer_half(graph, link, nodes) for link in graph.links[:_CUTS_TRIED]]
    return min((_max_flow(graph, set(half), nodes) for half in halves if half), default=0)


def _nearer_half(graph: Graph, link: GraphLink, nodes: int) -> list[int]:
    def nearness(node: int) -> tuple[int, int]:
        here, there = (len(graph.path(end, node) or ()) for end in link[:2])
        return here - there, here

    return sorted(range(nodes), key=nearness)[: nodes // 2]


def _max_flow(graph: Graph, near: set[int], nodes: int) -> float:
    """The maximum flow from the nodes in `near` to the others, through any switches."""
    room: list[dict[int, float]] = [{} for _ in graph.names]
    total = 0.0
    for a, b, rate, _ in graph.links:
        if a in near and b < nodes and b not in near:
            total += rate
        elif max(a, b) >= nodes:
            room[a][b] = rate
            room[b].setdefault(a, 0)
    for source in sorted(near):
        while path := _path_with_room(room, source, near, nodes):
            rate = min(room[a][b] for a, b in path)
            total += rate
            for a, b in path:
                room[a][b] -= rate
                room[b][a] += rate
    return total


def _path_with_room(
    room: list[dict[int, float]], source: int, near: set[int], nodes: int
) -> list[tuple[int, int]]:
    stack: list[tuple[int, list[tuple[int, int]]]] = [(source, [])]
    seen = {source}
    while stack:
        a, path = stack.pop()
        for b, rate in room[a].items():
            if rate > 0 and b not in near and b not in seen:
                if b < nodes:
                    return [*path, (a, b)]
                seen.add(b)
                stack.append((b, [*path, (a, b)]))
    return []
