"""Simulates every combination of some constants, hardware figures, designs and workloads."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from comet_sim.cli.options import add_inputs, complain, print_json, read_loader, warn
from comet_sim.cli.progress import TickingBar
from comet_sim.cli.search import add_search_arguments, given_options
from comet_sim.errors import InputError

if TYPE_CHECKING:
    from comet_sim.studies.sweep.result import SweepResult

_MOST_WARNINGS = 10


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "--vary",
        action="append",
        default=[],
        metavar="NAME=A,B,...",
        help="the values of a constant, a figure, or arch, workload, chips or topology; repeatable",
    )
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("sweep-out"),
        metavar="DIR",
        help="for sweep.csv, sweep.png and the saved points, which a later run takes up"
        " (default: sweep-out)",
    )
    parser.add_argument("--search", action="store_true", help="search for each point's mapping")
    add_search_arguments(parser)


def run(args: Namespace) -> int:
    with TickingBar("reading the inputs") as bar:
        result = _sweep(args, bar)
    warn(result.warnings[:_MOST_WARNINGS])
    if len(result.warnings) > _MOST_WARNINGS:
        warn(["there are more warnings in sweep.csv"])
    found = result.to_dict()
    if args.json:
        print_json(found)
    else:
        print(result)
    counts = f"{len(result.rows)} points, {result.reused} reused, {found['failed']} failed"
    complain(f"wrote sweep.csv and sweep.png to {args.out} ({counts})")
    return int(found["failed"] == len(result.rows))


def _sweep(args: Namespace, bar: TickingBar) -> SweepResult:
    from comet_sim.formats.yamlfile import from_data
    from comet_sim.mapper.search.run import Options
    from comet_sim.studies.sweep.run import run_sweep
    from comet_sim.studies.workers import open_pool

    if not args.search and (flags := list(given_options(args))):
        cause = f"--{flags[0].replace('_', '-')} is for a search, but the mappings are being built"
        raise InputError(cause, remedy="Add --search.")
    options = Options(**given_options(args)) if args.search else None
    given, loader = from_data({"vary": _varied(args.vary)}, "--vary"), read_loader(args)

    def progress(done: int, total: int) -> None:
        bar.show(f"{done} of {total} points", done / total)

    with open_pool(args.workers, args.scheduler, bar.notice) as pool:
        return run_sweep(loader, given, options, pool, args.out, progress)


def _varied(items: list[str]) -> dict[str, str]:
    found = {}
    for item in items:
        name, _, values = (part.strip() for part in item.partition("="))
        if not name or not values:
            raise InputError(f"cannot read --vary {item!r}", remedy="Write --vary NAME=1,2,4.")
        if name in found:
            raise InputError(f"{name} is varied twice", remedy="List all its values in one --vary.")
        found[name] = values.strip("[]")
    return found
