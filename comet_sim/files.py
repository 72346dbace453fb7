"""Writing a file whole or not at all."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from comet_sim.errors import InputError, Place


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path with the same suffix, which becomes `path` if the block ends well.

    A symbolic link stays a link, and the file that it points to is replaced.
    """
    with _explained(path):
        if _is_stream(path):
            yield path
            return
        target = Path(os.path.realpath(path))
        temporary = target.parent / f".{os.getpid()}.{path.name}"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            with suppress(OSError):
                # There may be no earlier file, or no permissions on this file system.
                shutil.copymode(target, temporary)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)


def remove_outdated(paths: Iterable[Path]) -> None:
    """Removes those of an earlier run's files that exist. Of a link, only the link goes."""
    for path in paths:
        with _explained(path):
            if path.is_file():
                path.unlink()


def _is_stream(path: Path) -> bool:
    """Whether it must be written in place: renaming would destroy a pipe or a device."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return False
    # /dev/stdout may lead to a plain file, which the shell holds open.
    held_open = path.parent in (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))
    return held_open or not (stat.S_ISREG(mode) or stat.S_ISDIR(mode))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"cannot write this file: {error.strerror or error}"
        raise InputError(cause, Place(str(path)), "Choose another place for the output.") from None
