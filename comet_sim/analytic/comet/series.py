"""One number for each iteration of a loop, kept as runs so that the trip count costs nothing."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

# (first iteration, one past the last, value)
Span = tuple[int, int, int]


class Series(NamedTuple):
    """`values[k]` holds from `starts[k]` to the next start. Starts begin, and values end, at 0."""

    starts: Sequence[int]
    values: Sequence[int]

    def at(self, iteration: int) -> int:
        return self.values[bisect_right(self.starts, iteration) - 1]

    def between(self, first: int, end: int) -> int:
        """The sum over the iterations from `first` up to `end`."""
        total = 0
        run = bisect_right(self.starts, first)
        while run < len(self.starts) and self.starts[run] < end:
            total += (self.starts[run] - first) * self.values[run - 1]
            first = self.starts[run]
            run += 1
        return total + (end - first) * self.values[run - 1]

    def total(self) -> int:
        return self.between(0, self.starts[-1])


ZEROS = Series((0,), (0,))


def summed(spans: Sequence[Span]) -> Series:
    if not spans:
        return ZEROS
    changes = {0: 0}
    for first, end, value in spans:
        changes[first] = changes.get(first, 0) + value
        changes[end] = changes.get(end, 0) - value
    starts = sorted(changes)
    return Series(starts, list(accumulate(map(changes.__getitem__, starts))))


def largest(several: Iterable[Series]) -> Series:
    """The largest of them in each iteration."""
    several = [series for series in several if series is not ZEROS]
    if len(several) < 2:
        return several[0] if several else ZEROS
    starts = sorted({start for series in several for start in series.starts})
    return Series(starts, [max(series.at(start) for series in several) for start in starts])
