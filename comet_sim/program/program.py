"""A whole program, and the draft in which lowerings assemble one."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from comet_sim.program.data import Store
from comet_sim.program.instructions import Body, Branch, Instruction, Loop


class Thread(NamedTuple):
    """Instructions that run in order: a core's work, or one DMA queue."""

    name: str
    body: Body
    # The run ends without waiting for a background thread.
    background: bool = False


class Pick(NamedTuple):
    """The algorithm that a collective runs."""

    name: str
    algorithm: str
    node: int = -1
    group: str = ""


class LoopNest(NamedTuple):
    """How a mapping cuts up one operation, for the summary."""

    group: str
    operation: str
    # Outermost first: the level that a tile spreads over, or "" for loops in time; and its factors.
    tiles: tuple[tuple[str, tuple[tuple[str, int], ...]], ...]
    # Of the tile that one unit takes at a time.
    extents: tuple[tuple[str, int], ...]


class SingleBuffer(NamedTuple):
    """Tensors of a workload that have one slot in a level, for lack of room."""

    group: str
    level: str
    tensors: tuple[str, ...]
    # The report gives this only if the run shows that it costs time.
    warning: str


@dataclass(frozen=True)
class Program:
    threads: tuple[Thread, ...]
    # The value of each signal at the start.
    signals: tuple[int, ...]
    # The name of each loop id.
    loops: tuple[str, ...]
    stores: tuple[Store, ...]
    # By (group, operation): the share of the products done that are neither padding nor masked.
    useful: Mapping[tuple[str, str], Fraction]
    picks: tuple[Pick, ...]
    warnings: tuple[str, ...]
    nests: tuple[LoopNest, ...] = ()
    single_buffers: tuple[SingleBuffer, ...] = ()
    # As in `Draft`.
    resumed: Mapping[int, tuple[int, int]] = field(default_factory=dict)
    stages: Mapping[tuple[str, int], int] = field(default_factory=dict)


@dataclass
class Draft:
    """A program in the making. Lowerings that share one draft contend in one run."""

    threads: list[Thread] = field(default_factory=list)
    signals: list[int] = field(default_factory=list)
    loops: list[str] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)
    useful: dict[tuple[str, str], Fraction] = field(default_factory=dict)
    picks: list[Pick] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    nests: list[LoopNest] = field(default_factory=list)
    single_buffers: list[SingleBuffer] = field(default_factory=list)
    # Whether real values will go through the program. If not, a ring's steps may be one loop that
    # moves the same bytes without saying which.
    with_values: bool = False
    # For a loop that runs only some iterations of another: the other's id, and the first of them.
    # A `Store` names the other. Only a run on values needs this.
    resumed: dict[int, tuple[int, int]] = field(default_factory=dict)
    # By (group, mapping node): the number of its stage, in a mapping whose stages run in turn.
    stages: dict[tuple[str, int], int] = field(default_factory=dict)

    def signal(self, initial: int = 0) -> int:
        self.signals.append(initial)
        return len(self.signals) - 1

    def loop(self, name: str) -> int:
        self.loops.append(name)
        return len(self.loops) - 1

    def store(self, store: Store) -> int:
        self.stores.append(store)
        return len(self.stores) - 1

    def finish(self) -> Program:
        return Program(
            tuple(self.threads),
            tuple(self.signals),
            tuple(self.loops),
            tuple(self.stores),
            dict(self.useful),
            tuple(dict.fromkeys(self.picks)),
            tuple(dict.fromkeys(self.warnings)),
            tuple(self.nests),
            tuple(self.single_buffers),
            resumed=dict(self.resumed),
            stages=dict(self.stages),
        )


def flatten(body: Iterable[Instruction]) -> Iterator[Instruction]:
    """Every instruction of a body once, with those inside its loops and branches."""
    for instruction in body:
        yield instruction
        if isinstance(instruction, Loop):
            yield from flatten(instruction.body)
        elif isinstance(instruction, Branch):
            yield from flatten(instruction.then + instruction.otherwise)
