"""Finds the first tensor that went wrong, and the likely cause."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from comet_sim.program.data import Move
from comet_sim.program.instructions import Label
from comet_sim.program.program import Program
from comet_sim.verify.arithmetic import Rule, visible_points
from comet_sim.verify.interpreter import effects
from comet_sim.verify.untiled import Subject
from comet_sim.verify.values import Array, Block

TOLERANCE = 1e-7

# A set of reads, each the name of an operation and that of its operand.
Reads = set[tuple[str, str]]


class Fault(NamedTuple):
    """A wrong element: as the operation `reader` read it or, without one, as the run left it."""

    tensor: str
    reader: str
    at: Mapping[str, int]
    # None where nothing was there.
    found: float | None
    expected: float


def typical(expected: Array) -> float:
    """The size against which elements near 0 are judged, since sums may cancel."""
    sizes = np.abs(expected[np.isfinite(expected) & (expected != 0)])
    return max(float(np.median(sizes)) if sizes.size else 0.0, 1e-5)


def errors(block: Block, expected: Array, scale: float) -> Array:
    """Relative errors: infinite where an element is missing, or is finite on one side only."""
    with np.errstate(all="ignore"):
        error = np.abs(block.values - expected) / (np.abs(expected) + scale)
    same = (block.values == expected) | (np.isnan(block.values) & np.isnan(expected))
    error = np.where(same, 0, np.where(np.isnan(error), np.inf, error))
    return np.where(block.filled, error, np.inf)


def fault_in(
    block: Block, expected: Array, wrong: Any, at: Mapping[str, Any], tensor: str, reader: str
) -> Fault:
    index = tuple(np.argwhere(wrong)[0])
    where = {dim: kept[i] for (dim, kept), i in zip(at.items(), index, strict=True)}
    found = float(block.values[index]) if block.filled[index] else None
    return Fault(tensor, reader, where, found, float(expected[index]))


class Witness:
    """Compares chosen reads with the untiled values, and keeps each tensor's first fault."""

    def __init__(self, subject: Subject, tensors: Mapping[str, Array], watched: Reads) -> None:
        self.subject = subject
        self.tensors = tensors
        self.scales = {name: typical(tensors[name]) for name in {name for _, name in watched}}
        self.watched = watched
        self.faults: dict[str, Fault] = {}

    def __call__(self, rule: Rule, tensor: str, sides: Mapping[str, slice], block: Block) -> None:
        operation = rule.operation
        if tensor in self.faults or (operation.name, tensor) not in self.watched:
            return
        dims = operation.tensors[tensor].dims
        at = {dim: self.subject.kept[dim][sides[dim]] for dim in dims}
        whole = self.subject.operand(rule, tensor, self.tensors[tensor])
        expected = np.asarray(whole[tuple(sides[dim] for dim in dims)])
        wrong = errors(block, expected, self.scales[tensor]) > TOLERANCE
        visible = visible_points(operation, self.subject.problem.sizes, at, dims)
        wrong = wrong if visible is None else wrong & visible
        if wrong.any():
            self.faults[tensor] = fault_in(block, expected, wrong, at, tensor, operation.name)

    def first(self, known: Fault) -> Fault:
        """The fault nearest the problem's inputs, among those seen here and `known`."""
        faults = {known.tensor: known} | self.faults
        made = (rule.operation.output for rule in self.subject.rules.values())
        return next(faults[name] for name in (*self.subject.inputs, *made) if name in faults)


def total_reads(subject: Subject) -> Reads:
    """The reads that must see the same values as in the untiled computation."""
    every = {(name, tensor) for name, rule in subject.rules.items() for tensor in rule.operands}
    return every - _stepwise_reads(subject)


def shift_reads(subject: Subject) -> Reads:
    """The reads that apply a row's maximum to that same row, as a softmax does.

    These are checked directly. A softmax cancels any shift common to a row, so a wrong maximum
    leaves the outputs correct on the test data, though it would overflow on larger values.
    """
    return {
        (reader, tensor)
        for reader, tensor in total_reads(subject)
        if (maker := subject.maker(tensor)) and maker.formula.combine == "max"
        if set(maker.operation.reduced_dims) <= set(subject.rules[reader].operation.dims)
    }


def _stepwise_reads(subject: Subject) -> Reads:
    """The reads in a recurrence that are meant to see a partial value, and not the final one."""
    operations = [rule.operation for rule in subject.rules.values()]
    over = {op.carry.over for op in operations if op.carry}
    feeding, stepwise = set(subject.initial), set(subject.initial)
    for op in reversed(operations):
        if op.output in feeding:
            feeding.update(op.inputs)
    for op in operations:
        if over.intersection(op.reduced_dims) or stepwise.intersection(op.inputs):
            stepwise.add(op.output)
    return {(op.name, name) for op in operations if op.output in feeding for name in stepwise}


def likely_cause(program: Program, workload: str, subject: Subject, fault: Fault) -> str:
    tensor, maker = fault.tensor, subject.maker(fault.tensor)
    if fault.found is None and fault.reader:
        return (
            f"No transfer or collective brings that part of {tensor} to where {fault.reader} runs. "
            "A gather, scatter or broadcast may be missing, or a reduction should be an allreduce."
        )
    if fault.found is None:
        return (
            f"No transfer takes that part of {tensor} to the root memory. List {tensor} in every "
            "spatial tile on the way up, and see that the instances which write it hold it."
        )
    joins = _joins(program, workload, tensor)
    collectives = [label for label in joins if label.role == "collective"]
    needed = maker.formula.combine if maker else ""
    for label in collectives:
        if not needed:
            return (
                f"{tensor} is no partial result, yet the collective at node {label.node} combines "
                "its tiles element by element. Reduce the row statistic instead."
            )
        if joins[label] != needed:
            return (
                f"The collective at node {label.node} combines the parts of {tensor} by "
                f"{joins[label]}, but its `reduction_op` should be {needed}."
            )
    if maker is None:
        return f"The input {tensor} is overwritten, or delivered to the wrong place."
    name = maker.operation.name
    times = fault.found / fault.expected if fault.expected else 0
    if 1.5 < times < 1e6 and abs(times - round(times)) < 1e-6:
        return f"{tensor} is counted {round(times)} times: a finished result is added up again."
    if maker.softmax:
        return f"{name} is a softmax, but one execution of its leaf sees only part of a row."
    if maker.operation.carry:
        over = maker.operation.carry.over
        return (
            f"{tensor} is carried over {over}, but either {over} is spread over instances whose "
            "states are never merged, or the update does not hold for more than one step."
        )
    if maker.operation.reduced_dims:
        dims = ", ".join(maker.operation.reduced_dims)
        return (
            f"{tensor} is a partial result: {name} reduces over {dims}, and not all the parts have "
            f"been combined by then. Add an allreduce of {tensor} among the instances that split "
            f"{dims}, or finish the loops on {dims} before {tensor} is used."
        )
    return f"{name} had the right inputs, so {tensor} is overwritten or mixed up on its way."


def _joins(program: Program, workload: str, tensor: str) -> dict[Label, str]:
    """The combining function, such as "add", of each task that combines elements of the tensor."""
    return {
        instruction.label: effect.combine
        for thread in program.threads
        for instruction, effect in effects(thread.body)
        if isinstance(effect, Move) and effect.combine
        for store in [program.stores[effect.target.store]]
        if (store.workload, store.tensor) == (workload, tensor)
    }
