"""Small machines for the tests, made without a reader."""

from comet_sim.machine.build import build_machine
from comet_sim.machine.routing import route
from comet_sim.machine.units.vector import VectorUnit
from comet_sim.spec.hardware import Connection, Hardware, Level, MemoryType

SIDES = [f"{side}_{way}_bw" for side in ("child", "parent", "link") for way in ("read", "write")]


def memory(bw=1000, **figures):
    return MemoryType("memory", **{**dict.fromkeys(SIDES, bw), **figures})


def hardware(*connections, **memories):
    """A level named "unit" computes; any other is a memory of 1000 B a cycle unless given."""
    root = connections[0].parent
    levels = {root: Level(root, memories.get(root, memory()))}
    for c in connections:
        kind = VectorUnit() if c.child == "unit" else memories.get(c.child, memory())
        levels.setdefault(c.child, Level(c.child, kind, c.parent))
    return Hardware("test", levels, {(c.parent, c.child): c for c in connections})


def mesh(x, y, parent="DRAM", child="GB", bw=64, **figures):
    return Connection(parent, child, bw, x, y, **figures)


def machine(*connections, **memories):
    return build_machine(hardware(*connections, **memories))


def named_route(built, sources, targets, **options):
    """The route between memories given by name, separated by spaces."""
    index = {found.name: i for i, found in enumerate(built.memories)}
    ends = (tuple(index[name] for name in names.split()) for names in (sources, targets))
    return route(built, *ends, **options)


def loads(built, found, kind="link"):
    used = ((built.resources[resource], load) for resource, load in found.loads)
    return {resource.name: load for resource, load in used if resource.kind == kind}


def rate(built, *routes):
    """The rate of each of these flows when they run together, at the same pace."""
    total = {}
    for found in routes:
        for resource, load in found.loads:
            total[resource] = total.get(resource, 0) + load
    return min(built.resources[r].bytes_per_cycle / load for r, load in total.items())
