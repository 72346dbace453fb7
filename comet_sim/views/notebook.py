"""A run as a notebook shows it."""

from base64 import b64encode
from html import escape

from matplotlib.figure import Figure

from comet_sim.views.plots.canvas import rendered


def cell_html(summary: str, chart: Figure) -> str:
    picture = b64encode(rendered(chart, "png")).decode()
    return (
        f"<pre>{escape(summary)}</pre>"
        f'<img alt="Gantt chart" style="max-width: 100%" src="data:image/png;base64,{picture}">'
    )
