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
        ceilings = self.ceilings[routes]
        # A step is one resource on the route of a flow that is still rising.
        steps = np.repeat(self.firsts[routes] - (np.cumsum(lengths) - lengths), lengths)
        steps += np.arange(len(steps))
        resources, loads = self.resources[steps], self.loads[steps] * np.repeat(flows, lengths)
        while len(rising):
            weights = np.bincount(resources, loads, size)
            shares = np.divide(room, weights, np.zeros(size), where=weights > 0)[resources]
            lowest = np.minimum(ceilings, np.minimum.reduceat(shares, np.cumsum(lengths) - lengths))
            owners = np.repeat(np.arange(len(rising)), lengths)
            step_rates = lowest[owners]
            unfilled = np.zeros(size, bool)
            unfilled[resources[step_rates < shares * _TIE]] = True
            # Backwards, so that the first on a route is named where several are full.
            held = np.flatnonzero(~unfilled[resources])[::-1]
            holders[rising[owners[held]]] = resources[held]
            stops = lowest >= ceilings * _TIE
            holders[rising[stops]] = -1
            stops[owners[held]] = True
            rates[rising] = lowest
            stopped = stops[owners]
            room -= np.bincount(resources[stopped], loads[stopped] * step_rates[stopped], size)
            rest, going = ~stops, ~stopped
            rising, lengths, ceilings = rising[rest], lengths[rest], ceilings[rest]
            resources, loads = resources[going], loads[going]
        return rates, holders, room
