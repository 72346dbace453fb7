"""The instructions of a thread: its actors' work and hooks, inside their loops."""

from itertools import groupby

from comet_sim.lowering.mapping.model import Actor, Hooks, LoweringContext
from comet_sim.plan.model import TemporalLoop
from comet_sim.program import instructions
from comet_sim.program.instructions import (
    Body,
    Bound,
    Branch,
    Flush,
    Give,
    Instruction,
    Take,
    Transfer,
)

# The order in which an actor takes its signals. Time spent waiting for several things at once is
# therefore charged to the earliest of these reasons.
_BLAME = {"idle": 0, "collective": 1, "data": 2, "space": 3}


def nest(context: LoweringContext, actors: list[Actor], depth: int = 0) -> Body:
    """The instructions of a thread's actors from loop depth `depth` inward."""
    body: list[Instruction] = []
    for loops, run in groupby(actors, key=lambda actor: actor.stmt.loops[depth : depth + 1]):
        if loops:
            inside = list(run)
            hooks = [actor.hooks[depth] for actor in inside if depth in actor.hooks]
            loop = looped(context, loops[0], nest(context, inside, depth + 1))
            body += _around(hooks, (loop,), _landed(hooks))
            continue
        for actor in run:
            hooks = [actor.hooks[depth]] if depth in actor.hooks else []
            body += _around(hooks, _work(context, actor, hooks), ())
    return tuple(body)


def looped(context: LoweringContext, loop: TemporalLoop, body: Body) -> instructions.Loop:
    """The program's loop around `body` for a loop of the plan."""
    bound = None
    if loop.bound:
        offset, terms, divisor = loop.bound
        bound = Bound(offset, tuple((context.loop_ids[o], stride) for o, stride in terms), divisor)
    return instructions.Loop(context.loop_ids[loop], loop.count, body, bound)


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


def _work(context: LoweringContext, actor: Actor, hooks: list[Hooks]) -> Body:
    """An actor's work, inside branches that skip the iterations in which it does not run."""
    stmt, work = actor.stmt, actor.work
    if isinstance(work, Transfer):
        arrived: dict[int, list[int]] = {memory: [] for memory in work.targets}
        for memory, signal in (arrival for hook in hooks for arrival in hook.arrivals):
            arrived.get(memory, arrived[work.targets[0]]).append(signal)
        work = (*actor.joining, work._replace(arrived=tuple(map(tuple, arrived.values()))))
    if not (actor.warm or stmt.first or stmt.last):
        return work
    instead = _landed(hooks)
    if actor.warm:
        work = (Branch(context.edge(actor.warm), instead, work),)
    if stmt.first:
        work = (Branch(context.edge(stmt.first), work, instead),)
    if stmt.last:
        work = (Branch(context.edge(stmt.last, last=True), work, instead),)
    return work
