"""Everything that one run needs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Tile
from comet_sim.spec.problem import Problem


@dataclass(frozen=True)
class Workload:
    """A problem with its mapping."""

    problem: Problem
    mapping: Tile
    # Tells workloads apart in a report, where a job has several.
    name: str = ""
    # The workloads that must end before this one starts.
    after: tuple[str, ...] = ()
    # The root's children to run on, in order; all of them if empty.
    clusters: tuple[int, ...] = ()


@dataclass(frozen=True)
class Job:
    """Hardware and the work to run on it. `comet_sim.load` makes one."""

    hardware: Hardware
    workloads: tuple[Workload, ...] = ()
    # The text of each input, by name, for the report page.
    inputs: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
