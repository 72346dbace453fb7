"""Traffic stated directly: transfers, collectives and compute, with the order among them."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from comet_sim.errors import NOWHERE, Place


class Node(NamedTuple):
    """One instance of a memory level."""

    level: str
    number: int

    def __str__(self) -> str:
        return f"{self.level}[{self.number}]"


@dataclass(frozen=True)
class Message:
    """A transfer; a multicast if it has several targets."""

    source: Node
    targets: tuple[Node, ...]
    size_bytes: int


@dataclass(frozen=True)
class Exchange:
    """A collective. The first node is its root."""

    kind: str
    nodes: tuple[Node, ...]
    # The whole, unsharded tensor; in an alltoall, what each participant holds.
    size_bytes: int
    precision_bits: int = 16
    algorithm: str = "auto"
    chunks: int = 1
    # Of an alltoall, in place of `size_bytes`: from each participant to each.
    pair_bytes: tuple[tuple[int, ...], ...] = ()
    # With "x" each row of the nodes runs a collective of its own, and with "y" each column.
    axis: str = ""
    # If above 0, every so many nodes in a row run a collective of their own.
    group_size: int = 0


@dataclass(frozen=True)
class Computation:
    """Keeps the units of one level busy: those beneath each node, or else the node's own."""

    nodes: tuple[Node, ...]
    cycles: float
    # The level of the unit, or "" on hardware that has none.
    unit: str = ""


@dataclass(frozen=True)
class Pause:
    """Time that passes at a node without using the hardware, such as the host's between tokens."""

    node: Node
    cycles: float


@dataclass(frozen=True)
class RandomTraffic:
    """Each source sends to targets drawn at random, at random times."""

    sources: tuple[Node, ...]
    targets: tuple[Node, ...]
    size_bytes: int
    seed: int


@dataclass(frozen=True)
class Item:
    """One named piece of a scenario: what it does, when it starts and how often it repeats."""

    name: str
    work: Message | Exchange | Computation | Pause | RandomTraffic
    # It begins at the later of this cycle and the ends of the items `after`.
    start: float = 0
    after: tuple[str, ...] = ()
    # None goes on for as long as anything else does.
    repeat: int | None = 1
    # The least time from one beginning to the next; of random traffic, the mean for each source.
    period: float = 0
    place: Place = NOWHERE


@dataclass(frozen=True)
class Scenario:
    """Named items of traffic and compute, which run beside any other work of the job."""

    kind: ClassVar[str] = "scenario"

    items: tuple[Item, ...]
    # Whether the job's workloads are items of this scenario, and not given beside it.
    lists_workloads: bool = False
    # Whether `after` keeps every item from running at the same time as a workload.
    in_turn: bool = False

    @property
    def after(self) -> tuple[str, ...]:
        """The names of the items and workloads that any of its items waits for."""
        return tuple(name for item in self.items for name in item.after)
