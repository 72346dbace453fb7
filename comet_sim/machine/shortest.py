"""All the shortest paths between one router and the others, and the traffic that each takes."""

import heapq
from collections.abc import Iterator, Sequence
from math import fsum, inf
from typing import NamedTuple


class GraphLink(NamedTuple):
    """A directed link between two routers, with its rate and latency filled in."""

    source: int
    target: int
    bytes_per_cycle: float
    latency_cycles: float


class NextHop(NamedTuple):
    """One link that leads from a router toward the root."""

    link: int
    # The router at the link's other end.
    router: int
    # The fraction of the traffic between this router and the root that takes this link.
    share: float


class ShortestPaths:
    """The paths from `root`, or with `inward` to it, that have fewest hops and then least latency.

    Where a router has several, each takes a share in proportion to the rate that it can carry, so
    a doubled link takes twice as much as a single one, and a slowed link less.
    """

    def __init__(
        self, links: Sequence[GraphLink], names: Sequence[str], root: int, *, inward: bool
    ) -> None:
        self.root = root
        self._links = links
        # By router: its hops, and the last router before it that all its paths pass.
        self._hops: dict[int, int] = {}
        self._fork: dict[int, int] = {}
        # By (fork, router): the rate that the paths from the one to the other can carry.
        self._rates: dict[tuple[int, int], float] = {}
        outward: list[list[tuple[int, int]]] = [[] for _ in names]
        for index, link in enumerate(links):
            near, far = (link.target, link.source) if inward else (link.source, link.target)
            outward[near].append((index, far))
        # By router, the nearest first. A router that cannot be reached is absent.
        self.next_hops: dict[int, list[NextHop]] = {}
        distance = {root: (0, 0.0)}
        ways: dict[int, list[tuple[int, int]]] = {root: []}
        frontier = [(0, 0.0, names[root], root)]
        while frontier:
            hops, latency, _, router = heapq.heappop(frontier)
            if router in self.next_hops:
                continue
            # In the order of their names, so that the order of the input does not matter.
            back = sorted(ways[router], key=lambda way: names[way[1]])
            self._hops[router] = hops
            self.next_hops[router] = self._shared_out(router, back) if back else []
            for index, far in outward[router]:
                # Rounded, so that 0.1 + 0.2 is as long as 0.3.
                further = hops + 1, round(latency + links[index].latency_cycles, 9)
                if far not in distance or further < distance[far]:
                    distance[far], ways[far] = further, []
                    heapq.heappush(frontier, (*further, names[far], far))
                if further == distance[far]:
                    ways[far].append((index, router))

    def _shared_out(self, router: int, ways: list[tuple[int, int]]) -> list[NextHop]:
        """Splits a router's traffic among its next hops, by the rate that each path can carry.

        Rates are measured from where the paths fork, since a link common to all favours none.
        """
        before = {near for _, near in ways}
        while len(before) > 1:
            farthest = max(before, key=self._hops.__getitem__)
            before = before - {farthest} | {self._fork[farthest]}
        fork = self._fork[router] = before.pop()
        rates = [min(self._links[i].bytes_per_cycle, self._rate(fork, near)) for i, near in ways]
        return [NextHop(*way, rate / fsum(rates)) for way, rate in zip(ways, rates, strict=True)]

    def _rate(self, fork: int, router: int) -> float:
        rates, stack = self._rates, [router]
        rates[fork, fork] = inf
        while (fork, router) not in rates:
            next_hops = self.next_hops[stack[-1]]
            if unknown := [hop.router for hop in next_hops if (fork, hop.router) not in rates]:
                stack.append(unknown[0])
            else:
                rates[fork, stack.pop()] = fsum(
                    min(self._links[hop.link].bytes_per_cycle, rates[fork, hop.router])
                    for hop in next_hops
                )
        return rates[fork, router]

    def shares(self, router: int) -> dict[int, float]:
        """The share of the traffic between a router and the root that crosses each link."""
        found = {}
        passing = {router: 1.0}
        # All the paths have as many hops, so they reach the root together.
        while self.root not in passing:
            nearer: dict[int, float] = {}
            for at, share in passing.items():
                for hop in self.next_hops[at]:
                    found[hop.link] = share * hop.share
                    nearer[hop.router] = nearer.get(hop.router, 0) + found[hop.link]
            passing = nearer
        return found

    def paths(self, router: int) -> Iterator[tuple[float, list[int]]]:
        """Each path's share, and its links in order from the router to the root."""
        stack: list[tuple[int, float, list[int]]] = [(router, 1.0, [])]
        while stack:
            at, share, links = stack.pop()
            while len(next_hops := self.next_hops[at]) == 1:
                links.append(next_hops[0].link)
                at = next_hops[0].router
            if at == self.root:
                yield share, links
            stack += [(t.router, share * t.share, [*links, t.link]) for t in reversed(next_hops)]

    def branches(self, router: int) -> Iterator[tuple[int, float, float]]:
        """The links between a router and the root, each with the part of the data that it carries.

        A part runs from one fraction of the data to another. A router sends a given byte the same
        way whoever it is for, so the paths of that byte to many routers form a tree.
        """
        stack = [(router, 0.0, 1.0)]
        while stack:
            at, start, stop = stack.pop()
            low = 0.0
            for hop in self.next_hops[at]:
                part = max(start, low), min(stop, low + hop.share)
                low += hop.share
                if part[1] - part[0] > 1e-12:
                    yield hop.link, *part
                    stack.append((hop.router, *part))
