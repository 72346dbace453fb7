"""tnotify, twait and ttest."""

from collections.abc import Sequence
from itertools import product
from typing import get_args

from comet_sim.frontends.mlir.pto.rank import Handler, Rank
from comet_sim.frontends.mlir.pto.scalars import operands
from comet_sim.frontends.mlir.pto.staged import buffer, enumerated
from comet_sim.frontends.mlir.pto.values import (
    FALSE,
    TRUE,
    Integer,
    Undecided,
    Unknown,
    Value,
    View,
)
from comet_sim.frontends.mlir.statements import MlirStatement
from comet_sim.spec.kernel import Assign, Await, Cell, Comparison, Condition, If, LoadStore

SIGNAL_BITS = 32
MAX_SIGNAL_ELEMENTS = 4096
_COMPARISONS: dict[str, Comparison] = {name: name for name in get_args(Comparison)}
_SIGNS = dict(zip(_COMPARISONS, ("==", "!=", ">", ">=", "<", "<="), strict=True))


def cells(statement: MlirStatement, view: View) -> tuple[Cell, ...]:
    first = view.pointer.offset
    if isinstance(first, Unknown):
        raise statement.error(f"has a signal whose place depends on {first.what}", first.remedy)
    if view.elements > MAX_SIGNAL_ELEMENTS:
        raise statement.error(f"has a signal past the limit of {MAX_SIGNAL_ELEMENTS} elements")
    steps = (
        [k * stride for k in range(n)] for n, stride in zip(view.shape, view.strides, strict=True)
    )
    return tuple(Cell(view.pointer.buffer, first + sum(at)) for at in product(*steps))


def _signal(rank: Rank, statement: MlirStatement) -> tuple[tuple[Cell, ...], int]:
    name, operand, *_ = operands(statement, 2)
    view, value = buffer(rank, statement, name), rank.get(statement, operand, Integer)
    if view.pointer.element not in ("i32", "si32") or value.bits != SIGNAL_BITS:
        found = f"{view.pointer.element} and i{value.bits}"
        raise statement.error(f"needs its signal and its value to be i32, but they are {found}")
    return cells(statement, view), value.number


def _condition(rank: Rank, statement: MlirStatement) -> Condition:
    watched, value = _signal(rank, statement)
    pointer, home = watched[0].buffer
    if home != rank.number:
        raise statement.error(
            f"can only poll a local signal, but rank {rank.number} polls {pointer} on rank {home}",
            f"Check --bind {pointer}, and that the kernel is meant for {rank.launch.ranks} ranks.",
        )
    rank.launch.watched |= dict.fromkeys(watched, statement)
    return Condition(watched, _COMPARISONS[enumerated(statement, "cmp", list(_SIGNS))], value)


def _notify(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    (first, *_), value = _signal(rank, statement)
    adds = enumerated(statement, "notifyOp", ("set", "atomic_add")) != "set"
    rank.actions += [
        LoadStore("tnotify", first.buffer, SIGNAL_BITS, True),
        Assign(first, value, adds),
    ]
    return ()


def _wait(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    watched, comparison, value = condition = _condition(rank, statement)
    first, last = watched[0], watched[-1]
    indices = f"{first.offset}..{last.offset}" if len(watched) > 1 else first.offset
    signal = f"{statement.operands[0]} ({first.buffer.pointer}[{indices}])"
    what = f"signal {signal} to be {_SIGNS[comparison]} {value} (twait, {statement.place})"
    rank.actions.append(Await(condition, what))
    return ()


def _test(rank: Rank, statement: MlirStatement) -> Sequence[Value]:
    condition, outcome = _condition(rank, statement), rank.cell()
    # Reading the signal takes time, so that a loop of tests lets the other ranks move.
    read = LoadStore("ttest", condition.cells[0].buffer, SIGNAL_BITS * len(condition.cells), False)
    then, otherwise = (tuple(rank.assignment(outcome, truth)) for truth in (TRUE, FALSE))
    rank.actions += [read, If(condition, then, otherwise)]
    return [Undecided(outcome, (TRUE, FALSE))]


HANDLERS: dict[str, Handler] = {
    f"{dialect}.{name}": handler
    for name, handler in (("tnotify", _notify), ("twait", _wait), ("ttest", _test))
    for dialect in ("pto", "pto.comm")
}
