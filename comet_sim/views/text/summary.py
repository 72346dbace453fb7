"""A run on one screen."""

import textwrap

from comet_sim.report.figures import figures
from comet_sim.report.report import Report
from comet_sim.views.readable import plain
from comet_sim.views.text import layout, model, tables
from comet_sim.views.text.tables import FigureTable

WIDTH = 100
HEIGHT = 48
_INDENT = 15
_MOST_SLOWDOWNS = 3
_MOST_OPERATIONS = 5


def summary(report: Report) -> str:
    found = figures(report)
    lines = []
    notes = [("Note", note) for note in report.setting.notes[:2]]
    request = model.request_headlines(found["model"]) if "model" in found else []
    headlines = tables.headlines(report, found)
    if request:
        # A whole model has too many mappings and operations for a screen. Its steps stand for them.
        headlines = [line for line in headlines if line[0] not in ("Mapping", "")]
    for name, value in request + headlines + notes:
        lines += _wrapped(name.ljust(_INDENT), value)
    footnote = tables.defaults(found)
    footer = ["", *_wrapped("* ", f"rests on defaults: {footnote}")] if footnote else []
    if request:
        lines += _laid_out(model.layers(found), HEIGHT) + _laid_out(tables.networks(found), 4)
        room = HEIGHT - len(lines) - len(footer) - 2
        return "\n".join(lines + _laid_out(model.steps(found), max(room, 6)) + footer)
    lines += _laid_out(tables.operations(found), _MOST_OPERATIONS)
    lines += _laid_out(tables.units(report, found), 4) + _laid_out(tables.memories(found), 6)
    groups, slowed = tables.groups(found), tables.slowdowns(found)
    networks = _laid_out(tables.networks(found), 4)
    slowest = _laid_out(slowed._replace(rows=slowed.rows[:_MOST_SLOWDOWNS]), _MOST_SLOWDOWNS)
    room = HEIGHT - len(lines) - len(footer) - 2
    # If the screen cannot hold everything, a model's groups displace these two tables.
    many_workloads = sum(group["macs"] > 0 for group in found["groups"].values()) > 2
    if not many_workloads or len(networks + slowest) + len(groups.rows) <= room:
        lines += networks + slowest
        room -= len(networks + slowest)
    return "\n".join(lines + _laid_out(groups, max(room, 4)) + footer)


def _wrapped(lead: str, value: str) -> list[str]:
    return textwrap.wrap(
        plain(value), WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead), max_lines=2
    )


def _laid_out(table: FigureTable, most_lines: int) -> list[str]:
    """A table cut to `most_lines` rows, of which the last counts any that were left out."""
    if not table.rows:
        return []
    shown = table.rows if len(table.rows) <= most_lines else table.rows[: most_lines - 1]
    lines = ["", *layout.table(table.header, shown, table.names, WIDTH)]
    if hidden := len(table.rows) - len(shown):
        lines.append(f"... and {hidden:,} more: see --json, or report.html from --out")
    return lines
