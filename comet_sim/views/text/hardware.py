"""Hardware as it will be simulated, as data and as text.

Rates are read from the machine that the simulator uses, not from the file.
"""

from collections.abc import Iterator
from math import prod
from typing import Any

from comet_sim.machine.build import build_machine
from comet_sim.machine.layout import bisection_bytes_per_cycle, chip_links
from comet_sim.machine.model import Machine, Network
from comet_sim.machine.ports import port_limits
from comet_sim.spec.hardware import Hardware
from comet_sim.views import readable
from comet_sim.views.text.layout import section

Json = dict[str, Any]


def hardware_figures(hardware: Hardware) -> Json:
    """The JSON of `show` for hardware. Counts and totals cover all the chips together."""
    levels = hardware.levels.values()
    units = {level.name: _unit(hardware, level.name) for level in levels if level.is_compute}
    memories = {
        level.name: _memory(hardware, level.name) for level in levels if not level.is_compute
    }
    peak = sum(unit["instances"] * unit["macs_per_cycle"] for unit in units.values())
    on_chip = [memory for name, memory in memories.items() if name != hardware.root]
    # Cores are counted as the instances of the most numerous memory that feeds a compute unit.
    feeding = [parent for parent, child in hardware.connections if child in units] or memories
    return {
        "name": hardware.name,
        "frequency_ghz": hardware.frequency_ghz,
        "chips": hardware.chips,
        "cores_per_chip": max(map(hardware.instances, feeding)) // hardware.chips,
        "chip_links": chip_links(hardware),
        "peak_macs_per_cycle": peak,
        "sram_bytes": sum(each["instances"] * each["capacity_bytes"] for each in on_chip),
        "units": units,
        "memories": memories,
        "networks": dict(_networks(build_machine(hardware))),
    }


def _unit(hardware: Hardware, level: str) -> Json:
    unit = hardware.unit(level)
    return {
        "model": unit.model,
        "shape": unit.description(),
        "instances": hardware.instances(level),
        "macs_per_cycle": unit.peak_macs_per_cycle(),
    }


def _memory(hardware: Hardware, level: str) -> Json:
    memory = hardware.memory(level)
    limits = port_limits(hardware, level)
    return {
        "instances": hardware.instances(level),
        "capacity_bytes": hardware.root_bytes if level == hardware.root else memory.capacity_bytes,
        "half_duplex": memory.half_duplex,
        "access_latency_cycles": memory.access_latency,
        "port_bytes_per_cycle": {
            limit.name: limit.bytes_per_cycle
            for limit in limits
            if all(access.side != "issue" for access in limit.accesses)
        },
    }


def _networks(machine: Machine) -> Iterator[tuple[str, Json]]:
    groups: dict[str, list[Network]] = {}
    for network in machine.networks:
        groups.setdefault(network.group, []).append(network)
    for name, (first, *others) in groups.items():
        graph = first.graph
        if rates := [link.bytes_per_cycle for link in graph.links]:
            figures = {
                "topology": graph.kind,
                "shape": list(graph.extents if graph.layers > 1 else graph.shape),
                "instances": 1 + len(others),
                "links": len(rates),
                "link_bytes_per_cycle": max(rates),
                "slowest_link_bytes_per_cycle": min(rates),
                "hop_latency_cycles": max(link.latency_cycles for link in graph.links),
                "bisection_bytes_per_cycle": bisection_bytes_per_cycle(graph),
                "multicast": first.multicasts,
                "reduction": first.connection.reduction_support,
            }
            yield name, figures


def hardware_text(found: Json) -> str:
    """The result of `hardware_figures` as a headline and three tables."""
    chips, peak, clock = found["chips"], found["peak_macs_per_cycle"], found["frequency_ghz"]
    size = f"{found['cores_per_chip']:,} cores"
    if chips > 1:
        size = f"{chips:,} chips of {size}, {found['chip_links']:,} links between chips"
    lines = [readable.plain(f"{found['name']}: {size}, {clock:g} GHz")]
    if peak:
        lines += [
            f"Peak    {peak:,.0f} MACs a cycle, {readable.count(peak * clock * 1e9)}MAC/s",
            f"SRAM    {readable.size(found['sram_bytes'])} in all",
        ]
    units = [
        (name, f"{u['instances']:,}", f"{u['macs_per_cycle']:,.6g}", f"{u['model']} {u['shape']}")
        for name, u in found["units"].items()
    ]
    lines += section(("Unit", "count", "MACs/cycle", ""), units, left=(0, 3))
    memories = [row for item in found["memories"].items() for row in _memory_rows(*item)]
    lines += section(("Memory", "count", "size", "port", "B/cycle"), memories, left=(0, 3))
    networks = [_network_row(*item) for item in found["networks"].items()]
    header = ("Network", "count", "topology", "link B/cycle", "hop cycles", "bisection B/cycle", "")
    return "\n".join(lines + section(header, networks, left=(0, 2, 6)))


def _memory_rows(name: str, memory: Json) -> Iterator[tuple[str, ...]]:
    """A row for each port. `read to X` and `write from X` share one if their rates are equal."""
    ways: dict[tuple[str, float], dict[str, int]] = {}
    for port, rate in memory["port_bytes_per_cycle"].items():
        port = port.rpartition(" port ")[0] or port
        verb = next((v for v in ("read to ", "write from ") if port.startswith(v)), "")
        verbs = ways.setdefault((port.removeprefix(verb), rate), {})
        verbs[verb] = verbs.get(verb, 0) + 1
    capacity = memory["capacity_bytes"]
    lead = (name, f"{memory['instances']:,}", readable.size(capacity) if capacity else "-")
    for (way, rate), verbs in ways.items():
        verb, count = next(iter(verbs.items()))
        label = f"to and from {way}" if len(verbs) > 1 else verb + way if verb else f"all: {way}"
        yield (*lead, label, (f"{count} x " if count > 1 else "") + f"{rate:,.5g}")
        lead = ("", "", "")


def _network_row(name: str, network: Json) -> tuple[str, ...]:
    shape = network["shape"]
    nodes = "x".join(map(str, shape)) if network["topology"] in ("mesh", "torus") else prod(shape)
    rates = (network["slowest_link_bytes_per_cycle"], network["link_bytes_per_cycle"])
    return (
        name,
        f"{network['instances']:,}",
        f"{network['topology']}, {nodes}",
        " to ".join(dict.fromkeys(f"{rate:,.5g}" for rate in rates)),
        f"{network['hop_latency_cycles']:g}",
        f"{network['bisection_bytes_per_cycle']:,.6g}",
        ", ".join(ability for ability in ("multicast", "reduction") if network[ability]),
    )
