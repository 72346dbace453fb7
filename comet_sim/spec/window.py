"""A tensor axis that is indexed by a sum of dimensions, as the image of a convolution is."""

from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

# The most indices that a window may range over. Counting its elements takes a bit for each.
MAX_SPAN = 2**24


class Window(NamedTuple):
    """An axis of `size` elements whose index is `offset` plus the sum of dimension x step.

    An index outside the axis is padding, which is neither stored nor moved.
    """

    # (dimension, step), such as (("P", stride), ("R", dilation)).
    terms: tuple[tuple[str, int], ...]
    offset: int
    size: int

    def __str__(self) -> str:
        terms = [dim if step == 1 else f"{dim}*{step}" for dim, step in self.terms]
        shift = f" {'-' if self.offset < 0 else '+'} {abs(self.offset)}" if self.offset else ""
        return " + ".join(terms) + shift

    @property
    def dims(self) -> tuple[str, ...]:
        return tuple(dim for dim, _ in self.terms)

    def span(self, extents: Mapping[str, int]) -> int:
        """The distance from the first index of a tile to its last, both included."""
        return 1 + sum((extents[dim] - 1) * step for dim, step in self.terms)

    def elements(self, extents: Mapping[str, int]) -> int:
        """The room that one tile needs: the distinct elements that it touches, halo included."""
        pattern = _pattern(tuple((extents[dim], step) for dim, step in self.terms))
        return min(pattern.bit_count(), self.size)

    def density(self, extents: Mapping[str, int], sizes: Mapping[str, int]) -> Fraction:
        """The elements fetched for each point of its dimensions, if they are cut into such tiles.

        Without reuse this is 1. It is the mean over all tiles, of which those at an edge are partly
        padding.
        """
        return _density(self, tuple((extents[dim], sizes[dim]) for dim in self.dims))


@lru_cache(maxsize=4096)
def _pattern(terms: tuple[tuple[int, int], ...]) -> int:
    """A bit for each index that a tile touches, from its first. `terms` are (extent, step)."""
    bits = 1
    for extent, step in terms:
        covered = 1
        while covered < extent:
            more = min(covered, extent - covered)
            bits |= bits << more * step
            covered += more
    return bits


@lru_cache(maxsize=4096)
def _density(window: Window, cuts: tuple[tuple[int, int], ...]) -> Fraction:
    """`cuts` has, for each term, the extent of a tile and the size of the dimension."""
    steps = [step for _, step in window.terms]
    tiles = [
        [(start, min(extent, size - start)) for start in range(0, size, extent)]
        for extent, size in cuts
    ]
    fetched = 0
    for tile in product(*tiles):
        pairs = list(zip(tile, steps, strict=True))
        first = window.offset + sum(start * step for (start, _), step in pairs)
        bits = _pattern(tuple((extent, step) for (_, extent), step in pairs))
        before, within = max(-first, 0), max(window.size - first, 0)
        fetched += (bits >> before).bit_count() - (bits >> within).bit_count()
    return Fraction(fetched, prod(size for _, size in cuts))
