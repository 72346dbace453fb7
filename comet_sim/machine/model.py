"""The flat machine: every memory, unit, port and link, each known by its index."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from comet_sim.spec.hardware import Hardware


class Resource(NamedTuple):
    """Something that flows share: one direction of a port, or a directed link."""

    name: str
    kind: Literal["port", "link"]
    # The level of a port, or the network family of a link: what reports add it up under.
    group: str
    bytes_per_cycle: float


class Memory(NamedTuple):
    name: str
    level: str
    # (chip, cluster, core, ...), as deep as its level.
    position: tuple[int, ...]
    # 0 where it has no limit.
    capacity_bytes: int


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


@dataclass(frozen=True)
class Machine:
    hardware: Hardware
    resources: tuple[Resource, ...]
    memories: tuple[Memory, ...]
    units: tuple[Unit, ...]
    # Instance i of a level is memory (or unit) `first[level] + i`.
    first: Mapping[str, int] = field(default_factory=dict)

    def at(self, level: str, position: tuple[int, ...]) -> int:
        """The index of the memory or unit of `level` at `position`."""
        return self.first[level] + self.hardware.instance(level, position)
