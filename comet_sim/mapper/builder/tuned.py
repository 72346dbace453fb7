"""Tables of tuned choices. An entry answers exactly one case: there is no nearest match."""

import re
from collections.abc import Iterable
from hashlib import sha256
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

from comet_sim.errors import InputError, Place
from comet_sim.files import replacing
from comet_sim.formats.builder_settings import DATAFLOWS, REQUESTS, Settings, named
from comet_sim.formats.values import Table, Value, brief
from comet_sim.formats.yamlfile import read
from comet_sim.mapper.builder.chips import Sharding, data_as_listed
from comet_sim.mapper.builder.choice import FLASH_DECODING, Choice, Factors, Stage
from comet_sim.mapper.builder.cost import sound
from comet_sim.mapper.builder.fusion import can_join
from comet_sim.mapper.builder.group import FusedGroup
from comet_sim.mapper.builder.space import Space
from comet_sim.mapper.builder.text import document_text
from comet_sim.mapper.builder.tilings import Tilings, core_tile
from comet_sim.spec.collective import AUTO, algorithm_named

FORMAT = 1

_HEAD = "Tuned mappings for comet-sim, read with --tuned. Loops are listed outermost first."
_FACTOR = re.compile(r"(\w+)\s*=\s*([^\s,=]+)")


def find_entry(
    path: str | PathLike[str], space: Space, warnings: list[str]
) -> tuple[Choice, Place] | None:
    """The last entry for this case. If it leaves the split over chips open, the quickest counts."""
    entries = [(entry, _shardings(entry, space, warnings)) for entry in _entries(path, warnings)]
    entry, shardings = next(((e, own) for e, own in reversed(entries) if own), (None, []))
    if entry is None:
        return None
    choices, errors = [], []
    for sharding in shardings:
        try:
            stages = [
                _stage(each, space, sharding, warnings)
                for each in entry.table([])["stages"].items()
            ]
            choices.append(Choice(tuple(stages), sharding))
        except InputError as error:
            errors.append(error)
    if not choices:
        raise errors[0]
    return min(choices, key=space.estimated_cycles), entry.place


def write_entry(path: str | PathLike[str], space: Space, choice: Choice) -> None:
    """Adds the entry for this case to a table, in place of any that it has."""
    old = _entries(path, []) if Path(path).exists() else []
    asked = {"dataflow": space.settings.dataflow, "algorithm": space.settings.algorithm}
    entry = {
        "arch": space.hardware.name,
        "sizes": " ".join(f"{dim}={size}" for dim, size in space.problem.sizes.items()),
        **{key: value for key, (value, usual) in _numbers(space).items() if value != usual},
        **{key: value for key, value in asked.items() if value != AUTO},
        **(
            {"chip_split": _text(choice.sharding.parts.items())} if space.hardware.chips > 1 else {}
        ),
        "fingerprint": _fingerprint(space, choice.sharding),
        "stages": [_stage_dict(*each) for each in space.stages(choice)],
    }
    kept = [other.plain() for other in old if not _shardings(other, space, [])]
    text = document_text({"format": FORMAT, "tuned": [*kept, entry]}, _HEAD)
    with replacing(Path(path)) as temporary:
        temporary.write_text(text, encoding="utf-8")


def _entries(path: str | PathLike[str], warnings: list[str]) -> list[Value]:
    top = read(path)
    with top.table(warnings) as table:
        if table.integer("format", FORMAT) != FORMAT:
            cause = f"this table has format {table.text('format')}, and only {FORMAT} is known"
            raise table["format"].error(cause, "Use a newer comet-sim.")
        keys = {key.casefold() for key, _ in top.entries()}
        if keys - {"format"} and "tuned" not in keys:
            cause = "this is no tuned table, since it has no key `tuned`"
            raise top.error(cause, "`comet-sim search --tuned FILE` writes one.")
        return [entry.called("an entry") for entry in table.items("tuned")]


def _numbers(space: Space) -> dict[str, tuple[int, int]]:
    """Optional keys of an entry: the value for this case, and that of an entry without the key."""
    return {
        "chips": (space.hardware.chips, 1),
        "input_bits": (space.settings.input_bits, Settings.input_bits),
        "result_bits": (space.settings.result_bits, Settings.result_bits),
    }


def _shardings(entry: Value, space: Space, warnings: list[str]) -> list[Sharding]:
    """The splits over chips under which the entry is for this case; none if it is for another."""
    with entry.table(warnings) as table:
        sizes = {dim.text().casefold(): size for dim, size in _pairs(table["sizes"])}
        names = [
            name.text().casefold()
            for stage in table["stages"].items()
            for name in stage.called("a stage").table([])["operations"].items()
        ]
        dataflow = named(table.get("dataflow") or entry.holding(AUTO), REQUESTS)
        agreements = [
            dataflow == space.settings.dataflow,
            algorithm_named(table.text("algorithm", AUTO), entry.place) == space.settings.algorithm,
            table.text("arch").casefold() == space.hardware.name.casefold(),
            sizes == {dim.casefold(): size for dim, size in space.problem.sizes.items()},
            sorted(names) == sorted(name.casefold() for name in space.problem.operations),
            *(table.integer(key, usual) == own for key, (own, usual) in _numbers(space).items()),
        ]
        fingerprint = table.text("fingerprint", "").casefold()
        given = table.get("chip_split")
        parts = given and {dim.text().casefold(): count for dim, count in _pairs(given)}
    if not all(agreements):
        return []
    shardings = list(space.shardings)
    if fingerprint and any(sharding.parallel == "data" for sharding in shardings):
        shardings.append(data_as_listed(space.problem, space.hardware.chips))
    return [
        sharding
        for sharding in shardings
        if fingerprint in ("", _fingerprint(space, sharding))
        and parts in (None, {dim.casefold(): count for dim, count in sharding.parts.items()})
    ]


def _fingerprint(space: Space, sharding: Sharding) -> str:
    """Tells apart cases that have the same names, as after `--set DRAM.bw=100`."""
    hardware, settings = space.hardware, space.settings
    facts: list[object] = [settings.type_facts(space.problem), sharding.splits]
    pins = settings.query_tile, settings.key_tile, not settings.multicast
    facts += [pins] if any(pins) else []
    facts += [] if settings.waves else ["no waves"]
    facts += [settings.overlap] if hardware.chips > 1 else []
    for op in space.problem.operations.values():
        mask = op.causal and tuple(filter(None, vars(op.causal).values()))
        facts.append((op.computes, mask, [(name, t.dims) for name, t in op.tensors.items()]))
    figures: list[float] = []
    for name, level in hardware.levels.items():
        if level.is_compute:
            figures += [hardware.unit(name).peak_macs_per_cycle(), hardware.unit(name).lanes]
        else:
            memory = hardware.memory(name)
            figures += [memory.capacity_bytes, memory.ports, memory.half_duplex]
            figures += [memory.child_read_bw, memory.child_write_bw]
            figures += [memory.parent_read_bw, memory.parent_write_bw]
    for link in hardware.connections.values():
        figures += [link.fanout, link.mesh_x, link.bw, link.link_bytes_per_cycle, link.hop_latency]
        figures += [link.broadcast_support, link.link_transfers]
    return "x" + sha256(repr((facts, list(map(float, figures)))).encode()).hexdigest()[:11]


def _pairs(value: Value) -> list[tuple[Value, int]]:
    """The items of `M=2 N=4` or of `{M: 2, N: 4}`."""
    if value.is_map or value.content is None:
        return [(item.holding(dim), item.integer(least=1)) for dim, item in value.entries()]
    if rest := _FACTOR.sub("", value.text()).strip(" ,\t"):
        raise value.error(f"cannot read {brief(rest)} in {value.name}", "Write it as `M=2 N=4`.")
    items = _FACTOR.findall(value.text())
    return [(value.holding(d), value.holding(n).called(d).integer(least=1)) for d, n in items]


def _stage(value: Value, space: Space, sharding: Sharding, warnings: list[str]) -> Stage:
    with value.called("a stage").table(warnings) as table:
        known = space.problem.operations
        names = tuple(name.choice(known, "operation") for name in table["operations"].items())
        usual = value.holding("rows" if names[1:] else "unfused")
        stage = Stage(
            names, named(table.get("dataflow") or usual, (*DATAFLOWS, FLASH_DECODING)), (), ()
        )
        run = tuple(known[name] for name in names)
        joins = (can_join(space.summary, sharding, run[:i], op) for i, op in enumerate(run) if i)
        if not run or not all(joins) or stage.dataflow == "partly-fused":
            raise value.error("these operations cannot form one stage", "Give each its own.")
        group = space.group(sharding, stage)
        if not group.applies:
            cause = f"the dataflow {stage.dataflow} does not apply to {', '.join(names)}"
            raise value.error(cause, "Leave `dataflow` out, or name another.")
        stage = stage._replace(
            temporal=_factors(table, "temporal", group),
            spatial=_factors(table, "spatial", group),
            binding=table.choice("binding", ("pipeline", "sequential"), "pipeline"),
            algorithm=algorithm_named(table.text("algorithm", AUTO), value.place),
            instances=_instances(table, group),
        )
        stage = stage._replace(tile=_tile(table, group, stage))
    if not sound(Tilings.of(group, [stage]))[0]:
        cause = (
            "these factors would cut carried state in the wrong place, or need too many instances"
        )
        raise value.error(cause, "Start from an entry that `comet-sim search` wrote.")
    return stage


def _instances(table: Table, group: FusedGroup) -> tuple[int, ...]:
    levels = [names[0] for names in group.levels[:-1]]
    found = [1] * len(levels)
    for level, count in _pairs(table["instances"]) if "instances" in table else ():
        found[levels.index(level.choice(levels, "level"))] = count
    if prod(found) > 1 and not group.dealable:
        cause = f"this {group.dataflow} stage has no tiles that can be dealt"
        raise table["instances"].error(cause, "Use spatial factors.")
    return tuple(found) if prod(found) > 1 else ()


def _tile(table: Table, group: FusedGroup, stage: Stage) -> Factors:
    even, found = core_tile(group, stage), {}
    for word, extent in _pairs(table["tile"]) if "tile" in table else ():
        dim = word.choice(group.sizes, "dimension")
        if not even[dim] <= extent <= group.sizes[dim]:
            cause = f"here a tile of {dim} must be from {even[dim]} to {group.sizes[dim]}"
            raise word.error(cause, "Change the tile, or the factors.")
        found[dim] = extent
    return tuple((dim, found[dim]) for dim in group.dims if found.get(dim, 0) > even[dim])


def _factors(table: Table, kind: str, group: FusedGroup) -> tuple[Factors, ...]:
    allowed = group.loopable if kind == "temporal" else group.spreadable
    levels = [names[0] for names in group.levels[:-1]]
    found: list[dict[str, int]] = [{} for _ in levels]
    for level, value in table[kind].entries() if kind in table else ():
        depth = levels.index(value.holding(level).choice(levels, "level"))
        for word, factor in _pairs(value):
            dim = word.choice(group.sizes, "dimension")
            if dim in found[depth]:
                raise value.error(f"{level} gives {dim} twice", "Keep one of them.")
            if factor > 1 and dim not in allowed[depth]:
                cause = f"the dataflow {group.dataflow} allows no {kind} factor on {dim} at {level}"
                raise value.error(cause, f"It allows: {', '.join(allowed[depth]) or 'none'}.")
            found[depth][dim] = factor
        if kind == "spatial" and (used := prod(found[depth].values())) > group.fanouts[depth]:
            cause = f"these factors need {used} instances, but {level} has {group.fanouts[depth]}"
            raise value.error(cause, "Lower them, and raise the temporal ones.")
    return tuple(tuple(pair for pair in own.items() if pair[1] > 1) for own in found)


def _stage_dict(group: FusedGroup, stage: Stage) -> dict[str, Any]:
    def by_level(tiles: tuple[Factors, ...]) -> dict[str, str]:
        return {
            levels[0]: _text(factors)
            for levels, factors in zip(group.levels, tiles, strict=False)
            if factors
        }

    dealt = [
        (names[0], n) for names, n in zip(group.levels, stage.instances, strict=False) if n > 1
    ]
    return {
        "operations": list(stage.operations),
        "dataflow": stage.dataflow,
        "temporal": by_level(stage.temporal),
        "spatial": by_level(stage.spatial),
        **({"tile": _text(stage.tile)} if stage.tile else {}),
        **({"instances": _text(dealt)} if dealt else {}),
        **({"binding": stage.binding} if stage.operations[1:] else {}),
        **({} if stage.algorithm == AUTO else {"algorithm": stage.algorithm}),
    }


def _text(pairs: Iterable[tuple[str, int]]) -> str:
    return " ".join(f"{name}={count}" for name, count in pairs)
