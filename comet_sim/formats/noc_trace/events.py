"""The events of a trace file, as they are written."""

import json
from typing import Any

from comet_sim.errors import InputError, Place
from comet_sim.formats.values import brief
from comet_sim.formats.yamlfile import read_text

MAX_MEGABYTES = 64
FOREIGN = "Give a NoC trace of Tenstorrent's device profiler, as tt-npe reads them."


def read_events(file: str) -> "list[Event]":
    try:
        items = json.loads(read_text(file, MAX_MEGABYTES))
    except json.JSONDecodeError as error:
        cause = f"this is not whole JSON ({error.msg}): the file is truncated, or is no NoC trace"
        raise InputError(cause, Place(file, error.lineno), FOREIGN) from None
    except (RecursionError, ValueError):
        cause = "this is no NoC trace: its nesting is too deep or a number too long"
        raise InputError(cause, Place(file), FOREIGN) from None
    if not isinstance(items, list) or not items:
        raise InputError("this is no NoC trace: it has no array of events", Place(file), FOREIGN)
    return [Event(item, number, file) for number, item in enumerate(items, 1)]


class Event:
    """One object of the trace's array, with getters whose errors give its number."""

    def __init__(self, item: object, number: int, file: str) -> None:
        self.number = number
        self.file = file
        if not isinstance(item, dict):
            raise self.error("is not an object", FOREIGN)
        self.fields: dict[str, Any] = {key.lower(): value for key, value in item.items()}
        self.timestamp = self.integer("timestamp", 0, 2**64)

    def error(self, cause: str, remedy: str = "") -> InputError:
        return InputError(f"event {self.number} {cause}", Place(self.file), remedy)

    def text(self, key: str) -> str:
        if self.fields.get(key) is None:
            raise self.error(f"has no {key}", FOREIGN)
        return str(self.fields[key]).strip()

    @property
    def kind(self) -> str:
        """Its type, or "" for the beginning or end of a zone."""
        return self.text("type").upper() if "type" in self.fields else ""

    def states(self, key: str) -> bool:
        """Whether a field has a value. The profiler writes -1 where it has none."""
        return str(self.fields.get(key)).strip().removesuffix(".0") not in ("None", "", "-1")

    def integer(self, key: str, least: int, most: int) -> int:
        text = self.text(key).removesuffix(".0")
        if not (text.isdecimal() and len(text) < 30 and least <= int(text) <= most):
            wanted = f"a whole number from {least} to {most:,}"
            raise self.error(f"has the {key} {brief(text)}, which is not {wanted}")
        return int(text)
