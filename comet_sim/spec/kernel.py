"""A communication kernel as what each rank does, with its integers and pointers worked out."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from comet_sim.spec.hardware import Hardware

Comparison = Literal["eq", "ne", "gt", "ge", "lt", "le"]
# The scalar pipe issues all operations, and itself runs those that block their caller.
Pipe = Literal["scalar", "load", "store", "vector"]
PIPES: tuple[Pipe, ...] = ("scalar", "load", "store", "vector")


class Ranks(NamedTuple):
    """Where ranks are in the hardware. The first core of each runs the kernel."""

    # The level whose instances are the ranks' global memories.
    home: str
    # The vector unit, and the buffer that feeds it, which holds the staging tiles.
    unit: str
    staging: str

    @staticmethod
    def of(hardware: Hardware) -> Ranks:
        """A rank is a chip or, where there is one chip, a cluster."""
        units = [name for name, level in hardware.levels.items() if level.is_compute]
        unit = max(units, key=lambda name: hardware.unit(name).is_vector)
        above = []
        level = hardware.levels[unit]
        while level.parent is not None:
            above.append(level.parent)
            level = hardware.levels[level.parent]
        by_cluster = hardware.chips == 1 and len(above) > 1
        return Ranks(above[-2] if by_cluster else above[-1], unit, above[0])


class Buffer(NamedTuple):
    """Global memory, by the pointer argument that leads to it."""

    pointer: str
    rank: int


class Area(NamedTuple):
    """Where a tile lies: a range of bytes in a named memory, or room of its own."""

    name: str
    first: int = 0
    last: int = 0

    def overlaps(self, other: Area) -> bool:
        return self.name == other.name and self.first <= other.last and other.first <= self.last


class Cell(NamedTuple):
    """One element of a signal. With no pointer, it holds a value found at run time."""

    buffer: Buffer
    offset: int


class Condition(NamedTuple):
    """Holds if `cell <comparison> value` for all the cells."""

    cells: tuple[Cell, ...]
    comparison: Comparison
    value: int


class Chunks(NamedTuple):
    """How a buffer is cut into pieces that fit a staging tile.

    The pieces come in three nested loops: `outer`, the row blocks, and the column blocks.
    """

    outer: int
    # Each is (how many blocks, their extent), and then the short last block if there is one.
    rows: tuple[tuple[int, int], ...]
    columns: tuple[tuple[int, int], ...]
    element_bits: int
    # What its tiles take of the staging buffer.
    tile_bits: int
    # Whether a second tile lets the next load overlap.
    overlapped: bool
    tiles: tuple[Area, ...]


class Copy(NamedTuple):
    """For each leg in turn, and each chunk: a load from its source, and a store to each target."""

    name: str
    legs: tuple[tuple[Buffer, tuple[Buffer, ...]], ...]
    chunks: Chunks
    collective: bool = False


class Reduce(NamedTuple):
    """For each chunk: loads from every source, combined by the vector unit, and one store."""

    sources: tuple[Buffer, ...]
    target: Buffer
    # The vector unit's operation.
    combine: str
    chunks: Chunks


class LoadStore(NamedTuple):
    """One load into the core, or one store from it."""

    name: str
    buffer: Buffer
    bits: int
    stored: bool
    pipe: Pipe = "scalar"
    tiles: tuple[Area, ...] = ()
    # Whether a tile's load reads what an earlier store writes.
    follows_stores: bool = False


class VectorOperation(NamedTuple):
    """An operation of the vector unit on tiles."""

    name: str
    type: str
    elements: int
    read_bits: int
    written_bits: int
    reads: tuple[Area, ...] = ()
    writes: tuple[Area, ...] = ()


class Flag(NamedTuple):
    """An event between pipes: raised by the pipe `source`, or waited for by the pipe `target`."""

    source: Pipe
    target: Pipe
    event: int
    # The wait and its place, for the deadlock report. Empty where the flag is raised.
    waits: str = ""


class Barrier(NamedTuple):
    """Waits until all pipes are empty."""


class Assign(NamedTuple):
    """Sets an element of a signal to `value`, or adds `value` to it."""

    cell: Cell
    value: int
    add: bool = False
    pipe: Pipe = "scalar"


class Await(NamedTuple):
    """Blocks the rank until the condition holds."""

    condition: Condition
    # For the deadlock report.
    what: str


class If(NamedTuple):
    """A branch on signals, which is decided at run time."""

    condition: Condition
    then: Actions
    otherwise: Actions = ()


class Repeat(NamedTuple):
    """A loop of at most `times` passes."""

    times: int
    body: Actions
    # Ends it early; looked at after each pass.
    until: Condition | None = None


Action = Copy | Reduce | LoadStore | VectorOperation | Flag | Barrier | Assign | Await | If | Repeat
Actions = tuple[Action, ...]


@dataclass(frozen=True)
class Kernel:
    """A compiled kernel, as the actions that each of its ranks performs."""

    kind: ClassVar[str] = "kernel"

    function: str
    # What each rank does.
    ranks: tuple[Actions, ...]
    # For each rank, the most that its tiles hold at once. 0 where only `Chunks` use tiles.
    tile_bits: tuple[int, ...]
    warnings: tuple[str, ...] = ()
    # The buffers that their cluster's memory has no room for, which lie in the root memory.
    spilled: frozenset[Buffer] = frozenset()
