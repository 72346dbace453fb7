"""How much work a check is, and a sample of a problem that is too large to run whole.

The sample keeps a few coordinates of each dimension and masks the others, as padding is masked.
The program is the same: every instance, transfer and collective runs, but a loop leaves out the
iterations that touch nothing kept.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from comet_sim.program.data import Evaluate
from comet_sim.program.instructions import Body, Branch, Compute, Loop, Transfer
from comet_sim.program.program import Program, flatten
from comet_sim.verify.arithmetic import Coordinates
from comet_sim.verify.interpreter import effects
from comet_sim.verify.untiled import Subject
from comet_sim.verify.windows import window_indices

Iterations = Mapping[int, Sequence[int]]


class Size(NamedTuple):
    """The amount of work in a check."""

    tasks: int
    # The elements that the untiled computation holds at once.
    elements: int
    products: int

    def within(self, limit: "Size") -> bool:
        return all(own <= most for own, most in zip(self, limit, strict=True))


class _Span(NamedTuple):
    """The range of one dimension that one instance covers: `size` from `base`, moved by `steps`."""

    base: int
    size: int
    # (stride, loop), largest first.
    steps: tuple[tuple[int, int], ...]


def size_of(program: Program, subjects: Mapping[str, Subject], iterations: Iterations) -> Size:
    elements = products = 0
    for subject in subjects.values():
        elements += sum(prod(subject.shape(name)) for name in subject.dims)
        for rule in subject.rules.values():
            points = prod(len(subject.kept[dim]) for dim in rule.operation.dims)
            products += points if rule.contraction else 0
            elements = elements if rule.contraction else max(elements, points)
    return Size(sum(_tasks(t.body, iterations) for t in program.threads), elements, products)


def sampled(
    program: Program, subjects: Mapping[str, Subject]
) -> tuple[dict[str, Subject], Iterations]:
    """The subjects with fewer coordinates, and the iterations of each loop that touch those.

    The sample keeps both ends of every instance's tile, in the first and last iteration of every
    loop.
    """
    counts = {
        found.id: found.count
        for thread in program.threads
        for found in flatten(thread.body)
        if isinstance(found, Loop)
    }
    spans = _spans(program, subjects)
    iterations: dict[int, set[int]] = defaultdict(set)
    smaller = {}
    for name, subject in subjects.items():
        kept = {}
        for dim, size in subject.problem.sizes.items():
            ends = {0, size - 1}
            for span in (span for alias in _aliases(subject, dim) for span in spans[name, alias]):
                choices = [(0, stride * (counts[loop] - 1)) for stride, loop in span.steps]
                ends.update(span.base + sum(at) for at in product((0, span.size - 1), *choices))
            kept[dim] = sorted(end for end in ends if end < size)
            for span in spans[name, dim]:
                for loop, indices in _touching(span, kept[dim], counts).items():
                    iterations[loop].update(indices, (0, counts[loop] - 1))
        smaller[name] = replace(subject, kept=_reached(subject, kept) | kept)
    return smaller, {loop: sorted(indices) for loop, indices in iterations.items()}


def _reached(subject: Subject, kept: Coordinates) -> dict[str, Sequence[int]]:
    """For each axis that is read through a window, the coordinates that the sample reaches."""
    found: dict[str, set[int]] = defaultdict(set)
    for rule in subject.rules.values():
        for name, tensor in rule.operation.tensors.items():
            for axis, dim in zip(tensor.axes, subject.dims[name], strict=True):
                if not isinstance(axis, str):
                    found[dim].update(
                        int(i) for i in window_indices(axis, kept).flat if 0 <= i < axis.size
                    )
    return {dim: sorted(coordinates) for dim, coordinates in found.items()}


def _aliases(subject: Subject, dim: str) -> set[str]:
    """The dimensions that name the same tensor axis as `dim`, and so need the same sample."""
    pairs = {
        frozenset((axis, own))
        for rule in subject.rules.values()
        for name, tensor in rule.operation.tensors.items()
        for axis, own in zip(tensor.axes, subject.dims[name], strict=True)
        if isinstance(axis, str)
    }
    found = {dim}
    while joined := [pair for pair in pairs if len(pair - found) == 1 < len(pair)]:
        found.update(*joined)
    return found


def _spans(program: Program, subjects: Mapping[str, Subject]) -> dict[tuple[str, str], set[_Span]]:
    spans: dict[tuple[str, str], set[_Span]] = defaultdict(set)
    for thread in program.threads:
        for _, effect in effects(thread.body):
            if isinstance(effect, Evaluate):
                name = program.stores[effect.output[1]].workload
                base, size, steps = effect.region
                for axis, dim in enumerate(subjects[name].rules[effect.operation].operation.dims):
                    own = sorted(((s, loop) for loop, a, s in steps if a == axis), reverse=True)
                    spans[name, dim].add(_Span(base[axis], size[axis], tuple(own)))
    return spans


def _touching(span: _Span, kept: list[int], counts: Mapping[int, int]) -> dict[int, list[int]]:
    """The iterations of each loop in which the span holds a kept coordinate."""
    rest = np.array(kept) - span.base
    inside = rest >= 0
    indices = {}
    for stride, loop in span.steps:
        indices[loop], rest = np.divmod(rest, stride)
        inside &= indices[loop] < counts[loop]
    inside &= rest < span.size
    return {loop: found[inside].tolist() for loop, found in indices.items()}


def _tasks(body: Body, iterations: Iterations) -> int:
    """An upper bound on the computations and deliveries that a body makes."""
    total = 0
    for found in body:
        if isinstance(found, Loop):
            count = len(iterations[found.id]) if found.id in iterations else found.count
            total += count * _tasks(found.body, iterations)
        elif isinstance(found, Branch):
            total += max(_tasks(found.then, iterations), _tasks(found.otherwise, iterations))
        elif isinstance(found, Transfer):
            total += max(1, len(found.moves)) * len(found.sources) * len(found.targets)
        elif isinstance(found, Compute):
            total += 1
    return total
