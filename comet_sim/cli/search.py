"""Finds the best mapping of a problem, or fills in the constants of a mapping template."""

from __future__ import annotations

import time
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from comet_sim.cli.options import add_inputs, complain, print_json, read_loader, warn
from comet_sim.cli.progress import TickingBar
from comet_sim.errors import InputError
from comet_sim.views import readable

if TYPE_CHECKING:
    from comet_sim.analytic.cost_bounds import Cost
    from comet_sim.mapper.search.result import SearchResult


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)
    add_search_arguments(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="write mapping.yaml, search.json, front.png and the report of the best run here",
    )
    parser.epilog = "With --tuned FILE, the best mapping is also written into that table."


def add_search_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("the search")
    group.add_argument(
        "--objective",
        type=str.lower,
        choices=("latency", "energy", "edp"),
        help="what to minimize: latency (the default), energy, or their product",
    )
    group.add_argument("--max-energy-pj", type=float, metavar="PJ", help="a cap on energy")
    group.add_argument("--max-power-mw", type=float, metavar="MW", help="a cap on average power")
    group.add_argument("--seconds", type=float, help="the time budget (default 40)")
    group.add_argument("--seed", type=int, help="default 0")
    group = parser.add_argument_group("where the work runs")
    group.add_argument("--workers", type=int, metavar="N", help="processes (default: one a core)")
    group.add_argument("--scheduler", metavar="ADDRESS", help="use this Dask cluster instead")


def given_options(args: Namespace) -> dict[str, Any]:
    names = ("objective", "max_energy_pj", "max_power_mw", "seconds", "seed")
    return {name: vars(args)[name] for name in names if vars(args)[name] is not None}


def run(args: Namespace) -> int:
    table = args.tuned
    with TickingBar("building the first mappings") as bar:
        result = _search(args, bar)
    found = result.to_dict()
    warn(found["warnings"])
    if args.json:
        print_json(found)
    else:
        print(result)
    try:
        if args.out:
            names = ", ".join(path.name for path in result.save(args.out))
            complain(f"wrote {names} to {args.out}")
    finally:
        if table and result.verdict:
            result.save_tuned(table)
            complain(f"wrote the best mapping into {table}")
    if found["stopped"] == "disconnected":
        return 2
    return 0 if result.verdict else 1


def _search(args: Namespace, bar: TickingBar) -> SearchResult:
    from comet_sim.mapper.search.result import NO_TUNED_TEMPLATE
    from comet_sim.mapper.search.run import Options, search_space
    from comet_sim.studies.search.run import prepare
    from comet_sim.studies.workers import open_pool

    options, table, started = Options(**given_options(args)), args.tuned, time.time()
    bar.budget_seconds = options.seconds
    if table and not Path(table).exists():
        args.tuned = None
    loader = read_loader(args)
    if table and loader.section("mapping"):
        raise InputError(NO_TUNED_TEMPLATE, remedy="Use --out DIR, which gets the whole mapping.")
    if args.out:
        _check_out(args)
    prepared = prepare(loader, options.seconds)

    def progress(simulated: int, best: Cost | None) -> None:
        leader = f", best {best.cycles:,} cycles, {readable.energy(best.energy_pj)}" if best else ""
        bar.show(f"{simulated} simulated{leader}")

    with open_pool(args.workers, args.scheduler, bar.notice) as pool:
        return search_space(prepared, options, pool, started, progress)


def _check_out(args: Namespace) -> None:
    """Refuses an --out that would fail after the search, or overwrite the user's template."""
    if args.out.is_file():
        raise InputError(f"--out {args.out} is a file", remedy="Name a directory.")
    written = args.out / "mapping.yaml"
    inputs = [Path(name) for name in (*args.files, args.arch, args.workload, args.tuned) if name]
    if written.is_file() and any(each.is_file() and written.samefile(each) for each in inputs):
        cause = f"--out would overwrite {written}, which is one of the inputs"
        raise InputError(cause, remedy="Name another directory.")
