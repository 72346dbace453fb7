"""A model's file as workloads that run one after another."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from comet_sim.errors import InputError
from comet_sim.formats.builder_settings import Settings
from comet_sim.frontends.graph import GraphValue, ModelGraph
from comet_sim.frontends.grouping.groups import FusionGroup, group
from comet_sim.frontends.grouping.problem import GroupProblem, outer_elements, pose, values_of
from comet_sim.frontends.mlir.source import read_module
from comet_sim.frontends.mlir.tosa.read import read_model, skipped
from comet_sim.loading.model_chips import Spread, exchange, spread_of
from comet_sim.loading.model_keeping import Placed, with_values_kept
from comet_sim.loading.model_memory import held_values, results, storage
from comet_sim.mapper.builder.build import Built, build
from comet_sim.mapper.keeping import worth_keeping
from comet_sim.plan.build import plan
from comet_sim.plan.held import Held, fullest, held_in_root
from comet_sim.plan.model import Plan
from comet_sim.plan.root import check_root
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job, Workload
from comet_sim.spec.problem import Problem
from comet_sim.spec.scenario import Exchange


def load_model(
    path: Path,
    hardware: Hardware,
    constants: Mapping[str, object],
    *,
    function: str | None = None,
    fuse: bool = True,
    skip_unknown: bool = False,
) -> Job:
    """Groups the operations of a .mlir model, and builds a mapping for each distinct group."""
    graph, _, unused = read_model(read_module(path), constants, function)
    warnings = [*unused, *skipped(graph, skip_unknown)]
    if graph.unsized:
        cause = f"function {graph.function} has dynamic sizes that are not given"
        raise InputError(cause, graph.place, " ".join((graph.how_to_size, *unused)))
    for node in graph.nodes:
        if node.fault and node.understood:
            raise node.fault
    groups = group(graph, fuse)
    if not groups:
        raise InputError(f"function {graph.function} does no work to simulate", graph.place)
    chain = _Chain(hardware, graph, keeps=fuse and worth_keeping(hardware))
    for found in groups:
        chain.add(found)
    stays = [(found, placed.held) for found, placed in zip(groups, chain.placed, strict=True)]
    at_once = fullest(held_values(graph, stays, hardware.chips)) if hardware.root_bytes else {}
    root_bytes = check_root(hardware, at_once.items(), graph.place)
    mapped = list({id(built): built for built in chain.built}.values())
    warnings += [f"{m.name}: {warning}" for m in mapped for warning in m.built.warnings]
    tuned = sum(each.built.source == "table" for each in mapped)
    note = (
        f"function {graph.function}; groups: {len(groups)}; mappings: {tuned} from the tuned "
        f"table, {len(mapped) - tuned} from the heuristic"
    )
    work = tuple(chain.workloads())
    return Job(hardware, work, warnings=tuple(warnings), notes=(note,), root_bytes=root_bytes)


class _Mapped(NamedTuple):
    """A mapping that equal groups share. `name` is that of the first of them."""

    name: str
    built: Built
    plan: Plan
    held: Mapping[str, Held]


class _Chain:
    """The groups that have been mapped so far, and where they have left their results."""

    def __init__(self, hardware: Hardware, graph: ModelGraph, *, keeps: bool) -> None:
        self.hardware = hardware
        # Whether values may stay on the chip between groups.
        self.keeps = keeps
        self.stored = storage(graph)
        # The values that have to be in the root memory: results, and those that change chips.
        self.in_root = results(graph, self.stored)
        # For each value made so far, every way in which the chips hold it.
        self.spreads: dict[str, list[Spread]] = {}
        self.built: list[_Mapped] = []
        self.placed: list[Placed] = []
        self._known: dict[str, _Mapped] = {}

    def add(self, found: FusionGroup) -> None:
        posed = pose(found)
        problem = posed.problem
        seen = {t: v for t, v in values_of(found).items() if t in problem.inputs + problem.outputs}
        values = {t: self.stored.get(value.name, [value]) for t, value in seen.items()}
        mapped = self._mapped(found, posed)
        exchanges = []
        if self.hardware.chips > 1:
            wanted = _spreads(mapped, outer_elements(found), problem)
            for value, spread, moved in self._moves(problem, wanted, seen, values):
                exchanges.append(moved)
                self.in_root.add(value.name)
                self.spreads[value.name].append(spread)
            self.spreads |= {seen[tensor].name: [wanted[tensor]] for tensor in problem.outputs}
        # Each is mapped onto all the cores and buffers, so no two can run at once.
        after = tuple(placed.workload.name for placed in self.placed[-1:])
        own = replace(mapped.built.workload, name=found.name, after=after)
        self.built.append(mapped)
        own = replace(own, exchanges=tuple(exchanges))
        self.placed.append(Placed(own, mapped.plan, mapped.held, values))

    def workloads(self) -> list[Workload]:
        if self.keeps:
            return with_values_kept(self.hardware, self.placed, self.in_root)
        return [placed.workload for placed in self.placed]

    def _moves(
        self,
        problem: Problem,
        wanted: Mapping[str, Spread],
        seen: Mapping[str, GraphValue],
        values: Mapping[str, Sequence[GraphValue]],
    ) -> list[tuple[GraphValue, Spread, Exchange]]:
        """The collectives that a group needs first. Arguments and weights are in place."""
        moves: dict[tuple[GraphValue, Spread, Exchange], None] = {}
        for tensor in problem.inputs:
            for value in (value for value in values[tensor] if value.name in self.spreads):
                spread, size_bytes = wanted[tensor], min(value.bytes, seen[tensor].bytes)
                first, *copies = self.spreads[value.name]
                # A slice of a value leaves the rest where it was.
                whole = size_bytes == value.bytes
                if spread in copies or any(
                    not copy.cuts and copy.serves(spread) for copy in copies
                ):
                    continue
                if moved := exchange(self.hardware.root, first, spread, size_bytes):
                    moves[value, spread if whole else first, moved] = None
        return list(moves)

    def _mapped(self, found: FusionGroup, posed: GroupProblem) -> _Mapped:
        if (key := repr(posed)) not in self._known:
            try:
                built = build(self.hardware, posed.problem, Settings(tensor_dtypes=posed.dtypes))
            except InputError as error:
                cause = f"cannot map {found.name}: {error.cause}"
                raise InputError(cause, found.place, error.remedy) from None
            planned = plan(self.hardware, built.workload)
            held = held_in_root(self.hardware, built.workload, planned.statements)
            self._known[key] = _Mapped(found.name, built, planned, held)
        return self._known[key]


def _spreads(
    mapped: _Mapped, outer: Mapping[str, Mapping[str, int]], problem: Problem
) -> dict[str, Spread]:
    """How a mapping has each input and output: as its maker or its first reader does."""
    layouts = [stmt.layout for stmt in reversed(mapped.plan.statements) if stmt.kind == "compute"]
    return {
        tensor: spread_of(layout, tensor, outer[tensor], problem.sizes)
        for layout in layouts
        for tensor in layout.operation.tensors
        if tensor in problem.inputs + problem.outputs
    }
