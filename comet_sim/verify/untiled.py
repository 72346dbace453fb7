"""Seeded inputs, and what a problem's operations make of them when nothing is tiled."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod

import numpy as np

from comet_sim.spec.job import Workload
from comet_sim.spec.mapping import Step, walk
from comet_sim.spec.problem import Problem
from comet_sim.verify.arithmetic import Coordinates, Rule, apply, rule_for
from comet_sim.verify.values import Array, Axes
from comet_sim.verify.windows import unfolded

# The distributions of inputs to try, as (scale, all positive). They are tried in order until every
# output is finite.
_DRAWS = ((1, False), (1, True), (1 / 32, False), (1 / 32, True), (1 / 1024, True))


@dataclass(frozen=True)
class Subject:
    """One workload as the check sees it."""

    problem: Problem
    # By operation, each after those that make its inputs.
    rules: Mapping[str, Rule]
    # The dimension of each axis of each tensor. An axis that is only read through windows has a
    # name of its own, such as `X[2]`.
    dims: Mapping[str, tuple[str, ...]]
    # The value of each carried tensor before its first update.
    initial: Mapping[str, float]
    # The coordinates of each dimension that have values.
    kept: Coordinates

    @property
    def inputs(self) -> list[str]:
        return [name for name in self.dims if self.maker(name) is None]

    def maker(self, tensor: str) -> Rule | None:
        return next((r for r in self.rules.values() if r.operation.output == tensor), None)

    def shape(self, tensor: str) -> tuple[int, ...]:
        return tuple(map(len, self.axes(tensor)))

    def axes(self, tensor: str) -> Axes:
        return tuple(self.kept[dim] for dim in self.dims[tensor])

    def operand(self, rule: Rule, tensor: str, whole: Array) -> Array:
        """A whole tensor as an operation reads it, with an axis for each of its dimensions."""
        view = rule.operation.tensors[tensor]
        return unfolded(view, whole, self.axes(tensor), self.kept, rule.padding)


def subject_of(workload: Workload) -> Subject:
    problem = workload.problem
    types = {n.operation: n.type for n in walk(workload.mapping) if isinstance(n, Step)}
    operations = problem.operations.values()
    initial = {op.output: op.carry.initial for op in operations if op.carry}
    waiting = [rule_for(problem, op, types.get(op.name, "add")) for op in operations]
    rules = {}
    while waiting:
        unmade = {rule.operation.output for rule in waiting} - set(initial)
        rule = next((rule for rule in waiting if unmade.isdisjoint(rule.operands)), waiting[0])
        waiting.remove(rule)
        rules[rule.operation.name] = rule
    views = [tensor for op in operations for tensor in op.tensors.values()]
    plain = {(t.name, k): a for t in views for k, a in enumerate(t.axes) if isinstance(a, str)}
    kept = {dim: range(size) for dim, size in problem.sizes.items()}
    dims = {}
    for view in views:
        name, shape = view.name, view.shape(problem.sizes)
        dims[name] = tuple(plain.get((name, k), f"{name}[{k}]") for k in range(len(shape)))
        kept |= zip(dims[name], map(range, shape), strict=True)
    return Subject(problem, rules, dims, initial, kept)


def untiled(subject: Subject, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """The values of all tensors, computed without tiling. A carried one is updated in one step."""
    tensors = {name: np.full(subject.shape(name), at) for name, at in subject.initial.items()}
    tensors.update(inputs)
    with np.errstate(all="ignore"):
        for rule in subject.rules.values():
            operands = {name: subject.operand(rule, name, tensors[name]) for name in rule.operands}
            result = apply(rule, subject.problem.sizes, subject.kept, operands)
            tensors[rule.operation.output] = result
    return tensors


def seeded(subject: Subject, seed: int) -> dict[str, Array]:
    """The values of all tensors, on the random inputs that leave the most outputs finite."""
    best: tuple[float, dict[str, Array]] = (-1, {})
    for scale, positive in _DRAWS:
        random = np.random.default_rng(seed)
        inputs = {}
        for name in subject.inputs:
            shape = subject.shape(name)
            drawn = random.uniform(0.5, 1.5, shape) if positive else random.standard_normal(shape)
            inputs[name] = np.asarray(drawn * scale * _unit_scale(subject, name, positive))
        tensors = untiled(subject, inputs)
        finite = min((np.isfinite(tensors[n]).mean() for n in subject.problem.outputs), default=1)
        best = max(best, (float(finite), tensors), key=lambda found: found[0])
        if finite == 1:
            break
    return best[1]


def _unit_scale(subject: Subject, name: str, positive: bool) -> float:
    """A scale for an input that keeps the matrix products which read it near 1.

    After an exponential, large products would hide the errors in all but the largest element.
    """
    scale = 1.0
    for rule in subject.rules.values():
        if rule.contraction and name in rule.operands:
            terms = prod(len(subject.kept[dim]) for dim in rule.operation.reduced_dims)
            sharing = sum(subject.maker(operand) is None for operand in rule.operands)
            scale = min(scale, terms ** (-(1 if positive else 0.5) / sharing))
    return scale
