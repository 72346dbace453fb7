"""The result of a simulation, as the Python interface gives it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from comet_sim.errors import InputError, Place
from comet_sim.report.columns import columns
from comet_sim.report.figures import figures, warnings
from comet_sim.report.report import Report
from comet_sim.views.text.summary import summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """One run. `print(result)` gives the terminal summary. Figures are worked out when read."""

    # Internal, like the subpackage that defines it.
    report: Report

    @property
    def cycles(self) -> int:
        return self.report.cycles

    @property
    def time_us(self) -> float:
        return self.report.time_us

    @property
    def energy_pj(self) -> float:
        return self.report.energy.total_pj

    @property
    def macs(self) -> int:
        return sum(self.report.counts.macs.values())

    @property
    def warnings(self) -> list[str]:
        return warnings(self.report)

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as `--json` prints it."""
        return figures(self.report)

    def columns(self) -> dict[str, NDArray[Any]]:
        """The simulated tasks as arrays of one length, which `pandas.DataFrame` accepts."""
        return columns(self.report)

    def gantt(
        self, start: float | None = None, end: float | None = None, units: Iterable[str] = ()
    ) -> Figure:
        """The Gantt chart, between two cycles and for units such as `"SE[0-3]"` if given."""
        from comet_sim.views.plots.gantt import gantt

        return gantt(self.report, start, end, [units] if isinstance(units, str) else list(units))

    def heat_map(self) -> Figure:
        """How busy each link was, drawn on the topology."""
        from comet_sim.views.plots.heat_map import heat_map

        return heat_map(self.report)

    def load_chart(self, start: float | None = None, end: float | None = None) -> Figure:
        """The load of the busiest ports and links, and buffer occupancy, over time."""
        from comet_sim.views.plots.load_chart import load_chart

        return load_chart(self.report, start, end)

    def save(self, directory: str | PathLike[str], picture: str = "png") -> list[Path]:
        """Writes what `--out` writes. `picture` adds the Gantt chart as `"svg"` or `"pdf"`."""
        from comet_sim.views.output import write_all

        return write_all(self.report, Path(directory), picture)

    def __str__(self) -> str:
        return summary(self.report)

    def _repr_html_(self) -> str:
        """What a notebook shows: the summary and the Gantt chart."""
        from comet_sim.views.notebook import cell_html

        return cell_html(str(self), self.gantt())

    def __repr__(self) -> str:
        return f"<Result: {self.cycles:,} cycles on {self.report.setting.hardware}>"


def load_result(path: str | PathLike[str]) -> Result:
    """Opens a saved run: the directory that `--out` wrote, or its `trace.npz`."""
    from comet_sim.trace import store

    file = Path(path)
    if file.is_dir():
        file /= "trace.npz"
    if not file.is_file():
        remedy = "Give a directory that `comet-sim run --out DIR` wrote."
        raise InputError("there is no saved run here", Place(str(file)), remedy)
    return Result(Report(*store.load(file)))
