"""The same rates as `sharing.fair_rates`, on NumPy arrays, which is quicker for many flows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
# Shares that are this close count as equal.
_TIE = 1 - 1e-10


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
        rates, holders = np.zeros(len(routes)), np.full(len(routes), -1)
        rising, lengths = np.arange(len(routes)), self.lengths[routes]
        ceilings, numbers = self.ceilings[routes], np.arange(size)
        # A step is one resource on the route of a flow that is still rising.
        steps = np.repeat(self.firsts[routes] - (np.cumsum(lengths) - lengths), lengths)
        steps += np.arange(len(steps))
        resources, loads = self.resources[steps], self.loads[steps] * np.repeat(flows, lengths)
        while len(rising):
            weights, firsts = np.bincount(resources, loads, size), lengths.cumsum() - lengths
            shares = np.divide(room, weights, np.zeros(size), where=weights > 0)
            lowest = np.minimum(ceilings, np.minimum.reduceat(shares.take(resources), firsts))
            used = loads * lowest.repeat(lengths)
            full = np.bincount(resources, used, size) >= room * _TIE
            # For each route, the first full resource on it, or else `size`.
            holder = np.minimum.reduceat(np.where(full, numbers, size).take(resources), firsts)
            unheld = lowest >= ceilings * _TIE
            rates[rising], holders[rising] = lowest, np.where(unheld, -1, holder)
            rest = (holder == size) & ~unheld
            going = rest.repeat(lengths)
            stopped = ~going
            room -= np.bincount(resources[stopped], used[stopped], size)
            rising, lengths, ceilings = rising[rest], lengths[rest], ceilings[rest]
            resources, loads = resources[going], loads[going]
        return rates, holders, room
