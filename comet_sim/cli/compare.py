"""Sets the simulation beside COMET's model and explains the difference, or ranks mappings."""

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
    parser.add_argument(
        "--each",
        nargs="+",
        action="extend",
        metavar="FILE",
        help="rank these files of mappings or constants, each with the other inputs",
    )
    parser.add_argument("--exact", action="store_true", help="simulate every iteration of a loop")
    parser.add_argument(
        "--network",
        type=str.lower,
        choices=("shared", "packets"),
        default="shared",
        help="the last step; packets shows whether flows can be trusted for this mapping",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="write compare.json here; for one mapping also waterfall.png and the files of `run`",
    )


def run(args: Namespace) -> int:
    from comet_sim.studies.compare import compare

    jobs = _each(args) if args.each else load_job(args)
    with progress_bar(args.exact) as progress:
        found = compare(
            jobs, exact=args.exact, packets=args.network == "packets", progress=progress
        )
    present(found, args, found.save)
    return 0


def _each(args: Namespace) -> dict[str, Job]:
    """Where two or more of the files hold a mapping, those that hold none are common to all."""
    from comet_sim.loading.documents import read_document

    tops = {file: read_document(file, file).top for file in args.each}
    varied = [file for file, top in tops.items() if top and "mapping" in top.table([])]
    if len(varied) < 2:
        varied = list(tops)
    common = [*args.files, *(file for file in tops if file not in varied)]
    distinct = len({Path(file).name for file in varied}) == len(varied)
    jobs = {}
    for file in varied:
        try:
            job = load_job(Namespace(**vars(args) | {"files": [*common, file]}))
        except InputError as error:
            raise InputError(f"{error.cause} (with {file})", error.place, error.remedy) from None
        jobs[Path(file).name if distinct else file] = job
    return jobs
