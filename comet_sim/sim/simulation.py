"""A program made ready to run on a machine, and the loop that takes it from instant to instant."""

from collections.abc import Callable
from dataclasses import replace
from time import monotonic

from simpy.core import Infinity

from comet_sim.machine.model import Machine
from comet_sim.program.program import Program
from comet_sim.sim.code import Assembler
from comet_sim.sim.contention import make_domains
from comet_sim.sim.cut_off import stop_unfinished
from comet_sim.sim.deadlock import deadlock, stuck_beside_background
from comet_sim.sim.kernel import Kernel
from comet_sim.sim.periods.skipper import Skipper
from comet_sim.sim.progress import fraction_done
from comet_sim.sim.recording import Recorder
from comet_sim.sim.state import Runner
from comet_sim.sim.threads import run_ready
from comet_sim.trace.model import Trace

# Called now and then with the fraction of the work that is done and the seconds expected to remain.
Progress = Callable[[float, float], None]
_INSTANTS_AT_A_TIME, _VALUES_AT_A_TIME = 20_000, 200_000


class Simulation:
    def __init__(self, program: Program, machine: Machine, *, ideal_links: bool) -> None:
        self.program, self.machine = program, machine
        self.kernel = kernel = Kernel(program.signals)
        assembler = Assembler(machine, kernel.unit)
        self.runners = [assembler.runner(*numbered) for numbered in enumerate(program.threads)]
        self.tasks, self.seats = assembler.tasks, assembler.seats
        # Whether the order in which threads run within an instant can matter.
        self.races = bool(assembler.watched)
        for signal in assembler.watched:
            kernel.waiting[signal] = []
        domains = make_domains(
            kernel.clock, kernel.finish, machine, self.runners, ideal_links=ideal_links
        )
        for domain in domains:
            domain.changed = kernel.changed

    def run(self, *, exact: bool, progress: Progress | None, timeline: bool = True) -> Trace:
        kernel, runners = self.kernel, self.runners
        recorder = Recorder(kernel, self.machine, runners, timeline=timeline)
        kernel.ready += runners
        kernel.working = sum(not runner.background for runner in runners)
        skipper = Skipper(kernel, runners, [] if exact else self.seats)
        started = monotonic()
        while not _advance(kernel, runners, skipper, races=self.races):
            recorder.collect()
            if stuck_beside_background(kernel, runners):
                raise deadlock(kernel, runners)
            if progress and (done := fraction_done(runners)):
                progress(done, (monotonic() - started) * (1 - done) / done)
        cut_off = stop_unfinished(runners, kernel.now)
        return replace(recorder.trace(self.program, runners, self.tasks), cut_off=cut_off)


def _advance(kernel: Kernel, runners: list[Runner], skipper: Skipper, *, races: bool) -> bool:
    """Goes from instant to instant for a while, and says whether the run is over."""
    env, changed, due = kernel.clock.env, kernel.changed, skipper.due
    peek, step = env.peek, env.step
    for _ in range(_INSTANTS_AT_A_TIME):
        if len(kernel.rows) > _VALUES_AT_A_TIME:
            break
        if kernel.ready:
            if races:
                kernel.ready.sort(key=lambda runner: runner.name)
            run_ready(kernel)
        if not kernel.working:
            return True
        if kernel.contested:
            kernel.grant_units()
        if due:
            skipper.look()
        if changed:
            for domain in changed:
                domain.settle(kernel.now)
            changed.clear()
        now = peek()
        if now == Infinity:
            raise deadlock(kernel, runners)
        kernel.now = int(now)
        step()
    return False
