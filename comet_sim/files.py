"""Writing a file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from comet_sim.errors import InputError, Place


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path with the same suffix, which becomes `path` if the block ends well.

    A link, a pipe or a device is written in place, since renaming over it would destroy it.
    """
    temporary = path.parent / f".{os.getpid()}.{path.name}"
    try:
        if path.is_symlink() or (path.exists() and not path.is_file() and not path.is_dir()):
            yield path
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        cause = f"cannot write this file: {error.strerror or error}"
        raise InputError(cause, Place(str(path)), "Choose another place for the output.") from None
