"""Reads `ComputeTiles` and `MemoryTypes`: the kinds of unit and memory in a machine."""

from collections.abc import Callable
from typing import Any, TypeVar

from comet_sim.errors import NOWHERE
from comet_sim.formats.dtypes import read_dtype
from comet_sim.formats.values import Table, Value
from comet_sim.machine.units import KINDS
from comet_sim.spec.dtype import DTYPES
from comet_sim.spec.hardware import MemoryType
from comet_sim.spec.unit import Attribute, UnitType, Values

BANDWIDTHS = tuple(
    f"{side}_{way}_bw" for side in ("child", "parent", "link") for way in ("read", "write")
)
MAX_PORTS = 256

Kind = TypeVar("Kind")


def declared(top: Table, key: str) -> dict[str, Value]:
    """The items of one of the two lists, by name. Only those that a level uses are read."""
    found: dict[str, Value] = {}
    for item in top[key].items():
        name = item.called(f"an item of {key}").table([]).text("name")
        if name in found:
            cause = f"{key} has {name} twice; the first is at {found[name].place}"
            raise item.error(cause, "Rename or remove one of them.")
        found[name] = item.called(name)
    return found


def read_unit(item: Value, warnings: list[str]) -> UnitType:
    return _read(item, warnings, _unit)


def read_memory(item: Value, warnings: list[str]) -> MemoryType:
    return _read(item, warnings, _memory)


def attribute_keys(of_unit: bool) -> frozenset[str]:
    """Found by reading an empty map, so that it cannot fall out of step with the readers."""
    table = Value(None, NOWHERE, "attributes").table([])
    (_unit if of_unit else _memory)(Value("MAC", NOWHERE, "name"), table)
    return table.known


def _read(item: Value, warnings: list[str], build: Callable[[Value, Table], Kind]) -> Kind:
    with item.table(warnings) as table, table.table("attributes") as attributes:
        table.ignore("class")
        return build(table["name"], attributes)


def _unit(name: Value, table: Table) -> UnitType:
    """Reads the attributes that the unit's kind declares. Those of other kinds have no effect."""
    kind = KINDS[name.choice(KINDS, "kind of compute unit")]
    own = kind.attributes()
    settable = {each.key for each in own.values() if each.settable}
    keys = [each.key for other in KINDS.values() for each in other.attributes().values()]
    table.without_effect("capacity", "datawidth", "computeOpC")
    table.without_effect(*(key for key in keys if key not in settable))
    width = table.get("computeWidth")
    if kind.is_vector and width and width.name != "computeWidth":
        table.warn(
            f"COMET would ignore `{width.name}` and use {UnitType.lanes} lanes; it reads only the "
            "spelling `computeWidth`",
            width.place,
        )
    given = {field: _attribute(table, each) for field, each in own.items() if each.key in table}
    return kind(**given, place=name.place)


def _attribute(table: Table, attribute: Attribute) -> Any:
    if not attribute.names:
        return _checked(table[attribute.key], attribute.values)
    if attribute.names == tuple(DTYPES):
        # A type has several spellings. Of two, the later counts, as `--set` comes last.
        return {
            read_dtype(value.holding(key).called(f"a key of {attribute.key}")).name: _checked(
                value, attribute.values
            )
            for key, value in table[attribute.key].entries()
        }
    with table.table(attribute.key) as costs:
        return {op: _checked(costs[op], attribute.values) for op in attribute.names if op in costs}


def _checked(value: Value, values: Values) -> float | str:
    match values:
        case "count":
            return value.integer(least=1)
        case "number":
            return value.number()
        case "rate":
            return value.rate()
        case "share":
            return value.number(0.001, 1)
        case "flag":
            return value.flag()
        case _:
            return value.choice(values)


def _words(table: Table, word_bytes: int) -> int:
    """A memory's `depth`, or as many whole words as its `size` holds."""
    depth = table.integer("depth", MemoryType.words, least=1)
    if "size" not in table:
        return depth
    if "depth" in table:
        raise table["size"].error("this memory has both a size and a depth", "Keep one of them.")
    return table.integer("size", least=word_bytes) // word_bytes


def _memory(name: Value, table: Table) -> MemoryType:
    table.without_effect("doublebuffered", "reduction")
    rates = {key: table.rate(key, 0) for key in BANDWIDTHS}
    if "bw" in table:
        for key in filter(rates.get, BANDWIDTHS):
            table.warn(f"{key} has no effect, since `bw` replaces it", table[key].place)
        rates = dict.fromkeys(BANDWIDTHS, table.rate("bw"))
    efficiency = table["efficiency"].number(0.001, 1) if "efficiency" in table else 1
    rates = {key: rate * efficiency for key, rate in rates.items()}
    word_bytes = table.integer("width", MemoryType.word_bytes, least=1)
    return MemoryType(
        name=name.text(),
        word_bytes=word_bytes,
        words=_words(table, word_bytes),
        ports=table.integer("ports", MemoryType.ports, least=1, most=MAX_PORTS),
        child_read_bw=rates["child_read_bw"],
        child_write_bw=rates["child_write_bw"],
        parent_read_bw=rates["parent_read_bw"],
        parent_write_bw=rates["parent_write_bw"],
        link_read_bw=rates["link_read_bw"],
        link_write_bw=rates["link_write_bw"],
        parent_read_energy_pj=table.number("parent_read_energy", 0),
        parent_write_energy_pj=table.number("parent_write_energy", 0),
        child_read_energy_pj=table.number("child_read_energy", 0),
        child_write_energy_pj=table.number("child_write_energy", 0),
        parent_child_ports_shared=table.flag("parent_child_ports_shared", False),
        dma_contiguous=table.flag("dma_contiguous", False),
        half_duplex=table.flag("half_duplex", False),
        access_latency=table.number("access_latency", 0),
        efficiency=efficiency,
        cache_bytes=table.integer("cache_size", 0),
        place=name.place,
    )
