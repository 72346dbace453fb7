"""Finds the best mapping of a problem, or fills in the constants of a mapping template."""

from __future__ import annotations

import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from comet_sim.cli.options import add_inputs, complain, load_origin, print_json, warn
from comet_sim.errors import InputError
from comet_sim.views import text

if TYPE_CHECKING:
    from comet_sim.explore.search.goal import Cost

_CELLS = 24
_CLEAR_LINE = "\r\x1b[K"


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
    from comet_sim.explore.search.result import NO_TUNED_TEMPLATE
    from comet_sim.explore.search.run import Options, prepare, search_space
    from comet_sim.explore.workers import open_pool

    options, table, started = Options(**given_options(args)), args.tuned, time.time()
    if table and not Path(table).exists():
        args.tuned = None
    origin = load_origin(args)
    if table and origin.section("mapping"):
        raise InputError(NO_TUNED_TEMPLATE, remedy="Use --out DIR, which gets the whole mapping.")
    if args.out and args.out.is_file():
        # Found out afterwards, this would cost the whole search.
        raise InputError(f"--out {args.out} is a file", remedy="Name a directory.")
    prepared = prepare(origin, options.seconds)
    with open_pool(args.workers, args.scheduler) as pool, bar() as draw:

        def progress(used: float, simulated: int, best: Cost | None) -> None:
            leader = f", best {best.cycles:,} cycles, {text.energy(best.energy_pj)}" if best else ""
            draw(used, f"{simulated} simulated{leader}")

        result = search_space(prepared, options, pool, started, progress)
    found = result.to_dict()
    warn(found["warnings"])
    if args.json:
        print_json(found)
    else:
        print(result, flush=True)
    if args.out:
        complain(f"wrote {', '.join(path.name for path in result.save(args.out))} to {args.out}")
    if table and result.verdict:
        result.save_tuned(table)
        complain(f"wrote the best mapping into {table}")
    return 0


@contextmanager
def bar() -> Iterator[Callable[[float, str], None]]:
    """A progress bar on standard error, if that is a terminal."""
    shown = sys.stderr.isatty()

    def draw(done: float, words: str) -> None:
        if shown:
            cells = ("#" * round(done * _CELLS)).ljust(_CELLS, ".")
            print(f"{_CLEAR_LINE}[{cells}] {words}", end="", file=sys.stderr, flush=True)

    try:
        yield draw
    finally:
        if shown:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
