"""Expands a hardware description into the flat machine."""

from itertools import product
from weakref import WeakValueDictionary

from comet_sim.errors import InputError
from comet_sim.machine.graph import Graph
from comet_sim.machine.model import Access, Attachment, Machine, Memory, Network, Resource, Unit
from comet_sim.machine.ports import port_limits
from comet_sim.machine.topologies import joint, make_graph, networks_below, planes, port_routers
from comet_sim.spec.hardware import DEFAULT_LINK_ENERGY_PJ, Connection, Hardware

CHIP_LINKS = "chip links"
# The machines that are in use, by the identity of their hardware.
_in_use: WeakValueDictionary[int, Machine] = WeakValueDictionary()


def build_machine(hardware: Hardware) -> Machine:
    """While one is in use, all who ask share it, and with it the routes that it has found."""
    if (machine := _in_use.get(id(hardware))) is None:
        machine = _in_use[id(hardware)] = _expanded(hardware)
    return machine


def _expanded(hardware: Hardware) -> Machine:
    parts = _Parts(hardware)
    for name, level in hardware.levels.items():
        if level.is_compute:
            parts.add_units(name)
        else:
            parts.add_memories(name)
    for name in parts.accesses:
        parts.add_networks_below(name)
    if hardware.chips > 1:
        between = hardware.chip_network
        assert between is not None, "`formats.network.with_chips` gives several chips a network"
        graph = make_graph(between, planes(CHIP_LINKS, between.topology)[0])
        parts.add_network("chip", CHIP_LINKS, graph, -1, between)
    memories = [
        memory._replace(attachments=tuple(attachments))
        for memory, attachments in zip(parts.memories, parts.attachments, strict=True)
    ]
    return Machine(
        hardware,
        tuple(parts.resources),
        tuple(memories),
        tuple(parts.units),
        parts.first,
        tuple(parts.networks),
        parts.accesses,
    )


class _Parts:
    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.resources: list[Resource] = []
        self.memories: list[Memory] = []
        self.attachments: list[list[Attachment]] = []
        self.units: list[Unit] = []
        self.networks: list[Network] = []
        self.first: dict[str, int] = {}
        self.accesses: dict[str, dict[Access, tuple[int, ...]]] = {}

    def instances(self, level: str) -> list[tuple[str, tuple[int, ...]]]:
        """The name and position of each instance of a level."""
        positions = list(product(*map(range, self.hardware.fanouts[level])))
        if len(positions) == 1:
            return [(level, positions[0])]
        return [(f"{level}[{number}]", position) for number, position in enumerate(positions)]

    def add_units(self, level: str) -> None:
        self.first[level] = len(self.units)
        self.units += [Unit(name, level, position) for name, position in self.instances(level)]

    def add_memories(self, level: str) -> None:
        self.first[level] = len(self.memories)
        limits = port_limits(self.hardware, level)
        accesses = self.accesses[level] = {}
        for offset, limit in enumerate(limits):
            for access in limit.accesses:
                accesses[access] = (*accesses.get(access, ()), offset)
        capacity = 0 if level == self.hardware.root else self.hardware.memory(level).capacity_bytes
        for name, position in self.instances(level):
            self.memories.append(Memory(name, level, position, capacity, (), len(self.resources)))
            self.attachments.append([])
            self.resources += [
                Resource(f"{name} {limit.name}", "port", level, limit.bytes_per_cycle)
                for limit in limits
            ]

    def add_networks_below(self, level: str) -> None:
        ports = self.hardware.memory(level).ports
        count = self.hardware.instances(level)
        for group, joined in networks_below(self.hardware, level).items():
            whole = joint(joined)
            for plane in planes(group, whole.topology):
                graph = make_graph(whole, plane)
                at = port_routers(whole, graph, ports)
                _check_placement(whole, at, ports, f"ports of {level}")
                for number in range(count):
                    parent = self.first[level] + number
                    name = plane.name + (f" of {self.memories[parent].name}" if count > 1 else "")
                    self.attachments[parent].append(Attachment(len(self.networks), at))
                    for connection in joined:
                        self.attach_children(connection, number)
                    self.add_network(name, plane.name, graph, parent, whole)

    def attach_children(self, connection: Connection, parent_number: int) -> None:
        """Joins the children of one parent to the network that is added next."""
        child = connection.child
        fanout = self.hardware.instances(child) // self.hardware.instances(connection.parent)
        routers = connection.topology.child_routers or tuple(range(connection.fanout))
        _check_placement(connection, routers, fanout, f"instances of {child}")
        for memory, router in enumerate(routers, self.first[child] + parent_number * fanout):
            self.attachments[memory].append(Attachment(len(self.networks), (router,)))

    def add_network(
        self, name: str, group: str, graph: Graph, parent: int, connection: Connection
    ) -> None:
        self.networks.append(Network(name, group, graph, len(self.resources), parent, connection))
        energy = connection.link_energy_pj
        energy = DEFAULT_LINK_ENERGY_PJ if energy is None else energy
        self.resources += [
            Resource(f"{name} {graph.names[a]}->{graph.names[b]}", "link", group, rate, energy)
            for a, b, rate, _ in graph.links
        ]


def _check_placement(
    connection: Connection, routers: tuple[int, ...], count: int, what: str
) -> None:
    if len(routers) != count:
        raise InputError(
            f"there are {count} {what}, but the network of {connection.child} has places for "
            f"{len(routers)}",
            connection.place,
            "List one router for each of them.",
        )
