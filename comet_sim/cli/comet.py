"""COMET's own command line: prints its analytical estimate, with its two closing lines."""

import argparse

from comet_sim.analytic.comet.scope import ignored_keys
from comet_sim.analytic.estimate import estimate
from comet_sim.cli.options import warn
from comet_sim.loading.load import load
from comet_sim.views.text.estimate import comet_text

_FILES = ("arch", "problem", "mapping", "constants")
# COMET's level at which warnings stop.
_QUIET = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for kind in _FILES:
        parser.add_argument(f"--{kind}_file", metavar="FILE", required=kind != "constants")
    parser.add_argument(
        "--calc_noc_energy", action="store_true", help="include the energy of the networks"
    )
    parser.add_argument(
        "--logging_verbosity",
        type=int,
        choices=range(7),
        default=2,
        metavar="N",
        help=f"0 (most) to 6 (none); from {_QUIET} up there are no warnings",
    )


def run(args: argparse.Namespace) -> int:
    # One file may hold the keys of several.
    files = dict.fromkeys(getattr(args, f"{kind}_file") for kind in _FILES)
    job = load(*(file for file in files if file is not None))
    found = estimate(job)
    if args.logging_verbosity < _QUIET:
        warn((*job.warnings, *ignored_keys(job.hardware, job.workloads[0].mapping)))
    print(comet_text(found, with_network=args.calc_noc_energy))
    return 0
