"""An accelerator as its file describes it: a hierarchy of memories and compute units.

Bandwidths are in bytes a cycle, latencies in cycles and energies in picojoules.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from operator import mul

from comet_sim.errors import NOWHERE, Place
from comet_sim.spec.network import Protocol, Topology
from comet_sim.spec.unit import UnitType

# The `target` of a spatial tile that spreads work over chips. It is no memory: nothing moves.
CHIPS = "chips"
# Per byte and hop: what COMET's router model gives at its check point.
DEFAULT_LINK_ENERGY_PJ = 0.18


@dataclass(frozen=True)
class MemoryType:
    """A kind of memory. The six bandwidths and four energies keep COMET's names and meanings."""

    name: str
    word_bytes: int = 1
    words: int = 1
    ports: int = 1
    child_read_bw: float = 0
    child_write_bw: float = 0
    parent_read_bw: float = 0
    parent_write_bw: float = 0
    link_read_bw: float = 0
    link_write_bw: float = 0
    parent_read_energy_pj: float = 0
    parent_write_energy_pj: float = 0
    child_read_energy_pj: float = 0
    child_write_energy_pj: float = 0
    parent_child_ports_shared: bool = False
    dma_contiguous: bool = False
    half_duplex: bool = False
    access_latency: float = 0
    # The share of the stated bandwidths that is sustained. The six above already include it.
    efficiency: float = 1
    # The size of a cache between a root memory and its ports; 0 for none.
    cache_bytes: int = 0
    place: Place = NOWHERE

    @property
    def capacity_bytes(self) -> int:
        return self.word_bytes * self.words


@dataclass(frozen=True)
class Connection:
    """The network between one instance of `parent` and its instances of `child`."""

    parent: str
    child: str
    bw: float
    mesh_x: int = 1
    mesh_y: int = 1
    # COMET's `mesh: [x, y]` replaces the instance count but not the shape.
    count: int | None = None
    crossbar: bool = False
    hop_latency: float = 1
    queuing_delay: float = 0
    channel_width_bits: int = 32
    broadcast_support: bool = False
    reduction_support: bool = False
    link_transfers: bool = False
    hierarchy_levels: tuple[int, ...] = ()
    reduction_latency: float = 0
    link_bw: float | None = None
    link_energy_pj: float | None = None
    # Connections of one parent that name the same network share it.
    network: str = ""
    topology: Topology = field(default_factory=Topology)
    # Entering the network and leaving it, together.
    endpoint_latency: float = 0
    # How long a memory's sender is busy with each transfer, however small.
    issue_cycles: float = 0
    # What a kernel's call costs on top of that if its peer is not that of the call before.
    address_cycles: float = 0
    # The rate at which a memory answers other cores' reads, if that is less than `bw`.
    response_bw: float = 0
    # The largest packet, and the buffer at the end of each channel of a link; 0 for the defaults of
    # `sim.packets.sizes`. A recorded multicast reserves its tree anew for each stated packet.
    packet_bytes: int = 0
    buffer_bytes: int = 0
    # Between chips: whether each collective is a program that is launched and meets at a barrier,
    # and the most that one of its senders copies to another chip (0 for no limit).
    collective_programs: bool = False
    collective_copy_bw: float = 0
    # Between chips: the protocols of the library that runs collectives, and the rate at which it
    # copies a participant's own share from its input to its output (0 for no time).
    protocols: tuple[Protocol, ...] = ()
    collective_local_bw: float = 0
    place: Place = NOWHERE

    @property
    def fanout(self) -> int:
        return self.count or self.mesh_x * self.mesh_y

    @property
    def link_bytes_per_cycle(self) -> float:
        if self.link_bw is not None:
            return self.link_bw
        return self.channel_width_bits / 8 / self.queuing_delay if self.queuing_delay else self.bw


@dataclass(frozen=True)
class Level:
    """A memory level or a compute unit. `parent` is that of its first appearance."""

    name: str
    type: MemoryType | UnitType
    parent: str | None = None
    place: Place = NOWHERE

    @property
    def is_compute(self) -> bool:
        return isinstance(self.type, UnitType)


@dataclass(frozen=True)
class Hardware:
    """A whole system: `chips` copies of one hierarchy."""

    name: str
    # In COMET's level order, so the root is first.
    levels: Mapping[str, Level]
    connections: Mapping[tuple[str, str], Connection]
    frequency_ghz: float = 1
    static_power_mw: float | None = None
    # From the start of a program to its first instruction.
    launch_cycles: float = 0
    chips: int = 1
    # The network between chips. Its `mesh_x` and `mesh_y` are the columns and rows of `--chips`,
    # and its `port_routers` are where a chip's links leave the network beneath the root.
    chip_network: Connection | None = None

    @property
    def root(self) -> str:
        return next(iter(self.levels))

    @property
    def root_bytes(self) -> int:
        """The size of one chip's root memory; 0 if it has no `depth`, as in COMET's files."""
        memory = self.memory(self.root)
        return memory.capacity_bytes if memory.words > 1 else 0

    def narrowed(self, room_bytes: Mapping[str, int]) -> "Hardware":
        """A copy with the memories of these levels cut down to a workload's share.

        Their word size is lost, so the copy must not be used to price energy.
        """
        levels = dict(self.levels)
        for name, size_bytes in room_bytes.items():
            memory = replace(self.memory(name), word_bytes=1, words=size_bytes)
            levels[name] = replace(levels[name], type=memory)
        return replace(self, levels=levels) if room_bytes else self

    def memory(self, level: str) -> MemoryType:
        found = self.levels[level].type
        assert isinstance(found, MemoryType), level
        return found

    def unit(self, level: str) -> UnitType:
        found = self.levels[level].type
        assert isinstance(found, UnitType), level
        return found

    def uplink(self, level: str) -> Connection | None:
        """The connection of a level to its first parent; the root has none."""
        parent = self.levels[level].parent
        return None if parent is None else self.connections[parent, level]

    @cached_property
    def fanouts(self) -> Mapping[str, tuple[int, ...]]:
        """For each level, the instances per parent at every depth from the chips down to it."""
        found: dict[str, tuple[int, ...]] = {}
        for name in self.levels:
            link = self.uplink(name)
            found[name] = (self.chips,) if link is None else (*found[link.parent], link.fanout)
        return found

    def depth(self, level: str) -> int:
        return len(self.fanouts[level]) - 1

    def instances(self, level: str) -> int:
        total = 1
        for fanout in self.fanouts[level]:
            total *= fanout
        return total

    def instance(self, level: str, position: tuple[int, ...]) -> int:
        """The number of the instance of `level` at `position`: (chip, cluster, core, ...)."""
        return sum(map(mul, self._strides[level], position))

    @cached_property
    def _strides(self) -> Mapping[str, tuple[int, ...]]:
        return {
            level: tuple(prod(fanouts[depth + 1 :]) for depth in range(len(fanouts)))
            for level, fanouts in self.fanouts.items()
        }
