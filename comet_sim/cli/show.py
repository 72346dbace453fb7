"""Lists what ships, or describes hardware as it will be simulated, or a workload."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any

from comet_sim.cli.options import add_hardware, inputs_of, print_json, warn
from comet_sim.errors import InputError

Json = dict[str, Any]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "name",
        nargs="?",
        metavar="NAME|FILE",
        help="shipped hardware or a shipped workload, a YAML file, a model's config.json or"
        " .onnx file, or a tt-mlir system descriptor",
    )
    add_hardware(parser)


def run(args: Namespace) -> int:
    found, as_text = _described(args) if args.name or args.arch else _listed(args)
    warn(found.get("warnings", ()))
    if args.json:
        print_json(found)
    else:
        print(as_text(found))
    return 0


def _listed(args: Namespace) -> tuple[Json, Callable[[Json], str]]:
    from comet_sim.loading.describe import listing
    from comet_sim.views.text.catalog import listing_text

    if args.set or args.chips or args.topology:
        remedy = "Name hardware, as in `comet-sim show wormhole --chips 2x4`."
        raise InputError("--set, --chips and --topology have nothing to change", remedy=remedy)
    return listing(), listing_text


def _described(args: Namespace) -> tuple[Json, Callable[[Json], str]]:
    from comet_sim.loading.describe import describe
    from comet_sim.views.text.catalog import workload_text
    from comet_sim.views.text.graph import graph_summary
    from comet_sim.views.text.hardware import hardware_text
    from comet_sim.views.text.model import model_text

    found = describe(args.name or args.arch, args.name and args.arch, inputs_of(args))
    if "operators" in found:
        return found, graph_summary
    if "parameters" in found:
        return found, model_text
    return found, hardware_text if "chips" in found else workload_text
