"""Writes the mapping that the builder gives a workload, as a file that runs as it is."""

import argparse
import shlex
from pathlib import Path

from comet_sim.cli.options import (
    add_inputs,
    complain,
    ignored_constraints,
    print_json,
    read_loader,
    warn,
)
from comet_sim.errors import InputError
from comet_sim.files import replacing
from comet_sim.formats.builder_settings import read_settings
from comet_sim.mapper.builder.build import build_whole
from comet_sim.mapper.builder.space import Space
from comet_sim.mapper.builder.text import document_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="write the problem and its mapping here, and not to the screen",
    )


def run(args: argparse.Namespace) -> int:
    loader = read_loader(args)
    if (given := loader.section("mapping")) is not None:
        remedy = "Leave it out: give only the hardware and a problem or --workload."
        raise InputError("there is nothing to build, since this is a mapping", given.place, remedy)
    space = Space(loader.hardware(), loader.problem(), read_settings(loader.constants))
    built, _ = build_whole(space, loader.tuned)
    document = built.document
    warnings = [*loader.warnings(), *built.warnings, *ignored_constraints(loader)]
    warn(warnings)
    comment = f"Built for {space.hardware.name}: {built.note}.\nRun it with: {_command(args)}"
    text = document_text(document, comment)
    if args.out:
        _write(Path(args.out), text, args)
    if args.json:
        facts = {"source": built.source, "dataflow": built.choice.dataflow, "warnings": warnings}
        print_json({**facts, **document})
    elif args.out:
        complain(built.note)
        print(f"Wrote {args.out}. Run it with: {_command(args)}")
    else:
        print(text, end="")
    return 0


def _write(path: Path, text: str, args: argparse.Namespace) -> None:
    inputs = [*args.files, args.arch, args.workload, args.tuned]
    if path.is_file() and path.resolve() in [Path(name).resolve() for name in inputs if name]:
        raise InputError(f"--out {path} is one of the inputs", remedy="Name another file.")
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def _command(args: argparse.Namespace) -> str:
    """The command that runs the written file. It repeats the flags that give the hardware."""
    words = ["comet-sim", "run", args.out or "FILE", "--arch", args.arch or "HARDWARE"]
    for flag in ("chips", "topology"):
        words += [f"--{flag}", getattr(args, flag)] if getattr(args, flag) else []
    for item in args.set:
        words += ["--set", item] if "." in item.partition("=")[0] else []
    return shlex.join(words)
