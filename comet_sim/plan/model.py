"""The parts of a plan. `build.plan` fills in its statements and buffers pass by pass."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import product
from math import ceil, prod
from typing import Literal, NamedTuple

from comet_sim.spec.dtype import DType
from comet_sim.spec.mapping import Collective, Tile
from comet_sim.spec.problem import Operation

# An instance's place in the hierarchy: (chip, cluster, core, ...). A level's depth is its index in
# a position, so (0, 2, 1) is core 1 of cluster 2 of chip 0.
Position = tuple[int, ...]
Extents = Mapping[str, int]
Kind = Literal["compute", "fill", "drain", "readback", "collective"]


@dataclass(eq=False)
class TemporalLoop:
    """A loop of the nest: `count` iterations over `dim`, from a temporal factor above 1."""

    dim: str
    count: int
    name: str
    # A causal mask ends the loop after 1 + (offset + the sum of index x stride) // divisor
    # iterations, but never before the first: (offset, ((outer loop, stride), ...), divisor).
    bound: tuple[int, tuple[tuple[TemporalLoop, int], ...], int] | None = None
    # Whether a mask hides iterations in a way that `tiling` works out, instance by instance.
    masked: bool = False
    # The deal whose waves it counts, in which case it has no `dim`, or whose pairs it goes through.
    deal: Deal | None = None

    def moves(self, dims: Collection[str]) -> bool:
        """Whether a tile over `dims` changes from one iteration to the next."""
        if self.deal and self is self.deal.waves:
            return any(dim in dims for dim in self.deal.grid)
        return self.dim in dims


@dataclass(eq=False)
class Deal:
    """Tiles that are numbered over several dimensions, and handed to slots a wave at a time.

    A slot is an instance, or several among which ordinary spatial factors share out one tile.
    """

    # The number of tiles along each dimension, the one that varies fastest first.
    grid: Extents
    band: Extents
    # By level depth, the number of slots under one instance of the level above.
    slots: Mapping[int, int]
    waves: TemporalLoop
    # If tiles are dealt in pairs, the loop over the two tiles of a pair.
    halves: TemporalLoop | None
    # The layout of an operation that has all the dealt dimensions.
    layout: Layout = field(init=False, repr=False)


@dataclass(eq=False)
class TileNode:
    """A node of the tile tree, which `tree.py` derives from the mapping as written."""

    tile: Tile
    children: list[TileNode | Collective]
    # The depth of the level that a spatial tile spreads over; -1 for a temporal tile.
    level_depth: int = -1
    # A temporal tile's loops, outermost first. A leaf lists none: its loops are inside its task.
    loops: tuple[TemporalLoop, ...] = ()


class ChildShare(NamedTuple):
    """One child of a spatial tile, and where its share of the work starts in each dimension."""

    child: int
    offsets: Extents
    # Its place in a deal. The offsets are then within the tile that it is dealt.
    slot: int = 0

    def leads(self, dims: tuple[str, ...]) -> bool:
        """Whether this is the first of the children whose shares are the same in `dims`.

        If children split M and K, those with offset 0 in K lead for the dimensions (M, N).
        """
        return not any(offset for dim, offset in self.offsets.items() if dim not in dims)


@dataclass(frozen=True, eq=False)
class Layout:
    """How one operation is cut up in space and time."""

    operation: Operation
    # The tile nodes from the root down to the leaf, and the operation's factors at each.
    path: tuple[TileNode, ...]
    factors: tuple[Extents, ...]
    # The extents of one iteration of the leaf.
    block: Extents
    # For each level depth, the children that take part, each with its share.
    cells: tuple[tuple[ChildShare, ...], ...]
    # The loops that the operation ranges over, with their strides in elements.
    strides: Mapping[TemporalLoop, int]
    # At each tile node, the `tile_size` of the dimensions that it cuts for this operation.
    tile_sizes: tuple[Extents, ...]
    # The extents of one tile of each deal that it ranges over. Those loops have a stride of 0.
    dealt: Mapping[Deal, Extents]
    # Loops over dimensions that the operation lacks, for which the mapping gives it a factor
    # anyway. It may have to repeat the same work in each of their iterations.
    repeats: frozenset[TemporalLoop] = frozenset()
    # By dimension, the ratio by which a gather has grown the tile or a scatter has shrunk it.
    scale: Mapping[str, Fraction] = field(default_factory=dict)
    # The sizes of the dimensions that have a remainder, at which their tiles end.
    sizes: Extents = field(default_factory=dict)

    @property
    def uneven(self) -> bool:
        """Whether its tiles can differ in size, or some instances get none."""
        return bool(self.sizes or self.dealt or any(self.tile_sizes))

    def extents(self, outer_nodes: int, level_depth: int) -> dict[str, int]:
        """The extents of the tile that one instance at `level_depth` works on.

        The tile is that of one iteration of the loops of the first `outer_nodes` nodes of the path.
        So `extents(0, -1)` is the whole operation, padding included. An edge tile is smaller.
        """
        extents = dict(self.block)
        for index in reversed(range(len(self.path))):
            for dim, size in self.tile_sizes[index].items():
                extents[dim] = min(extents[dim], size)
            if index >= outer_nodes and not 0 <= self.path[index].level_depth <= level_depth:
                for dim, factor in self.factors[index].items():
                    if dim in extents:
                        extents[dim] *= factor
        for dim, scale in self.scale.items():
            extents[dim] = int(extents[dim] * scale)
        return extents

    def chip_parts(self, dims: Collection[str]) -> dict[str, int]:
        """Into how many parts the chips divide each dimension of a tensor over `dims`.

        Every chip may need all of a tensor that lacks one of the dimensions dealt to chips.
        """
        parts = {dim: len({cell.offsets.get(dim, 0) for cell in self.cells[0]}) for dim in dims}
        for deal in self.dealt:
            if all(dim in dims for dim in deal.grid):
                longest = max(deal.grid, key=deal.grid.__getitem__)
                parts[longest] *= min(deal.slots.get(0, 1), deal.grid[longest])
        return parts

    def instances(
        self, level_depth: int, dims: tuple[str, ...]
    ) -> list[tuple[Position, tuple[int, ...]]]:
        """Each position down to `level_depth` that takes part, with its offsets in `dims`."""
        levels = self.cells[: level_depth + 1]
        positions = list(product(*([cell.child for cell in cells] for cells in levels)))
        columns = [
            map(sum, product(*([cell.offsets.get(dim, 0) for cell in cells] for cells in levels)))
            for dim in dims
        ]
        bases = zip(*columns, strict=True) if dims else [()] * len(positions)
        return list(zip(positions, bases, strict=True))


class Participant(NamedTuple):
    """One instance in a collective, with the origin and size of its own tile or shard."""

    position: Position
    base: tuple[int, ...]
    size: tuple[int, ...]


@dataclass(eq=False)
class TileBuffer:
    """Room for one tensor in every instance of a level."""

    tensor: str
    dims: tuple[str, ...]
    level: str
    # The statements that read or write it, in the order in which they run.
    statements: list[Statement] = field(default_factory=list)
    # The loops in whose every iteration it holds a new tile. A slot is the room for one such tile,
    # and with two slots the next tile can move while this one is in use.
    loops: tuple[TemporalLoop, ...] = ()
    slot_bits: int = 0
    slots: int = 1
    # Whether it could use a second slot, but the level has no room for one.
    cramped: bool = False
    # Earlier buffers whose space it takes over.
    reuses: list[TileBuffer] = field(default_factory=list)
    # Of a buffer in the root: the tensor is in fact kept on the chip.
    kept: bool = False


@dataclass(eq=False)
class Statement:
    """A statement of the loop nest: a computation, a transfer or a collective.

    One execution on one instance is a task. A statement runs in every iteration of `loops`, but
    only in the first iteration of those also in `first` and the last of those also in `last`. A
    readback runs only where `Plan.readback_loops` says.
    """

    kind: Kind
    # The mapping's node: a computation's leaf, a transfer's spatial tile, or the collective.
    node: Tile | Collective
    # The tile nodes above it, each with the index of the child that it is under.
    path: tuple[tuple[TileNode, int], ...]
    # The layout of the operation that it serves: the one that a computation runs, that a fill
    # brings an input for, or whose result a drain carries.
    layout: Layout
    # The depth of the level on whose instances it runs: the compute unit, the lower end of a
    # transfer, or the participants of a collective.
    level_depth: int
    # The extents of the tile that one task covers. `tiling` has those of edge tiles.
    extents: Extents
    reads: tuple[TileBuffer, ...]
    writes: TileBuffer
    # A transfer's index in `node.entries`; -1 for computations and collectives.
    entry: int = -1
    # A collective's groups of participants, each with its root first.
    groups: tuple[tuple[Participant, ...], ...] = ()
    loops: tuple[TemporalLoop, ...] = ()
    first: tuple[TemporalLoop, ...] = ()
    last: tuple[TemporalLoop, ...] = ()
    # A readback's reduction loops, whose later iterations return to the same output tile.
    revisits: tuple[TemporalLoop, ...] = ()
    # A computation's loops along which it only feeds a later sum, as attention's two products
    # do along the keys. Past their first iteration it begins no new tile of the kernel's result.
    feeding: tuple[TemporalLoop, ...] = ()
    # Statements of one lane run one after another on each instance.
    lane: int = -1
    # The elements that a fill moves for each point of its tile. See `halos.py`.
    density: Fraction = Fraction(1)

    @property
    def buffers(self) -> tuple[TileBuffer, ...]:
        return tuple(dict.fromkeys((*self.reads, self.writes)))

    @property
    def dims(self) -> tuple[str, ...]:
        """The dimensions of a task's tile: a computation's own, and otherwise its tensor's."""
        return self.layout.operation.dims if self.kind == "compute" else self.writes.dims

    def dtype(self, tensor: str) -> DType:
        if isinstance(self.node, Collective):
            return self.node.dtype
        if self.entry >= 0:
            return self.node.entries[self.entry].dtype
        return next(e.dtype for e in self.node.entries if e.tensor == tensor)

    @property
    def tile_bits(self) -> int:
        """The size of a whole tile of the tensor that it writes."""
        return self.bits([[self.extents[dim] for dim in self.writes.dims]])

    def bits(self, sizes: Iterable[Iterable[int]]) -> int:
        """The size of a transfer of some boxes, given their extents."""
        elements = ceil(self.density * sum(map(prod, sizes)))
        return self.dtype(self.writes.tensor).size_bits(elements)

    def runs(self, also_first: tuple[TemporalLoop, ...] = ()) -> int:
        """The number of its tasks on one instance.

        With `also_first`, only tasks in the first iteration of all those loops count. A loop that a
        causal mask bounds counts the iterations that it really runs. Iterations that are empty
        or `masked` count too; `Tiling.tasks` leaves them out.
        """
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
    # The statements, in the order in which a single processor would run them.
    statements: tuple[Statement, ...]
    buffers: tuple[TileBuffer, ...]
    warnings: tuple[str, ...]
    # What each instance of the level beneath the root sets aside for tensors kept on the chip.
    reserved_bytes: int = 0

    @staticmethod
    def warm_loops(
        buffer: TileBuffer, layout: Layout, position: Position
    ) -> tuple[TemporalLoop, ...]:
        """The reduction loops that accumulate into `buffer` at `position`.

        The buffer is cold, or empty, in the first iteration of all of them at once. In any other it
        is warm: it holds a partial sum, which the next task has to read.
        """
        loops = [
            lp for lp in layout.strides if not lp.moves(buffer.dims) and lp not in buffer.loops
        ]
        back = buffer.statements[0]
        if back.kind == "readback" and back.writes is buffer:
            loops += Plan.readback_loops(back, layout, position)
        return tuple(loops)

    @staticmethod
    def readback_loops(
        back: Statement, layout: Layout, position: Position
    ) -> tuple[TemporalLoop, ...]:
        """The loops past whose first iteration a readback has a partial sum to bring.

        Of the children that share an output tile, only the first continues the parent's sum. The
        others start from nothing, and get no loops.
        """
        cell = next(
            c for c in layout.cells[back.level_depth] if c.child == position[back.level_depth]
        )
        if not cell.leads(back.writes.dims):
            return ()
        above = Plan.warm_loops(back.reads[0], layout, position)
        return tuple(loop for loop in back.revisits if loop in above)


def shared_depth(a: tuple[object, ...], b: tuple[object, ...]) -> int:
    """The length of the common prefix of two sequences, compared by identity."""
    depth = 0
    for x, y in zip(a, b, strict=False):
        if x is not y:
            break
        depth += 1
    return depth
