"""The chunks of a kernel's transfer, kept as loops, and moved with one staging tile or two."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from comet_sim.program.instructions import Body, Loop
from comet_sim.program.program import Draft
from comet_sim.spec.kernel import Chunks


class Stages(NamedTuple):
    """The three stages of one chunk, as instructions."""

    # Starts its load.
    fetch: Body
    # Waits until the load has arrived.
    arrive: Body
    # Stores or combines it, to the end.
    use: Body


class Run(NamedTuple):
    """A sequence of `parts` that is repeated `times` times."""

    times: int
    parts: tuple[Run | Stages, ...]


def chunk_by_chunk(chunks: Chunks, part: Callable[[int], Run | Stages]) -> Run:
    """`part(elements)` for each chunk of a buffer."""

    def block(rows: int) -> tuple[Run, ...]:
        return tuple(Run(times, (part(rows * columns),)) for times, columns in chunks.columns)

    return Run(chunks.outer, tuple(Run(times, block(rows)) for times, rows in chunks.rows))


def in_turn(draft: Draft, run: Run | Stages) -> Body:
    """The instructions with one staging tile: each chunk is used before the next is loaded."""
    if isinstance(run, Stages):
        return run.fetch + run.arrive + run.use
    return repeated(draft, run.times, tuple(i for part in run.parts for i in in_turn(draft, part)))


def overlapped(draft: Draft, run: Run) -> Body:
    """The instructions with two staging tiles: a chunk is used while the next is loaded.

    Both end before the next such pair starts.
    """
    first = _end(run, 0)
    return first.fetch + first.arrive + _handovers(draft, run) + _end(run, -1).use


def repeated(draft: Draft, times: int, body: Body) -> Body:
    return (Loop(draft.loop("chunks"), times, body),) if times > 1 and body else body * times


def _handovers(draft: Draft, run: Run | Stages) -> Body:
    """The instructions from the arrival of the first chunk to that of the last."""
    if isinstance(run, Stages):
        return ()

    def one_pass() -> Body:
        body = _handovers(draft, run.parts[0])
        for before, after in pairwise(run.parts):
            body += _handover(before, after) + _handovers(draft, after)
        return body

    again = one_pass() + _handover(run, run) if run.times > 1 else ()
    return repeated(draft, run.times - 1, again) + one_pass()


def _handover(before: Run | Stages, after: Run | Stages) -> Body:
    following = _end(after, 0)
    return following.fetch + _end(before, -1).use + following.arrive


def _end(run: Run | Stages, side: int) -> Stages:
    """The first chunk of a run if `side` is 0, and the last if it is -1."""
    while isinstance(run, Run):
        run = run.parts[side]
    return run
