"""Cuts the `system_desc` attribute out of MLIR text, and parses it with a small grammar.

No MLIR parser is needed, so the rest of the file may be in any dialect.
"""

import re

from comet_sim.errors import InputError, Place
from comet_sim.formats.values import Value
from comet_sim.formats.yamlfile import check_limits

_COMMENT_OR_STRING = r'//[^\n]*|"(?:[^"\\\n]|\\.)*+"'
_START = re.compile(rf"{_COMMENT_OR_STRING}|(#tt(?:core)?\.system_desc\s*<)")
_TOKEN = re.compile(rf"{_COMMENT_OR_STRING}|[\w.#!+-]+|[^\s,]")
_CLOSERS = {"<": ">", "[": "]", "{": "}", "(": ")"}


def find_attribute(text: str, file: str) -> Value:
    """The first descriptor's lists. `{a = b}` becomes a map, and any other bracket a list."""
    start = next((found for found in _START.finditer(text) if found[1]), None)
    if start is None:
        raise InputError(
            "this file holds no system descriptor",
            Place(file),
            "Hardware in MLIR is a #ttcore.system_desc<...> or #tt.system_desc<...> attribute.",
        )
    return _DescriptorParser(text, file, start.end()).group("<", "the system descriptor", 1)


class _DescriptorParser:
    def __init__(self, text: str, file: str, start: int) -> None:
        self.text, self.file = text, file
        self.tokens = _TOKEN.finditer(text, start)
        self.line, self.counted = 1, 0
        self.nodes = 0
        self._move_to(start)

    def _move_to(self, offset: int) -> None:
        self.line += self.text.count("\n", self.counted, offset)
        self.counted = offset

    def _next(self, opener: str, opened: Place) -> str:
        for token in self.tokens:
            if not token[0].startswith("//"):
                self._move_to(token.start())
                return token[0]
        cause = f"the system descriptor is cut short: this {opener} is never closed"
        raise InputError(cause, opened, "Copy or generate the whole file again.")

    def group(self, opener: str, name: str, depth: int) -> Value:
        opened = Place(self.file, self.line)
        items: list[Value] = []
        fields: dict[str, Value] = {}
        key = None
        while (token := self._next(opener, opened)) != _CLOSERS[opener]:
            place = Place(self.file, self.line)
            self.nodes += 1
            check_limits(self.nodes, depth, place)
            if token in _CLOSERS.values() or (token == "=" and (opener == "[" or not items)):
                cause = f"the system descriptor has {token} where {_CLOSERS[opener]} should be"
                raise InputError(cause, place, "It may be cut short; copy or generate it again.")
            if token == "=":
                key = items.pop().key()
            elif token == ":":
                self._next(opener, opened)  # The type of the number before it.
            elif not token.startswith("#"):  # Such a word only names the bracket after it.
                if token in _CLOSERS:
                    value = self.group(token, key or name, depth + 1)
                else:
                    value = Value(token.strip('"'), place, key or name)
                if key is None:
                    items.append(value)
                elif fields.setdefault(key, value) is not value:
                    raise value.repeats(fields[key])
                key = None
        if opener == "<" and len(items) == 1 and not items[0].is_list:
            return items[0]
        return Value(fields if fields or opener == "{" else tuple(items), opened, name)
