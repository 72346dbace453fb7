"""A collective's time and bus bandwidth against its size, with a curve for each algorithm."""

from typing import Any

from matplotlib.figure import Figure

from comet_sim.spec.collective import ALGORITHMS, AUTO
from comet_sim.views import readable
from comet_sim.views.text.collective import title

# Algorithms often tie, so each has a hollow marker of its own as well as a colour.
_MARKERS = "osD^v<>phX"


def plot(found: dict[str, Any]) -> Figure:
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
