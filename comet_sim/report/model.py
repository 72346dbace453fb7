"""The figures of one request to a whole model: the report's `model`."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from comet_sim.report.report import Report
from comet_sim.spec.transformer import PartRuns, Served

Json = dict[str, Any]


def model_figures(report: Report, served: Served, groups: Mapping[str, Json]) -> Json:
    """`groups` are the report's. Each has the span of its first run, and the totals of all."""
    cycles_per_us, known = report.setting.frequency_ghz * 1e3, served["figures"]
    runs: Counter[str] = Counter()
    for part in served["parts"]:
        runs.update(part["groups"])
    steps = {
        name: {
            "kind": served["steps"][name][1],
            "runs": round(runs[name]),
            "time_us": (group["end"] - group["start"]) / cycles_per_us,
            "macs": group["macs"] / runs[name],
            "energy_pj": group["energy_pj"] / runs[name],
        }
        for name, group in groups.items()
    }
    decoding = (n for part in served["parts"] if part["phase"] == "decode" for n in part["groups"])
    first_us = min((groups[n]["start"] for n in decoding), default=report.cycles) / cycles_per_us
    later_tokens = known["generate"] - 1
    return known | {
        "time_to_first_token_ms": first_us / 1e3,
        "time_per_token_ms": (report.time_us - first_us) / later_tokens / 1e3
        if later_tokens
        else None,
        "tokens_per_second": served["tokens"] / report.time_us * 1e6,
        "joules_per_token": report.energy.total_pj / served["tokens"] / 1e12,
        "layers": [_layer(part, served, steps) for part in served["parts"]],
        "steps": steps,
    }


def _layer(part: PartRuns, served: Served, steps: Mapping[str, Json]) -> Json:
    """The mean figures of one run of a part, and the time of each of its steps in their order."""
    each = {name: runs / part["runs"] for name, runs in part["groups"].items()}
    times: defaultdict[tuple[str, ...], float] = defaultdict(float)
    for name, runs in each.items():
        times[tuple(served["steps"][name])] += runs * steps[name]["time_us"]
    return {
        **{key: value for key, value in part.items() if key != "groups"},
        **{
            key: sum(runs * steps[name][key] for name, runs in each.items())
            for key in ("time_us", "macs", "energy_pj")
        },
        "steps": [
            {"name": name, "kind": kind, "time_us": us} for (name, kind), us in times.items()
        ],
    }
