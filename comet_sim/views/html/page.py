"""One self-contained page with the figures, the pictures and the inputs of a run."""

import base64
import gzip
import hashlib
import json
from collections.abc import Callable
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from comet_sim.report.figures import Json
from comet_sim.report.report import Report
from comet_sim.views import readable
from comet_sim.views.html.data import page_data
from comet_sim.views.plots.canvas import rendered
from comet_sim.views.plots.heat_map import heat_map
from comet_sim.views.plots.load_chart import load_chart
from comet_sim.views.text import model, tables

MOST_ROWS = 200
MOST_INPUT_LETTERS = 200_000
_MOST_BARS = 10
_SCRIPTS = ("run", "words", "lanes", "timeline", "choice", "roofline", "main")


def page(report: Report, found: Json, gantt_png: bytes) -> str:
    """`gantt_png` is shown for a whole model, whose chart has what the timeline lacks."""
    data, script, served = page_data(report, found), _script(), "model" in found
    packed = gzip.compress(json.dumps(data, separators=(",", ":")).encode(), 4, mtime=0)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    starred = {
        f"{level} *" if level in found["energy_defaults"] else level: amount
        for level, amount in found["energy_by_level"].items()
    }
    html = environment.from_string(_read("page.html")).render(
        style=_read("page.css"),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        data=_base64(packed),
        has_roofline=bool(data["roofline"]),
        merged=report.trace.merging is not None,
        model=[model.layers(found), model.steps(found)] if served else [],
        hardware=report.setting.hardware,
        headlines=(model.request_headlines(found["model"]) if served else [])
        + tables.headlines(report, found),
        notes=found["notes"],
        warnings=found["warnings"],
        defaults=tables.defaults(found),
        gantt=_inline(gantt_png) if served else "",
        heat_map=_inline(rendered(heat_map(report), "png")) if found["links"] else "",
        load=_inline(rendered(load_chart(report), "png")) if found["ports"] else "",
        operations=tables.operations(found),
        units=tables.units(report, found),
        memories=tables.memories(found),
        networks=tables.networks(found),
        groups=tables.groups(found),
        slowdowns=tables.slowdowns(found),
        path={
            "Critical path by part": _bars(found["critical_path"], "{:,.0f} cycles".format),
            "Critical path by operation": _bars(
                found["critical_path_by_operation"], "{:,.0f} cycles".format
            ),
        },
        energy={
            "By level": _bars(starred, readable.energy),
            "By operation": _bars(found["energy_by_operation"], readable.energy),
            "By tensor": _bars(found["energy_by_tensor"], readable.energy),
        },
        inputs=report.setting.inputs,
        most_rows=MOST_ROWS,
        most_letters=MOST_INPUT_LETTERS,
    )
    # A file name that is not valid text holds surrogates, which UTF-8 cannot carry.
    return html.encode(errors="replace").decode()


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _script() -> str:
    """D3 under its licence, and then the page's own scripts."""
    own = (_read(f"scripts/{name}.js") for name in _SCRIPTS)
    return "\n".join([f"/*\n{_read('d3/LICENSE')}*/", _read("d3/d3.min.js"), *own])


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _inline(png: bytes) -> str:
    return "data:image/png;base64," + _base64(png)


def _bars(
    amounts: dict[str, float], shown: Callable[[float], str]
) -> list[tuple[str, str, str, float]]:
    """The largest amounts and the rest: each one's name, amount, share, and share as a number."""
    ranked = sorted((item for item in amounts.items() if item[1]), key=lambda item: -item[1])
    if len(ranked) > _MOST_BARS + 1:
        rest = ranked[_MOST_BARS:]
        ranked[_MOST_BARS:] = [(f"{len(rest):,} others", sum(amount for _, amount in rest))]
    total = sum(amounts.values())
    return [
        (name, shown(amount), readable.percent(amount / total), amount / total)
        for name, amount in ranked
    ]
