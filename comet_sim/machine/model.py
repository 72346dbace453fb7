"""The flat machine: every memory, unit, port and link, each known by its index."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, wraps
from typing import Any, Literal, NamedTuple, TypeVar, cast

from comet_sim.machine.graph import Graph
from comet_sim.spec.hardware import Connection, Hardware

Found = TypeVar("Found")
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
    # The energy of each byte that crosses a link; 0 for a port.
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
    # The network's figures. Where several levels share it, those of all their connections, merged.
    connection: Connection

    @property
    def multicasts(self) -> bool:
        return self.connection.broadcast_support or self.connection.crossbar


class Attachment(NamedTuple):
    """Where a memory joins a network: at one router for each of its ports."""

    network: int
    routers: tuple[int, ...]


class Access(NamedTuple):
    """A read or a write of a memory, by the side and the port that it uses."""

    side: Side
    written: bool
    # What is on the other side: the group of a network, or the level of a compute unit.
    peer: str
    port: int = 0


class Memory(NamedTuple):
    """One instance of a memory level."""

    name: str
    level: str
    # (chip, cluster, core, ...), as deep as its level.
    position: tuple[int, ...]
    # 0 where it has no limit.
    capacity_bytes: int
    # The networks that it is joined to; those above it come first.
    attachments: tuple[Attachment, ...] = ()
    # Its ports are the resources from this one on.
    first_port: int = 0


class Unit(NamedTuple):
    """One instance of a compute unit. `Hardware.unit(level)` has its kind and figures."""

    name: str
    level: str
    position: tuple[int, ...]


class Route(NamedTuple):
    """The resources that one transfer loads, and its latency."""

    # Each port and link, with the bytes that cross it for each byte of the flow.
    loads: tuple[tuple[int, float], ...]
    # From the last byte's leaving to its arrival, for each target.
    latency_cycles: tuple[float, ...]
    # A limit on this transfer's rate, even when it has every resource to itself.
    max_bytes_per_cycle: float = float("inf")
    # Loads for each transfer, not for each byte. `route` adds them to `loads` if given a size.
    fixed_loads: tuple[tuple[int, float], ...] = ()


@dataclass(frozen=True)
class Machine:
    """Every instance of the hardware, in flat tuples that instructions refer to by index."""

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
    # The pieces of routes that many routes between chips share.
    route_pieces: dict[object, Any] = field(default_factory=dict, compare=False, repr=False)
    # What else has been worked out for it, such as by functions that are marked `per_machine`.
    derived: dict[object, Any] = field(default_factory=dict, compare=False, repr=False)

    @cached_property
    def at(self) -> Callable[[str, tuple[int, ...]], int]:
        """Gives the index of the memory or unit of a level at a position."""
        first, instance = self.first, self.hardware.instance
        return cache(lambda level, position: first[level] + instance(level, position))

    def home(self, memory: int) -> tuple[Network, int]:
        """The network on which a memory meets the others of its level, and its router there.

        A root meets them on the network between chips; with one chip it has no home.
        """
        found = self.memories[memory]
        if len(found.position) == 1:
            return self.networks[-1], found.position[0]
        return self.networks[found.attachments[0].network], found.attachments[0].routers[0]


def per_machine(function: Callable[..., Found]) -> Callable[..., Found]:
    """Remembers the results of a function of a machine and more, for as long as that lives."""

    @wraps(function)
    def remembering(machine: Machine, *more: Hashable) -> Found:
        if (found := machine.derived.get(key := (function, *more))) is None:
            found = machine.derived[key] = function(machine, *more)
        return cast("Found", found)

    return remembering
