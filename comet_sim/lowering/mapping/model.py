"""What the steps of lowering a mapping hand to one another."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from comet_sim.machine.model import Machine
from comet_sim.plan.model import Statement, TemporalLoop, TileBuffer
from comet_sim.program.instructions import Body, Edge, Occupy, Reason, Transfer
from comet_sim.program.program import Draft
from comet_sim.program.timings import Timings


class LoweringContext(NamedTuple):
    """One workload on its way into a draft."""

    draft: Draft
    machine: Machine
    group: str
    timings: Timings
    loop_ids: dict[TemporalLoop, int]
    store_ids: dict[TileBuffer, int]

    def edge(self, loops: Iterable[TemporalLoop], *, last: bool = False) -> Edge:
        return Edge(tuple(self.loop_ids[loop] for loop in loops), last)


@dataclass(eq=False)
class Hooks:
    """What an actor does before and after its work, once in each iteration at one loop depth."""

    takes: dict[tuple[Reason, str], list[int]] = field(default_factory=dict)
    claims: list[Occupy] = field(default_factory=list)
    frees: list[Occupy] = field(default_factory=list)
    gives: list[int] = field(default_factory=list)
    # (memory, signal): given only when the actor's transfer has arrived.
    arrivals: list[tuple[int, int]] = field(default_factory=list)


@dataclass(eq=False)
class Actor:
    """A statement on one instance."""

    stmt: Statement
    # Actors with the same key run in one thread: the lane, then the instance.
    thread: tuple[int, ...]
    name: str
    # The memory of each buffer that it touches.
    uses: tuple[tuple[TileBuffer, int], ...]
    work: Body | Transfer
    # Of a transfer: where its tile starts.
    base: tuple[int, ...] = ()
    # Of a readback: it does nothing in the first iteration of all these at once.
    warm: tuple[TemporalLoop, ...] = ()
    # Of a drain: what comes first, if the parent has another part of the same sum.
    joining: Body = ()
    hooks: dict[int, Hooks] = field(default_factory=dict)

    def at(self, depth: int) -> Hooks:
        if depth not in self.hooks:
            self.hooks[depth] = Hooks()
        return self.hooks[depth]


def loop_steps(
    context: LoweringContext, stmt: Statement, dims: tuple[str, ...]
) -> tuple[tuple[int, int, int], ...]:
    """How a region over `dims` moves with the statement's loops."""
    strides = stmt.layout.strides
    return tuple(
        (context.loop_ids[loop], dims.index(loop.dim), strides[loop])
        for loop in stmt.loops
        if loop in strides and loop.dim in dims
    )
