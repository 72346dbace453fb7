"""`comet_sim.sweep`: runs the points that an earlier run has not, and saves each as it ends."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from comet_sim.errors import CometSimError, InputError
from comet_sim.files import remove_outdated, replacing
from comet_sim.formats.sweep import Axes, Label, read_sweep
from comet_sim.formats.values import Value
from comet_sim.formats.yamlfile import from_data
from comet_sim.loading.loader import Loader, loader_of
from comet_sim.mapper.search.run import Options
from comet_sim.run.pool import ClusterLostError, Lost, Pool
from comet_sim.spec.job import Job
from comet_sim.studies.sweep.points import (
    COLUMNS,
    MODEL_COLUMNS,
    Answer,
    PointTask,
    answer,
    axis_columns,
    checked_count,
    crossed,
    failure,
    name_of,
    task_for,
)
from comet_sim.studies.sweep.result import SweepResult
from comet_sim.studies.workers import open_pool

_CSV_EVERY_SECONDS = 2


def sweep(
    job: Job,
    *,
    vary: Mapping[str, Iterable[Any]] | None = None,
    designs: Mapping[str, Any] | None = None,
    workloads: Mapping[str, Any] | list[str] | None = None,
    search: bool | Mapping[str, Any] = False,
    out: str | PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> SweepResult:
    """Simulates the job at every combination of `designs`, `workloads` and the values in `vary`.

    These three are written as in a sweep file. With `search`, each point's mapping is searched for;
    a dictionary gives the objective, caps, seed and seconds as `comet_sim.search` takes them. With
    `out`, each point is saved there as it ends, and is not run again while its inputs are the same.
    """
    listed = {k: v if isinstance(v, str) else list(v) for k, v in (vary or {}).items()}
    given = from_data({"designs": designs, "workloads": workloads, "vary": listed}, "<sweep>")
    options = Options(**search) if isinstance(search, Mapping) else Options() if search else None
    with open_pool(workers, scheduler) as pool:
        return run_sweep(loader_of(job), given, options, pool, None if out is None else Path(out))


def run_sweep(
    loader: Loader,
    given: Value,
    options: Options | None,
    pool: Pool,
    out: Path | None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> SweepResult:
    """Runs a sweep on `pool`. The axes in `given` add to the inputs' own, or replace them."""
    warnings: list[str] = []
    axes = _axes(loader, given, warnings)
    total = checked_count(loader, axes)
    table = _Table(axis_columns(axes), warnings, out)
    started: list[str] = []

    def tasks() -> Iterator[PointTask]:
        """Plans each point only when the pool is ready for it."""
        errors = []
        for number, (labels, point) in enumerate(crossed(loader, axes), 1):
            task = None
            try:
                name = name_of(point, options)
                if name not in table.counts and not table.reuse(name):
                    # One point is loaded here in any case, to find a fault that all would share.
                    task = task_for(point, options, not (pool.shares_disk and table.opened))
            except CometSimError as error:
                name = f"unloaded-{number}"
                table.answers[name] = failure(str(error))
                errors.append(error)
            else:
                table.open()
            table.add(labels, name)
            progress(table.ended, total)
            if task:
                started.append(name)
                yield task
        if not table.opened:
            # The fault is in the inputs as a whole, and an earlier table should not be lost.
            raise errors[0]

    progress(0, total)
    try:
        for index, got in pool.run(answer, tasks()):
            table.record(started[index], failure(got.reason) if isinstance(got, Lost) else got)
            progress(table.ended, total)
    except ClusterLostError as error:
        if not out:
            raise
        remedy = f"{table.ended} of {total} points are saved in {out}. Run it again to go on."
        raise ClusterLostError(error.cause, remedy=remedy) from None
    finally:
        table.write()
    result = table.result()
    if out:
        from comet_sim.views.plots.canvas import rendered

        _write(out / "sweep.png", rendered(result.plot(), "png"))
    return result


class _Table:
    """The points planned so far and their answers, of which it keeps a copy in `out`."""

    def __init__(self, axes: tuple[str, ...], warnings: list[str], out: Path | None) -> None:
        self.axes, self.warnings, self.out = axes, warnings, out
        self.points: list[tuple[dict[str, Label], str]] = []
        # By name. Points with the same inputs have one name, and are run once.
        self.counts: Counter[str] = Counter()
        self.answers: dict[str, Answer] = {}
        self.reused: set[str] = set()
        self.ended = 0
        self.opened = False
        self.written_at = 0.0

    def open(self) -> None:
        """Replaces an earlier sweep's table and plot, so that they are not taken for this one's."""
        if not self.opened:
            self.opened = True
            self.write()
            remove_outdated([self.out / "sweep.png"] if self.out else [])

    def reuse(self, name: str) -> bool:
        if self.out and (found := _saved(self.out, name)):
            self.answers[name] = found
            self.reused.add(name)
        return name in self.reused

    def add(self, labels: dict[str, Label], name: str) -> None:
        self.points.append((labels, name))
        self.counts[name] += 1
        self.ended += name in self.answers

    def record(self, name: str, found: Answer) -> None:
        self.answers[name] = found
        self.ended += self.counts[name]
        if self.out:
            _save(self.out, name, found)
        if time.monotonic() > self.written_at + _CSV_EVERY_SECONDS:
            self.write()

    def write(self) -> None:
        if self.out and self.opened:
            _write(self.out / "sweep.csv", self.result().to_csv().encode())
        self.written_at = time.monotonic()

    def result(self) -> SweepResult:
        ended = [(labels, name) for labels, name in self.points if name in self.answers]
        models = any(MODEL_COLUMNS[0] in self.answers[name].figures for _, name in ended)
        keys = (*COLUMNS, *MODEL_COLUMNS * models)
        rows = [own | _cells(self.answers[name], keys) | {"point": name} for own, name in ended]
        said = (
            text for _, name in ended for text in self.answers[name].figures.get("warnings", ())
        )
        reused = sum(self.counts[name] for name in self.reused)
        return SweepResult(self.axes, rows, reused, tuple(dict.fromkeys([*self.warnings, *said])))


def _axes(loader: Loader, given: Value, warnings: list[str]) -> Axes:
    written = loader.section("sweep")
    axes = read_sweep(written, warnings) if written else {}
    for name, options in read_sweep(given, warnings).items():
        axes[next((old for old in axes if old.casefold() == name.casefold()), name)] = options
    if not axes:
        remedy = "Add --vary NAME=1,2,4, or a file with a `sweep` key."
        raise InputError("there is nothing to sweep over", remedy=remedy)
    return axes


def _cells(found: Answer, keys: tuple[str, ...]) -> dict[str, Any]:
    cells = {key: found.figures.get(key) for key in keys}
    return cells | {"warnings": " | ".join(cells["warnings"] or ())}


def _saved(out: Path, name: str) -> Answer | None:
    """The saved result of a point. None if it is missing, damaged or failed, so it runs again."""
    try:
        found = json.loads((out / "points" / f"{name}.json").read_text(encoding="utf-8-sig"))
    except (OSError, ValueError):
        return None
    usable = isinstance(found, dict) and (found.get("format"), found.get("status")) == (1, "ok")
    return Answer(found) if usable else None


def _save(out: Path, name: str, found: Answer) -> None:
    if found.mapping:
        _write(out / "points" / f"{name}.yaml", found.mapping.encode())
    _write(out / "points" / f"{name}.json", json.dumps({"format": 1, **found.figures}).encode())


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)
