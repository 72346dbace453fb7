"""Makes a job from inputs held in memory. Studies change those inputs and load them again."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from comet_sim.errors import InputError
from comet_sim.formats.settings import is_figure
from comet_sim.formats.values import Value, explained_by
from comet_sim.loading.documents import (
    Document,
    read_arch,
    read_document,
    read_workload,
)
from comet_sim.loading.hardware import hardware_of
from comet_sim.loading.inputs import HARDWARE_KEYS, Combined, Inputs, overlaid, without
from comet_sim.loading.readers import READERS, kind_of_file
from comet_sim.loading.work import problem_of, settings_of, work_of
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job
from comet_sim.spec.problem import Problem


@dataclass(frozen=True, repr=False)
class LoadedJob(Job):
    """A job that carries the inputs that it was made from, as plain data."""

    loaded_from: Inputs = field(kw_only=True, compare=False)


@dataclass(frozen=True)
class Loader:
    """Answers questions about some inputs, makes their job, and gives changed copies of them."""

    inputs: Inputs

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles without the cache."""
        return Loader, (self.inputs,)

    @cached_property
    def _combined(self) -> Combined:
        """Shared by the methods that give no warnings. The others need one that is yet unread."""
        return Combined(self.inputs)

    @property
    def constants(self) -> Mapping[str, Any]:
        """Every constant by name, with defaults and overrides, and the dotted figures set."""
        figures = {name: v for name, v in self.inputs.overrides.items() if is_figure(name)}
        return self._combined.constants.scalars() | figures

    @property
    def tuned(self) -> str | None:
        """The path of the user's table of tuned mappings."""
        return self.inputs.tuned

    @property
    def options(self) -> Mapping[str, Any]:
        """What else decides the job, beside its hardware, constants, sections and files."""
        named = [each.name for each in self.inputs.documents if each.kind or each.shipped]
        return {"tuned": self.tuned, "reading": self.inputs.reading, "named": named}

    def unread_files(self) -> list[Path]:
        """The files that only `job` opens: a tuned table, those of readers, and a scenario's."""
        named = [self.tuned, *(each.name for each in self.inputs.documents if each.top is None)]
        scenario = self.section("scenario")
        return [*map(Path, filter(None, named)), *(_files_named(scenario) if scenario else ())]

    def section(self, key: str) -> Value | None:
        """What is written under a top-level key, if any input has it."""
        return self._combined.top.get(key)

    def hardware(self) -> Hardware:
        return hardware_of(self._combined)

    def problem(self) -> Problem:
        """The problem as written, before the builder may have rewritten it."""
        return problem_of(self._combined)

    def warnings(self) -> tuple[str, ...]:
        """The warnings about the hardware, problem and settings. No mapping is read or built."""
        given = Combined(self.inputs)
        hardware_of(given)
        problem_of(given)
        settings_of(given)
        given.warn_of_unused()
        return tuple(dict.fromkeys(given.warnings))

    def job(self) -> Job:
        """Reads all the work, and builds a mapping for any problem that has none."""
        given = Combined(self.inputs)
        with explained_by(given.warnings):
            return self._job(given)

    def _job(self, given: Combined) -> Job:
        hardware = hardware_of(given)
        job = work_of(given, hardware, hardware)
        if "scenario" in given.top:
            from comet_sim.loading.scenario import with_scenario

            job = with_scenario(job, given)
        given.warn_of_unused()
        given.warnings += _idle_options(self.inputs, job)
        texts = {
            each.name: each.shown()
            for each in self.inputs.documents
            if not each.kind or READERS[each.kind].shown
        }
        if self.inputs.overrides:
            texts["--set"] = "\n".join(f"{k}={v}" for k, v in self.inputs.overrides.items())
        return LoadedJob(
            job.hardware,
            job.work,
            inputs=texts | dict(job.inputs),
            warnings=tuple(dict.fromkeys(given.warnings)),
            notes=job.notes,
            root_bytes=job.root_bytes,
            served=job.served,
            loaded_from=self.inputs,
        )

    def changed(
        self,
        *,
        constants: Mapping[str, Any] | None = None,
        arch: Any = None,
        workload: Any = None,
        problem: Mapping[str, Any] | None = None,
        mapping: Mapping[str, Any] | None = None,
        chips: Any = None,
        topology: str | None = None,
    ) -> Loader:
        """A copy with `constants` laid over the old ones. The others replace what was there."""
        inputs = replace(
            self.inputs,
            overrides=overlaid(self.inputs.overrides, constants or {}),
            chips=self.inputs.chips if chips is None else chips,
            topology=topology or self.inputs.topology,
        )
        if arch is not None:
            inputs = _dropping(inputs, *HARDWARE_KEYS)
            inputs = replace(inputs, arch=read_arch(arch))
        if workload is not None:
            inputs = _dropping(inputs, "problem", "mapping")
            inputs = replace(
                inputs,
                files=tuple(each for each in inputs.files if each.top),
                workload=read_workload(workload),
            )
        for key, value in (("problem", problem), ("mapping", mapping)):
            if value is not None:
                inputs = _dropping(inputs, key)
                added = read_document({key: value}, f"<{key}>")
                inputs = replace(inputs, files=(*inputs.files, added))
        return Loader(inputs)


def loader_of(job: Job) -> Loader:
    """A loader with the inputs that `comet_sim.load` made the job from."""
    if not isinstance(job, LoadedJob):
        raise InputError("this is not a job from comet_sim.load", remedy="Make one with `load`.")
    return Loader(job.loaded_from)


def _files_named(value: Value) -> Iterator[Path]:
    """Every text in `value` that names a file, relative to the file where it is written."""
    if isinstance(value.content, str):
        if os.path.isfile(path := Path(value.place.file).parent / value.text()):
            yield path
    elif value.content:
        for each in value.content.values() if isinstance(value.content, dict) else value.content:
            yield from _files_named(each)


def _idle_options(inputs: Inputs, job: Job) -> list[str]:
    """A warning for each option that this kind of work has no use for."""
    kinds = {each.kind for each in inputs.documents} - {""}
    idle_table = inputs.tuned and (kinds or not job.notes)
    # So far `job.inputs` has only the files of a scenario's workloads.
    kinds |= {kind_of_file(Path(name)) for name in job.inputs}
    options = inputs.reading
    flags = (
        ("--function", options.function, ""),
        ("--skip-unknown", options.skip_unknown, ""),
        ("--no-fuse", not options.fuse, "; try --set dataflow=unfused"),
        ("--bind", options.bind, ""),
        ("--rank-arg", options.rank_arg, ""),
    )
    found = []
    for flag, given, hint in flags:
        obeying = {kind: each.suffix for kind, each in READERS.items() if flag in each.flags}
        if given and kinds.isdisjoint(obeying):
            suffixes = " or ".join(obeying.values())
            found.append(f"{flag} has no effect: it is only for a {suffixes} file{hint}")
    if idle_table:
        found.append("--tuned has no effect: it is only for a problem without a mapping")
    return found


def _dropping(inputs: Inputs, *keys: str) -> Inputs:
    """The inputs without these top-level keys, and without any file that is then empty."""

    def kept(document: Document) -> Document:
        return replace(document, top=without(document.top, keys)) if document.top else document

    files = (each for each in map(kept, inputs.files) if each.top is None or each.top.content)
    return replace(inputs, files=tuple(files), arch=inputs.arch and kept(inputs.arch))
