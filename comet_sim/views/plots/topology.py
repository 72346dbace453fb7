"""Where the routers and links of a network lie in a picture.

Lengths are in units of the distance between neighbouring routers.
"""

import math
from typing import NamedTuple

import numpy as np

from comet_sim.report.tasks import Floats
from comet_sim.trace.model import Column
from comet_sim.trace.setting import Drawing

ROUTER_RADIUS = 0.19
_ARROW_WIDTH, _STUB = 0.12, 0.62
# A network that is longer than this, and four times as long as it is high, would be a sliver.
_LONGEST_ROW = 16
# In a large switch: from one row of ports to the next, and from a port to the bar beneath it.
_ROW, _DROP = 1.6, 1.0


class Shape(NamedTuple):
    """One network, laid out between (0, 0) and `size`."""

    size: Floats
    routers: Floats
    # The five corners of each arrow, and the number of its link. A link that wraps round has two.
    arrows: Floats
    link: Column
    # The two ends of each of the lines that stand for one large switch.
    bars: Floats


def shape(drawing: Drawing) -> Shape:
    points, links = np.array(drawing.coordinates, float), np.array(drawing.links)
    points -= points.min(axis=0)
    width, height = points.max(axis=0) + 1
    sliver = width > max(_LONGEST_ROW, 4 * height)
    if sliver and (links.max(axis=1) == len(points) - 1).all():
        points, ends, bars = _ports_in_rows(len(points) - 1, links)
    else:
        points = _spaced(_bent(points) if sliver else points, links)
        ends, bars = points[links], np.zeros((0, 2, 2))
    wraps = drawing.kind == "torus" and not sliver
    arrows, link = _arrows(ends, wraps, _one_way(drawing))
    margin = _STUB + 0.1 if wraps else 0.5
    size = np.vstack([points, *bars]).max(axis=0) + 2 * margin
    return Shape(size, points + margin, arrows + margin, link, bars + margin)


def _ports_in_rows(ports: int, links: Column) -> tuple[Floats, Floats, Floats]:
    """A switch as a comb: rows of ports, each joined to a bar that runs beneath its row.

    Returns the routers, of which the switch is the last, the ends of the links, and the bars.
    """
    across = math.ceil(ports / max(round(math.sqrt(ports) / 2), 1))
    row, column = np.divmod(np.arange(ports), across)
    points = np.vstack([np.column_stack([column + 1, row * _ROW]), [0, 0]])
    on_bar = points[links.min(axis=1)] + [0, _DROP + ROUTER_RADIUS]
    ends = np.where((links == ports)[..., None], on_bar[:, None], points[links])
    heights = np.unique(row) * _ROW + _DROP
    bars = [[[0, y], [across + 0.3, y]] for y in heights] + [[[0, 0], [0, heights[-1]]]]
    return points, ends, np.array(bars, float)


def _bent(points: Floats) -> Floats:
    """A long, low network bent round a circle. A switch above all else comes to the centre."""
    x, y = points.T
    length, top = x.max() + 2, y.max()
    radius = length / math.tau + y
    if top and np.count_nonzero(y == top) == 1:
        radius = max(length / math.tau, 2 * top) * (1 - y / top)
    angle = (x + 1) / length * math.tau
    return np.column_stack([radius * np.sin(angle), -radius * np.cos(angle)])


def _spaced(points: Floats, links: Column) -> Floats:
    """The points, from (0, 0) on, at a scale at which the nearest lie one apart."""
    steps = [np.diff(points, axis=0), np.diff(np.unique(points, axis=0), axis=0)]
    apart = np.linalg.norm(np.vstack([*steps, np.diff(points[links], axis=1)[:, 0]]), axis=1)
    apart = apart[apart > 1e-9]
    return np.asarray((points - points.min(axis=0)) / (apart.min() if len(apart) else 1))


def _one_way(drawing: Drawing) -> bool:
    return set(drawing.links).isdisjoint(pair[::-1] for pair in drawing.links)


def _arrows(ends: Floats, may_wrap: bool, one_way: bool) -> tuple[Floats, Column]:
    """The corners of each arrow, and its link. A link that wraps round is two stubs."""
    tail, head = ends[:, 0], ends[:, 1]
    length = np.maximum(np.linalg.norm(head - tail, axis=1, keepdims=True), 1e-9)
    along = (head - tail) / length
    wraps = (length[:, 0] > 1.5) & may_wrap
    along[wraps] *= -1
    leave, enter = tail + along * ROUTER_RADIUS, head - along * ROUTER_RADIUS
    starts = np.concatenate([leave, (head - along * _STUB)[wraps]])
    tips = np.concatenate([np.where(wraps[:, None], tail + along * _STUB, enter), enter[wraps]])
    link = np.concatenate([np.arange(len(ends)), np.flatnonzero(wraps)])
    along = along[link]
    # Each arrow is offset to its right, so that the two directions lie side by side. In a network
    # of one-way links, arrows are centred and twice as wide.
    aside = np.column_stack([-along[:, 1], along[:, 0]]) * _ARROW_WIDTH
    if one_way:
        starts, tips, aside = starts - 1.2 * aside, tips - 1.2 * aside, 2 * aside
    neck = tips - along * _ARROW_WIDTH
    corners = [(starts, 0.1), (neck, 0.1), (tips, 0.6), (neck, 1.1), (starts, 1.1)]
    return np.stack([point + aside * offset for point, offset in corners], axis=1), link
