"""Starts the processes of a run, and gives each task to the one that carries it out."""

from collections.abc import Callable, Sequence

from simpy import Environment

from comet_sim.machine.model import Machine
from comet_sim.sim.processes.bandwidth import BandwidthProcess, Solutions
from comet_sim.sim.processes.crowded import RATES_PER_CHANGE, CrowdedProcess
from comet_sim.sim.processes.network import FlowNetwork, NetworkModel
from comet_sim.sim.processes.timer import TimerProcess
from comet_sim.sim.processes.unit import UnitProcess
from comet_sim.sim.scheduler import Scheduler
from comet_sim.sim.state import (
    ASLEEP,
    BEFORE_FLOW,
    COMPUTING,
    FLOWING,
    IN_FLIGHT,
    QUEUED,
    TIMED,
    Domain,
    Execution,
    ThreadState,
)
from comet_sim.trace.model import Task


class Processes:
    def __init__(
        self,
        scheduler: Scheduler,
        threads: Sequence[ThreadState],
        tasks: Sequence[Task],
        domains: Sequence[Domain],
        *,
        exact: bool = True,
        packets: tuple[Machine, int] | None = None,
    ) -> None:
        """Without `exact`, domains that are crowded with flows are solved less often.

        With `packets`, a machine and the factor by which its packets are enlarged, each port and
        link is a process of its own, in place of the domains'.
        """
        self.env = env = Environment()
        self.scheduler, self.tasks = scheduler, tasks
        # Units to grant, and rates to settle, once all the threads of an instant have run.
        self.contested: dict[UnitProcess, None] = {}
        self.changed: dict[BandwidthProcess, None] = {}
        solutions = Solutions()
        self.bandwidth: list[BandwidthProcess] = []
        for domain in () if packets else domains:
            arguments = (env, domain, self._flow_ended, solutions, self.changed)
            if len(domain.classes) > RATES_PER_CHANGE:
                self.bandwidth.append(CrowdedProcess(*arguments, exact=exact))
            else:
                self.bandwidth.append(BandwidthProcess(*arguments))
        self.timer = TimerProcess(env, scheduler)
        self.flow_network = FlowNetwork(env, scheduler, self.bandwidth)
        self.network: NetworkModel = self.flow_network
        stream: Callable[[Execution], None] = self._stream_as_flow
        self.packet_network = None
        if packets:
            # Imported here, since most runs have no packets.
            from comet_sim.sim.processes.packet_network import PacketNetwork

            network = PacketNetwork(env, scheduler, *packets, self._flow_ended)
            self.network = self.packet_network = network
            network.prepare(threads)
            stream = network.stream
            env.process(self.flow_network.run())
        users: dict[int, set[ThreadState]] = {}
        for thread in threads:
            for task in thread.tasks:
                if task.unit >= 0:
                    users.setdefault(task.unit, set()).add(thread)
        self.units = {n: UnitProcess(env, scheduler, stream, self.contested) for n in users}
        for task in (task for thread in threads for task in thread.tasks):
            if task.unit >= 0:
                unit = self.units[task.unit]
                task.submit = unit.request if len(users[task.unit]) > 1 else unit.start
            elif tasks[task.number].kind == "transfer":
                # One that loads nothing only takes its time, in any model of the network.
                task.submit = (self.network if task.loads else self.flow_network).start
            else:
                task.submit = self.timer.start
        lives = [unit.run() for unit in self.units.values()]
        lives += [process.run() for process in self.bandwidth]
        for life in (*lives, self.network.run(), self.timer.run()):
            env.process(life)

    def postpone(self, execution: Execution, ticks: int, moved_bytes: float = 0) -> None:
        """Has an execution stand still for `ticks`. A flow is credited with `moved_bytes`."""
        task, phase = execution.task, execution.phase
        if phase == FLOWING:
            self._suspend_flow(execution, ticks, moved_bytes)
        elif phase == COMPUTING:
            self.units[task.unit].postpone(execution, ticks)
        elif phase == QUEUED:
            pass  # It has no time of its own: `UnitProcess.skip` moves the whole queue.
        elif phase == BEFORE_FLOW:
            self.flow_network.postpone(execution, ticks)
        elif phase in (TIMED, IN_FLIGHT) and self.tasks[task.number].kind == "transfer":
            self.network.postpone(execution, ticks)
        elif phase in (TIMED, ASLEEP):
            self.timer.postpone(execution, ticks)
        else:
            raise TypeError(f"period skipping does not know phase {phase} of an execution")

    def _suspend_flow(self, flow: Execution, ticks: int, moved_bytes: float) -> None:
        """Takes a flow off its ports and links, and books it to come back after `ticks`."""
        flows, now = flow.task.flows, self.scheduler.now
        assert flows is not None
        flow.left = max(0, flows.left(flow, now) - moved_bytes)
        flows.catch_up(now)
        flow.lost = lost = dict(flows.lost_by(flow))
        if moved_bytes and lost:
            limit = flows.limit if flows.limit >= 0 else max(lost, key=lost.__getitem__)
            lost[limit] = lost.get(limit, 0) + ticks - moved_bytes / flows.ceiling
        self.bandwidth[flows.domain.number].remove(flow)
        flow.phase = BEFORE_FLOW
        self.flow_network.calendar.book(flow, now + ticks)

    def _stream_as_flow(self, computation: Execution) -> None:
        flows, size = computation.task.flows, computation.task.size
        assert flows is not None
        self.bandwidth[flows.domain.number].add(flows, computation, size, computation.start)

    def _flow_ended(self, flow: Execution, limit: int) -> None:
        if flow.task.unit >= 0:
            self.units[flow.task.unit].finish(flow, limit)
        else:
            self.flow_network.leave(flow, limit)
