"""A report as one JSON object. `docs/reports.md` defines every key."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from comet_sim.program.time import TICKS_PER_CYCLE, whole_cycles
from comet_sim.report.counts import traffic_bytes
from comet_sim.report.model import model_figures
from comet_sim.report.path import CONTENTION
from comet_sim.report.report import Report
from comet_sim.report.tasks import add_up, title
from comet_sim.report.usage import STATES, members, peak_buffers

Json = dict[str, Any]


def figures(report: Report) -> Json:
    setting, energy, usage = report.setting, report.energy, report.usage
    macs = sum(report.counts.macs.values())
    peak = sum(setting.peak_macs_per_cycle.get(unit.level, 0) for unit in setting.units)
    levels = members(unit.level for unit in setting.units)
    groups = _groups(report)
    return {
        "format": 1,
        "hardware": setting.hardware,
        "network": setting.network,
        "cycles": report.cycles,
        "time_us": report.time_us,
        "macs": macs,
        "macs_per_cycle": _ratio(macs, report.cycles),
        "tera_macs_per_second": _ratio(macs, report.time_us) / 1e6,
        "share_of_peak_macs": _ratio(macs, peak * report.cycles),
        **({"model": model_figures(report, setting.served, groups)} if setting.served else {}),
        "energy_pj": energy.total_pj,
        "power_mw": _ratio(energy.total_pj, report.time_us) / 1e3,
        "energy_by_level": dict.fromkeys(setting.tariffs, 0.0) | energy.by_level,
        "energy_by_network": dict(energy.by_network),
        "energy_by_operation": energy.by_operation,
        "energy_by_tensor": energy.by_tensor,
        "energy_defaults": dict(energy.defaults),
        "traffic_bytes": traffic_bytes(report.counts, setting),
        "buffers": peak_buffers(report.trace, setting),
        "utilization": {
            level: float(usage.unit_share[units].mean()) for level, units in levels.items()
        },
        "unit_cycles": {
            level: dict(zip(STATES, usage.unit_cycles[units].mean(axis=0).tolist(), strict=True))
            for level, units in levels.items()
        },
        "bottleneck": report.bottleneck._asdict() if report.bottleneck else None,
        "lower_bound": report.bound._asdict() if report.bound else None,
        "critical_path": report.path.parts(report.cycles),
        "critical_path_by_operation": _path_by_operation(report),
        "contention_by_cause": _contention_by_cause(report),
        "operations": [row._asdict() for row in report.operations],
        "mapping": _mapping(report),
        "single_buffers": [
            {
                "group": each.group,
                "level": each.level,
                "tensors": list(each.tensors),
                "cycles": most,
            }
            for each, most in report.single_buffers.items()
        ],
        "ends": {name: group["end"] for name, group in groups.items() if group["end"] is not None}
        | {model: groups[last]["end"] for model, last in setting.last_groups.items()},
        "groups": groups,
        "collectives": [
            {"name": name, "group": group, "algorithm": algorithm}
            for name, group, algorithm in dict.fromkeys(
                (pick.name, pick.group, pick.algorithm) for pick in setting.picks
            )
        ],
        "slowdowns": _slowdowns(report),
        "units": {
            unit.name: dict(zip(STATES, cycles, strict=True))
            for unit, cycles in zip(setting.units, usage.unit_cycles.tolist(), strict=True)
        },
        "ports": _resources(report, "port"),
        "links": _resources(report, "link"),
        "tasks": sum(
            map(int.__mul__, report.trace.totals.executions.tolist(), report.tasks.size.tolist())
        ),
        "notes": list(setting.notes),
        "warnings": warnings(report),
    }


def warnings(report: Report) -> list[str]:
    found, trace = list(report.setting.warnings), report.trace
    found += dict.fromkeys(buffer.warning for buffer in report.single_buffers)
    if trace.traced_ticks < trace.end_ticks:
        path = ", the critical path" if report.path.untraced_ticks else ""
        found.append(
            f"the timeline ends at cycle {trace.traced_ticks // TICKS_PER_CYCLE:,} to bound memory:"
            f" pictures{path} and the causes of slowdowns stop there; totals do not"
        )
    return found


def _ratio(amount: float, base: float) -> float:
    return amount / base if base else 0.0


def _groups(report: Report) -> dict[str, Json]:
    """A row for each workload, scenario item or fused group, in the order in which they start."""
    tasks, totals = report.tasks, report.trace.totals
    ran = totals.executions > 0
    first = np.full(len(tasks.labels), np.iinfo(np.int64).max)
    last = np.full(len(tasks.labels), -1)
    np.minimum.at(first, tasks.label[ran], totals.first_start[ran])
    np.maximum.at(last, tasks.label[ran], totals.last_end[ran])
    spans: dict[str, tuple[int, int]] = {}
    for label, start, end in zip(tasks.labels, first.tolist(), last.tolist(), strict=True):
        if label.group and end >= 0:
            before = spans.get(label.group, (start, end))
            spans[label.group] = min(start, before[0]), max(end, before[1])
    energy, cut_off = report.energy.by_group, set(report.setting.unfinished)
    originals = {name: name for name in spans}
    for name, (original, later) in report.setting.copies.items():
        originals[name] = original
        spans[name] = spans[original][0] + later, spans[original][1] + later
    runs = Counter(originals.values())
    return {
        name: {
            "start": whole_cycles(start / TICKS_PER_CYCLE),
            "end": None if name in cut_off else whole_cycles(end / TICKS_PER_CYCLE),
            "macs": report.counts.macs[originals[name]] // runs[originals[name]],
            "energy_pj": energy.get(originals[name], 0.0) / runs[originals[name]],
        }
        for name, (start, end) in sorted(spans.items(), key=lambda item: item[1])
    }


def _path_by_operation(report: Report) -> dict[str, float]:
    shares, tasks = report.path.shares, report.tasks
    found: Counter[str] = Counter()
    cycles = shares.ticks.sum(axis=1) / TICKS_PER_CYCLE
    for label, amount in zip(tasks.label[shares.task].tolist(), cycles.tolist(), strict=True):
        found[title(tasks.labels[label])] += amount
    return dict(found.most_common())


def _contention_by_cause(report: Report) -> dict[str, float]:
    """The critical path's contention, divided among the causes of each transfer's slowdown."""
    shares, tasks = report.path.shares, report.tasks
    ticks = add_up(tasks.label[shares.task], shares.ticks[:, CONTENTION], len(tasks.labels))
    by_label = dict(zip(tasks.labels, (ticks / TICKS_PER_CYCLE).tolist(), strict=True))
    found: dict[str, float] = defaultdict(float)
    for slow in report.slowdowns:
        for cause, share in slow.causes if by_label[slow.label] else ():
            found[title(cause)] += by_label[slow.label] * share
    return dict(sorted(found.items(), key=lambda item: -item[1]))


def _mapping(report: Report) -> list[Json]:
    return [
        {
            "group": nest.group,
            "operation": nest.operation,
            "loops": [
                {"over": over or None, "factors": [*map(list, by)]} for over, by in nest.tiles
            ],
            "tile": dict(nest.extents),
        }
        for nest in report.setting.nests
    ]


def _slowdowns(report: Report) -> list[Json]:
    return [
        {
            "name": title(slow.label),
            "transfers": slow.transfers,
            "slowdown": slow.factor,
            "lost_cycles": slow.lost_cycles,
            "limit": report.setting.resources[slow.limit].name if slow.limit >= 0 else None,
            "causes": [{"name": title(label), "share": share} for label, share in slow.causes],
        }
        for slow in report.slowdowns
    ]


def _resources(report: Report, kind: str) -> dict[str, Json]:
    """The ports or links that carried anything."""
    usage, resources = report.usage, report.setting.resources
    return {
        resources[index].name: {
            "group": resources[index].group,
            "utilization": float(usage.resource_share[index]),
        }
        # Some ports count transfers issued, not bytes.
        | ({"bytes": float(usage.resource_bytes[index])} if kind == "link" else {})
        for index in np.flatnonzero(usage.resource_bytes).tolist()
        if resources[index].kind == kind
    }
