"""Finds a softmax that feeds a contraction, and restates it as an online softmax."""

from collections.abc import Iterator, Mapping
from itertools import count
from math import inf
from typing import NamedTuple

from comet_sim.spec.formula import FunctionCall, Term, is_contraction, parse
from comet_sim.spec.problem import Carry, Operation, Problem, Tensor


class Attention(NamedTuple):
    scores: str
    key_dim: str
    row_max: Operation
    row_sum: Operation
    # The contraction, and the name of its operand that holds the softmax.
    product: Operation
    weights: str
    # The softmax and the contraction, by name: what the online form takes the place of.
    replaced: frozenset[str]


def attentions(problem: Problem) -> Iterator[Attention]:
    makers = {op.output: op for op in problem.operations.values() if op.computes and not op.carry}
    for product in makers.values():
        if is_contraction(product) and len(product.reduced_dims) == 1:
            for weights in product.inputs:
                if found := _match(problem, makers, product, weights):
                    yield found
                    break


def _match(
    problem: Problem, makers: Mapping[str, Operation], product: Operation, weights: str
) -> Attention | None:
    upstream = _upstream(makers, weights)
    reductions = [op for op in upstream if op.reduced_dims == product.reduced_dims]
    for row_max in reductions:
        scores, combine = parse(row_max.computes)
        if combine != "max" or not isinstance(scores, str) or scores not in row_max.inputs:
            continue
        between = [op for op in upstream if op not in _upstream(makers, scores)]
        pointwise = {op.output: op for op in between if not op.reduced_dims}
        row_sum = next((op for op in between if op.reduced_dims and op is not row_max), row_max)
        power = FunctionCall("exp", (FunctionCall("-", (scores, row_max.output)),))
        inverse = FunctionCall("/", (1.0, row_sum.output))
        forms = (
            FunctionCall("/", (power, row_sum.output)),
            FunctionCall("*", (power, inverse)),
            FunctionCall("*", (inverse, power)),
        )
        summed = parse(row_sum.computes)
        names = frozenset(op.name for op in (*between, product))
        others = [op for op in problem.operations.values() if op.name not in names]
        needed = set(problem.outputs).union(*(op.inputs for op in others))
        if (
            _inlined(weights, pointwise) in forms
            and (_inlined(summed.term, pointwise), summed.combine) == (power, "add")
            and row_sum in reductions
            and not needed & {op.output for op in between}
            and set(product.tensors[weights].dims) == set(row_max.dims)
            and len({op.causal for op in (row_max, row_sum, makers[weights])}) == 1
        ):
            key_dim = product.reduced_dims[0]
            return Attention(scores, key_dim, row_max, row_sum, product, weights, names)
    return None


def _upstream(makers: Mapping[str, Operation], tensor: str) -> list[Operation]:
    """The operations that `tensor` comes from, back to the last contraction."""
    wanted, found = {tensor}, []
    for operation in reversed(list(makers.values())):
        if operation.output in wanted and not is_contraction(operation):
            wanted.update(operation.inputs)
            found.append(operation)
    return found


def _inlined(term: Term, makers: Mapping[str, Operation], depth: int = 8) -> Term:
    """A softmax is a few steps deep, and `depth` stops a long chain from being multiplied out."""
    if isinstance(term, FunctionCall) and depth:
        return FunctionCall(
            term.function, tuple(_inlined(a, makers, depth - 1) for a in term.arguments)
        )
    if isinstance(term, str) and term in makers and depth:
        return _inlined(parse(makers[term].computes).term, makers, depth - 1)
    return term


def _online(problem: Problem, attention: Attention, number: int, split: bool) -> list[Operation]:
    """The operations that take the place of `attention.replaced`; `number` keeps names apart."""
    row_max, product, key = attention.row_max, attention.product, attention.key_dim
    taken = {name for op in problem.operations.values() for name in (op.name, *op.tensors)}

    def fresh(stem: str) -> str:
        names = (f"{stem}{'x' * extra}{number if number > 1 else ''}" for extra in count())
        return next(name for name in names if name not in taken and name not in problem.sizes)

    s, t, p, u = attention.scores, row_max.output, attention.weights, attention.row_sum.output
    top, fade, total, part, mix = map(fresh, ("Top", "Fade", "Total", "Part", "Mix"))
    dims = {name: tensor.dims for op in (row_max, product) for name, tensor in op.tensors.items()}
    peak, scale, whole = map(fresh, ("Peak", "Scale", "Whole"))
    dims |= dict.fromkeys((top, fade, total, u, peak, scale, whole), dims[t])
    dims |= dict.fromkeys((part, mix), dims[product.output])

    def step(name: str, output: str, computes: str, *inputs: str) -> Operation:
        tensors = {each: Tensor(each, dims[each], each == output) for each in (*inputs, output)}
        ranged = tuple(dict.fromkeys(dim for each in tensors for dim in dims[each]))
        carry = Carry(key, -inf if output == top else 0) if output in inputs else None
        mask = row_max.causal if key in ranged else None
        return Operation(
            name, inputs, output, ranged, tensors, computes, carry, mask, product.place
        )

    ending = [step(fresh("NORMALIZE"), product.output, f"{mix} / {total}", mix, total)]
    if split:
        # `combined_states` says which of these are joined over the cores that share the keys.
        share = f"{mix} * {scale} / {whole}"
        ending = [
            step(fresh("PEAK"), peak, top, top),
            step(fresh("RESCALE"), scale, f"exp({top} - {peak})", top, peak),
            step(fresh("WHOLE"), whole, f"{total} * {scale}", total, scale),
            step(fresh("NORMALIZE"), product.output, share, mix, scale, whole),
        ]
    return [
        row_max,
        step(fresh("FADE"), fade, f"exp({top} - max({top}, {t}))", top, t),
        step(fresh("TOP"), top, f"max({top}, {t})", top, t),
        step(fresh("SUBEXP"), p, f"exp({s} - {top})", s, top),
        step(attention.row_sum.name, u, f"sum({p})", p),
        step(fresh("TOTAL"), total, f"{total} * {fade} + {u}", total, fade, u),
        step(product.name, part, product.computes, *product.inputs),
        step(fresh("MIX"), mix, f"{mix} * {fade} + {part}", mix, fade, part),
        *ending,
    ]


def combined_states(operations: tuple[Operation, ...]) -> dict[str, str]:
    """With split keys: the results that the cores combine after their loops, and how."""
    peak, _, whole, result = operations[-4:]
    return {peak.output: "max", whole.output: "add", result.output: "add"}


def with_online_softmax(
    problem: Problem, run: tuple[Operation, ...], split: bool
) -> tuple[Operation, ...]:
    """`run`, with the first attention that lies wholly inside it restated.

    With `split`, several cores may each take some of the keys, as in Flash-Decoding.
    """
    for number, attention in enumerate(attentions(problem), 1):
        if attention.replaced <= {operation.name for operation in run}:
            kept = [
                op for op in run if op is attention.product or op.name not in attention.replaced
            ]
            at = kept.index(attention.product)
            return (*kept[:at], *_online(problem, attention, number, split), *kept[at + 1 :])
    return run
