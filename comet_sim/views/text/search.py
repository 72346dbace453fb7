"""A search's findings as text."""

import textwrap
from typing import Any

from comet_sim.views import readable
from comet_sim.views.text.layout import paragraphs, table

OBJECTIVE_NAMES = {"latency": "latency", "energy": "energy", "edp": "latency x energy"}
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
    chosen, objective = found["chosen"], OBJECTIVE_NAMES[found["objective"]]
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
