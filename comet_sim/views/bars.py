"""Draws any number of bars truthfully: where they are finer than a pixel, as a shade."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from comet_sim.report.tasks import Floats, Mask, add_up
from comet_sim.views.canvas import PLOT_WIDTH, boxes

_MOST_SHAPES = 8000


class Bars(NamedTuple):
    """In pixels. A bar of a pixel or more in height starts and ends on whole pixels."""

    left: Floats
    right: Floats
    top: Floats
    height: Floats
    # By bar: red, green and blue.
    colour: Floats

    def only(self, chosen: Mask) -> "Bars":
        return Bars(*(column[chosen] for column in self))


def draw_bars(axes: Axes, bars: Bars, height: int) -> None:
    large = (bars.right - bars.left >= 1.5) & (bars.height >= 1)
    if large.sum() > _MOST_SHAPES:
        large[:] = False
    fine, coarse = bars.only(~large), bars.only(large)
    if len(fine.left):
        image = _shaded(fine, height)
        extent = 0, PLOT_WIDTH, height, 0
        axes.imshow(image, extent=extent, aspect="auto", interpolation="none", zorder=1)
    sides = coarse.left, coarse.right, coarse.top, coarse.top + coarse.height
    axes.add_collection(
        boxes(*sides, facecolors=coarse.colour, snap=False, zorder=1), autolim=False
    )


def _shaded(bars: Bars, height: int) -> NDArray[np.uint8]:
    """Each pixel is as opaque as the share of it that bars cover, in their mean colour."""
    row = np.floor(bars.top + 1e-6).astype(np.int64)
    rows, strip = np.unique(row, return_inverse=True)
    weight = np.minimum(bars.height, 1)
    width = PLOT_WIDTH + 2

    def covered(amount: Floats) -> Floats:
        steps = np.zeros(len(rows) * width)
        for edge, sign in ((bars.left, 1), (bars.right, -1)):
            pixel = edge.astype(np.int64)
            part = (edge - pixel) * amount * sign
            steps += add_up(strip * width + pixel, amount * sign - part, len(steps))
            steps += add_up(strip * width + pixel + 1, part, len(steps))
        return steps.reshape(-1, width).cumsum(axis=1)[:, :PLOT_WIDTH]

    cover = covered(weight)
    strips = np.zeros((len(rows), PLOT_WIDTH, 4), np.uint8)
    for channel in range(3):
        mean = covered(weight * bars.colour[:, channel]) / np.maximum(cover, 1e-9)
        strips[..., channel] = 255 * mean.clip(0, 1)
    # A lone short task would be too faint to see.
    strips[..., 3] = 255 * np.where(cover > 1e-6, cover.clip(0.3, 1), 0)
    tall = np.ones(len(rows), np.int64)
    tall[strip] = np.maximum(bars.height, 1)
    image = np.zeros((height, PLOT_WIDTH, 4), np.uint8)
    for top, size, pixels in zip(rows.tolist(), tall.tolist(), strips, strict=True):
        image[top : top + size] = pixels
    return image
