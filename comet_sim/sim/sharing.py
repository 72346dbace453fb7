"""Max-min fair rates for flows that share ports and links."""

from collections.abc import Sequence
from heapq import heapify, heappop, heapreplace
from typing import NamedTuple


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
    weight: dict[int, float] = {}
    users: dict[int, list[int]] = {}
    for index, (loads, _, count) in enumerate(demands):
        for resource, load in loads:
            if resource in users:
                weight[resource] += load * count
                users[resource].append(index)
            else:
                weight[resource] = load * count
                users[resource] = [index]
    room = {resource: capacities[resource] for resource in users}
    # The rate at which each limit is reached: a resource, or the ceiling of demand ~limit.
    limits = [(room[resource] / total, resource) for resource, total in weight.items()]
    limits += [(demand.ceiling, ~index) for index, demand in enumerate(demands)]
    heapify(limits)
    rates, holders, rising = [0.0] * len(demands), [-1] * len(demands), len(demands)
    while rising:
        rate, limit = limits[0]
        if (
            limit >= 0
            and weight[limit] > 1e-12
            and room[limit] / weight[limit] > rate * (1 + 1e-12)
        ):
            # Flows that stopped elsewhere have left the rest of them more.
            heapreplace(limits, (room[limit] / weight[limit], limit))
            continue
        heappop(limits)
        for index in users[limit] if limit >= 0 else (~limit,):
            if not rates[index]:
                rates[index], holders[index], rising = rate, max(limit, -1), rising - 1
                loads, _, count = demands[index]
                for resource, load in loads:
                    room[resource] -= rate * load * count
                    weight[resource] -= load * count
    return rates, holders
