"""Generates the graph of a network from its description."""

import math
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any, TypeVar

from comet_sim.errors import InputError
from comet_sim.machine.graph import Graph
from comet_sim.machine.shortest import GraphLink
from comet_sim.spec.hardware import Connection, Hardware
from comet_sim.spec.network import Direction, Link, Nodes, Plane, Topology

Points = list[tuple[float, float]]
T = TypeVar("T", Connection, Topology)

# What belongs to each level on a shared network, and not to the network.
_OWN = ("parent", "child", "bw", "link_transfers", "place", "topology", "child_routers")


def networks_below(hardware: Hardware, parent: str) -> dict[str, list[Connection]]:
    """The networks beneath one memory, by group, each with the levels' connections to it."""
    found: dict[str, list[Connection]] = {}
    for (above, child), connection in hardware.connections.items():
        if above == parent and not hardware.levels[child].is_compute:
            found.setdefault(connection.network or f"{child} network", []).append(connection)
    return found


def planes(group: str, topology: Topology) -> tuple[Plane, ...]:
    """A network's parallel copies, such as Wormhole's two NoCs. Most networks have just one."""
    return topology.planes or (Plane(group, topology.routing, topology.direction),)


def joint(connections: list[Connection]) -> Connection:
    """The figures of a network that several levels share: whatever any of them states."""
    first = connections[0]
    whole = _merged(connections, Connection("", "", 0), first)
    topology = _merged([c.topology for c in connections], Topology(), first)
    return replace(whole, topology=topology, bw=max(c.bw for c in connections))


def _merged(parts: list[T], blank: T, first: Connection) -> T:
    stated: dict[str, Any] = {}
    for name in (field.name for field in fields(blank) if field.name not in _OWN):
        values = {getattr(part, name) for part in parts} - {getattr(blank, name)}
        if len(values) > 1:
            raise InputError(
                f"the levels that share the network {first.network} disagree on its {name}",
                first.place,
                "Give them all the same value, or state it on one of them only.",
            )
        if values:
            stated[name] = values.pop()
    return replace(parts[0], **stated)


def make_graph(connection: Connection, plane: Plane) -> Graph:
    """The routers and links of one plane of a network."""
    topology = connection.topology
    shape = topology.shape or (connection.mesh_x, connection.mesh_y)
    if topology.shape is None and connection.fanout != math.prod(shape):
        shape = (shape[0], -(-connection.fanout // shape[0]))
    if connection.crossbar or topology.kind not in ("mesh", "torus"):
        shape = (math.prod(topology.shape) if topology.shape else connection.fanout, 1)
    kind, routing, count = topology.kind, plane.routing, shape[0] * shape[1]
    layers = 1
    if topology.nodes and count > topology.nodes.chips:
        points, links = _nodes(connection, topology.nodes, plane)
        kind, routing, shape = "switch" if kind == "switch" else "links", "shortest", (count, 1)
    elif connection.crossbar or kind == "switch":
        stages = connection.hierarchy_levels[::-1] if connection.crossbar else ()
        points, links = _tree(count, stages)
        routing = "shortest"
    elif kind == "links":
        points, links, routing = _circle(len(topology.names)), list(topology.links), "shortest"
    else:
        layers = topology.layers if kind in ("mesh", "torus") else 1
        grid: Points = [(router % shape[0], router // shape[0]) for router in range(count)]
        points = _circle(count) if kind == "ring" else grid
        links = list(_grid(shape, layers, kind in ("torus", "ring"), plane.direction))
    names = topology.names or (
        *map(str, range(count)),
        *(f"switch{number}" for number in range(len(points) - count)),
    )
    return Graph(
        "tree" if connection.crossbar else kind,
        shape,
        routing,
        plane.direction,
        names,
        tuple(points),
        _edges(connection, links, names),
        layers,
    )


def port_routers(connection: Connection, graph: Graph, ports: int) -> tuple[int, ...]:
    """Where the parent's ports attach: evenly spaced, or at the top switch of a tree."""
    if connection.topology.port_routers:
        return connection.topology.port_routers
    if graph.kind in ("tree", "switch"):
        return (len(graph.names) - 1,) * ports
    return tuple(port * len(graph.names) // ports for port in range(ports))


def _grid(shape: tuple[int, int], layers: int, wraps: bool, direction: Direction) -> Iterator[Link]:
    columns, rows = shape[0], shape[1] // layers
    axes = (1, columns), (columns, rows), (columns * rows, layers)
    steps = {"both": (1, -1), "increasing": (1,), "decreasing": (-1,)}[direction]
    for router in range(math.prod(shape)):
        for stride, size in axes:
            at = router // stride % size
            near = ((at + step) % size if wraps else at + step for step in steps)
            # Along an axis of two, the link that wraps round is the link that is already there.
            for to in dict.fromkeys(near):
                if 0 <= to < size and to != at:
                    yield Link(router, router + (to - at) * stride)


def _nodes(connection: Connection, nodes: Nodes, plane: Plane) -> tuple[Points, list[Link]]:
    """Copies of one node's network side by side, beneath the switch that joins them.

    A node is joined at its own switch or, if it has none, at its first chip.
    """
    chips, columns = connection.fanout, math.gcd(connection.mesh_x, nodes.chips)
    alone = replace(connection.topology, nodes=None, layers=1, degraded=())
    own = replace(connection, mesh_x=columns, mesh_y=nodes.chips // columns, topology=alone)
    inner, count = make_graph(own, plane), chips // nodes.chips
    width, height = (max(along) + 1 for along in zip(*inner.coordinates, strict=True))
    switches = len(inner.names) - nodes.chips
    top = chips + count * switches
    points: Points = [((count * width - 1) / 2, height)] * (top + 1)
    links = []
    for node in range(count):
        routers = [*range(node * nodes.chips, (node + 1) * nodes.chips), *[chips + node] * switches]
        for router, (x, y) in zip(routers, inner.coordinates, strict=True):
            points[router] = node * width + x, y
        links += [Link(routers[link.source], routers[link.target]) for link in inner.links]
        gateway, figures = routers[-switches], (nodes.bytes_per_cycle, nodes.latency_cycles)
        links += Link(gateway, top, *figures), Link(top, gateway, *figures)
    return points, links


def _tree(leaves: int, stages: tuple[int, ...]) -> tuple[Points, list[Link]]:
    """A stage of switches for each fan-in, from the leaves up, and one on top if it is needed."""
    points: Points = [(leaf, 0) for leaf in range(leaves)]
    links = []
    below = list(range(leaves))
    for height, fan_in in enumerate((*stages, leaves), 1):
        if height > max(len(stages), 1) and len(below) == 1:
            break
        groups = [below[start : start + fan_in] for start in range(0, len(below), fan_in)]
        below = []
        for group in groups:
            below.append(switch := len(points))
            points.append((sum(points[child][0] for child in group) / len(group), height))
            for child in group:
                links += [Link(child, switch), Link(switch, child)]
    return points, links


def _circle(count: int) -> Points:
    """Neighbours are about one apart."""
    radius, turn = max(count / math.tau, 0.5), math.tau / count
    return [
        (radius * (1 + math.sin(i * turn)), radius * (1 - math.cos(i * turn))) for i in range(count)
    ]


def _edges(
    connection: Connection, links: list[Link], names: tuple[str, ...]
) -> tuple[GraphLink, ...]:
    """Parallel links become one of their summed rate; then the degraded ones are changed."""
    edges: dict[tuple[int, int], GraphLink] = {}
    usual = GraphLink(0, 0, connection.link_bytes_per_cycle, connection.hop_latency)
    for link in links:
        edge = _figures(link, usual)
        if twin := edges.get(edge[:2]):
            rate = twin.bytes_per_cycle + edge.bytes_per_cycle
            edge = GraphLink(*edge[:2], rate, max(twin.latency_cycles, edge.latency_cycles))
        edges[edge[:2]] = edge
    for link in connection.topology.degraded:
        ends = link.source, link.target
        if ends in edges:
            edges[ends] = _figures(link, edges[ends])
        elif ends[::-1] not in edges:
            a, b = (names[end] if end < len(names) else end for end in ends)
            raise InputError(
                f"there is no link between {a} and {b} to slow down or cut",
                connection.place,
                "Name two routers that are neighbours.",
            )
    return tuple(edge for edge in edges.values() if edge.bytes_per_cycle)


def _figures(link: Link, usual: GraphLink) -> GraphLink:
    rate, latency = link.bytes_per_cycle, link.latency_cycles
    return GraphLink(
        link.source,
        link.target,
        usual.bytes_per_cycle if rate is None else rate,
        usual.latency_cycles if latency is None else latency,
    )
