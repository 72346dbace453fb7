"""The network: takes transfers from threads, and reports when they leave and arrive."""

from typing import Protocol

from simpy import Environment

from comet_sim.sim.processes.alarms import Calendar, Life
from comet_sim.sim.processes.bandwidth import BandwidthProcess
from comet_sim.sim.scheduler import Scheduler
from comet_sim.sim.state import BEFORE_FLOW, IN_FLIGHT, TIMED, Execution


class NetworkModel(Protocol):
    """What the rest of the simulator asks of a network.

    A network reports back through the scheduler: `ended` when a transfer's last byte has left, and
    `arrived` for each entry of the task's `arrivals` when those targets have it.
    """

    def run(self) -> Life:
        """Its simpy process, which may start others."""

    def start(self, transfer: Execution) -> None:
        """Takes a transfer that a thread issues now."""

    def postpone(self, transfer: Execution, ticks: int) -> None:
        """Has a transfer or an arrival stand still while its loop is skipped."""


class FlowNetwork:
    """Carries each transfer as a fluid, at its fair share of the ports and links on its route."""

    __slots__ = ("bandwidth", "calendar", "scheduler")

    def __init__(
        self, env: Environment, scheduler: Scheduler, bandwidth: list[BandwidthProcess]
    ) -> None:
        self.scheduler = scheduler
        self.bandwidth = bandwidth
        self.calendar = Calendar(env)

    def run(self) -> Life:
        """Sleeps until a transfer is due, and takes it to its next stage.

        A transfer waits out its issue delay, moves its bytes, and flies to its targets. Moving
        takes a known time if nothing can slow it. Otherwise a `BandwidthProcess` times that stage.
        """
        scheduler, calendar = self.scheduler, self.calendar
        while True:
            now = yield from calendar.sleep()
            for transfer in calendar.pop(now):
                if transfer.phase == IN_FLIGHT:
                    scheduler.arrived(transfer)
                elif transfer.phase == TIMED:
                    self.leave(transfer, -1)
                else:
                    flows = transfer.task.flows
                    assert flows is not None
                    self.bandwidth[flows.domain.number].add(flows, transfer, transfer.left, now)

    def start(self, transfer: Execution) -> None:
        task, now = transfer.task, transfer.start
        if task.first_start < 0:
            task.first_start = now
        flows = task.flows
        if flows is None:
            self.calendar.book(transfer, now + task.delay + task.ticks)
        elif task.delay:
            transfer.phase, transfer.left = BEFORE_FLOW, task.size
            self.calendar.book(transfer, now + task.delay)
        else:
            self.bandwidth[flows.domain.number].add(flows, transfer, task.size, now)

    def leave(self, transfer: Execution, limit: int) -> None:
        """Reports that the last byte has left, and sets it on its way to the targets."""
        task, now = transfer.task, self.scheduler.now
        row = self.scheduler.ended(transfer, limit, now + task.latency)
        for latency, signals in task.arrivals:
            arrival = Execution(transfer.thread, task, now, row, IN_FLIGHT)
            arrival.signals = signals
            self.calendar.book(arrival, now + latency)

    def postpone(self, transfer: Execution, ticks: int) -> None:
        if ticks:
            self.calendar.book(transfer, transfer.due + ticks)
