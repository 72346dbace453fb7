"""Runs a mapping on seeded numbers, and compares with the same operations done untiled."""

from argparse import ArgumentParser, Namespace

from comet_sim.cli.options import add_inputs, load_job, print_json, warn


def add_arguments(parser: ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument("--seed", type=int, default=0, help="of the input data (default 0)")


def run(args: Namespace) -> int:
    from comet_sim.verify.check import verify

    verdict = verify(load_job(args), seed=args.seed)
    warn(verdict.warnings)
    if args.json:
        print_json(verdict.to_dict())
    else:
        print(verdict)
    return 0 if verdict else 1
