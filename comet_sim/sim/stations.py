"""The simpy processes: compute units, and the memory ports and links that flows share."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush
from itertools import count
from math import ceil, inf
from operator import attrgetter

from simpy import Environment, Event, Timeout

from comet_sim.sim.sharing import fair_rates
from comet_sim.sim.state import FLOWS, Job

# Called with a job that has ended, and the resource that cost it most time or -1.
Finish = Callable[[Job, int], None]
# How many rates the solutions that are remembered may hold in all.
_REMEMBERED_RATES = 400_000
_NEVER = 1 << 200
_arrival_order = count()
_KIND = attrgetter("kind")


class Clock(dict[int, list[Callable[[Event], None]]]):
    """For each instant to come, the callbacks of the one simpy event that marks it."""

    def __init__(self) -> None:
        self.env = Environment()

    def __missing__(self, due: int) -> list[Callable[[Event], None]]:
        self[due] = callbacks = Timeout(self.env, due - self.env.now).callbacks
        callbacks.append(self._forget)
        return callbacks

    def _forget(self, _: Event) -> None:
        del self[int(self.env.now)]


class Station:
    """A process that sleeps until its alarm, which may be set again while it sleeps."""

    __slots__ = ("clock", "due", "finish", "resume")

    def __init__(self, clock: Clock, finish: Finish) -> None:
        self.clock = clock
        self.finish = finish
        self.due = -1
        alarm = clock.env.event()
        clock.env.process(self._process(clock.env, alarm))
        # simpy starts the process, which leaves on `alarm` the callback that resumes it.
        clock.env.step()
        (self.resume,) = alarm.callbacks

    def set_alarm(self, due: int) -> None:
        # An interrupt would cost three events. The old alarm still rings, and is slept through.
        self.due = due
        self.clock[due].append(self.resume)

    def wake(self, now: int) -> None:
        raise NotImplementedError

    def _process(self, env: Environment, alarm: Event) -> Generator[Event, None, None]:
        sleepers = alarm.callbacks
        while True:
            yield alarm
            sleepers.clear()
            if (now := self.due) == env.now:
                self.due = -1
                self.wake(now)


class Unit(Station):
    """A compute unit, which does one thing at a time."""

    __slots__ = ("free_since", "job", "last_row", "number", "queue", "threads")

    def __init__(self, clock: Clock, finish: Finish, number: int) -> None:
        super().__init__(clock, finish)
        self.number = number
        self.threads: set[int] = set()
        self.job: Job | None = None
        # (when it asked, its thread's name and number, job)
        self.queue: list[tuple[int, str, int, Job]] = []
        self.free_since = 0
        self.last_row = -1

    def wake(self, now: int) -> None:
        assert self.job is not None
        self.finish(self.job, -1)


@dataclass(slots=True, eq=False)
class Flows:
    """The flows in flight that cross the same shared resources, and so have the same rate."""

    domain: "Domain"
    # Equal in domains that are built alike.
    kind: int
    # A random number, so that a sum of them names a set of flows.
    token: int
    loads: tuple[tuple[int, float], ...]
    ceiling: float
    # (the value of `served` at which it ends, order of arrival, job)
    queue: list[tuple[float, int, Job]] = field(default_factory=list)
    # Bytes that each flow has moved, up to `since`; then `rate` bytes a tick.
    served: float = 0
    since: int = 0
    rate: float = 0
    limit: int = -1
    # When the first of them ends, or -1 until that is worked out.
    due: int = -1
    # Ticks lost to each resource since the queue was last empty.
    lost: dict[int, float] = field(default_factory=dict)

    def catch_up(self, now: int) -> None:
        elapsed = now - self.since
        if elapsed:
            self.served += elapsed * self.rate
            self.since = now
            if self.limit >= 0:
                loss = elapsed * (1 - self.rate / self.ceiling)
                self.lost[self.limit] = self.lost.get(self.limit, 0) + loss

    def lost_by(self, job: Job) -> dict[int, float]:
        """The ticks that one of them has lost to each resource."""
        if not job.lost:
            return self.lost
        return {at: self.lost.get(at, 0) + job.lost.get(at, 0) for at in self.lost | job.lost}

    def costliest(self, lost: dict[int, float]) -> int:
        """The port or link that has cost most time, or -1."""
        return self.domain.resources[max(lost, key=lost.__getitem__)] if lost else -1

    def left(self, job: Job, now: int) -> float:
        """The bytes that one of them has yet to move."""
        return job.left - self.served - (now - self.since) * self.rate


class Solutions(dict[int, dict[int, tuple[float, int]]]):
    """For each set of flows that has been solved: the rate and limit of each kind."""

    rates = 0


class Domain(Station):
    """Ports and links that flows tie together, shared max-min fairly."""

    __slots__ = (
        "active",
        "bytes_per_tick",
        "changed",
        "key",
        "resources",
        "solutions",
        "unchanged_below",
    )

    def __init__(
        self,
        clock: Clock,
        finish: Finish,
        resources: list[int],
        bytes_per_tick: list[float],
        solutions: Solutions,
    ) -> None:
        super().__init__(clock, finish)
        # Flows and capacities number the resources by their place in this list.
        self.resources = resources
        self.bytes_per_tick = bytes_per_tick
        self.solutions = solutions
        self.active: dict[Flows, None] = {}
        self.key = 0
        # The rate below which the last solution still holds.
        self.unchanged_below = 0.0
        # The engine's list of domains to settle at the end of the instant.
        self.changed: dict[Domain, None] = {}

    def add(self, flows: Flows, job: Job, size: float, now: int) -> None:
        if flows.queue:
            flows.catch_up(now)
            if flows.lost:
                job.lost = lost = job.lost.copy()
                for at, ticks in flows.lost.items():
                    lost[at] = lost.get(at, 0) - ticks
        else:
            flows.served, flows.since, flows.rate, flows.lost = 0, now, 0, {}
            self.active[flows] = None
        job.phase, job.left = FLOWS, flows.served + size
        heappush(flows.queue, (job.left, next(_arrival_order), job))
        flows.due = -1
        self.key += flows.token
        self.unchanged_below = 0
        self.changed[self] = None

    def remove(self, job: Job) -> None:
        flows = job.step.flows
        assert flows is not None
        flows.queue = [entry for entry in flows.queue if entry[2] is not job]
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
        solution = self.solutions.get(self.key) or self._solve()
        first, self.unchanged_below = _NEVER, inf
        for flows in self.active:
            rate, limit = solution[flows.kind]
            if rate != flows.rate or flows.due < 0:
                if flows.since != now:
                    flows.catch_up(now)
                flows.rate, flows.limit = rate, limit
                ticks = ceil((flows.queue[0][0] - flows.served) / rate - 1e-3)
                flows.due = now + ticks if ticks > 0 else now
            if flows.due < first:
                first = flows.due
        if first != self.due:
            self.set_alarm(first)

    def wake(self, now: int) -> None:
        self.changed[self] = None
        ending = [flows for flows in self.active if flows.due == now]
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
                job = heappop(queue)[2]
                # Where one resource has held them all along, it is the costliest for each.
                alike = not job.lost or len(flows.lost | job.lost) == 1 == len(flows.lost)
                self.finish(job, limit if alike else flows.costliest(flows.lost_by(job)))
            if flows.rate < self.unchanged_below:
                self.unchanged_below = flows.rate * (1 - 1e-9)
            flows.due = -1
            if not queue:
                del self.active[flows]

    def _solve(self) -> dict[int, tuple[float, int]]:
        # Flows that were slower than all that have left since were not held back by those.
        room, rising, solution = self.bytes_per_tick[:], [], {}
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
        solutions = self.solutions
        solutions.rates += len(solution)
        if solutions.rates > _REMEMBERED_RATES:
            solutions.clear()
            solutions.rates = 0
        solutions[self.key] = solution
        return solution
