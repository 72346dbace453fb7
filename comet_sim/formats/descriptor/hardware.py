"""Hardware from a descriptor: a shipped model, resized to its chips, grid and memories."""

from collections.abc import Iterable
from math import gcd
from typing import Any

from comet_sim.errors import located
from comet_sim.formats.descriptor.system import Chip, System
from comet_sim.formats.shipped import shipped
from comet_sim.formats.values import Value
from comet_sim.formats.yamlfile import from_data, read

Keys = dict[str, Any]


def hardware_keys(system: System, warnings: list[str]) -> Value:
    """The top-level keys of a hardware file. The model is a DRAM with a grid of cores under it."""
    model = read(shipped("hw_models")[system.model]).plain()
    root = model["Hierarchy"][0]
    cores = root["connects"][0]
    memories = {kind["name"]: kind["attributes"] for kind in model["MemoryTypes"]}
    chip, network = system.chip, cores["attributes"]
    _resize(memories[cores["type"]], chip.l1_bytes)
    _resize(memories[root["type"]], chip.dram_channels * chip.channel_bytes)
    if _place_cores(network, chip, model["Chips"]):
        text = f"{system.model} has no room for this grid, so its network is made larger"
        warnings.append(located(text, system.place))
    _set_channels(memories[root["type"]], network, chip.dram_channels)
    model["Chips"]["shape"] = system.chips
    if system.links:
        links = [{"src": first, "dst": second} for first, second in system.links]
        model["Chips"] |= {"topology": "links", "links": links}
    elif system.chips > 1:
        text = f"the descriptor lists no channels between its {system.chips} chips; by default "
        warnings.append(located(text + "they form a ring (see --topology)", system.place))
    return from_data(model, system.place.file)


def _resize(memory: Keys, size_bytes: int) -> None:
    """Sets a memory's capacity.

    If the word size does not divide it, words are narrowed, and their energy scaled to match.
    """
    width = int(memory["width"])
    narrowed = gcd(width, size_bytes)
    for key in memory:
        if key.endswith("_energy"):
            memory[key] = float(memory[key]) * narrowed / width
    memory |= {"width": narrowed, "depth": size_bytes // narrowed}


def _set_channels(dram: Keys, network: Keys, channels: int) -> None:
    """Sets the number of DRAM channels, each with the bandwidth of one in the shipped model."""
    ports = network["parent_routers"]
    dram |= {"ports": channels, "bw": float(dram["bw"]) * channels / len(ports)}
    network["parent_routers"] = [ports[number % len(ports)] for number in range(channels)]


def _place_cores(network: Keys, chip: Chip, ethernet: Keys) -> bool:
    """Assigns the cores to routers, and returns whether the network had to grow.

    A descriptor does not say which rows or columns are switched off, so those that the shipped
    model uses are taken first.
    """
    columns, rows = map(int, network["shape"])
    dram_columns = (x for x, _ in network["parent_routers"])
    xs = _lines(network["routers"]["x"], chip.columns, columns, dram_columns)
    ys = _lines(network["routers"]["y"], chip.rows, rows, ethernet["routers"]["y"])
    shape = [max(columns, xs[-1] + 1), max(rows, ys[-1] + 1)]
    network |= {"meshX": len(xs), "meshY": len(ys), "routers": {"x": xs, "y": ys}, "shape": shape}
    return shape != [columns, rows]


def _lines(usual: Iterable[str], wanted: int, size: int, taken: Iterable[str]) -> list[int]:
    """The coordinates of `wanted` rows or columns of cores.

    The model's own come first, then its unused ones from the far end, then new ones past its edge.
    """
    lines = [int(line) for line in usual]
    spare = set(range(size)) - {*lines, *map(int, taken)}
    return sorted([*lines, *sorted(spare, reverse=True), *range(size, size + wanted)][:wanted])
