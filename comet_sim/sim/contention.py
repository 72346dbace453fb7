"""Finds, before the run, the resources that can slow a flow, and groups them into domains.

Leaving the other resources out changes no rate, and most tasks then need no solver at all.
"""

from collections.abc import Hashable, Iterable, Sequence
from math import inf
from random import Random

from comet_sim.machine.model import Machine, per_machine
from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.sim.state import Domain, FlowClass, TaskState, ThreadState

Loads = tuple[tuple[int, float], ...]
_SLACK = 1 + 1e-9


def make_domains(
    machine: Machine, threads: list[ThreadState], *, ideal_links: bool
) -> list[Domain]:
    """The contention domains. Also sets `flows` on each task that others can slow."""
    capacity = _bytes_per_tick(machine)
    crowded = _crowded(threads, capacity)
    if ideal_links:
        crowded = {r for r in crowded if machine.resources[r].kind != "link"}
    tasks: dict[Loads, list[TaskState]] = {}
    for task in (task for thread in threads for task in thread.tasks):
        tasks.setdefault(task.loads, []).append(task)
    routes = {loads: tuple(pair for pair in loads if pair[0] in crowded) for loads in tasks}
    binding = _undominated(list(dict.fromkeys(routes.values())), capacity)
    routes = {loads: tuple(p for p in kept if p[0] in binding) for loads, kept in routes.items()}
    places: dict[int, tuple[Domain, int]] = {}
    domains: list[Domain] = []
    for resources in connected([resource for resource, _ in route] for route in routes.values()):
        resources.sort()
        domains.append(Domain(len(domains), resources, [capacity[r] for r in resources]))
        places.update((resource, (domains[-1], at)) for at, resource in enumerate(resources))
    kinds: dict[Hashable, tuple[int, int]] = {}
    known: dict[tuple[Domain, int], FlowClass] = {}
    tokens = Random(0)
    for loads, route in routes.items():
        if not route:
            continue
        domain = places[route[0][0]][0]
        local = tuple(sorted([(places[resource][1], load) for resource, load in route]))
        by_ceiling: dict[float, FlowClass] = {}
        for ceiling in dict.fromkeys(task.ceiling for task in tasks[loads]):
            shape = (local, ceiling, *[domain.bytes_per_tick[at] for at, _ in local])
            kind, token = kinds.setdefault(shape, (len(kinds), tokens.getrandbits(96)))
            if (domain, kind) not in known:
                known[domain, kind] = FlowClass(domain, kind, token, local, ceiling)
                domain.classes.append(known[domain, kind])
            by_ceiling[ceiling] = known[domain, kind]
        for task in tasks[loads]:
            task.flows = by_ceiling[task.ceiling]
    return domains


@per_machine
def _bytes_per_tick(machine: Machine) -> list[float]:
    return [resource.bytes_per_cycle / TICKS_PER_CYCLE for resource in machine.resources]


def connected(groups: Iterable[Sequence[int]]) -> list[list[int]]:
    """The sets that result from joining the members of each group."""
    sets: dict[int, list[int]] = {}
    for group in groups:
        joined: list[int] = []
        for member in group:
            other = sets.setdefault(member, [member])
            if other is not joined:
                if len(other) > len(joined):
                    joined, other = other, joined
                joined += other
                sets.update(dict.fromkeys(other, joined))
    return list({id(found): found for found in sets.values()}.values())


def _crowded(threads: list[ThreadState], capacity: list[float]) -> set[int]:
    """The resources that their users, all at full speed at once, would overfill."""
    # A unit does one thing at a time, and so does a thread that waits for its transfers.
    most: dict[object, dict[int, float]] = {}
    unbounded: set[int] = set()
    for thread in threads:
        kinds = {(t.unit, t.blocking, t.ceiling, id(t.loads)): t for t in thread.tasks if t.loads}
        for task in kinds.values():
            if not task.blocking:
                unbounded.update([resource for resource, _ in task.loads])
                continue
            own, ceiling = (
                most.setdefault(task.unit if task.unit >= 0 else thread, {}),
                task.ceiling,
            )
            for resource, load in task.loads:
                if ceiling * load > own.get(resource, 0):
                    own[resource] = ceiling * load
    total = dict.fromkeys(unbounded, inf)
    for own in most.values():
        for resource, rate in own.items():
            total[resource] = total.get(resource, 0) + rate
    return {resource for resource, rate in total.items() if rate > capacity[resource] * _SLACK}


def _undominated(routes: list[Loads], capacity: list[float]) -> set[int]:
    """Leaves out a resource if every flow that crosses it fills some one other at least as fast."""
    fill: dict[int, dict[int, float]] = {}
    for number, route in enumerate(routes):
        for resource, load in route:
            fill.setdefault(resource, {})[number] = load / capacity[resource]
    # Of resources that all flows fill alike, as those of different chips often are, one will do.
    kept = set({tuple(fill[resource].items()): resource for resource in sorted(fill)}.values())
    routes = [tuple([pair for pair in route if pair[0] in kept]) for route in routes]
    # The resources of each route, those that it fills fastest first.
    ranked = [sorted(route, key=lambda pair: -pair[1] / capacity[pair[0]]) for route in routes]
    for resource in sorted(kept):
        own = fill[resource]
        first, least = next(iter(own.items()))
        for other, _ in ranked[first]:
            theirs = fill[other]
            if theirs[first] * _SLACK < least:
                break
            if (
                other != resource
                and other in kept
                and len(theirs) >= len(own)
                and all(theirs.get(number, 0) * _SLACK >= share for number, share in own.items())
            ):
                kept.remove(resource)
                break
    return kept
