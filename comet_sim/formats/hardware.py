"""Reads an architecture: `Hierarchy`, with the types that it names."""

import re
from itertools import pairwise
from math import prod

from comet_sim.errors import InputError, located
from comet_sim.formats.bandwidth_caps import capped_bandwidths
from comet_sim.formats.components import declared, read_memory, read_unit
from comet_sim.formats.network import read_connection_keys, with_top_keys
from comet_sim.formats.values import Override, Table, Value
from comet_sim.spec.hardware import CHIPS, Connection, Hardware, Level, MemoryType
from comet_sim.spec.unit import UnitType

MAX_INSTANCES = 65_536
# The keys that list a level's children. Visiting them in this order numbers the levels as COMET
# does.
CHILD_LISTS = ("connects", "drains", "fills")

_RANGE = re.compile(r"\[(\d{1,9})\.\.(\d{1,9})\]")


def read_hardware(top: Table, name: str) -> Hardware:
    """The hardware that an input describes. `top` holds the input's top-level keys."""
    roots = top["Hierarchy"].items()
    if len(roots) != 1:
        cause = f"Hierarchy has {len(roots)} root levels, but needs exactly one"
        raise top["Hierarchy"].error(cause, "Put every other level under the root's `connects`.")
    walk = _Walk(top)
    walk.visit(roots[0], ())
    hardware = Hardware(name, walk.levels, walk.connections)
    for level in walk.levels.values():
        if level.parent and isinstance(level.type, MemoryType) and level.type.cache_bytes:
            cause = f"{level.name} has a cache_size, but only the root memory can have a cache"
            raise InputError(cause, level.type.place, f"Move the key to {hardware.root}.")
        if hardware.instances(level.name) > MAX_INSTANCES:
            raise _too_many(level, hardware.instances(level.name))
    _warn_of_uneven_parents(hardware, top.warnings)
    if not any(level.is_compute for level in walk.levels.values()):
        raise roots[0].error("the hierarchy has no compute unit", "Add one under a memory.")
    hardware = with_top_keys(hardware, top)
    top.warnings.extend(capped_bandwidths(hardware, walk.memories))
    return hardware


def _warn_of_uneven_parents(hardware: Hardware, warnings: list[str]) -> None:
    """Warns if the parents of one level imply different numbers of its instances."""
    for (parent, child), link in hardware.connections.items():
        here, first = hardware.instances(parent) * link.fanout, hardware.instances(child)
        if here != first:
            text = (
                f"there are {first} {child}, as under {hardware.levels[child].parent}, although "
                f"{parent} has places for {here}; give all of a core's buffers the same mesh"
            )
            warnings.append(located(text, link.place))


def _too_many(level: Level, count: int) -> InputError:
    cause = f"{level.name} has {count:,} instances, over the limit of {MAX_INSTANCES:,}"
    return InputError(cause, level.place, "Use smaller meshes.")


def level_name(written: str) -> str:
    """The name of a level without its range: `GB` for `GB[0..3]`."""
    return written.partition("[")[0].strip()


class _Walk:
    """A depth-first visit of `Hierarchy` that collects its levels and connections."""

    def __init__(self, top: Table) -> None:
        self.warnings = top.warnings
        self.units = declared(top, "ComputeTiles")
        self.memories = declared(top, "MemoryTypes")
        self.types: dict[tuple[bool, str], MemoryType | UnitType] = {}
        self.levels: dict[str, Level] = {}
        self.connections: dict[tuple[str, str], Connection] = {}

    def visit(self, item: Value, above: tuple[str, ...]) -> None:
        name = level_name(item.called("a level").table([]).text("name"))
        if name in above or name in ("", CHIPS):
            raise item.error(f"a level cannot be called {name!r} here", "Give it its own name.")
        with item.called(f"the level {name}").table(self.warnings) as table:
            table.ignore("name")
            parent = above[-1] if above else None
            level = Level(name, self._type(table), parent, item.place)
            first = self.levels.setdefault(name, level)
            if first.type is not level.type:
                cause = f"{name} has another type where it first appears, at {first.place}"
                raise item.error(cause, "Use one type, or give the two levels different names.")
            if parent is None:
                table.without_effect("attributes")
            elif (parent, name) not in self.connections:
                attributes = table["attributes"].called(f"the network of {name}")
                with table.nested("attributes", attributes) as fields:
                    self.connections[parent, name] = _connection(fields, parent, level)
                    self._check_range(table, fields, (*above, name))
            children = [child for key in CHILD_LISTS for child in table.items(key)]
            if level.is_compute and (children or parent is None):
                cause = f"{name} is a compute unit, so it belongs at the bottom of the hierarchy"
                raise item.error(cause, "Put it under the memories that feed it.")
        for child in children:
            self.visit(child, (*above, name))

    def _check_range(self, table: Table, attributes: Table, path: tuple[str, ...]) -> None:
        """Warns if the range in a name such as `GB[0..7]` disagrees with the mesh.

        Only the mesh sets the number of instances, so editing the range alone has no effect.
        """
        found = _RANGE.search(table.text("name"))
        if not found or any(isinstance(value, Override) for _, value in attributes.value.entries()):
            return
        fanouts = [self.connections[ends].fanout for ends in pairwise(path)]
        if int(found[2]) - int(found[1]) + 1 not in (fanouts[-1], prod(fanouts)):
            table.warn(
                f"the range in {table.text('name')} is ignored, as in COMET: meshX and meshY give "
                f"each {path[-2]} {fanouts[-1]} of {path[-1]}"
            )

    def _type(self, table: Table) -> MemoryType | UnitType:
        name = table["type"].choice({**self.memories, **self.units}, "type")
        # COMET takes even `is_compute: false` as true. Here the key matters only for a name that is
        # both a memory type and a unit type.
        is_unit = "is_compute" in table or name not in self.memories
        is_unit = is_unit and name in self.units
        if "is_compute" in table and not is_unit and table.flag("is_compute"):
            cause = f"`is_compute` is set, but {name} is a memory"
            raise table["is_compute"].error(cause, "Remove it, or name one of ComputeTiles.")
        if (is_unit, name) not in self.types:
            self.types[is_unit, name] = (
                read_unit(self.units[name], self.warnings)
                if is_unit
                else read_memory(self.memories[name], self.warnings)
            )
        return self.types[is_unit, name]


def _connection(table: Table, parent: str, level: Level) -> Connection:
    table.without_effect("efficiency")
    count = None
    if "mesh" in table:
        sides = [side.integer(1, MAX_INSTANCES) for side in table["mesh"].items()]
        if len(sides) != 2:
            raise table["mesh"].error("mesh needs two numbers", "Write `mesh: [x, y]`.")
        count = sides[0] * sides[1]
    kind = table.choice("connection_type", ("MeshNetwork", "HXbarNetwork", "null"), "MeshNetwork")
    connection = Connection(
        parent=parent,
        child=level.name,
        bw=table.rate("bw"),
        mesh_x=table.integer("meshX", 1 if level.is_compute or count else None, least=1),
        mesh_y=table.integer("meshY", 1, least=1),
        count=count,
        crossbar=kind == "HXbarNetwork",
        hop_latency=table.number("hop_latency", Connection.hop_latency),
        queuing_delay=table.number("queuing_delay", Connection.queuing_delay),
        channel_width_bits=table.integer("channel_width", Connection.channel_width_bits, least=1),
        broadcast_support=table.flag("broadcast_support", False),
        reduction_support=table.flag("reduction_support", False),
        link_transfers=table.flag("link_transfers", False),
        hierarchy_levels=tuple(
            n.integer(1, MAX_INSTANCES) for n in table.items("hierarchy_levels")
        ),
        reduction_latency=table.number("reduction_latency", 0),
        link_bw=table.rate("link_bw") if "link_bw" in table else None,
        link_energy_pj=table.number("link_energy_pj") if "link_energy_pj" in table else None,
        network=table.text("network", ""),
        place=table.place,
    )
    if connection.fanout > MAX_INSTANCES:
        raise _too_many(level, connection.fanout)
    return (
        connection if level.is_compute else read_connection_keys(table, connection, table.warnings)
    )
