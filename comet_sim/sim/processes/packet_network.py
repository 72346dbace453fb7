"""The network as packets: cuts transfers up, and reports when they have left and arrived."""

from collections.abc import Callable, Iterator, Sequence
from math import ceil
from typing import NamedTuple

from simpy import Environment

from comet_sim.machine.model import Machine
from comet_sim.machine.routing import choice_of, route
from comet_sim.program.instructions import Body, Branch, Compute, Delay, Instruction, Loop, Transfer
from comet_sim.program.time import TICKS_PER_CYCLE, ticks
from comet_sim.sim.packets.itinerary import Fabric, Itinerary, Start
from comet_sim.sim.packets.lateness import Late
from comet_sim.sim.packets.queues import Message, Packet, Source
from comet_sim.sim.packets.sizes import PacketSizes
from comet_sim.sim.processes.alarms import Calendar, Life
from comet_sim.sim.scheduler import Scheduler
from comet_sim.sim.state import AS_PACKETS, BUSY, IN_FLIGHT, Execution, TaskState, ThreadState


class _Plan(NamedTuple):
    """How every execution of one task is sent."""

    itinerary: Itinerary
    # The packets that each strand sends.
    packets: int
    # The least ticks from one of them to the next, where the sender cannot fill its port.
    pace_ticks: float = 0
    # The resource that stands for the issuer's time, or -1; and the ticks to issue a packet.
    issuer: int = -1
    issue_ticks: int = 0
    # How much of the leaving is hidden behind the issue of the next transfer.
    hidden_ticks: int = 0
    # Whether its packets answer requests.
    answers: bool = False
    # By target: the ticks from the last byte's leaving to its arrival, with nothing in the way.
    flights: tuple[int, ...] = (0,)
    # By target: the signals of its arrival.
    arrived: tuple[tuple[int, ...], ...] = ()


class PacketNetwork:
    """Carries each transfer as packets, which a process for each port and link sends in turn.

    A transfer never leaves or arrives sooner than it would alone as a flow, so the two models
    agree where nothing is in the way.
    """

    def __init__(
        self,
        env: Environment,
        scheduler: Scheduler,
        machine: Machine,
        packet_scale: int,
        streamed: Callable[[Execution, int], None],
    ) -> None:
        """`streamed` is told each computation that ends, and the port that cost it most or -1."""
        self.streamed = streamed
        self.scheduler, self.machine, self.packet_scale = scheduler, machine, packet_scale
        self.calendar = Calendar(env)
        self.fabric = Fabric(env, machine)
        self.sizes = PacketSizes(machine)
        self.plans: dict[TaskState, _Plan] = {}
        # The message of each execution that is in the calendar.
        self.messages: dict[Execution, Message] = {}
        # When each issuer has issued all that it has been given.
        self.issued_at: dict[int, int] = {}
        # The transfers that were held up after they had left.
        self.late: list[Late] = []

    def prepare(self, threads: Sequence[ThreadState]) -> None:
        """Plans every task that will go as packets, and so starts their ports and links."""
        known: dict[Transfer, _Plan] = {}
        for thread in threads:
            for task, item in zip(thread.tasks, _timed(thread.body), strict=True):
                if task.loads and isinstance(item, Transfer):
                    # What the data stands for has no bearing on its way.
                    move = item._replace(moves=()) if item.moves else item
                    if move not in known:
                        known[move] = self._plan_transfer(task, move)
                    # Arrivals that take no time alone, and so count as sent, may take some here.
                    self.plans[task], task.sent = known[move], move.sent
                elif task.flows:
                    itinerary = self.fabric.for_streams(task.loads)
                    packets = self._packets(task, itinerary)
                    self.plans[task] = _Plan(itinerary, packets, task.ticks / packets)
        self.fabric.mark_lone_feeders()

    def run(self) -> Life:
        """Sleeps until a transfer has left its source or reached a target, and tells its thread."""
        calendar = self.calendar
        while True:
            now = yield from calendar.sleep()
            for execution in calendar.pop(now):
                message = self.messages.pop(execution)
                if execution.phase == IN_FLIGHT:
                    self._arrive(execution, message)
                elif execution.task.unit >= 0:
                    self.streamed(execution, _costliest(message))
                else:
                    self._release(message)

    def start(self, transfer: Execution) -> None:
        task, now = transfer.task, transfer.start
        if task.first_start < 0:
            task.first_start = now
        plan = self.plans[task]
        issued = now
        if plan.issuer >= 0:
            issued = max(now, self.issued_at.get(plan.issuer, 0)) + plan.issue_ticks
            self.issued_at[plan.issuer] = issued
        # It stays open until it has arrived, so that a flush waits for that.
        transfer.thread.open += 1
        message = self._send(transfer, plan, issued + task.delay, self._sent, self._delivered)
        if issued > now + plan.issue_ticks:
            message.lost[plan.issuer] = issued - now - plan.issue_ticks

    def stream(self, computation: Execution) -> None:
        """Moves a computation's operands through their ports, at the pace of its unit."""
        self._send(
            computation,
            self.plans[computation.task],
            computation.start,
            self._sent,
            lambda *_: None,
        )

    def postpone(self, transfer: Execution, ticks: int) -> None:
        raise TypeError("loops are not skipped on packets: buffers may still be filling")

    def _plan_transfer(self, task: TaskState, move: Transfer) -> _Plan:
        ends = move.sources, move.targets, move.via
        way, itinerary = route(self.machine, *ends, task.size), self.fabric.for_transfer(move)
        bare = route(self.machine, *ends) if way.fixed_loads else way
        flights = tuple(map(ticks, way.latency_cycles))
        issuer, issue_cycles = way.fixed_loads[0] if way.fixed_loads else (-1, 0)
        packets = self._packets(task, itinerary)
        return _Plan(
            itinerary,
            packets,
            task.size / packets / way.max_bytes_per_cycle * TICKS_PER_CYCLE,
            issuer,
            int(issue_cycles * TICKS_PER_CYCLE),
            ticks(way.latency_cycles[0] - bare.latency_cycles[0]),
            choice_of(move.via).purpose == "read",
            flights,
            move.arrived,
        )

    def _packets(self, task: TaskState, itinerary: Itinerary) -> int:
        whole = task.size / self.sizes.on(task.loads) / self.packet_scale
        widest = max([start.share for starts in itinerary.starts for start in starts])
        return max(1, ceil(whole * widest - 1e-6))

    def _send(
        self,
        execution: Execution,
        plan: _Plan,
        ready: int,
        on_sent: Callable[[Message], None],
        on_delivered: Callable[[Message, int], None],
    ) -> Message:
        """Queues an execution's packets at its sources. The first may leave at the time `ready`."""
        starts, deliveries = plan.itinerary
        message = Message(execution, on_sent, on_delivered, plan.packets * sum(map(len, starts)))
        message.undelivered = [plan.packets * each for each in deliveries]
        message.arrives_at, message.awaited = [0] * len(deliveries), len(deliveries)
        execution.phase, execution.lost = AS_PACKETS, message.lost
        execution.left = execution.task.size
        for together in starts:
            Source(_cut(message, plan, together, ready), pipelined=plan.answers)
        return message

    def _sent(self, message: Message) -> None:
        """Books the time at which the last byte has left."""
        execution, task = message.execution, message.execution.task
        alone = execution.start + task.delay + task.ticks
        left = message.sent_at - self.plans[task].hidden_ticks
        self.messages[execution] = message
        self.calendar.book(execution, max(alone, left, int(self.fabric.env.now)))

    def _release(self, message: Message) -> None:
        """Records a transfer that has left, and lets its thread go on."""
        transfer, now = message.execution, self.scheduler.now
        message.released_at = now
        landing = now + transfer.task.latency
        message.row = self.scheduler.ended(transfer, _costliest(message), landing)
        # Its thread has something under way until the last target has it.
        transfer.phase = IN_FLIGHT
        transfer.thread.executions[transfer] = None
        for target, undelivered in enumerate(message.undelivered):
            if not undelivered:
                self._delivered(message, target)

    def _delivered(self, message: Message, target: int) -> None:
        """Books the arrival at a target, once the transfer has a row to name as its cause."""
        if message.row < 0:
            return
        transfer = message.execution
        plan = self.plans[transfer.task]
        due = max(message.arrives_at[target], message.released_at + plan.flights[target])
        message.arrives_at[target] = due
        arrival = Execution(transfer.thread, transfer.task, due, message.row, IN_FLIGHT)
        arrival.signals = plan.arrived[target] if target < len(plan.arrived) else ()
        self.messages[arrival] = message
        self.calendar.book(arrival, due)

    def _arrive(self, arrival: Execution, message: Message) -> None:
        scheduler, thread, task = self.scheduler, arrival.thread, arrival.task
        scheduler.arrived(arrival)
        message.awaited -= 1
        if message.awaited:
            return
        del thread.executions[message.execution]
        task.last_end = max(task.last_end, scheduler.now)
        if (held := scheduler.now - task.latency - message.released_at) > 0:
            thread.counters[task.counter_offset + BUSY] += held
            self.late.append(Late(message.row, held, _costliest(message)))
        thread.open -= 1
        if thread.flushing and not thread.open:
            thread.flushing = False
            scheduler.resume(thread, message.row)


def _timed(body: Body) -> Iterator[Instruction]:
    """The instructions that the assembler makes tasks of, in its order."""
    for item in body:
        if isinstance(item, Loop):
            yield from _timed(item.body if item.count > 0 else ())
        elif isinstance(item, Branch):
            yield from _timed(item.then + item.otherwise)
        elif isinstance(item, Compute | Transfer) or (
            isinstance(item, Delay) and item.label is not None and not item.absolute
        ):
            yield item


def _cut(message: Message, plan: _Plan, starts: list[Start], ready: int) -> Iterator[Packet]:
    """The packets that leave by one port, in order."""
    size, pace = message.execution.task.size / plan.packets, plan.pace_ticks
    gap = max(pace, plan.issue_ticks) if plan.answers else pace
    for number in range(plan.packets):
        head, tail = ready + int(number * gap), ready + int((number + 1) * pace)
        for start in starts:
            yield Packet(message, number, size * start.share, head, tail, start.hops)


def _costliest(message: Message) -> int:
    """The port or link that has held a message's packets up longest, or -1."""
    return max(message.lost, key=message.lost.__getitem__, default=-1)
