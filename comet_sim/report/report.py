"""Every figure of a run. Each is worked out when it is first read."""

from dataclasses import dataclass, field
from functools import cached_property

from comet_sim.program.program import SingleBuffer
from comet_sim.program.time import whole_cycles
from comet_sim.report.bottleneck import Bottleneck, find_bottleneck
from comet_sim.report.bound import LowerBound, find_bound
from comet_sim.report.buffering import costly_single_buffers
from comet_sim.report.contention import Contention, find_contention
from comet_sim.report.counts import Counts, count
from comet_sim.report.energy import Energy, price
from comet_sim.report.operations import OperationRow, operation_rows
from comet_sim.report.path import CriticalPath, critical_path
from comet_sim.report.slowdown import Slowdown, slowdowns
from comet_sim.report.tasks import Tasks, tabulate
from comet_sim.report.usage import Usage, measure
from comet_sim.trace.members import written_out
from comet_sim.trace.model import Trace
from comet_sim.trace.setting import Setting


@dataclass(frozen=True)
class Report:
    trace: Trace
    setting: Setting
    # The report that this one writes out, if it is a `by_instance`.
    merged: "Report | None" = field(default=None, repr=False)

    @property
    def cycles(self) -> int:
        return whole_cycles(self.trace.end_cycles)

    @property
    def time_us(self) -> float:
        return self.cycles / self.setting.frequency_ghz / 1e3

    @cached_property
    def by_instance(self) -> "Report":
        """The same run with tasks and rows for every member of its classes, for pictures."""
        if not any(task.members for task in self.trace.tasks):
            return self
        return Report(written_out(self.trace), self.setting, self)

    @cached_property
    def tasks(self) -> Tasks:
        return tabulate(self.trace.tasks)

    @cached_property
    def counts(self) -> Counts:
        return count(self.trace, self.setting)

    @cached_property
    def energy(self) -> Energy:
        return price(self.trace, self.setting, self.tasks, self.counts, self.time_us)

    @cached_property
    def usage(self) -> Usage:
        return measure(self.trace, self.setting, self.tasks, self.cycles)

    @cached_property
    def contention(self) -> Contention:
        if self.merged:
            return self.merged.contention.of_members(self.merged.trace, self.trace)
        return find_contention(self.trace, self.setting, self.tasks)

    @cached_property
    def path(self) -> CriticalPath:
        return critical_path(self.trace, self.tasks, self.contention)

    @cached_property
    def bottleneck(self) -> Bottleneck | None:
        return find_bottleneck(self.setting, self.tasks, self.usage, self.path)

    @cached_property
    def bound(self) -> LowerBound | None:
        return find_bound(self.trace, self.setting, self.tasks)

    @cached_property
    def operations(self) -> list[OperationRow]:
        return operation_rows(self.trace, self.setting, self.tasks, self.path)

    @cached_property
    def single_buffers(self) -> dict[SingleBuffer, float]:
        """Those that cost time, with the most cycles that a second slot could save."""
        if not self.setting.single_buffers or not self.bound:
            return {}
        least = self.bound.cycles
        return costly_single_buffers(self.trace, self.setting, self.tasks, self.path, least)

    @cached_property
    def slowdowns(self) -> list[Slowdown]:
        return slowdowns(self.trace, self.tasks, self.contention)
