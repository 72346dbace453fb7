"""Everything that one run needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, TypeAlias

from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Tile
from comet_sim.spec.problem import Problem

if TYPE_CHECKING:
    from comet_sim.spec.kernel import Kernel
    from comet_sim.spec.multicast_matmul import MulticastMatmul
    from comet_sim.spec.noc_trace import NocTrace
    from comet_sim.spec.scenario import Exchange, Scenario
    from comet_sim.spec.transformer import Served


@dataclass(frozen=True)
class Workload:
    """A problem with its mapping."""

    kind: ClassVar[str] = "mapping"

    problem: Problem
    mapping: Tile
    # Tells workloads apart in a report, where a job has several.
    name: str = ""
    # The name of the scenario's model, if this is one of its groups.
    model: str = ""
    # The workloads and scenario items that must end before this one starts.
    after: tuple[str, ...] = ()
    # The cycle before which it does not start.
    start: float = 0
    # The root's children to run on, in order; all of them if empty.
    clusters: tuple[int, ...] = ()
    # By level: its share of each buffer that it has to divide with other workloads.
    room_bytes: Mapping[str, int] = field(default_factory=dict)
    # The least that each instance beneath the root sets aside for tensors kept on the chip. It is
    # more than its own need where a model keeps a tensor past it, for a later group.
    reserved_bytes: int = 0
    # The collectives among chips that first bring its inputs to where it needs them, in order.
    exchanges: tuple[Exchange, ...] = ()
    # A mapping for one chip runs on each of the first so many, on data of their own. Only a
    # workload that has the machine to itself may set this.
    chip_copies: int = 1


@dataclass(frozen=True)
class Repetition:
    """Stands for further runs of the workloads right before it, which nothing else overlaps.

    `simulate` puts these in place of equal workloads. Of loaded jobs, only a request to a
    whole model has any.
    """

    kind: ClassVar[str] = "repetition"

    name: str
    workloads: tuple[str, ...]
    # How often they run again.
    times: int
    after: tuple[str, ...] = ()


# Every kind of work. Each class has a `kind`, under which `run/lowered.py` lists its lowering.
Work: TypeAlias = "Workload | Repetition | Kernel | NocTrace | MulticastMatmul | Scenario"


@dataclass(frozen=True, repr=False)
class Job:
    """Hardware and the work to run on it. `comet_sim.load` makes one."""

    hardware: Hardware
    # All of it runs at once and contends for the hardware, except where `after` gives an order.
    work: tuple[Work, ...] = ()
    # The text of each input, by name, for the report page.
    inputs: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    # Choices made for the user, such as where a mapping came from.
    notes: tuple[str, ...] = ()
    # The most that the workloads hold in a chip's root memory at once, if it has a stated size.
    root_bytes: int = 0
    # Set if the work is one request to a whole model.
    served: Served | None = None

    def __repr__(self) -> str:
        kinds = Counter(each.kind for each in self.work)
        work = ", ".join(f"{count} {kind}{'s' * (count > 1)}" for kind, count in kinds.items())
        if len(self.work) == len(self.workloads) == 1:
            sizes = (f"{dim}={size}" for dim, size in self.workloads[0].problem.sizes.items())
            work += f" of {' '.join(sizes)}"
        chips = f" x {self.hardware.chips}" if self.hardware.chips > 1 else ""
        return f"<Job: {work or 'no work'} on {self.hardware.name}{chips}>"

    @property
    def workloads(self) -> tuple[Workload, ...]:
        """The part of the work that is problems with mappings."""
        return tuple(each for each in self.work if isinstance(each, Workload))

    def with_workloads(self, *workloads: Workload) -> Job:
        """A copy with these workloads in place of its own. Work of other kinds is kept."""
        others = (each for each in self.work if not isinstance(each, Workload))
        return replace(self, work=(*workloads, *others))
