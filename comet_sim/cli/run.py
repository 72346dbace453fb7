"""Simulates a mapping, a scenario, a model or a kernel."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from comet_sim.cli.options import add_inputs, load_job, present
from comet_sim.cli.progress import progress_bar
from comet_sim.errors import InputError

if TYPE_CHECKING:
    from comet_sim.spec.job import Job


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)
    add_run_arguments(parser)


def run(args: Namespace) -> int:
    return run_job(load_job(args), args)


def add_run_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    add_output_arguments(parser)


def add_model_arguments(parser: ArgumentParser) -> None:
    """The arguments of `simulate`."""
    parser.add_argument(
        "--network",
        type=str.lower,
        choices=("auto", "shared", "packets", "ideal", "formula"),
        default="auto",
        help="shared: flows share links and ports; packets: packets take turns on them; auto (the"
        " default): packets for replays and small scenarios; ideal: flows share only ports;"
        " formula: transfers and leaves take the time that COMET's formulas give",
    )
    parser.add_argument("--exact", action="store_true", help="simulate every iteration of a loop")


def add_output_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="write report.json, report.html, gantt.png, trace.json (Perfetto) and trace.npz here",
    )
    parser.add_argument(
        "--picture",
        type=str.lower,
        choices=("png", "svg", "pdf"),
        default="png",
        help="with --out, also write the Gantt chart in this format",
    )


def run_job(job: Job, args: Namespace) -> int:
    from comet_sim.run.simulate import simulate

    if args.picture != "png" and not args.out:
        raise InputError("--picture has nowhere to write", remedy="Add --out DIR.")
    with progress_bar(args.exact) as progress:
        result = simulate(job, exact=args.exact, network=args.network, progress=progress)
    present(result, args, lambda out: result.save(out, args.picture))
    return 0
