"""A search's findings as text, and its latency-energy front as a plot."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

from comet_sim.views import readable
from comet_sim.views.text.estimate import paragraphs, table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OBJECTIVES = {"latency": "latency", "energy": "energy", "edp": "latency x energy"}
_ENDINGS = {
    "exhausted": "That was the whole space, so this is its best.",
    "converged": "It stopped when further rounds gained nothing.",
    "time": "It stopped at the time budget.",
    "disconnected": "It stopped when the cluster was lost.",
}
_CHECKS = {
    "whole": "passed, on every element",
    "sample": "passed, on a sample",
    "structure": "not run on values, for its size; `comet-sim verify` goes further",
}
_MOST_ROWS = 10


def summary(found: dict[str, Any], passed: bool, scope: str) -> str:
    chosen, objective = found["chosen"], _OBJECTIVES[found["objective"]]
    caps = [readable.energy(cap) for cap in [found["max_energy_pj"]] if cap]
    caps += [readable.power(cap) for cap in [found["max_power_mw"]] if cap]
    bound = (
        f"{found['lower_bound_cycles']:,} cycles, {readable.energy(found['lower_bound_energy_pj'])}"
    )
    if found["over_bound"]:
        bound += f" for any mapping; the best is at {found['over_bound']:.2f}x in {objective}"
    tried = f"{found['candidates']:,} candidates, {found['simulated']:,} simulated"
    tried += f" ({found['wrong']:,} failed `verify`)" if found["wrong"] else ""
    tried += f", {found['refused']:,} unable to run" if found["refused"] else ""
    lines = {
        "Goal": f"least {objective}" + (f" within {' and '.join(caps)}" if caps else ""),
        "Best": _cost(chosen),
        "Mapping": chosen["mapping"],
        "Verify": _CHECKS[scope] if passed else "FAILED: it does not compute the problem",
        "Lower bound": bound,
        "COMET's pick": _comet(found["comet_pick"], objective),
        "Searched": f"{tried}. {_ENDINGS[found['stopped']]}",
    }
    head = [
        line
        for name, value in lines.items()
        for line in textwrap.wrap(
            value, 100, initial_indent=f"{name:14}", subsequent_indent=" " * 14
        )
    ]
    return paragraphs(head, _front(found["front"]))


def _cost(point: dict[str, Any]) -> str:
    spent = f"{readable.energy(point['energy_pj'])}, {readable.power(point['power_mw'])}"
    return f"{point['cycles']:,} cycles, {spent}"


def _comet(pick: dict[str, Any] | None, objective: str) -> str:
    if pick is None:
        return "none could be priced and simulated; see the warnings"
    standing = f"{pick['over_best']:.2f}x the best in {objective}"
    standing += "" if pick["within_caps"] else ", but over the cap"
    return (
        f"{_cost(pick)} when simulated, {standing}; its model says {pick['estimated_cycles']:,}"
        f" cycles, {readable.energy(pick['estimated_energy_pj'])}"
    )


def _front(front: list[dict[str, Any]]) -> list[str]:
    last, steps = len(front) - 1, min(len(front), _MOST_ROWS) - 1
    shown = [round(step * last / (steps or 1)) for step in range(steps + 1)]
    rows = [
        (
            f"{index + 1} of {len(front)}",
            f"{front[index]['cycles']:,}",
            f"{front[index]['energy_pj']:,.0f}",
            readable.power(front[index]["power_mw"]),
        )
        for index in shown
    ]
    return table(("Latency-energy front", "cycles", "energy (pJ)", "power"), rows)


def plot(found: dict[str, Any]) -> Figure:
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    figure = Figure(figsize=(8, 4.6), layout="constrained")
    axes = figure.subplots()
    cycles, energy_pj = zip(*found["points"], strict=True)
    # Far-off mappings would squeeze the front into a corner.
    across, up = _range(found, "cycles"), _range(found, "energy_pj")
    beyond = sum(x > across[1] or y > up[1] for x, y in found["points"])
    label = "simulated" + f"\n({beyond} off the chart)" * (beyond > 0)
    axes.scatter(cycles, energy_pj, s=14, color="#aab2bf", label=label)
    cycles, energy_pj = zip(*((p["cycles"], p["energy_pj"]) for p in found["front"]), strict=True)
    axes.step(cycles, energy_pj, "o-", where="post", color="C0", markersize=4, label="front")
    marks = (("chosen", "best", "*", "C1"), ("comet_pick", "COMET's pick", "s", "C4"))
    for key, label, marker, colour in marks:
        if point := found[key]:
            at = point["cycles"], point["energy_pj"]
            axes.plot(*at, marker, markersize=14, fillstyle="none", color=colour, label=label)
    axes.axvline(found["lower_bound_cycles"], color="black", lw=0.8, ls=":", label="lower bound")
    axes.axhline(found["lower_bound_energy_pj"], color="black", lw=0.8, ls=":")
    axes.set(xlabel="latency (cycles)", ylabel="energy")
    axes.set_title(f"Search for least {_OBJECTIVES[found['objective']]}")
    axes.set(xlim=across, ylim=up)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.yaxis.set_major_formatter(lambda pj, _: EngFormatter("J").format_data(pj * 1e-12))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def _range(found: dict[str, Any], key: str) -> tuple[float, float]:
    least = found[f"lower_bound_{key}"]
    most = max(1, *(point[key] for point in (*found["front"], found["comet_pick"]) if point))
    margin = max(most - least, 0.05 * most)
    return max(0, least - 0.1 * margin), most + 0.6 * margin
