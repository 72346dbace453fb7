"""The table that a sweep makes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from comet_sim.studies.sweep.crossovers import crossovers
from comet_sim.views.text.sweep import csv_text, summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class SweepResult:
    """`pandas.DataFrame(result.rows)` is the table, and `print` gives the terminal's."""

    # The columns that say which point a row is.
    axes: tuple[str, ...]
    # One for each point, all with the same keys. A failed point has None for its figures.
    rows: list[dict[str, Any]]
    # How many points were taken from an earlier run.
    reused: int
    warnings: tuple[str, ...]

    @property
    def crossovers(self) -> list[dict[str, Any]]:
        """Each place where one design or dataflow overtakes another, in time or in energy."""
        return crossovers(self.axes, self.rows)

    def to_dict(self) -> dict[str, Any]:
        return {
            "axes": list(self.axes),
            "rows": self.rows,
            "crossovers": self.crossovers,
            "failed": sum(row["status"] != "ok" for row in self.rows),
            "reused": self.reused,
            "warnings": list(self.warnings),
        }

    def to_csv(self) -> str:
        return csv_text(self.rows)

    def plot(self) -> Figure:
        """Time and energy: lines over a numeric axis if there is one, and otherwise bars."""
        from comet_sim.views.plots.sweep import plot

        return plot(self.axes, self.rows)

    def __str__(self) -> str:
        return summary(self.axes, self.rows, self.crossovers)

    def __repr__(self) -> str:
        return f"<SweepResult: {len(self.rows)} points>"
