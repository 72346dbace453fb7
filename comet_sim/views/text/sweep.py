"""A sweep's rows as CSV and as a table."""

import csv
import io
from collections.abc import Callable, Sequence
from typing import Any

from comet_sim.views import readable
from comet_sim.views.text.layout import paragraphs, table

Row = dict[str, Any]

_MOST_ROWS = 40
_MOST_CROSSOVERS = 8
_MODEL_HEADER = ("first token", "a token", "tokens/s", "energy/token")
_MODEL_CELLS: dict[str, Callable[[float], str]] = {
    "time_to_first_token_ms": lambda ms: readable.duration(ms * 1e3),
    "time_per_token_ms": lambda ms: readable.duration(ms * 1e3),
    "tokens_per_second": "{:,.1f}".format,
    "joules_per_token": lambda joules: readable.energy(joules * 1e12),
}


def csv_text(rows: Sequence[Row]) -> str:
    buffer = io.StringIO()
    lines = [*map(list, rows[:1]), *(list(row.values()) for row in rows)]
    csv.writer(buffer).writerows([_inert(cell) for cell in line] for line in lines)
    return buffer.getvalue()


def _inert(cell: object) -> object:
    """The cell, after an apostrophe if a spreadsheet would otherwise run it as a formula."""
    if not isinstance(cell, str):
        return cell
    return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + readable.plain(cell)


def summary(axes: Sequence[str], rows: Sequence[Row], crossovers: Sequence[Row]) -> str:
    cells, models = [], any("tokens_per_second" in row for row in rows)
    for row in rows[:_MOST_ROWS]:
        figures = ["failed", "", "", ""]
        if row["status"] == "ok":
            figures = [f"{row['cycles']:,}", readable.duration(row["time_us"])]
            figures += [readable.energy(row["energy_pj"]), readable.power(row["power_mw"])]
        if models:
            figures += [shown(row[key]) if row[key] else "" for key, shown in _MODEL_CELLS.items()]
        cells.append([*(readable.plain(str(row[axis]), 30) for axis in axes), *figures])
    lines = table((*axes, "cycles", "time", "energy", "power", *_MODEL_HEADER * models), cells)
    if len(rows) > _MOST_ROWS:
        lines.append(f"... and {len(rows) - _MOST_ROWS:,} more")
    failed = [f"{point_name(axes, row)} failed: {row['error']}" for row in rows if row["error"]]
    more = [f"... and {len(failed) - 5:,} more failed"] if len(failed) > 5 else []
    overtaking = list(map(_overtaking, crossovers[:_MOST_CROSSOVERS]))
    if hidden := len(crossovers) - len(overtaking):
        overtaking.append(f"... and {hidden:,} more crossovers: see --json")
    return paragraphs(lines, overtaking, failed[:5] + more)


def _overtaking(found: Row) -> str:
    winner, loser = (
        point_name([found["axis"]], {found["axis"]: found[key]}) for key in ("winner", "loser")
    )
    before, after = found["between"]
    figure = "time" if found["figure"] == "time_us" else "energy"
    text = f"{winner} overtakes {loser} in {figure} between {found['along']}={before} and {after}"
    return text + (f", at {point_name(list(found['at']), found['at'])}" if found["at"] else "")


def point_name(axes: Sequence[str], row: Row) -> str:
    named = (row[a] if a in ("design", "workload", "arch") else f"{a}={row[a]}" for a in axes)
    return readable.plain(", ".join(map(str, named)), 50)
