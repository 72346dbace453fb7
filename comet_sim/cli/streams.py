"""Standard output and error that may be full, closed, or without a reader."""

import errno
import os
from io import TextIOBase, TextIOWrapper
from typing import TextIO


class Tolerant(TextIOBase):
    """A stream that records a failed write in `error`, so that a command still saves its files."""

    def __init__(self, stream: TextIO | None) -> None:
        """Python gives None for a stream that was closed before it started."""
        self.stream = stream
        self.error: OSError | None = None
        if isinstance(stream, TextIOWrapper):
            # Users' names may hold letters that the terminal's encoding lacks.
            stream.reconfigure(errors="backslashreplace")

    def write(self, text: str) -> int:
        if self.stream is None:
            self.error = OSError(errno.EBADF, "it is closed")
            return len(text)
        try:
            self.stream.write(text)
            self.stream.flush()
        except OSError as error:
            self.error = error
            # Discard the rest, or Python would complain again when it flushes at exit.
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self.stream.fileno())
        return len(text)

    def isatty(self) -> bool:
        return self.stream is not None and self.stream.isatty()

    def fileno(self) -> int:
        return self.stream.fileno() if self.stream else super().fileno()
