"""A collective's times as a table, and as a plot across algorithms."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from comet_sim.spec.collective import ALGORITHMS, AUTO
from comet_sim.views import readable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Algorithms often tie, so each has a hollow marker of its own as well as a colour.
_MARKERS = "osD^v<>phX"


def title(found: dict[str, Any]) -> str:
    line = f"{found['collective']} among {found['participants']} x {found['level']}"
    line += f" on {found['hardware']}"
    if found["groups"] > 1:
        line += f", {found['groups']} groups at once"
    if found["chunks"] > 1:
        line += f", in {found['chunks']} chunks"
    return readable.plain(line)


def table(found: dict[str, Any]) -> str:
    names = [row["algorithm"] + " (auto)" * (row["requested"] == AUTO) for row in found["rows"]]
    width = max([25, *map(len, names)])
    columns = "{:>10}  {:<" + str(width) + "}  {:>15}  {:>13}  {:>11}  {:>11}"
    header = columns.format("size", "algorithm", "cycles", "time (us)", "algbw GB/s", "busbw GB/s")
    lines = [title(found), "", header]
    for row, name in zip(found["rows"], names, strict=True):
        figures = (f"{row[key]:,.3f}" for key in ("time_us", "algorithm_gb_per_s", "bus_gb_per_s"))
        lines.append(
            columns.format(readable.size(row["bytes"]), name, f"{row['cycles']:,}", *figures)
        )
    return "\n".join(lines)


def plot(found: dict[str, Any]) -> Figure:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.2), layout="constrained")
    figure.suptitle(title(found), parse_math=False)
    curves: dict[str, list[dict[str, Any]]] = {}
    for row in sorted(found["rows"], key=lambda row: row["bytes"]):
        curves.setdefault(row["requested"], []).append(row)
    sizes = sorted({row["bytes"] for row in found["rows"]})
    ticks = sizes[:: -(-len(sizes) // 6)]
    panels = {"time_us": "time (us)", "bus_gb_per_s": "bus bandwidth (GB/s)"}
    for axes, (key, label) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for name, rows in curves.items():
            style: dict[str, Any] = {"color": "black", "linestyle": ":", "marker": ".", "zorder": 3}
            if name != AUTO:
                number = ALGORITHMS.index(name)
                style = {"color": f"C{number}", "marker": _MARKERS[number], "fillstyle": "none"}
            axes.plot([r["bytes"] for r in rows], [r[key] for r in rows], label=name, **style)
        axes.set_xscale("log", base=2)
        axes.set_xticks(ticks, [readable.size(size) for size in ticks])
        axes.set(xlabel="size", ylabel=label)
        axes.grid(alpha=0.3)
    times, rates = figure.axes
    times.set_yscale("log")
    rates.set_ylim(bottom=0)
    figure.legend(*times.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure
