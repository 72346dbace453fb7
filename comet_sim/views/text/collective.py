"""A collective's times as a table."""

from typing import Any

from comet_sim.spec.collective import AUTO
from comet_sim.views import readable
from comet_sim.views.text import layout

# Fixed widths line up the tables of several runs, one beneath another.
_WIDTHS = (10, 25, 15, 13, 11, 11)


def title(found: dict[str, Any]) -> str:
    line = f"{found['collective']} among {found['participants']} x {found['level']}"
    line += f" on {found['hardware']}"
    if found["groups"] > 1:
        line += f", {found['groups']} groups at once"
    if found["chunks"] > 1:
        line += f", in {found['chunks']} chunks"
    return readable.plain(line)


def table(found: dict[str, Any]) -> str:
    header = ("size", "algorithm", "cycles", "time (us)", "algbw GB/s", "busbw GB/s")
    rows = [
        (
            readable.size(row["bytes"]),
            row["algorithm"] + " (auto)" * (row["requested"] == AUTO),
            f"{row['cycles']:,}",
            *(f"{row[key]:,.3f}" for key in ("time_us", "algorithm_gb_per_s", "bus_gb_per_s")),
        )
        for row in found["rows"]
    ]
    lines = layout.table(header, rows, left=(1,), min_widths=_WIDTHS)
    return layout.paragraphs([title(found)], lines)
