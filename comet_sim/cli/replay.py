"""Replays a recorded NoC trace, and predicts when each of its barriers ends."""

from argparse import ArgumentParser, Namespace

from comet_sim.cli.options import add_hardware, inputs_of
from comet_sim.cli.run import add_run_arguments, run_job
from comet_sim.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("trace", metavar="TRACE.json", help="a trace of Tenstorrent's profiler")
    add_hardware(parser)
    add_run_arguments(parser)


def run(args: Namespace) -> int:
    from comet_sim.loading.documents import Document
    from comet_sim.loading.load import read_inputs

    if args.arch is None:
        raise InputError("a trace does not say what it ran on", remedy="Add --arch wormhole.")
    trace = Document(args.trace, None, kind="trace")
    return run_job(read_inputs([trace], args.arch, None, inputs_of(args)).job(), args)
