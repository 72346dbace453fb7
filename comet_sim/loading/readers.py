"""The table of readers: each makes a job from an input that is the whole work by itself.

YAML files are not in it. They are merged by their top-level keys first, and `work.py` reads the
result. A reader imports its front end when it is called, so that start-up stays short.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from comet_sim.formats.constants import Constants
from comet_sim.mapper import multicast_matmul
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job


@dataclass(frozen=True)
class ReaderOptions:
    """The arguments of `load` that only some readers use."""

    function: str | None = None
    fuse: bool = True
    skip_unknown: bool = False
    bind: Mapping[str, int] = field(default_factory=dict)
    rank_arg: str | None = None


class ReadRequest(NamedTuple):
    """What a reader is given. It appends its warnings to `warnings`."""

    path: str
    hardware: Hardware
    constants: Constants
    options: ReaderOptions
    warnings: list[str]


class Reader(NamedTuple):
    """One kind of input: how it is recognized, and the function that reads it."""

    read: Callable[[ReadRequest], Job]
    # It reads the files that end in this, in any letter case.
    suffix: str = ""
    # The flags of `ReaderOptions` that it obeys. Any other gets a warning.
    flags: tuple[str, ...] = ()
    # Whether it reports unused constants itself. If not, `load` warns of those never looked up.
    checks_constants: bool = True
    # Whether the report page shows the file's text.
    shown: bool = True
    # A workload that is code has no file. It is listed by `show` with this summary, `--workload`
    # takes its key in `READERS`, and these are its constants.
    summary: str = ""
    defaults: Mapping[str, str] | None = None


def _model(request: ReadRequest) -> Job:
    from comet_sim.loading.model import load_model

    job = load_model(
        Path(request.path),
        request.hardware,
        request.constants.scalars(),
        function=request.options.function,
        fuse=request.options.fuse,
        skip_unknown=request.options.skip_unknown,
    )
    request.warnings.extend(job.warnings)
    return job


def _config(request: ReadRequest) -> Job:
    from comet_sim.loading.transformer.job import load_request

    return load_request(request.path, request.hardware, request.constants.values, request.warnings)


def _kernel(request: ReadRequest) -> Job:
    from comet_sim.frontends.mlir.pto import read_kernel

    kernel = read_kernel(
        Path(request.path),
        request.hardware,
        request.constants.scalars(),
        binds=request.options.bind,
        rank_arg=request.options.rank_arg,
        function=request.options.function,
        skip_unknown=request.options.skip_unknown,
    )
    request.warnings.extend(kernel.warnings)
    return Job(request.hardware, (kernel,))


def _trace(request: ReadRequest) -> Job:
    from comet_sim.formats.noc_trace.read import read_noc_trace

    return read_noc_trace(request.path, request.hardware)


def _multicast_matmul(request: ReadRequest) -> Job:
    matmul = multicast_matmul.read_multicast_matmul(request.constants.values, request.hardware)
    return Job(request.hardware, (matmul,))


READERS: Mapping[str, Reader] = {
    "model": Reader(_model, ".mlir", ("--function", "--skip-unknown", "--no-fuse")),
    "onnx": Reader(_model, ".onnx", ("--skip-unknown", "--no-fuse"), shown=False),
    "kernel": Reader(_kernel, ".pto", ("--function", "--skip-unknown", "--bind", "--rank-arg")),
    # Other inputs end in .json too. `documents.py` tells a Hugging Face configuration by its keys,
    # and a file is a trace only where `replay` says so.
    "config": Reader(_config),
    "trace": Reader(_trace, checks_constants=False, shown=False),
    multicast_matmul.NAME: Reader(
        _multicast_matmul, summary=multicast_matmul.SUMMARY, defaults=multicast_matmul.DEFAULTS
    ),
}


def kind_of_file(path: Path) -> str:
    """The key in `READERS` of the file's reader, or "" for a file that is read as YAML."""
    suffix = path.suffix.lower()
    return next(
        (kind for kind, reader in READERS.items() if suffix and reader.suffix == suffix), ""
    )


def coded_workloads() -> dict[str, Reader]:
    """The shipped workloads that are code and not a file, by name."""
    return {name: reader for name, reader in READERS.items() if reader.defaults is not None}
