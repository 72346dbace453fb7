"""What an instruction that stands for a class of instances asks of the machine.

A class's transfer is one flow, whose load on each port and link is the sum of its members'. Only
the first chip of a class of chips is loaded: the others have the same on links of their own.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import NamedTuple

from comet_sim.machine.model import Machine, Route, per_machine
from comet_sim.machine.routing import route
from comet_sim.machine.scaling import CACHED, SCALED, cached_via, read_scaled_via
from comet_sim.program.instructions import Members, Transfer

Loads = tuple[tuple[int, float], ...]
Ends = tuple[tuple[int, ...], tuple[int, ...]]


class _Joint(NamedTuple):
    """The routes of a class's members, taken together."""

    loads: Loads
    fixed_loads: Loads
    # The members with the least bandwidth and with the longest flight.
    slowest: Ends
    farthest: Ends
    # By how much the class's flight is shorter than the longest.
    sooner_cycles: float


class JointRoutes:
    """Finds the routes of transfers, and remembers the sums over classes."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._sized: dict[tuple[Members, str, int], Route] = {}

    def of(self, move: Transfer) -> Route:
        """The route of all members, limited to the rate that the slowest would have alone."""
        if move.members is None:
            return route(self.machine, move.sources, move.targets, move.via, move.bits / 8)
        key = move.members, move.via, move.bits
        if (found := self._sized.get(key)) is None:
            found = self._sized[key] = self._of_class(move, move.members)
        return found

    def _of_class(self, move: Transfer, members: Members) -> Route:
        machine, size = self.machine, move.bits / 8
        joint = _joined(machine, members, move.via)
        slowest = route(machine, *joint.slowest, move.via, size)
        farthest = route(machine, *joint.farthest, move.via, size)
        issuing = tuple((at, cycles / size) for at, cycles in joint.fixed_loads if size)
        flight = max(farthest.latency_cycles) - joint.sooner_cycles
        flights = (flight,) * len(move.targets)
        return Route(joint.loads + issuing, flights, bytes_per_cycle_alone(machine, slowest))


@per_machine
def _joined(machine: Machine, members: Members, via: str) -> _Joint:
    if via.startswith(SCALED + CACHED) and via != cached_via(1.0):
        return _partly_cached(machine, members, via)
    ways = {ends: route(machine, ends[0], ends[1], via) for ends in members.instances}
    flights = {ends: max(way.latency_cycles) for ends, way in ways.items()}
    farthest = max(flights, key=flights.__getitem__)
    sooner = 0.0
    if members.relayed:
        others = {e: max(route(machine, e[0], e[1], via).latency_cycles) for e in members.partners}
        sooner = flights[farthest] - _flight_round_rings(flights, others)
    # The flow has the size of the largest member.
    most = max((size.bits for size in members.sizes), default=0)
    shares = [members.sizes[index].bits / most for index in members.size_index]
    return _Joint(
        summed((ways[ends].loads for ends in members.instances), shares),
        summed(ways[ends].fixed_loads for ends in members.instances),
        min(ways, key=lambda ends: bytes_per_cycle_alone(machine, ways[ends])),
        farthest,
        sooner,
    )


def _partly_cached(machine: Machine, members: Members, via: str) -> _Joint:
    """The share that a cache serves differs from kernel to kernel. Loads are linear in it."""
    share = read_scaled_via(via)[1]
    missing, hitting = (_joined(machine, members, each) for each in ("", cached_via(1.0)))
    spared = set(dict(missing.loads)).difference(dict(hitting.loads))
    loads = tuple(
        [(at, load * (1 - share) if at in spared else load) for at, load in missing.loads]
    )
    # The slowest is limited either behind the cache, or on the way to it.
    slowest = min(
        (missing.slowest, hitting.slowest),
        key=lambda ends: bytes_per_cycle_alone(machine, route(machine, ends[0], ends[1], via)),
    )
    return missing._replace(loads=loads, slowest=slowest)


def bytes_per_cycle_alone(machine: Machine, way: Route) -> float:
    resources = machine.resources
    rates = [resources[resource].bytes_per_cycle / load for resource, load in way.loads]
    return min([way.max_bytes_per_cycle, *rates])


def summed(loads: Iterable[Loads], shares: Sequence[float] = ()) -> Loads:
    """Each of `loads` counts with its share, or in full if no shares are given."""
    sums: dict[int, float] = defaultdict(float)
    for own, share in zip(loads, shares or repeat(1), strict=False):
        for resource, load in own:
            sums[resource] += load * share
    return tuple(sorted(sums.items()))


def _flight_round_rings(flights: dict[Ends, float], partners: dict[Ends, float]) -> float:
    """What a step costs where members pass data on, step after step.

    Data that goes round a ring pays each link's flight once, so a step costs the ring's mean and
    not its longest. `partners` may close the rings. A member that is in no ring pays its own.
    """
    onward = {ends[0]: (ends[1], flight) for ends, flight in (partners | flights).items()}
    if len(onward) < len(flights) + len(partners):
        return max(flights.values())
    in_rings: dict[tuple[int, ...], float] = {}
    while onward:
        start = at = next(iter(onward))
        passed = {}
        while at in onward:
            following, passed[at] = onward.pop(at)
            at = following
        if at == start:
            in_rings |= dict.fromkeys(passed, sum(passed.values()) / len(passed))
    return max(in_rings.get(sources, flight) for (sources, _), flight in flights.items())
