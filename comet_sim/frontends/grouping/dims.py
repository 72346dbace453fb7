"""Finding the dimensions that steps share, through the reshapes and transposes between them.

A tensor is a row-major list of factors, so a reshape changes nothing. Where two steps cut one
tensor differently, the factors are split until both are made of the same ones.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from comet_sim.frontends.graph import GraphStep, GraphValue, LoopWindow, TensorAccess


@dataclass(eq=False)
class Factor:
    """A factor of a loop's extent. Steps that hold the same object share that loop."""

    size: int
    # The smaller factors that it has been split into, outermost first.
    parts: tuple[Factor, ...] = ()


class FactorWindow(NamedTuple):
    """An axis of `size` elements whose index is `offset` plus the sum of factor x step."""

    terms: tuple[tuple[Factor, int], ...]
    offset: int
    size: int


class Operand(NamedTuple):
    """A value that is held somewhere, as a step reads or writes it."""

    value: GraphValue
    factors: tuple[Factor, ...]
    windows: tuple[FactorWindow, ...] = ()


class Nest(NamedTuple):
    """A step as a loop nest, whose loops are factors shared with the other steps of its group."""

    step: GraphStep
    inputs: tuple[Operand, ...]
    output: Operand

    @property
    def loops(self) -> frozenset[Factor]:
        return frozenset(f for operand in (*self.inputs, self.output) for f in operand.factors)

    @property
    def reduced(self) -> frozenset[Factor]:
        return self.loops - frozenset(self.output.factors)


def source(value: GraphValue, views: Mapping[str, GraphStep]) -> GraphValue:
    """The value that holds the elements of `value`. `views` has the aliases and reshapes."""
    while value.name in views:
        value = views[value.name].inputs[0].value
    return value


def align(steps: Sequence[GraphStep], views: Mapping[str, GraphStep]) -> list[Nest] | None:
    """The steps over common factors, or None where a layout between them allows none."""
    written: dict[str, list[Factor]] = {}
    # Inputs that several steps read, such as the x of a norm, tie those steps together too.
    read: dict[str, list[Factor]] = {}
    found = []
    first_product = next((step for step in steps if step.kind == "contraction"), None)
    for step in steps:
        loops = [Factor(size) for size in step.sizes]
        inputs: list[tuple[GraphValue, list[Factor], tuple[LoopWindow, ...]]] = []
        shares = step.kind != "contraction"
        if step is first_product:
            # What prepares its operands has other loops than what follows it.
            read.clear()
        for access in step.inputs:
            if access.windows:
                # Its tiles overlap, so it cannot be made tile by tile beside its reader.
                if (value := source(access.value, views)).name in written:
                    return None
                inputs.append((value, _along(access, loops), access.windows))
                continue
            value, factors = _traced(access.value, _along(access, loops), views)
            if value.name in views and source(value, views).name in written:
                return None
            earlier = written.get(value.name) or (read.get(value.name) if shares else None)
            if earlier and not _unify(factors, earlier):
                return None
            inputs.append((value, factors, ()))
        if shares:
            read |= {value.name: factors for value, factors, windows in inputs if not windows}
        written[step.output.value.name] = _along(step.output, loops)
        found.append((step, loops, inputs))
    if any(len(set(_leaves(loops))) != len(_leaves(loops)) for _, loops, _ in found):
        return None
    return [
        Nest(
            step,
            tuple(
                Operand(value, _leaves(factors), _over_factors(windows, loops))
                for value, factors, windows in inputs
            ),
            Operand(step.output.value, _leaves(_along(step.output, loops))),
        )
        for step, loops, inputs in found
    ]


def _over_factors(
    windows: Sequence[LoopWindow], loops: Sequence[Factor]
) -> tuple[FactorWindow, ...]:
    """The windows over the factors of their loops. One whose loops all run once is left out."""
    found = []
    for window in windows:
        terms = []
        for loop, step in window.terms:
            inner = loops[loop].size
            for factor in _leaves([loops[loop]]):
                inner //= factor.size
                terms.append((factor, step * inner))
        found += [FactorWindow(tuple(terms), window.offset, window.size)] if terms else []
    return tuple(found)


def _traced(
    value: GraphValue, factors: list[Factor], views: Mapping[str, GraphStep]
) -> tuple[GraphValue, list[Factor]]:
    """`value` traced back through aliases and reshapes as far as it can be, with its factors."""
    while view := views.get(value.name):
        if view.kind == "alias":
            loops = [Factor(size) for size in view.sizes]
            if not _unify(_along(view.output, loops), factors):
                break
            factors = _along(view.inputs[0], loops)
        value = view.inputs[0].value
    return value, factors


def _unify(first: Sequence[Factor], second: Sequence[Factor]) -> bool:
    """Splits factors until both lists consist of the same ones. Returns whether it could."""
    a, b = _leaves(first), _leaves(second)
    while a and b:
        if a[0].size < b[0].size:
            a, b = b, a
        if a[0].size % b[0].size:
            return False
        rest = Factor(a[0].size // b[0].size)
        if a[0] is not b[0]:
            a[0].parts = (b[0], rest)
        a, b = _leaves([rest, *a[1:]]), _leaves(b[1:])
    return not a and not b


def _along(access: TensorAccess, loops: Sequence[Factor]) -> list[Factor]:
    return [loops[loop] for loop in access.loops if loop is not None]


def _leaves(factors: Iterable[Factor]) -> tuple[Factor, ...]:
    """The unsplit factors above 1 that `factors` consist of, outermost first."""
    leaves = []
    rest = list(factors)
    while rest:
        factor = rest.pop()
        if factor.parts:
            rest += factor.parts
        elif factor.size > 1:
            leaves.append(factor)
    return tuple(reversed(leaves))
