"""Tile sizes, which grow from each operation's `TileSteps` up the tree."""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

from comet_sim.analytic.comet.scope import unpriced
from comet_sim.errors import InputError
from comet_sim.plan.factors import block_of
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Collective, Entry, Node, Step, Tile
from comet_sim.spec.problem import Problem

Extents = Mapping[str, int]
# (tensor, tag)
Key = tuple[str, str]


class Shape(NamedTuple):
    """The sizes of one entry of a tile."""

    # The dimensions that its tensor has.
    dims: tuple[str, ...]
    # Its factors above 1. On a spatial tile, each is the product of those on mesh X and mesh Y.
    factors: Extents
    # The elements that one child gets in one iteration.
    elements: int
    # The extents of the whole entry: a child's tile times the factors.
    outer: Extents


class Sizes(NamedTuple):
    # The shapes of each tile's entries, by node number.
    tiles: dict[int, list[Shape]]
    # The elements that go into a collective, and that come out.
    collectives: dict[int, tuple[int, int]]
    # The dimensions that a tensor has and its `TileSteps` leave out. They are read as the
    # simulator reads them: COMET takes them as 0, and so moves the tensor for nothing.
    unstated: set[str]


def volume(extents: Extents, dims: tuple[str, ...]) -> int:
    elements = 1
    for dim in dims:
        elements *= extents.get(dim, 0)
    return elements


def instance_count(hardware: Hardware, levels: tuple[str, ...]) -> int:
    """A collective's number of parties. COMET takes the machine's fanout, not the mapping's."""
    return prod(hardware.fanouts[level][-1] for level in levels)


def measure(hardware: Hardware, problem: Problem, root: Tile) -> Sizes:
    views = {
        (name, operation.name): tensor.dims
        for operation in problem.operations.values()
        for name, tensor in operation.tensors.items()
    }
    # A collective sees a tensor as the first operation that has it does.
    dims = {name: found for (name, _), found in reversed(views.items())}
    sizes = Sizes({}, {}, set())
    current: dict[Key, Extents] = {}
    # By (tensor, level): what a collective there would start from.
    held: dict[tuple[str, str], Extents] = {}

    def grow(entry: Entry) -> Shape:
        key = entry.tensor, entry.tag
        inner = current.get(key, {})
        outer = dict(inner)
        factors: dict[str, int] = {}
        for string in entry.factors:
            for dim, factor in string.items():
                if factor > 1:
                    factors[dim] = factors.get(dim, 1) * factor
                    outer[dim] = outer.get(dim, 0) * factor
                elif dim not in outer:
                    outer[dim] = 0
        current[key] = held[entry.tensor, entry.target] = outer
        own = views.get(key) or dims[entry.tensor]
        return Shape(own, factors, volume(inner, own), outer)

    def visit(node: Node) -> None:
        if isinstance(node, Tile):
            for child in node.children:
                visit(child)
            sizes.tiles[node.number] = [grow(entry) for entry in node.entries]
        elif isinstance(node, Step):
            for tensor, steps in node.tile_steps.items():
                key = tensor, node.operation
                current[key] = steps
                if unstated := [dim for dim in views.get(key, ()) if dim not in steps]:
                    block = block_of(node, problem.operations[node.operation])
                    current[key] = {**steps, **{dim: block[dim] for dim in unstated}}
                    sizes.unstated.update(unstated)
        elif (node.tensor, node.level) in held:
            before = held[node.tensor, node.level]
            after = held[node.tensor, node.level] = _after(hardware, node, before)
            own = dims[node.tensor]
            sizes.collectives[node.number] = volume(before, own), volume(after, own)
            if node.wb_output:
                current[node.tensor, node.tag] = after
        else:
            raise unpriced(
                f"a {node.type} of {node.tensor}, which no earlier tile holds in {node.level}",
                node.place,
            )

    visit(root)
    return sizes


def _after(hardware: Hardware, node: Collective, before: Extents) -> Extents:
    """The extents of a tile after a collective has gathered or scattered it."""
    extent = before.get(node.dimension, 0)
    if node.type in ("gather", "allgather"):
        return {**before, node.dimension: extent * instance_count(hardware, node.source_levels)}
    if node.type != "scatter":
        return before
    destinations = instance_count(hardware, node.destination_levels)
    if destinations == 1:
        raise InputError(
            "the scatter has only one destination", node.place, "List more levels under `dest`."
        )
    return {**before, node.dimension: extent // destinations}
