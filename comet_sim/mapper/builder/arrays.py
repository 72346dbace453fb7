"""Arithmetic on arrays of whole numbers that have an element for each tiling."""

from collections.abc import Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def fingerprints(table: Array) -> Array:
    """A number for each column of whole numbers, which tells unequal columns apart."""
    return np.asarray(_weights(len(table)) @ table.astype(np.int64, copy=False).view(np.uint64))


@cache
def _weights(count: int) -> Array:
    return np.cumprod(np.full(count, 0x9E3779B97F4A7C15, np.uint64))


def ceil_div(size: Array | int, part: Array | int) -> Array:
    """Through floats, which are exact below 2**53 and several times quicker to divide."""
    quotient: Array = np.ceil(size / part).astype(np.int64)
    return quotient


def most(*figures: Any) -> Any:
    """The largest of some arrays and numbers, element by element."""
    return reduce(np.maximum, figures)


def cut(extents: Sequence[Array], pieces: Array) -> list[Array]:
    """A factor for each extent, of `pieces` or fewer in all.

    The first extents are cut evenly as far as they can be, and the largest share takes the rest.
    """
    if len(extents) < 2:
        return [np.minimum(extent, pieces) for extent in extents]
    factors = []
    for extent in extents:
        factors.append(np.gcd(extent, pieces))
        pieces = pieces // factors[-1]
    largest = np.argmax([e // f for e, f in zip(extents, factors, strict=True)], axis=0)
    return [
        np.minimum(extent, factor * np.where(largest == index, pieces, 1))
        for index, (extent, factor) in enumerate(zip(extents, factors, strict=True))
    ]


def pack(extents: Sequence[Array], room: Array | int) -> list[Array]:
    """A block of `room` elements or fewer that cuts each extent about evenly.

    The last extents are taken whole as far as they fit.
    """
    block: list[Array] = []
    for extent in reversed(extents):
        room = np.maximum(room // block[0], 1) if block else room
        block.insert(0, ceil_div(extent, np.ceil(extent / room)))
    return block
