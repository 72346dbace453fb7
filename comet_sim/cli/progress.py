"""A progress bar for long runs, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from comet_sim.views.text import wait

_QUIET_SECONDS = 1
_VERY_LONG_SECONDS = 30
_CELLS = 30
_CLEAR_LINE = "\r\x1b[K"


@contextmanager
def progress_bar(exact: bool) -> Iterator[Callable[[float, float], None]]:
    """A callback for the simulator. Only a terminal gets the bar; any stream gets the notice."""
    started = time.monotonic()
    drawn = warned = False

    def show(done: float, seconds_left: float) -> None:
        nonlocal drawn, warned
        if exact and not warned and seconds_left >= _VERY_LONG_SECONDS:
            warned = True
            print(
                f"{_CLEAR_LINE * drawn}note: with --exact this run is expected to take about"
                f" {wait(seconds_left)}. Without it, periodic loops are skipped.",
                file=sys.stderr,
            )
        if sys.stderr.isatty() and time.monotonic() - started >= _QUIET_SECONDS:
            drawn = True
            bar = ("#" * round(done * _CELLS)).ljust(_CELLS, ".")
            line = f"simulating [{bar}] {done:.0%}, about {wait(seconds_left)} left"
            print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if drawn:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)
