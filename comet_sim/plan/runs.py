"""Runs of iterations that are alike, and the boxes that their tasks cover."""

from typing import Literal, NamedTuple

from comet_sim.plan.model import TemporalLoop

# "values": every tile has its true coordinates, which takes a run for each wave. "exact": every
# task has its true size and place in the order. "merged": a pair of query blocks may also stand in
# for another that does the same work in all, so that instances and waves become alike.
Detail = Literal["values", "exact", "merged"]
Size = tuple[int, ...]
# The index of each loop that has been entered, outermost first.
Indices = tuple[tuple[TemporalLoop, int], ...]


class Run(NamedTuple):
    """Consecutive iterations of a loop that are alike, as one instance goes through them."""

    loop: TemporalLoop
    # An iteration that is like them, and the same for all instances.
    like: int
    trips: int
    # Whether they include the instance's first iteration, and its last.
    first: bool = True
    last: bool = True
    # The index of the first of them.
    start: int = 0


# A run of each loop of a nest, outermost first.
Runs = tuple[Run, ...]


class Box(NamedTuple):
    """A tile, at the start of the runs that it was asked for."""

    origin: tuple[int, ...]
    size: Size
