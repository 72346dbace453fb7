"""MLIR as plain data, the same whichever syntax an operation was written in."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from comet_sim.errors import InputError, Place

INDEX_BITS = 64


@dataclass(frozen=True)
class Type:
    # "tensor", "memref", "vector", "scalar", or the name of a dialect's type, such as "pto.ptr".
    kind: str
    # None for a dynamic extent, and no shape at all where the rank is unknown.
    shape: tuple[int | None, ...] | None = ()
    element: str = ""
    bits: int = 0
    # What stands between the angle brackets of a dialect's type.
    body: str = ""


@dataclass(frozen=True)
class Use:
    """An operand, by the name of its value."""

    name: str


@dataclass(frozen=True)
class Dense:
    """A tensor constant. `numbers` has one entry if all are equal, and none if they are many."""

    numbers: tuple[float, ...] = ()


@dataclass(frozen=True)
class IndexMap:
    """An affine map. Each result is the loop that it equals, or else the loops that it uses."""

    loops: int
    results: tuple[int | frozenset[int], ...]
    # The indices at a point of the loops, where the map is written out and has no symbols.
    at: Callable[[Sequence[int]], Sequence[int]] | None = field(default=None, compare=False)


class MlirRegion(NamedTuple):
    arguments: tuple[tuple[str, Type | None], ...]
    statements: tuple[MlirStatement, ...]
    # Whether it has several blocks, which only branches can reach.
    branches: bool = False


@dataclass(frozen=True)
class MlirStatement:
    """One operation."""

    name: str
    results: tuple[str, ...]
    operands: tuple[str, ...]
    # From dictionaries and from clauses such as `axis(2)`, `ins(%a, %b)` and `sizes = [%n, 4]`.
    # Lists are tuples, and keywords, symbols and dialects' attributes are text.
    attributes: Mapping[str, object]
    # What stands bare after the name: keywords, symbols, numbers, constants and lists.
    literals: tuple[object, ...]
    result_types: tuple[Type, ...]
    regions: tuple[MlirRegion, ...]
    place: Place
    # The start and end of its attribute dictionary in the text. If it has none, both are the offset
    # at which one can be inserted.
    dictionary: tuple[int, int]
    # The operands whose types it states, with those types.
    operand_types: tuple[tuple[str, Type], ...] = ()
    # The types that a function says it returns.
    returns: tuple[Type, ...] = ()

    def error(self, cause: str, remedy: str = "") -> InputError:
        return InputError(f"{self.name} {cause}", self.place, remedy)

    def uses(self, clause: str) -> tuple[str, ...]:
        """The operands in a clause such as `ins(...)`."""
        found = self.attributes.get(clause, ())
        items = found if isinstance(found, tuple) else (found,)
        return tuple(item.name for item in items if isinstance(item, Use))

    def symbol(self, attribute: str) -> str:
        """The name of the function that this operation defines or calls.

        Pretty syntax writes it after the operation's name, and generic syntax in `attribute`.
        """
        symbols = (item for item in self.literals if isinstance(item, str) and item[:1] == "@")
        return str(self.attributes.get(attribute) or next(symbols, "")).removeprefix("@")


class Function(NamedTuple):
    name: str
    body: MlirRegion
    place: Place
    returns: tuple[Type, ...] = ()


class Module(NamedTuple):
    text: str
    # The functions that have a body, by name.
    functions: Mapping[str, Function]
    place: Place


def walk(statements: tuple[MlirStatement, ...]) -> Iterator[MlirStatement]:
    """Statements and all that is nested in them, in file order."""
    for statement in statements:
        yield statement
        for region in statement.regions:
            yield from walk(region.statements)


def float_of(number: float, bits: int) -> float:
    """A floating-point literal, which MLIR writes as a bit pattern where it has no decimal."""
    if isinstance(number, int) and number.bit_length() >= bits - 1:
        with suppress(KeyError, OverflowError):
            code = {16: "e", 32: "f", 64: "d"}[bits]
            return float(struct.unpack(f">{code}", number.to_bytes(bits // 8))[0])
    return number
