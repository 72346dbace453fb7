"""A sweep's time and energy: lines along a numeric axis if it has one, and otherwise bars."""

from collections.abc import Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter

from comet_sim.views import readable
from comet_sim.views.text.sweep import Row, point_name

_MOST_SERIES = 20
_MOST_GROUPS = 30
_PANELS = {"time_us": ("time", "s", 1e-6), "energy_pj": ("energy", "J", 1e-12)}


def plot(axes: Sequence[str], rows: Sequence[Row]) -> Figure:
    values = {axis: list(dict.fromkeys(row[axis] for row in rows)) for axis in axes}
    varied = [axis for axis in axes if len(values[axis]) > 1] or list(axes)
    numeric = [axis for axis in varied if not any(isinstance(v, str) for v in values[axis])]
    across = max(reversed(numeric or varied), key=lambda axis: len(values[axis]))
    across = "workload" if not numeric and "workload" in varied else across
    others = [axis for axis in varied if axis != across]
    series: dict[tuple[object, ...], list[Row]] = {}
    for row in rows:
        series.setdefault(tuple(row[axis] for axis in others), []).append(row)
    shown = list(series.values())[:_MOST_SERIES]
    notes = [f"the first {len(shown)} of {len(series)} series"] * (len(shown) < len(series))
    if not numeric and len(values[across]) > _MOST_GROUPS:
        shown = [own[:_MOST_GROUPS] for own in shown]
        notes.append(f"the first {_MOST_GROUPS} of {len(values[across])} groups")
    if failed := sum(row["status"] != "ok" for row in rows):
        notes.append(f"{failed} of {len(rows)} points failed")
    with rc_context({"text.parse_math": False}):
        figure = Figure(figsize=(11, 4.4), layout="constrained")
        figure.suptitle("; ".join([readable.plain(f"Sweep over {', '.join(varied)}", 70), *notes]))
        for panel, key in zip(figure.subplots(1, 2), _PANELS, strict=True):
            handles = (_lines if numeric else _bars)(panel, shown, across, key)
            _label_axes(panel, across, key, [row[key] for own in shown for row in own if row[key]])
        if others:
            names = [point_name(others, own[0]) for own in shown]
            figure.legend(handles, names, loc="outside right center", frameon=False, fontsize=9)
    return figure


def _lines(panel: Axes, series: list[list[Row]], across: str, key: str) -> list[Any]:
    handles = []
    for number, rows in enumerate(series):
        rows = sorted(rows, key=lambda row: row[across])
        xs, ys = [row[across] for row in rows], [row[key] or float("nan") for row in rows]
        style = "os^Dv"[number % 5] + ("-", "--")[number // 10]
        handles += panel.plot(xs, ys, style, color=f"C{number}", fillstyle="none")
    if xs[0] > 0 and xs[-1] >= 8 * xs[0]:
        panel.set_xscale("log")
        panel.set_xticks([], minor=True)
    ticks = xs[:: -(-len(xs) // 8)]
    panel.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    return handles


def _bars(panel: Axes, series: list[list[Row]], across: str, key: str) -> list[Any]:
    width, handles = 0.8 / len(series), []
    for number, rows in enumerate(series):
        xs = [at - 0.4 + (number + 0.5) * width for at in range(len(rows))]
        ys = [row[key] or float("nan") for row in rows]
        handles.append(panel.bar(xs, ys, width, color=f"C{number}", hatch="//" * (number // 10)))
    names = [readable.plain(str(row[across]), 24) for row in series[0]]
    slanted = len(names) * max(map(len, names)) > 45
    panel.set_xticks(
        range(len(names)), names, rotation=30 * slanted, ha=("center", "right")[slanted]
    )
    panel.set_xlim(-0.6, len(names) - 0.4)
    return handles


def _label_axes(panel: Axes, across: str, key: str, figures: list[float]) -> None:
    name, unit, scale = _PANELS[key]
    if figures and max(figures) > 30 * min(figures):
        panel.set_yscale("log")
        panel.yaxis.set_minor_formatter(NullFormatter())
        name += " (log scale)"
    else:
        panel.set_ylim(0, 1.08 * max(figures, default=1))
    panel.yaxis.set_major_formatter(lambda y, _: EngFormatter(unit).format_data(y * scale))
    panel.set(xlabel=readable.plain(across, 50), ylabel=name, axisbelow=True)
    panel.grid(alpha=0.3)
