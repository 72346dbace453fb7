"""Max-min fair rates for flows that share ports and links."""

from collections.abc import Sequence
from heapq import heapify, heappop, heappush

# What rounding may leave of a sum that should be 0.
_NOTHING = 1e-12


# Some flows that are alike: each resource with the bytes that cross it for each byte of one flow,
# the rate of one flow that has the machine to itself, and how many there are.
Demand = tuple[tuple[tuple[int, float], ...], float, int]


def fair_rates(
    capacities: Sequence[float], demands: Sequence[Demand]
) -> tuple[list[float], list[int]]:
    """The rate of one flow of each demand, and the resource that holds it there or -1.

    All rates rise together. When a resource is full, the flows that cross it stop rising.
    """
    weight = [0.0] * len(capacities)
    users: dict[int, list[int]] = {}
    for index, (loads, _, flows) in enumerate(demands):
        for resource, load in loads:
            weight[resource] += load * flows
            if resource in users:
                users[resource].append(index)
            else:
                users[resource] = [index]
    room, ceilings = list(capacities), [demand[1] for demand in demands]
    highest = max(ceilings)
    # The rate at which each limit is reached: a resource, or the ceiling of demand ~limit.
    limits = [(rate, at) for at in users if (rate := room[at] / weight[at]) < highest]
    limits += [(ceiling, ~index) for index, ceiling in enumerate(ceilings) if ceiling < highest]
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
