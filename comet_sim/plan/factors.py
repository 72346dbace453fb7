"""Each operation's factors at a tile, from entries that are given tensor by tensor."""

from collections.abc import Iterable
from math import prod
from operator import methodcaller

from comet_sim.errors import InputError
from comet_sim.plan.model import Extents, TileNode
from comet_sim.plan.tree import operations_under
from comet_sim.spec.hardware import CHIPS, Hardware
from comet_sim.spec.mapping import Collective, Entry, Step, Tile, walk
from comet_sim.spec.problem import Operation, Problem

# One map for each factor string of the tile. Factors of 1 are left out.
Factors = tuple[dict[str, int], ...]


def factors_at(
    hardware: Hardware, problem: Problem, tile_node: TileNode, collectives: list[Collective]
) -> dict[str, Factors]:
    """The factors of every operation under a tile, by the operation's name.

    An operation that has no entry in the tile takes the factors of its producer. If a collective
    has moved its input to other instances, it takes those of its consumer instead.
    """
    tile = tile_node.tile
    under = [problem.operations[name] for name in operations_under(tile)]
    listed = {
        operation.name: _listed(tile, operation, entries)
        for operation in under
        if (entries := [entry for entry in tile.entries if entry.tag == operation.name])
    }
    found: dict[str, Factors] = {}
    for index, operation in enumerate(under):
        if operation.name in listed:
            found[operation.name] = listed[operation.name]
            continue
        producers = [other for other in under[:index] if other.output in operation.inputs]
        producer = max(producers, key=lambda p: len(p.tensors[p.output].dims), default=None)
        consumer = _listed_consumer(operation, under[index + 1 :], listed)
        move = producer and _move(hardware, tile_node, producer.output, collectives)
        if producer and not move:
            found[operation.name] = _followed(found[producer.name], operation, tile_node)
        elif consumer:
            found[operation.name] = listed[consumer]
        elif producer and move:
            kept = set(operation.dims) - {move.dimension}
            found[operation.name] = _only(found[producer.name], kept)
        else:
            found[operation.name] = tuple(_above_one(f) for f in tile.entries[0].factors)
    return found


def combined(factors: Factors) -> dict[str, int]:
    """The total factor on each dimension: `({M: 2}, {M: 4, N: 2})` gives `{M: 8, N: 2}`."""
    dims = dict.fromkeys(dim for string in factors for dim in string)
    return {dim: prod(string.get(dim, 1) for string in factors) for dim in dims}


def block_of(step: Step, operation: Operation) -> dict[str, int]:
    """The extents of one iteration of a leaf, from the `TileSteps` of its tensors."""
    block = {}
    for dim in operation.dims:
        values = {
            name: steps[dim]
            for name, steps in step.tile_steps.items()
            if dim in steps and name in operation.tensors and dim in operation.tensors[name].dims
        }
        if len(set(values.values())) > 1:
            raise InputError(
                f"the TileSteps of {operation.name} disagree on {dim}: {_listing(values.items())}",
                step.place,
                f"Tensors that have {dim} must step through it together.",
            )
        block[dim] = next(iter(values.values()), step.primitive.get(dim, 1))
    return block


def span(hardware: Hardware, collective: Collective) -> tuple[int, ...]:
    """The level depths across which a collective's participants lie."""
    own = hardware.depth(collective.level)
    levels = (*collective.source_levels, *collective.destination_levels)
    level_depths = {0 if level == CHIPS else hardware.depth(level) for level in levels}
    return tuple(sorted(level_depth for level_depth in level_depths if level_depth <= own)) or (
        own,
    )


def collectives_of(tile: Tile) -> list[Collective]:
    return [node for node in walk(tile) if isinstance(node, Collective)]


def _listed(tile: Tile, operation: Operation, entries: list[Entry]) -> Factors:
    """The factors of an operation that has entries in the tile. Its tensors must agree."""
    strings: Factors = tuple({} for _ in entries[0].factors)
    for dim in dict.fromkeys(d for entry in entries for string in entry.factors for d in string):
        relevant = [e for e in entries if dim in _dims(operation, e.tensor)]
        if len({entry.factor(dim) for entry in relevant}) > 1:
            values = _listing((entry.tensor, entry.factor(dim)) for entry in relevant)
            raise InputError(
                f"the factors of {operation.name} disagree on {dim}: {values}",
                tile.place,
                f"Tensors of one operation that have {dim} need the same factor on it.",
            )
        chosen = max(relevant or entries, key=methodcaller("factor", dim))
        for string, given in zip(strings, chosen.factors, strict=True):
            if given.get(dim, 1) > 1:
                string[dim] = given[dim]
    return strings


def _dims(operation: Operation, tensor: str) -> tuple[str, ...]:
    return operation.tensors[tensor].dims if tensor in operation.tensors else ()


def _listing(values: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{name} has {value}" for name, value in values)


def _above_one(factors: Extents) -> dict[str, int]:
    return {dim: factor for dim, factor in factors.items() if factor > 1}


def _only(factors: Factors, dims: set[str]) -> Factors:
    return tuple({d: f for d, f in string.items() if d in dims} for string in factors)


def _followed(factors: Factors, operation: Operation, tile_node: TileNode) -> Factors:
    """The factors that an operation inherits from its producer.

    It takes all the spatial factors, since it runs wherever its input was made, but only the
    temporal factors on its own dimensions.
    """
    return factors if tile_node.level_depth >= 0 else _only(factors, set(operation.dims))


def _listed_consumer(
    operation: Operation, later: list[Operation], listed: dict[str, Factors]
) -> str | None:
    """The first operation downstream of `operation` that has entries in the tile."""
    reached = {operation.output}
    for other in later:
        if reached.intersection(other.inputs):
            if other.name in listed:
                return other.name
            reached.add(other.output)
    return None


def _move(
    hardware: Hardware, tile_node: TileNode, tensor: str, collectives: list[Collective]
) -> Collective | None:
    """The collective, if any, that changes which children of this tile hold `tensor`."""
    across = [
        c for c in collectives if c.tensor == tensor and tile_node.level_depth in span(hardware, c)
    ]
    kinds = [collective.type for collective in across]
    if kinds in ([], ["allreduce"], ["reduction", "broadcast"], ["alltoall"]):
        return None
    return across[-1]
