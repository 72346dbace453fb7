"""A program made ready to run on a machine, and the loop that takes it from instant to instant."""

from dataclasses import replace
from time import monotonic

from simpy.core import Infinity

from comet_sim.machine.model import Machine
from comet_sim.program.program import Program
from comet_sim.sim.assembler import Assembler
from comet_sim.sim.contention import make_domains
from comet_sim.sim.cut_off import stop_unfinished
from comet_sim.sim.deadlock import deadlock, stuck_beside_background
from comet_sim.sim.interpreter import run_ready
from comet_sim.sim.packets.lateness import lengthen
from comet_sim.sim.periods.skipper import Skipper
from comet_sim.sim.processes.hardware import Processes
from comet_sim.sim.progress import Progress, TaskCount
from comet_sim.sim.recording import Recorder
from comet_sim.sim.scheduler import Scheduler
from comet_sim.trace.model import Trace

# The run pauses to store its rows and report progress after this many instants, or row values.
_INSTANTS_AT_A_TIME, _VALUES_AT_A_TIME = 20_000, 200_000


class Simulation:
    def __init__(
        self,
        program: Program,
        machine: Machine,
        *,
        ideal_links: bool,
        packet_scale: int = 0,
        timeline: bool = True,
    ) -> None:
        """The arguments are those of `engine.run`."""
        self.program, self.machine, self.packet_scale = program, machine, packet_scale
        self.scheduler, self.timeline = Scheduler(program.signals), timeline
        assembler = Assembler(machine, program.stages, with_occupancy=timeline)
        self.threads = [assembler.assemble(*numbered) for numbered in enumerate(program.threads)]
        self.tasks, self.spans = assembler.tasks, assembler.spans
        self.occupied = assembler.occupied
        # Whether the order in which threads run within an instant can matter.
        self.races = bool(assembler.watched)
        for signal in assembler.watched:
            self.scheduler.waiting[signal] = []
        # On packets, domains only tell which computations can be slowed.
        computes = any(task.kind == "compute" and task.loads for task in self.tasks)
        sharing = self.threads if computes or not packet_scale else []
        self.domains = make_domains(machine, sharing, ideal_links=ideal_links)

    def run(self, *, exact: bool, progress: Progress | None) -> Trace:
        scheduler, threads = self.scheduler, self.threads
        packets = (self.machine, self.packet_scale) if self.packet_scale else None
        # A loop that seems steady on packets may still be filling buffers, so none is skipped.
        exact = exact or bool(packets)
        processes = Processes(
            scheduler, threads, self.tasks, self.domains, exact=exact, packets=packets
        )
        recorder = Recorder(processes, self.machine, threads, self.occupied, timeline=self.timeline)
        scheduler.ready += threads
        scheduler.working = sum(not thread.background for thread in threads)
        skipper = Skipper(processes, threads, [] if exact else self.spans)
        started, count = monotonic(), None
        while not self._advance(processes, skipper):
            recorder.collect()
            if stuck_beside_background(scheduler, threads):
                raise deadlock(scheduler, threads)
            if progress:
                count = count or TaskCount(threads)
                if (done := count.fraction_done()) > 0:
                    progress(done, (monotonic() - started) * (1 - done) / done)
        cut_off = stop_unfinished(threads, scheduler.now)
        trace = recorder.trace(self.program, threads, self.tasks)
        if processes.packet_network:
            lengthen(trace.rows, processes.packet_network.late)
        return replace(trace, cut_off=cut_off)

    def _advance(self, processes: Processes, skipper: Skipper) -> bool:
        """Goes from instant to instant for a while, and says whether the run is over.

        In each instant the processes end what is due, and then the threads run. Only when all
        their requests are in are units granted and rates settled, so the order of the threads
        does not decide who is served.
        """
        scheduler, timer, due = self.scheduler, processes.timer, skipper.due
        ready, contested, changed = scheduler.ready, processes.contested, processes.changed
        peek, step, now = processes.env.peek, processes.env.step, scheduler.now
        for _ in range(_INSTANTS_AT_A_TIME):
            if len(scheduler.rows) > _VALUES_AT_A_TIME:
                break
            if ready:
                if self.races:
                    ready.sort(key=lambda thread: thread.name)
                run_ready(scheduler, timer)
            if not scheduler.working:
                return True
            if contested:
                for unit in contested:
                    unit.grant()
                contested.clear()
            if due:
                skipper.look()
            if changed:
                for bandwidth in changed:
                    bandwidth.settle(now)
                changed.clear()
            # The processes take up their new work. Any that takes no time prolongs the instant.
            while (then := peek()) == now:
                step()
            if ready or changed:
                continue
            if then == Infinity:
                raise deadlock(scheduler, self.threads)
            scheduler.now = now = int(then)
            step()
            while peek() == now:
                step()
        return False
