"""`comet_sim.sweep`: runs the points that an earlier run has not, and saves each as it ends."""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from comet_sim.errors import CometSimError, InputError
from comet_sim.explore.search.run import Options, origin_of
from comet_sim.explore.sweep.points import COLUMNS, Answer, Task, answer, crossed, failure, task_for
from comet_sim.explore.sweep.result import SweepResult
from comet_sim.explore.workers import Lost, Pool, open_pool
from comet_sim.files import replacing
from comet_sim.readers.sweep import Axes, read_sweep
from comet_sim.readers.values import Value
from comet_sim.readers.yamlfile import from_data
from comet_sim.spec.job import Job, Origin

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
        return sweep_origin(
            origin_of(job), given, options, pool, None if out is None else Path(out)
        )


def sweep_origin(
    origin: Origin,
    given: Value,
    options: Options | None,
    pool: Pool,
    out: Path | None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> SweepResult:
    """`given` adds axes to those of the inputs' own `sweep` key, or replaces them."""
    warnings: list[str] = []
    points = list(crossed(origin, _axes(origin, given, warnings)))
    names, tasks, answers = _planned([point for _, point in points], options)
    saved = {name: found for name in tasks if out and (found := _saved(out, name))}
    answers |= saved
    reused = sum(name in saved for name in names)

    def table() -> SweepResult:
        ended = [
            (labels, name)
            for (labels, _), name in zip(points, names, strict=True)
            if name in answers
        ]
        rows = [labels | _cells(answers[name]) | {"point": name} for labels, name in ended]
        said = (line for _, name in ended for line in answers[name].figures.get("warnings", ()))
        result = SweepResult(
            tuple(points[0][0]), rows, reused, tuple(dict.fromkeys([*warnings, *said]))
        )
        if out:
            _write(out / "sweep.csv", result.to_csv().encode())
        return result

    # Written at once, so that an old table is not taken for this one's, and a bad place shows.
    table()
    left, written = [name for name in tasks if name not in answers], time.monotonic()
    progress(0, len(left))
    for done, (index, got) in enumerate(pool.run(answer, [tasks[name] for name in left]), 1):
        answers[left[index]] = failure(got.reason) if isinstance(got, Lost) else got
        if out:
            _save(out, left[index], answers[left[index]])
        if time.monotonic() > written + _CSV_EVERY_SECONDS:
            table()
            written = time.monotonic()
        progress(done, len(left))
    result = table()
    if out:
        from comet_sim.views.canvas import rendered

        _write(out / "sweep.png", rendered(result.plot(), "png"))
    return result


def _axes(origin: Origin, given: Value, warnings: list[str]) -> Axes:
    written = origin.section("sweep")
    axes = read_sweep(written, warnings) if written else {}
    for name, options in read_sweep(given, warnings).items():
        axes[next((old for old in axes if old.casefold() == name.casefold()), name)] = options
    if not axes:
        remedy = "Add --vary NAME=1,2,4, or a file with a `sweep` key."
        raise InputError("there is nothing to sweep over", remedy=remedy)
    return axes


def _planned(
    origins: list[Origin], options: Options | None
) -> tuple[list[str], dict[str, Task], dict[str, Answer]]:
    """Each point's name; the tasks, by name; and the answers of those that cannot be loaded.

    If none can, the fault is in the inputs as a whole, and an earlier table should not be lost.
    """
    names, tasks, errors = [], {}, {}
    for number, origin in enumerate(origins, 1):
        try:
            name, task = task_for(origin, options)
            tasks[name] = task
        except CometSimError as error:
            name = f"unloaded-{number}"
            errors[name] = error
        names.append(name)
    if not tasks:
        raise errors[names[0]]
    return names, tasks, {name: failure(str(error)) for name, error in errors.items()}


def _cells(found: Answer) -> dict[str, Any]:
    cells = {key: found.figures.get(key) for key in COLUMNS}
    return cells | {"warnings": " | ".join(cells["warnings"] or ())}


def _saved(out: Path, name: str) -> Answer | None:
    """A failure is tried again, and so is a point whose file is damaged."""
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
