"""The instructions of a thread: its actors' work and hooks, inside their loops."""

from itertools import groupby

from comet_sim.lowering.mapping.model import Actor, Hooks, LoweringContext
from comet_sim.plan.tiling import Runs
from comet_sim.program import instructions
from comet_sim.program.instructions import (
    Body,
    Bound,
    Flush,
    Give,
    Instruction,
    Take,
    Transfer,
)

# The order in which an actor takes its signals. Time spent waiting for several things at once is
# therefore charged to the earliest of these reasons.
_BLAME = {"idle": 0, "collective": 1, "data": 2, "space": 3}


def nest(context: LoweringContext, actors: list[Actor], outer: Runs = ()) -> Body:
    """The instructions of a thread's actors inside the loops of `outer`."""
    body: list[Instruction] = []
    depth = len(outer)
    for loops, group in groupby(actors, key=lambda actor: actor.stmt.loops[depth : depth + 1]):
        if loops:
            inside = list(group)
            hooks = [actor.hooks[depth] for actor in inside if depth in actor.hooks]
            work = tuple(
                _looped(context, (*outer, run), nest(context, inside, (*outer, run)))
                for run in context.tiling.runs(loops[0], outer, inside[0].position)
            )
            body += _around(hooks, work, _landed(hooks))
            continue
        for actor in group:
            hooks = [actor.hooks[depth]] if depth in actor.hooks else []
            body += _around(hooks, _work(context, actor, hooks, outer), ())
    return tuple(body)


def in_loops(
    context: LoweringContext, actor: Actor, depth: int, body: Body, outer: Runs = ()
) -> Body:
    """`body`, once in each iteration of the first `depth` loops of an actor."""
    if len(outer) == depth:
        return body
    return tuple(
        _looped(context, (*outer, run), in_loops(context, actor, depth, body, (*outer, run)))
        for run in context.tiling.runs(actor.stmt.loops[len(outer)], outer, actor.position)
    )


def _looped(context: LoweringContext, runs: Runs, body: Body) -> instructions.Loop:
    """The program's loop around `body` for the last of `runs`."""
    bound = None
    if runs[-1].loop.bound:
        offset, terms, divisor = runs[-1].loop.bound
        bound = Bound(offset, tuple((context.loop_ids[o], stride) for o, stride in terms), divisor)
    return instructions.Loop(context.loop_id(runs), runs[-1].trips, body, bound)


def _around(hooks: list[Hooks], work: Body, last: Body) -> list[Instruction]:
    """`work`, with the hooks' waits and claims before it, and their frees and signals after."""
    takes = [Take(tuple(signals), *why) for hook in hooks for why, signals in hook.takes.items()]
    takes.sort(key=lambda take: _BLAME[take.reason])
    body: list[Instruction] = [*takes, *(claim for hook in hooks for claim in hook.claims), *work]
    body += [free for hook in hooks for free in hook.frees]
    if gives := tuple(signal for hook in hooks for signal in hook.gives):
        body.append(Give(gives))
    return [*body, *last]


def _landed(hooks: list[Hooks]) -> Body:
    """Instructions that wait for the thread's transfers and then give the arrival signals.

    They are used where no single transfer can carry those signals: after a loop of transfers, and
    in an iteration that skips its transfer.
    """
    signals = tuple(signal for hook in hooks for _, signal in hook.arrivals)
    return (Flush(), Give(signals)) if signals else ()


def _work(context: LoweringContext, actor: Actor, hooks: list[Hooks], runs: Runs) -> Body:
    """An actor's work, inside branches that skip the iterations in which it does not run."""
    stmt, work, instead = actor.stmt, actor.work(runs), _landed(hooks)
    if not work:
        return instead
    if stmt.entry >= 0 and isinstance(transfer := work[-1], Transfer):
        arrived: dict[int, list[int]] = {memory: [] for memory in transfer.targets}
        for memory, signal in (arrival for hook in hooks for arrival in hook.arrivals):
            arrived.get(memory, arrived[transfer.targets[0]]).append(signal)
        work = (*work[:-1], transfer._replace(arrived=tuple(map(tuple, arrived.values()))))
    if actor.warm:
        work = context.at_edge(runs, actor.warm, instead, work)
    if stmt.first:
        work = context.at_edge(runs, stmt.first, work, instead)
    if stmt.last:
        work = context.at_edge(runs, stmt.last, work, instead, last=True)
    return work
