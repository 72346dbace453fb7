"""Classes of instances: the chips, clusters and cores that run the same code.

Only the first instance of a class is lowered. Its instructions list the others as their `Members`,
and it waits for whatever any of them would wait for. Since every wait follows the order of the
plan's statements, that cannot deadlock.

Chips are put into classes first, and then only the first chip of each class is looked into.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

from comet_sim.machine.model import Machine, per_machine
from comet_sim.plan.model import Layout, Position, Statement
from comet_sim.plan.parts import combining
from comet_sim.program.instructions import Members
from comet_sim.spec.mapping import MATRIX_TYPES

Item = TypeVar("Item")
# Something in which instances differ: a value for each of those that it concerns.
Trait = Mapping[Position, Hashable]
# For the first chip of each class, how far each chip of that class lies from it.
ChipClasses = Mapping[int, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class Classes:
    """The classes of one stage. Without `first`, every instance is a class of one."""

    chips: ChipClasses
    stage: int = 0
    # For each position on the first chip of a class of chips, the first position of its class.
    first: Mapping[Position, Position] = field(default_factory=dict)

    def of(self, position: Position) -> Position:
        """The first position of the class of a position on any chip."""
        if position[0] not in self.chips:
            chip = next(chip for chip, later in self.chips.items() if position[0] - chip in later)
            position = (chip, *position[1:])
        return self.first.get(position, position)

    def instances(
        self, stmt: Statement, dims: tuple[str, ...]
    ) -> list[tuple[Position, tuple[int, ...]]]:
        """A statement's `Layout.instances`, on the first chip of each class only."""
        return _on_chips(stmt.layout, self.chips).instances(stmt.level_depth, dims)

    def members(self, chip: int, instances: Sequence[Any]) -> Members | None:
        """What an instruction lists if it stands for `instances` of `chip` and of its like."""
        offsets = self.chips[chip]
        return Members(tuple(instances), offsets) if len(instances) * len(offsets) > 1 else None


def separate_chips(machine: Machine) -> ChipClasses:
    return dict.fromkeys(range(machine.hardware.chips), (0,))


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """The items with equal keys together, in the order in which they come."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def chip_classes(
    machine: Machine, statements: Sequence[Statement], traits: Sequence[Trait]
) -> ChipClasses:
    """Chips are alike if they have the same roles, and the same `traits` at the same places."""
    keys: list[list[Hashable]] = [[] for _ in range(machine.hardware.chips)]
    for number, stmt in enumerate(_computations(statements)):
        for chip, role in _roles(stmt, 0, statements).items():
            keys[chip].append((number, role))
    for number, trait in enumerate(traits):
        for position, value in sorted(trait.items()):
            keys[position[0]].append((number, position[1:], value))
    alike = grouped(range(len(keys)), lambda chip: tuple(keys[chip]))
    return {chips[0]: tuple(chip - chips[0] for chip in chips) for chips in alike}


def find_classes(
    machine: Machine,
    stage: int,
    statements: Sequence[Statement],
    chips: ChipClasses,
    traits: Sequence[Trait],
) -> Classes:
    """The classes for the statements of one stage.

    Two instances are in one class if they have the same traits, hold alike instances in equal
    numbers, and lie in instances of one class.
    """
    own: dict[Position, list[Hashable]] = {}
    every = (*_code_traits(statements, chips), _link_trait(machine, frozenset(chips)), *traits)
    for number, trait in enumerate(every):
        for position, value in trait.items():
            if position[0] in chips:
                own.setdefault(position, []).append((number, value))
    for position in list(own):
        for depth in range(1, len(position)):
            own.setdefault(position[:depth], [])
    shapes: dict[Hashable, int] = {}
    shape: dict[Position, int] = {}
    inside: dict[Position, list[int]] = {}
    for position in sorted(own, key=len, reverse=True):
        key = tuple(own[position]), tuple(sorted(inside.get(position, ())))
        shape[position] = shapes.setdefault(key, len(shapes))
        inside.setdefault(position[:-1], []).append(shape[position])
    first: dict[Position, Position] = {}
    leaders: dict[Hashable, Position] = {}
    for position in sorted(own):
        above = first.get(position[:-1], position)
        first[position] = leaders.setdefault((above, shape[position]), position)
    return Classes(chips, stage, first)


@per_machine
def place_trait(machine: Machine) -> Trait:
    """The place of each core in its cluster or chip, unless a switch makes all places alike."""
    deepest = max(len(memory.position) for memory in machine.memories)
    return {
        memory.position: memory.position[-1]
        for number, memory in enumerate(machine.memories)
        if len(memory.position) == deepest > 1
        and memory.attachments
        and machine.home(number)[0].graph.kind not in ("switch", "tree")
    }


def counting_children(layout: Layout, depth: int) -> set[int]:
    """The children at `depth` whose products count: the first of those that do the same work."""
    dims, cells = layout.operation.dims, layout.cells[depth]
    dealt = any(depth in deal.slots for deal in layout.dealt)
    same_work = grouped(
        cells, lambda cell: (dealt and cell.slot, *(cell.offsets.get(dim, 0) for dim in dims))
    )
    return {alike[0].child for alike in same_work}


def _computations(statements: Sequence[Statement]) -> Iterable[Statement]:
    """One statement for each layout, its computation if that is among them."""
    ordered = sorted(statements, key=lambda stmt: stmt.kind == "compute")
    return {stmt.layout: stmt for stmt in ordered}.values()


def _on_chips(layout: Layout, chips: ChipClasses) -> Layout:
    kept = tuple(cell for cell in layout.cells[0] if cell.child in chips)
    return replace(layout, cells=(kept, *layout.cells[1:]))


def _roles(stmt: Statement, depth: int, statements: Sequence[Statement]) -> dict[int, Hashable]:
    """For each child that takes part: whether its products count, and whether it starts sums.

    Starting a sum makes a difference only where the parts meet in the parent.
    """
    layout, step = stmt.layout, stmt.layout.path[-1].tile.step
    assert step is not None
    counting = counting_children(layout, depth) if step.type in MATRIX_TYPES else set()
    output = layout.operation.tensors[layout.operation.output]
    meet = bool(combining(stmt)) and any(
        (other.writes.tensor, other.level_depth) == (output.name, depth)
        and other.kind in ("drain", "readback")
        and not all(cell.leads(output.dims) for cell in other.layout.cells[depth])
        for other in statements
    )
    return {
        cell.child: (cell.child in counting, meet and cell.leads(output.dims))
        for cell in layout.cells[depth]
    }


def _code_traits(statements: Sequence[Statement], chips: ChipClasses) -> Iterator[Trait]:
    """Where each operation runs, and in which role."""
    seen = set()
    for stmt in _computations(statements):
        roles = [_roles(stmt, depth, statements) for depth in range(len(stmt.layout.cells))]
        if (key := tuple(tuple(children.items()) for children in roles)) in seen:
            continue
        seen.add(key)
        trait: dict[Position, Hashable] = {}
        level: list[Position] = [()]
        for children in roles:
            level = [(*above, child) for above in level for child in children]
            level = [position for position in level if position[0] in chips]
            trait.update((position, children[position[-1]]) for position in level)
        yield trait


@per_machine
def _link_trait(machine: Machine, chips: frozenset[int]) -> Trait:
    """Where a network's links differ: the slowest between each memory and the one above it."""
    uneven = cache(
        lambda network: len({link[2] for link in machine.networks[network].graph.links}) > 1
    )
    trait: dict[Position, tuple[float, ...]] = {}
    for memory in machine.memories:
        if memory.position[0] not in chips or len(memory.position) == 1:
            continue
        for number, routers in memory.attachments:
            network = machine.networks[number]
            above = machine.memories[network.parent]
            if len(above.position) < len(memory.position) and uneven(number):
                graph = network.graph
                ports = next(at.routers for at in above.attachments if at.network == number)
                ends = [pair for port in ports for pair in ((port, routers[0]), (routers[0], port))]
                rates = [graph.links[link][2] for pair in ends for link in graph.path(*pair) or ()]
                slowest = min(rates, default=0)
                trait[memory.position] = (*trait.get(memory.position, ()), slowest)
    return trait
