"""The Gantt chart of a request to a whole model: one of each kind of layer, with its repeats."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from matplotlib.figure import Figure

from comet_sim.report.figures import figures
from comet_sim.report.report import Report
from comet_sim.views import readable
from comet_sim.views.plots import canvas
from comet_sim.views.plots.canvas import FAINT, LEFT, PAPER, PLOT_WIDTH, boxes, write
from comet_sim.views.text.model import request_headlines

Json = dict[str, Any]

# A lane and a colour for each kind of step.
_KINDS = {"matrix": "#8cb4e0", "vector": "#93cf8e", "collective": "#f0b56e", "wait": "#c5cad3"}
_PHASES = {"prefill": "#c3a6dd", "decode": "#e8d88a"}
_TOP, _LANE, _GAP, _LETTER = 76, 22, 30, 6.2


def model_gantt(report: Report) -> Figure:
    """The whole request to scale, and beneath it each part with its steps, on its own scale."""
    found = figures(report)
    model = found["model"]
    lanes = [[k for k in _KINDS if k in {s["kind"] for s in p["steps"]}] for p in model["layers"]]
    heights = [max(2, len(own)) * _LANE + _GAP for own in lanes]
    tops = list(accumulate(heights, initial=_TOP + _LANE + _GAP))
    (_, what), (_, tokens), *_ = request_headlines(model)
    figure = canvas.sheet(tops[-1] + 10, f"{found['hardware']}: {what}", f"Tokens: {tokens}")
    write(figure, LEFT - 10, _TOP + _LANE / 2, "whole request", ha="right", weight="bold")
    shares = [
        (f"{p['phase']} {p['name']}", p["runs"] * p["time_us"], 0, _PHASES[p["phase"]])
        for p in model["layers"]
    ]
    _draw(figure, _TOP, [""], shares)
    for part, own, top in zip(model["layers"], lanes, tops, strict=False):
        share = readable.percent(part["runs"] * part["time_us"] / found["time_us"])
        write(figure, LEFT - 10, top + 10, f"{part['phase']} {part['name']}", ha="right", size=8.5)
        repeats = f"\N{MULTIPLICATION SIGN}{part['runs']:,}: {share} of the time"
        write(figure, LEFT - 10, top + 28, repeats, ha="right", size=8, color=FAINT)
        bars = [
            (step["name"], step["time_us"], own.index(step["kind"]), _KINDS[step["kind"]])
            for step in part["steps"]
        ]
        _draw(figure, top, own, bars)
    return figure


def _draw(
    figure: Figure, top: float, lanes: Sequence[str], bars: Sequence[tuple[str, float, int, str]]
) -> None:
    """Bars end to end across the chart. Each is a name, a time, a lane and a colour."""
    height, total_us = len(lanes) * _LANE, sum(bar[1] for bar in bars)
    axes = canvas.panel(figure, LEFT, top, PLOT_WIDTH, height)
    axes.add_collection(boxes([0], PLOT_WIDTH, 0, height, facecolors=PAPER))
    left = 0.0
    for name, time_us, lane, colour in bars:
        width, y = PLOT_WIDTH * time_us / (total_us or 1), lane * _LANE
        right = left + max(width - 1, 1)
        axes.add_collection(boxes([left], right, y + 1, y + _LANE - 1, facecolors=colour))
        labels = (f"{name} {readable.duration(time_us)}", name, name.rpartition(" ")[2])
        label = next((text for text in labels if len(text) * _LETTER < width), "")
        write(figure, LEFT + left + width / 2, top + y + _LANE / 2, label, ha="center", size=8)
        left += width
    for lane, name in enumerate(lanes):
        write(figure, LEFT + PLOT_WIDTH + 6, top + (lane + 0.5) * _LANE, name, size=8, color=FAINT)
    for x, text, side in ((0, "0", "left"), (PLOT_WIDTH, readable.duration(total_us), "right")):
        write(figure, LEFT + x, top + height + 8, text, ha=side, size=8, color=FAINT)
