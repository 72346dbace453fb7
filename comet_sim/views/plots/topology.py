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
    # The five corners of each arrow, and the number of its link. A link drawn as stubs has two.
    arrows: Floats
    link: Column
    # The two ends of each of the lines that stand for one large switch.
    bars: Floats


def shape(drawing: Drawing) -> Shape:
    points, links = np.array(drawing.coordinates, float), np.array(drawing.links)
    points -= points.min(axis=0)
    width, height = points.max(axis=0) + 1
    sliver = width > max(_LONGEST_ROW, 4 * height)
    bars = np.zeros((0, 2, 2))
    if drawing.layers > 1:
        points = _side_by_side(points, drawing.layers)
        ends = points[links]
    elif sliver and (links.max(axis=1) == len(points) - 1).all():
        points, ends, bars = _ports_in_rows(len(points) - 1, links)
    else:
        points = _spaced(_bent(points) if sliver else points, links)
        ends = points[links]
    stubs = _stubs(drawing, ends, wraps=drawing.kind == "torus" and not sliver)
    arrows, link = _arrows(ends, stubs, _one_way(drawing))
    margin = _STUB + 0.1 if stubs.any() else 0.5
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


def _side_by_side(points: Floats, layers: int) -> Floats:
    """The layers of a grid of three dimensions, in rows and apart."""
    cell = points[: len(points) // layers].max(axis=0) + 2
    layer, y = np.divmod(points[:, 1], cell[1] - 1)
    down, right = np.divmod(layer, math.ceil(math.sqrt(2 * layers)))
    return np.asarray(np.column_stack([points[:, 0], y]) + np.column_stack([right, down]) * cell)


def _stubs(drawing: Drawing, ends: Floats, wraps: bool) -> Floats:
    """For each link that is drawn as a stub at either end, their direction; (0, 0) for the others.

    A link that wraps round points outward, and one between layers lies on the diagonal.
    """
    step = ends[:, 1] - ends[:, 0]
    length = np.maximum(np.linalg.norm(step, axis=1, keepdims=True), 1e-9)
    stubs = np.where((length > 1.5) & wraps, -step / length, 0)
    climb = np.diff(np.array(drawing.links) // (len(drawing.routers) // drawing.layers), axis=1)
    return np.where(climb, np.where(abs(climb) > 1, -1, 1) * np.sign(climb) / math.sqrt(2), stubs)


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


def _arrows(ends: Floats, stubs: Floats, one_way: bool) -> tuple[Floats, Column]:
    """The corners of each arrow, and its link."""
    tail, head = ends[:, 0], ends[:, 1]
    length = np.maximum(np.linalg.norm(head - tail, axis=1, keepdims=True), 1e-9)
    split = np.abs(stubs).sum(axis=1) > 0
    along = np.where(split[:, None], stubs, (head - tail) / length)
    leave, enter = tail + along * ROUTER_RADIUS, head - along * ROUTER_RADIUS
    starts = np.concatenate([leave, (head - along * _STUB)[split]])
    tips = np.concatenate([np.where(split[:, None], tail + along * _STUB, enter), enter[split]])
    link = np.concatenate([np.arange(len(ends)), np.flatnonzero(split)])
    along = along[link]
    # Each arrow is offset to its right, so that the two directions lie side by side. In a network
    # of one-way links, arrows are centred and twice as wide.
    aside = np.column_stack([-along[:, 1], along[:, 0]]) * _ARROW_WIDTH
    if one_way:
        starts, tips, aside = starts - 1.2 * aside, tips - 1.2 * aside, 2 * aside
    neck = tips - along * _ARROW_WIDTH
    corners = [(starts, 0.1), (neck, 0.1), (tips, 0.6), (neck, 1.1), (starts, 1.1)]
    return np.stack([point + aside * offset for point, offset in corners], axis=1), link
