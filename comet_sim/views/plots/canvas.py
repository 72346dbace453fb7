"""What the charts share: a figure laid out in pixels, text that stays text, and the time axis."""

import io
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from comet_sim.errors import InputError
from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.report.report import Report
from comet_sim.report.tasks import Floats
from comet_sim.trace.model import Column
from comet_sim.views.plots.lanes import colour_keys
from comet_sim.views.plots.timeline import Timeline
from comet_sim.views.readable import plain

DPI = 100
WIDTH, LEFT, RIGHT = 1500, 200, 110
PLOT_WIDTH = WIDTH - LEFT - RIGHT
INK, FAINT, RULE, PAPER = "#1c2430", "#667085", "#d5d9e0", "#f5f6f8"
FORMATS = ("png", "svg", "pdf")
# No strong red: that marks contention.
_PALETTE = (
    *("#3b76b7", "#f0952e", "#4aa564", "#9569b8", "#35b3c1", "#d979b0"),
    *("#a6733f", "#b5b52c", "#244a7c", "#b8561b", "#23683f", "#5f3d8a"),
    *("#8cb4e0", "#e8c547", "#93cf8e", "#c3a6dd", "#7d8794", "#8f3b62"),
)
_LEGEND_LINE, _LETTER = 20, 7.4


def sheet(height: float, heading: str, subheading: str = "") -> Figure:
    figure = Figure(figsize=(WIDTH / DPI, round(height) / DPI), dpi=DPI, facecolor="white")
    write(figure, 16, 22, plain(heading, 130), size=13, weight="bold")
    write(figure, 16, 45, plain(subheading, 185), size=10, color=FAINT)
    return figure


def panel(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Bare axes, placed and measured in pixels from the top left."""
    whole = figure.get_figheight() * DPI
    box = left / WIDTH, 1 - (top + height) / whole, width / WIDTH, height / whole
    axes = figure.add_axes(box)
    axes.set_axis_off()
    axes.set_xlim(0, width)
    axes.set_ylim(height, 0)
    return axes


def write(figure: Figure, x: float, y: float, text: str, **style: Any) -> None:
    style = {"size": 9, "color": INK, "va": "center_baseline", **style}
    x, y = x / WIDTH, 1 - y / (figure.get_figheight() * DPI)
    figure.text(x, y, plain(text), parse_math=False, usetex=False, **style)


def boxes(x0: ArrayLike, x1: ArrayLike, y0: ArrayLike, y1: ArrayLike, **style: Any) -> Any:
    """Many rectangles as one artist."""
    left, right, top, bottom = np.broadcast_arrays(x0, x1, y0, y1)
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)
    return PolyCollection(corners.transpose(2, 0, 1), **{"linewidths": 0} | style)  # type: ignore[arg-type]


def colours(report: Report) -> tuple[Column, list[tuple[str, str]]]:
    """For each task, its place in the legend; and the legend's names and colours."""
    keys = colour_keys(report)
    names = list(dict.fromkeys(keys))
    place = np.array([names.index(key) for key in keys], np.int64)
    return place[report.tasks.label], list(zip(names, _PALETTE, strict=False))


def legend_height(entries: Sequence[tuple[str, str]]) -> int:
    return _LEGEND_LINE * (1 + max((line for _, line in _flowed(entries)), default=-1))


def legend(figure: Figure, top: float, entries: Sequence[tuple[str, str]]) -> None:
    whole = figure.get_figheight() * DPI
    for (name, colour), (x, line) in zip(entries, _flowed(entries), strict=True):
        y = top + line * _LEGEND_LINE
        corner = x / WIDTH, 1 - (y + 6) / whole
        figure.add_artist(Rectangle(corner, 12 / WIDTH, 12 / whole, color=colour, linewidth=0))
        write(figure, x + 17, y, plain(name, 48))


def _flowed(entries: Sequence[tuple[str, str]]) -> list[tuple[float, int]]:
    """The x and line number of each legend entry, wrapped to the width of the figure."""
    found, x, line = [], float(LEFT), 0
    for name, _ in entries:
        width = 34 + sum(_LETTER + 2 * letter.isupper() for letter in name[:48])
        if x + width > WIDTH:
            x, line = LEFT, line + 1
        found.append((x, line))
        x += width
    return found


def time_axis(figure: Figure, axes: Axes, shown: Timeline, bottom: float) -> None:
    """Draws grid lines across `axes`, whose x is in pixels, with cycle labels below `bottom`."""
    marks = _marks(shown)
    places = shown.x(marks * TICKS_PER_CYCLE) * PLOT_WIDTH
    axes.vlines(places, *axes.get_ylim(), colors=RULE, linewidth=0.6, zorder=0.5)
    for mark, place in zip(marks.tolist(), places.tolist(), strict=True):
        write(
            figure, LEFT + place, bottom + 13, f"{mark:,.2f}".rstrip("0").rstrip("."), ha="center"
        )
    name = "cycles (hatched spans are not to scale)" if shown.folds.any() else "cycles"
    write(figure, LEFT + PLOT_WIDTH / 2, bottom + 32, name, ha="center", color=FAINT)


def _marks(shown: Timeline) -> Floats:
    """The cycles to label: round numbers on the stretches drawn to scale, as many as fit."""
    knots = shown.knots / TICKS_PER_CYCLE
    across = shown.scales.min() / TICKS_PER_CYCLE
    step = float(np.diff(MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(0, across))[0])
    wanted = [knots[0], np.ceil(knots[-1] - 0.01)] if not shown.unfolded else []
    for stretch in np.flatnonzero(~shown.folds):
        low, high = np.ceil(knots[stretch] / step), np.floor(knots[stretch + 1] / step)
        wanted += list(np.arange(low, high + 1) * step)
    wanted += list(np.round(knots[1:-1]))
    room = (24 + _LETTER * len(f"{knots[-1]:,.0f}")) / PLOT_WIDTH
    kept: dict[float, float] = {}
    for mark, place in zip(wanted, shown.x(np.array(wanted) * TICKS_PER_CYCLE), strict=True):
        if all(abs(place - other) >= room for other in kept.values()):
            kept[mark] = place
    return np.array(sorted(kept))


def rendered(figure: Figure, kind: str) -> bytes:
    """The figure as a file of the format `kind`. The same figure always gives the same bytes."""
    if kind not in FORMATS:
        cause = f"cannot draw a picture of the kind {kind!r}"
        raise InputError(cause, remedy=f"Use {', '.join(FORMATS)}.")
    undated = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}[kind]
    buffer = io.BytesIO()
    with rc_context({"svg.hashsalt": "", "savefig.bbox": None}), warnings.catch_warnings():
        # Letters that the font lacks are drawn as boxes, so a warning would add nothing.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(buffer, format=kind, dpi=DPI, metadata=undated)
    return buffer.getvalue()
