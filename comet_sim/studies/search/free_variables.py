"""What a mapping template leaves open, and the conditions on it.

The ordinary reader reads the template, with each open constant standing as a 1 that knows its
name. The conditions are then read off the tree.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from math import prod

from comet_sim.errors import InputError
from comet_sim.formats.constants import Constants
from comet_sim.formats.constraints import CORE, Constraint
from comet_sim.formats.mapping.tree import read_mapping
from comet_sim.formats.values import Table, Value, match
from comet_sim.spec.hardware import CHIPS, Hardware
from comet_sim.spec.mapping import MATRIX_TYPES, Collective, Entry, Step, Tile, walk
from comet_sim.spec.problem import Operation, Problem
from comet_sim.studies.search.equations import Product


class _FreeFactor(int):
    name: str


@dataclass
class FreeVariables:
    """Factors that must be equal go by one name, which `same` gives for each of them."""

    products: list[Product] = field(default_factory=list)
    same: dict[str, int | str] = field(default_factory=dict)
    # The dimensions that each open loop order permutes.
    orders: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Open words that have just one sensible value.
    words: dict[str, str] = field(default_factory=dict)
    # The factors that are extents of a leaf's step.
    steps: set[int | str] = field(default_factory=set)
    # What each constraint asks of the factors.
    pinned: dict[Constraint, list[Product]] = field(default_factory=dict)

    def resolved(self, factor: int | str) -> int | str:
        found = factor.name if isinstance(factor, _FreeFactor) else factor
        while isinstance(found, str) and self.same[found] != found:
            found = self.same[found]
        return found

    def tie(self, factors: Iterable[int]) -> None:
        numbers_first = sorted(map(self.resolved, factors), key=lambda f: isinstance(f, str))
        for other in numbers_first[1:]:
            if isinstance(other, str):
                self.same[other] = numbers_first[0]

    def product(self, factors: Iterable[int], total: int, *, exact: bool = True) -> Product:
        found = list(map(self.resolved, factors))
        names = tuple(sorted(f for f in found if isinstance(f, str)))
        return Product(names, prod(f for f in found if isinstance(f, int)), total, exact)


class _RecordingConstants(Constants):
    def __init__(self, values: Mapping[str, Value], free: FreeVariables) -> None:
        super().__init__(values)
        self.free = free

    def integer(self, token: str, at: Value) -> int:
        if self.name(token) or not token.isidentifier():
            return super().integer(token, at)
        factor = _FreeFactor(1)
        factor.name = match(token, self.free.same) or token
        self.free.same.setdefault(factor.name, factor.name)
        return factor


def find_free_variables(
    mapping: Value,
    hardware: Hardware,
    problem: Problem,
    defined: Mapping[str, Value],
    constraints: Iterable[Constraint],
) -> FreeVariables:
    found = FreeVariables()
    nodes = list(_nodes(mapping))
    known = Constants(defined)
    stand_ins = {}
    for table in nodes:
        if name := _open_order(table, known, problem):
            stand_ins[name] = table.value.holding(" ".join(problem.sizes))
        for item in table.table("compute_attributes").items("reduction_dimensions"):
            if len(item.text()) > 1 and not match(item.text(), {*problem.sizes, *defined}):
                stand_ins[item.text()] = item.holding(next(iter(problem.sizes)))
    root = read_mapping(
        mapping, hardware, problem, _RecordingConstants({**defined, **stand_ins}, found), []
    )
    tiles = [node for node in walk(root) if isinstance(node, Tile)]
    for tile in tiles:
        if name := _open_order(nodes[tile.number], known, problem):
            found.orders[name] = tuple(tile.entries[0].factors[0])
        _tie_factors(found, problem, tile)
        if tile.step:
            attributes = nodes[tile.step.number].table("compute_attributes")
            names = [item.text() for item in attributes.items("reduction_dimensions")]
            _tie_step(found, problem, tile.step, [n if n in stand_ins else "" for n in names])
    products = [*_coverage(found, problem, (root,)), *_spatial_limits(found, hardware, tiles)]
    found.products = [product for product in dict.fromkeys(products) if product.names]
    solved = {name for product in found.products if product.exact for name in product.names}
    for name in found.same:
        # No size depends on it, so more than 1 could only repeat work.
        if found.resolved(name) == name and name not in solved:
            found.products.append(Product((name,), 1, 1))
    steps = (given for tile in tiles if tile.step for given in tile.step.tile_steps.values())
    found.steps = {found.resolved(extent) for given in steps for extent in given.values()}
    found.pinned = {each: _pins(found, tiles, each) for each in constraints}
    return found


def _nodes(value: Value) -> Iterator[Table]:
    """In file order, bindings included, as nodes are numbered."""
    table = value.table([])
    yield table
    for child in table.items("subtree"):
        yield from _nodes(child)


def _open_order(table: Table, known: Constants, problem: Problem) -> str:
    given = table.get("permutation")
    word = given.text() if given and not given.is_list else ""
    written_out = match(word, problem.sizes) or all(match(c, problem.sizes) for c in word)
    return word if word.isidentifier() and not written_out and not known.name(word) else ""


def _tie_factors(found: FreeVariables, problem: Problem, tile: Tile) -> None:
    """An operation's tensors move together, and above the leaves all share a tile's loops."""
    for axis, string in enumerate(tile.entries[0].factors):
        for dim in string:
            for name, operation in problem.operations.items():
                own = _having(operation, dim, (e for e in tile.entries if e.tag == name))
                found.tie(entry.factors[axis][dim] for entry in own)
            if tile.temporal and not tile.step:
                factors = (entry.factors[axis][dim] for entry in tile.entries)
                found.tie(factor for factor in factors if isinstance(factor, _FreeFactor))


def _having(operation: Operation, dim: str, entries: Iterable[Entry]) -> list[Entry]:
    tensors = operation.tensors
    return [e for e in entries if e.tensor in tensors and dim in tensors[e.tensor].dims]


def _tie_step(found: FreeVariables, problem: Problem, step: Step, open_dims: list[str]) -> None:
    """An open primitive is a whole step, and a reduction factor is the primitive's extent.

    An array streams the rows of its first operand. On a vector unit the factor cancels a dimension
    that the operation does not have.
    """
    operation = problem.operations[step.operation]
    stepped = [factor for steps in step.tile_steps.values() for factor in steps.values()]
    for dim, extent in step.primitive.items():
        steps = [given[dim] for given in step.tile_steps.values() if dim in given]
        if isinstance(extent, _FreeFactor) and extent.name not in map(found.resolved, stepped):
            found.tie([*steps[:1], extent])
    rows = operation.tensors[operation.inputs[0]].dims
    likely = [d for d in reversed(rows) if d not in operation.reduced_dims]
    if step.type not in MATRIX_TYPES:
        likely = [dim for dim in step.primitive if dim not in operation.dims]
    for name, dim, factor in zip(
        open_dims, step.reduction_dims, step.reduction_factors, strict=True
    ):
        dim = found.words.setdefault(name, next(iter(likely), dim)) if name else dim
        if isinstance(factor, _FreeFactor):
            found.tie([step.primitive.get(dim, 1), factor])


def _coverage(found: FreeVariables, problem: Problem, path: tuple[Tile, ...]) -> Iterator[Product]:
    """Down to each leaf, the factors of each dimension must make up its size."""
    step = path[-1].step
    if step is None:
        for child in path[-1].children:
            if isinstance(child, Tile):
                yield from _coverage(found, problem, (*path, child))
        return
    operation = problem.operations[step.operation]
    for tensor, steps in step.tile_steps.items():
        # COMET also checks the dimensions that a tensor lacks, if the root lists it.
        listed = any((e.tensor, e.tag) == (tensor, operation.name) for e in path[0].entries)
        opened = [d for d in operation.dims if isinstance(steps.get(d), _FreeFactor)]
        for dim in dict.fromkeys([*operation.tensors[tensor].dims, *(steps if listed else opened)]):
            factors = [steps.get(dim, step.primitive.get(dim, 1))]
            for tile in path:
                entry = _entry_for(tile, problem, operation, tensor, dim)
                factors += [string.get(dim, 1) for string in entry.factors] if entry else []
            yield found.product(factors, problem.sizes[dim])


def _entry_for(
    tile: Tile, problem: Problem, operation: Operation, tensor: str, dim: str
) -> Entry | None:
    """An operation with no entry follows an earlier one, or after a collective a later one."""
    own = [entry for entry in tile.entries if entry.tag == operation.name]
    if own or dim not in operation.dims:
        exact = [entry for entry in own if entry.tensor == tensor]
        return next(iter(exact + _having(operation, dim, own) + own), None)
    nodes = [node for node in walk(tile) if not isinstance(node, Tile)]
    at = next(
        i for i, n in enumerate(nodes) if isinstance(n, Step) and n.operation == operation.name
    )
    for others in (nodes[at::-1], nodes[at:]):
        for node in others:
            if isinstance(node, Collective):
                if not tile.temporal and node.type.endswith(("gather", "scatter")):
                    break
            elif entries := [entry for entry in tile.entries if entry.tag == node.operation]:
                return next(
                    iter(_having(problem.operations[node.operation], dim, entries) + entries)
                )
    return None


def _spatial_limits(
    found: FreeVariables, hardware: Hardware, tiles: list[Tile]
) -> Iterator[Product]:
    for entry in (entry for tile in tiles if not tile.temporal for entry in tile.entries):
        instances = hardware.chips if entry.target == CHIPS else hardware.fanouts[entry.child][-1]
        factors = [factor for string in entry.factors for factor in string.values()]
        yield found.product(factors, instances, exact=False)


def _pins(found: FreeVariables, tiles: list[Tile], constraint: Constraint) -> list[Product]:
    """It fixes the open factors in its place. Without any, some written one has to agree."""
    if constraint.target == CORE:
        chosen = [tile for tile in tiles if tile.step and tile.step.type in MATRIX_TYPES]
    else:
        chosen = [tile for tile in tiles if tile.entries[0].target == constraint.target]
    chosen = [tile for tile in chosen if tile.temporal == (constraint.type == "temporal")]
    factors = [
        entry.factors[constraint.axis].get(constraint.dim, 1)
        for tile in chosen
        for entry in tile.entries
        if constraint.axis < len(entry.factors)
    ]
    opened = [factor for factor in factors if isinstance(factor, _FreeFactor)]
    if not opened and constraint.factor not in (factors or [1]):
        cause = f"the constraint {constraint} cannot be met: the mapping has no open factor there"
        raise InputError(cause, constraint.place, "Drop it, or put a constant in the mapping.")
    return [found.product([factor], constraint.factor) for factor in opened]
