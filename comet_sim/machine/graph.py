"""The routers and directed links of one network, and the paths between its routers."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

from comet_sim.spec.network import Direction, Kind, Routing


class Edge(NamedTuple):
    source: int
    target: int
    bytes_per_cycle: float
    latency_cycles: float


@dataclass(frozen=True)
class Graph:
    """All the instances of a network share one graph."""

    kind: Kind | Literal["tree"]
    # (columns, rows) of a mesh or torus; (routers that hold children, 1) of any other kind.
    shape: tuple[int, int]
    routing: Routing
    direction: Direction
    # By router. A grid's coordinates are its own; the others' serve for drawing.
    names: tuple[str, ...]
    coordinates: tuple[tuple[float, float], ...]
    # Dead links are left out.
    links: tuple[Edge, ...]
    # For each source whose shortest paths were needed: the link by which they reach each router.
    _trees: dict[int, dict[int, int]] = field(default_factory=dict, compare=False, repr=False)

    @cached_property
    def between(self) -> dict[tuple[int, int], int]:
        """The link from one router to another."""
        return {(link.source, link.target): i for i, link in enumerate(self.links)}

    @cached_property
    def leaving(self) -> list[list[int]]:
        """The links out of each router."""
        found: list[list[int]] = [[] for _ in self.names]
        for index, link in enumerate(self.links):
            found[link.source].append(index)
        return found

    def path(self, source: int, target: int) -> list[int] | None:
        """The links from one router to another, or None if there is no way.

        A dimension-ordered path that meets a dead link gives way to the shortest one.
        """
        if self.routing != "shortest":
            hops = pairwise(self._dimension_ordered(source, target))
            links = [self.between.get(hop, -1) for hop in hops]
            if -1 not in links:
                return links
        if source not in self._trees:
            self._trees[source] = self._shortest_tree(source)
        tree, links = self._trees[source], []
        if target not in tree:
            return None
        while target != source:
            links.append(tree[target])
            target = self.links[links[-1]].source
        return links[::-1]

    def _dimension_ordered(self, source: int, target: int) -> Iterator[int]:
        columns = self.shape[0]
        at, goal = [source % columns, source // columns], (target % columns, target // columns)
        yield source
        for axis in (0, 1) if self.routing == "xy" else (1, 0):
            size = self.shape[axis]
            step = self._step(at[axis], goal[axis], size)
            while at[axis] != goal[axis]:
                at[axis] = (at[axis] + step) % size
                yield at[1] * columns + at[0]

    def _step(self, start: int, goal: int, size: int) -> int:
        if self.direction != "both":
            return 1 if self.direction == "increasing" else -1
        if self.kind in ("mesh", "line"):
            return 1 if goal > start else -1
        # The shorter way round, and forward where both are as long.
        return 1 if 2 * ((goal - start) % size) <= size else -1

    def _shortest_tree(self, source: int) -> dict[int, int]:
        """Fewest hops first, then least latency, then the lowest router before."""
        reached: dict[int, int] = {}
        frontier = [(0, 0.0, source, source, -1)]
        while frontier:
            hops, latency, _, router, last = heapq.heappop(frontier)
            if router in reached:
                continue
            reached[router] = last
            for index in self.leaving[router]:
                link = self.links[index]
                if link.target not in reached:
                    further = latency + link.latency_cycles
                    heapq.heappush(frontier, (hops + 1, further, router, link.target, index))
        return reached
