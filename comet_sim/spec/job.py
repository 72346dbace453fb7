"""Everything that one run needs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Tile
from comet_sim.spec.problem import Problem

if TYPE_CHECKING:
    from comet_sim.spec.kernel import Kernel
    from comet_sim.spec.multicast_matmul import MulticastMatmul
    from comet_sim.spec.noc_trace import NocTrace
    from comet_sim.spec.scenario import Scenario


@dataclass(frozen=True)
class Workload:
    """A problem with its mapping."""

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


class Origin(Protocol):
    """The inputs of a job, held in memory, from which it can be made again with changes."""

    @property
    def constants(self) -> Mapping[str, Any]:
        """Every constant by name, with defaults and overrides, and the dotted figures set."""

    @property
    def tuned(self) -> str | None:
        """The path of the user's table of tuned mappings."""

    @property
    def options(self) -> Mapping[str, Any]:
        """What else decides the job, beside its hardware, constants, sections and files."""

    def unread_files(self) -> list[Path]:
        """Those that only `job` opens: a tuned table, compilers' files, and a scenario's."""

    def section(self, key: str) -> Any:
        """The `formats.values.Value` under a top-level key as written, or None."""

    def hardware(self) -> Hardware: ...

    def problem(self) -> Problem:
        """As written, before the builder may have rewritten it."""

    def warnings(self) -> tuple[str, ...]:
        """Those of the hardware, the problem and the settings, with no mapping read or built."""

    def changed(
        self,
        *,
        constants: Mapping[str, Any] | None = None,
        arch: Any = None,
        workload: Any = None,
        problem: Mapping[str, Any] | None = None,
        mapping: Mapping[str, Any] | None = None,
        chips: Any = None,
        topology: str | None = None,
    ) -> Origin:
        """`constants` are laid over the old ones. The others replace what was there."""

    def job(self) -> Job: ...


@dataclass(frozen=True)
class Job:
    """Hardware and the work to run on it. `comet_sim.load` makes one."""

    hardware: Hardware
    workloads: tuple[Workload, ...] = ()
    # The text of each input, by name, for the report page.
    inputs: Mapping[str, str] = field(default_factory=dict, repr=False)
    warnings: tuple[str, ...] = ()
    # Choices made for the user, such as where a mapping came from.
    notes: tuple[str, ...] = ()
    scenario: Scenario | None = None
    kernel: Kernel | None = None
    replay: NocTrace | None = None
    multicast_matmul: MulticastMatmul | None = None
    # The most that the workloads hold in a chip's root memory at once, if it has a stated size.
    root_bytes: int = 0
    origin: Origin | None = field(default=None, repr=False, compare=False)
