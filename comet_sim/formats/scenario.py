"""The top-level key `scenario`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from comet_sim.errors import InputError, Place
from comet_sim.formats.constants import Constants
from comet_sim.formats.network import MEMORY, NODE, hardware_for_network
from comet_sim.formats.nodes import Nodes
from comet_sim.formats.values import Table, Value, brief, match, suggest
from comet_sim.machine.units.vector import VectorUnit
from comet_sim.spec.collective import AUTO, MOST_CHUNKS, algorithm_named, kind_named
from comet_sim.spec.hardware import Connection, Hardware, Level
from comet_sim.spec.scenario import (
    Computation,
    Exchange,
    Item,
    Message,
    Node,
    RandomTraffic,
    Scenario,
)

MOST_BYTES = 2**44
MOST_CYCLES = 1e13
MOST_REPEATS = 10**9
_SIZE = re.compile(r"(\d{1,15}\.?\d{0,15})\s*([kmgt]?)(i?b)?", re.ASCII | re.IGNORECASE)
_SPAN = re.compile(r"(\d+)\s*(?:-|\.\.)\s*(\d+)")
# For each section, the stem of its items' default names, as in "transfer 0".
_SECTIONS = {
    "transfers": "transfer",
    "collectives": "collective",
    "compute": "compute",
    "background": "background",
}


class Tenant(NamedTuple):
    """A workload that a scenario places on some clusters, not yet loaded."""

    name: str
    clusters: tuple[int, ...]
    start: float
    after: tuple[str, ...]
    workload: Value | None
    files: tuple[Value, ...]
    const: Value | None
    place: Place


def read_bytes(value: Value, least: int = 1) -> int:
    """A number of bytes. K, M, G and T, with or without `iB`, are powers of 1024; kB is 1000."""
    if size := _SIZE.fullmatch(value.text()):
        base = 1000 if (size[3] or "").lower() == "b" else 1024
        scaled = float(size[1]) * base ** " kmgt".index(size[2].lower() or " ")
        value = value.holding(str(round(scaled)) if size[2] else size[1])
    return value.integer(least, MOST_BYTES)


def scenario_hardware(value: Value, warnings: list[str]) -> Hardware | None:
    """The scenario's own network, if it has one."""
    table = value.table([])
    if "network" not in table:
        return None
    hardware = hardware_for_network(table["network"], warnings)
    if "compute" not in table:
        return hardware
    # Each node gets one unit, so that its computations run one at a time. The unit's additions are
    # free, so a collective's reduction takes no time.
    unit = Level("unit", VectorUnit(op_cycles={"add": 0}, op_energy_pj={"add": 0}), NODE)
    link = Connection(NODE, unit.name, hardware.connections[MEMORY, NODE].bw)
    return replace(
        hardware,
        levels={**hardware.levels, unit.name: unit},
        connections={**hardware.connections, (NODE, unit.name): link},
    )


def read_scenario(
    value: Value, hardware: Hardware, warnings: list[str], constants: Constants | None = None
) -> tuple[Scenario, list[Tenant]]:
    """The scenario's traffic, and the workloads that it lists."""
    with value.table(warnings) as table:
        table.ignore("network", "workloads", "without")
        reader = _Reader(Nodes(hardware, table.get("level")), constants or Constants({}))
        items = []
        for section, word in _SECTIONS.items():
            for number, entry in enumerate(table.items(section)):
                with entry.called(f"this {word}").table(warnings) as keys:
                    items.append(reader.item(keys, section, f"{word} {number}"))
    tenants = _tenants(value, reader, warnings)
    after = _ordering([*items, *tenants], {item.name for item in items if item.repeat is None})
    after = _without(after, value.table([]).items("without"))
    ordered = tuple(replace(x, after=after[x.name]) for x in items if x.name in after)
    tenants = [x._replace(after=after[x.name]) for x in tenants if x.name in after]
    return Scenario(ordered, lists_workloads=bool(tenants)), tenants


def read_exchange(keys: Table, hardware: Hardware) -> Exchange:
    """One collective, from the keys that it would have in a scenario."""
    return _Reader(Nodes(hardware), Constants({})).exchange(keys)


def cluster_count(hardware: Hardware) -> int:
    return max((link.fanout for link in _top_connections(hardware).values()), default=1)


def _tenants(value: Value, reader: "_Reader", warnings: list[str]) -> list[Tenant]:
    tenants = []
    for number, entry in enumerate(value.table([]).items("workloads")):
        with entry.called("this workload").table(warnings) as keys:
            workload, files = keys.get("workload"), tuple(keys.items("files"))
            if workload is None and not files:
                keys.warn_unknown()
                raise entry.error("this workload has no `workload` and no `files`", "Add one.")
            last = cluster_count(reader.nodes.hardware) - 1
            clusters = [n for item in keys.items("clusters") for n in _numbers(item, last)]
            if len(set(clusters)) < len(clusters):
                raise keys["clusters"].error("a cluster is listed twice", "List each once.")
            name, const = keys.text("name", f"workload {number}"), keys.get("const")
            after = tuple(item.text() for item in keys.items("after"))
            for key in (key for key in ("repeat", "period") if key in keys):
                remedy = "List it once for each run, each `after` the one before or with a `start`."
                raise keys[key].error(f"a workload cannot have `{key}`", remedy)
            start = reader.cycles(keys, "start")
            tenants.append(
                Tenant(name, tuple(clusters), start, after, workload, files, const, entry.place)
            )
    return tenants


def _numbers(value: Value, most: int) -> range:
    """The numbers written as `3`, or as a range such as `0-3`."""
    span = _SPAN.fullmatch(value.text())
    first, last = map(value.holding, span.groups()) if span else (value, value)
    start = first.integer(0, most)
    return range(start, last.integer(start, most) + 1)


def _top_connections(hardware: Hardware) -> dict[tuple[str, str], Connection]:
    return {
        ends: connection
        for ends, connection in hardware.connections.items()
        if ends[0] == hardware.root and not hardware.levels[ends[1]].is_compute
    }


def cut_down(hardware: Hardware, clusters: tuple[int, ...]) -> Hardware:
    """The hardware with only the given clusters, for building one workload's mapping."""
    fewer = {
        ends: _only(connection, clusters)
        for ends, connection in _top_connections(hardware).items()
        if 0 < len(clusters) < connection.fanout
    }
    return replace(hardware, connections={**hardware.connections, **fewer})


def _only(link: Connection, clusters: tuple[int, ...]) -> Connection:
    """`link`, with only the given clusters as its children.

    If its description names particular routers, all routers are kept so that those names stay
    valid.
    """
    wiring = link.topology
    if wiring.child_routers or wiring.port_routers or wiring.links or wiring.degraded:
        routers = wiring.child_routers or range(link.fanout)
        wiring = replace(
            wiring,
            shape=wiring.shape or (link.mesh_x, -(-link.fanout // link.mesh_x)),
            child_routers=tuple(routers[cluster % link.fanout] for cluster in clusters),
        )
    return replace(link, mesh_x=len(clusters), mesh_y=1, count=None, topology=wiring)


def _ordering(items: list[Item | Tenant], endless: set[str]) -> dict[str, tuple[str, ...]]:
    """The names that each item waits for, by its own name.

    Refuses duplicate or unknown names, cycles, and waits for `endless` background traffic.
    """
    places: dict[str, Place] = {}
    for item in items:
        if not item.name:
            raise InputError("a name is empty", item.place, "Give a name, or leave the key out.")
        if item.name in places:
            cause = (
                f"the name {brief(item.name)} is used twice; the first is at {places[item.name]}"
            )
            raise InputError(cause, item.place, "Give each its own name.")
        places[item.name] = item.place
    after = {}
    for item in items:
        names = []
        for name in item.after:
            found = name if name in places else match(name, places)
            if found is None or found in endless:
                cause = f"{brief(item.name)} is after {brief(name)}, but "
                cause += "background traffic never ends" if found else "nothing has that name"
                remedy = "Use `start` instead." if found else suggest(name, places)
                raise InputError(cause, item.place, remedy)
            names.append(found)
        after[item.name] = tuple(dict.fromkeys(names))
    try:
        TopologicalSorter(after).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        shown = cycle if len(cycle) <= 12 else [*cycle[:10], "...", cycle[-1]]
        cause = f"dependency cycle: {' is after '.join(shown)}"
        raise InputError(cause, places[cycle[0]], "Remove one of these from `after`.") from None
    return after


def _without(
    after: dict[str, tuple[str, ...]], names: Sequence[Value]
) -> dict[str, tuple[str, ...]]:
    """The ordering without some items. Whatever waited for one waits for what that one did."""
    removed = dict.fromkeys(
        name.text() if name.text() in after else name.choice(after, "item of the scenario")
        for name in names
    )
    kept = dict(after)
    for gone in removed:
        awaited = kept.pop(gone)
        for name, own in kept.items():
            if gone in own:
                kept[name] = tuple(dict.fromkeys(x for x in (*own, *awaited) if x != gone))
    return kept


class _Reader:
    def __init__(self, nodes: Nodes, constants: Constants) -> None:
        self.nodes = nodes
        self.resolve = constants.resolve

    def item(self, keys: Table, section: str, usual_name: str) -> Item:
        work: Message | Exchange | Computation | RandomTraffic
        endless = section == "background"
        if section == "collectives" or (endless and "type" in keys):
            work = self.exchange(keys)
        elif section == "compute":
            work = self._computation(keys)
        elif endless and "seed" in keys:
            work = self._random(keys)
        else:
            source, targets = self.nodes.one(keys["src"]), self.nodes.several(keys["dst"])
            work = Message(source, targets, read_bytes(self.resolve(keys["bytes"])))
        repeat = None if endless else self._count(keys, "repeat", 1, MOST_REPEATS)
        period = self.cycles(keys, "period")
        if isinstance(work, RandomTraffic):
            period = self.resolve(keys["period"]).number(1, MOST_CYCLES)
        elif period and repeat == 1:
            keys.warn("period has no effect without repeat", keys["period"].place)
        after = tuple(item.text() for item in keys.items("after"))
        name, start = keys.text("name", usual_name), self.cycles(keys, "start")
        return Item(name, work, start, after, repeat, period, keys.place)

    def cycles(self, keys: Table, key: str) -> float:
        return self.resolve(keys[key]).number(0, MOST_CYCLES) if key in keys else 0

    def _count(self, keys: Table, key: str, default: int, most: int) -> int:
        return self.resolve(keys[key]).integer(1, most) if key in keys else default

    def exchange(self, keys: Table) -> Exchange:
        kind = self.resolve(keys["type"])
        nodes = self.nodes.several(keys["nodes"]) if "nodes" in keys else self.nodes.all()
        if len(nodes) < 2:
            raise keys.value.error(
                "a collective needs two nodes or more", "Name more nodes or chips."
            )
        named = kind_named(kind.text(), kind.place)
        algorithm = self.resolve(keys["algorithm"]) if "algorithm" in keys else kind.holding(AUTO)
        work = Exchange(
            named,
            self._from_root(keys, named, nodes) if "root" in keys else nodes,
            0,
            self._count(keys, "precision", 16, 64),
            algorithm_named(algorithm.text(), algorithm.place),
            self._count(keys, "chunks", 1, MOST_CHUNKS),
            axis=keys["axis"].choice(("x", "y")) if "axis" in keys else "",
        )
        size = keys["bytes"]
        if not size.is_list:
            return replace(work, size_bytes=read_bytes(self.resolve(size)))
        rows = [row.items() for row in size.items()]
        if work.kind != "alltoall" or work.axis or "root" in keys:
            raise size.error("only an alltoall with no axis and no root takes a table of bytes")
        if {len(rows), *map(len, rows)} != {len(nodes)}:
            raise size.error(
                f"bytes must be a table of {len(nodes)} rows of {len(nodes)}, as there are nodes",
                "Row i has the bytes from the i-th node to each node.",
            )
        pairs = tuple(tuple(read_bytes(self.resolve(cell), 0) for cell in row) for row in rows)
        if all(sum(row) == row[rank] for rank, row in enumerate(pairs)):
            raise size.error("no bytes go from one node to another", "Fill in the table.")
        return replace(work, pair_bytes=pairs)

    def _from_root(self, keys: Table, kind: str, nodes: tuple[Node, ...]) -> tuple[Node, ...]:
        """The participants, with the root first."""
        root = self.nodes.one(keys["root"])
        if root in nodes:
            first = nodes.index(root)
            return nodes[first:] + nodes[:first]
        if kind in ("gather", "scatter"):
            text = f"the root {root} is not among the nodes, so it joins them and holds one of"
            keys.warn(f"{text} {len(nodes) + 1} shards", keys["root"].place)
        elif kind not in ("broadcast", "reduction"):
            cause = f"{kind} has no root, and {root} is not among its nodes"
            raise keys["root"].error(cause, "Leave out `root`, or add that node to `nodes`.")
        return (root, *nodes)

    def _computation(self, keys: Table) -> Computation:
        hardware = self.nodes.hardware
        nodes = self.nodes.several(keys.get("nodes") or keys["node"])
        cycles = self.resolve(keys["cycles"]).number(1, MOST_CYCLES)
        units = [name for name, level in hardware.levels.items() if level.is_compute]
        unit = keys["unit"].choice(units, "compute unit") if "unit" in keys else ""
        return Computation(nodes, cycles, unit or next(iter(units), ""))

    def _random(self, keys: Table) -> RandomTraffic:
        everyone = self.nodes.several(keys["nodes"]) if "nodes" in keys else self.nodes.all()
        sources, targets = (
            self.nodes.several(keys[key]) if key in keys else everyone for key in ("src", "dst")
        )
        if len({*sources, *targets}) < 2:
            raise keys.value.error("random traffic needs two nodes or more")
        size = read_bytes(self.resolve(keys["bytes"]))
        return RandomTraffic(sources, targets, size, self.resolve(keys["seed"]).integer())
