"""Max-min fair rates for flows that share ports and links."""

from collections.abc import Sequence
from heapq import heapify, heappop, heappush
from typing import NamedTuple

# What rounding may leave of a sum that should be 0.
_NOTHING = 1e-12


class Demand(NamedTuple):
    """Some flows that are alike."""

    # Each resource, with the bytes that cross it for each byte of one flow.
    loads: tuple[tuple[int, float], ...]
    # The rate of one flow that has the machine to itself.
    ceiling: float
    flows: int = 1


def fair_rates(
    capacities: Sequence[float], demands: Sequence[Demand]
) -> tuple[list[float], list[int]]:
    """The rate of one flow of each demand, and the resource that holds it there or -1.

    All rates rise together. When a resource is full, the flows that cross it stop rising.
    """
    weight = [0.0] * len(capacities)
    users: list[list[int]] = [[] for _ in capacities]
    for index, (loads, _, flows) in enumerate(demands):
        for resource, load in loads:
            weight[resource] += load * flows
            users[resource].append(index)
    room, highest = list(capacities), max(demand.ceiling for demand in demands)
    # The rate at which each limit is reached: a resource, or the ceiling of demand ~limit.
    limits = [
        (room[at] / total, at) for at, total in enumerate(weight) if total * highest > room[at]
    ]
    limits += [(d.ceiling, ~index) for index, d in enumerate(demands) if d.ceiling < highest]
    heapify(limits)
    rates, holders, rising = [0.0] * len(demands), [-1] * len(demands), len(demands)
    while rising and limits:
        rate, limit = heappop(limits)
        if limit >= 0:
            if weight[limit] <= _NOTHING:
                continue
            # Flows that stopped elsewhere may have left the others more.
            if (later := room[limit] / weight[limit]) > rate * (1 + _NOTHING):
                if later < highest:
                    heappush(limits, (later, limit))
                continue
        for index in users[limit] if limit >= 0 else (~limit,):
            if not rates[index]:
                rates[index], holders[index] = rate, limit if limit >= 0 else -1
                rising -= 1
                loads, _, flows = demands[index]
                for resource, load in loads:
                    load *= flows
                    room[resource] -= rate * load
                    weight[resource] -= load
    return [rate or highest for rate in rates], holders
