"""Every link as an arrow on its network's topology, coloured by how busy it was."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from comet_sim.report.report import Report
from comet_sim.report.tasks import Floats
from comet_sim.trace.setting import Drawing
from comet_sim.views import readable
from comet_sim.views.plots import canvas
from comet_sim.views.plots.canvas import FAINT, INK, WIDTH, boxes, write
from comet_sim.views.plots.topology import ROUTER_RADIUS, Shape, shape

_HEAT = LinearSegmentedColormap.from_list(
    "heat", ["#fbe9a8", "#f7b04a", "#e8632c", "#b81f2d", "#5c0a2e"]
)
_UNUSED = (0.89, 0.9, 0.92, 1)
_TOP, _HEAD, _MARGIN, _HEIGHT = 70, 48, 16, 620
_MOST_PANELS, _MOST_INSTANCES, _MOST_ROUTER_NAMES = 8, 16, 300
# Room for the caption above an instance, in units of the distance between routers.
_CAPTION = 0.6
_ROOMY_PITCH, _PITCH_FOR_FIGURES, _WIDEST_PITCH = 40, 100, 130
_MOST_FIGURES = 64


class _Family(NamedTuple):
    """The instances of one network. Those whose links were equally busy are drawn once."""

    instances: int
    # For each one that is drawn, the instances that it stands for, itself first.
    drawn: list[list[Drawing]]
    shape: Shape


def heat_map(report: Report) -> Figure:
    families = _families(report)
    tiled = [_tiled(family) for family in families]
    widest = max((size[0] for _, size in tiled), default=1)
    across = max(1, min(len(families), int(np.clip(WIDTH / widest / _ROOMY_PITCH, 2, 4))))
    width = (WIDTH - _MARGIN) / across - _MARGIN
    # A panel grows past its usual height, up to twice that, if its arrows would be too small.
    tall = [np.clip(size[1] * _ROOMY_PITCH, _HEIGHT, 2 * _HEIGHT) / size[1] for _, size in tiled]
    pitches = [
        min(width / size[0], most, _WIDEST_PITCH)
        for (_, size), most in zip(tiled, tall, strict=True)
    ]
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
    shares = [_shares(report, alike[0]) for family in families for alike in family.drawn]
    most = max((float(share.max()) for share in shares), default=0)
    for index, (family, (corners, size), pitch) in enumerate(
        zip(families, tiled, pitches, strict=True)
    ):
        left = _MARGIN + index % across * (width + _MARGIN)
        top = _TOP + sum(rows[: index // across])
        _head(figure, report, family, left + width / 2, top, width)
        corner = left + (width - size[0] * pitch) / 2, top + _HEAD
        _draw(axes, report, family, corners * pitch + corner, most, pitch)
    if families:
        x = np.arange(WIDTH - 330, WIDTH - 70, 2)
        axes.add_collection(boxes(x, x + 2, 16, 28, facecolors=_HEAT(np.linspace(0, 1, len(x)))))
        write(figure, WIDTH - 336, 22, "0%", ha="right")
        write(figure, WIDTH - 64, 22, readable.percent(most))
    return figure


def ports_in_use(report: Report, drawing: Drawing) -> tuple[int, ...]:
    """The routers at which the memory above a network attaches, if its level moved anything."""
    above = report.setting.memories[drawing.parent].level
    return drawing.ports if any(level == above for _, _, level, _ in report.counts.bits) else ()


def _shares(report: Report, drawing: Drawing) -> Floats:
    return report.usage.resource_share[drawing.first_link : drawing.first_link + len(drawing.links)]


def _families(report: Report) -> list[_Family]:
    """The networks that carried anything, with their busiest instances, in the machine's order."""
    found: dict[str, list[Drawing]] = {}
    for drawing in report.setting.drawings:
        if drawing.links:
            found.setdefault(drawing.family, []).append(drawing)

    def heat(drawing: Drawing) -> float:
        return float(_shares(report, drawing).max())

    used = [drawings for drawings in found.values() if max(map(heat, drawings)) > 0]
    used = sorted(used, key=lambda drawings: -max(map(heat, drawings)))[:_MOST_PANELS]
    families = []
    for drawings in sorted(used, key=lambda drawings: drawings[0].first_link):
        alike: dict[bytes, list[Drawing]] = {}
        for drawing in drawings:
            alike.setdefault(_shares(report, drawing).round(9).tobytes(), []).append(drawing)
        kept = sorted(alike.values(), key=lambda same: -heat(same[0]))[:_MOST_INSTANCES]
        kept.sort(key=lambda same: same[0].first_link)
        families.append(_Family(len(drawings), kept, shape(drawings[0])))
    return families


def _tiled(family: _Family) -> tuple[Floats, Floats]:
    """The top left corner of each instance that is drawn, and the size of the whole."""
    count = len(family.drawn)
    gap = np.array([0.4, _CAPTION * max(1, family.shape.size[1] / 5)]) * (count > 1)
    cell = family.shape.size + gap
    across = min(range(1, count + 1), key=lambda n: max(cell * [n, math.ceil(count / n)]))
    down, right = np.divmod(np.arange(count), across)
    return np.column_stack([right, down]) * cell + gap * [0.5, 1], cell * [across, down[-1] + 1]


def _head(
    figure: Figure, report: Report, family: _Family, x: float, top: float, width: float
) -> None:
    drawings = [alike[0] for alike in family.drawn]
    links = np.concatenate([one.first_link + np.arange(len(one.links)) for one in drawings])
    busiest = links[report.usage.resource_share[links].argmax()]
    share = readable.percent(report.usage.resource_share[busiest])
    first = drawings[0]
    shown, instances = sum(map(len, family.drawn)), ""
    if shown < family.instances:
        instances = f", the busiest {shown} of {family.instances}"
    elif shown > 1:
        instances = f", {shown} of them" if drawings[1:] else f", {shown} alike"
    name = f"{first.family} ({first.kind}{instances})"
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
    axes: Axes, report: Report, family: _Family, corners: Floats, most: float, pitch: float
) -> None:
    drawings, outline = [alike[0] for alike in family.drawn], family.shape
    first, places = drawings[0], corners[:, None] + outline.routers * pitch
    share = np.concatenate([_shares(report, drawing)[outline.link] for drawing in drawings])
    shapes = np.concatenate([outline.arrows * pitch + corner for corner in corners])
    bars = [bar * pitch + corner for corner in corners for bar in outline.bars]
    axes.add_collection(LineCollection(bars, colors=FAINT, linewidths=pitch / 25, zorder=0.9))
    if drawings[1:]:
        for alike, (x, y) in zip(family.drawn, corners.tolist(), strict=True):
            caption = report.setting.memories[alike[0].parent].name
            caption += f" and {len(alike) - 1} alike" if alike[1:] else ""
            caption = readable.plain(caption, 30)
            axes.text(x + pitch / 3, y, caption, size=7.5, color=FAINT, parse_math=False)
    shades = np.where(share[:, None] > 0, _HEAT(share / most), _UNUSED)
    order = np.argsort(share, kind="stable")
    axes.add_collection(PolyCollection(list(shapes[order]), facecolors=shades[order], linewidths=0))
    if pitch >= _PITCH_FOR_FIGURES and np.count_nonzero(share) <= _MOST_FIGURES:
        _figures(axes, shapes[share > 0], share[share > 0])
    ports = ports_in_use(report, first)
    is_port = np.tile(np.isin(np.arange(len(first.routers)), ports), len(drawings))
    routers = EllipseCollection(
        2 * ROUTER_RADIUS * pitch,
        2 * ROUTER_RADIUS * pitch,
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
