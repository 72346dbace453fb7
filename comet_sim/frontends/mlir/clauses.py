"""Sorting the parts of one operation into operands, attributes, types and regions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from comet_sim.errors import Place
from comet_sim.frontends.mlir.statements import MlirRegion, MlirStatement, Type, Use

# Names that MLIR lets a file write without their dialect.
_SHORT_NAMES = {"module": "builtin.module", "return": "func.return", "call": "func.call"}
_PUNCTUATION = (",", ":", "=", "->")


class SyntaxItem(NamedTuple):
    """An atom, bracket or region, and where it starts."""

    value: object
    start: int


@dataclass(frozen=True)
class Bracket:
    opening: str
    items: list[SyntaxItem]
    end: int


def assemble(
    written_name: str,
    results: tuple[str, ...],
    items: list[SyntaxItem],
    place: Place,
    name_end: int,
) -> MlirStatement:
    generic = written_name.startswith('"')
    name = _SHORT_NAMES.get(written_name, written_name.strip('"'))
    items = _without_locations(items)
    attributes, literals = _clauses(items, generic)
    regions = [item.value for item in _flat(items) if isinstance(item.value, MlirRegion)]
    bound = () if generic or not regions else bindings(items)
    if bound and not regions[0].arguments:
        regions[0] = regions[0]._replace(arguments=bound)
    names = {name for name, _ in bound}
    uses = [item.value.name for item in _flat(items) if isinstance(item.value, Use)]
    operands = tuple(use for use in uses if use not in names)
    values = [item.value for item in items]
    declares = name.endswith(".func") and "->" in values and not generic
    return MlirStatement(
        name,
        results,
        operands,
        attributes,
        tuple(literals),
        tuple(_result_types(items, len(results))),
        tuple(regions),
        place,
        _dictionary(name, items, name_end),
        _operand_types(name, items, operands),
        tuple(_types(items[values.index("->") :])) if declares else (),
    )


def bindings(items: Sequence[SyntaxItem]) -> tuple[tuple[str, Type | None], ...]:
    """The arguments that a header gives its region: `%i = ...`, `(%a = ...)` and `(%a: T)`."""
    found: list[tuple[str, Type | None]] = []
    for before, item in pairwise([SyntaxItem(None, 0), *items]):
        if isinstance(before.value, Use) and item.value == "=":
            found.append((before.value.name, None))
        elif _opens(item.value, "(") and before.value not in ("ins", "outs"):
            assert isinstance(item.value, Bracket)
            for part in _parts(item.value.items):
                match [entry.value for entry in part]:
                    case [Use(name), ":", Type() as type_, *_]:
                        found.append((name, type_))
                    case [Use(name), "=", *_]:
                        found.append((name, None))
    return tuple(found)


def value_of(items: Sequence[SyntaxItem]) -> object:
    """The value of an attribute, given its items. Any type after the value is dropped."""
    value = items[0].value if items else None
    if isinstance(value, Bracket):
        if value.opening == "{":
            return _entries(value)
        return tuple(value_of(part) for part in _parts(_before_types(value.items)))
    return value.strip('"') if isinstance(value, str) else value


def _clauses(items: list[SyntaxItem], generic: bool) -> tuple[dict[str, object], list[object]]:
    attributes: dict[str, object] = {}
    literals: list[object] = []
    rest = [item.value for item in reversed(items)]
    while rest:
        value = rest.pop()
        is_word = isinstance(value, str) and value.isidentifier()
        if is_word and rest and _opens(rest[-1], "("):
            inner = value_of([SyntaxItem(rest.pop(), 0)])
            assert isinstance(inner, tuple)
            single = len(inner) == 1 and not isinstance(inner[0], Use)
            attributes[str(value)] = inner[0] if single else inner
        elif is_word and len(rest) > 1 and rest[-1] == "=":
            attributes[str(value)] = value_of([SyntaxItem(rest[-2], 0)])
            del rest[-2:]
        elif isinstance(value, Bracket) and value.opening in "{<":
            for inner in [value] if value.opening == "{" else [i.value for i in value.items]:
                if isinstance(inner, Bracket) and inner.opening == "{":
                    attributes |= _entries(inner)
                elif isinstance(inner, str) and len(value.items) == 1:
                    literals.append(f"<{inner}>")
        elif _opens(value, "(") and not generic:
            # PTO puts its clauses inside the list of operands.
            assert isinstance(value, Bracket)
            attributes |= _clauses(value.items, generic)[0]
        elif not (isinstance(value, Use | Type | MlirRegion) or generic or value in _PUNCTUATION):
            literals.append(value_of([SyntaxItem(value, 0)]))
    return attributes, literals


def _result_types(items: list[SyntaxItem], count: int) -> list[Type]:
    if not count:
        return []
    values = [item.value for item in items]
    if "->" in values:
        after = items[len(values) - values[::-1].index("->") :]
        return _types(after)[:count]
    if "outs" in values:
        return _types(items[values.index("outs") + 1 :])[:count]
    # `: T`, `: T to U` and `: T into U` all end in the type of the result.
    return _types(items)[-1:] * count


def _operand_types(
    name: str, items: list[SyntaxItem], operands: tuple[str, ...]
) -> tuple[tuple[str, Type], ...]:
    """The operands whose types the operation states, each with its type.

    The forms are `: (T, U) -> V`, `: T to U`, `ins(%a, %b : T, U)` and a return's `: T, U`.
    """

    def paired(names: Sequence[str], types: Sequence[Type]) -> list[tuple[str, Type]]:
        return list(zip(names, types, strict=True)) if len(names) == len(types) else []

    values = [item.value for item in items]
    found = []
    for k, value in enumerate(values):
        match values[k : k + 3] if isinstance(value, str) else ():
            case [":", Bracket("(", inner), "->"]:
                return tuple(paired(operands, _types(inner)))
            case [":", Type() as type_, "to" | "into"]:
                found += paired(operands[:1], [type_])
            case [":", *_] if name.endswith(".return"):
                found += paired(operands, _types(items))
            case ["ins" | "outs", Bracket("(", inner), *_]:
                names = [item.value.name for item in inner if isinstance(item.value, Use)]
                found += paired(names, _types(inner))
    return tuple(found)


def _dictionary(name: str, items: list[SyntaxItem], name_end: int) -> tuple[int, int]:
    """The span of the attribute dictionary in the text, or an empty span where one can go."""
    # In these two, a leading pair of braces holds an operation.
    own = items[1:] if name in ("linalg.map", "linalg.reduce") else items
    for item in own:
        if isinstance(item.value, Bracket) and item.value.opening == "{":
            return item.start, item.value.end
    for item in items:
        if item.value == ":":
            return item.start, item.start
    values = [item.value for item in items]
    for word, distance in (("permutation", 2), ("dimensions", 2), ("outs", 1)):
        if word in values and (word != "outs" or name == "linalg.map"):
            for bracket in values[values.index(word) + distance :][:1]:
                if isinstance(bracket, Bracket):
                    return bracket.end, bracket.end
    return name_end, name_end


def _entries(dictionary: Bracket) -> dict[str, object]:
    return {
        str(value_of(part)): value_of(part[2:]) if len(part) > 2 else True
        for part in _parts(dictionary.items)
    }


def _without_locations(items: list[SyntaxItem]) -> list[SyntaxItem]:
    dropped = {
        k + offset
        for k, (word, bracket) in enumerate(pairwise(items))
        if word.value == "loc" and _opens(bracket.value, "(")
        for offset in (0, 1)
    }
    return [item for k, item in enumerate(items) if k not in dropped]


def _before_types(items: list[SyntaxItem]) -> list[SyntaxItem]:
    """The operands of `%a, %b : T, U`. Each entry of `1 : i32, 2 : i32` has its own type."""
    values = [item.value for item in items]
    return items[: values.index(":")] if ":" in values and isinstance(values[0], Use) else items


def _types(items: Sequence[SyntaxItem]) -> list[Type]:
    return [item.value for item in _flat(items) if isinstance(item.value, Type)]


def _flat(items: Sequence[SyntaxItem]) -> Iterator[SyntaxItem]:
    """Items, with those inside round and square brackets in place of the brackets."""
    for item in items:
        if isinstance(item.value, Bracket) and item.value.opening in "([":
            yield from _flat(item.value.items)
        else:
            yield item


def _parts(items: Sequence[SyntaxItem]) -> list[list[SyntaxItem]]:
    return [list(part) for comma, part in groupby(items, lambda i: i.value == ",") if not comma]


def _opens(value: object, opening: str) -> bool:
    return isinstance(value, Bracket) and value.opening == opening
