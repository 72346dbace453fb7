"""`comet_sim.load`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from comet_sim.formats.yamlfile import Source
from comet_sim.loading.documents import Document, read_arch, read_document, read_workload
from comet_sim.loading.inputs import Inputs
from comet_sim.loading.loader import Loader
from comet_sim.loading.readers import ReaderOptions
from comet_sim.spec.job import Job


def load(
    *sources: Source,
    arch: Source | None = None,
    workload: Source | None = None,
    constants: Mapping[str, Any] | None = None,
    chips: str | int | tuple[int, ...] | None = None,
    topology: str | None = None,
    tuned: str | os.PathLike[str] | None = None,
    function: str | None = None,
    fuse: bool = True,
    skip_unknown: bool = False,
    bind: Mapping[str, int] | None = None,
    rank_arg: str | None = None,
) -> Job:
    """Read hardware and work into a job, for `simulate`, `estimate` and the others.

    `sources` are YAML files or dictionaries, merged by their top-level keys in any order, or one
    `.onnx`, `.mlir` or `.pto` file. `arch` and `workload` also take a shipped name. `constants`
    sets constants and, by dotted names such as `"DRAM.bw"`, figures of the hardware. `chips` is a
    count or a shape such as `"2x4"`, joined as `topology` says. A problem without a mapping gets
    one from the table `tuned`, or else from the builder. The remaining arguments are for
    compilers' files, and mean what the flags of the same names do.

    Raises `InputError` for bad input. Warnings are in `Job.warnings`.
    """
    options = Inputs(
        overrides=dict(constants or {}),
        chips=chips,
        topology=topology,
        tuned=None if tuned is None else os.fspath(tuned),
        reading=ReaderOptions(function, fuse, skip_unknown, dict(bind or {}), rank_arg),
    )
    return read_inputs(sources, arch, workload, options).job()


def read_inputs(
    sources: Iterable[Source | Document],
    arch: Source | None,
    workload: Source | None,
    options: Inputs,
) -> Loader:
    """Reads the files, but makes no job yet: a template's constants may still be undefined.

    A source that is already a `Document` is taken as it is, so a caller can state a file's kind.
    """
    files = tuple(
        source if isinstance(source, Document) else read_document(source, f"<dict {n}>")
        for n, source in enumerate(sources, 1)
    )
    if workload is None and (named := [f for f in files if f.shipped and f.has("problem")]):
        # A shipped workload is the same by its path as by its name.
        files = tuple(each for each in files if each is not named[0])
        options = replace(options, workload=named[0])
    return Loader(
        replace(
            options,
            files=files,
            arch=None if arch is None else read_arch(arch),
            workload=options.workload if workload is None else read_workload(workload),
        )
    )
