"""Figures written as on a data sheet, such as `3.35TB/s`, `80GiB` and `2us`.

They are turned into plain numbers before the hardware is read. A key's name says what it measures,
so the readers of the keys know nothing of units.
"""

import re
from collections.abc import Collection
from fractions import Fraction
from typing import NamedTuple

from comet_sim.formats.values import Override, Value, brief

Scale = Fraction | int


class Converted(Value):
    """A plain number that a file gave with a unit."""


class _Kind(NamedTuple):
    """What some keys measure."""

    keys: str
    noun: str
    example: str


_RATE = _Kind(r"(.*_)?bw", "a bandwidth", "3.35TB/s, or bytes a cycle")
_TIME = _Kind(r".*latency|.*_(cycles|delay)", "a time", "2us, or cycles")
_SIZE = _Kind(r"width|(.*_)?size|.*_bytes", "a size", "80GiB, or bytes")
_CLOCK = _Kind("frequency_ghz", "a frequency", "1.83GHz")
_POWER = _Kind(".*_mw", "a power", "107W, or milliwatts")
_BYTE_ENERGY = _Kind("link_energy_pj", "an energy for each byte", "0.5pJ/B or 1pJ/bit")
_WORD_ENERGY = _Kind(".*_(read|write)_energy", "an energy", "4pJ/bit, 32pJ/B, or picojoules a word")
_ENERGY = _Kind(".*_(pj|energy)", "an energy", "1.6pJ")
_KINDS = (_RATE, _TIME, _SIZE, _CLOCK, _POWER, _BYTE_ENERGY, _WORD_ENERGY, _ENERGY)

_QUANTITY = re.compile(
    r"((?:\d[\d_,]{0,30}\.?\d{0,30}|\.\d{1,30})(?:e[-+]?\d{1,2})?)\s*((?![ex][-+\d])[a-zµμ].*)",
    re.IGNORECASE,
)
_BYTES = re.compile(r"(?:([kmgt])(i?))?(b|bytes?|bits?)?", re.IGNORECASE)
_NANOSECONDS: dict[str, Scale] = {
    "ps": Fraction(1, 1000),
    "ns": 1,
    "us": 10**3,
    "μs": 10**3,
    "ms": 10**6,
    "s": 10**9,
}
_CYCLES = ("cycle", "cycles", "clk")
_GIGAHERTZ: dict[str, Scale] = {
    "hz": Fraction(1, 10**9),
    "khz": Fraction(1, 10**6),
    "mhz": Fraction(1, 1000),
    "ghz": 1,
}
_MILLIWATTS: dict[str, Scale] = {"mw": 1, "w": 1000, "kw": 10**6}
_PICOJOULES: dict[str, Scale] = {"fj": Fraction(1, 1000), "pj": 1, "nj": 1000}


def without_units(top: Value, keys: Collection[str]) -> Value:
    """The top-level keys of an input, with plain numbers under `keys` and a scenario's network."""
    clock = top.table([]).get("frequency_ghz")
    ghz = Fraction(str(_plain(clock, _CLOCK, 1, 1).rate())) if clock else 1
    wanted = {key.casefold() for key in keys}

    def converted(key: str, value: Value) -> Value:
        if key.casefold() == "scenario" and value.is_map:
            inner = {
                name: _walk(name, item, ghz, 1) if name.casefold() == "network" else item
                for name, item in value.entries()
            }
            return value._replace(content=inner)
        return _walk(key, value, ghz, 1) if key.casefold() in wanted else value

    return top._replace(content={key: converted(key, value) for key, value in top.entries()})


def _walk(key: str, value: Value, ghz: Scale, word_bytes: int) -> Value:
    if value.is_list:
        return value._replace(content=tuple(_walk(key, v, ghz, word_bytes) for v in value.items()))
    if value.is_map:
        entries = value.entries()
        for name, item in entries:
            if name.casefold() == "width" and item.content is not None:
                word_bytes = _plain(item, _SIZE, ghz, 1).integer(least=1)
        # The keys of a map such as `op_cycles` measure what the map's own key does.
        own = _kind_of(key) is not None
        inner = {name: _walk(key if own else name, v, ghz, word_bytes) for name, v in entries}
        return value._replace(content=inner)
    kind = _kind_of(key) if _has_unit(value) else None
    return _plain(value, kind, ghz, word_bytes) if kind else value


def _kind_of(key: str) -> _Kind | None:
    return next((kind for kind in _KINDS if re.fullmatch(kind.keys, key.casefold())), None)


def _has_unit(value: Value) -> re.Match[str] | None:
    text = value.content.strip() if isinstance(value.content, str) else ""
    return None if text.lower().startswith("0x") else _QUANTITY.fullmatch(text)


def _plain(value: Value, kind: _Kind, ghz: Scale, word_bytes: int) -> Value:
    found = _has_unit(value)
    if found is None:
        return value
    if "," in found[1]:
        cause = f"{value.name} is {brief(value.text())}, where the comma is ambiguous"
        raise value.error(cause, "Leave it out, or write a point: 3350GB/s or 3.35TB/s.")
    scale = _scale(value, "".join(found[2].split()), kind, ghz, word_bytes)
    if scale is None:
        cause = f"{value.name} must be {kind.noun}, but is {brief(value.text())}"
        raise value.error(cause, f"Write it like {kind.example}.")
    number = Fraction(found[1].replace("_", "")) * scale
    whole = kind is _SIZE or number.denominator == 1
    text = str(round(number)) if whole else repr(float(number))
    return (Override if isinstance(value, Override) else Converted)(text, value.place, value.name)


def _scale(value: Value, unit: str, kind: _Kind, ghz: Scale, word_bytes: int) -> Scale | None:
    """What one `unit` is in the simulator's own units; None if it measures something else."""
    folded = unit.casefold()
    if kind is _TIME:
        return _cycles(folded, ghz)
    if kind is _SIZE:
        return _bytes(value, unit, bits_are_usual=False)
    if kind is _CLOCK or kind is _POWER:
        return (_GIGAHERTZ if kind is _CLOCK else _MILLIWATTS).get(folded)
    upper, _, lower = re.sub(r"(?i)(?<=b)ps$", "/s", unit).partition("/")
    if kind is _RATE:
        cycles = _cycles(re.sub("^sec(ond)?$", "s", lower.casefold()), ghz)
        size = _bytes(value, upper, bits_are_usual=True) if cycles else None
        return Fraction(size, cycles) if size and cycles else None
    picojoules = _PICOJOULES.get(upper.casefold())
    if not lower or not picojoules:
        return picojoules
    size = None if kind is _ENERGY else _bytes(value, lower, bits_are_usual=True)
    return size and Fraction(picojoules * (word_bytes if kind is _WORD_ENERGY else 1), size)


def _cycles(unit: str, ghz: Scale) -> Scale | None:
    if unit in _CYCLES:
        return 1
    return _NANOSECONDS[unit] * ghz if unit in _NANOSECONDS else None


def _bytes(value: Value, unit: str, *, bits_are_usual: bool) -> Scale | None:
    """As in a scenario, K, M, G and T are powers of 1024 alone or with `iB`, and kB is 1000."""
    found = _BYTES.fullmatch(unit)
    if not unit or found is None:
        return None
    prefix, binary, word = found.groups("")
    bits = word.lower().startswith("bit")
    if word == "b" and bits_are_usual:
        if prefix.islower():
            raise value.error(
                f"{value.name} is {brief(value.text())}, which may mean bits or bytes",
                f"Write {prefix.upper()}{binary}B for bytes, or {prefix.upper()}{binary}bit.",
            )
        bits = True
    # A rate such as `400G/s` does not say whether it counts bits.
    if bits_are_usual and not word:
        return None
    base = 1024 if binary or not word else 1000
    return Fraction(base ** " kmgt".index(prefix.lower() or " "), 8 if bits else 1)
