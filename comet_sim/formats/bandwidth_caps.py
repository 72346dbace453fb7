"""Warns where the network beneath a memory cannot carry the bandwidth that the memory is given."""

from collections.abc import Iterator, Mapping

from comet_sim.errors import located
from comet_sim.formats.quantities import Converted
from comet_sim.formats.values import Override, Value
from comet_sim.machine.topologies import joint, make_graph, networks_below, planes, port_routers
from comet_sim.spec.hardware import Connection, Hardware, MemoryType

# A figure that is rounded, as data sheets' are, may be this far above what the network carries.
_TOLERANCE = 1.01


def capped_bandwidths(hardware: Hardware, memory_types: Mapping[str, Value]) -> Iterator[str]:
    """A warning for each capped bandwidth that is meant as a limit.

    COMET's files give buffers a large plain number so that they are never the limit. So only the
    root's figure counts, and any that is written with a unit or given by `--set`.
    """
    for name, level in hardware.levels.items():
        if not isinstance(level.type, MemoryType):
            continue
        attributes = memory_types[level.type.name].table([]).table("attributes")
        keys = ("bw",) if "bw" in attributes else ("child_read_bw", "child_write_bw")
        stated = [attributes[key] for key in keys if key in attributes]
        meant = [v for v in stated if name == hardware.root or isinstance(v, Override | Converted)]
        caps = list(_caps(hardware, name, level.type)) if meant else []
        if not caps:
            continue
        rate, (carried, part, remedy) = max(meant, key=Value.rate), min(caps)
        if rate.rate() > carried * _TOLERANCE:
            ghz = hardware.frequency_ghz
            text = (
                f"{part} carry only {carried:g} B a cycle ({carried * ghz:,.0f} GB/s) of its "
                f"{rate.rate():g} ({rate.rate() * ghz:,.0f} GB/s); to go faster, raise {remedy} too"
            )
            yield located(text, rate.place)


def _caps(hardware: Hardware, name: str, memory: MemoryType) -> Iterator[tuple[float, str, str]]:
    """Each limit on what leaves the memory: its rate, what sets it, and the keys that raise it."""
    links = [link for link in hardware.connections.values() if link.parent == name]
    if not links:
        return
    units = sum(
        min(memory.ports, link.fanout) * link.bw
        for link in links
        if hardware.levels[link.child].is_compute
    )
    networks = [(joint(joined), group) for group, joined in networks_below(hardware, name).items()]
    ports = units + sum(memory.ports * n.bw * len(planes(g, n.topology)) for n, g in networks)
    child = networks[0][0].child if networks else links[0].child
    key = f"Hierarchy.{child}.bw"
    yield ports, f"the ports of {name}", f"{name}.ports or {key}" if networks else key
    children = sum(link.fanout * link.bw * (len(link.topology.planes) or 1) for link in links)
    if children < ports:
        yield children, f"the ports of the {child} beneath {name}", key
    onward = units + sum(_past_the_ports(hardware, name, n, group) for n, group in networks)
    if onward < min(ports, children):
        yield onward, f"the links at the ports of {name}", f"Hierarchy.{child}.link_bw"


def _past_the_ports(hardware: Hardware, parent: str, network: Connection, group: str) -> float:
    """What can leave the routers at which a memory's ports attach: by links, or into children."""
    total = 0.0
    for plane in planes(group, network.topology):
        graph = make_graph(network, plane)
        routers = set(port_routers(network, graph, hardware.memory(parent).ports))
        leaving = (e for e in graph.links if e.source in routers and e.target not in routers)
        total += sum(link.bytes_per_cycle for link in leaving)
        for each in networks_below(hardware, parent)[group]:
            seats = each.topology.child_routers or range(each.fanout)
            total += each.bw * sum(seat in routers for seat in seats)
    return total
