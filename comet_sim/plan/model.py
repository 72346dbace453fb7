"""The parts of a plan. `build.plan` fills in its statements and buffers pass by pass."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import product
from math import prod
from typing import Literal, NamedTuple

from comet_sim.spec.mapping import Collective, Tile
from comet_sim.spec.problem import Operation

# (chip, cluster, core, ...). An index into a position is a slot; a level's slot is its depth.
Position = tuple[int, ...]
Extents = Mapping[str, int]
Kind = Literal["compute", "fill", "drain", "readback", "collective"]


@dataclass(eq=False)
class TemporalLoop:
    """One temporal factor above 1."""

    dim: str
    count: int
    name: str
    # A causal mask ends the loop after 1 + (offset + the sum of index x stride) // divisor
    # iterations, but never before the first: (offset, ((outer loop, stride), ...), divisor).
    bound: tuple[int, tuple[tuple[TemporalLoop, int], ...], int] | None = None


@dataclass(eq=False)
class TileNode:
    """A tile of the tree that is simulated, which may differ a little from the one written."""

    tile: Tile
    children: list[TileNode | Collective]
    # The slot that a spatial tile spreads over, and -1 for a temporal one.
    level_depth: int = -1
    # Outermost first. A leaf's own loops are inside its task, and not listed.
    loops: tuple[TemporalLoop, ...] = ()


class ChildShare(NamedTuple):
    """One child of a spatial tile, and where its share of the work starts in each dimension."""

    child: int
    offsets: Extents

    def leads(self, dims: tuple[str, ...]) -> bool:
        """Whether it is the first of the children that agree with it on `dims`."""
        return not any(offset for dim, offset in self.offsets.items() if dim not in dims)


@dataclass(frozen=True, eq=False)
class Layout:
    """How one operation is cut up in space and time."""

    operation: Operation
    # From the root down to the leaf, with the operation's factors at each.
    path: tuple[TileNode, ...]
    factors: tuple[Extents, ...]
    # What one iteration of the leaf covers.
    block: Extents
    # By slot.
    cells: tuple[tuple[ChildShare, ...], ...]
    # The loops that the operation ranges over, with their strides in elements.
    strides: Mapping[TemporalLoop, int]
    # The loops on other dimensions in whose every iteration the mapping lists it.
    repeats: frozenset[TemporalLoop] = frozenset()
    # How much a gather has grown a tile, or a scatter shrunk it.
    scale: Mapping[str, Fraction] = field(default_factory=dict)

    def extents(self, outer_nodes: int, level_depth: int) -> dict[str, int]:
        """The tile of an instance at `level_depth`, in one iteration of the first `outer_nodes` of
        the path.
        """
        extents = dict(self.block)
        for tile_node, factors in zip(
            self.path[outer_nodes:], self.factors[outer_nodes:], strict=True
        ):
            if not 0 <= tile_node.level_depth <= level_depth:
                for dim in extents:
                    extents[dim] *= factors.get(dim, 1)
        for dim, scale in self.scale.items():
            extents[dim] = int(extents[dim] * scale)
        return extents

    def instances(
        self, level_depth: int, dims: tuple[str, ...]
    ) -> list[tuple[Position, tuple[int, ...]]]:
        """Each position down to `level_depth` that takes part, with its offsets in `dims`."""
        found: list[tuple[Position, tuple[int, ...]]] = [((), (0,) * len(dims))]
        for cells in self.cells[: level_depth + 1]:
            steps = [(c.child, tuple(c.offsets.get(dim, 0) for dim in dims)) for c in cells]
            found = [
                ((*position, child), tuple(map(int.__add__, base, offsets)))
                for position, base in found
                for child, offsets in steps
            ]
        return found


class Participant(NamedTuple):
    """A participant of a collective, with the tile or shard that is its own."""

    position: Position
    base: tuple[int, ...]
    size: tuple[int, ...]


@dataclass(eq=False)
class TileBuffer:
    """Room for one tensor in every instance of a level."""

    tensor: str
    dims: tuple[str, ...]
    level: str
    # In the order in which they run.
    statements: list[Statement] = field(default_factory=list)
    # It holds a new tile in each iteration of these.
    loops: tuple[TemporalLoop, ...] = ()
    slot_bits: int = 0
    slots: int = 1
    # Earlier buffers whose space it takes over.
    reuses: list[TileBuffer] = field(default_factory=list)


@dataclass(eq=False)
class Statement:
    """A place in the loop nest where tasks of one kind run.

    It runs in every iteration of `loops`, but only in the first of those in `first` and the last
    of those in `last`. A readback runs only where `Plan.readback_loops` says.
    """

    kind: Kind
    # A compute statement's leaf, a transfer's spatial tile, or the collective.
    node: Tile | Collective
    # The tile nodes above it, each with the index of the child that it is under.
    path: tuple[tuple[TileNode, int], ...]
    # That of the operation that it runs, feeds, or carries the result of.
    layout: Layout
    # The slot of its instances: the unit's, the child's of a transfer, the participants'.
    level_depth: int
    # What one task covers.
    extents: Extents
    reads: tuple[TileBuffer, ...]
    writes: TileBuffer
    # Of a transfer: its index in `node.entries`.
    entry: int = -1
    # Of a collective: those that run it together, each with its root first.
    groups: tuple[tuple[Participant, ...], ...] = ()
    loops: tuple[TemporalLoop, ...] = ()
    first: tuple[TemporalLoop, ...] = ()
    last: tuple[TemporalLoop, ...] = ()
    # Of a readback: the loops that bring a partial sum round again.
    revisits: tuple[TemporalLoop, ...] = ()
    # Statements of one lane run one after another on each instance.
    lane: int = -1

    @property
    def buffers(self) -> tuple[TileBuffer, ...]:
        return tuple(dict.fromkeys((*self.reads, self.writes)))

    def precision_bits(self, tensor: str) -> int:
        if isinstance(self.node, Collective):
            return self.node.precision_bits
        if self.entry >= 0:
            return self.node.entries[self.entry].precision_bits
        return next(e.precision_bits for e in self.node.entries if e.tensor == tensor)

    @property
    def tile_bits(self) -> int:
        """The size of the tile that one task writes."""
        elements = prod(self.extents[dim] for dim in self.writes.dims)
        return elements * self.precision_bits(self.writes.tensor)

    def runs(self, also_first: tuple[TemporalLoop, ...] = ()) -> int:
        """Its tasks on one instance; with `also_first`, those in the first iteration of these."""
        fixed = {*self.first, *also_first}
        free = [loop for loop in self.loops if loop not in fixed and loop not in self.last]
        bounds = [(loop.count, loop.bound) for loop in free if loop.bound]
        outer = list({loop: 0 for _, bound in bounds for loop, _ in bound[1] if loop in free})
        total = 0
        for indices in product(*(range(loop.count) for loop in outer)):
            index = {loop: loop.count - 1 for loop in self.last}
            index.update(zip(outer, indices, strict=True))
            total += prod(
                max(1, min(count, 1 + (offset + sum(index.get(o, 0) * s for o, s in terms)) // by))
                for count, (offset, terms, by) in bounds
            )
        return total * prod(loop.count for loop in free if not loop.bound and loop not in outer)


@dataclass(frozen=True)
class Plan:
    # In the order in which one processor would run them.
    statements: tuple[Statement, ...]
    buffers: tuple[TileBuffer, ...]
    warnings: tuple[str, ...]

    @staticmethod
    def warm_loops(
        buffer: TileBuffer, layout: Layout, position: Position
    ) -> tuple[TemporalLoop, ...]:
        """Past the first iteration of any of these, the buffer already holds a partial sum."""
        loops = [
            lp for lp in layout.strides if lp.dim not in buffer.dims and lp not in buffer.loops
        ]
        back = buffer.statements[0]
        if back.kind == "readback" and back.writes is buffer:
            loops += Plan.readback_loops(back, layout, position)
        return tuple(loops)

    @staticmethod
    def readback_loops(
        back: Statement, layout: Layout, position: Position
    ) -> tuple[TemporalLoop, ...]:
        """Past the first iteration of any of these, a readback has something to bring."""
        cell = next(
            c for c in layout.cells[back.level_depth] if c.child == position[back.level_depth]
        )
        if not cell.leads(back.writes.dims):
            return ()
        above = Plan.warm_loops(back.reads[0], layout, position)
        return tuple(loop for loop in back.revisits if loop in above)


def shared_depth(a: tuple[object, ...], b: tuple[object, ...]) -> int:
    """The length of the start that two sequences have in common."""
    depth = 0
    for x, y in zip(a, b, strict=False):
        if x is not y:
            break
        depth += 1
    return depth
