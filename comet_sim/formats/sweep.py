"""The `sweep` key: designs, workloads and values, which are run in every combination."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from comet_sim.errors import InputError, Place
from comet_sim.formats.values import Value, brief

# The names that select an input. Any other name is a constant or a figure of the hardware.
CHOICES = ("arch", "workload", "chips", "topology")

Label = str | int | float


class Option(NamedTuple):
    """One position on an axis: what the table calls it, and what it sets, by name."""

    label: Label
    sets: Mapping[str, Any]
    place: Place


# The options of each axis, by the name of its column in the results.
Axes = dict[str, list[Option]]


def read_sweep(value: Value, warnings: list[str]) -> Axes:
    axes = {}
    with value.table(warnings) as table:
        for key, column, chooses in (
            ("designs", "design", "arch"),
            ("workloads", "workload", "workload"),
        ):
            if key in table:
                named = _named(table[key])
                axes[column] = [_point(name, item, chooses, warnings) for name, item in named]
                _check(axes[column], table[key])
        for name, values in table["vary"].entries() if "vary" in table else ():
            column = name.lower() if name.lower() in CHOICES else name
            if column.casefold() in map(str.casefold, axes):
                raise values.error(f"{brief(name)} is varied twice", "Keep one of them.")
            axes[column] = [_value(column, item) for item in _listed(values)]
            _check(axes[column], values)
    return axes


def _named(value: Value) -> list[tuple[str, Value]]:
    """The (name, item) pairs of a map, of a list of names, or of a list of maps with a `name`."""
    if value.is_map:
        return value.entries()
    return [
        (item.table([]).text("name") if item.is_map else item.text(), item)
        for item in _listed(value)
    ]


def _listed(value: Value) -> list[Value]:
    """The items of a list, or of a text separated by commas."""
    if isinstance(value.content, str):
        return [value.holding(word) for word in value.content.split(",") if word.strip()]
    return list(value.items())


def _point(name: str, value: Value, chooses: str, warnings: list[str]) -> Option:
    """One design or workload.

    A bare word is a shipped name or a path. A key without a value stands for its own name.
    """
    if not value.is_map:
        given = value if value.content else value.holding(name)
        return Option(name, {chooses: _source(given)}, value.place)
    with value.table(warnings) as table:
        table.ignore("name")
        sets: dict[str, Any] = {key: _source(table[key]) for key in CHOICES if key in table}
        for key, item in table["set"].entries() if "set" in table else ():
            sets |= _value(key.lower() if key.lower() in CHOICES else key, item).sets
    return Option(name, sets, value.place)


def _value(name: str, value: Value) -> Option:
    label: Label = value.scalar()
    if name in CHOICES:
        return Option(label, {name: _source(value)}, value.place)
    try:
        number = label if isinstance(label, int) else value.number(least=-float("inf"))
    except InputError:
        return Option(label, {name: label}, value.place)
    return Option(number, {name: number}, value.place)


def _source(value: Value) -> Any:
    """The value of one of `CHOICES`. A path is looked for beside the file that names it."""
    if value.is_map:
        return value.plain()
    if value.is_list:
        return tuple(item.integer(least=1) for item in value.items())
    beside = Path(value.place.file).parent / value.text()
    return str(beside) if beside.suffix and beside.is_file() else value.text()


def _check(options: list[Option], value: Value) -> None:
    if not options:
        raise value.error(f"{value.name} has no values", "List at least one.")
    seen = set()
    for option in options:
        if option.label in seen:
            cause = f"{value.name} lists {brief(str(option.label))} twice"
            raise InputError(cause, option.place, "Keep one of them.")
        seen.add(option.label)
