"""What the steps of lowering a mapping hand to one another."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from comet_sim.lowering.mapping.classes import Classes
from comet_sim.machine.model import Machine
from comet_sim.plan.model import Position, Statement, TemporalLoop, TileBuffer
from comet_sim.program.instructions import Body, Edge, Occupy, Reason, Transfer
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
    # The root's children that the workload has; all of them if empty.
    clusters: tuple[int, ...] = ()

    def edge(self, loops: Iterable[TemporalLoop], *, last: bool = False) -> Edge:
        return Edge(tuple(self.loop_ids[loop] for loop in loops), last)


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
    work: Body | Transfer
    # Of a computation or a collective: where those members are, as deep as `plan.lanes.reach`.
    places: Sequence[Position] = ()
    # Of a transfer: the origin of each member's tile in its tensor.
    bases: Sequence[tuple[int, ...]] = ()
    # A readback's reduction loops. In the first iteration of all of them at once there is no
    # partial sum yet, so it is skipped.
    warm: tuple[TemporalLoop, ...] = ()
    # The instructions before a drain that combine its tile with the parent's part of the same sum.
    joining: Body = ()
    hooks: dict[int, Hooks] = field(default_factory=dict)

    def at(self, depth: int) -> Hooks:
        if depth not in self.hooks:
            self.hooks[depth] = Hooks()
        return self.hooks[depth]


def loop_steps(
    context: LoweringContext, stmt: Statement, dims: tuple[str, ...]
) -> tuple[tuple[int, int, int], ...]:
    """For each loop that moves a region over `dims`: (loop id, axis, stride in elements)."""
    strides = stmt.layout.strides
    return tuple(
        (context.loop_ids[loop], dims.index(loop.dim), strides[loop])
        for loop in stmt.loops
        if loop in strides and loop.dim in dims
    )
