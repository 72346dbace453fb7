"""Times one collective by size and algorithm, in the manner of nccl-tests."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from comet_sim.cli.options import add_hardware, print_json, read_loader, warn
from comet_sim.errors import Place
from comet_sim.files import replacing
from comet_sim.spec.collective import ALGORITHMS, AUTO, KINDS, algorithm_named

_USUAL_SIZES = ("1K", "16K", "256K", "4M", "64M")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("type", metavar="OP", help=", ".join(KINDS))
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="hardware, or a scenario with a network"
    )
    add_hardware(parser)
    parser.add_argument(
        "--bytes",
        action="append",
        metavar="N",
        help="the whole tensor (for alltoall, what each participant holds), such as 4096 or 16M;"
        f" repeatable (default: {', '.join(_USUAL_SIZES)})",
    )
    parser.add_argument(
        "--algorithm",
        action="append",
        metavar="G",
        help=f"{AUTO} (the default), all, {', '.join(ALGORITHMS)}; repeatable",
    )
    parser.add_argument(
        "--nodes",
        help="the participants, the root first: a memory level, or a list such as 0-3,8"
        " (default: the chips, or else the nodes of the outermost network)",
    )
    parser.add_argument("--axis", help="x: one collective in each row at once; y: in each column")
    parser.add_argument("--chunks", metavar="C", help="pipeline the data in C parts (default: 1)")
    parser.add_argument("--precision", metavar="BITS", help="of an element (default: 16)")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="write collective.png and collective.json here"
    )


def run(args: Namespace) -> int:
    from comet_sim.formats.scenario import read_bytes, read_exchange
    from comet_sim.formats.values import Value
    from comet_sim.formats.yamlfile import from_data
    from comet_sim.studies.collective import ALL, time_collective
    from comet_sim.views.text.collective import table

    # On one chip, --topology is that of the participants' network, which is not yet known.
    loader = read_loader(Namespace(**vars(args) | {"topology": None}))
    job = loader.job()
    sizes = [
        read_bytes(Value(size, Place(), "--bytes")) for size in _listed(args.bytes or _USUAL_SIZES)
    ]
    names = [
        ALL if name.lower() == ALL else algorithm_named(name)
        for name in _listed(args.algorithm or [AUTO])
    ]
    keys = {key: vars(args)[key] for key in ("type", "axis", "chunks", "precision")}
    keys |= {"bytes": max(sizes), "nodes": args.nodes and _listed([args.nodes])}
    work = read_exchange(from_data(keys, "").table([]), job.hardware)
    if args.topology and job.hardware.chips > 1:
        job = loader.changed(topology=args.topology).job()
    elif args.topology:
        owner = work.nodes[-1].level if loader.section("Hierarchy") else "network"
        job = loader.changed(constants={f"{owner}.topology": args.topology}).job()
    found = time_collective(job.hardware, work, sizes, names)
    found["warnings"] = [*job.warnings, *found["warnings"]]
    warn(found["warnings"])
    if args.json:
        print_json(found)
    else:
        print(table(found), flush=True)
    if args.out:
        _save(found, args.out)
    return 0


def _listed(arguments: list[str] | tuple[str, ...]) -> list[str]:
    return [word.strip() for argument in arguments for word in argument.split(",")]


def _save(found: dict[str, Any], folder: Path) -> None:
    from comet_sim.views.plots.canvas import rendered
    from comet_sim.views.plots.collective import plot

    with replacing(folder / "collective.json") as temporary:
        temporary.write_text(json.dumps({"format": 1} | found, indent=2) + "\n", encoding="utf-8")
    with replacing(folder / "collective.png") as temporary:
        temporary.write_bytes(rendered(plot(found), "png"))
    print(f"wrote collective.json, collective.png to {folder}", file=sys.stderr)
