"""Finds the loads that depend on earlier stores by the same core."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Sequence

from comet_sim.frontends.mlir.pto.values import View


class Stores:
    """The views of one buffer that are stored to, and that no load has waited for yet."""

    def __init__(self) -> None:
        # In the order of their first elements.
        self.views: list[View] = []
        self.known: set[View] = set()
        self.longest = 0
        # Whether the offset of some store depends on data, so that it may overlap any load.
        self.anywhere = False

    def add(self, view: View) -> None:
        if not isinstance(view.pointer.offset, int):
            self.anywhere = True
        elif view not in self.known:
            self.known.add(view)
            insort(self.views, view, key=_first)
            self.longest = max(self.longest, view.reach)

    def overlap(self, view: View) -> bool:
        if self.anywhere or not isinstance(view.pointer.offset, int):
            return True
        start = bisect_left(self.views, _first(view) - self.longest, key=_first)
        stop = bisect_right(self.views, _first(view) + view.reach, key=_first)
        return any(_share(view, other) for other in self.views[start:stop])


def _first(view: View) -> int:
    assert isinstance(view.pointer.offset, int)
    return view.pointer.offset


def _share(a: View, b: View) -> bool:
    """Whether two views share an element. If strides differ, only their ranges are compared."""
    distance = _first(b) - _first(a)
    if a.strides != b.strides or min(a.strides) < 1:
        return -b.reach <= distance <= a.reach
    axes = zip(a.strides, a.shape, b.shape, strict=True)
    return _spans(distance, sorted(((s, 1 - m, n - 1) for s, n, m in axes), reverse=True))


def _spans(distance: int, axes: Sequence[tuple[int, int, int]]) -> bool:
    """Whether steps along the axes, each (stride, fewest, most), can add up to `distance`."""
    if not axes:
        return distance == 0
    (stride, fewest, most), *rest = axes
    back, on = sum(s * low for s, low, _ in rest), sum(s * high for s, _, high in rest)
    steps = range(
        max(fewest, -((on - distance) // stride)), min(most, (distance - back) // stride) + 1
    )
    # More than two fit only where a view's own rows overlap.
    return len(steps) > 2 or any(_spans(distance - k * stride, rest) for k in steps)
