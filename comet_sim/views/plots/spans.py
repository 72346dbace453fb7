"""Marks the skipped spans on a chart."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from comet_sim.views.plots.canvas import FAINT, LEFT, PLOT_WIDTH, boxes, write
from comet_sim.views.plots.timeline import Timeline
from comet_sim.views.readable import repeated

_MOST_LABELS = 40


def draw_spans(
    figure: Figure,
    axes: Axes,
    shown: Timeline,
    top: float,
    heights: Sequence[Sequence[tuple[float, float]]],
) -> None:
    """Labels each skipped span above `top`, and hatches its ranges in `heights`."""
    sides = shown.x([(span.start, span.end) for span in shown.spans]).reshape(-1, 2) * PLOT_WIDTH
    hatched = [
        (*side, *stretch) for side, own in zip(sides, heights, strict=True) for stretch in own
    ]
    if hatched:
        style = {"facecolors": "white", "edgecolors": "#b9c0cb", "linewidths": 0.5, "hatch": "///"}
        x0, x1, y0, y1 = np.transpose(hatched)
        axes.add_collection(boxes(x0, x1, y0, y1, zorder=3, **style))
        x, folded = shown.places * PLOT_WIDTH, np.flatnonzero(shown.folds)
        y0, y1 = axes.get_ylim()
        axes.add_collection(boxes(x[folded], x[folded + 1], y0, y1, facecolors="white", zorder=0.2))
    taken: list[tuple[float, float]] = []
    # The longest spans get their labels first.
    for index in np.argsort([span.start - span.end for span in shown.spans], kind="stable"):
        (left, right), times = sides[index], shown.spans[index].times
        for label in (repeated(times), f"\N{MULTIPLICATION SIGN}{times:,}"):
            middle, half = (left + right) / 2, 3.3 * len(label) + 4
            if all(middle + half <= a or middle - half >= b for a, b in taken):
                taken.append((middle - half, middle + half))
                write(figure, LEFT + middle, top - 14, label, ha="center", size=8, color=FAINT)
                bracket = [left, left, right, right], [-2, -6, -6, -2]
                axes.plot(*bracket, color=FAINT, linewidth=0.7, clip_on=False)
                break
        if len(taken) == _MOST_LABELS:
            break
