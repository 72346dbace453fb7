"""Whole numbers whose products are given: the free factors of a mapping template."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from math import gcd, isqrt, prod
from typing import NamedTuple

# Puts the possible values of a name in the order in which to try them.
Order = Callable[[str, list[int]], list[int]]


class Product(NamedTuple):
    """`known` times the values of `names` is `total`; or, unless `exact`, at most that."""

    names: tuple[str, ...]
    known: int
    total: int
    exact: bool = True

    def allows(self, values: Mapping[str, int]) -> bool:
        """Whether the values, which may be only some of those needed, can still satisfy it."""
        reached = self.known * prod(values.get(name, 1) for name in self.names)
        if not self.exact:
            return reached <= self.total
        if all(name in values for name in self.names):
            return reached == self.total
        return self.total % reached == 0


def solutions(
    products: Sequence[Product], given: Mapping[str, int], order: Order = lambda _, values: values
) -> Iterator[dict[str, int]]:
    """Every way to complete `given`. Each name must be in some exact product."""
    if not all(found.allows(given) for found in products):
        return
    unsolved = [
        (missing, found)
        for found in products
        if found.exact and (missing := [name for name in found.names if name not in given])
    ]
    if not unsolved:
        yield dict(given)
        return
    missing, _ = min(unsolved, key=lambda pair: len(pair[0]))
    name = missing[0]
    room = gcd(
        *(
            found.total // (found.known * prod(given.get(other, 1) for other in found.names))
            for names, found in unsolved
            if name in names
        )
    )
    for value in [room] if len(missing) == 1 else order(name, list(divisors(room))):
        yield from solutions(products, {**given, name: value}, order)


def independent(products: Sequence[Product]) -> list[list[Product]]:
    """Splits the equations into groups that share no name, which can be solved one by one."""
    groups: list[list[Product]] = []
    for found in products:
        joined = [g for g in groups if any(set(found.names) & set(other.names) for other in g)]
        groups = [group for group in groups if group not in joined]
        groups.append([*(other for group in joined for other in group), found])
    return groups


@cache
def divisors(number: int) -> tuple[int, ...]:
    low = [divisor for divisor in range(1, isqrt(number) + 1) if number % divisor == 0]
    return tuple(sorted({*low, *(number // divisor for divisor in low)}))
