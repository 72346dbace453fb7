"""The elements that a tensor's sliding windows select."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comet_sim.spec.problem import Tensor
from comet_sim.spec.window import Window


def window_indices(window: Window, at: Mapping[str, Sequence[int]]) -> NDArray[np.int64]:
    """The index on the window's axis at each point of `at`, with an axis for each of its terms."""
    terms = (np.array(at[dim], np.int64) * step for dim, step in window.terms)
    return np.asarray(reduce(np.add.outer, terms) + window.offset)


def reach(tensor: Tensor, ranges: Mapping[str, range]) -> list[range]:
    """The range of each axis that a tile touches, padding included."""
    found = []
    for axis in tensor.axes:
        if isinstance(axis, str):
            found.append(ranges[axis])
        else:
            first = axis.offset + sum(ranges[dim].start * step for dim, step in axis.terms)
            extents = {dim: len(ranges[dim]) for dim in axis.dims}
            found.append(range(first, first + axis.span(extents)))
    return found


def unfolded(
    tensor: Tensor,
    array: NDArray[Any],
    held: Sequence[Sequence[int]],
    at: Mapping[str, Sequence[int]],
    padding: float,
) -> NDArray[Any]:
    """`array` with an axis for each of the tensor's dimensions, in place of each window's one.

    `held` has the coordinates along each axis of `array`. Any other coordinate is padding.
    """
    for number, axis in reversed(list(enumerate(tensor.axes))):
        if isinstance(axis, Window):
            wanted, there = window_indices(axis, at), np.array(held[number], np.int64)
            places = np.where(np.isin(wanted, there), np.searchsorted(there, wanted), len(there))
            widths = [(0, int(k == number)) for k in range(array.ndim)]
            array = np.pad(array, widths, constant_values=padding).take(places, number)
    return array
