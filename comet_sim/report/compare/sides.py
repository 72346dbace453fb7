"""Time, traffic and energy on both sides, by node and by level, and the steps between them."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from comet_sim.analytic.comet.energy import NETWORK
from comet_sim.analytic.estimate import Estimate
from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.report.energy import STATIC
from comet_sim.report.report import Report
from comet_sim.report.tasks import Floats, add_up
from comet_sim.spec.hardware import Hardware
from comet_sim.trace.model import Column

NETWORKS, OTHER = "(networks)", "(other)"
# From COMET's figure to the simulator's. All but the first are values of `--network`.
STEPS = {
    "comet": "COMET's root cost",
    "formula": "real dependencies",
    "ideal": "real routes and algorithms",
    "shared": "contention",
}


class WaterfallStep(NamedTuple):
    """One step on the way from COMET's figure to the simulator's, and the effect that it adds."""

    name: str
    adds: str
    cycles: int
    # From the step before.
    change_cycles: int


class Side(NamedTuple):
    # COMET: a part of its printed total. The simulation: a part of its critical path.
    cycles: float
    # Read and written.
    traffic_bytes: float
    energy_pj: float


class Row(NamedTuple):
    name: str
    estimated: Side
    simulated: Side
    # The number of a mapping node, and its depth in the tree.
    node: int | None = None
    depth: int = 0


def steps(cycles: Mapping[str, int]) -> tuple[WaterfallStep, ...]:
    """`cycles` has a figure for each of `STEPS`, and may have one for packets."""
    named = STEPS | ({"packets": "whole packets, served in turn"} if "packets" in cycles else {})
    totals = [cycles[name] for name in named]
    return tuple(
        WaterfallStep(name, adds, total, total - before)
        for (name, adds), total, before in zip(
            named.items(), totals, totals[:1] + totals, strict=False
        )
    )


def _path_cycles(report: Report) -> dict[int, float]:
    """The cycles of the critical path, by the node whose tasks they are spent in."""
    shares = report.path.shares
    return _by_task(report, shares.task, shares.ticks.sum(axis=1) / TICKS_PER_CYCLE)


def _by_task(report: Report, tasks: Column, amounts: Floats) -> dict[int, float]:
    """Adds up amounts of tasks by their nodes."""
    found: dict[int, float] = defaultdict(float)
    sums = add_up(tasks, amounts, len(report.trace.tasks)).tolist()
    for task, amount in zip(report.trace.tasks, sums, strict=True):
        found[task.label.node] += amount
    return found


def _energy_pj(report: Report) -> dict[int, float]:
    """By node. The report's charges for links name no node, so those are priced here."""
    tasks, resources = report.tasks, report.setting.resources
    prices = np.array([resource.energy_pj for resource in resources])[tasks.load_resource]
    crossed = tasks.moved_bytes(report.trace.totals.executions * tasks.chips)
    found = _by_task(report, tasks.load_task, crossed * prices)
    for charge in report.energy.charges:
        found[charge.label.node] += charge.energy_pj
    return found


def by_node(estimate: Estimate, report: Report) -> tuple[Row, ...]:
    cycles, energy = _path_cycles(report), _energy_pj(report)
    traffic: dict[int, float] = defaultdict(float)
    for (label, *_), bits in report.counts.bits.items():
        traffic[label.node] += bits / 8
    rows = [
        Row(
            node.name,
            Side(node.total_cycles, node.traffic_bytes, node.energy_pj),
            Side(cycles[node.number], traffic[node.number], energy[node.number]),
            node.number,
            node.depth,
        )
        for node in estimate.nodes
    ]
    return _with_the_rest(rows, report)


def by_level(hardware: Hardware, estimate: Estimate, report: Report) -> tuple[Row, ...]:
    """A node's time counts for its level, and every network's energy for one row."""
    on_path = _path_cycles(report)
    traffic: dict[str, float] = defaultdict(float)
    for (_, _, level, _), bits in report.counts.bits.items():
        traffic[level] += bits / 8
    estimated_pj: dict[str, float] = defaultdict(float)
    for row, energy_pj in estimate.energy_by_level.items():
        owners = [name for name in hardware.levels if f"{row}-".startswith(f"{name}-")]
        estimated_pj[NETWORKS if NETWORK in row else max(owners, key=len)] += energy_pj
    simulated_pj: dict[str, float] = defaultdict(float)
    for row, energy_pj in report.energy.by_level.items():
        simulated_pj[row if row in (*hardware.levels, STATIC) else NETWORKS] += energy_pj
    rows = []
    for name in (*hardware.levels, NETWORKS):
        nodes = [node for node in estimate.nodes if node.level == name]
        moved = sum(estimate.traffic_bytes.get(name, {}).values())
        estimated = Side(sum(node.total_cycles for node in nodes), moved, estimated_pj[name])
        simulated = Side(sum(on_path[n.number] for n in nodes), traffic[name], simulated_pj[name])
        rows.append(Row(name, estimated, simulated))
    return _with_the_rest(rows, report)


def _with_the_rest(rows: list[Row], report: Report) -> tuple[Row, ...]:
    """Adds a row for static energy and for time outside any task, so that the columns add up."""
    cycles = report.cycles - sum(row.simulated.cycles for row in rows)
    rest = Side(cycles if cycles >= 1 else 0, 0, report.energy.by_level.get(STATIC, 0))
    return (*rows, Row(OTHER, Side(0, 0, 0), rest)) if any(rest) else tuple(rows)
