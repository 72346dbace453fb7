"""YAML files and dictionaries, read into `Value`s that know where they were written.

The tree is built from the parser's events and scalars stay text until a reader asks for a type.
So none of YAML 1.1's guesses apply: `N` and `Y` are names, `010` is ten and `1e3` is a thousand.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import yaml

from comet_sim.errors import InputError, Place
from comet_sim.formats.values import Content, Value, brief

MAX_MEGABYTES = 16
MAX_DEPTH = 100
MAX_NODES = 1_000_000

Source = str | os.PathLike[str] | Mapping[str, Any]

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_MERGE_KEY = "<<"


def read_text(path: str | os.PathLike[str], max_megabytes: int = MAX_MEGABYTES) -> str:
    """The text of an input file of any format, within the size limit."""
    place, most = Place(os.fspath(path)), max_megabytes * 2**20
    try:
        # A bounded read, since a pipe has no size to ask for.
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(most + 1)
    except OSError as error:
        cause = f"cannot read the file: {error.strerror}"
        raise InputError(cause, place, "Check the path.") from None
    except ValueError:
        raise InputError("the file is not UTF-8 text", place, "Save it as UTF-8.") from None
    if len(text) > most:
        raise InputError(f"the file is larger than the limit of {max_megabytes} MB", place)
    return text


def read(source: Source, name: str = "<dict>") -> Value:
    """The top of a YAML file, or of a dictionary that messages will call `name`."""
    if isinstance(source, Mapping):
        return from_data(source, name)
    return parse(read_text(source), os.fspath(source))


def merge(maps: Iterable[Value]) -> Value:
    """One map with the keys of all `maps`. A key given twice is refused."""
    return Value(_unique(pair for each in maps for pair in each.entries()), Place(), "the input")


def parse(text: str, file: str) -> Value:
    """The top of YAML text. Documents that `---` separates are merged by their keys."""
    try:
        documents = _Composer(file).compose(yaml.parse(text, Loader=yaml.CSafeLoader))
    except yaml.MarkedYAMLError as error:
        raise _malformed(error, text, file) from None
    except yaml.YAMLError:
        raise InputError("the file holds control characters, so is not YAML", Place(file)) from None
    if file.lower().endswith(".json") and any(top.is_list for top in documents):
        remedy = "If it is a recorded NoC trace, use `comet-sim replay`."
        raise InputError("the file holds a list, and not keys with values", Place(file), remedy)
    pairs = [pair for top in documents if top.content is not None for pair in top.entries()]
    if not pairs:
        raise InputError("the file is empty", Place(file), "Leave it out, or write `const: {}`.")
    return Value(_unique(pairs), Place(file, 1), "the file")


def _malformed(error: yaml.MarkedYAMLError, text: str, file: str) -> InputError:
    place = Place(file, error.problem_mark.line + 1 if error.problem_mark else 0)
    if "nesting depth" in str(error.problem):
        # The parser reads ahead, so it may meet its own, higher limit first.
        check_limits(0, MAX_DEPTH + 1, place)
    cause = f"this is not valid {'JSON' if file.endswith('.json') else 'YAML'}: {error.problem}"
    # The fault is often on the line where the construct began, and may be an invisible character.
    start = error.context_mark.line + 1 if error.context_mark else place.line
    if shown := "".join(text.split("\n", start)[start - 1 : start]).strip(" "):
        cause += f" (line {start} is {brief(shown)})"
    remedy = "Check that the file is whole, and its brackets, quotes and indentation (no tabs)."
    return InputError(cause, place, remedy)


def from_data(data: object, name: str) -> Value:
    """Dictionaries, lists and scalars, as if they had been read from a file called `name`."""
    place = Place(name)
    nodes = 0

    def convert(item: object, key: str, depth: int) -> Value:
        nonlocal nodes
        nodes += 1
        check_limits(nodes, depth, place)
        content: Content
        if item is None or isinstance(item, str):
            content = item
        elif isinstance(item, bool):
            content = "true" if item else "false"
        elif isinstance(item, Mapping):
            content = {str(k): convert(v, str(k), depth + 1) for k, v in item.items()}
        elif isinstance(item, list | tuple | range):
            content = tuple(convert(each, key, depth + 1) for each in item)
        elif isinstance(item, Real | os.PathLike):
            content = str(item)
        else:
            cause = f"{key} is a {type(item).__name__}, which an input cannot hold"
            raise InputError(cause, place, "Use dictionaries, lists, strings and numbers.")
        return Value(content, place, key)

    return convert(data, "the input", 0)


def check_limits(nodes: int, depth: int, place: Place) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"the input is nested deeper than the limit of {MAX_DEPTH}", place)
    if nodes > MAX_NODES:
        cause = f"the input has more than the limit of {MAX_NODES:,} nodes, with aliases expanded"
        raise InputError(cause, place)


def _unique(pairs: Iterable[tuple[str, Value]]) -> dict[str, Value]:
    found: dict[str, Value] = {}
    for key, value in pairs:
        if key in found:
            raise value.repeats(found[key])
        found[key] = value
    return found


@dataclass
class _OpenCollection:
    """A list or a map whose end has not been read yet."""

    is_map: bool
    place: Place
    name: str
    anchor: str | None
    nodes_before: int
    height: int = 1
    # For a map, keys and values in turn.
    items: list[Value] = field(default_factory=list)


class _Composer:
    """Builds the tree without recursion, and checks the limits as it goes."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.nodes = 0
        self.stack = [_OpenCollection(False, Place(file, 1), "the file", None, 0)]
        # For each anchor, its value, its count of nodes and its height.
        self.anchors: dict[str, tuple[Value, int, int]] = {}

    def compose(self, events: Iterator[Any]) -> list[Value]:
        for event in events:
            if isinstance(event, yaml.ScalarEvent):
                text = None if event.implicit[0] and event.value in _NULLS else event.value
                self._add(Value(text, *self._slot(event)), event.anchor, 1, 0)
            elif isinstance(event, yaml.CollectionStartEvent):
                is_map = isinstance(event, yaml.MappingStartEvent)
                place, name = self._slot(event)
                check_limits(self.nodes, len(self.stack), place)
                self.stack.append(_OpenCollection(is_map, place, name, event.anchor, self.nodes))
            elif isinstance(event, yaml.CollectionEndEvent):
                self._close(self.stack.pop())
            elif isinstance(event, yaml.AliasEvent):
                self._alias(event)
        return self.stack[0].items

    def _slot(self, event: Any) -> tuple[Place, str]:
        """The place and name of the next value, taken from its key if it is in a map."""
        top = self.stack[-1]
        if top.is_map and len(top.items) % 2:
            return top.items[-1].place, top.items[-1].key()
        return Place(self.file, event.start_mark.line + 1), top.name

    def _add(self, value: Value, anchor: str | None, nodes: int, height: int) -> None:
        self.nodes += nodes
        check_limits(self.nodes, len(self.stack) - 1 + height, value.place)
        top = self.stack[-1]
        top.items.append(value)
        top.height = max(top.height, height + 1)
        if anchor:
            self.anchors[anchor] = (value, nodes, height)

    def _alias(self, event: Any) -> None:
        place, name = self._slot(event)
        if event.anchor not in self.anchors:
            cause = f"the alias *{event.anchor} does not follow a finished &{event.anchor}"
            raise InputError(cause, place, "Define the anchor earlier in the same file.")
        value, nodes, height = self.anchors[event.anchor]
        self._add(Value(value.content, place, name), None, nodes, height)

    def _close(self, ended: _OpenCollection) -> None:
        content: Content = tuple(ended.items)
        if ended.is_map:
            content = _unique((value.name, value) for value in ended.items[1::2])
            if _MERGE_KEY in content:
                bases = content.pop(_MERGE_KEY).items()
                taken = {key.casefold() for key in content}
                for base in bases:
                    added = {k: v for k, v in base.entries() if k.casefold() not in taken}
                    taken.update(map(str.casefold, added))
                    content |= added
        nodes = self.nodes - ended.nodes_before + 1
        self.nodes = ended.nodes_before
        self._add(Value(content, ended.place, ended.name), ended.anchor, nodes, ended.height)
