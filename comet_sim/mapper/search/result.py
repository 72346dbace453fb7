"""What a search found."""

from __future__ import annotations

import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from comet_sim.errors import InputError
from comet_sim.files import replacing
from comet_sim.mapper.search.built import BuiltSpace
from comet_sim.mapper.search.trials import Point, SearchSpace
from comet_sim.run.result import Result
from comet_sim.spec.job import Job
from comet_sim.verify.check import Verdict
from comet_sim.views.text.search import summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NO_TUNED_TEMPLATE = "a tuned table holds the builder's choices, so it cannot hold a template's"


@dataclass(frozen=True, repr=False, eq=False)
class SearchResult:
    """`print` gives the terminal summary, and `to_dict` every figure."""

    # The best mapping: its simulation, a job that has it, and its numerical check.
    best: Result
    job: Job
    verdict: Verdict
    _figures: dict[str, Any]
    _space: SearchSpace
    _point: Point

    @property
    def mapping(self) -> str:
        """The problem and its best mapping, as a file for `comet-sim run`."""
        return self._space.text(self._point)

    def to_dict(self) -> dict[str, Any]:
        return {"best": self.best.to_dict(), **self._figures, "verify": self.verdict.to_dict()}

    def plot(self) -> Figure:
        """Energy against latency for every mapping simulated, with the front."""
        from comet_sim.views.plots.search import plot

        return plot(self._figures)

    def save(self, directory: str | PathLike[str]) -> list[Path]:
        """Writes the best mapping, the figures, the plot, and the report of the best run."""
        from comet_sim.views.plots.canvas import rendered

        def write(name: str, content: bytes) -> Path:
            with replacing(Path(directory, name)) as temporary:
                temporary.write_bytes(content)
            return Path(directory, name)

        # The mapping is first, as it cost the most. The plot follows the run, whose saving clears
        # the directory of earlier pictures.
        return [
            write("mapping.yaml", self.mapping.encode()),
            write("search.json", json.dumps({"format": 1, **self.to_dict()}, indent=1).encode()),
            *self.best.save(directory),
            write("front.png", rendered(self.plot(), "png")),
        ]

    def save_tuned(self, path: str | PathLike[str]) -> None:
        """Adds the best mapping to a table for `load(tuned=...)`, or replaces its entry there."""
        if not isinstance(self._space, BuiltSpace):
            raise InputError(NO_TUNED_TEMPLATE)
        self._space.write_tuned(Path(path), self._point)

    def __str__(self) -> str:
        return summary(self._figures, self.verdict.passed, self.verdict.scope)

    def __repr__(self) -> str:
        return f"<SearchResult: {self.best.cycles:,} cycles>"
