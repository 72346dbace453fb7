"""How the routers of a network are wired, and where memories attach to them.

Router n of a grid sits at x = n mod columns, y = n div columns. A grid of three dimensions
lists its layers one after another.
"""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["mesh", "torus", "ring", "line", "switch", "links"]
Routing = Literal["xy", "yx", "shortest"]
# The way in which the links of a grid run: both, or toward higher or lower coordinates only.
Direction = Literal["both", "increasing", "decreasing"]


@dataclass(frozen=True)
class Link:
    """One direction between two routers. A figure left as None is the network's."""

    source: int
    target: int
    # 0 is a dead link.
    bytes_per_cycle: float | None = None
    latency_cycles: float | None = None


@dataclass(frozen=True)
class Plane:
    """One of several copies of a network that join the same memories."""

    name: str
    routing: Routing = "xy"
    direction: Direction = "both"


@dataclass(frozen=True)
class Protocol:
    """One way in which a library of collectives sends data between chips."""

    name: str
    # The share of a link's bandwidth that is payload.
    efficiency: float = 1
    # Added to the launch of each collective.
    setup_cycles: float = 0
    # Whether the switch copies and reduces, in place of a ring.
    in_network: bool = False


@dataclass(frozen=True)
class Nodes:
    """Chips in nodes, each wired by itself, with a link from every node to one switch."""

    chips: int
    # Of that link, each way; None for the figure of the links within a node.
    bytes_per_cycle: float | None = None
    latency_cycles: float | None = None


@dataclass(frozen=True)
class Topology:
    """The defaults give COMET's mesh: a router for each child, and XY routing."""

    kind: Kind = "mesh"
    # (columns, rows) of routers, where that is not the shape of the children.
    shape: tuple[int, int] | None = None
    routing: Routing = "xy"
    direction: Direction = "both"
    planes: tuple[Plane, ...] = ()
    # Of kind "links": every link, and the name of every router. Repeats are parallel links.
    links: tuple[Link, ...] = ()
    names: tuple[str, ...] = ()
    # New figures for links that are slowed or dead.
    degraded: tuple[Link, ...] = ()
    # The router of each child, and of each port of the parent. Empty means the usual places.
    child_routers: tuple[int, ...] = ()
    port_routers: tuple[int, ...] = ()
    # For recorded traces: every router that has a child on some chip of this kind, and the groups
    # of routers that each lead to the same ports of the parent.
    possible_routers: tuple[int, ...] = ()
    port_groups: tuple[tuple[int, ...], ...] = ()
    # Of a mesh or torus in three dimensions: into how many layers its rows are divided.
    layers: int = 1
    nodes: Nodes | None = None
