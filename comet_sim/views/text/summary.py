"""A run on one screen."""

import textwrap

from comet_sim.report.figures import figures
from comet_sim.report.report import Report
from comet_sim.views.readable import plain
from comet_sim.views.text import tables
from comet_sim.views.text.tables import Table

WIDTH = 100
HEIGHT = 36
_INDENT = 15
_MOST_SLOWDOWNS = 3


def summary(report: Report) -> str:
    found = figures(report)
    lines = []
    notes = [("Note", note) for note in report.setting.notes[:2]]
    for name, value in tables.headlines(report, found) + notes:
        lines += _wrapped(name.ljust(_INDENT), value)
    lines += _laid_out(tables.units(report, found), 4) + _laid_out(tables.memories(found), 6)
    footnote = tables.defaults(found)
    footer = ["", *_wrapped("* ", f"rests on defaults: {footnote}")] if footnote else []
    groups, slowed = tables.groups(found), tables.slowdowns(found)
    networks = _laid_out(tables.networks(found), 4)
    slowest = _laid_out(slowed._replace(rows=slowed.rows[:_MOST_SLOWDOWNS]), _MOST_SLOWDOWNS)
    room = HEIGHT - len(lines) - len(footer) - 2
    # The rows of a model's groups say more than these two tables, if there is no room for all.
    many_workloads = sum(group["macs"] > 0 for group in found["groups"].values()) > 2
    if not many_workloads or len(networks + slowest) + len(groups.rows) <= room:
        lines += networks + slowest
        room -= len(networks + slowest)
    return "\n".join(lines + _laid_out(groups, max(room, 4)) + footer)


def _wrapped(lead: str, value: str) -> list[str]:
    return textwrap.wrap(
        plain(value), WIDTH, initial_indent=lead, subsequent_indent=" " * len(lead), max_lines=2
    )


def _laid_out(table: Table, most_lines: int) -> list[str]:
    if not table.rows:
        return []
    shown = table.rows if len(table.rows) <= most_lines else table.rows[: most_lines - 1]
    rows = [[plain(cell) for cell in row] for row in (table.header, *shown)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    while sum(widths) + 2 * (len(widths) - 1) > WIDTH:
        widths[widths.index(max(widths))] -= 1
    # A list of causes reads better cut at its end than in its middle.
    for row in rows:
        if len(row[-1]) > widths[-1]:
            row[-1] = row[-1][: widths[-1] - 2] + ".."
    lines = [""]
    for row in rows:
        cells = (
            plain(cell, width).ljust(width) if index in table.names else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        lines.append("  ".join(cells).rstrip())
    if hidden := len(table.rows) - len(shown):
        lines.append(f"... and {hidden:,} more: see --json, or report.html from --out")
    return lines
