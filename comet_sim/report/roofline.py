"""The roofline: MACs a cycle against MACs a byte, beneath the machine's peak and bandwidths."""

import re
from typing import NamedTuple

import numpy as np

from comet_sim.report.figures import Json
from comet_sim.report.report import Report
from comet_sim.report.tasks import add_up
from comet_sim.report.usage import members, rates


class Roof(NamedTuple):
    """The bandwidth of one level: that of its busiest kind of port, summed over all instances."""

    level: str
    port: str
    bytes_per_cycle: float
    # The run's MACs over the bytes through those ports.
    macs_per_byte: float


class Point(NamedTuple):
    """A workload, or a step of a model, against the first roof."""

    name: str
    macs_per_byte: float
    macs_per_cycle: float


class Roofline(NamedTuple):
    peak_macs_per_cycle: float
    macs_per_cycle: float
    # From the outermost level inward.
    roofs: list[Roof]
    points: list[Point]


def roofline(report: Report, found: Json) -> Roofline | None:
    """None for a run without MACs or without traffic."""
    setting, moved, rate = report.setting, report.usage.resource_bytes, rates(report.setting)
    peak = sum(setting.peak_macs_per_cycle.get(unit.level, 0) for unit in setting.units)
    busiest = _busiest_ports(report)
    if not (found["macs"] and peak and busiest):
        return None
    roofs = [
        Roof(level, port, float(rate[ports].sum()), found["macs"] / float(moved[ports].sum()))
        for level, port, ports in busiest
    ]
    return Roofline(peak, found["macs_per_cycle"], roofs, _points(report, found, busiest[0][2]))


def _busiest_ports(report: Report) -> list[tuple[str, str, list[int]]]:
    """For each level in use, outermost first: its busiest kind of port, and those ports."""
    setting, moved, rate = report.setting, report.usage.resource_bytes, rates(report.setting)
    of_level = members(one.group if one.kind == "port" else "" for one in setting.resources)
    found = []
    for level in sorted(setting.tariffs, key=lambda level: setting.tariffs[level].depth):
        own = np.array(of_level.get(level, []), np.int64)
        # A port's name is its memory's, its kind and, if the memory has several, its number.
        names = (setting.resources[port].name.removeprefix(level) for port in own.tolist())
        kinds = members(re.sub(r"^(\[\d+\])? | port \d+$", "", name) for name in names)
        # What issues transfers counts time, not bytes.
        ports = {kind: own[at] for kind, at in kinds.items() if not kind.startswith("issue on ")}
        share = {kind: moved[at].sum() / rate[at].sum() for kind, at in ports.items()}
        if any(share.values()):
            kind = max(share, key=share.__getitem__)
            found.append((level, kind, ports[kind].tolist()))
    return found


def _points(report: Report, found: Json, ports: list[int]) -> list[Point]:
    """A point for each group that has MACs and uses `ports`, if the run has several groups."""
    tasks = report.tasks
    if "model" in found:
        per_us = report.setting.frequency_ghz * 1e3
        spent = {n: (s["macs"], s["time_us"] * per_us) for n, s in found["model"]["steps"].items()}
    else:
        ended = {name: group for name, group in found["groups"].items() if group["end"]}
        spent = {name: (g["macs"], g["end"] - g["start"]) for name, g in ended.items()}
    by_task = tasks.by_task(tasks.load_bytes * np.isin(tasks.load_resource, ports))
    by_task *= report.trace.totals.executions.astype(np.float64) * tasks.chips
    by_label = add_up(tasks.label, by_task, len(tasks.labels))
    moved = {
        name: float(by_label[labels].sum())
        for name, labels in members(label.group for label in tasks.labels).items()
    }
    return [
        Point(name, report.counts.macs[name] / moved[name], macs / cycles)
        for name, (macs, cycles) in spent.items()
        if macs and cycles and moved.get(name) and len(found["groups"]) > 1
    ]
