"""A contention domain with so many flows that solving for every start and end costs too much.

One change can move the rate of every flow, so exact sharing takes time in the square of their
number. Here solving has a budget that grows with the flows. Once that is spent, several changes
share a solution. Until it comes, the other flows keep their rates, and a new flow takes only what
its route has to spare, so nothing is ever overfilled.

No change waits for longer than a small share of the life of the flow that made it. The run is
therefore close to an exact one in which each flow is at most that much longer.
"""

from collections.abc import Iterable
from functools import cached_property
from heapq import heapify, heappop, heappush
from math import ceil, inf
from typing import Any

import numpy as np

from comet_sim.sim.processes.bandwidth import NEVER, BandwidthProcess, Solution
from comet_sim.sim.sharing_arrays import Floats, RouteTable
from comet_sim.sim.state import Execution, FlowClass

# The work of solving is counted in rates, one for each route in use. A domain may work out so many
# at first, and gets so many more for each flow that starts or ends, of which it can save up to the
# first amount. Within that budget it is exact.
FIRST_RATES, RATES_PER_CHANGE = 30_000, 32
# What a solution from the cache costs, against a new one.
_CACHED_COST = 1 / 8
# Beyond the budget, a change waits for its solution for at most this share of its flow's life.
_WAIT_SHARE = 0.02
# NumPy is the quicker where the routes in use cross this many resources in all.
_STEPS_FOR_ARRAYS = 300


class CrowdedProcess(BandwidthProcess):
    __slots__ = (
        "budget",
        "counts",
        "deadline",
        "fewest_for_arrays",
        "interim",
        "kinds",
        "numbers",
        "recount",
        "spare",
        "table",
    )

    def __init__(self, *arguments: Any, exact: bool) -> None:
        """Takes the arguments of a `BandwidthProcess`. With `exact` no solution is put off."""
        super().__init__(*arguments)
        # How many rates it may still work out.
        self.budget: float = inf if exact else FIRST_RATES
        # While a solution is put off: how the bandwidth is divided, and when the solution is due.
        self.interim: _Interim | None = None
        self.deadline = NEVER
        # What the last solution left of each resource, if that is known.
        self.spare: Floats | None = None
        classes = self.domain.classes
        self.numbers = {flows: number for number, flows in enumerate(classes)}
        # By number: each class's kind, and its flows. Those in `recount` may have others by now.
        self.kinds = np.array([flows.kind for flows in classes])
        self.counts, self.recount = np.zeros(len(classes), np.intp), set[FlowClass]()
        loads, ceilings = [each.loads for each in classes], [each.ceiling for each in classes]
        self.table = RouteTable(self.domain.bytes_per_tick, loads, ceilings)
        self.fewest_for_arrays = _STEPS_FOR_ARRAYS / float(self.table.lengths.mean())

    def add(self, flows: FlowClass, execution: Execution, size: float, now: int) -> None:
        if interim := self._interim():
            interim.note(flows)
            task = execution.task
            self._put_off(now, task.delay + size / interim.likely_rate(flows) + task.latency)
        self.budget += RATES_PER_CHANGE
        self.recount.add(flows)
        super().add(flows, execution, size, now)

    def remove(self, execution: Execution) -> None:
        assert execution.task.flows is not None
        self.recount.add(execution.task.flows)
        self.deadline = 0
        super().remove(execution)

    def settle(self, now: int) -> None:
        """Solves if a solution is due or affordable, and else serves only the changed flows."""
        interim, routes = self.interim, len(self.active)
        if interim and now < self.deadline and self.budget < routes:
            first = interim.settle(now, self.deadline)
            if first != self.due:
                self.due = first
                self.alarms.set(first)
            return
        if interim:
            self.unchanged_below = 0
        self.interim, self.spare, self.deadline = None, None, NEVER
        cost = routes * _CACHED_COST if self.key in self.solutions else routes
        if self.budget < inf:
            self.budget = min(max(0, self.budget - cost), FIRST_RATES)
        super().settle(now)

    def _interim(self) -> "_Interim | None":
        """The interim that a change begins or joins, unless the budget covers its solution."""
        affordable = self.budget + RATES_PER_CHANGE >= len(self.active)
        if self.interim is None and not affordable and self not in self.changed:
            self.interim = _Interim(self.active, self.domain.bytes_per_tick, self.spare)
        return self.interim

    def _put_off(self, now: int, life_ticks: float) -> None:
        self.deadline = min(self.deadline, now + int(_WAIT_SHARE * life_ticks))

    def _ending(self, now: int) -> list[FlowClass]:
        interim = self._interim()
        ending = interim.pop_due(now) if interim and interim.begun else super()._ending(now)
        self.budget += RATES_PER_CHANGE * len(ending)
        self.recount.update(ending)
        if interim:
            for flows in ending:
                interim.note(flows)
                flow = flows.queue[0][2]
                self._put_off(now, now - flow.start - flow.paused + flow.task.latency)
        return ending

    def _solve(self) -> Solution:
        if len(self.active) < self.fewest_for_arrays:
            return super()._solve()
        for flows in self.recount:
            self.counts[self.numbers[flows]] = len(flows.queue)
        self.recount.clear()
        rates, holders, self.spare = self.table.fair_rates(self.counts)
        routes = self.counts.nonzero()[0]
        rates, holders = rates[routes], holders[routes]
        # The slowest are held by the resource that is most in demand.
        slowest = rates.argmin()
        common = float(rates[slowest]), int(holders[slowest])
        others = ((rates != common[0]) | (holders != common[1])).nonzero()[0]
        found = zip(rates[others].tolist(), holders[others].tolist(), strict=True)
        return Solution(dict(zip(self.kinds[routes[others]].tolist(), found, strict=True)), common)


class _Interim:
    """The time from the first change after a solution up to the next solution."""

    def __init__(
        self, active: Iterable[FlowClass], capacities: list[float], left: Floats | None
    ) -> None:
        """`left` is what the last solution left of each resource, if that is known."""
        spare: list[float] = capacities[:] if left is None else left.tolist()
        if left is None:
            for flows in active:
                taken = flows.rate * len(flows.queue)
                for at, load in flows.loads:
                    spare[at] -= taken * load
        self.active, self.spare = active, spare
        # A heap of (when a class's first flow ends, its kind, the class), with outdated entries.
        # It is filled at the end of the first instant, when the deadline is known.
        self.agenda: list[tuple[int, int, FlowClass]] = []
        self.begun = False
        # The classes that changed in this instant, with the bytes a tick that each had in all.
        self.touched: dict[FlowClass, float] = {}

    @cached_property
    def levels(self) -> dict[int, float]:
        """The rate at which each full resource holds its flows."""
        return {flows.limit: flows.rate for flows in self.active}

    def note(self, flows: FlowClass) -> None:
        """To be called before a flow joins or leaves a class."""
        self.touched.setdefault(flows, flows.rate * len(flows.queue))

    def likely_rate(self, flows: FlowClass) -> float:
        """About the most that a solution would give to a new flow of this class."""
        return min(flows.ceiling, *[self.levels.get(at, inf) for at, _ in flows.loads])

    def pop_due(self, now: int) -> list[FlowClass]:
        found: dict[FlowClass, None] = {}
        while self.agenda and self.agenda[0][0] <= now:
            flows = heappop(self.agenda)[2]
            if flows.due == now:
                found[flows] = None
        return list(found)

    def settle(self, now: int, deadline: int) -> int:
        """Gives each changed class what it had and what is spare, and returns when to wake."""
        spare, agenda = self.spare, self.agenda
        if not self.begun:
            agenda += [(f.due, f.kind, f) for f in self.active if 0 <= f.due <= deadline]
            heapify(agenda)
            self.begun = True
        # Classes that have emptied come first, to free their bandwidth for the others.
        for flows in sorted(self.touched, key=lambda flows: (bool(flows.queue), flows.kind)):
            had, total = self.touched[flows], 0.0
            if count := len(flows.queue):
                more, limit = min([(spare[at] / load, at) for at, load in flows.loads])
                flows.rate = min(flows.ceiling, (had + max(more, 0)) / count)
                flows.limit = limit if flows.rate < flows.ceiling else -1
                flows.due, total = NEVER, flows.rate * count
                if total:
                    ticks = ceil((flows.queue[0][0] - flows.served) / flows.rate - 1e-3)
                    flows.due = now + max(ticks, 0)
                    heappush(agenda, (flows.due, flows.kind, flows))
            for at, load in flows.loads:
                spare[at] += (had - total) * load
        self.touched.clear()
        while agenda and agenda[0][0] != agenda[0][2].due:
            heappop(agenda)
        return min(agenda[0][0], deadline) if agenda else deadline
