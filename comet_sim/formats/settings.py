"""Applies dotted settings such as `DRAM.bw=100` to an input before it is read.

A setting is written into the tree as if the file held it, so it meets the same checks.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from comet_sim.errors import located
from comet_sim.formats.components import BANDWIDTHS, attribute_keys, declared
from comet_sim.formats.hardware import CHILD_LISTS, level_name
from comet_sim.formats.values import Override, Table, Value, brief, match, nearest, suggest

# Hardware figures at the top of a file, which are set without a dot.
TOP_FIGURES = ("frequency_ghz", "static_power_mw", "launch_cycles")
_CAPACITY = ("size", "depth")
_TYPE_LISTS = ("MemoryTypes", "ComputeTiles")


def is_figure(name: str) -> bool:
    """Whether a name given to `--set` is a figure of the hardware, and not a constant."""
    return "." in name or name.lower() in TOP_FIGURES


def apply_setting(top: Value, name: str, setting: Override, warnings: list[str]) -> Value:
    """A copy of `top`, the input's top-level keys, with one dotted setting written in."""
    head, *path = (part.strip() for part in name.split("."))
    if setting.content is None:
        raise setting.error(f"{name} needs a value", "Give one, or leave the setting out.")
    table = top.table(warnings)
    if not path or head.lower() == "chips" or (head.lower() == "scenario" and head in table):
        return _put(top, [head, *path], setting)
    if head.lower() == "network" and "network" in table.table("scenario"):
        return _put(top, ["scenario", head, *path], setting)
    levels = dict(_levels(table.items("Hierarchy")))
    section = match(head, (*_TYPE_LISTS, "Hierarchy")) if len(path) > 1 else None
    if section:
        head, *path = path
    types = {kind: key for key in _TYPE_LISTS if key in table for kind in declared(table, key)}
    level = match(head, levels) if section in (None, "Hierarchy") else None
    kind = match(levels[level].text("type") if level else head, types)
    if kind is None or (section == "Hierarchy" and level is None):
        cause = f"the hardware has no level or type called {brief(head)}"
        raise setting.error(cause, suggest(head, {**levels, **types, "chips": None}))
    if level and section and len(path) > 1 and (child := _child(levels[level], path[0])):
        return _edit(
            top, "Hierarchy", lambda roots: _in_levels(roots, child, path[1:], setting, level)
        )
    if level and (section or _is_of_network(table, level, types[kind], kind, path[0], setting)):
        return _edit(top, "Hierarchy", lambda roots: _in_levels(roots, level, path, setting))
    users = [other for other, at in levels.items() if match(at.text("type"), types) == kind]
    if not users or (level and len(users) > 1):
        text = f"this sets the type {kind}, which is that of {', '.join(users) or 'no level'}"
        warnings.append(located(text, setting.place))
    return _edit(
        top,
        types[kind],
        lambda items: _edit(
            _listed(items), kind, lambda item: _edit(item, "attributes", _of_type(path, setting))
        ),
    )


def units_with_fidelity(top: Value) -> list[str]:
    """The types of unit that state a `fidelity`, and so obey the constant of that name."""
    table = top.table([])
    units = declared(table, "ComputeTiles") if "ComputeTiles" in table else {}
    return [name for name, v in units.items() if "fidelity" in v.table([]).table("attributes")]


def _levels(items: Iterable[Value]) -> Iterator[tuple[str, Table]]:
    for item in items:
        table = item.called("a level").table([])
        yield level_name(table.text("name")), table
        yield from _levels([child for key in CHILD_LISTS for child in table.items(key)])


def _child(level: Table, name: str) -> str | None:
    """The level directly beneath `level` that `name` spells, if there is one."""
    children = (child.table([]) for key in CHILD_LISTS for child in level.items(key))
    return match(name, [level_name(child.text("name")) for child in children])


def _is_of_network(
    top: Table, level: str, section: str, kind: str, key: str, setting: Override
) -> bool:
    """Whether `level.key` is a figure of the network above the level, and not of its type."""
    if level == next(_levels(top.items("Hierarchy")))[0]:
        return False
    if key.lower() != "bw":
        # A misspelling of one of the type's keys is passed to the type, whose error then suggests
        # the right key.
        return nearest(key, attribute_keys(section == "ComputeTiles"), cutoff=0.8) is None
    if "bw" not in declared(top, section)[kind].table([]).table("attributes"):
        return True
    text = f"this sets the memory's bandwidth; that of its network is Hierarchy.{level}.bw"
    top.warn(text, setting.place)
    return False


def _of_type(path: list[str], setting: Override) -> Callable[[Value], Value]:
    """A function that writes a setting into the attributes of a memory or unit type.

    A memory's `bw` overrides its six separate bandwidths. So setting `bw` removes them, and setting
    one of them first expands `bw` into all six. Its `size` and its `depth` replace each other.
    """

    def change(attributes: Value) -> Value:
        key, whole = path[0].lower(), attributes.table([]).get("bw")
        if key == "bw" or (key in BANDWIDTHS and whole):
            kept = {k: v for k, v in attributes.entries() if k.lower() not in ("bw", *BANDWIDTHS)}
            if whole and key != "bw":
                kept |= {name: whole.called(name) for name in BANDWIDTHS}
            attributes = attributes.holding(kept)
        if key in _CAPACITY:
            others = {k: v for k, v in attributes.entries() if k.lower() not in _CAPACITY}
            attributes = attributes.holding(others)
        return _put(attributes, path, setting)

    return change


def _in_levels(
    items: Value, level: str, path: list[str], setting: Override, under: str = "", parent: str = ""
) -> Value:
    """Sets an attribute of `level` among `items`, which are the children of `parent`, and beneath.

    A compute unit appears under several parents. It is set under all, or else only `under` one.
    """
    changed = []
    for item in items.items():
        table = item.table([])
        name = level_name(table.text("name"))
        if name == level and under in ("", parent):
            item = _put(item, ["attributes", *path], setting)
        for key in filter(table.__contains__, CHILD_LISTS):
            item = _edit(
                item,
                key,
                partial(
                    _in_levels, level=level, path=path, setting=setting, under=under, parent=name
                ),
            )
        changed.append(item)
    return items.holding(tuple(changed))


def _listed(value: Value) -> Value:
    return value.holding(value.items())


def _put(value: Value, path: list[str], setting: Override) -> Value:
    """A copy of `value` with `setting` at `path`, creating any maps that are missing on the way."""
    if not path:
        return Override(setting.content, setting.place, value.name)
    if value.is_list and _index(value, path[0]) is None:
        raise setting.error(f"{value.name} has no item called {brief(path[0])}", "Check the name.")
    if isinstance(value.content, str):
        raise setting.error(f"{value.name} is a single value", "End the name there.")
    changed = _edit(value, path[0], lambda inner: _put(inner, path[1:], setting), setting)
    # A map created for the setting counts as set too, so it is an error if nothing reads it.
    return Override(*changed) if isinstance(value, Override) else changed


def _index(value: Value, name: str) -> int | None:
    """The position of a list's item, given by its name or else by its number from 0."""
    names = [item.table([]).text("name", "") if item.is_map else "" for item in value.items()]
    found = match(name, names)
    if found is None:
        return next((at for at in range(len(names)) if str(at) == name), None)
    return names.index(found)


def _edit(
    value: Value, key: str, change: Callable[[Value], Value], origin: Value | None = None
) -> Value:
    """A map with one key changed or added, or a list with the item of that name changed."""
    if (index := _index(value, key) if value.is_list else None) is not None:
        items = value.items()
        return value.holding((*items[:index], change(items[index]), *items[index + 1 :]))
    entries = dict(value.entries())
    key = match(key, entries) or key
    absent = Override(None, origin.place, key) if origin else Value(None, value.place, key)
    return value.holding(entries | {key: change(entries.get(key, absent))})
