"""Finds, before the run, the resources that can slow a flow, and the flows that they tie.

Leaving the others out changes no rate, and most tasks then need no solver at all.
"""

from collections.abc import Hashable, Iterable, Sequence
from random import Random

from comet_sim.machine.model import Machine
from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.sim.state import Runner, Step
from comet_sim.sim.stations import Clock, Domain, Finish, Flows, Solutions

Loads = tuple[tuple[int, float], ...]
_SLACK = 1 + 1e-9


def make_domains(
    clock: Clock, finish: Finish, machine: Machine, runners: list[Runner], *, ideal_links: bool
) -> list[Domain]:
    """Also gives `flows` to each step that others can slow."""
    capacity = [resource.bytes_per_cycle / TICKS_PER_CYCLE for resource in machine.resources]
    crowded = _crowded(runners, capacity)
    if ideal_links:
        crowded = {r for r in crowded if machine.resources[r].kind != "link"}
    steps: dict[Loads, list[Step]] = {}
    for step in (step for runner in runners for step in runner.steps):
        steps.setdefault(step.loads, []).append(step)
    routes = {loads: tuple(pair for pair in loads if pair[0] in crowded) for loads in steps}
    binding = _undominated(list(dict.fromkeys(routes.values())), capacity)
    routes = {loads: tuple(p for p in kept if p[0] in binding) for loads, kept in routes.items()}
    solutions = Solutions()
    places: dict[int, tuple[Domain, int]] = {}
    domains = []
    for resources in connected([resource for resource, _ in route] for route in routes.values()):
        resources.sort()
        domains.append(
            Domain(clock, finish, resources, [capacity[r] for r in resources], solutions)
        )
        places.update((resource, (domains[-1], at)) for at, resource in enumerate(resources))
    kinds: dict[Hashable, tuple[int, int]] = {}
    known: dict[tuple[Domain, int], Flows] = {}
    tokens = Random(0)
    for loads, route in routes.items():
        for step in steps[loads] if route else ():
            domain = places[route[0][0]][0]
            local = tuple(sorted((places[resource][1], load) for resource, load in route))
            shape = (local, step.ceiling, *(domain.bytes_per_tick[at] for at, _ in local))
            kind, token = kinds.setdefault(shape, (len(kinds), tokens.getrandbits(96)))
            if (domain, kind) not in known:
                known[domain, kind] = Flows(domain, kind, token, local, step.ceiling)
            step.flows = known[domain, kind]
    return domains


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


def _crowded(runners: list[Runner], capacity: list[float]) -> set[int]:
    """The resources that their users, all at full speed at once, would overfill."""
    # A unit does one thing at a time, and so does a thread that waits for its transfers.
    most: dict[tuple[int, object], float] = {}
    for runner in runners:
        for step in runner.steps:
            user = step.unit or runner
            for resource, load in step.loads:
                rate = step.ceiling * load if step.blocking else float("inf")
                if rate > most.get((resource, user), 0):
                    most[resource, user] = rate
    total: dict[int, float] = {}
    for (resource, _), rate in most.items():
        total[resource] = total.get(resource, 0) + rate
    return {resource for resource, rate in total.items() if rate > capacity[resource] * _SLACK}


def _undominated(routes: list[Loads], capacity: list[float]) -> set[int]:
    """Leaves out a resource if every flow that crosses it fills some one other at least as fast."""
    fill: dict[int, dict[int, float]] = {}
    for number, route in enumerate(routes):
        for resource, load in route:
            fill.setdefault(resource, {})[number] = load / capacity[resource]
    kept = set(fill)
    for resource in sorted(fill):
        own = fill[resource]
        for other, _ in routes[next(iter(own))]:
            theirs = fill[other]
            if (
                other != resource
                and other in kept
                and len(theirs) >= len(own)
                and all(theirs.get(number, 0) * _SLACK >= share for number, share in own.items())
            ):
                kept.remove(resource)
                break
    return kept
