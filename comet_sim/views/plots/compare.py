"""The waterfall chart: from COMET's root cost to the simulated latency."""

from collections.abc import Sequence
from textwrap import fill

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from comet_sim.analytic.estimate import Estimate
from comet_sim.report.compare.sides import WaterfallStep
from comet_sim.views.plots.canvas import DPI, FAINT, INK, RULE

_TOTAL, _SLOWER, _FASTER = "#3b76b7", "#d9622b", "#4aa564"
_HALF_BAR = 0.3


def waterfall(steps: Sequence[WaterfallStep], estimate: Estimate) -> Figure:
    first, *changes = steps
    last, bound = steps[-1].cycles, estimate.lower_bound_cycles or 0
    # (name, from, to, colour, figure)
    bars = [(first.adds, 0, first.cycles, _TOTAL, f"{first.cycles:,}")]
    for name, adds, cycles, change in changes:
        colour = _SLOWER if change > 0 else _FASTER
        bars.append(
            (f"{fill(adds, 18)}\n({name})", cycles - change, cycles, colour, f"{change:+,}")
        )
    bars.append(
        ("on packets" if steps[-1].name == "packets" else "simulated", 0, last, _TOTAL, f"{last:,}")
    )

    figure = Figure(figsize=(10, 5), dpi=DPI, layout="constrained", facecolor="white")
    axes = figure.subplots()
    for x, (_, start, end, colour, label) in enumerate(bars):
        axes.bar(x, end - start, 2 * _HALF_BAR, start, color=colour, zorder=2)
        axes.annotate(
            label,
            (x, max(start, end)),
            (0, 5),
            textcoords="offset points",
            ha="center",
            color=INK,
            bbox={"facecolor": "white", "linewidth": 0, "pad": 1},
        )
        if x + 1 < len(bars):
            axes.hlines(end, x - _HALF_BAR, x + 1 + _HALF_BAR, colors=INK, linewidth=0.7, zorder=3)
    marks = (("lower bound", bound, "--"), ("COMET's printed total", estimate.cycles, ":"))
    for name, cycles, style in marks:
        axes.axhline(cycles, color=FAINT, linestyle=style, label=f"{name}: {cycles:,.0f}")
    axes.set_ylim(0, 1.12 * max(estimate.cycles, *(step.cycles for step in steps), 1))
    axes.set_xticks(range(len(bars)), [name for name, *_ in bars])
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set_ylabel("cycles")
    axes.grid(axis="y", color=RULE, linewidth=0.6)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title("From COMET's estimate to the simulation", loc="left", weight="bold", color=INK)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
