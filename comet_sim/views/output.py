"""The files of `--out`."""

import json
import os
from contextlib import ExitStack
from pathlib import Path

from comet_sim.files import remove_outdated, replacing
from comet_sim.report.figures import figures
from comet_sim.report.report import Report
from comet_sim.trace import store
from comet_sim.views.html.page import page
from comet_sim.views.perfetto import perfetto
from comet_sim.views.plots.canvas import rendered
from comet_sim.views.plots.gantt import gantt

# What `run`, `compare`, `search` and `view` may have drawn beside a saved run.
_PICTURES = (
    *(f"{name}.{kind}" for name in ("gantt", "waterfall") for kind in ("png", "svg", "pdf")),
    *("front.png", "view.png"),
)


def write_all(report: Report, directory: Path, picture: str = "png") -> list[Path]:
    """Writes the report, pictures and traces into `directory`, and returns their paths.

    No file replaces an earlier one until all are written, so that two runs are never mixed.
    """
    found, chart = figures(report), gantt(report)
    pictures = {f"gantt.{kind}": rendered(chart, kind) for kind in {"png": 0, picture.lower(): 0}}
    contents = {
        "report.json": (json.dumps(found, indent=1, allow_nan=False) + "\n").encode(),
        "report.html": page(report, found, pictures["gantt.png"]).encode(),
        **pictures,
        "trace.json": perfetto(report).encode(),
    }
    rerun = os.path.exists(directory / "trace.npz")
    with ExitStack() as stack:
        for name, content in contents.items():
            stack.enter_context(replacing(directory / name)).write_bytes(content)
        saved = stack.enter_context(replacing(directory / "trace.npz"))
        store.save(saved, report.trace, report.setting)
    if rerun:
        remove_outdated(directory / name for name in _PICTURES if name not in contents)
    return [directory / name for name in (*contents, "trace.npz")]
