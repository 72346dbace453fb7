"""Finds, before the run, the resources that can slow a flow, and groups them into domains.

Leaving the other resources out changes no rate, and most tasks then need no solver at all.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from math import inf, log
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
    alike = _by_loads(threads)
    routes = [tuple([pair for pair in tasks[0].loads if pair[0] in crowded]) for tasks in alike]
    binding = _undominated(list(dict.fromkeys(routes)), capacity)
    routes = [tuple([pair for pair in route if pair[0] in binding]) for route in routes]
    places: dict[int, tuple[Domain, int]] = {}
    domains: list[Domain] = []
    for resources in connected([resource for resource, _ in route] for route in routes):
        resources.sort()
        domains.append(Domain(len(domains), resources, [capacity[r] for r in resources]))
        places.update((resource, (domains[-1], at)) for at, resource in enumerate(resources))
    kinds: dict[Hashable, tuple[int, int]] = {}
    known: dict[tuple[Domain, int], FlowClass] = {}
    tokens = Random(0)
    for tasks, route in zip(alike, routes, strict=True):
        if not route:
            continue
        domain = places[route[0][0]][0]
        local = tuple(sorted([(places[resource][1], load) for resource, load in route]))
        by_ceiling: dict[float, FlowClass] = {}
        for ceiling in dict.fromkeys(task.ceiling for task in tasks):
            shape = (local, ceiling, *[domain.bytes_per_tick[at] for at, _ in local])
            kind, token = kinds.setdefault(shape, (len(kinds), tokens.getrandbits(96)))
            if (domain, kind) not in known:
                known[domain, kind] = FlowClass(domain, kind, token, local, ceiling)
                domain.classes.append(known[domain, kind])
            by_ceiling[ceiling] = known[domain, kind]
        for task in tasks:
            task.flows = by_ceiling[task.ceiling]
    return domains


def _by_loads(threads: list[ThreadState]) -> list[list[TaskState]]:
    """The tasks with equal loads together. Many share one long tuple, which is hashed once."""
    found: dict[Loads, list[TaskState]] = {}
    known: dict[int, list[TaskState]] = {}
    for task in (task for thread in threads for task in thread.tasks):
        if (alike := known.get(id(task.loads))) is None:
            alike = known[id(task.loads)] = found.setdefault(task.loads, [])
        alike.append(task)
    return list(found.values())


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
    fill: dict[int, dict[int, float]] = defaultdict(dict)
    for number, route in enumerate(routes):
        for resource, load in route:
            fill[resource][number] = load / capacity[resource]
    # Only a fuller resource can stand in for another. Of those that are as full, any will do.
    fullness = {resource: round(log(sum(own.values())), 9) for resource, own in fill.items()}
    # For each route, the resources on it that have been kept so far, and how fast it fills each.
    kept: list[dict[int, float]] = [{} for _ in routes]
    for resource in sorted(sorted(fill, reverse=True), key=fullness.__getitem__, reverse=True):
        own = fill[resource]
        # Few others are filled as fast by the flow that fills this one fastest.
        fastest = max(own, key=own.__getitem__)
        least = own[fastest] / _SLACK
        for other in [other for other, share in kept[fastest].items() if share >= least]:
            theirs = fill[other]
            for number, share in own.items():
                if theirs.get(number, 0) * _SLACK < share:
                    break
            else:
                break
        else:
            for number, share in own.items():
                kept[number][resource] = share
    return set().union(*kept)
