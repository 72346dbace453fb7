"""Simulates the work again with each likely limit relaxed, and ranks the changes by their gain."""

from argparse import ArgumentParser, Namespace

from comet_sim.cli.options import add_inputs, load_job, print_json, warn
from comet_sim.cli.progress import TickingBar
from comet_sim.cli.run import add_model_arguments


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)
    add_model_arguments(parser)
    parser.add_argument("--workers", type=int, metavar="N", help="processes (default: one a core)")


def run(args: Namespace) -> int:
    from comet_sim.studies.explain.run import explain

    with TickingBar("simulating the work as it is") as bar:
        found = explain(
            load_job(args),
            exact=args.exact,
            network=args.network,
            workers=args.workers,
            progress=lambda done, total: bar.show(f"{done} of {total} changes", done / total),
        )
    warn(found.warnings)
    if args.json:
        print_json(found.to_dict())
    else:
        print(found)
    return 0
