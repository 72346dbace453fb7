"""Draws any number of bars. Those narrower than a pixel become a shade of their coverage."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from comet_sim.report.tasks import Floats, Mask, add_up
from comet_sim.trace.model import Column
from comet_sim.views.plots.canvas import PLOT_WIDTH, boxes

_MOST_SHAPES = 8000
# The least opacity of a pixel that any bar touches, so that a lone short task stays visible.
_FAINTEST = 0.3


class Bars(NamedTuple):
    """Bars as columns of coordinates in pixels. One a pixel or more high lies on whole rows."""

    left: Floats
    right: Floats
    top: Floats
    height: Floats
    # By bar: red, green and blue.
    colour: Floats

    def only(self, chosen: Mask) -> "Bars":
        return Bars(*(column[chosen] for column in self))


def draw_bars(axes: Axes, batches: Iterable[Bars], height: int) -> None:
    """Draws bars, which come in batches to bound memory.

    A limited number of large bars become vector shapes; the rest are painted into one image.
    """
    # By pixel: red, green and blue times the share that bars cover, and that share.
    sums = np.zeros((4, height, PLOT_WIDTH), np.float32)
    tall = np.zeros(height, np.int64)
    room = _MOST_SHAPES
    for bars in batches:
        large = (bars.right - bars.left >= 1.5) & (bars.height >= 1)
        if 0 < large.sum() <= room:
            room -= int(large.sum())
            left, right, top, size, colour = bars.only(large)
            shapes = boxes(left, right, top, top + size, facecolors=colour, snap=False, zorder=1)
            axes.add_collection(shapes)
            bars = bars.only(~large)
        row = np.floor(bars.top + 1e-6).astype(np.int64)
        tall[row] = np.maximum(bars.height, 1)
        rows, strip = np.unique(row, return_inverse=True)
        weight = np.minimum(bars.height, 1)
        for channel, amount in enumerate((*(weight * bars.colour.T), weight)):
            sums[channel, rows] += _covered(bars, strip, amount, len(rows))
    if tall.any():
        image, extent = _shaded(sums, tall), (0, PLOT_WIDTH, height, 0)
        axes.imshow(image, extent=extent, aspect="auto", interpolation="none", zorder=1)


def draw_profile(axes: Axes, bars: Bars, lanes: int, top: float, height: int) -> None:
    """Stacks bars by colour into a profile, which is full where there is one for each of `lanes`.

    A bar's `height` is the number of lanes that it stands for, and its `top` the number of its
    colour. Where there are more, the stack is cut down to fit.
    """
    if not len(bars.left):
        return
    _, first, layer = np.unique(bars.top, return_index=True, return_inverse=True)
    stack = _covered(bars, layer, bars.height / lanes, len(first)).clip(0).cumsum(axis=0)
    whole = np.maximum(stack[-1], 1e-9)
    # Whatever runs is at least a pixel high.
    stack *= np.where(whole > 1e-6, (whole * height).clip(1, height), 0) / whole
    middles = np.arange(height)[::-1, None, None] + 0.5
    colours = np.vstack([np.column_stack([bars.colour[first], np.ones(len(first))]), np.zeros(4)])
    image, extent = colours[(stack < middles).sum(axis=1)], (0, PLOT_WIDTH, top + height, top)
    axes.imshow(image, extent=extent, aspect="auto", interpolation="none", zorder=1)


def _covered(bars: Bars, strip: Column, amount: Floats, strips: int) -> Floats:
    """For each pixel of each strip: the sum of `amount` times the share of it that a bar covers."""
    width = PLOT_WIDTH + 2
    steps = np.zeros(strips * width)
    for edge, sign in ((bars.left, 1), (bars.right, -1)):
        pixel = edge.astype(np.int64)
        part = (edge - pixel) * amount * sign
        steps += add_up(strip * width + pixel, amount * sign - part, len(steps))
        steps += add_up(strip * width + pixel + 1, part, len(steps))
    return steps.reshape(-1, width).cumsum(axis=1)[:, :PLOT_WIDTH]


def _shaded(sums: NDArray[np.float32], tall: Column) -> NDArray[np.uint8]:
    """An RGBA image: each pixel has its bars' mean colour, and their coverage as its opacity."""
    image = np.zeros((len(tall), PLOT_WIDTH, 4), np.uint8)
    for top in np.flatnonzero(tall).tolist():
        cover, pixels = sums[3, top], image[top : top + tall[top]]
        pixels[..., :3] = 255 * (sums[:3, top] / np.maximum(cover, 1e-9)).clip(0, 1).T
        pixels[..., 3] = 255 * np.where(cover > 1e-6, cover.clip(_FAINTEST, 1), 0)
    return image
