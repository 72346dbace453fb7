"""The values of a kernel while it is interpreted, and the PTO types that describe them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from math import prod

from comet_sim.spec.kernel import Area, Buffer, Cell

_SHAPED = re.compile(r"((?:(?:\d{1,18}|\?)x)*)(\S+)")


@dataclass(frozen=True)
class Integer:
    # Signed, so that true is -1.
    number: int
    bits: int
    # The rank of a peer, if this integer is the offset from a local buffer to that peer's copy.
    peer: int | None = None


@dataclass(frozen=True)
class Unknown:
    """A value that depends on data, which is not simulated.

    It is an error only where its value is needed, as in a condition or the address of a signal.
    """

    what: str
    remedy: str = ""


@dataclass(frozen=True)
class Pointer:
    buffer: Buffer
    element: str
    # In elements.
    offset: int | Unknown = 0
    space: str = "gm"


@dataclass(frozen=True)
class View:
    pointer: Pointer
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    # Whether its type gives every extent.
    static: bool = True

    @property
    def elements(self) -> int:
        return prod(self.shape)

    @property
    def reach(self) -> int:
        """The distance from its first element to its last."""
        return sum((n - 1) * s for n, s in zip(self.shape, self.strides, strict=True))

    def __str__(self) -> str:
        return "x".join([*map(str, self.shape), self.pointer.element])


@dataclass(frozen=True)
class PtoTile:
    space: str
    element: str
    shape: tuple[int, int]
    # The rows and columns that are used, and whether the type leaves each open.
    valid: tuple[int, int]
    dynamic: tuple[bool, bool]
    area: Area

    @property
    def bits(self) -> int:
        return prod(self.shape) * bits_of(self.element)


@dataclass(frozen=True)
class Undecided:
    """A value that depends on the outcome of a `ttest`, and so is one of `options`.

    At run time, `cell` holds the code (see `Rank.code`) of the option that applies.
    """

    cell: Cell
    options: tuple[Known, ...]


Known = Integer | Unknown | Pointer | View | PtoTile
Value = Known | Undecided

TRUE, FALSE = Integer(-1, 1), Integer(0, 1)


@lru_cache
def bits_of(element: str) -> int:
    """The width of an element type such as `f32`, or 0 if its name has no digits."""
    width = re.search(r"\d{1,3}", element)
    return int(width[0]) if width else 0


@lru_cache
def shaped(text: str) -> tuple[tuple[int | None, ...], str]:
    """The shape and element type in text such as `8x?xf32`."""
    found = _SHAPED.match(text.replace(" ", ""))
    if found is None:
        return (), ""
    return tuple(extent(part) for part in found[1].split("x")[:-1]), found[2]


def extent(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) < 19 else None


def space_of(text: str) -> str:
    """The name of an address space: `vec` for both `vec` and `#pto.address_space<vec>`."""
    return "".join(re.findall(r"\w+", text)[-1:]).lower()
