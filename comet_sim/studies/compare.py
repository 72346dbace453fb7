"""A simulation beside COMET's estimate, for one mapping or for several."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from comet_sim.analytic.bound import limits
from comet_sim.analytic.estimate import Estimate, estimate, price
from comet_sim.analytic.traffic import traffic_bytes
from comet_sim.errors import InputError
from comet_sim.files import remove_outdated, replacing
from comet_sim.machine.build import build_machine
from comet_sim.report import counts
from comet_sim.report.compare.findings import Evidence, findings
from comet_sim.report.compare.ranking import Entrant, rank
from comet_sim.report.compare.sides import STEPS, Row, WaterfallStep, by_level, by_node, steps
from comet_sim.run.result import Result
from comet_sim.run.simulate import simulate
from comet_sim.spec.job import Job
from comet_sim.studies.estimate import priceable
from comet_sim.views.text.compare import comparison_text, ranking_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Progress = Callable[[float, float], None]
# Flows and packets that differ by less than this are within the error of either.
_AGREEMENT = 0.03


@dataclass(frozen=True, repr=False, eq=False)
class Comparison:
    """One mapping, simulated and estimated. `print(comparison)` gives the terminal's tables."""

    simulated: Result
    estimated: Estimate
    # From COMET's root cost to the simulated latency.
    steps: tuple[WaterfallStep, ...]
    findings: tuple[str, ...]
    nodes: tuple[Row, ...]
    levels: tuple[Row, ...]
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": 1,
            "simulated": self.simulated.to_dict(),
            "estimated": self.estimated.to_dict(),
            "steps": [step._asdict() for step in self.steps],
            "findings": list(self.findings),
            "nodes": [{"number": row.node} | _sides(row) for row in self.nodes],
            "levels": [_sides(row) for row in self.levels],
            "warnings": list(self.warnings),
        }

    def waterfall(self) -> Figure:
        """The steps as a chart."""
        from comet_sim.views.plots.compare import waterfall

        return waterfall(self.steps, self.estimated)

    def save(self, directory: str | PathLike[str], picture: str = "png") -> list[Path]:
        """Writes the files of the run, and `compare.json` and the waterfall chart."""
        from comet_sim.views.plots.canvas import rendered

        chart = self.waterfall()
        contents = {f"waterfall.{kind}": rendered(chart, kind) for kind in ("png", picture.lower())}
        return self.simulated.save(directory, picture) + _write(directory, self.to_dict(), contents)

    def __str__(self) -> str:
        return comparison_text(self.estimated, self.steps, self.findings, self.nodes, self.levels)

    def __repr__(self) -> str:
        estimated, simulated = self.steps[0].cycles, self.simulated.cycles
        return f"<Comparison: {estimated:,} cycles estimated, {simulated:,} simulated>"


@dataclass(frozen=True)
class Ranking:
    """Several mappings, in the order given. `print(ranking)` gives the terminal's table."""

    mappings: tuple[Entrant, ...]
    warnings: tuple[str, ...] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": 1,
            "mappings": [
                {"name": entrant.name, "rank_changed": entrant.rank_changed}
                | {measure: found._asdict() for measure, found in entrant.standings.items()}
                for entrant in self.mappings
            ],
            "warnings": list(self.warnings),
        }

    def save(self, directory: str | PathLike[str]) -> list[Path]:
        """Writes `compare.json`."""
        if Path(directory, "compare.json").is_file():
            remove_outdated(Path(directory, f"waterfall.{kind}") for kind in ("png", "svg", "pdf"))
        return _write(directory, self.to_dict(), {})

    def __str__(self) -> str:
        return ranking_text(self.mappings)


@overload
def compare(
    job: Job, *, exact: bool = ..., packets: bool = ..., progress: Progress | None = ...
) -> Comparison: ...
@overload
def compare(
    job: Mapping[str, Job],
    *,
    exact: bool = ...,
    packets: bool = ...,
    progress: Progress | None = ...,
) -> Ranking: ...
def compare(
    job: Job | Mapping[str, Job],
    *,
    exact: bool = False,
    packets: bool = False,
    progress: Progress | None = None,
) -> Comparison | Ranking:
    """Sets a job's simulation beside COMET's estimate, and explains the difference.

    Given a dictionary of jobs by name, it ranks them instead. `exact` and `progress` are those of
    `simulate`; the progress starts again with each run. `packets` adds a last step on the packet
    model, which shows whether flows can be trusted for the mapping.
    """

    def run(one: Job, network: str) -> Result:
        return simulate(one, exact=exact, network=network, progress=progress)

    if not isinstance(job, Job | Mapping):
        cause = f"compare takes a job or a dictionary of jobs, not a {type(job).__name__}"
        raise InputError(cause, remedy='Write compare({"fused": job, "unfused": other}).')
    if packets and not isinstance(job, Job):
        raise InputError("a ranking has no steps to add packets to", remedy="Compare one mapping.")
    return _compare(job, run, packets) if isinstance(job, Job) else _rank(job, run)


def _compare(job: Job, run: Callable[[Job, str], Result], packets: bool) -> Comparison:
    job, estimated = priceable(job)
    simulated = run(job, "shared")
    cycles = {"comet": estimated.root_cycles, "shared": simulated.cycles}
    cycles |= {network: run(job, network).cycles for network in STEPS if network not in cycles}
    report, machine = simulated.report, build_machine(job.hardware)
    nodes, levels = by_node(estimated, report), by_level(job.hardware, estimated, report)
    path = steps(cycles)
    evidence = Evidence(
        estimated, price(job), limits(job, machine), report, path, nodes, levels, job.hardware
    )
    warnings = [*simulated.warnings, *estimated.warnings]
    algorithms = {pick.node: pick.algorithm for pick in report.setting.picks}
    counted = counts.traffic_bytes(report.counts, report.setting)
    if counted != traffic_bytes(machine, job.workloads[0], algorithms):
        warnings.append(
            "the simulator's traffic counters differ from the closed-form counts. That is a fault "
            "of comet-sim: do not rely on this run, and please report it."
        )
    found = findings(evidence)
    if packets:
        on_packets = run(job, "packets")
        path = steps(cycles | {"packets": on_packets.cycles})
        found += (_verdict(simulated, on_packets),)
    return Comparison(simulated, estimated, path, found, nodes, levels, _once(warnings))


def _verdict(on_flows: Result, on_packets: Result) -> str:
    """Whether the two models of the network agree, with any note on how the packets were cut."""
    change = on_packets.cycles / max(on_flows.cycles, 1) - 1
    trust = "can be trusted" if abs(change) <= _AGREEMENT else "are only a rough guide"
    notes = on_packets.report.setting.notes
    cut = [note for note in notes if note not in on_flows.report.setting.notes]
    return " ".join([f"On packets the latency changes by {change:+.1%}, so flows {trust}.", *cut])


def _rank(jobs: Mapping[str, Job], run: Callable[[Job, str], Result]) -> Ranking:
    if len(jobs) < 2:
        raise InputError(
            "a ranking needs two or more mappings",
            remedy="Name several, or compare one on its own.",
        )
    sizes = {name: [w.problem.sizes for w in job.workloads] for name, job in jobs.items()}
    first = next(iter(jobs))
    cycles: dict[str, dict[str, int]] = {}
    warnings: list[str] = []
    for name, job in jobs.items():
        if sizes[name] != sizes[first]:
            warnings.append(f"{name} and {first} are not of one problem: their sizes differ")
        result = run(job, "shared")
        cycles[name] = {"simulated": result.cycles}
        warnings += result.warnings
        try:
            found = estimate(job)
        except InputError as error:
            warnings.append(f"{name} is only simulated: {error.cause}")
        else:
            cycles[name] |= {"cycles": found.cycles, "root_cycles": found.root_cycles}
            warnings += found.warnings
            warnings += [f"{name}: the estimate extends COMET to {it}" for it in found.extensions]
    return Ranking(rank(cycles), _once(warnings))


def _once(warnings: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(warnings))


def _sides(row: Row) -> dict[str, Any]:
    return {
        "name": row.name,
        "estimated": row.estimated._asdict(),
        "simulated": row.simulated._asdict(),
    }


def _write(
    directory: str | PathLike[str], figures: dict[str, Any], pictures: dict[str, bytes]
) -> list[Path]:
    contents = {"compare.json": (json.dumps(figures, indent=1) + "\n").encode(), **pictures}
    for name, content in contents.items():
        with replacing(Path(directory, name)) as temporary:
            temporary.write_bytes(content)
    return [Path(directory, name) for name in contents]
