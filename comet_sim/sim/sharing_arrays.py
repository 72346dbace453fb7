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

    def fair_rates(self, routes: Indices, flows: Indices) -> tuple[Floats, Indices, Floats]:
        """With so many `flows` on each of `routes`: the rate of one flow, the resource that holds
        it there or -1, and what is left of each resource.

        A resource's share is what it could give to each flow that has no rate yet. Shares only
        rise as flows get their rates. So each round can fill, all at once, every resource whose
        flows have no lower share elsewhere.
        """
        room, size = self.capacities.copy(), len(self.capacities)
        rates, holders = np.empty(len(routes)), np.full(len(routes), size)
        rising, lengths = np.arange(len(routes)), self.lengths[routes]
        ceilings, firsts = self.ceilings[routes], lengths.cumsum() - lengths
        # A step is one resource on the route of a flow that is still rising.
        steps = (self.firsts[routes] - firsts).repeat(lengths)
        steps += np.arange(len(steps))
        resources, loads = self.resources.take(steps), self.loads.take(steps)
        loads *= flows.repeat(lengths)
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
