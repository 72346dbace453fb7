"""How one unit works through its tile: the primitive, and the time that it takes."""

from collections.abc import Mapping
from functools import lru_cache
from math import prod
from typing import NamedTuple

from comet_sim.machine.leaf import OperandStream, block_cost, leaf_cycles
from comet_sim.mapper.builder.group import AssignedOperation, FusedGroup
from comet_sim.spec.mapping import Step

Extents = Mapping[str, int]


class Leaf(NamedTuple):
    primitive: Extents
    # The leaf's loops, outermost first, with their counts.
    loops: Extents
    # The dimension that a matrix unit streams.
    streamed: str
    # Over several units that share the memory.
    spread: Extents
    cycles: float


@lru_cache(maxsize=8192)
def leaf(group: FusedGroup, index: int, tile: tuple[int, ...]) -> Leaf:
    """`tile` has an extent for each of the operation's dimensions."""
    work = group.works[index]
    operation, hardware = work.operation, group.summary.hardware
    extents = dict(zip(operation.dims, tile, strict=True))
    spread, units = {}, hardware.fanouts[work.unit][-1]
    for dim in operation.tensors[operation.output].dims if units > 1 else ():
        spread[dim] = next(n for n in range(units, 0, -1) if extents[dim] % n == 0)
        extents[dim] //= spread[dim]
        units //= spread[dim]
    order = sorted(operation.dims, key=lambda dim: dim in operation.reduced_dims)
    streamed, primitives = _primitives(group, work, extents)
    options = []
    for primitive in primitives:
        loops = {dim: extents[dim] // primitive[dim] for dim in order}
        option = Leaf(primitive, loops, streamed, spread, 0)
        options.append(option._replace(cycles=_cycles(group, work, option, extents)))
    return min(options, key=lambda option: option.cycles)


def _primitives(
    group: FusedGroup, work: AssignedOperation, extents: Extents
) -> tuple[str, list[Extents]]:
    operation, unit = work.operation, group.summary.hardware.unit(work.unit)
    ones = dict.fromkeys(extents, 1)
    if unit.is_vector:
        even = [dim for dim in reversed(operation.dims) if extents[dim] % unit.lanes == 0]
        return "", [{**ones, even[0]: unit.lanes} if even else extents]
    shape = unit.native_shape()
    if shape == (1, 1, 1) or not extents:
        return "", [ones]
    first, second = (operation.tensors[name].dims for name in (operation.inputs * 2)[:2])
    summed = operation.reduced_dims
    rows = [dim for dim in first if dim not in second and dim not in summed]
    columns = [dim for dim in second if dim not in first and dim not in summed]
    whole = {**ones, **{dim: extents[dim] for dim in (*rows, *columns, *summed)}}
    _trim(whole, rows, shape.m)
    _trim(whole, columns, shape.n)
    _trim(whole, list(summed), shape.k)
    if not rows:
        return "", [whole]
    # Shorter streams fill the array more often, but overlap better with their own operands.
    streamed = max(rows, key=whole.__getitem__)
    lengths = [whole[streamed] // n for n in (1, 2, 4) if whole[streamed] % n == 0]
    return streamed, [{**whole, streamed: length} for length in lengths]


def _trim(primitive: dict[str, int], dims: list[str], room: int | None) -> None:
    """Cuts `dims` to one side of the unit, if equal pieces of about that size exist."""
    if dims and room:
        dim = max(dims, key=primitive.__getitem__)
        least = -(-prod(primitive[each] for each in dims) // room)
        pieces = (n for n in range(least, least + min(least // 4, 64) + 1))
        primitive[dim] //= next((n for n in pieces if primitive[dim] % n == 0), 1)


def _cycles(group: FusedGroup, work: AssignedOperation, option: Leaf, extents: Extents) -> float:
    """An estimate, which leaves out the reading back of partial results."""
    hardware, operation = group.summary.hardware, work.operation
    streamed = (option.streamed,) if option.streamed else ()
    dtypes = tuple(group.dtypes[name] for name in operation.inputs)
    step = Step(0, operation.name, work.type, option.primitive, {}, streamed, operand_dtypes=dtypes)
    busy, _ = block_cost(hardware.unit(work.unit), step, operation, extents)
    streams = []
    for name, tensor in operation.tensors.items():
        steps = tiles = 1
        for dim, count in option.loops.items():
            steps *= count
            tiles = steps if count > 1 and dim in tensor.dims else tiles
        bits = prod(option.primitive[dim] for dim in tensor.dims) * group.bits(name)
        streams.append(OperandStream(work.paths[name][-1], name == operation.output, bits, tiles))
    return leaf_cycles(hardware, work.unit, streams, busy)
