"""Progress bars for long runs, on standard error."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from comet_sim.cli.options import warn
from comet_sim.views.readable import wait

_QUIET_SECONDS = 1
_VERY_LONG_SECONDS = 30
_REDRAW_SECONDS = 0.25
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
            line = f"simulating {_cells(done)} {done:.0%}, about {wait(seconds_left)} left"
            print(_CLEAR_LINE + line, end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if drawn:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


class TickingBar:
    """The bar of a search or a sweep, on a terminal. Its clock runs even while one step is long.

    Once `budget_seconds` is set it fills as that time passes, and otherwise as `show` says.
    """

    def __init__(self, words: str) -> None:
        self.budget_seconds: float | None = None
        self._words, self._done = words, 0.0
        self._started = time.monotonic()
        self._shown = sys.stderr.isatty()
        self._ended = threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)

    def __enter__(self) -> "TickingBar":
        if self._shown:
            self._draw()
            self._ticker.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            self._ended.set()
            self._ticker.join()
            self._write("")

    def show(self, words: str, done: float = 0) -> None:
        self._words, self._done = words, done

    def notice(self, text: str) -> None:
        """A warning that cannot wait for the end. Any stream gets it."""
        if self._shown:
            self._write("")
        warn([text])

    def _tick(self) -> None:
        while not self._ended.wait(_REDRAW_SECONDS):
            self._draw()

    def _draw(self) -> None:
        seconds = time.monotonic() - self._started
        done = min(1, seconds / self.budget_seconds) if self.budget_seconds else self._done
        self._write(f"{_cells(done)} {seconds:.0f} s, {self._words}")

    def _write(self, line: str) -> None:
        # Not through sys.stderr: a worker forked while this thread held its lock would hang.
        with suppress(OSError):
            terminal = sys.stderr.fileno()
            # A line that wrapped could not be cleared.
            columns = os.get_terminal_size(terminal).columns or 80
            os.write(terminal, (_CLEAR_LINE + line[: columns - 1]).encode())


def _cells(done: float) -> str:
    return "[" + ("#" * round(done * _CELLS)).ljust(_CELLS, ".") + "]"
