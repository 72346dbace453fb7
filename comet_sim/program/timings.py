"""Durations imposed from outside, in place of those that the machine would give."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Timings:
    # Cycles of one transfer, by (tile number, entry index).
    transfers: Mapping[tuple[int, int], float]
    # Cycles of one execution of a leaf or a collective, by node number.
    nodes: Mapping[int, float]
