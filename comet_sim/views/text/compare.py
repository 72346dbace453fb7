"""A comparison and a ranking as text."""

import textwrap
from collections.abc import Sequence

from comet_sim.analytic.estimate import Estimate
from comet_sim.program.time import whole_cycles
from comet_sim.report.compare.ranking import MEASURES, Entrant, Standing
from comet_sim.report.compare.sides import Row, Side, WaterfallStep
from comet_sim.views import readable
from comet_sim.views.text.estimate import extension_lines
from comet_sim.views.text.layout import number, paragraphs, table

_WIDTH = 100
_MEASURES = {"cycles": "printed total", "root_cycles": "root cost", "simulated": "simulation"}


def comparison_text(
    estimate: Estimate,
    steps: Sequence[WaterfallStep],
    findings: Sequence[str],
    nodes: Sequence[Row],
    levels: Sequence[Row],
) -> str:
    simulated = next(step.cycles for step in steps if step.name == "shared")
    headline = [
        f"Simulated      {simulated:,} cycles",
        f"Root cost      {_off(estimate.root_cycles, simulated)}",
        f"Printed total  {_off(estimate.cycles, simulated)}",
        f"Lower bound    {number(estimate.lower_bound_cycles)} cycles",
        *extension_lines(estimate),
    ]
    way = [(steps[0].adds, number(steps[0].cycles), "")]
    way += [
        (f"+ {s.adds} ({s.name})", number(s.cycles), f"{s.change_cycles:+,}") for s in steps[1:]
    ]
    legend = ["Cycles divide COMET's printed total, and the critical path of the simulation."]
    return paragraphs(
        headline,
        table(("Step", "Cycles", "Change"), way),
        ["Findings", *_bullets(findings or ["None: COMET's assumptions hold for this input."])],
        _side_by_side("Node", nodes),
        _side_by_side("Level", levels),
        legend,
    )


def ranking_text(entrants: Sequence[Entrant]) -> str:
    header = [cell for m in MEASURES for cell in (_MEASURES[m].capitalize(), "speed-up", "rank")]
    rows = [
        (
            entrant.name,
            *(cell for measure in MEASURES for cell in _cells(entrant.standings.get(measure))),
            "*" if entrant.rank_changed else "",
        )
        for entrant in entrants
    ]
    simulated = {entrant.name: entrant.standings["simulated"].cycles for entrant in entrants}
    changes = []
    for entrant in entrants:
        wrong: dict[str, list[str]] = {}
        for measure, others in entrant.overtakes.items():
            for other in others:
                wrong.setdefault(other, []).append(_MEASURES[measure])
        changes += [
            f"{entrant.name} takes "
            f"{readable.percent(1 - simulated[entrant.name] / simulated[other])} "
            f"less time than {other}, but not by COMET's {' or '.join(measures)}."
            for other, measures in wrong.items()
        ]
    verdict = ["* Changes of rank", *_bullets(changes)]
    priced = sum("cycles" in entrant.standings for entrant in entrants)
    if priced < 2:
        which = "only one" if priced else "none"
        verdict = [f"Nothing was compared: COMET can price {which} of these mappings."]
    elif not changes:
        among = f" about the {priced} mappings that it can price" if priced < len(entrants) else ""
        verdict = [f"The simulation reverses none of COMET's conclusions{among}."]
    return paragraphs(table(("Mapping", *header, ""), rows), verdict)


def _off(estimated: int, simulated: int) -> str:
    return f"{estimated:,} cycles  (COMET, {estimated / (simulated or 1) - 1:+.1%})"


def _bullets(sentences: Sequence[str]) -> list[str]:
    return [
        line
        for sentence in sentences
        for line in textwrap.wrap(sentence, _WIDTH, initial_indent="- ", subsequent_indent="  ")
    ]


def _cycles(cycles: float) -> str:
    return number(whole_cycles(cycles))


def _side_by_side(title: str, rows: Sequence[Row]) -> list[str]:
    def line(name: str, estimated: Side, simulated: Side) -> list[str]:
        formats = (_cycles, readable.size, readable.energy)
        pairs = zip(formats, estimated, simulated, strict=True)
        return [name, *(show(value) if value else "-" for show, *both in pairs for value in both)]

    lines = [
        line(readable.plain(r.name if r.node is None else f"{r.node} {r.name}", 30), *r[1:3])
        for r in rows
        if any((*r.estimated, *r.simulated))
    ]
    sides = ([row.estimated for row in rows], [row.simulated for row in rows])
    lines.append(line("Total", *(Side(*map(sum, zip(*side, strict=True))) for side in sides)))
    header = ("", "Cycles", "", "Traffic", "", "Energy", "")
    return table(header, [[title, *("COMET", "simulated") * 3], *lines])


def _cells(standing: Standing | None) -> tuple[str, str, str]:
    if standing is None:
        return "-", "-", "-"
    speedup = "-" if standing.speedup is None else f"{standing.speedup:.2f}x"
    return number(standing.cycles), speedup, str(standing.rank)
