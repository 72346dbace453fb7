"""Marks the skipped spans on a chart."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from comet_sim.views.canvas import FAINT, LEFT, PLOT_WIDTH, boxes, write
from comet_sim.views.text import repeated
from comet_sim.views.timeline import Timeline

_MOST_LABELS = 40


def draw_spans(
    figure: Figure,
    axes: Axes,
    shown: Timeline,
    top: float,
    heights: Mapping[int, Sequence[tuple[float, float]]],
) -> None:
    """Labels each span above `top`. One that is not written out is hatched, at its `heights`."""
    sides = shown.x([(span.start, span.end) for span in shown.spans]).reshape(-1, 2) * PLOT_WIDTH
    hatched = [
        (*side, *stretch)
        for span, side in zip(shown.spans, sides, strict=True)
        for stretch in heights.get(span.number, [axes.get_ylim()])
    ]
    if hatched and not shown.unfolded:
        style = {"facecolors": "white", "edgecolors": "#b9c0cb", "linewidths": 0.5, "hatch": "///"}
        axes.add_collection(boxes(*np.transpose(hatched), zorder=3, **style), autolim=False)
        folded = np.flatnonzero(shown.folds)
        folds = (shown.places[side] * PLOT_WIDTH for side in (folded, folded + 1))
        axes.add_collection(boxes(*folds, *axes.get_ylim(), facecolors="white", zorder=0.2))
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
