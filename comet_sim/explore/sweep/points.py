"""The points of a sweep, and what a worker does with one."""

import hashlib
import re
import time
from collections.abc import Iterator
from functools import cache
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from comet_sim.errors import CometSimError, InputError
from comet_sim.explore.search.run import Options, Prepared, prepare, search_space
from comet_sim.explore.workers import open_pool
from comet_sim.readers import shipped
from comet_sim.readers.sweep import CHOICES, Axes, Label, Option
from comet_sim.running.simulate import simulate
from comet_sim.spec.job import Job, Origin
from comet_sim.views.tables import bottleneck

MAX_POINTS = 10_000
# What a point's row holds after its labels.
COLUMNS = (
    *("status", "cycles", "time_us", "energy_pj", "power_mw", "macs"),
    *("root_read_bytes", "root_write_bytes", "bottleneck", "mapping", "warnings", "error"),
)
_SECTIONS = ("problem", "mapping", "scenario", "mapping_constraints")
_PLACE = re.compile(r"Place\(file=.*?, line=\d+\)")


class Task(NamedTuple):
    """An origin is loaded by the worker. The others were loaded beforehand, from files."""

    work: Origin | Job | Prepared
    # None unless the mapping is to be searched for.
    options: Options | None


class Answer(NamedTuple):
    figures: dict[str, Any]
    # The file of a mapping that was searched for.
    mapping: str = ""


def crossed(origin: Origin, axes: Axes) -> Iterator[tuple[dict[str, Label], Origin]]:
    """Each combination with its labels. The last axis varies fastest, and wins a conflict."""
    count = prod(map(len, axes.values()))
    if count > MAX_POINTS:
        cause = f"this sweep has {count:,} points, and the limit is {MAX_POINTS:,}"
        raise InputError(cause, remedy="Split it into several.")
    columns = [f"set.{name}" if name in (*COLUMNS, "point") else name for name in axes]
    for options in product(*axes.values()):
        changed = origin
        for option in options:
            changed = _changed(changed, option)
        yield dict(zip(columns, (option.label for option in options), strict=True)), changed


def _changed(origin: Origin, option: Option) -> Origin:
    constants = {name: value for name, value in option.sets.items() if name not in CHOICES}
    chosen = {name: value for name, value in option.sets.items() if name in CHOICES}
    try:
        return origin.changed(constants=constants, **chosen)
    except InputError as error:
        place = error.place if error.place.line else option.place
        raise InputError(error.cause, place, error.remedy) from None


def task_for(origin: Origin, options: Options | None) -> tuple[str, Task]:
    """A point's task, and a name that changes with anything that could change its answer."""
    sections = {key: origin.section(key) for key in _SECTIONS}
    scenario = sections["scenario"]
    names_files = origin.tuned or (scenario and "workloads" in scenario.table([]))
    task, inputs = Task(origin, options), [origin.hardware(), sorted(origin.constants.items())]
    inputs.append({key: value.plain() for key, value in sections.items() if value})
    if names_files or not (scenario or sections["problem"]):
        job = origin.job()
        task = Task(prepare(origin, options.seconds) if options else job, options)
        inputs.append(job)
    described = _PLACE.sub("", repr((inputs, options, _own_code())))
    return hashlib.sha256(described.encode()).hexdigest()[:16], task


@cache
def _own_code() -> str:
    """Another comet-sim, or another shipped table of mappings, may give other numbers."""
    files = [*Path(__file__).parents[2].rglob("*.py"), *shipped.folder("workloads").rglob("*.yaml")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(files))).hexdigest()


def failure(reason: str) -> Answer:
    sentences = (line.strip().rstrip(".") for line in reason.splitlines())
    return Answer({"status": "failed", "error": ". ".join(filter(None, sentences))})


def answer(task: Task) -> Answer:
    try:
        return _answer(task)
    except CometSimError as error:
        return failure(str(error))
    except Exception as error:
        # Not even a fault of ours at one point may cost the user all the others.
        return failure(f"comet-sim failed: {type(error).__name__}: {error}")


def _answer(task: Task) -> Answer:
    work, started, file = task.work, time.time(), ""
    if task.options:
        assert not isinstance(work, Job)
        with open_pool(workers=1) as pool:
            prepared = work if isinstance(work, Prepared) else prepare(work, task.options.seconds)
            found = search_space(prepared, task.options, pool, started)
        result, searched, file = found.best, found.to_dict(), found.mapping
        mapping, warnings = f"searched: {searched['chosen']['mapping']}", searched["warnings"]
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
    return Answer(row, file)
