"""Prices a mapping with COMET's analytical model, without simulating."""

import argparse

from comet_sim.cli.options import add_inputs, load_job, print_json, warn
from comet_sim.studies.estimate import estimate
from comet_sim.views.text.estimate import estimate_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)


def run(args: argparse.Namespace) -> int:
    found = estimate(load_job(args))
    warn(found.warnings)
    if args.json:
        print_json(found.to_dict())
    else:
        print(estimate_text(found))
    return 0
