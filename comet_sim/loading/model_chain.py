"""Maps the groups of a model in order, each with regard to where the chips hold its inputs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from comet_sim.errors import InputError
from comet_sim.formats.builder_settings import Settings
from comet_sim.frontends.graph import GraphValue, ModelGraph
from comet_sim.frontends.grouping.groups import FusionGroup
from comet_sim.frontends.grouping.problem import GroupProblem, outer_elements, pose, values_of
from comet_sim.loading.model_chips import Spread, exchange, following, spread_of
from comet_sim.loading.model_keeping import Placed, with_values_kept
from comet_sim.loading.model_memory import held_values, results, storage
from comet_sim.mapper.builder.build import Built, build
from comet_sim.mapper.keeping import worth_keeping
from comet_sim.plan.build import plan
from comet_sim.plan.held import Held, fullest, held_in_root
from comet_sim.plan.model import Plan
from comet_sim.plan.root import check_root
from comet_sim.run.simulate import simulate
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job, Workload
from comet_sim.spec.scenario import Exchange, Item, Scenario

# The parts of each dimension over the chips. None leaves the choice to the mapper.
Split = Mapping[str, int] | None


class Mapped(NamedTuple):
    """A mapping that equal groups share. `name` is that of the first of them."""

    name: str
    built: Built
    plan: Plan
    held: Mapping[str, Held]


class _Move(NamedTuple):
    value: str
    exchange: Exchange
    # How the chips then hold the value. None if only a slice of it moves.
    spread: Spread | None


class _Option(NamedTuple):
    """One way to run a group, with the moves between chips that it needs first."""

    mapped: Mapped
    spreads: Mapping[str, Spread]
    moves: Sequence[_Move]
    cycles: float


def mapped_chain(hardware: Hardware, graph: ModelGraph, groups: Sequence[FusionGroup]) -> "Chain":
    """The groups, each split over the chips as suits it, or all on one chip if that is quicker."""
    mappings = _Mappings(hardware)
    split, single = Chain(mappings, graph), Chain(mappings, graph)
    for group in groups:
        split.add(group)
    if not any(placed.workload.exchanges for placed in split.placed):
        return split
    # No group is quicker on one chip than in the split that the mapper gives it alone. The longest
    # are mapped to one chip first, since they soonest show that it is slower.
    posed = [pose(group) for group in groups]
    least = [mappings.of(*pair, None).built.cycles for pair in zip(groups, posed, strict=True)]
    with suppress(InputError):
        for index in sorted(range(len(groups)), key=least.__getitem__, reverse=True):
            least[index] = mappings.of(groups[index], posed[index], {}).built.cycles
            if sum(least) >= split.cycles:
                return split
        for group in groups:
            single.add(group, {})
        single.root_bytes()
        return single
    return split


class _Mappings:
    """Builds each distinct mapping once, and times each distinct exchange once."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.exchange_cycles = cache(self._exchange_cycles)
        self._known: dict[tuple[str, str], Mapped] = {}

    def of(self, group: FusionGroup, posed: GroupProblem, split: Split) -> Mapped:
        problem = repr(posed)
        if (key := (problem, repr(split))) not in self._known:
            settings = Settings(tensor_dtypes=posed.dtypes, chip_split=split)
            try:
                built = build(self.hardware, posed.problem, settings)
            except InputError as error:
                cause = f"cannot map {group.name}: {error.cause}"
                raise InputError(cause, group.place, error.remedy) from None
            planned = plan(self.hardware, built.workload)
            held = held_in_root(self.hardware, built.workload, planned.statements)
            self._known[key] = Mapped(group.name, built, planned, held)
            self._known.setdefault((problem, repr(dict(built.chip_split))), self._known[key])
        return self._known[key]

    def _exchange_cycles(self, moved: Exchange) -> float:
        return simulate(Job(self.hardware, (Scenario((Item(moved.kind, moved),)),))).cycles


class Chain:
    """The groups that have been mapped so far, and where they have left their results."""

    def __init__(self, mappings: _Mappings, graph: ModelGraph) -> None:
        self.hardware, self.graph = mappings.hardware, graph
        self.groups: list[FusionGroup] = []
        self.mapped: list[Mapped] = []
        self.placed: list[Placed] = []
        # The sum of the groups' times, each alone, and of the exchanges before them.
        self.cycles = 0.0
        self._mappings = mappings
        self._stored = storage(graph)
        # The values that have to be in the root memory: results, and those that change chips.
        self._in_root = results(graph, self._stored)
        # For each value made so far: how its maker left it over the chips, and then any copies.
        self._spreads: dict[str, list[Spread]] = {}

    def add(self, group: FusionGroup, split: Split = None) -> None:
        """Adds the next group. Without `split`, it takes the quickest, its exchanges included."""
        posed = pose(group)
        problem = posed.problem
        seen = {t: v for t, v in values_of(group).items() if t in problem.inputs + problem.outputs}
        options = [self._option(group, posed, seen, split)]
        for other in self._splits_in_place(group, posed, seen) if options[0].moves else ():
            with suppress(InputError):
                options.append(self._option(group, posed, seen, other))
        mapped, spreads, moves, cycles = min(options, key=lambda option: option.cycles)
        for move in moves:
            self._in_root.add(move.value)
            self._spreads[move.value] += [move.spread] if move.spread else []
        self._spreads |= {seen[t].name: [spreads[t]] for t in problem.outputs if t in spreads}
        workload = replace(
            mapped.built.workload,
            name=group.name,
            # Each is mapped onto all the cores and buffers, so no two can run at once.
            after=tuple(earlier.name for earlier in self.groups[-1:]),
            exchanges=tuple(move.exchange for move in moves),
        )
        values = {tensor: self._sources(value) for tensor, value in seen.items()}
        self.groups.append(group)
        self.mapped.append(mapped)
        self.placed.append(Placed(workload, mapped.plan, mapped.held, values))
        self.cycles += cycles

    def workloads(self, *, keep: bool) -> list[Workload]:
        """With `keep`, the values that fit stay on the chip between groups."""
        if keep and worth_keeping(self.hardware):
            return with_values_kept(self.hardware, self.placed, self._in_root)
        return [placed.workload for placed in self.placed]

    def root_bytes(self) -> int:
        """The most that a chip's root memory holds at once, if it has a size. Refuses too much."""
        if not self.hardware.root_bytes:
            return 0
        stays = [(group, each.held) for group, each in zip(self.groups, self.mapped, strict=True)]
        at_once = fullest(held_values(self.graph, stays, self.hardware.chips))
        return check_root(self.hardware, at_once.items(), self.graph.place)

    def _sources(self, value: GraphValue) -> list[GraphValue]:
        return self._stored.get(value.name, [value])

    def _option(
        self, group: FusionGroup, posed: GroupProblem, seen: Mapping[str, GraphValue], split: Split
    ) -> _Option:
        """`seen` has the value behind each input and output of the group's problem."""
        mapped = self._mappings.of(group, posed, split)
        if self.hardware.chips == 1:
            return _Option(mapped, {}, (), mapped.built.cycles)
        outer, problem = outer_elements(group), posed.problem
        # A tensor lies as its maker, or else its first reader, has it.
        spreads = {
            tensor: spread_of(stmt.layout, tensor, outer[tensor], problem.sizes)
            for stmt in reversed(mapped.plan.statements)
            for tensor in stmt.layout.operation.tensors
            if stmt.kind == "compute" and tensor in seen
        }
        moves = dict.fromkeys(m for t in problem.inputs for m in self._moves(seen[t], spreads[t]))
        cycles = sum(self._mappings.exchange_cycles(move.exchange) for move in moves)
        return _Option(mapped, spreads, list(moves), mapped.built.cycles + cycles)

    def _moves(self, read: GraphValue, wanted: Spread) -> list[_Move]:
        """What brings a value to its reader. Arguments and weights lie where they are read."""
        moves = []
        for value in (value for value in self._sources(read) if value.name in self._spreads):
            made, *copies = self._spreads[value.name]
            if wanted in copies or any(not copy.cuts and copy.serves(wanted) for copy in copies):
                continue
            if moved := exchange(self.hardware.root, made, wanted, min(value.bytes, read.bytes)):
                moves.append(_Move(value.name, moved, None if read.bytes < value.bytes else wanted))
        return moves

    def _splits_in_place(
        self, group: FusionGroup, posed: GroupProblem, seen: Mapping[str, GraphValue]
    ) -> list[dict[str, int]]:
        """For each input that an earlier group made, the split that reads it where it lies."""
        outer, problem = outer_elements(group), posed.problem
        splits = (
            following(self._spreads[value.name][0], outer[tensor], problem.sizes)
            for tensor in problem.inputs
            for value in self._sources(seen[tensor])
            if value.name in self._spreads
        )
        return [split for split in splits if split is not None]
