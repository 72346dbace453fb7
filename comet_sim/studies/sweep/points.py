"""The points of a sweep, and what a worker does with one."""

import hashlib
import re
import time
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from comet_sim.errors import CometSimError, InputError
from comet_sim.formats.sweep import CHOICES, Axes, Label, Option
from comet_sim.loading.loader import Loader
from comet_sim.mapper.search.run import Options, Prepared, search_space
from comet_sim.run.simulate import simulate
from comet_sim.spec.job import Job
from comet_sim.studies.search.run import prepare
from comet_sim.studies.version import code_digest
from comet_sim.studies.workers import open_pool
from comet_sim.views.text.tables import bottleneck

MAX_POINTS = 10_000
# What a point's row holds after its labels.
COLUMNS = (
    *("status", "cycles", "time_us", "energy_pj", "power_mw", "macs"),
    *("root_read_bytes", "root_write_bytes", "bottleneck", "mapping", "warnings", "error"),
)
# A sweep in which any point is a whole model also has these, from the report's `model`.
MODEL_COLUMNS = (
    *("time_to_first_token_ms", "time_per_token_ms", "tokens_per_second", "joules_per_token"),
    *("parameters", "weight_bytes", "kv_cache_bytes", "activation_bytes"),
)
_SECTIONS = ("problem", "mapping", "scenario", "mapping_constraints")
_PLACE = re.compile(r"Place\(file=.*?, line=\d+\)")


class PointTask(NamedTuple):
    """One point. The worker loads a `Loader`; a point that reads files may come ready loaded."""

    work: Loader | Job | Prepared
    # None unless the mapping is to be searched for.
    options: Options | None


class Answer(NamedTuple):
    """The result of one point: its row's figures, or why it failed."""

    figures: dict[str, Any]
    # The file of a mapping that was searched for.
    mapping: str = ""


def checked_count(loader: Loader, axes: Axes) -> int:
    """The number of points. Too many are refused, and so is a file that cannot be read."""
    count = prod(map(len, axes.values()))
    if count > MAX_POINTS:
        cause = f"this sweep has {count:,} points, and the limit is {MAX_POINTS:,}"
        raise InputError(cause, remedy="Split it into several.")
    for option in chain(*axes.values()):
        if any(name in CHOICES for name in option.sets):
            _changed(loader, option)
    return count


def axis_columns(axes: Axes) -> tuple[str, ...]:
    return tuple(
        f"set.{name}" if name in (*COLUMNS, *MODEL_COLUMNS, "point") else name for name in axes
    )


def crossed(loader: Loader, axes: Axes) -> Iterator[tuple[dict[str, Label], Loader]]:
    """The labels and inputs of each point. The last axis varies fastest, and wins a conflict."""
    columns = axis_columns(axes)
    for options in product(*axes.values()):
        changed = loader
        for option in options:
            changed = _changed(changed, option)
        yield dict(zip(columns, (option.label for option in options), strict=True)), changed


def _changed(loader: Loader, option: Option) -> Loader:
    constants = {name: value for name, value in option.sets.items() if name not in CHOICES}
    chosen = {name: value for name, value in option.sets.items() if name in CHOICES}
    try:
        return loader.changed(constants=constants, **chosen)
    except InputError as error:
        place = error.place if error.place.line else option.place
        raise InputError(error.cause, place, error.remedy) from None


def name_of(loader: Loader, options: Options | None) -> str:
    """A hash of all that could change a point's result. It builds no mapping."""
    sections = {key: value.plain() for key in _SECTIONS if (value := loader.section(key))}
    files = [_file_digest(path) for path in loader.unread_files()]
    inputs = [loader.hardware(), sorted(loader.constants.items()), sections, loader.options, files]
    described = _PLACE.sub("", repr((inputs, options, code_digest())))
    return hashlib.sha256(described.encode()).hexdigest()[:16]


def _file_digest(path: Path) -> str:
    try:
        found = path.stat()
        # A pipe can be read only once, and may hold something else each time.
        return _digest(path, found.st_ctime_ns, found.st_size) if path.is_file() else uuid4().hex
    except OSError:
        # Loading the point will say what is wrong with the file.
        return ""


@lru_cache
def _digest(path: Path, *_version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def task_for(loader: Loader, options: Options | None, load_here: bool) -> PointTask:
    """A point's task. With `load_here`, a point that reads files is loaded before it is sent."""
    if load_here and loader.unread_files():
        return PointTask(prepare(loader, options.seconds) if options else loader.job(), options)
    return PointTask(loader, options)


def failure(reason: str) -> Answer:
    sentences = (line.strip().rstrip(".") for line in reason.splitlines())
    return Answer({"status": "failed", "error": ". ".join(filter(None, sentences))})


def answer(task: PointTask) -> Answer:
    """Runs one point, on a worker. Any error becomes a failed row."""
    try:
        return _answer(task)
    except CometSimError as error:
        return failure(str(error))
    except Exception as error:
        # Not even a fault of ours at one point may cost the user all the others.
        return failure(f"comet-sim failed: {type(error).__name__}: {error}")


def _answer(task: PointTask) -> Answer:
    work, started, file = task.work, time.time(), ""
    if task.options:
        assert not isinstance(work, Job)
        with open_pool(workers=1) as pool:
            prepared = work if isinstance(work, Prepared) else prepare(work, task.options.seconds)
            found = search_space(prepared, task.options, pool, started)
        result, searched, file = found.best, found.to_dict(), found.mapping
        mapping, warnings = f"searched: {searched['chosen']['mapping']}", searched["warnings"]
        if not found.verdict:
            reason = f"the best mapping fails `verify`: {found.verdict.finding}"
            return failure(reason)._replace(mapping=file)
    else:
        assert not isinstance(work, Prepared)
        job = work if isinstance(work, Job) else work.job()
        result = simulate(job)
        mapping, warnings = " ".join(job.notes), result.warnings
    figures = result.to_dict()
    root = next(iter(figures["traffic_bytes"].values()))
    row = {key: figures[key] for key in COLUMNS if key in figures} | {
        "status": "ok",
        "root_read_bytes": root["read"],
        "root_write_bytes": root["write"],
        "bottleneck": bottleneck(result.report),
        "mapping": mapping,
        "warnings": warnings,
    }
    if model := figures.get("model"):
        row |= {key: model[key] for key in MODEL_COLUMNS}
    return Answer(row, file)
