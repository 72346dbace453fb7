"""Networks: those of a hardware file, the one between chips, and a scenario's own."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from comet_sim.errors import NOWHERE, InputError
from comet_sim.formats.values import Table, Value
from comet_sim.formats.wiring import (
    MOST_ROUTERS,
    numbered,
    read_grid,
    read_links,
    read_planes,
    read_routers,
    read_shape,
    read_wiring,
    router_finder,
)
from comet_sim.machine.topologies import make_graph, networks_below
from comet_sim.spec.hardware import CHIPS, Connection, Hardware, Level, MemoryType
from comet_sim.spec.network import Kind, Link, Nodes, Plane, Protocol, Topology

CHIP_TOPOLOGIES: tuple[Kind, ...] = ("line", "ring", "mesh", "torus", "switch")
# The names of the two levels in the hardware that is built from a scenario's own network.
MEMORY, NODE = "memory", "node"
# The default link between chips: Wormhole's Ethernet, with one link to each neighbour.
_CHIP_LINK_GB_PER_S, _CHIP_HOP_NS = 12.5, 711


def read_connection_keys(table: Table, connection: Connection, warnings: list[str]) -> Connection:
    """`connection`, with the topology and latencies in a memory level's attributes."""
    topology = read_wiring(table, numbered(connection.fanout))
    shape = read_grid(table["shape"]) if "shape" in table else None
    topology = replace(topology, shape=shape, planes=read_planes(table, topology.kind))
    if connection.crossbar and topology != Topology():
        raise table.value.error(
            f"the network of {connection.child} is a crossbar, and cannot have another topology",
            "Use `connection_type: MeshNetwork` with `topology`, `shape` and `routing`.",
        )
    if shape and prod(shape) < connection.fanout and "routers" not in table:
        raise table["shape"].error(
            f"{prod(shape)} routers are too few for {connection.fanout} {connection.child}",
            "Use a larger shape, or place them with `routers`.",
        )
    connection = replace(
        connection,
        topology=topology,
        endpoint_latency=table.number("endpoint_latency", 0),
        issue_cycles=table.number("issue_cycles", 0),
        address_cycles=table.number("address_cycles", 0),
        response_bw=table.rate("response_bw", 0),
        packet_bytes=table.integer("packet_bytes", 0),
        buffer_bytes=table.integer("buffer_bytes", 0),
    )
    return _placed(table, _with_other_places(table, connection), "routers", "parent_routers")


def _with_other_places(table: Table, connection: Connection) -> Connection:
    """Adds the routers at which a recorded trace may also find cores, and the parent's ports."""
    if "possible_routers" not in table and "parent_router_groups" not in table:
        return connection
    find = router_finder(connection)
    groups = (tuple(map(find, group.items())) for group in table.items("parent_router_groups"))
    topology = replace(
        connection.topology,
        possible_routers=read_routers(table, "possible_routers", find),
        port_groups=tuple(groups),
    )
    return replace(connection, topology=topology)


def _placed(table: Table, connection: Connection, children: str, ports: str) -> Connection:
    """Adds the routers listed under the keys `children` and `ports`, and the degraded links."""
    listed = [key for key in (children, ports, "degraded") if key and key in table]
    if not listed:
        return connection
    find = router_finder(connection)
    topology = replace(
        connection.topology,
        degraded=tuple(read_links(table, "degraded", find)),
        child_routers=read_routers(table, children, find) if children else (),
        port_routers=read_routers(table, ports, find),
    )
    connection = replace(connection, topology=topology)
    if topology.degraded:
        # Refuses a change to a link that does not exist.
        make_graph(replace(connection, place=table["degraded"].place), Plane(""))
    return connection


def _link_figures(table: Table, usual: Connection) -> Connection:
    return replace(
        usual,
        link_bw=table.rate("link_bw", usual.link_bw),
        hop_latency=table.number("hop_latency", usual.hop_latency),
        endpoint_latency=table.number("endpoint_latency", 0),
        broadcast_support=table.flag("broadcast_support", False),
        reduction_support=table.flag("reduction_support", False),
        link_energy_pj=table.number("link_energy_pj") if "link_energy_pj" in table else None,
        packet_bytes=table.integer("packet_bytes", 0),
        buffer_bytes=table.integer("buffer_bytes", 0),
        link_transfers=True,
        place=table.place,
    )


def _usual_chip_network(hardware: Hardware) -> Connection:
    rate, latency = (
        _CHIP_LINK_GB_PER_S / hardware.frequency_ghz,
        _CHIP_HOP_NS * hardware.frequency_ghz,
    )
    return Connection("", CHIPS, rate, link_bw=rate, hop_latency=latency, topology=Topology("ring"))


def with_top_keys(hardware: Hardware, top: Table) -> Hardware:
    """Adds the clock, static power, launch time and `Chips`, from the input's top-level keys."""
    hardware = replace(
        hardware,
        frequency_ghz=top.rate("frequency_ghz", Hardware.frequency_ghz),
        static_power_mw=top.number("static_power_mw") if "static_power_mw" in top else None,
        launch_cycles=top.number("launch_cycles", 0),
    )
    return _with_chip_network(top["Chips"], hardware, top.warnings) if "Chips" in top else hardware


def _with_chip_network(value: Value, hardware: Hardware, warnings: list[str]) -> Hardware:
    """`hardware`, with the network between chips that the top-level key `Chips` describes."""
    with value.table(warnings) as table:
        shape = table.get("shape")
        count = prod(read_shape(shape)) if shape else 1
        network = _link_figures(table, _usual_chip_network(hardware))
        tops = [joined[0] for joined in networks_below(hardware, hardware.root).values()]
        placed = tops and "routers" in table
        topology = replace(
            read_wiring(table, numbered(count), "ring"),
            degraded=tuple(read_links(table, "degraded", lambda chip: chip.integer())),
            port_routers=read_routers(table, "routers", router_finder(tops[0])) if placed else (),
            nodes=_read_nodes(table),
        )
        network = replace(
            network,
            topology=topology,
            mesh_x=count,
            collective_programs=table.flag("collective_programs", False),
            collective_copy_bw=table.rate("collective_copy_bw", 0),
            protocols=tuple(_protocol(item, warnings) for item in table.items("protocols")),
            collective_local_bw=table.rate("collective_local_bw", 0),
        )
    return _shaped(replace(hardware, chip_network=network), shape, None)


def _read_nodes(table: Table) -> Nodes | None:
    rate, latency = table.get("node_link_bw"), table.get("node_hop_latency")
    if "node_chips" not in table and not rate and not latency:
        return None
    chips = table.integer("node_chips", least=1)
    return Nodes(chips, rate.rate() if rate else None, latency.number() if latency else None)


def _protocol(item: Value, warnings: list[str]) -> Protocol:
    with item.called("a protocol").table(warnings) as table:
        return Protocol(
            table.text("name"),
            table["efficiency"].number(0.001, 1) if "efficiency" in table else 1,
            table.number("setup_cycles", 0),
            table.flag("in_network", False),
        )


def with_chips(
    hardware: Hardware,
    shape: str | int | Sequence[int] | None,
    topology: str | None = None,
    channels: Sequence[tuple[int, int]] | None = None,
) -> Hardware:
    """`shape` is the chips' rows x columns, after any layers; None keeps what the hardware has.

    `channels` are two-way links between chips, which `topology` overrides. Repeats are parallel.
    """
    if shape is None and topology is None and not channels:
        return hardware
    if shape is None and hardware.chips == 1:
        raise InputError(
            "--topology joins several chips, but there is only one",
            remedy="Add --chips 1x8. For a network on the chip, use --set LEVEL.topology=torus.",
        )
    text = shape if shape is None or isinstance(shape, str | int) else "x".join(map(str, shape))
    value = None if text is None else Value(str(text), NOWHERE, "--chips")
    network = hardware.chip_network or _usual_chip_network(hardware)
    kind = None
    if topology is not None:
        kind = Value(str(topology), NOWHERE, "topology").choice(CHIP_TOPOLOGIES)
    elif channels:
        count = prod(read_shape(value)) if value else hardware.chips
        network = replace(network, mesh_x=count, mesh_y=1) if value else network
        network = replace(network, topology=_wired(network.topology, count, channels))
    return _shaped(replace(hardware, chip_network=network), value, kind)


def _wired(topology: Topology, count: int, channels: Sequence[tuple[int, int]]) -> Topology:
    for a, b in channels:
        if a == b or not (0 <= a < count and 0 <= b < count):
            raise InputError(
                f"a channel joins chips {a} and {b}",
                remedy=f"A channel joins two different chips, numbered from 0 to {count - 1}.",
            )
    links = tuple(link for a, b in channels for link in (Link(a, b), Link(b, a)))
    return replace(topology, kind="links", links=links, names=numbered(count))


def _shaped(hardware: Hardware, value: Value | None, kind: Kind | None) -> Hardware:
    """`hardware`, with its chips in the shape `value` and the topology `kind`, where given."""
    network = hardware.chip_network
    assert network is not None
    topology = network.topology
    shape = read_shape(value) if value else (network.mesh_y, network.mesh_x)
    count = prod(shape)
    if kind is None and topology.kind == "links" and count != network.fanout:
        raise InputError(
            f"{hardware.name} lists the links of {network.fanout} chips, not of {count}",
            remedy="Add --topology to wire them anew, or leave --chips out.",
        )
    if kind is not None and kind != topology.kind:
        topology = replace(topology, kind=kind, links=(), names=(), direction="both")
    if len(shape) > 3 and topology.kind in ("mesh", "torus"):
        cause = f"a {topology.kind} of chips has at most three dimensions"
        raise InputError(cause, remedy="Write 2x4 or 4x4x4.")
    if value:
        topology = replace(topology, layers=prod(shape[:-2]))
    if (nodes := topology.nodes) and count > nodes.chips:
        if topology.kind == "links":
            remedy = "List the links between the nodes too, and leave node_chips out."
            raise InputError("listed links cannot be divided into nodes", network.place, remedy)
        if count % nodes.chips:
            cause = f"{count} chips do not fill nodes of {nodes.chips}"
            raise InputError(cause, network.place, "Change --chips or chips.node_chips.")
    network = replace(network, mesh_x=shape[-1], mesh_y=count // shape[-1], topology=topology)
    hardware = replace(hardware, chips=count, chip_network=network)
    level = max(hardware.levels, key=hardware.instances)
    if hardware.instances(level) > MOST_ROUTERS:
        raise InputError(
            f"{count} chips have {hardware.instances(level):,} instances of {level}",
            value.place if value else NOWHERE,
            f"The limit is {MOST_ROUTERS:,}. Use fewer chips.",
        )
    return hardware


def hardware_for_network(value: Value, warnings: list[str]) -> Hardware:
    """A scenario's own network: a level of nodes, beneath a memory with ports among them."""
    with value.table(warnings) as table:
        shape, nodes = _nodes(table)
        topology = read_wiring(table, nodes)
        if topology.kind != "links" and nodes != numbered(len(nodes)):
            switch = ("switch0",) if topology.kind == "switch" else ()
            topology = replace(topology, names=nodes + switch)
        rates = [link.bytes_per_cycle for link in topology.links]
        fastest = max(filter(None, rates), default=None)
        usual = Connection(MEMORY, NODE, 0, *shape, topology=topology)
        network = _link_figures(table, replace(usual, link_bw=None if None in rates else fastest))
        port = table.rate("port_bw", max(network.link_bytes_per_cycle, fastest or 0))
        network = _placed(table, replace(network, bw=port), "", "memory_ports")
        ports = len(network.topology.port_routers) or 1
        memory = _memory(MEMORY, table.rate("memory_bw", port * ports), ports)
    levels = {MEMORY: Level(MEMORY, memory), NODE: Level(NODE, _memory(NODE, port, 1), MEMORY)}
    size = f"{shape[0]}x{shape[1]}" if topology.kind in ("mesh", "torus") else f"{len(nodes)}-node"
    name = f"{size} {'network' if topology.kind == 'links' else topology.kind}"
    return Hardware(name, levels, {(MEMORY, NODE): network})


def _memory(name: str, rate: float, ports: int) -> MemoryType:
    """A memory without a capacity, since a scenario moves bytes and stores none."""
    return MemoryType(name, 1, 0, ports, rate, rate, rate, rate, rate, rate)


def _nodes(table: Table) -> tuple[tuple[int, int], tuple[str, ...]]:
    """The shape, and the names of the nodes: their numbers, unless others are given."""
    listed = table.get("nodes")
    if listed is not None and listed.is_list:
        names = tuple(item.text() for item in listed.items())
        if not 0 < len(set(names)) == len(names) <= MOST_ROUTERS:
            raise listed.error(f"nodes must list from 1 to {MOST_ROUTERS:,} names, each once")
    elif listed is not None:
        names = numbered(listed.integer(1, MOST_ROUTERS))
    elif "shape" in table or not table.items("links"):
        names = numbered(prod(read_grid(table["shape"])))
    else:
        links = (item.table([]) for item in table.items("links"))
        spelt: dict[str, str] = {}
        for name in (link.text(end) for link in links for end in ("src", "dst")):
            spelt.setdefault(name.casefold(), name)
        names = tuple(spelt.values())
        digits = [int(name) for name in names if name.isdecimal() and len(name) < 5]
        # If some ends are numbers, those are the nodes, and the named ends are switches.
        names = numbered(max(digits) + 1) if digits else names
    shape = read_grid(table["shape"]) if "shape" in table else (len(names), 1)
    if prod(shape) != len(names):
        raise table["shape"].error(f"the shape holds {prod(shape)} nodes, not {len(names)}")
    return shape, names
