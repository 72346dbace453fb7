"""The constants that a mapping template leaves free, and the equations on them.

The ordinary mapping reader reads the template, with each free constant standing as a 1 that
carries its name. The equations are then read off the tree.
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
    """A free constant while the template is read: the number 1, with the constant's name."""

    name: str


@dataclass
class FreeVariables:
    """The free constants of a template, and the equations that their values must satisfy.

    Factors that must be equal are tied. `same` leads from each to the name or number that stands
    for them all.
    """

    products: list[Product] = field(default_factory=list)
    same: dict[str, int | str] = field(default_factory=dict)
    # The dimensions that each free loop order permutes.
    orders: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Free constants that name a dimension, each with its one sensible value.
    words: dict[str, str] = field(default_factory=dict)
    # The factors that are extents of a leaf's step.
    steps: set[int | str] = field(default_factory=set)
    # What each constraint asks of the factors.
    pinned: dict[Constraint, list[Product]] = field(default_factory=dict)

    def resolved(self, factor: int | str) -> int | str:
        """The number that a factor is tied to, or the name that stands for it."""
        found = factor.name if isinstance(factor, _FreeFactor) else factor
        while isinstance(found, str) and self.same[found] != found:
            found = self.same[found]
        return found

    def tie(self, factors: Iterable[int]) -> None:
        """Records that the factors must be equal."""
        numbers_first = sorted(map(self.resolved, factors), key=lambda f: isinstance(f, str))
        for other in numbers_first[1:]:
            if isinstance(other, str):
                self.same[other] = numbers_first[0]

    def product(self, factors: Iterable[int], total: int, *, exact: bool = True) -> Product:
        """The equation that the factors multiply to `total`, or unless `exact`, to at most it."""
        found = list(map(self.resolved, factors))
        names = tuple(sorted(f for f in found if isinstance(f, str)))
        return Product(names, prod(f for f in found if isinstance(f, int)), total, exact)


class _RecordingConstants(Constants):
    """Constants that record an undefined name as a free factor, and do not refuse it."""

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
    """Finds the constants that `mapping` uses and `defined` lacks, and the equations on them."""
    found = FreeVariables()
    nodes = list(_nodes(mapping))
    known = Constants(defined)
    stand_ins = {}
    for table in nodes:
        if name := _free_order(table, known, problem):
            stand_ins[name] = table.value.holding(" ".join(problem.sizes))
        for item in table.table("compute_attributes").items("reduction_dimensions"):
            if len(item.text()) > 1 and not match(item.text(), {*problem.sizes, *defined}):
                stand_ins[item.text()] = item.holding(next(iter(problem.sizes)))
    root = read_mapping(
        mapping, hardware, problem, _RecordingConstants({**defined, **stand_ins}, found), []
    )
    tiles = [node for node in walk(root) if isinstance(node, Tile)]
    for tile in tiles:
        if name := _free_order(nodes[tile.number], known, problem):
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
    """The nodes of a mapping in the order of their numbers: file order, bindings included."""
    table = value.table([])
    yield table
    for child in table.items("subtree"):
        yield from _nodes(child)


def _free_order(table: Table, known: Constants, problem: Problem) -> str:
    """The name of the free constant that is this node's loop order, or ""."""
    given = table.get("permutation")
    word = given.text() if given and not given.is_list else ""
    written_out = match(word, problem.sizes) or all(match(c, problem.sizes) for c in word)
    return word if word.isidentifier() and not written_out and not known.name(word) else ""


def _tie_factors(found: FreeVariables, problem: Problem, tile: Tile) -> None:
    """Ties the factors of one dimension that must be equal in a tile.

    Those of one operation's tensors must be. In a temporal tile above the leaves, so must those of
    all operations, which share its loops.
    """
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
    """Ties a leaf's free primitive to its step, and a free reduction factor to the primitive.

    A free reduction dimension has one sensible value. On a matrix unit it is the rows of the first
    operand, which stream. On a vector unit it is a dimension that the operation does not have,
    which the factor cancels.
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
    """The equations that, on the path to each leaf, a dimension's factors multiply to its size."""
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
    """The entry of a tile that gives a tensor's factors.

    An operation without entries takes those of an earlier operation, or after a collective those of
    a later one.
    """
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
    """The inequalities that keep each spatial tile within the instances of the hardware."""
    for entry in (entry for tile in tiles if not tile.temporal for entry in tile.entries):
        instances = hardware.chips if entry.target == CHIPS else hardware.fanouts[entry.child][-1]
        factors = [factor for string in entry.factors for factor in string.values()]
        yield found.product(factors, instances, exact=False)


def _pins(found: FreeVariables, tiles: list[Tile], constraint: Constraint) -> list[Product]:
    """The equations that fix the free factors at a constraint's level and dimension.

    If none is free there, a written factor must already equal the constraint's.
    """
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
