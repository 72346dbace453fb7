"""The `comet-sim` command: picks a subcommand, and turns errors into exit statuses."""

import atexit
import gc
import os
import sys
from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module

from comet_sim.cli.options import complain, warn
from comet_sim.cli.streams import Tolerant
from comet_sim.errors import CometSimError, InputError
from comet_sim.formats.values import explained_by

# Each is a module beside this one, imported only when it is chosen.
COMMANDS = {
    "run": "simulate a mapping, a scenario, a model or a .pto kernel",
    "explain": "find what to change: rank relaxed limits by the time that each saves",
    "estimate": "evaluate COMET's analytical model, and a lower bound",
    "compare": "set the simulation beside COMET's model, and explain the difference",
    "verify": "run a mapping on real numbers, and check its result",
    "collective": "time a collective operation, by size and algorithm",
    "build": "write a mapping for a workload",
    "search": "find the best mapping",
    "sweep": "vary constants or hardware figures, and tabulate the results",
    "replay": "replay a recorded NoC trace",
    "graph": "count and draw the operations of a .onnx or .mlir model",
    "show": "list what ships, or describe hardware or a workload",
    "view": "redraw a saved run",
}
_COMET_FLAGS = {
    "--arch_file",
    "--problem_file",
    "--mapping_file",
    "--constants_file",
    "--calc_noc_energy",
    "--logging_verbosity",
}
_EPILOG = """\
start with:
  comet-sim run --arch edge --workload gemm-softmax --out out/
  comet-sim COMMAND --help

COMET's own command line also works:
  comet-sim --arch_file A --problem_file P --mapping_file M --constants_file C

exit status: 0 success, 1 a failed check or a deadlock, 2 bad input or a failed write"""


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        # A run makes many objects and few cycles: looking for those took a fifth of its time.
        gc.set_threshold(10_000)
        atexit.register(gc.freeze)
        if sys.argv[1:2] != ["verify"]:
            # No other command multiplies matrices, and idle threads would spin while NumPy loads.
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        if sys.argv[1:2] in (["run"], ["replay"]):
            # These simulate once, and the end of the process frees all that they made.
            gc.disable()
    output = Tolerant(sys.stdout)
    with redirect_stdout(output), redirect_stderr(Tolerant(sys.stderr)):
        try:
            status = _status(list(sys.argv[1:] if argv is None else argv))
        except SystemExit:
            # argparse leaves this way after it has printed --help.
            if not output.error:
                raise
            status = 0
        if isinstance(output.error, BrokenPipeError):
            # The reader has gone, as `head` does. Shells expect silence, and SIGPIPE's status.
            return status or 141
        if output.error:
            complain(f"cannot write to standard output: {output.error.strerror}")
            return status or 2
    return status


def _status(words: list[str]) -> int:
    try:
        return _dispatch(words)
    except CometSimError as error:
        complain(str(error))
        warn(getattr(error, "__notes__", ()))
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        complain("interrupted")
        return 130


def _dispatch(words: list[str]) -> int:
    if words and words[0].partition("=")[0] in _COMET_FLAGS:
        name, program = "comet", "comet-sim"
    else:
        chosen = _parser().parse_args(words[:1] or ["--help"])
        if chosen.version or not chosen.command:
            from importlib.metadata import version

            print(f"comet-sim {version('comet-sim')}")
            return 0
        name, program, words = chosen.command, f"comet-sim {chosen.command}", words[1:]
    command = import_module(f"comet_sim.cli.{name}")
    parser = ArgumentParser(prog=program, description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    args = parser.parse_intermixed_args(words, Namespace(load_warnings=[]))
    with explained_by(args.load_warnings):
        return int(command.run(args))


def _parser() -> ArgumentParser:
    listing = "\n".join(f"  {name:<12}{summary}" for name, summary in COMMANDS.items())
    parser = ArgumentParser(
        prog="comet-sim",
        usage="comet-sim COMMAND [ARGUMENT...]",
        description="Simulates compound operations on spatial ML accelerators.\n\n"
        f"commands:\n{listing}",
        epilog=_EPILOG,
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "command", nargs="?", type=str.lower, choices=COMMANDS, metavar="COMMAND", help="see above"
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    return parser
