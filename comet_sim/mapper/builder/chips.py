"""Which dimensions of a problem are split over the chips."""

from collections.abc import Iterable, Mapping
from math import gcd, prod
from typing import NamedTuple

from comet_sim.errors import InputError
from comet_sim.mapper.builder.flash import attentions
from comet_sim.spec.formula import is_contraction
from comet_sim.spec.problem import Operation, Problem

Split = Mapping[str, int]


class Sharding(NamedTuple):
    """Each split fills all the chips. An operation with none of its dimensions is repeated."""

    parallel: str = ""
    splits: tuple[Split, ...] = ()
    # The inputs that start sharded and travel round the chips, with the dimension of the shards.
    passed: tuple[tuple[str, str], ...] = ()

    def own(self, operations: Iterable[Operation]) -> list[Split]:
        dims = {dim for operation in operations for dim in operation.dims}
        return [split for split in self.splits if dims & split.keys()]

    def split(self, operations: Iterable[Operation]) -> Split:
        return [*self.own(operations), *self.splits, {}][0]


def shard(problem: Problem, chips: int, parallel: str) -> Sharding:
    if chips == 1:
        return Sharding()
    if parallel == "sequence" and (ring := _ring(problem, chips)):
        return ring
    by_data, by_weights = _data(problem, chips), _tensor(problem, chips)
    filled = by_data.splits and prod(by_data.splits[0].values()) == chips
    if by_weights.splits and (parallel == "tensor" or not filled):
        return by_weights
    return by_data


def shard_size(size: int, chips: int) -> int:
    """What one chip takes. Every stage must cut it exactly, so it is given small factors."""
    even = rest = -(-size // chips)
    for prime in range(2, 64):
        while rest % prime == 0:
            rest //= prime
    unit = 1 if rest == 1 else 1 << (even.bit_length() - 5)
    return -(-even // unit) * unit


def _splittable(problem: Problem) -> list[str]:
    """Not a dimension that stands for another in some view of a tensor, or that carries state."""
    views: dict[str, tuple[str, ...]] = {}
    barred = set()
    for operation in problem.operations.values():
        barred.update([operation.carry.over] if operation.carry else [])
        for name, tensor in operation.tensors.items():
            for pair in zip(views.setdefault(name, tensor.dims), tensor.dims, strict=True):
                barred.update(pair if pair[0] != pair[1] else ())
    return [dim for dim, size in problem.sizes.items() if dim not in barred and size > 1]


def _filled(problem: Problem, dims: list[str], chips: int) -> dict[str, int]:
    """Even shares of `dims`, taken in order; the chips that are left pad the largest share."""
    split = {}
    for dim in dims:
        split[dim] = gcd(problem.sizes[dim], chips)
        chips //= split[dim]
    split[max(dims, key=lambda dim: problem.sizes[dim] // split[dim])] *= chips
    return {dim: factor for dim, factor in split.items() if factor > 1}


def _data(problem: Problem, chips: int) -> Sharding:
    operations = problem.operations.values()
    reduced = {dim for operation in operations for dim in operation.reduced_dims}
    dims = [
        dim
        for dim in _splittable(problem)
        if dim not in reduced
        and all(dim in op.dims for op in operations if is_contraction(op))
        and any(dim in op.dims for op in operations)
    ]
    if not dims:
        return Sharding()
    chips = min(chips, prod(problem.sizes[dim] for dim in dims))
    return Sharding("data", (_filled(problem, dims, chips),))


def _tensor(problem: Problem, chips: int) -> Sharding:
    """As in Megatron-LM: the last contraction of a block is split along its sum."""
    operations = list(problem.operations.values())
    contractions = [operation for operation in operations if is_contraction(operation)]
    whole = {d for op in operations if op not in contractions for d in op.reduced_dims}
    # Nor the size of a head: all of an attention's scores would have to be summed over chips.
    scores = {attention.scores for attention in attentions(problem)}
    whole.update(d for op in contractions if op.output in scores for d in op.reduced_dims)
    free = _splittable(problem)
    found = Sharding("tensor")
    for operation in reversed(contractions):
        dims = [dim for dim in operation.reduced_dims if dim in free and dim not in whole]
        if dims and not found.own([operation]):
            wider = found._replace(splits=(*found.splits, _filled(problem, dims, chips)))
            if all(len(wider.own([other])) < 2 for other in operations):
                found = wider
    return found


def _ring(problem: Problem, chips: int) -> Sharding | None:
    """None where there are too few queries to go round, as in decoding."""
    for attention in attentions(problem):
        key = attention.key_dim
        operands = {
            name: operation.tensors[name].dims
            for operation in problem.operations.values()
            if is_contraction(operation)
            for name in operation.inputs
            if key in operation.tensors[name].dims and name != attention.weights
        }
        dims = [
            dim for dim in attention.row_max.dims if not any(dim in d for d in operands.values())
        ]
        if dims and operands.keys() <= set(problem.inputs):
            mask = attention.row_max.causal
            query = mask.query if mask else dims[-1]
            if problem.sizes[query] < chips:
                return None
            return Sharding("sequence", ({query: chips},), tuple((name, key) for name in operands))
    raise InputError(
        "parallel=sequence needs attention whose keys and values are inputs",
        problem.place,
        "Use parallel=data or parallel=tensor.",
    )
