"""Finds the hardware models and workloads that come with comet-sim."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from comet_sim.errors import InputError
from comet_sim.formats.values import brief, match, suggest

Folder = Literal["hw_models", "workloads"]

_PACKAGE = Path(__file__).resolve().parent.parent
_SUFFIXES = (".yaml", ".mlir", ".pto")


def folder(name: Folder) -> Path:
    """The path of a shipped folder: inside the package in a wheel, beside it in a checkout."""
    return _PACKAGE / name if (_PACKAGE / name).is_dir() else _PACKAGE.parent / name


def shipped(name: Folder) -> dict[str, Path]:
    """The files of a folder, by the names that users call them."""
    return {path.stem: path for path in sorted(folder(name).glob("*")) if path.suffix in _SUFFIXES}


def models() -> dict[str, Path]:
    """The Hugging Face configurations among the workloads, by name."""
    return {path.stem: path for path in sorted(folder("workloads").glob("models/*.json"))}


def find(given: str, known: Mapping[str, Path], what: str) -> Path:
    """A shipped file by its name; otherwise `given` as a path.

    A bare name always means the shipped file, so that no stray file can stand in for it.
    """
    if found := match(given.replace("_", "-"), known):
        return known[found]
    path = Path(given)
    if os.path.lexists(given) or path.parent != Path():
        return path
    cause = f"{brief(given)} is neither a file nor the name of a shipped {what}"
    raise InputError(cause, remedy=suggest(path.stem, known))


def summary(path: Path) -> str:
    """The comment on the first line of a shipped file, or the `summary` of a model."""
    if path.suffix == ".json":
        return str(json.loads(path.read_bytes())["summary"])
    return path.read_text(encoding="utf-8-sig").partition("\n")[0].lstrip("#/ ")
