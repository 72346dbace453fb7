"""How a scenario names memories: `3`, `GB[3]`, `GB[0-7]`, `GB`, or a name from its network."""

import re

from comet_sim.formats.network import MEMORY, NODE
from comet_sim.formats.values import Value, brief, match, suggest
from comet_sim.spec.hardware import CHIPS, Hardware
from comet_sim.spec.scenario import Node

_NODES = re.compile(r"(?:(.*?)\s*\[)?\s*(\d{1,9})(?:\s*(?:-|\.\.)\s*(\d{1,9}))?\s*(?(1)\])")


def memory_levels(hardware: Hardware) -> list[str]:
    return [name for name, level in hardware.levels.items() if not level.is_compute]


def usual_level(hardware: Hardware) -> str:
    """The level that bare node numbers refer to: the chips, else the clusters, else the cores."""
    levels = [name for name in memory_levels(hardware) if hardware.instances(name) > 1]

    def rank(name: str) -> tuple[int, bool]:
        link = hardware.uplink(name)
        return hardware.depth(name), not (link and link.link_transfers)

    return min(levels, key=rank, default=memory_levels(hardware)[-1])


class Nodes:
    """Resolves a scenario's names for nodes into instances of memory levels."""

    def __init__(self, hardware: Hardware, level: Value | None = None) -> None:
        """Bare numbers count the instances of `level`."""
        self.hardware = hardware
        self.levels = {name: name for name in memory_levels(hardware)} | {CHIPS: hardware.root}
        self.level = usual_level(hardware)
        if level is not None:
            self.level = self.levels[level.choice(self.levels, "memory level")]
        network = hardware.connections.get((MEMORY, NODE))
        names = network.topology.names[: network.fanout] if network else ()
        self.names = {name: number for number, name in enumerate(names) if name != str(number)}

    def all(self, level: str = "") -> tuple[Node, ...]:
        level = level or self.level
        return tuple(Node(level, number) for number in range(self.hardware.instances(level)))

    def one(self, value: Value) -> Node:
        found = self._named(value)
        if len(found) != 1:
            cause = f"{value.name} must be one node, but {brief(value.text())} is {len(found)}"
            raise value.error(cause, f"Name one, such as {found[0].level}[0].")
        return found[0]

    def several(self, value: Value) -> tuple[Node, ...]:
        found: dict[Node, None] = {}
        items = value.items()
        if isinstance(value.content, str) and not match(value.text(), self.names):
            items = tuple(map(value.holding, value.text().split(",")))
        for item in items:
            for node in self._named(item):
                if node in found:
                    raise item.error(f"{value.name} lists {node} twice", "List each node once.")
                found[node] = None
        if not found:
            raise value.error(f"{value.name} is empty", "List at least one node.")
        return tuple(found)

    def _named(self, value: Value) -> tuple[Node, ...]:
        text = value.text()
        if name := match(text, self.names):
            return (Node(NODE, self.names[name]),)
        if level := match(text, self.levels):
            return self.all(self.levels[level])
        if text.casefold() == "all":
            return self.all()
        parts = _NODES.fullmatch(text) if len(text) < 200 else None
        level = parts and (match(parts[1], self.levels) if parts[1] else self.level)
        if not parts or not level:
            numbers = f"Numbers run from 0 to {self.hardware.instances(self.level) - 1}."
            known = suggest(text, [*self.names, *memory_levels(self.hardware)])
            raise value.error(f"unknown node {brief(text)}", f"{known} {numbers}")
        level, first, last = self.levels[level], int(parts[2]), int(parts[3] or parts[2])
        count = self.hardware.instances(level)
        if not first <= last < count:
            remedy = f"{self.hardware.name} has {level}[0] to {level}[{count - 1}]."
            raise value.error(f"unknown node {brief(text)}", remedy)
        return tuple(Node(level, number) for number in range(first, last + 1))
