"""Memory ports and links, whose bandwidth is shared max-min fairly among the flows on them.

A flow's rate depends on every resource that it crosses, so one process serves a whole contention
domain: the ports of one memory, or those of several with the links between them.
"""

from collections.abc import Callable
from heapq import heapify, heappop, heappush
from itertools import count
from math import ceil, inf
from operator import attrgetter
from typing import NamedTuple

from simpy import Environment

from comet_sim.sim.processes.alarms import Alarms, Life
from comet_sim.sim.sharing import fair_rates
from comet_sim.sim.state import FLOWING, Domain, Execution, FlowClass

# How many rates the cache of solutions may hold in all.
_REMEMBERED_RATES = 400_000
NEVER = 1 << 200
_arrival_order = count()
_KIND = attrgetter("kind")


class Solution(NamedTuple):
    """The rate and the limiting resource of each kind of flow."""

    by_kind: dict[int, tuple[float, int]]
    # Of every kind that is not listed. Among many flows, one resource often holds most.
    common: tuple[float, int] = (0, -1)


class Solutions(dict[int, Solution]):
    """A cache: the solution for each set of flows, by the hash of that set."""

    rates = 0

    def keep(self, key: int, solution: Solution) -> Solution:
        self.rates += 1 + len(solution.by_kind)
        if self.rates > _REMEMBERED_RATES:
            self.clear()
            self.rates = 0
        self[key] = solution
        return solution


class BandwidthProcess:
    __slots__ = (
        "active",
        "alarms",
        "changed",
        "domain",
        "due",
        "finish",
        "key",
        "solutions",
        "unchanged_below",
    )

    def __init__(
        self,
        env: Environment,
        domain: Domain,
        finish: Callable[[Execution, int], None],
        solutions: Solutions,
        changed: "dict[BandwidthProcess, None]",
    ) -> None:
        """`finish` is told each flow that ends, and the resource that cost it most time or -1.

        `changed` lists the processes whose rates are to be settled at the end of the instant.
        """
        self.domain, self.finish, self.solutions, self.changed = domain, finish, solutions, changed
        self.alarms = Alarms(env)
        # When the first flow ends at the present rates.
        self.due = -1
        # The classes that have flows, and the sum of those flows' tokens.
        self.active: dict[FlowClass, None] = {}
        self.key = 0
        # Flows slower than this keep their rates in the next solution.
        self.unchanged_below = 0.0

    def run(self) -> Life:
        """Serves its flows at steady rates until the first is through, and hands that one on."""
        while True:
            now = yield from self.alarms.sleep()
            # An alarm is out of date if the rates have changed since it was set.
            if now == self.due:
                self.due = -1
                self._end_flows(now)

    def add(self, flows: FlowClass, execution: Execution, size: float, now: int) -> None:
        """Starts a flow of `size` bytes. It gets its rate at the end of the instant."""
        if flows.queue:
            flows.catch_up(now)
            if flows.lost:
                execution.lost = lost = execution.lost.copy()
                for at, ticks in flows.lost.items():
                    lost[at] = lost.get(at, 0) - ticks
        else:
            flows.served, flows.since, flows.rate, flows.lost = 0, now, 0, {}
            flows.lost_until, flows.lost_served = now, 0
            self.active[flows] = None
        execution.phase, execution.left = FLOWING, flows.served + size
        heappush(flows.queue, (execution.left, next(_arrival_order), execution))
        flows.due = -1
        self.key += flows.token
        self.unchanged_below = 0
        self.changed[self] = None

    def remove(self, execution: Execution) -> None:
        """Withdraws a flow that has not ended."""
        flows = execution.task.flows
        assert flows is not None
        flows.queue = [entry for entry in flows.queue if entry[2] is not execution]
        heapify(flows.queue)
        if not flows.queue:
            del self.active[flows]
        flows.due = -1
        self.key -= flows.token
        self.unchanged_below = 0
        self.changed[self] = None

    def settle(self, now: int) -> None:
        """Gives every flow its rate, and sets the alarm for the first to end."""
        if not self.active:
            return
        solutions = self.solutions
        by_kind, common = solutions.get(self.key) or solutions.keep(self.key, self._solve())
        first, self.unchanged_below = NEVER, inf
        since, elapsed = now, 0.0
        for flows in self.active:
            rate, limit = by_kind.get(flows.kind, common)
            if rate != flows.rate or flows.due < 0:
                if limit != flows.limit:
                    flows.catch_up(now)
                    flows.limit = limit
                # Most were last served together, and arithmetic on large integers is slow.
                if flows.since is not since:
                    since, elapsed = flows.since, float(now - flows.since)
                flows.served = served = flows.served + elapsed * flows.rate
                flows.since, flows.rate = now, rate
                ticks = (flows.queue[0][0] - served) / rate - 1e-3
                flows.due = due = now + ceil(ticks) if ticks > 0.0 else now
            else:
                due = flows.due
            if due < first:
                first = due
        if first != self.due:
            self.due = first
            self.alarms.set(first)

    def _ending(self, now: int) -> list[FlowClass]:
        """The classes whose first flow ends now."""
        return [flows for flows in self.active if flows.due == now]

    def _end_flows(self, now: int) -> None:
        ending = self._ending(now)
        self.changed[self] = None
        # The order decides which of two flows that end together is on the critical path. It must
        # not depend on the past, or it would not repeat with the period of a loop.
        ending.sort(key=_KIND)
        for flows in ending:
            flows.catch_up(now)
            queue, limit = flows.queue, flows.costliest(flows.lost)
            served, first = flows.served, queue[0][0]
            reached = (served if served > first else first) + flows.rate * 1e-3
            while queue and queue[0][0] <= reached:
                self.key -= flows.token
                execution = heappop(queue)[2]
                # Where one resource has held them all along, it is the costliest for each.
                alike = not execution.lost or len(flows.lost | execution.lost) == 1 == len(
                    flows.lost
                )
                self.finish(
                    execution, limit if alike else flows.costliest(flows.lost_by(execution))
                )
            if flows.rate < self.unchanged_below:
                self.unchanged_below = flows.rate * (1 - 1e-9)
            flows.due = -1
            if not queue:
                del self.active[flows]

    def _solve(self) -> Solution:
        # Flows that were slower than all that have left since were not held back by those.
        room, rising, solution = self.domain.bytes_per_tick[:], [], {}
        for flows in sorted(self.active, key=_KIND):
            if flows.rate < self.unchanged_below:
                solution[flows.kind] = (flows.rate, flows.limit)
                taken = flows.rate * len(flows.queue)
                for at, load in flows.loads:
                    room[at] -= taken * load
            else:
                rising.append(flows)
        if rising:
            found = fair_rates(room, [(f.loads, f.ceiling, len(f.queue)) for f in rising])
            solution.update(zip(map(_KIND, rising), zip(*found, strict=True), strict=True))
        return Solution(solution)
