"""Simulated time: integer ticks, much finer than a cycle."""

import math

TICKS_PER_CYCLE = 10_000


def ticks(cycles: float) -> int:
    """The ticks that `cycles` take. Rounding up keeps every rate within its capacity."""
    return math.ceil(cycles * TICKS_PER_CYCLE - 1e-4)


def whole_cycles(cycles: float) -> int:
    """`cycles` as reports give it: rounded up, unless the excess is under a hundredth."""
    return max(0, math.ceil(cycles - 0.01))
