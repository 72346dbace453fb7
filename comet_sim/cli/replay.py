"""Replays a recorded NoC trace, and predicts when each of its barriers ends."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace

from comet_sim.cli.options import add_hardware, assignments
from comet_sim.cli.run import add_run_arguments, run_job
from comet_sim.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("trace", metavar="TRACE.json", help="a trace of Tenstorrent's profiler")
    add_hardware(parser)
    add_run_arguments(parser)


def run(args: Namespace) -> int:
    from comet_sim.formats.noc_trace import read_noc_trace
    from comet_sim.loading.load import load

    if args.arch is None:
        raise InputError("a trace does not say what it ran on", remedy="Add --arch wormhole.")
    constants = assignments(args.set)
    job = load(arch=args.arch, constants=constants, chips=args.chips, topology=args.topology)
    return run_job(replace(job, replay=read_noc_trace(args.trace, job.hardware)), args)
