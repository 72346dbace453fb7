"""What the steps of lowering a mapping hand to one another."""

from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from comet_sim.lowering.mapping.classes import Classes
from comet_sim.machine.model import Machine
from comet_sim.plan.model import Position, Statement, TemporalLoop, TileBuffer
from comet_sim.plan.tiling import Runs, Tiling
from comet_sim.program.instructions import Body, Branch, Edge, Occupy, Reason
from comet_sim.program.program import Draft
from comet_sim.program.timings import Timings


class LoweringContext(NamedTuple):
    """What lowering one workload needs, with the program's ids of its loops and buffers."""

    draft: Draft
    machine: Machine
    group: str
    timings: Timings
    loop_ids: dict[TemporalLoop, int]
    store_ids: dict[TileBuffer, int]
    # The share of each transfer that the root's cache serves.
    cached: dict[Statement, float]
    # The classes of instances in the stage of each statement.
    classes: dict[Statement, Classes]
    tiling: Tiling
    # The ids of the loops that go through only some iterations of a loop of the plan.
    run_ids: dict[Hashable, int]
    # The root's children that the workload has; all of them if empty.
    clusters: tuple[int, ...] = ()
    # As in `Workload`.
    chip_copies: int = 1

    def loop_id(self, runs: Runs) -> int:
        """The id of the program's loop for the last of `runs`, inside the others.

        Instances with other trip counts get another id, so that each loop has a period of its own.
        """
        run = runs[-1]
        if self.tiling.even:
            return self.loop_ids[run.loop]
        if runs not in self.run_ids:
            self.run_ids[runs] = self.draft.loop(run.loop.name)
            if self.draft.with_values:
                self.draft.resumed[self.run_ids[runs]] = (self.loop_ids[run.loop], run.start)
        return self.run_ids[runs]

    def by_size(
        self, stmt: Statement, positions: Sequence[Position]
    ) -> tuple[list[Position], list[int]]:
        """One of a class's members for each size of tile, and each member's index among those."""
        if self.tiling.even:
            return [positions[0]], []
        kinds = [self.tiling.kind(stmt, at) for at in positions]
        distinct = list(dict.fromkeys(kinds))
        return [positions[kinds.index(kind)] for kind in distinct], list(map(distinct.index, kinds))

    def at_edge(
        self,
        runs: Runs,
        loops: Collection[TemporalLoop],
        then: Body,
        otherwise: Body,
        *,
        last: bool = False,
    ) -> Body:
        """`then` in the first iteration of all `loops` at once, or the last; else `otherwise`."""
        tested = []
        for depth, run in enumerate(runs, 1):
            if run.loop in loops and not (run.last if last else run.first):
                return otherwise
            if run.loop in loops and run.trips > 1:
                tested.append(self.loop_id(runs[:depth]))
        return (Branch(Edge(tuple(tested), last), then, otherwise),) if tested else then


@dataclass(eq=False)
class Hooks:
    """What an actor does before and after its work, once in each iteration at one loop depth."""

    takes: dict[tuple[Reason, str], list[int]] = field(default_factory=dict)
    claims: list[Occupy] = field(default_factory=list)
    frees: list[Occupy] = field(default_factory=list)
    gives: list[int] = field(default_factory=list)
    # Pairs of (memory, signal). The signal is given when the actor's transfer arrives there.
    arrivals: list[tuple[int, int]] = field(default_factory=list)


@dataclass(eq=False)
class Actor:
    """A statement on one class of instances."""

    stmt: Statement
    # Actors with the same key run in one thread: the lane, the stage, then the first instance.
    thread: tuple[int, ...]
    name: str
    # Each buffer that its members on the first chip touch, with the memory that holds it.
    uses: tuple[tuple[TileBuffer, int], ...]
    # The instance that stands for the class.
    position: Position
    # What it does in one iteration, given the runs of its loops. A transfer's own instruction comes
    # last. It is empty where the tile is.
    work: Callable[[Runs], Body]
    # Of a computation or a collective: where those members are, as deep as `plan.lanes.reach`.
    places: Sequence[Position] = ()
    # Of a transfer: for each member, its slots in a deal and the origin of its tile.
    bases: Sequence[tuple[int, ...]] = ()
    # A readback's reduction loops. In the first iteration of all of them at once there is no
    # partial sum yet, so it is skipped.
    warm: tuple[TemporalLoop, ...] = ()
    hooks: dict[int, Hooks] = field(default_factory=dict)

    def at(self, depth: int) -> Hooks:
        if depth not in self.hooks:
            self.hooks[depth] = Hooks()
        return self.hooks[depth]


def loop_steps(
    context: LoweringContext, stmt: Statement, runs: Runs
) -> tuple[tuple[int, int, int], ...]:
    """For each loop that moves a statement's tile: (loop id, axis, stride in elements)."""
    strides, dims = stmt.layout.strides, stmt.dims
    return tuple(
        (context.loop_id(runs[:depth]), dims.index(run.loop.dim), strides[run.loop])
        for depth, run in enumerate(runs, 1)
        if strides.get(run.loop) and run.loop.dim in dims
    )
