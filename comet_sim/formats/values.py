"""Values of an input, with typed getters whose errors name the file and the line."""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from comet_sim.errors import InputError, Place, located

Content: TypeAlias = "str | tuple[Value, ...] | dict[str, Value] | None"
Word = TypeVar("Word", bound=str)

# Counts and rates stay within what a float holds exactly, so no later product overflows one.
LARGEST = 2**53
SMALLEST = 1e-12

UNKNOWN_KEY, UNUSED_CONSTANT = "unknown key", "nothing uses the constant"

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
_HEX = re.compile(r"0x[0-9a-f]{1,16}", re.IGNORECASE)
_FLAGS = dict.fromkeys(("true", "yes", "on", "y", "1"), True)
_FLAGS |= dict.fromkeys(("false", "no", "off", "n", "0"), False)


def brief(text: str) -> str:
    """Users' text, quoted and cut short for a message."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known word that `word` is most likely a misspelling of."""
    folded = {name.casefold(): name for name in sorted(known)}
    close = difflib.get_close_matches(word[:100].casefold(), folded, n=1, cutoff=cutoff)
    return folded[close[0]] if close else None


def suggest(word: str, known: Collection[str]) -> str:
    """The remedy for an unknown name: the nearest known one, and the choices."""
    close = nearest(word, known)
    names = list(known)
    choices = ", ".join(names[:24]) + (", ..." if len(names) > 24 else "")
    return (f"Did you mean {close}? " if close else "") + f"Known: {choices or 'none'}."


def match(word: str, known: Collection[Word]) -> Word | None:
    """The known spelling of `word`: itself, or the only one that differs just in letter case."""
    alike = [name for name in known if name == word] or [
        name for name in known if name.casefold() == word.casefold()
    ]
    return alike[0] if len(alike) == 1 else None


@contextmanager
def explained_by(warnings: Iterable[str]) -> Iterator[None]:
    """Adds the warnings of unknown keys and unused constants to any input error as notes.

    A misspelt key or constant is often the real cause of the error.
    """
    try:
        yield
    except InputError as error:
        for text in warnings:
            if UNKNOWN_KEY in text or UNUSED_CONSTANT in text:
                error.add_note(text)
        raise


class Value(NamedTuple):
    """A scalar (always as text), list or map. `name` is the key that it stands under."""

    content: Content
    place: Place
    name: str

    def error(self, cause: str, remedy: str = "") -> InputError:
        return InputError(cause, self.place, remedy)

    def repeats(self, first: Value) -> InputError:
        cause = f"the key {brief(self.name)} is given twice; the first is at {first.place}"
        return self.error(cause, "Keep one of them.")

    def _wrong(self, wanted: str, remedy: str) -> InputError:
        found = "a list" if self.is_list else "a map" if self.is_map else "empty"
        found = brief(self.content) if isinstance(self.content, str) else found
        return self.error(f"{self.name} must be {wanted}, but is {found}", remedy)

    def holding(self, content: Content) -> Value:
        """A value with other content but the same place and name, such as one word of this one."""
        return Value(content, self.place, self.name)

    def called(self, name: str) -> Value:
        """The same value, under the name that messages should use."""
        return Value(self.content, self.place, name)

    @property
    def is_map(self) -> bool:
        return isinstance(self.content, dict)

    @property
    def is_list(self) -> bool:
        return isinstance(self.content, tuple)

    def key(self) -> str:
        if not isinstance(self.content, str):
            raise self.error("a key must be a name", "Check the colons and braces on this line.")
        return self.content

    def text(self) -> str:
        if not isinstance(self.content, str):
            raise self._wrong("a single value", "Write one name or number here.")
        return self.content.strip()

    def _parsed(self, wanted: str) -> float:
        text = self.content.strip().replace("_", "") if isinstance(self.content, str) else ""
        if text.isascii() and text.isdigit() and len(text) < 20:
            number: float = int(text)
        elif _HEX.fullmatch(text):
            number = int(text, 16)
        elif _NUMBER.fullmatch(text):
            number = float(text)
        else:
            raise self._wrong(wanted, "Write plain digits, with no unit and no arithmetic.")
        if abs(number) > LARGEST or 0 < abs(number) < SMALLEST:
            raise self._wrong(
                f"{wanted} of a size between {SMALLEST:g} and 2^53", "Check its unit."
            )
        return number

    def integer(self, least: int = 0, most: int = LARGEST) -> int:
        number = self._parsed("a whole number")
        if number != int(number):
            raise self._wrong("a whole number", "Round it.")
        if number < least:
            raise self._wrong(f"at least {least}", "Raise it.")
        if number > most:
            raise self._wrong(f"at most {most:,}", "Lower it.")
        return int(number)

    def number(self, least: float = 0, most: float = math.inf) -> float:
        number = self._parsed("a number")
        if number < least:
            raise self._wrong(f"at least {least:g}", "Raise it.")
        if number > most:
            raise self._wrong(f"at most {most:g}", "Lower it.")
        return number

    def rate(self) -> float:
        """A number above zero."""
        number = self._parsed("a number")
        if number <= 0:
            raise self._wrong("above 0", "Nothing moves at such a rate; give a positive one.")
        return number

    def flag(self) -> bool:
        found = _FLAGS.get(self.content.strip().lower()) if isinstance(self.content, str) else None
        if found is None:
            raise self._wrong("true or false", "Write one of the two.")
        return found

    def choice(self, known: Collection[Word], what: str = "") -> Word:
        """One of `known`, in its own spelling. `what` says what kind of name it is."""
        if isinstance(self.content, str) and self.content in known:
            return cast(Word, self.content)
        found = match(self.text(), known)
        if found is None:
            cause = f"unknown {what or self.name} {brief(self.text())}"
            raise self.error(cause, suggest(self.text(), known))
        return found

    def items(self) -> tuple[Value, ...]:
        """The items of a list. Any other value counts as a list of one, and nothing as of none."""
        if isinstance(self.content, tuple):
            return self.content
        return () if self.content is None else (self,)

    def entries(self) -> list[tuple[str, Value]]:
        """The pairs of a map whose keys are users' names, in file order and as spelt."""
        if self.content is None:
            return []
        if not isinstance(self.content, dict):
            raise self._wrong(
                "a map of `key: value` pairs", "Check the colons and the indentation."
            )
        return list(self.content.items())

    def table(self, warnings: list[str]) -> Table:
        """A map whose keys are ours. Use it in a `with`, to warn of keys that nobody asked for."""
        return Table(self, warnings)

    def scalar(self) -> int | str:
        """A whole number where the text is one, and otherwise the text."""
        try:
            return self.integer(-LARGEST)
        except InputError:
            return "" if self.content is None else self.text()

    def plain(self) -> Any:
        """As dictionaries, lists and strings."""
        if isinstance(self.content, dict):
            return {key: value.plain() for key, value in self.content.items()}
        if isinstance(self.content, tuple):
            return [item.plain() for item in self.content]
        return self.content


class Override(Value):
    """A value from `--set`. Unlike a key of a file, one that nothing reads is an error."""


class Table:
    """A map looked up in any letter case. A key with nothing after it counts as absent.

    The typed getters require their key unless they are given a default.
    """

    def __init__(self, value: Value, warnings: list[str]) -> None:
        self.value = value
        self.place = value.place
        self.warnings = warnings
        self._known: set[str] = set()
        self._inner: dict[str, Table] = {}
        self._values: dict[str, Value] = {}
        for key, item in value.entries():
            first = self._values.setdefault(key.casefold(), item)
            if first is not item:
                raise item.repeats(first)

    def __enter__(self) -> Table:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            self.warn_unknown()

    def __contains__(self, key: str) -> bool:
        return self.get(key) is not None

    def __getitem__(self, key: str) -> Value:
        found = self.get(key)
        if found is None:
            slip = nearest(key, (item.name for item in self._unknown()), cutoff=0.75)
            remedy = f"Is {brief(slip)} meant to be {key}?" if slip else f"Add `{key}: ...`."
            raise self.value.error(f"{self.value.name} lacks a value for {key}", remedy)
        return found

    def get(self, key: str) -> Value | None:
        self._known.add(key)
        found = self._values.get(key.casefold())
        return None if found is None or found.content is None else found

    @property
    def known(self) -> frozenset[str]:
        """The keys asked for so far."""
        return frozenset(self._known)

    def ignore(self, *keys: str) -> None:
        """Accept keys without reading them."""
        self._known.update(keys)

    def without_effect(self, *keys: str) -> None:
        """Accepts keys that COMET's files hold and no model reads. Refuses them from `--set`."""
        for key in keys:
            if isinstance(found := self.get(key), Override):
                raise found.error(f"{key} has no effect here", "Set another figure.")

    def warn(self, text: str, place: Place | None = None) -> None:
        self.warnings.append(located(text, place or self.place))

    def warn_unknown(self) -> None:
        unknown = self._unknown()
        for item in unknown:
            if isinstance(item, Override):
                cause = f"there is no figure {brief(item.name)} to set"
                raise item.error(cause, suggest(item.name, sorted(self._known)))
        for count, item in enumerate(unknown):
            if count == 20:
                self.warn(f"more unknown keys of {self.value.name} are ignored")
                break
            self.warn(f"{UNKNOWN_KEY} {brief(item.name)} is ignored{self._hint(item)}", item.place)

    def _hint(self, unknown: Value) -> str:
        for key, inner in self._inner.items():
            if match(unknown.name, inner.known):
                return f"; it belongs under `{key}`"
        close = nearest(unknown.name, self._known, cutoff=0)
        return f"; the nearest known key is {close}" if close else ""

    def _unknown(self) -> list[Value]:
        known = {key.casefold() for key in self._known}
        return [item for key, item in self._values.items() if key not in known]

    def text(self, key: str, default: str | None = None) -> str:
        return self[key].text() if default is None or key in self else default

    def integer(
        self, key: str, default: int | None = None, *, least: int = 0, most: int = LARGEST
    ) -> int:
        return self[key].integer(least, most) if default is None or key in self else default

    def number(self, key: str, default: float | None = None, *, least: float = 0) -> float:
        return self[key].number(least) if default is None or key in self else default

    def rate(self, key: str, default: float | None = None) -> float:
        return self[key].rate() if default is None or key in self else default

    def flag(self, key: str, default: bool | None = None) -> bool:
        return self[key].flag() if default is None or key in self else default

    def choice(self, key: str, known: Collection[Word], default: Word | None = None) -> Word:
        return self[key].choice(known) if default is None or key in self else default

    def items(self, key: str) -> Sequence[Value]:
        """The items under an optional key."""
        return self[key].items() if key in self else ()

    def table(self, key: str) -> Table:
        """The table under an optional key; an empty one if it is absent."""
        return self.nested(key, self.get(key) or Value(None, self.place, key))

    def nested(self, key: str, value: Value) -> Table:
        """The table of `value`, which stands under `key`.

        It is remembered, so that if one of its keys turns up in this table, the warning can say
        where the key belongs.
        """
        self._inner[key] = Table(value, self.warnings)
        return self._inner[key]
