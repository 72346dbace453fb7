"""The keys that describe a network's wiring, in hardware files and scenarios alike."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import prod
from typing import get_args

from comet_sim.formats.values import Table, Value, brief, match, suggest
from comet_sim.machine.graph import Graph
from comet_sim.machine.topologies import make_graph
from comet_sim.spec.hardware import Connection
from comet_sim.spec.network import Direction, Kind, Link, Plane, Routing, Topology

MOST_ROUTERS = 65_536
# Turns a router as it is written into its number.
Finder = Callable[[Value], int]


def read_shape(value: Value) -> tuple[int, ...]:
    """The extents written as `[4, 2]`, `4x2` or `8`."""
    parts = value.items()
    if not value.is_list:
        parts = tuple(map(value.holding, value.text().lower().replace(",", "x").split("x")))
    shape = tuple(part.integer(1, MOST_ROUTERS) for part in parts[:20])
    if not shape or len(parts) > len(shape) or prod(shape) > MOST_ROUTERS:
        raise value.error(f"{value.name} must hold from 1 to {MOST_ROUTERS:,} in all")
    return shape


def read_grid(value: Value) -> tuple[int, int]:
    shape = read_shape(value)
    if len(shape) > 2:
        raise value.error(
            f"{value.name} has {len(shape)} dimensions, but a grid has one or two",
            "Write [columns, rows], or list the links.",
        )
    return shape[0], prod(shape[1:])


def read_wiring(table: Table, nodes: tuple[str, ...], usual: Kind = "mesh") -> Topology:
    """The kind, the routing and any list of links. Ends that are not `nodes` are switches."""
    kind = table.choice("topology", get_args(Kind), "links" if "links" in table else usual)
    if (kind == "links") != ("links" in table):
        raise table["topology"].error(
            f"the topology is {kind}, but "
            + ("no links are" if kind == "links" else "links are")
            + " listed",
            "Use `topology: links` with a list of `links`, or `degraded` to change a few links.",
        )
    topology = Topology(kind, None, *_way(table, kind))
    if kind != "links":
        return topology
    names = {name: number for number, name in enumerate(nodes)}
    spelt = {name.casefold(): name for name in nodes}

    def find(end: Value) -> int:
        if len(names) > MOST_ROUTERS:
            raise end.error(f"a network has at most {MOST_ROUTERS:,} routers")
        name = end.text()
        if name not in names:
            name = spelt.setdefault(name.casefold(), name)
        return names.setdefault(name, len(names))

    links = tuple(read_links(table, "links", find))
    near: dict[int, set[int]] = {router: set() for router in names.values()}
    for link in links:
        near[link.source].add(link.target)
        near[link.target].add(link.source)
    for name in list(names)[len(nodes) :]:
        if len(near[names[name]]) < 2:
            raise table["links"].error(
                f"unknown node {brief(name)} in links; as a switch it would lead nowhere",
                suggest(name, nodes),
            )
    return replace(topology, links=links, names=tuple(names))


def read_planes(table: Table, kind: Kind) -> tuple[Plane, ...]:
    found: dict[str, Plane] = {}
    for item in table["planes"].items() if "planes" in table else ():
        with item.table(table.warnings) as plane:
            name = plane.text("name")
            if name in found or len(found) == 16:
                raise item.error("a network has up to 16 planes, each with a name of its own")
            found[name] = Plane(name, *_way(plane, kind))
    if found and ("routing" in table or "direction" in table):
        raise table["planes"].error(
            "each of several planes has its own routing and direction", "State them in `planes`."
        )
    return tuple(found.values())


def _way(table: Table, kind: Kind) -> tuple[Routing, Direction]:
    direction: Direction = table.choice("direction", get_args(Direction), "both")
    if direction != "both" and kind not in ("torus", "ring"):
        raise table["direction"].error(
            f"one-way links would cut a network of topology {kind} apart",
            "Use a torus or a ring, or list the links with `one_way: true`.",
        )
    routing: Routing = table.choice("routing", get_args(Routing), "xy")
    if kind == "links" and "routing" in table and routing != "shortest":
        raise table["routing"].error(
            f"a list of links has no axes for {routing} routing", "Use `routing: shortest`."
        )
    return routing, direction


def read_links(table: Table, key: str, find: Finder) -> Iterator[Link]:
    """The directed links listed under `key`: two for each item, unless it is `one_way`."""
    for item in table.items(key):
        with item.table(table.warnings) as link:
            source, target = find(link["src"]), find(link["dst"])
            if source == target:
                raise item.error("a link joins two different routers", "Change its src or dst.")
            rate = link.rate("bw") if "bw" in link else None
            latency = link.number("latency") if "latency" in link else None
            if link.flag("dead", False):
                rate = 0
            elif key == "degraded" and rate is None and latency is None:
                link.warn_unknown()
                raise item.error(
                    "nothing is changed on this link", "Give it a bw, a latency or `dead: true`."
                )
            yield Link(source, target, rate, latency)
            if not link.flag("one_way", False):
                yield Link(target, source, rate, latency)


def router_finder(connection: Connection) -> Finder:
    """Finds a router of this network by its number, its name or its `[x, y]`."""
    graph = make_graph(connection, Plane(""))
    numbers = {name: number for number, name in enumerate(graph.names)}

    def find(value: Value) -> int:
        if value.is_list:
            return _at(value, graph)
        name = value.text() if value.text() in numbers else match(value.text(), numbers)
        if name is None:
            remedy = suggest(value.text(), numbers)
            raise value.error(f"unknown node {brief(value.text())} in {value.name}", remedy)
        return numbers[name]

    return find


def _at(value: Value, graph: Graph) -> int:
    point = [item.integer() for item in value.items()]
    columns, rows = graph.shape
    if len(point) != 2 or point[0] >= columns or point[1] >= rows:
        raise value.error(
            f"unknown node {point[:4]} in {value.name}",
            f"Write [x, y], with x below {columns} and y below {rows}.",
        )
    return point[1] * columns + point[0]


def read_routers(table: Table, key: str, find: Finder) -> tuple[int, ...]:
    """A list of routers, or `{x: [...], y: [...]}` for all their crossings, row by row."""
    if key not in table or not table[key].is_map:
        return tuple(map(find, table.items(key)))
    with table.table(key) as axes:
        xs, ys = axes["x"].items(), axes["y"].items()
    if len(xs) * len(ys) > MOST_ROUTERS:
        raise table[key].error(f"{key} must hold at most {MOST_ROUTERS:,} routers")
    return tuple(find(table[key].holding((x, y))) for y in ys for x in xs)


def numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(count)))
