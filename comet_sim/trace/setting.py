"""What a trace means: the machine that it ran on, its prices, and where it came from.

A trace and its setting are all that reports and pictures read, so a saved run needs no input file.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from comet_sim.machine.model import Resource
from comet_sim.program.program import LoopNest, Pick, SingleBuffer
from comet_sim.spec.transformer import Served


class AccessEnergy(NamedTuple):
    """Picojoules a byte of one memory level, by its own role in a transfer."""

    depth: int
    parent_read: float = 0
    parent_write: float = 0
    child_read: float = 0
    child_write: float = 0


class Instance(NamedTuple):
    """A memory or a compute unit."""

    name: str
    level: str
    # 0 where there is no limit.
    capacity_bytes: int = 0
    # (chip, cluster, core, ...). Empty in runs that were saved without it.
    position: tuple[int, ...] = ()


class Drawing(NamedTuple):
    """One network, as the heat map draws it."""

    name: str
    family: str
    kind: str
    routers: tuple[str, ...]
    coordinates: tuple[tuple[float, float], ...]
    # (from router, to router). Link i is resource `first_link + i`.
    links: tuple[tuple[int, int], ...]
    first_link: int
    # The memory above it, or -1, and the routers at which that memory's ports attach.
    parent: int
    ports: tuple[int, ...]
    # Of a grid of three dimensions, whose `coordinates` put each layer beneath the one before.
    layers: int = 1


@dataclass(frozen=True)
class Setting:
    hardware: str
    resources: tuple[Resource, ...]
    memories: tuple[Instance, ...]
    units: tuple[Instance, ...]
    tariffs: Mapping[str, AccessEnergy]
    # By (unit level, operation type): picojoules for each count of `Task.work`.
    work_pj: Mapping[tuple[str, str], float] = field(default_factory=dict)
    # By unit level, for one instance.
    peak_macs_per_cycle: Mapping[str, float] = field(default_factory=dict)
    frequency_ghz: float = 1
    # Of all chips together; None where the hardware gives none.
    static_power_mw: float | None = None
    # The networks whose `link_energy_pj` is the default.
    unpriced: tuple[str, ...] = ()
    drawings: tuple[Drawing, ...] = ()
    network: str = "shared"
    useful: Mapping[tuple[str, str], Fraction] = field(default_factory=dict)
    # The groups of background work that the end of the run cut off.
    unfinished: tuple[str, ...] = ()
    # For each model that a scenario lists, the group with which it ends.
    last_groups: Mapping[str, str] = field(default_factory=dict)
    # For each workload that has no tasks because it repeats another: that other, whose totals
    # include it, and how many ticks after that one it runs.
    copies: Mapping[str, tuple[str, int]] = field(default_factory=dict)
    picks: tuple[Pick, ...] = ()
    nests: tuple[LoopNest, ...] = ()
    single_buffers: tuple[SingleBuffer, ...] = ()
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    inputs: Mapping[str, str] = field(default_factory=dict)
    # Set if the run is one request to a whole model.
    served: Served | None = None
