"""Tables of tuned choices. An entry answers exactly one case: there is no nearest match."""

import re
from hashlib import sha256
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any

from comet_sim.errors import Place
from comet_sim.files import replacing
from comet_sim.formats.builder_settings import DATAFLOWS, REQUESTS, Settings, named
from comet_sim.formats.shipped import folder
from comet_sim.formats.values import Table, Value, brief
from comet_sim.formats.yamlfile import read
from comet_sim.mapper.builder.choice import Choice, Factors, Stage
from comet_sim.mapper.builder.cost import cost
from comet_sim.mapper.builder.fusion import can_join
from comet_sim.mapper.builder.group import FusedGroup
from comet_sim.mapper.builder.space import Space
from comet_sim.mapper.builder.text import document_text
from comet_sim.spec.collective import AUTO, algorithm_named

FORMAT = 1

_HEAD = "Tuned mappings for comet-sim, read with --tuned. Loops are listed outermost first."
_FACTOR = re.compile(r"(\w+)\s*=\s*([^\s,=]+)")


def shipped_table() -> Path:
    return folder("workloads") / "tuned" / "table.yaml"


def find_entry(
    path: str | PathLike[str], space: Space, warnings: list[str]
) -> tuple[Choice, Place] | None:
    """The last entry for this case."""
    found = [entry for entry in _entries(path, warnings) if _is_for(entry, space, warnings)]
    if not found:
        return None
    stages = found[-1].table([])["stages"].items()
    return Choice(tuple(_stage(stage, space, warnings) for stage in stages)), found[-1].place


def write_entry(path: str | PathLike[str], space: Space, choice: Choice) -> None:
    """Adds the entry for this case to a table, in place of any that it has."""
    old = _entries(path, []) if Path(path).exists() else []
    asked = {"dataflow": space.settings.dataflow, "algorithm": space.settings.algorithm}
    entry = {
        "arch": space.hardware.name,
        "sizes": " ".join(f"{dim}={size}" for dim, size in space.problem.sizes.items()),
        **{key: value for key, (value, usual) in _numbers(space).items() if value != usual},
        **{key: value for key, value in asked.items() if value != AUTO},
        "fingerprint": _fingerprint(space),
        "stages": [_stage_dict(space.group(stage), stage) for stage in choice.stages],
    }
    kept = [other.plain() for other in old if not _is_for(other, space, [])]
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


def _is_for(entry: Value, space: Space, warnings: list[str]) -> bool:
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
            names == [name.casefold() for name in space.problem.operations],
            *(table.integer(key, usual) == own for key, (own, usual) in _numbers(space).items()),
        ]
        fingerprint = table.text("fingerprint", "").casefold()
    return all(agreements) and fingerprint in ("", _fingerprint(space))


def _fingerprint(space: Space) -> str:
    """Tells apart cases that have the same names, as after `--set DRAM.bw=100`."""
    hardware, settings = space.hardware, space.settings
    facts: list[object] = [settings.type_facts(space.problem), space.sharding.splits]
    facts += [settings.overlap] if hardware.chips > 1 else []
    for op in space.problem.operations.values():
        mask = op.causal and (op.causal.query, op.causal.key)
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


def _stage(value: Value, space: Space, warnings: list[str]) -> Stage:
    with value.called("a stage").table(warnings) as table:
        known = space.problem.operations
        names = tuple(name.choice(known, "operation") for name in table["operations"].items())
        usual = value.holding("rows" if names[1:] else "unfused")
        stage = Stage(names, named(table.get("dataflow") or usual, DATAFLOWS), (), ())
        run = tuple(known[name] for name in names)
        joins = (
            can_join(space.summary, space.sharding, run[:i], op) for i, op in enumerate(run) if i
        )
        if not run or not all(joins) or stage.dataflow == "partly-fused":
            raise value.error("these operations cannot form one stage", "Give each its own.")
        group = space.group(stage)
        if not group.applies:
            cause = f"the dataflow {stage.dataflow} does not apply to {', '.join(names)}"
            raise value.error(cause, "Leave `dataflow` out, or name another.")
        stage = stage._replace(
            temporal=_factors(table, "temporal", group),
            spatial=_factors(table, "spatial", group),
            binding=table.choice("binding", ("pipeline", "sequential"), "pipeline"),
            algorithm=algorithm_named(table.text("algorithm", AUTO), value.place),
        )
    if not cost(group, stage).fullest and group.fanouts:
        cause = "these loops would cut carried state or a chip's share in the wrong place"
        raise value.error(cause, "Start from an entry that `comet-sim search` wrote.")
    return stage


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
            levels[0]: " ".join(f"{dim}={factor}" for dim, factor in factors)
            for levels, factors in zip(group.levels, tiles, strict=False)
            if factors
        }

    return {
        "operations": list(stage.operations),
        "dataflow": stage.dataflow,
        "temporal": by_level(stage.temporal),
        "spatial": by_level(stage.spatial),
        **({"binding": stage.binding} if stage.operations[1:] else {}),
        **({} if stage.algorithm == AUTO else {"algorithm": stage.algorithm}),
    }
