"""A group as an ordinary problem. Names are canonical, so repeated layers give equal problems."""

from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from math import prod
from string import ascii_uppercase
from typing import NamedTuple

from comet_sim.frontends.graph import GraphValue
from comet_sim.frontends.grouping.dims import Factor, Nest, Operand
from comet_sim.frontends.grouping.fusion import feeding, prologue
from comet_sim.frontends.grouping.groups import FusionGroup
from comet_sim.spec.dtype import DType
from comet_sim.spec.problem import Operation, Problem, Tensor
from comet_sim.spec.window import Window

# A chain of element-wise steps is one operation while its formula is within these.
MAX_CHAIN_CHARACTERS = 300
MAX_CHAIN_BRACKETS = 12


class GroupProblem(NamedTuple):
    problem: Problem
    dtypes: Mapping[str, DType]


class _Operation(NamedTuple):
    name: str
    kind: str
    inputs: tuple[Operand, ...]
    output: Operand
    formula: str
    useful: Fraction


def values_of(group: FusionGroup) -> dict[str, GraphValue]:
    """The model's value behind each tensor of the group's problem."""
    operations = _chained(_with_unit_dims(group), group.outputs)
    return {name: operand.value for operand, name in _named(operations, group)[0].items()}


def outer_elements(group: FusionGroup) -> dict[str, dict[str, int]]:
    """For each dimension of each tensor, the product of the extents that precede it in the value.

    That tells where a dimension lies in the value, whatever another group calls it.
    """
    operations = _chained(_with_unit_dims(group), group.outputs)
    names = _named(operations, group)[0]
    dim_of = _dims(operations, list(names))
    found: dict[str, dict[str, int]] = {}
    for operand, name in names.items():
        # A window's axis has its own size, and starts with the window's first factor.
        extents = {f: 1 for window in operand.windows for f, _ in window.terms}
        extents |= {window.terms[0][0]: window.size for window in operand.windows}
        found[name], outer = {}, 1
        for factor in operand.factors:
            if extents.get(factor, factor.size) > 1:
                found[name].setdefault(dim_of[factor], outer)
                outer *= extents.get(factor, factor.size)
    return found


def _named(
    operations: Sequence[_Operation], group: FusionGroup
) -> tuple[dict[Operand, str], list[Operand], list[Operand]]:
    """The name of every tensor, then the inputs and the outputs."""
    written = [operation.output for operation in operations]
    read = [x for operation in operations for x in operation.inputs if x not in written]
    inputs = list(dict.fromkeys(read))
    outputs = [x for x in written if x.value.name in group.outputs]
    inner = [x for x in written if x not in outputs]
    names = {
        operand: f"{stem}{k}"
        for stem, operands in (("in", inputs), ("out", outputs), ("tmp", inner))
        for k, operand in enumerate(operands)
    }
    return names, inputs, outputs


def pose(group: FusionGroup) -> GroupProblem:
    """The problem that a group computes, with the type of each tensor."""
    operations = _chained(_with_unit_dims(group), group.outputs)
    names, inputs, outputs = _named(operations, group)
    dim_of = _dims(operations, list(names))
    sizes = {
        dim: prod(factor.size for factor in dim_of if dim_of[factor] == dim)
        for dim in dim_of.values()
    }
    taken: Counter[str] = Counter()
    posed = {}
    for operation in operations:
        taken[operation.name] += 1
        name = operation.name + (f"_{taken[operation.name]}" if taken[operation.name] > 1 else "")
        tensors = {
            names[x]: _tensor(names[x], x, dim_of, x == operation.output)
            for x in (*operation.inputs, operation.output)
        }
        operands = [names[x] for x in operation.inputs]
        posed[name] = Operation(
            name,
            tuple(dict.fromkeys(operands)),
            names[operation.output],
            tuple(dict.fromkeys(dim for tensor in tensors.values() for dim in tensor.dims)),
            tensors,
            operation.formula.format(*operands),
            useful=operation.useful,
        )
    ins, outs = (tuple(names[x] for x in operands) for operands in (inputs, outputs))
    problem = Problem(sizes, ins, outs, posed)
    return GroupProblem(problem, {name: operand.value.dtype for operand, name in names.items()})


def _with_unit_dims(group: FusionGroup) -> list[_Operation]:
    """The group's operations, with dimensions of size 1 restored where they are needed.

    Alignment drops such axes, but a GEMM needs an M and a K, and every tensor needs a dimension.
    """
    m, k = Factor(1), Factor(1)
    before = prologue(group.nests)
    first = group.nests[len(before)]
    multiplies = first.step.kind == "contraction"
    lacks_m = multiplies and set(first.inputs[0].factors) <= set(first.inputs[1].factors)
    lacks_m |= any(not x.factors for nest in group.nests for x in (*nest.inputs, nest.output))
    lacks_k = multiplies and not first.reduced
    lacks_k |= any(not x.factors for nest in before for x in nest.inputs)
    # The weights, and the steps that widen them, have no M.
    of_weights = feeding(before, first.inputs[1]) if multiplies else []
    written = {nest.output for nest in group.nests[len(before) :]}

    def widened(nest: Nest, operand: Operand, position: int) -> Operand:
        """`position` is 0 for the result and for the first input."""
        weights = nest.step.kind == "contraction" and position > 0 and operand not in written
        summed = nest in before or (nest is first and operand != nest.output)
        outer = (m,) if lacks_m and not weights and nest not in of_weights else ()
        return operand._replace(factors=outer + operand.factors + (k,) * (lacks_k and summed))

    return [
        _Operation(
            name,
            nest.step.kind,
            tuple(widened(nest, x, position) for position, x in enumerate(nest.inputs)),
            widened(nest, nest.output, 0),
            nest.step.formula,
            nest.step.useful,
        )
        for nest, name in zip(group.nests, group.operations, strict=True)
    ]


def _chained(operations: Sequence[_Operation], outputs: frozenset[str]) -> list[_Operation]:
    """The operations, with each element-wise one inlined into its reader if it has only one.

    The value between the two then needs no buffer.
    """
    readers = Counter(x for operation in operations for x in set(operation.inputs))
    kept: dict[Operand, _Operation] = {}
    for operation in operations:
        for operand in dict.fromkeys(operation.inputs):
            alone = readers[operand] == 1 and operand.value.name not in outputs
            if alone and operand in kept and (joined := _substituted(kept[operand], operation)):
                operation = joined
                del kept[operand]
        kept[operation.output] = operation
    return list(kept.values())


def _substituted(maker: _Operation, reader: _Operation) -> _Operation | None:
    """`reader` with the formula of `maker` inlined, or None if they must stay separate."""
    loops = {factor for x in (*reader.inputs, reader.output) for factor in x.factors}
    if maker.kind != "map" or reader.kind == "contraction" or set(maker.output.factors) != loops:
        return None
    inputs = tuple(dict.fromkeys(x for x in (*maker.inputs, *reader.inputs) if x != maker.output))
    slots = {x: f"{{{k}}}" for k, x in enumerate(inputs)}
    slots[maker.output] = f"({maker.formula.format(*(slots[x] for x in maker.inputs))})"
    formula = reader.formula.format(*(slots[x] for x in reader.inputs))
    # A sum over two tensors would be taken for a matrix product.
    if reader.kind == "reduction" and len(inputs) > 1:
        return None
    if len(formula) > MAX_CHAIN_CHARACTERS or formula.count("(") > MAX_CHAIN_BRACKETS:
        return None
    name = reader.name if reader.kind == "reduction" else f"{maker.name}_{reader.name}"
    return reader._replace(name=name[-40:].lstrip("_"), inputs=inputs, formula=formula)


def _dims(operations: Sequence[_Operation], operands: Sequence[Operand]) -> dict[Factor, str]:
    """The dimension name of each factor.

    Factors in exactly the same tensors share a name, unless they slide in a window.
    """
    sliding = {f for operand in operands for window in operand.windows for f, _ in window.terms}
    keys = {
        factor: (
            frozenset(x for x in operands if factor in x.factors),
            factor if factor in sliding else None,
        )
        for operand in operands
        for factor in operand.factors
    }
    first = next((each for each in operations if each.kind == "contraction"), operations[0])
    letters: dict[object, str] = {}
    for held, alone in dict.fromkeys(keys.values()):
        if alone:
            usual = "PQ" if first.output in held else "RS"
        elif first.kind == "contraction":
            a, b = (x in held for x in first.inputs)
            usual = "K" if first.output not in held else "B" if a and b else "M" if a else "N"
        else:
            usual = "M" if all(operation.output in held for operation in operations) else "N"
        spare = (*usual, *"HGDEFLPQRS", *ascii_uppercase, f"D{len(letters)}")
        letters[held, alone] = next(letter for letter in spare if letter not in letters.values())
    return {factor: letters[key] for factor, key in keys.items()}


def _tensor(name: str, operand: Operand, dim_of: Mapping[Factor, str], written: bool) -> Tensor:
    dims = tuple(dict.fromkeys(dim_of[factor] for factor in operand.factors))
    windows = tuple(
        Window(tuple((dim_of[factor], step) for factor, step in terms), offset, size)
        for terms, offset, size in operand.windows
    )
    return Tensor(name, dims, written, windows)
