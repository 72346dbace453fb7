"""Chooses the few lengths of the cache at which decoding's attention is simulated."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from comet_sim.spec.transformer import Request

# The cache grows by pages, and attention works through whole ones.
PAGE_TOKENS = 32
# A stretch of lengths is halved at most so often.
_MOST_HALVINGS = 4


class Samples(NamedTuple):
    # For each length that is simulated, for how many steps it stands. They sum to all the steps.
    steps: dict[int, float]
    # The keys that the steps really see, summed over all of them.
    keys: int


def in_pages(keys: int) -> int:
    return -(-keys // PAGE_TOKENS) * PAGE_TOKENS


def sample_lengths(
    request: Request, window: int, cycles: Callable[[int], float], tolerance_cycles: float
) -> Samples:
    """Lengths between which a straight line gives `cycles` of every step, within the tolerance.

    A stretch is halved until its ends differ by less than the tolerance, or until its middle lies
    that near the line. A tolerance of 0 takes every length.
    """
    keys = np.arange(request.prompt + 1, request.positions + 1)
    keys = np.minimum(keys, window) if window else keys
    lengths, steps = np.unique(-(-keys // PAGE_TOKENS) * PAGE_TOKENS, return_counts=True)

    def between(low: int, high: int, halvings: int) -> list[int]:
        middle = in_pages((low + high) // 2)
        if middle == high or not halvings or abs(cycles(high) - cycles(low)) < tolerance_cycles:
            return []
        line = np.interp(middle, (low, high), (cycles(low), cycles(high)))
        if abs(cycles(middle) - line) < tolerance_cycles:
            return [middle]
        return [*between(low, middle, halvings - 1), middle, *between(middle, high, halvings - 1)]

    chosen = lengths.tolist()
    if tolerance_cycles and chosen[2:]:
        chosen = [chosen[0], *between(chosen[0], chosen[-1], _MOST_HALVINGS), chosen[-1]]
    weights = {
        length: float(steps @ np.interp(lengths, chosen, np.equal(chosen, length)))
        for length in chosen
    }
    return Samples(weights, int(keys.sum()))
