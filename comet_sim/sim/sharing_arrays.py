"""The same rates as `sharing.fair_rates`, on NumPy arrays, which is quicker for many flows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
# Shares that are this close count as equal.
_TIE = 1 - 1e-10
# Stands in for a load of 0 in a division.
_UNUSED = 1e-100


class RouteTable:
    """The routes that flows may take through some resources. Each crosses at least one."""

    def __init__(
        self,
        capacities: Sequence[float],
        routes: Sequence[Sequence[tuple[int, float]]],
        ceilings: Sequence[float],
    ) -> None:
        self.capacities, self.ceilings = np.array(capacities), np.array(ceilings)
        self.lengths = np.array([len(route) for route in routes])
        self.firsts = np.cumsum(self.lengths) - self.lengths
        self.resources = np.array([at for route in routes for at, _ in route])
        self.loads = np.array([load for route in routes for _, load in route])
        # The last solution, by route: its flows, and their rate and holder.
        self._flows = np.zeros(len(routes), np.intp)
        self._rates, self._holders = np.zeros(len(routes)), np.full(len(routes), -1)

    def fair_rates(self, flows: Indices) -> tuple[Floats, Indices, Floats]:
        """With so many `flows` on each route: the rate of one flow, the resource that holds it
        there or -1, and what is left of each resource. Routes without flows have stale figures.
        """
        room, change = self.capacities.copy(), flows - self._flows
        routes, self._flows = flows.nonzero()[0], flows.copy()
        if change.max() <= 0:
            # Flows that were slower than all that have left since were not held back by those.
            slow = self._rates[routes] < self._rates[change < 0].min(initial=np.inf) * _TIE
            settled, routes = routes[slow], routes[~slow]
            resources, loads = self._steps(settled, flows[settled] * self._rates[settled])
            room -= np.bincount(resources, loads, len(room))
        if len(routes):
            self._rates[routes], self._holders[routes], room = self._fill(
                routes, flows[routes], room
            )
        return self._rates, self._holders, room

    def _steps(self, routes: Indices, weights: Floats | Indices) -> tuple[Indices, Floats]:
        """Each resource of each of these routes, with its load times the route's weight."""
        lengths = self.lengths[routes]
        steps = (self.firsts[routes] - lengths.cumsum() + lengths).repeat(lengths)
        steps += np.arange(len(steps))
        return self.resources.take(steps), self.loads.take(steps) * weights.repeat(lengths)

    def _fill(
        self, routes: Indices, flows: Indices, room: Floats
    ) -> tuple[Floats, Indices, Floats]:
        """Raises the rates on these routes until each meets its ceiling or a full resource.

        A resource's share is what it could give to each flow that has no rate yet. Shares only
        rise as flows get their rates. So each round can fill, all at once, every resource whose
        flows have no lower share elsewhere.
        """
        size = len(room)
        rates, holders = np.empty(len(routes)), np.full(len(routes), size)
        rising, lengths = np.arange(len(routes)), self.lengths[routes]
        ceilings, firsts = self.ceilings[routes], lengths.cumsum() - lengths
        # Of the routes whose rates are still rising.
        resources, loads = self._steps(routes, flows)
        while True:
            shares = room / np.maximum(np.bincount(resources, loads, size), _UNUSED)
            lowest = np.minimum(ceilings, np.minimum.reduceat(shares.take(resources), firsts))
            used = loads * lowest.repeat(lengths)
            taken = np.bincount(resources, used, size)
            # Each route is held by the first full resource on it, if its ceiling does not hold it.
            blocked = (taken >= room * _TIE).take(resources).nonzero()[0]
            owners = rising[firsts.searchsorted(blocked, "right") - 1]
            np.minimum.at(holders, owners, resources[blocked])
            holders[rising[lowest >= ceilings * _TIE]] = -1
            rates[rising] = lowest
            rest = holders[rising] == size
            if not rest.any():
                return rates, holders, room - taken
            going = rest.repeat(lengths)
            stopped = (~going).nonzero()[0]
            room -= np.bincount(resources.take(stopped), used.take(stopped), size)
            rising, lengths, ceilings = rising[rest], lengths[rest], ceilings[rest]
            resources, loads, firsts = resources[going], loads[going], lengths.cumsum() - lengths
