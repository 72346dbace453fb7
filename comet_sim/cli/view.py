"""Redraws a saved run, for a window of time and a set of units."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from comet_sim.cli.options import print_json
from comet_sim.files import replacing


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("saved", type=Path, metavar="DIR", help="what `run --out DIR` wrote")
    parser.add_argument("--start", type=_cycle, metavar="CYCLE", help="where the window begins")
    parser.add_argument("--end", type=_cycle, metavar="CYCLE", help="where it ends")
    parser.add_argument(
        "--units",
        action="append",
        default=[],
        metavar="LIST",
        help="units, and memories for their transfers, such as 'SE[0-3],GB[0],DRAM'",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="a .png, .svg or .pdf file, or a directory for view.png (default: DIR/view.png)",
    )
    parser.add_argument("--json", action="store_true", help="print the saved figures as JSON")


def run(args: Namespace) -> int:
    from comet_sim.run.result import load_result
    from comet_sim.views.plots.canvas import rendered

    result = load_result(args.saved)
    path = args.out or (args.saved if args.saved.is_dir() else args.saved.parent)
    if path.is_dir() or not path.suffix:
        path /= "view.png"
    picture = rendered(result.gantt(args.start, args.end, args.units), path.suffix[1:].lower())
    with replacing(path) as temporary:
        temporary.write_bytes(picture)
    if args.json:
        print_json(result.to_dict())
    else:
        print(result, flush=True)
    print(f"wrote {path}", file=sys.stderr)
    return 0


def _cycle(text: str) -> float:
    """A number, with the commas that the summary prints if the user copied them."""
    try:
        return float(text.replace(",", ""))
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a number of cycles") from None
