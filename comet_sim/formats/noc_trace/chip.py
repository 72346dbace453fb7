"""The chip that a trace was recorded on: which core or memory port each router leads to."""

from collections import Counter
from dataclasses import replace

from comet_sim.errors import InputError, Place
from comet_sim.formats.noc_trace.events import Event
from comet_sim.formats.values import brief, match, suggest
from comet_sim.machine.topologies import make_graph, networks_below, planes, port_routers
from comet_sim.spec.hardware import Connection, Hardware
from comet_sim.spec.noc_trace import Peer

_ENDS = (("sx", "sy"), ("dx", "dy"))


class Chip:
    """The network beneath the root memory, with every core that the trace names switched on."""

    def __init__(self, hardware: Hardware, events: list[Event], place: Place) -> None:
        below = networks_below(hardware, hardware.root)
        group, joined = next(iter(below.items()), ("", []))
        if not joined or not joined[0].topology.planes:
            raise InputError(
                f"{hardware.name} has no network with planes, such as NOC_0, for a trace to run on",
                place,
                "Use --arch wormhole, or hardware with the same planes and routers.",
            )
        network = joined[0]
        self.graphs = {
            way.name: make_graph(network, way) for way in planes(group, network.topology)
        }
        graph = next(iter(self.graphs.values()))
        self.columns, self.rows = graph.shape
        named = self._named_routers(events)
        self.network = network = self._with_cores_at(named, network)
        connections = {**hardware.connections, (network.parent, network.child): network}
        self.hardware = (
            hardware if network is joined[0] else replace(hardware, connections=connections)
        )
        seats = network.topology.child_routers or range(network.fanout)
        self.cores = {router: Peer(network.child, i) for i, router in enumerate(seats)}
        self.routers = {core: router for router, core in self.cores.items()}
        ports = port_routers(network, graph, hardware.memory(hardware.root).ports)
        self.peers = self._ports(ports, named) | self.cores

    def _named_routers(self, events: list[Event]) -> set[int]:
        """The routers that events name. Coordinates that make no sense are refused later."""
        written = {(str(e.fields.get(x)), str(e.fields.get(y))) for e in events for x, y in _ENDS}
        points = ([text.strip().removesuffix(".0") for text in point] for point in written)
        numbers = ([int(text) for text in p if text.isdecimal() and len(text) < 9] for p in points)
        return {p[1] * self.columns + p[0] for p in numbers if len(p) == 2 and p[0] < self.columns}

    def _with_cores_at(self, named: set[int], network: Connection) -> Connection:
        """Switches on each row or column that is off in the hardware, but was on in the trace."""
        topology = network.topology
        missing = named.intersection(topology.possible_routers).difference(topology.child_routers)
        if not missing:
            return network
        seats = missing.union(topology.child_routers)
        xs = sorted({router % self.columns for router in seats})
        ys = sorted({router // self.columns for router in seats})
        routers = tuple(y * self.columns + x for y in ys for x in xs)
        topology = replace(topology, child_routers=routers)
        return replace(network, mesh_x=len(xs), mesh_y=len(ys), count=None, topology=topology)

    def _ports(self, ports: tuple[int, ...], named: set[int]) -> dict[int, Peer]:
        """By router. One that is no port's own leads to the least used port of its group."""
        level = self.hardware.root
        found = {router: Peer(level, 0, port) for port, router in enumerate(ports)}
        users = Counter(port for port, router in enumerate(ports) if router in named)
        for group in self.network.topology.port_groups:
            within = [port for port, router in enumerate(ports) if router in group]
            for router in sorted(named.intersection(group).difference(ports)) if within else ():
                port = min(within, key=users.__getitem__)
                users[port] += 1
                found[router] = Peer(level, 0, port, router)
        return found

    def point(self, event: Event, x: str, y: str) -> tuple[int, int]:
        return event.integer(x, 0, self.columns - 1), event.integer(y, 0, self.rows - 1)

    def core(self, event: Event) -> Peer:
        """The core that made a call."""
        return self._find(event, self.point(event, "sx", "sy"), self.cores, "core")

    def peer(self, event: Event) -> Peer:
        return self._find(event, self.point(event, "dx", "dy"), self.peers, "core or memory port")

    def _find(
        self, event: Event, point: tuple[int, int], known: dict[int, Peer], what: str
    ) -> Peer:
        found = known.get(point[1] * self.columns + point[0])
        if found is None:
            raise event.error(
                f"names the router {point}, where {self.hardware.name} has no {what}",
                "Copy the hardware file and set `routers` and `parent_routers` as on that chip.",
            )
        return found

    def rectangle(self, event: Event) -> tuple[Peer, ...]:
        """The cores that a multicast reaches. Its sender is one only if there is no other."""
        corners = (self.point(event, f"mcast_{c}_x", f"mcast_{c}_y") for c in ("start", "end"))
        xs, ys = (range(min(axis), max(axis) + 1) for axis in zip(*corners, strict=True))
        routers = (y * self.columns + x for y in ys for x in xs)
        inside = tuple(self.cores[router] for router in routers if router in self.cores)
        if not inside:
            raise event.error("is a multicast to a rectangle with no core in it")
        sender = self.core(event)
        return tuple(core for core in inside if core != sender) or inside

    def plane(self, event: Event) -> str:
        written = event.text("noc")
        found = match(written, self.graphs)
        if found is None:
            raise event.error(
                f"uses the unknown noc {brief(written)}", suggest(written, self.graphs)
            )
        return found

    def hops(self, source: Peer, target: Peer, plane: str) -> int:
        """The links from one core to another."""
        return len(self.graphs[plane].path(self.routers[source], self.routers[target]) or ())
