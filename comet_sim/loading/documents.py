"""One input, read into memory."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from comet_sim.errors import InputError, Place
from comet_sim.formats import shipped
from comet_sim.formats.descriptor import system
from comet_sim.formats.descriptor.attribute import find_attribute
from comet_sim.formats.descriptor.hardware import hardware_keys
from comet_sim.formats.values import Value
from comet_sim.formats.yamlfile import Source, from_data, parse, read_text
from comet_sim.loading.readers import coded_workloads, kind_of_file

_MOST_SHOWN_LETTERS = 2**20
# A .json file with a `model_type`, or with none of these keys, is a Hugging Face configuration.
_OWN_KEY = re.compile(
    r"(?i)\b(const|problem|mapping\w*|scenario|sweep|Hierarchy|ComputeTiles|MemoryTypes|Chips"
    r"|frequency_ghz|static_power_mw|launch_cycles|system_desc|chip_descs)['\"]?\s*:"
)


@dataclass(frozen=True)
class Document:
    """One file, dictionary or shipped name that the user gave."""

    # The path, or what messages call an input that has none.
    name: str
    # Its top-level keys. None for a file that is not YAML: its reader opens that, later.
    top: Value | None
    text: str = ""
    # The name under which it ships with comet-sim, if it does.
    shipped: str = ""
    warnings: tuple[str, ...] = ()
    # Its key in `readers.READERS`, if it is the whole work by itself.
    kind: str = ""

    def has(self, key: str) -> bool:
        return self.top is not None and key in self.top.table([])

    def shown(self) -> str:
        """Its text for the report page, cut short if it is long."""
        if self.top is not None:
            return self.text or json.dumps(self.top.plain(), indent=1)
        with open(self.name, encoding="utf-8-sig") as file:
            # A model's weights run to megabytes, in lines that nobody reads.
            lines = file.read(_MOST_SHOWN_LETTERS).split("\n")
            more = ["..."] if file.read(1) else []
        return "\n".join([line[:1000] + "..." * (len(line) > 1000) for line in lines] + more)


def read_document(source: Source, name: str) -> Document:
    """Reads a path or a dictionary. `name` is what messages call a dictionary."""
    if isinstance(source, Mapping):
        document = Document(name, from_data(source, name))
    elif not isinstance(source, str | os.PathLike):
        cause = f"an input must be a path or a dictionary, not a {type(source).__name__}"
        raise InputError(cause, remedy="Pass each input as an argument of its own.")
    elif kind := kind_of_file(Path(source)):
        return Document(os.fspath(source), None, kind=kind)
    elif Path(source).suffix.lower() == ".ttsys":
        remedy = "Convert it to JSON with flatc, or pass a .mlir file compiled for that system."
        raise InputError("a binary descriptor cannot be read", Place(os.fspath(source)), remedy)
    else:
        document = _text_file(os.fspath(source))
    if document.top and (document.has("system_desc") or document.has("chip_descs")):
        return _described(document.top, system.from_json)
    return document


def read_arch(source: Source) -> Document:
    """Reads hardware: a shipped name, a dictionary, a YAML file or a system descriptor."""
    if isinstance(source, str):
        source = shipped.find(source, shipped.shipped("hw_models"), "hardware")
    document = read_document(source, "<arch>")
    if document.kind == "onnx":
        remedy = "Give the model as a file to run, and hardware after --arch."
        raise InputError("a model describes no hardware", Place(document.name), remedy)
    if document.top is None:
        from comet_sim.frontends.mlir.source import MAX_MEGABYTES

        text = read_text(document.name, MAX_MEGABYTES)
        return _described(find_attribute(text, document.name), system.from_mlir)
    return document


def workload_names() -> dict[str, Path]:
    """The shipped workloads with their files. For one that is code, the path is its name."""
    coded = {name: Path(name) for name in coded_workloads()}
    return shipped.shipped("workloads") | coded | shipped.models()


def read_workload(source: Source) -> Document:
    """Reads a workload: a shipped name, a dictionary or a file."""
    if isinstance(source, str):
        source = shipped.find(source, workload_names(), "workload")
        if coded := coded_workloads().get(name := str(source)):
            top = from_data({"const": coded.defaults}, name)
            return Document(name, top, shipped=name, kind=name)
    return read_document(source, "<workload>")


def _text_file(path: str) -> Document:
    text, file = read_text(path), Path(path).resolve()
    if Path(path).suffix.lower() == ".json" and (
        '"model_type"' in text or not _OWN_KEY.search(text)
    ):
        return Document(path, None, kind="config")
    if file.parent in (shipped.folder("hw_models"), shipped.folder("workloads")):
        # Where the package is installed means nothing to the reader of a message.
        return Document(file.name, _parsed(text, file.name), text, file.stem)
    return Document(path, _parsed(text, path), text)


def _described(value: Value, read: Callable[[Value, list[str]], system.System]) -> Document:
    warnings: list[str] = []
    top = hardware_keys(read(value, warnings), warnings)
    return Document(value.place.file, top, warnings=tuple(warnings))


# A study loads the same few files many times over, and values never change.
_parsed = lru_cache(maxsize=16)(parse)
