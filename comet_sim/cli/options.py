"""The arguments and the output that the commands share."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from comet_sim.errors import InputError, located

if TYPE_CHECKING:
    from pathlib import Path

    from comet_sim.loading.inputs import Inputs
    from comet_sim.loading.loader import Loader
    from comet_sim.run.result import Result
    from comet_sim.spec.job import Job
    from comet_sim.studies.compare import Comparison, Ranking


def add_inputs(parser: ArgumentParser) -> None:
    """Everything that `load` takes, and --json."""
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="YAML files, merged by their keys; or a config.json, .onnx, .mlir or .pto file",
    )
    parser.add_argument("--workload", metavar="W", help="a shipped workload (see `show`) or a file")
    add_hardware(parser)
    parser.add_argument("--tuned", metavar="FILE", help="a table of tuned mappings to try first")
    group = parser.add_argument_group(".onnx, .mlir and .pto files")
    group.add_argument("--function", metavar="NAME", help="the function to run")
    group.add_argument("--no-fuse", action="store_true", help="run a model's operations one by one")
    group.add_argument("--skip-unknown", action="store_true", help="let unknown ops take no time")
    group.add_argument(
        "--bind",
        action="append",
        default=[],
        metavar="POINTER=RANK",
        help="the rank whose memory a kernel's pointer points into (repeatable)",
    )
    group.add_argument("--rank-arg", metavar="NAME", help="the argument that is a kernel's rank")


def add_hardware(parser: ArgumentParser) -> None:
    """The part of `add_inputs` that a command without a workload needs."""
    parser.add_argument(
        "--arch",
        metavar="A",
        help="shipped hardware (see `show`), a YAML file or a tt-mlir system descriptor",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a constant (M=512) or a figure of the hardware (DRAM.bw=100); repeatable",
    )
    parser.add_argument("--chips", metavar="RxC", help="use several chips, such as 8, 1x8 or 2x4")
    parser.add_argument("--topology", metavar="T", help="ring, line, mesh, torus or switch")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def assignments(items: Iterable[str], flag: str = "--set") -> dict[str, int | str]:
    """`NAME=VALUE` arguments as a dictionary. A later one replaces an earlier."""
    found: dict[str, int | str] = {}
    for item in items:
        name, equals, value = (part.strip() for part in item.partition("="))
        if not name or not equals:
            raise InputError(f"cannot read {flag} {item!r}", remedy=f"Write {flag} NAME=VALUE.")
        found[name] = int(value) if value.isdecimal() and len(value) < 20 else value
    return found


def inputs_of(args: Namespace) -> Inputs:
    """The arguments of `add_inputs` or `add_hardware`, other than the files."""
    from comet_sim.loading.inputs import Inputs
    from comet_sim.loading.readers import ReaderOptions

    given = vars(args)
    ranks = assignments(given.get("bind", ()), "--bind")
    for pointer, rank in ranks.items():
        if not isinstance(rank, int):
            raise InputError(f"the rank {rank!r} of {pointer} is not a whole number from 0")
    return Inputs(
        overrides=assignments(args.set),
        chips=args.chips,
        topology=args.topology,
        tuned=given.get("tuned"),
        reading=ReaderOptions(
            function=given.get("function"),
            fuse=not given.get("no_fuse"),
            skip_unknown=given.get("skip_unknown", False),
            bind={pointer: int(rank) for pointer, rank in ranks.items()},
            rank_arg=given.get("rank_arg"),
        ),
    )


def read_loader(args: Namespace) -> Loader:
    """Reads the files, without making a job of them."""
    from comet_sim.loading.load import read_inputs

    files, workload = vars(args).get("files", ()), vars(args).get("workload")
    return read_inputs(files, args.arch, workload, inputs_of(args))


def load_job(args: Namespace) -> Job:
    """The job of the arguments that `add_inputs` declares."""
    from dataclasses import replace

    loader = read_loader(args)
    job = loader.job()
    job = replace(job, warnings=(*job.warnings, *ignored_constraints(loader)))
    # `main` shows those that may explain an error.
    args.load_warnings.extend(job.warnings)
    return job


def ignored_constraints(loader: Loader) -> list[str]:
    """A warning if the inputs have constraints, for every command but `search`."""
    if pins := loader.section("mapping_constraints"):
        return [located("constraints are ignored: only `search` applies them", pins.place)]
    return []


def present(
    found: Result | Comparison | Ranking, args: Namespace, save: Callable[[Path], list[Path]]
) -> None:
    """Prints a result and writes `--out`. Printing comes first: a failed write loses nothing."""
    warn(found.warnings)
    if args.json:
        print_json(found.to_dict())
    else:
        print(found)
    if args.out:
        complain(f"wrote {', '.join(path.name for path in save(args.out))} to {args.out}")


def print_json(found: object) -> None:
    print(json.dumps(found, indent=2, allow_nan=False))


def warn(lines: Iterable[str]) -> None:
    for line in lines:
        complain(f"warning: {line}")


def complain(text: str) -> None:
    """Prints to standard error. Users' text may be in it, so control characters are shown."""
    safe = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
    print(safe, file=sys.stderr)
