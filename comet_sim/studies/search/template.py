"""The mappings that a user's template stands for."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, permutations, product
from random import Random

import yaml

from comet_sim.errors import InputError
from comet_sim.formats.constants import Constants
from comet_sim.formats.constraints import Constraint
from comet_sim.formats.problem import read_problem
from comet_sim.formats.settings import is_figure
from comet_sim.formats.values import Value
from comet_sim.formats.yamlfile import from_data
from comet_sim.loading.loader import Loader
from comet_sim.mapper.search.trials import Point, at_most
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job
from comet_sim.studies.search.equations import Product, divisors, independent, solutions
from comet_sim.studies.search.free_variables import FreeVariables, find_free_variables

# A value for each free factor that is not tied to another, and for each loop order.
Values = tuple[tuple[str, int | str], ...]

_STARTS = 96


@dataclass(frozen=True)
class TemplateSpace:
    """The `SearchSpace` whose points are values for a template's free constants."""

    hardware: Hardware
    loader: Loader
    free: FreeVariables
    groups: Sequence[Sequence[Product]]
    # The values that the constants had, if they all had one.
    given: Mapping[str, int | str]
    trusted: bool = False

    def starts(self, random: Random) -> list[Point]:
        """The user's own values, and random ones biased to large tiles and many instances."""
        spatial = {n for group in self.groups for p in group if not p.exact for n in p.names}

        def drawn(name: str, values: list[int]) -> list[int]:
            lean = 2 if name in spatial else 0.5 if name in self.free.steps else -0.5
            return sorted(values, key=lambda value: random.expovariate(value**lean))

        found: list[Point] = []
        for _ in range(_STARTS):
            values: dict[str, int | str] = {}
            for group in self.groups:
                values.update(next(solutions(group, {}, drawn)))
            for name, dims in self.free.orders.items():
                values[name] = _order(random.sample(dims, len(dims)))
            found.append(_point(values))
        own = {name: self.given[name] for name in values if name in self.given}
        factors = {name: value for name, value in own.items() if isinstance(value, int)}
        allowed = all(each.allows(factors) for group in self.groups for each in group)
        return [_point(own), *found] if own.keys() == values.keys() and allowed else found

    def listed(self, most: int) -> list[Point] | None:
        return at_most(self._points(), most)

    def _points(self) -> Iterator[Point]:
        orders = self.free.orders
        every_order = [list(map(_order, permutations(dims))) for dims in orders.values()]
        for factors in _combined(self.groups):
            for chosen in product(*every_order):
                yield _point({**factors, **dict(zip(orders, chosen, strict=True))})

    def neighbours(self, point: Point) -> list[Point]:
        """The points with another loop order, or a prime moved from one factor to another.

        After such a move, the other factors change as little as the equations allow.
        """
        now = _values(point)
        found: list[Mapping[str, int | str]] = []
        for name, dims in self.free.orders.items():
            found += [{name: _order(order)} for order in islice(permutations(dims), 24)]
        factors = {name: value for name, value in now.items() if isinstance(value, int)}
        for group in self.groups:
            pairs = (pair for each in group if each.exact for pair in permutations(each.names, 2))
            for giver, taker in dict.fromkeys(pairs):
                for prime in (d for d in divisors(factors[giver]) if len(divisors(d)) == 2):
                    moved = {giver: factors[giver] // prime, taker: factors[taker] * prime}
                    found += islice(solutions(group, moved, partial(_nearest, factors)), 1)
        return [p for p in dict.fromkeys(_point({**now, **new}) for new in found) if p != point]

    def guess_cycles(self, point: Point) -> float:
        return 0

    def constants(self, point: Point) -> dict[str, int | str]:
        """A value for every free constant, including those tied to another."""
        values = _values(point)
        for name in self.free.same:
            found = self.free.resolved(name)
            values[name] = values[found] if isinstance(found, str) else found
        return dict(sorted({**values, **self.free.words}.items()))

    def job(self, point: Point) -> Job:
        return self.loader.changed(constants=self.constants(point)).job()

    def text(self, point: Point) -> str:
        kept = {k: v for k, v in self.loader.constants.items() if not is_figure(k)}
        document = {"format": 1, "const": kept | self.constants(point)}
        sections = {key: self.loader.section(key) for key in ("problem", "mapping")}
        document |= {key: _plain(value) for key, value in sections.items() if value}
        return yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=200)

    def summary(self, point: Point) -> str:
        return " ".join(f"{name}={value}" for name, value in _values(point).items() if value != 1)


def template_space(loader: Loader, constraints: Sequence[Constraint]) -> TemplateSpace:
    """The space of the inputs' mapping.

    Its free constants are the undefined ones. If all are defined, they are all those that the
    problem does not use.
    """
    hardware, mapping, constants = loader.hardware(), loader.section("mapping"), loader.constants
    written_problem = loader.section("problem")
    assert mapping is not None
    assert written_problem is not None
    defined = Constants(dict(from_data(constants, "const").entries()))
    problem = read_problem(written_problem, defined, [])
    values, given = defined.values, {}
    undefined = find_free_variables(mapping, hardware, problem, values, ())
    if not undefined.same and not undefined.orders:
        values, given = {name: values[name] for name in defined.used}, dict(constants)
    free = find_free_variables(mapping, hardware, problem, values, constraints)
    if not free.same and not free.orders:
        cause = "this mapping has no constants for a search to fill in"
        remedy = "Write names in place of factors, or leave it out to search the built mappings."
        raise InputError(cause, mapping.place, remedy)
    if stuck := _unsolved(free.products):
        names = ", ".join(dict.fromkeys(name for each in stuck for name in each.names))
        cause = f"no values of {names} cover the problem on the instances that the hardware has"
        raise InputError(
            cause, mapping.place, "Check the template's other factors on that dimension."
        )
    products = list(free.products)
    for constraint, pins in free.pinned.items():
        products += pins
        if _unsolved(products):
            size = problem.sizes[constraint.dim]
            raise InputError(
                f"no mapping satisfies the constraint {constraint}, given those before it",
                constraint.place,
                f"The factors of {constraint.dim} must multiply to {size}, and spatial ones cannot "
                "exceed the instances. Change or drop it.",
            )
    return TemplateSpace(hardware, loader, free, independent(products), given)


def _plain(value: Value) -> object:
    if value.is_map:
        return {key: _plain(item) for key, item in value.entries()}
    if value.is_list:
        return [_plain(item) for item in value.items()]
    if value.content is None:
        return None
    return {"true": True, "false": False}.get(value.text().lower(), value.scalar())


def _unsolved(products: Sequence[Product]) -> Sequence[Product]:
    """An independent group of the equations that has no solution, or () if all have one."""
    return next((g for g in independent(products) if next(solutions(g, {}), None) is None), ())


def _combined(groups: Sequence[Sequence[Product]]) -> Iterator[dict[str, int]]:
    if not groups:
        yield {}
        return
    for first in solutions(groups[0], {}):
        yield from (first | rest for rest in _combined(groups[1:]))


def _nearest(now: Mapping[str, int], name: str, values: list[int]) -> list[int]:
    return sorted(values, key=lambda value: abs(math.log(value / now[name])))


def _order(dims: Sequence[str]) -> str:
    return ("" if all(len(dim) == 1 for dim in dims) else " ").join(dims)


def _point(values: Mapping[str, int | str]) -> Values:
    return tuple(sorted(values.items()))


def _values(point: Point) -> dict[str, int | str]:
    assert isinstance(point, tuple)
    return dict(point)
