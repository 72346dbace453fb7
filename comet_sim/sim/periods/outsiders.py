"""The threads that share ports, links or units with a loop, and how long they let it repeat."""

from collections.abc import Iterable
from functools import cached_property

from comet_sim.sim import code
from comet_sim.sim.kernel import Kernel
from comet_sim.sim.periods.teams import Member, stations
from comet_sim.sim.state import FLOWS, QUEUED, Job, Runner, Step
from comet_sim.sim.stations import Station

NEVER = float("inf")
# The threads outside a loop, each with its steps that meet those of the loop.
Outsiders = dict[Runner, set[Step]]


class Neighbourhood:
    """Who uses each station, and who gives each signal."""

    def __init__(self, kernel: Kernel, runners: list[Runner]) -> None:
        self.kernel = kernel
        self.runners = runners

    @cached_property
    def _users(self) -> dict[Station, Outsiders]:
        users: dict[Station, Outsiders] = {}
        for runner in self.runners:
            for step in runner.steps:
                for station in stations(step):
                    users.setdefault(station, {}).setdefault(runner, set()).add(step)
        return users

    @cached_property
    def _givers(self) -> dict[int, Runner | None]:
        """None where several threads give a signal."""
        givers: dict[int, Runner | None] = {}
        for runner in self.runners:
            for op in runner.code:
                for signal in code.given_by(op):
                    if givers.setdefault(signal, runner) is not runner:
                        givers[signal] = None
        return givers

    def outsiders(self, members: Iterable[Member], inside: set[Runner]) -> Outsiders:
        found: Outsiders = {}
        used = dict.fromkeys(s for m in members for step in m.steps for s in stations(step))
        for station in used:
            for runner, steps in self._users[station].items():
                if runner not in inside:
                    found[runner] = found[runner] | steps if runner in found else steps
        return found

    def next_move(
        self, runner: Runner, known: dict[Runner, float], ends: dict[Job, float]
    ) -> float:
        """The earliest time at which a thread can do anything new.

        `known` starts with the threads that stand still, and `ends` has the flows that share
        with them. A thread that waits for a signal moves no sooner than the one that gives it.
        """
        chain: list[tuple[Runner, float]] = []
        time = NEVER
        while runner not in known:
            known[runner] = NEVER
            own = min((ends.get(job) or self._due(job) for job in runner.jobs), default=NEVER)
            chain.append((runner, own))
            op, signal, _, _ = runner.code[runner.pc - 1]
            if op == code.TAKE and self.kernel.waiting[signal] is runner:
                giver = self._givers.get(signal)
                if giver is not None:
                    runner = giver
                    continue
            elif runner.jobs or runner.done:
                break
            time = self._next_event(known, ends)
            break
        else:
            time = known[runner]
        for runner, own in reversed(chain):
            time = known[runner] = min(time, own)
        return time

    def _next_event(self, known: dict[Runner, float], ends: dict[Job, float]) -> float:
        """Anyone may end a wait on a test."""
        jobs = (job for runner in self.runners if runner not in known for job in runner.jobs)
        others = min((ends.get(job) or self._due(job) for job in jobs), default=NEVER)
        return min(others, min(known.values()))

    def _due(self, job: Job) -> float:
        now, flows = self.kernel.now, job.step.flows
        if job.phase == FLOWS:
            assert flows is not None
            return now + flows.left(job, now) / (flows.rate or flows.ceiling)
        return now if job.phase == QUEUED else job.due
