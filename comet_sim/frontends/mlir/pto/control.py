"""The interpreter: blocks, branches, loops and calls."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import groupby

from comet_sim.frontends.mlir.pto import local, ordering, scalars, signals, staged
from comet_sim.frontends.mlir.pto.rank import MAX_STEPS, Handler, Rank, options_of
from comet_sim.frontends.mlir.pto.scalars import FLOAT, operands
from comet_sim.frontends.mlir.pto.values import (
    FALSE,
    TRUE,
    Integer,
    Known,
    Undecided,
    Unknown,
    Value,
)
from comet_sim.frontends.mlir.statements import INDEX_BITS, MlirRegion, MlirStatement, walk
from comet_sim.spec.kernel import Actions, Await, Repeat

MAX_DEPTH = 64
# Limits on a loop that ends by a `ttest`: its iterations, and the distinct values that one
# loop-carried variable may take.
MAX_POLLS = 100_000
MAX_CARRIED_VALUES = 64
REMOTE_OFFSET = "CommRemoteOffset"

_ENDS = ("scf.yield", "scf.condition", "func.return")
_SECTIONS = re.compile(r"pto\.section\.\w+|pto\.vecscope|scf\.execute_region")
# For each control operation, how many leading operands need a definite value. The others may stay
# `Undecided`, since they are only passed on.
_DECISIVE = {"scf.for": 3, "scf.if": 1, "scf.while": 0, "arith.select": 1}


def run(
    rank: Rank, region: MlirRegion, arguments: Sequence[Value], by: MlirStatement
) -> Sequence[Value]:
    """Interprets a region of the operation `by`, and gives what it yields."""
    if len(arguments) != len(region.arguments):
        raise by.error(f"gives {len(arguments)} values to a body of {len(region.arguments)}")
    rank.depth += 1
    if rank.depth > MAX_DEPTH:
        raise by.error(f"is nested in more than {MAX_DEPTH} loops, branches and calls")
    rank.spend(1, by)
    rank.values.update(zip((name for name, _ in region.arguments), arguments, strict=True))
    yielded: Sequence[Value] = ()
    for statement in region.statements:
        if statement.name in _ENDS:
            yielded = [rank.value(statement, name) for name in statement.operands]
            break
        results = _decided(rank, statement)
        if len(results) < len(statement.results):
            raise statement.error(f"gives {len(results)} results, not {len(statement.results)}")
        rank.values.update(zip(statement.results, results, strict=False))
    rank.depth -= 1
    return yielded


def _decided(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    """Interprets an operation once for each value that its `Undecided` operands may have."""
    for name in statement.operands[: _DECISIVE.get(statement.name)]:
        if isinstance(choice := rank.values.get(name), Undecided):
            results = rank.each_way(choice, partial(_supposing, rank, statement, name))
            rank.values[name] = choice
            return results
    rank.spend(1, statement)
    return _HANDLERS.get(statement.name, _other)(rank, statement)


def _supposing(rank: Rank, statement: MlirStatement, name: str, option: Known) -> Sequence[Value]:
    """Interprets an operation on the assumption that the operand `name` has the value `option`."""
    rank.values[name] = option
    return _decided(rank, statement)


def _other(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    """Interprets an operation that has no entry in `_HANDLERS`."""
    if orders := ordering.handler(statement.name):
        return orders(rank, statement)
    if _SECTIONS.fullmatch(statement.name):
        return run(rank, _regions(statement, 1)[0], (), statement)
    if re.fullmatch(r"math\.\w+|arith\.\w*(f|fp\w*)", statement.name):
        return [FLOAT] * len(statement.results)
    if not rank.launch.skip_unknown:
        raise statement.error("is not understood", "Give --skip-unknown to leave it out.")
    rank.launch.warn(statement, "is not understood; skipped, at no cost")
    return [Unknown(f"{statement.name}, which was skipped")] * len(statement.results)


def _regions(statement: MlirStatement, least: int) -> tuple[MlirRegion, ...]:
    if len(statement.regions) < least:
        raise statement.error("lacks its body")
    return statement.regions


def _if(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    taken = 0 if rank.integer(statement, operands(statement, 1)[0]) else 1
    for region in _regions(statement, 1)[taken : taken + 1]:
        return run(rank, region, (), statement)
    return ()


def _for(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    start, stop, step = (rank.integer(statement, name) for name in operands(statement, 3)[:3])
    if step < 1:
        cause = f"has a step of {step}, so it would never end"
        raise statement.error(f"{cause}, and pass the limit of {MAX_STEPS:,} operations")
    body = _regions(statement, 1)[0]
    bits = rank.get(statement, statement.operands[0], Integer).bits
    carried: Sequence[Value] = [rank.value(statement, name) for name in statement.operands[3:]]
    times = max(0, -((start - stop) // step))
    rank.spend(times, statement)
    rank.steps -= times
    used = {name for inner in walk(body.statements) for name in inner.operands}
    alike = times > 0 and not carried and not any(name in used for name, _ in body.arguments)
    passes: list[Actions] = []
    for index in range(start, stop, step):
        arguments, before = [Integer(index, bits), *carried], rank.steps
        actions, carried = rank.recorded(partial(run, rank, body, arguments, statement))
        passes.append(tuple(actions))
        # A pass may differ from the one before it by loading what that one stored.
        settled = passes[-2:-1] == passes[-1:] or (len(passes) == 1 and not rank.stores)
        if alike and settled:
            rank.spend((rank.steps - before) * (times - len(passes)), statement)
            break
    # Passes that do the same stay a loop, which the simulator can skip through.
    runs = [(actions_, len(list(same))) for actions_, same in groupby(passes)]
    for number, (actions_, interpreted) in enumerate(runs, 1):
        count = interpreted + (times - len(passes) if number == len(runs) else 0)
        rank.actions += [Repeat(count, actions_)] if count > 1 and actions_ else actions_
    return carried


def _while(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    head, body, *_ = _regions(statement, 2)
    carried: Sequence[Value] = [rank.value(statement, name) for name in statement.operands]
    while True:
        actions, (goes_on, *passed) = rank.recorded(partial(_head, rank, head, carried, statement))
        if isinstance(goes_on, Undecided):
            return _polling(rank, statement, carried)
        rank.actions += actions
        if not _truth(statement, goes_on):
            return passed
        before, carried = carried, run(rank, body, passed, statement)
        if carried == before:
            rank.spend(MAX_STEPS, statement)


def _head(
    rank: Rank, head: MlirRegion, carried: Sequence[Value], by: MlirStatement
) -> Sequence[Value]:
    yielded = run(rank, head, carried, by)
    if not yielded:
        raise by.error("lacks its scf.condition")
    return yielded


def _truth(statement: MlirStatement, value: Value) -> bool:
    if isinstance(value, Unknown):
        raise statement.error(f"has a condition that depends on {value.what}", value.remedy)
    return value != FALSE


def _polling(rank: Rank, statement: MlirStatement, first: Sequence[Value]) -> Sequence[Value]:
    """Interprets a `while` loop whose condition depends on a signal.

    The number of iterations is known only at run time, so the loop becomes a `Repeat` with an exit
    test, and its loop-carried values are kept in cells. The body is interpreted again until the set
    of values that they may take stops growing.
    """
    head, body, *_ = statement.regions
    state = [Undecided(rank.cell(), options_of([value])) for value in first]
    ended, outputs = rank.cell(), [rank.cell() for _ in statement.results]
    final: list[list[Value]] = [[] for _ in outputs]

    def turn(passed: Sequence[Value], goes_on: Known) -> Sequence[Value]:
        if _truth(statement, goes_on):
            return run(rank, body, passed, statement)
        for cell, seen, value in zip(outputs, final, passed, strict=False):
            rank.actions += rank.assignment(cell, value)
            seen.append(value)
        rank.actions += rank.assignment(ended, TRUE)
        return state

    def one_pass() -> list[Undecided]:
        goes_on, *passed = _head(rank, head, state, statement)
        choice = rank.held(goes_on)
        # Copied first, since the next values may be the present ones in another order.
        following = [rank.held(value) for value in rank.each_way(choice, partial(turn, passed))]
        for slot, value in zip(state, following, strict=False):
            rank.actions += rank.assignment(slot.cell, value)
        return [
            Undecided(a.cell, options_of([a, b])) for a, b in zip(state, following, strict=False)
        ]

    actions, wider = rank.recorded(one_pass)
    while wider != state:
        if any(len(slot.options) > MAX_CARRIED_VALUES for slot in wider):
            cause = f"ends by a test, and carries more than {MAX_CARRIED_VALUES} different values"
            raise statement.error(cause, "Count its passes with an scf.for instead.")
        state = wider
        actions, wider = rank.recorded(one_pass)
    for cell, value in zip((ended, *(slot.cell for slot in state)), (FALSE, *first), strict=True):
        rank.actions += rank.assignment(cell, value)
    over = rank.holds(ended, TRUE)
    what = f"the end of the loop at {statement.place}, past its limit of {MAX_POLLS:,} passes"
    rank.actions += [Repeat(MAX_POLLS, tuple(actions), over), Await(over, what)]
    return [Undecided(cell, options_of(seen)) for cell, seen in zip(outputs, final, strict=True)]


def _call(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    name, launch = statement.symbol("callee"), rank.launch
    if name.startswith(REMOTE_OFFSET):
        peer = rank.integer(statement, operands(statement, 2)[1])
        if not 0 <= peer < launch.ranks:
            cause = f"on rank {rank.number} asks for peer {peer}, of {launch.ranks} ranks"
            raise statement.error(cause, "Give the number of ranks with --chips.")
        return [Integer(0, INDEX_BITS, peer)]
    if name not in launch.module.functions:
        return _other(rank, statement)
    arguments = [rank.value(statement, operand) for operand in statement.operands]
    caller, rank.values = rank.values, {}
    results = run(rank, launch.module.functions[name].body, arguments, statement)
    rank.values = caller
    return results


_HANDLERS: dict[str, Handler] = {
    **scalars.HANDLERS,
    **local.HANDLERS,
    **staged.HANDLERS,
    **signals.HANDLERS,
    "scf.if": _if,
    "scf.for": _for,
    "scf.while": _while,
    "func.call": _call,
}
