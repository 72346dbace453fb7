"""Reads `ComputeTiles` and `MemoryTypes`: the kinds of unit and memory in a machine."""

from collections.abc import Callable
from typing import TypeVar, get_args

from comet_sim.errors import NOWHERE
from comet_sim.formats.values import Table, Value
from comet_sim.spec.hardware import Dataflow, MemoryType, UnitModel, UnitType
from comet_sim.spec.mapping import VECTOR_TYPES

BANDWIDTHS = tuple(
    f"{side}_{way}_bw" for side in ("child", "parent", "link") for way in ("read", "write")
)
MAX_PORTS = 256

_ARRAY_KEYS = (
    "array_rows",
    "array_cols",
    "num_sa_rows",
    "num_sa_cols",
    "dataflow",
    "mac_energy_pj",
)
# The kinds of unit whose time or energy each key enters.
_USED_BY = {
    **dict.fromkeys(_ARRAY_KEYS, ("SystolicArray",)),
    **dict.fromkeys(("computeWidth", "op_cycles", "op_energy_pj"), ("VSIMD",)),
    **dict.fromkeys(("computeLatency", "compute_energy"), ("GEMM", "intmac", "MAC")),
    "startupLatency": ("GEMM",),
}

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
    model: UnitModel = name.choice(get_args(UnitModel), "kind of compute unit")
    table.without_effect("capacity", "datawidth", "computeOpC")
    table.without_effect(*(key for key, models in _USED_BY.items() if model not in models))
    width = table.get("computeWidth")
    if model == "VSIMD" and width and width.name != "computeWidth":
        table.warn(
            f"COMET would ignore `{width.name}` and use {UnitType.lanes} lanes; it reads only the "
            "spelling `computeWidth`",
            width.place,
        )
    return UnitType(
        model=model,
        compute_latency=table.rate("computeLatency", UnitType.compute_latency),
        startup_latency=table.number("startupLatency", UnitType.startup_latency),
        compute_energy_pj=table.number("compute_energy", UnitType.compute_energy_pj),
        lanes=table.integer("computeWidth", UnitType.lanes, least=1),
        array_rows=table.integer("array_rows", UnitType.array_rows, least=1),
        array_cols=table.integer("array_cols", UnitType.array_cols, least=1),
        num_sa_rows=table.integer("num_sa_rows", UnitType.num_sa_rows, least=1),
        num_sa_cols=table.integer("num_sa_cols", UnitType.num_sa_cols, least=1),
        dataflow=table.choice("dataflow", get_args(Dataflow), UnitType.dataflow),
        mac_energy_pj=table.number("mac_energy_pj", UnitType.mac_energy_pj),
        efficiency=table["efficiency"].number(0.001, 1) if "efficiency" in table else 1,
        op_cycles=_by_type(table, "op_cycles", Value.rate),
        op_energy_pj=_by_type(table, "op_energy_pj", Value.number),
        place=name.place,
    )


def _by_type(table: Table, key: str, read: Callable[[Value], float]) -> dict[str, float]:
    with table.table(key) as costs:
        return {kind: read(costs[kind]) for kind in VECTOR_TYPES if kind in costs}


def _memory(name: Value, table: Table) -> MemoryType:
    table.without_effect("doublebuffered", "reduction")
    rates = {key: table.rate(key, 0) for key in BANDWIDTHS}
    if "bw" in table:
        for key in filter(rates.get, BANDWIDTHS):
            table.warn(f"{key} has no effect, since `bw` replaces it", table[key].place)
        rates = dict.fromkeys(BANDWIDTHS, table.rate("bw"))
    return MemoryType(
        name=name.text(),
        word_bytes=table.integer("width", MemoryType.word_bytes, least=1),
        words=table.integer("depth", MemoryType.words, least=1),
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
        place=name.place,
    )
