"""The routers and directed links of one network, and the paths between its routers."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Literal

from comet_sim.machine.shortest import GraphLink, ShortestPaths
from comet_sim.spec.network import Direction, Kind, Routing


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
    links: tuple[GraphLink, ...]
    # Into how many layers the rows of a grid are divided.
    layers: int = 1
    # The paths that were needed so far: by (source, target), by the arguments of `_straight`, and
    # by (root, inward).
    _fixed: dict[tuple[int, int], list[int] | None] = field(
        default_factory=dict, compare=False, repr=False
    )
    _lines: dict[tuple[int, int, int], tuple[list[int], int]] = field(
        default_factory=dict, compare=False, repr=False
    )
    _shortest: dict[tuple[int, bool], ShortestPaths] = field(
        default_factory=dict, compare=False, repr=False
    )

    @cached_property
    def extents(self) -> tuple[int, int, int]:
        """Of a grid: its columns, the rows of one layer, and its layers."""
        return self.shape[0], self.shape[1] // self.layers, self.layers

    def place(self, router: int) -> tuple[int, int, int]:
        columns, rows, _ = self.extents
        return router % columns, router // columns % rows, router // (columns * rows)

    @cached_property
    def between(self) -> dict[tuple[int, int], int]:
        """The link from one router to another."""
        return {(link.source, link.target): i for i, link in enumerate(self.links)}

    @cached_property
    def latencies(self) -> list[float]:
        return [link.latency_cycles for link in self.links]

    @cached_property
    def leaving(self) -> list[list[int]]:
        """The links out of each router."""
        found: list[list[int]] = [[] for _ in self.names]
        for index, link in enumerate(self.links):
            found[link.source].append(index)
        return found

    def paths(self, source: int, target: int) -> Iterator[tuple[float, list[int]]]:
        """Each path that a transfer takes, as its share of the data and its links in order.

        All have the same hops and latency. There are none if the target cannot be reached, and on
        a large grid there may be very many: `shares` adds them up without listing them.
        """
        if (links := self.ordered_path(source, target)) is not None:
            yield 1.0, links
        elif (stem := self._stem(source, target)) is not None:
            onward = self.paths(self.links[stem].target, target)
            yield from ((share, [stem, *rest]) for share, rest in onward)
        elif target in (shortest := self.shortest_paths(source, inward=False)).next_hops:
            yield from ((share, back[::-1]) for share, back in shortest.paths(target))

    def path(self, source: int, target: int) -> list[int] | None:
        """The first of `paths`, or None if there is no way."""
        if (links := self.ordered_path(source, target)) is not None:
            return links
        return next((links for _, links in self.paths(source, target)), None)

    def shares(self, source: int, target: int) -> dict[int, float]:
        """The share of a transfer that crosses each link. The target must be within reach."""
        if (links := self.ordered_path(source, target)) is not None:
            return dict.fromkeys(links, 1.0)
        if (stem := self._stem(source, target)) is not None:
            return self.shares(self.links[stem].target, target) | {stem: 1.0}
        return self.shortest_paths(source, inward=False).shares(target)

    def _stem(self, source: int, target: int) -> int | None:
        """The link from a leaf to the switch that it hangs on, whose paths all its leaves share."""
        if self.routing != "shortest" or source == target or len(self.leaving[source]) != 1:
            return None
        (link,) = self.leaving[source]
        return link if len(self.leaving[self.links[link].target]) > 1 else None

    def branches(self, source: int, target: int, *, inward: bool) -> list[tuple[int, float, float]]:
        """One target's links in a multicast or, with `inward`, one source's in a reduction.

        Each comes with the part of the data that it carries: see `ShortestPaths.branches`.
        """
        if (links := self.ordered_path(source, target)) is not None:
            return [(link, 0.0, 1.0) for link in links]
        root, leaf = (target, source) if inward else (source, target)
        return list(self.shortest_paths(root, inward=inward).branches(leaf))

    def ordered_path(self, source: int, target: int) -> list[int] | None:
        """The dimension-ordered path, if that is the routing and it meets no dead link."""
        if self.routing == "shortest":
            return None
        if (source, target) not in self._fixed:
            links, at = [], source
            for axis in (0, 1, 2) if self.routing == "xy" else (1, 0, 2):
                if (goal := self._places[target][axis]) != self._places[at][axis]:
                    straight, at = self._straight(at, axis, goal)
                    links += straight
            self._fixed[source, target] = None if -1 in links else links
        return self._fixed[source, target]

    def shortest_paths(self, root: int, *, inward: bool) -> ShortestPaths:
        """The shortest paths from `root` to every router, or with `inward` to it."""
        if (root, inward) not in self._shortest:
            found = ShortestPaths(self.links, self.names, root, inward=inward)
            self._shortest[root, inward] = found
        return self._shortest[root, inward]

    @cached_property
    def _places(self) -> list[tuple[int, int, int]]:
        return list(map(self.place, range(len(self.names))))

    def _straight(self, start: int, axis: int, goal: int) -> tuple[list[int], int]:
        """The links along one axis to a coordinate, -1 for a dead one, and the router reached."""
        if (key := (start, axis, goal)) not in self._lines:
            columns, rows, _ = self.extents
            at, size, routers = list(self._places[start]), self.extents[axis], [start]
            step = self._step(at[axis], goal, size)
            while at[axis] != goal:
                at[axis] = (at[axis] + step) % size
                routers.append((at[2] * rows + at[1]) * columns + at[0])
            self._lines[key] = [self.between.get(hop, -1) for hop in pairwise(routers)], routers[-1]
        return self._lines[key]

    def _step(self, start: int, goal: int, size: int) -> int:
        if self.direction != "both":
            return 1 if self.direction == "increasing" else -1
        if self.kind in ("mesh", "line"):
            return 1 if goal > start else -1
        # The shorter way round, and forward where both are as long.
        return 1 if 2 * ((goal - start) % size) <= size else -1
