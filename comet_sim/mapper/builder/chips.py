"""Which dimensions of a problem are split over the chips."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import gcd, isqrt, prod
from typing import NamedTuple

from comet_sim.errors import InputError
from comet_sim.formats.builder_settings import Settings
from comet_sim.mapper.builder.flash import attentions
from comet_sim.spec.collective import AUTO
from comet_sim.spec.formula import is_contraction
from comet_sim.spec.problem import Operation, Problem
from comet_sim.spec.window import Window

Split = Mapping[str, int]


class Sharding(NamedTuple):
    """Its splits use the same chips. An operation with none of their dimensions is repeated."""

    parallel: str = ""
    splits: tuple[Split, ...] = ()
    # The inputs that start sharded and travel round the chips, with the dimension of the shards.
    passed: tuple[tuple[str, str], ...] = ()

    @property
    def parts(self) -> Split:
        """Of every dimension that is split."""
        return {dim: count for split in self.splits for dim, count in split.items()}

    def own(self, operations: Iterable[Operation]) -> list[Split]:
        dims = {dim for operation in operations for dim in operation.dims}
        return [split for split in self.splits if dims & split.keys()]

    def split(self, operations: Iterable[Operation]) -> Split:
        return [*self.own(operations), *self.splits, {}][0]


def shardings(problem: Problem, chips: int, settings: Settings) -> list[Sharding]:
    """The splits to choose from. Under `parallel=auto`, some leave chips idle."""
    if settings.chip_split is not None:
        return [_pinned(problem, chips, settings.chip_split)]
    if settings.parallel != AUTO or chips == 1:
        named = _named(problem, chips, settings.parallel)
        others = _other_data(problem, chips) if named.parallel == "data" else []
        return [named, *(e for e in others if e != named and prod(e.parts.values()) == chips)]
    found: list[Sharding] = []
    for count in (chips, *(2**n for n in range((chips - 1).bit_length() - 1, 0, -1))):
        options = [_data(problem, count), *_other_data(problem, count), _tensor(problem, count)]
        with suppress(InputError):
            options.append(_ring(problem, count) or Sharding())
        found += [each for i, each in enumerate(options) if each.splits and each not in options[:i]]
    return [*found, Sharding()]


def _pinned(problem: Problem, chips: int, split: Split) -> Sharding:
    split = {dim: parts for dim, parts in split.items() if parts > 1}
    operations = problem.operations.values()
    summed = split.keys() & {dim for operation in operations for dim in operation.reduced_dims}
    if prod(split.values()) > chips or not split.keys() <= set(_splittable(problem)):
        cut = " x ".join(f"{dim}={parts}" for dim, parts in split.items())
        raise InputError(f"this problem cannot be split over {chips} chips as {cut}", problem.place)
    return Sharding("tensor" if summed else "data", (split,)) if split else Sharding()


def _named(problem: Problem, chips: int, parallel: str) -> Sharding:
    if chips == 1:
        return Sharding()
    if parallel == "sequence" and (ring := _ring(problem, chips)):
        return ring
    by_data, by_weights = _data(problem, chips), _tensor(problem, chips)
    filled = by_data.splits and prod(by_data.splits[0].values()) == chips
    if by_weights.splits and (parallel == "tensor" or not filled):
        return by_weights
    return by_data


def _splittable(problem: Problem) -> list[str]:
    """Not a dimension that stands for another in some view of a tensor, or that carries state."""
    views: dict[str, tuple[str | Window, ...]] = {}
    barred: set[str] = set()
    for operation in problem.operations.values():
        barred.update([operation.carry.over] if operation.carry else [])
        for name, tensor in operation.tensors.items():
            for pair in zip(views.setdefault(name, tensor.axes), tensor.axes, strict=True):
                for axis in pair if pair[0] != pair[1] else ():
                    barred.update([axis] if isinstance(axis, str) else axis.dims)
    met = dict.fromkeys(
        dim
        for operation in problem.operations.values()
        for name in (operation.output, *operation.inputs)
        for dim in operation.tensors[name].dims
    )
    return [dim for dim in met if dim not in barred and problem.sizes[dim] > 1]


def _filled(problem: Problem, dims: list[str], chips: int) -> dict[str, int]:
    """Even shares of `dims`, taken in order; the chips that are left cut the largest."""
    split = {}
    for dim in dims:
        split[dim] = gcd(problem.sizes[dim], chips)
        chips //= split[dim]
    split[max(dims, key=lambda dim: problem.sizes[dim] // split[dim])] *= chips
    return {dim: factor for dim, factor in split.items() if factor > 1}


def _independent(problem: Problem) -> list[str]:
    """The dimensions whose parts need nothing from one another."""
    operations = problem.operations.values()
    reduced = {dim for operation in operations for dim in operation.reduced_dims}
    return [
        dim
        for dim in _splittable(problem)
        if dim not in reduced
        and all(dim in op.dims for op in operations if is_contraction(op))
        and any(dim in op.dims for op in operations)
    ]


def _other_data(problem: Problem, chips: int) -> list[Sharding]:
    """Along each such dimension alone, and along the two longest about equally."""
    sizes, dims = problem.sizes, _independent(problem)
    splits = [{dim: min(chips, sizes[dim])} for dim in dims]
    if dims[1:] and (side := max(n for n in range(1, isqrt(chips) + 1) if chips % n == 0)) > 1:
        short, long = sorted(dims, key=sizes.__getitem__)[-2:]
        splits.append({short: min(side, sizes[short]), long: min(chips // side, sizes[long])})
    return [Sharding("data", (split,)) for split in splits]


def data_as_listed(problem: Problem, chips: int) -> Sharding:
    """The data-parallel split by the file's order of dimensions, which a tuned entry may have."""
    independent = _independent(problem)
    return _data(problem, chips, [dim for dim in problem.sizes if dim in independent])


def _data(problem: Problem, chips: int, dims: list[str] | None = None) -> Sharding:
    dims = dims or _independent(problem)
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
