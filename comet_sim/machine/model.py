"""The flat machine: every memory, unit, port and link, each known by its index."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from comet_sim.machine.graph import Graph
from comet_sim.spec.hardware import Connection, Hardware

# Which of a memory's bandwidths an access uses. A "response" to another core's read uses that of
# the parent side, "through" only passes between two networks, and "issue" is the sender's time.
Side = Literal["parent", "child", "link", "response", "through", "issue"]


class Resource(NamedTuple):
    """Something that flows share: one direction of a port, or a directed link."""

    name: str
    kind: Literal["port", "link"]
    # The level of a port, or the network family of a link: what reports add it up under.
    group: str
    bytes_per_cycle: float
    # Of a link: for each byte that crosses it.
    energy_pj: float = 0


class Network(NamedTuple):
    """One instance of a network. Link i of its graph is resource `first_link + i`."""

    name: str
    # The `group` of its links.
    group: str
    graph: Graph
    first_link: int
    # The memory above it, or -1 for the network between chips.
    parent: int
    # Its figures. Where several levels share it, what they say together.
    connection: Connection

    @property
    def multicasts(self) -> bool:
        return self.connection.broadcast_support or self.connection.crossbar


class Attachment(NamedTuple):
    """Where a memory joins a network: at one router for each of its ports."""

    network: int
    routers: tuple[int, ...]


class Access(NamedTuple):
    """One way into or out of a memory."""

    side: Side
    written: bool
    # The group of the network, or the level of the compute unit.
    way: str
    port: int = 0


class Memory(NamedTuple):
    name: str
    level: str
    # (chip, cluster, core, ...), as deep as its level.
    position: tuple[int, ...]
    # 0 where it has no limit.
    capacity_bytes: int
    # Those to the networks above it come first.
    attachments: tuple[Attachment, ...] = ()
    # Its ports are the resources from this one on.
    first_port: int = 0


class Unit(NamedTuple):
    name: str
    level: str
    position: tuple[int, ...]


class Route(NamedTuple):
    """The way of one flow."""

    # Each port and link, with the bytes that cross it for each byte of the flow.
    loads: tuple[tuple[int, float], ...]
    # From the last byte's leaving to its arrival, for each target.
    latency_cycles: tuple[float, ...]
    # A ceiling on the flow's rate that is its own.
    max_bytes_per_cycle: float = float("inf")
    # Loads for each transfer, not for each byte. `route` adds them to `loads` if given a size.
    fixed_loads: tuple[tuple[int, float], ...] = ()


@dataclass(frozen=True)
class Machine:
    hardware: Hardware
    resources: tuple[Resource, ...]
    memories: tuple[Memory, ...]
    units: tuple[Unit, ...]
    # Instance i of a level is memory (or unit) `first[level] + i`.
    first: Mapping[str, int] = field(default_factory=dict)
    networks: tuple[Network, ...] = ()
    # For each level, the resources that an access crosses, counted from `Memory.first_port`.
    accesses: Mapping[str, Mapping[Access, tuple[int, ...]]] = field(default_factory=dict)
    # What `routing.route` has found so far.
    routes: dict[object, Route] = field(default_factory=dict, compare=False, repr=False)

    def at(self, level: str, position: tuple[int, ...]) -> int:
        """The index of the memory or unit of `level` at `position`."""
        return self.first[level] + self.hardware.instance(level, position)

    def home(self, memory: int) -> tuple[Network, int]:
        """The network on which a memory meets the others of its level, and its router there.

        A root meets them on the network between chips; with one chip it has no home.
        """
        found = self.memories[memory]
        if len(found.position) == 1:
            return self.networks[-1], found.position[0]
        return self.networks[found.attachments[0].network], found.attachments[0].routers[0]
