"""Every link as an arrow on its network's topology, coloured by how busy it was."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from comet_sim.report.report import Report
from comet_sim.report.tasks import Floats
from comet_sim.trace.model import Column
from comet_sim.trace.setting import Drawing
from comet_sim.views import readable
from comet_sim.views.plots import canvas
from comet_sim.views.plots.canvas import FAINT, INK, WIDTH, boxes, write

_HEAT = LinearSegmentedColormap.from_list(
    "heat", ["#fbe9a8", "#f7b04a", "#e8632c", "#b81f2d", "#5c0a2e"]
)
_UNUSED = (0.89, 0.9, 0.92, 1)
_TOP, _HEAD, _MARGIN = 70, 48, 16
_MOST_PANELS, _MOST_INSTANCES, _MOST_ROUTER_NAMES = 8, 64, 128
# In units of the distance between neighbouring routers.
_ROUTER_RADIUS, _ARROW_WIDTH, _STUB = 0.19, 0.12, 0.62
_ROOMY_PITCH, _PITCH_FOR_FIGURES, _WIDEST_PITCH = 40, 100, 130
_MOST_FIGURES = 64


def heat_map(report: Report) -> Figure:
    families = _families(report)
    tiled = [_tiled(drawings) for drawings in families]
    widest = max((size[0] for _, size in tiled), default=1)
    across = max(1, min(len(families), int(np.clip(WIDTH / widest / _ROOMY_PITCH, 2, 4))))
    width = (WIDTH - _MARGIN) / across - _MARGIN
    pitches = [min(width / size[0], 620 / size[1], _WIDEST_PITCH) for _, size in tiled]
    heights = [size[1] * pitch for (_, size), pitch in zip(tiled, pitches, strict=True)]
    rows = [_HEAD + max(heights[i : i + across]) + _MARGIN for i in range(0, len(heights), across)]
    whole = round(_TOP + sum(rows))
    figure = canvas.sheet(
        whole,
        "Link utilization",
        "Percent of the run that each directed link was busy. Grey: unused. Dark routers: ports of"
        " the memory above."
        if families
        else "No link carried anything.",
    )
    axes = canvas.panel(figure, 0, 0, WIDTH, whole)
    shares = [_shares(report, drawing) for drawings in families for drawing in drawings]
    most = max((float(share.max()) for share in shares), default=0)
    for index, (drawings, (places, size), pitch) in enumerate(
        zip(families, tiled, pitches, strict=True)
    ):
        left = _MARGIN + index % across * (width + _MARGIN)
        top = _TOP + sum(rows[: index // across])
        _head(figure, report, drawings, left + width / 2, top, width)
        corner = left + (width - size[0] * pitch) / 2, top + _HEAD
        _draw(axes, report, drawings, places * pitch + corner, most, pitch)
    if families:
        x = np.arange(WIDTH - 330, WIDTH - 70, 2)
        axes.add_collection(boxes(x, x + 2, 16, 28, facecolors=_HEAT(np.linspace(0, 1, len(x)))))
        write(figure, WIDTH - 336, 22, "0%", ha="right")
        write(figure, WIDTH - 64, 22, readable.percent(most))
    return figure


def _shares(report: Report, drawing: Drawing) -> Floats:
    return report.usage.resource_share[drawing.first_link : drawing.first_link + len(drawing.links)]


def _families(report: Report) -> list[list[Drawing]]:
    """The networks that carried anything, with their busiest instances, in the machine's order."""
    found: dict[str, list[Drawing]] = {}
    for drawing in report.setting.drawings:
        if drawing.links:
            found.setdefault(drawing.family, []).append(drawing)

    def heat(drawing: Drawing) -> float:
        return float(_shares(report, drawing).max())

    used = [drawings for drawings in found.values() if max(map(heat, drawings)) > 0]
    used = sorted(used, key=lambda drawings: -max(map(heat, drawings)))[:_MOST_PANELS]
    kept = [sorted(drawings, key=heat, reverse=True)[:_MOST_INSTANCES] for drawings in used]
    kept = [sorted(drawings, key=lambda drawing: drawing.first_link) for drawings in kept]
    return sorted(kept, key=lambda drawings: drawings[0].first_link)


def _tiled(drawings: list[Drawing]) -> tuple[Floats, Floats]:
    """The place of each router of each instance, and the size of the whole."""
    points = np.array(drawings[0].coordinates, float)
    ends = points[np.array(drawings[0].links)]
    lengths = np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1)
    nearest = np.linalg.norm(np.diff(np.unique(points, axis=0), axis=0), axis=1)
    apart = np.concatenate([lengths[lengths > 0], nearest])
    points = (points - points.min(axis=0)) / (apart.min() if len(apart) else 1)
    margin = _STUB + 0.1 if drawings[0].kind == "torus" else 0.5
    cell = points.max(axis=0) + 2 * margin + 0.4 * (len(drawings) > 1)
    across = min(
        range(1, len(drawings) + 1), key=lambda n: max(cell * [n, math.ceil(len(drawings) / n)])
    )
    down, right = np.divmod(np.arange(len(drawings)), across)
    corners = np.column_stack([right, down]) * cell + (cell - points.max(axis=0)) / 2
    return corners[:, None] + points, cell * [across, down[-1] + 1]


def _head(
    figure: Figure, report: Report, drawings: list[Drawing], x: float, top: float, width: float
) -> None:
    links = np.concatenate([one.first_link + np.arange(len(one.links)) for one in drawings])
    busiest = links[report.usage.resource_share[links].argmax()]
    share = readable.percent(report.usage.resource_share[busiest])
    first = drawings[0]
    name = f"{first.family} ({first.kind}" + (
        f", {len(drawings)} of them)" if drawings[1:] else ")"
    )
    write(
        figure,
        x,
        top + 10,
        readable.plain(name, int(width / 9)),
        ha="center",
        weight="bold",
        size=10,
    )
    worst = readable.plain(report.setting.resources[busiest].name, int(width / 8) - 16)
    write(figure, x, top + 30, f"busiest: {worst}, {share}", ha="center", color=FAINT)


def _draw(
    axes: Axes, report: Report, drawings: list[Drawing], places: Floats, most: float, pitch: float
) -> None:
    first = drawings[0]
    arrows, link = _arrows(places[0] / pitch, first)
    share = np.concatenate([_shares(report, drawing)[link] for drawing in drawings])
    shapes = np.concatenate([arrows * pitch + (own[0] - places[0, 0]) for own in places])
    shades = np.where(share[:, None] > 0, _HEAT(share / most), _UNUSED)
    order = np.argsort(share, kind="stable")
    axes.add_collection(PolyCollection(list(shapes[order]), facecolors=shades[order], linewidths=0))
    if pitch >= _PITCH_FOR_FIGURES and np.count_nonzero(share) <= _MOST_FIGURES:
        _figures(axes, shapes[share > 0], share[share > 0])
    above = report.setting.memories[first.parent].level
    ports = first.ports if any(level == above for _, _, level, _ in report.counts.bits) else ()
    is_port = np.tile(np.isin(np.arange(len(first.routers)), ports), len(drawings))
    routers = EllipseCollection(
        2 * _ROUTER_RADIUS * pitch,
        2 * _ROUTER_RADIUS * pitch,
        0,
        units="xy",
        offsets=places.reshape(-1, 2),
        offset_transform=axes.transData,
        facecolors=np.where(is_port, INK, "white"),
        edgecolors=FAINT,
        linewidths=min(0.8, pitch / 60),
    )
    axes.add_collection(routers)
    if len(is_port) <= _MOST_ROUTER_NAMES and pitch >= 44:
        names = first.routers * len(drawings)
        for (x, y), name, dark in zip(places.reshape(-1, 2), names, is_port, strict=True):
            name = readable.plain(name, 8)
            size = min(9, pitch * 0.4 / max(len(name), 2.5))
            style = {"color": "white" if dark else INK, "ha": "center", "va": "center_baseline"}
            axes.text(x, y, name, size=size, parse_math=False, **style)  # type: ignore[arg-type]


def _figures(axes: Axes, arrows: Floats, shares: Floats) -> None:
    """Each link's percentage, on the outer side of its arrow."""
    aside = arrows[:, 4] - arrows[:, 0]
    aside /= np.linalg.norm(aside, axis=1, keepdims=True)
    for (x, y), share in zip((arrows[:, 3] + arrows[:, 4]) / 2 + 11 * aside, shares, strict=True):
        label = f"{100 * share:.0f}" if share >= 0.0095 else "<1"
        axes.text(x, y, label, size=7.5, color=INK, ha="center", va="center_baseline")


def _arrows(points: Floats, drawing: Drawing) -> tuple[Floats, Column]:
    """The corners of each arrow, and its link. A link that wraps round is two stubs."""
    links = np.array(drawing.links)
    tail, head = points[links[:, 0]], points[links[:, 1]]
    length = np.maximum(np.linalg.norm(head - tail, axis=1, keepdims=True), 1e-9)
    along = (head - tail) / length
    wraps = (length[:, 0] > 1.5) & (drawing.kind == "torus")
    along[wraps] *= -1
    leave, enter = tail + along * _ROUTER_RADIUS, head - along * _ROUTER_RADIUS
    starts = np.concatenate([leave, (head - along * _STUB)[wraps]])
    ends = np.concatenate([np.where(wraps[:, None], tail + along * _STUB, enter), enter[wraps]])
    link = np.concatenate([np.arange(len(links)), np.flatnonzero(wraps)])
    along = along[link]
    # Each arrow is offset to its right, so that the two directions lie side by side. In a network
    # of one-way links, arrows are centred and twice as wide.
    aside = np.column_stack([-along[:, 1], along[:, 0]]) * _ARROW_WIDTH
    if set(drawing.links).isdisjoint(pair[::-1] for pair in drawing.links):
        starts, ends, aside = starts - 1.2 * aside, ends - 1.2 * aside, 2 * aside
    neck = ends - along * _ARROW_WIDTH
    corners = [(starts, 0.1), (neck, 0.1), (ends, 0.6), (neck, 1.1), (starts, 1.1)]
    return np.stack([point + aside * offset for point, offset in corners], axis=1), link
