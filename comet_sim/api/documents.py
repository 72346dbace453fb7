"""One input, read into memory."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from comet_sim.errors import InputError
from comet_sim.readers import shipped
from comet_sim.readers.values import Value
from comet_sim.readers.yamlfile import Source, from_data, parse, read_text

# Inputs that are not YAML. Their readers open them, under limits of their own.
MODEL, KERNEL = ".mlir", ".pto"


@dataclass(frozen=True)
class Document:
    """`top` is None for a compiler's file. `shipped` is the name of one that comes with us."""

    name: str
    top: Value | None
    text: str = ""
    shipped: str = ""

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()

    def shown(self) -> str:
        """For the report page."""
        if self.text or self.top is None:
            return self.text or "(not included)"
        return json.dumps(self.top.plain(), indent=1)


def read_document(source: Source, name: str) -> Document:
    """`name` is what messages call a dictionary."""
    if isinstance(source, Mapping):
        return Document(name, from_data(source, name))
    if not isinstance(source, str | os.PathLike):
        cause = f"an input must be a path or a dictionary, not a {type(source).__name__}"
        raise InputError(cause, remedy="Pass each input as an argument of its own.")
    path = os.fspath(source)
    if Path(path).suffix.lower() in (MODEL, KERNEL):
        return Document(path, None)
    text = read_text(path)
    return Document(path, _parsed(text, path), text)


def read_named(folder: shipped.Folder, source: Source, name: str) -> Document:
    """As `read_document`, but a shipped name will also do."""
    if not isinstance(source, str):
        return read_document(source, name)
    path = shipped.find(folder, source)
    if path.parent != shipped.folder(folder) or path.suffix in (MODEL, KERNEL):
        return read_document(path, name)
    text = read_text(path)
    return Document(path.name, _parsed(text, path.name), text, path.stem)


# A study loads the same few files many times over, and values never change.
_parsed = lru_cache(maxsize=16)(parse)
