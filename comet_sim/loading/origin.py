"""Inputs in memory, which search and sweep change and load again without the disk."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from comet_sim.formats.settings import is_figure
from comet_sim.formats.values import Value, explained_by
from comet_sim.loading.documents import (
    KERNEL,
    MODEL,
    Document,
    read_arch,
    read_document,
    read_workload,
)
from comet_sim.loading.hardware import hardware_of
from comet_sim.loading.inputs import HARDWARE_KEYS, Combined, Inputs, overlaid, without
from comet_sim.loading.work import problem_of, settings_of, work_of
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job
from comet_sim.spec.problem import Problem


@dataclass(frozen=True)
class Loaded:
    """The one implementation of `spec.job.Origin`, which documents these methods."""

    inputs: Inputs

    @property
    def constants(self) -> Mapping[str, Any]:
        figures = {name: v for name, v in self.inputs.overrides.items() if is_figure(name)}
        return Combined(self.inputs).constants.scalars() | figures

    @property
    def tuned(self) -> str | None:
        return self.inputs.tuned

    @property
    def options(self) -> Mapping[str, Any]:
        inputs = self.inputs
        names = ("tuned", "function", "fuse", "skip_unknown", "bind", "rank_arg")
        works = [each.name for each in inputs.documents if each.top is None or each.shipped]
        return {name: getattr(inputs, name) for name in names} | {"works": works}

    def unread_files(self) -> list[Path]:
        named = [self.tuned, *(each.name for each in self.inputs.documents if each.top is None)]
        scenario = self.section("scenario")
        return [*map(Path, filter(None, named)), *(_files_named(scenario) if scenario else ())]

    def section(self, key: str) -> Value | None:
        return Combined(self.inputs).top.get(key)

    def hardware(self) -> Hardware:
        return hardware_of(Combined(self.inputs))

    def problem(self) -> Problem:
        return problem_of(Combined(self.inputs))

    def warnings(self) -> tuple[str, ...]:
        given = Combined(self.inputs)
        hardware_of(given)
        problem_of(given)
        settings_of(given)
        given.warn_of_unused()
        return tuple(dict.fromkeys(given.warnings))

    def job(self) -> Job:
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
        texts = {each.name: each.shown() for each in self.inputs.documents}
        if self.inputs.overrides:
            texts["--set"] = "\n".join(f"{k}={v}" for k, v in self.inputs.overrides.items())
        warnings = tuple(dict.fromkeys(given.warnings))
        return replace(job, inputs=texts | dict(job.inputs), warnings=warnings, origin=self)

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
    ) -> Loaded:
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
        return Loaded(inputs)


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
    suffixes = {each.suffix for each in inputs.documents if each.top is None}
    built = job.notes and MODEL not in suffixes
    # So far the job has only the files of a scenario's workloads.
    suffixes |= {Path(name).suffix.lower() for name in job.inputs}
    model, kernel = MODEL in suffixes, KERNEL in suffixes
    options = (
        ("--function", inputs.function, model or kernel, f"a {MODEL} or {KERNEL} file"),
        ("--skip-unknown", inputs.skip_unknown, model or kernel, f"a {MODEL} or {KERNEL} file"),
        ("--no-fuse", not inputs.fuse, model, f"a {MODEL} file; try --set dataflow=unfused"),
        ("--bind", inputs.bind, kernel, f"a {KERNEL} file"),
        ("--rank-arg", inputs.rank_arg, kernel, f"a {KERNEL} file"),
        ("--tuned", inputs.tuned, built, "a problem without a mapping"),
    )
    return [
        f"{flag} has no effect: it is only for {use}"
        for flag, given, applies, use in options
        if given and not applies
    ]


def _dropping(inputs: Inputs, *keys: str) -> Inputs:
    def kept(document: Document) -> Document:
        return replace(document, top=without(document.top, keys)) if document.top else document

    files = (each for each in map(kept, inputs.files) if each.top is None or each.top.content)
    return replace(inputs, files=tuple(files), arch=inputs.arch and kept(inputs.arch))
