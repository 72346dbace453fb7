"""How one unit works through its tile: the primitive, and the time that it takes."""

from collections.abc import Mapping
from functools import lru_cache
from math import prod
from typing import NamedTuple

from comet_sim.machine.ports import stream_bytes_per_cycle
from comet_sim.machine.units import block_cost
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
    if unit.model == "VSIMD":
        even = [dim for dim in reversed(operation.dims) if extents[dim] % unit.lanes == 0]
        return "", [{**ones, even[0]: unit.lanes} if even else extents]
    if unit.model in ("MAC", "intmac") or not extents:
        return "", [ones]
    first, second = (operation.tensors[name].dims for name in (operation.inputs * 2)[:2])
    summed = operation.reduced_dims
    rows = [dim for dim in first if dim not in second and dim not in summed]
    columns = [dim for dim in second if dim not in first and dim not in summed]
    whole = {**ones, **{dim: extents[dim] for dim in (*rows, *columns, *summed)}}
    if unit.model == "SystolicArray":
        _trim(whole, columns, unit.array_cols * unit.num_sa_cols)
        _trim(whole, list(summed), unit.array_rows * unit.num_sa_rows)
    if not rows:
        return "", [whole]
    # Shorter streams fill the array more often, but overlap better with their own operands.
    streamed = max(rows, key=whole.__getitem__)
    lengths = [whole[streamed] // n for n in (1, 2, 4) if whole[streamed] % n == 0]
    return streamed, [{**whole, streamed: length} for length in lengths]


def _trim(primitive: dict[str, int], dims: list[str], room: int) -> None:
    """Cuts `dims` to one side of the array, if equal pieces of about that size exist."""
    if dims:
        dim = max(dims, key=primitive.__getitem__)
        least = -(-prod(primitive[each] for each in dims) // room)
        pieces = (n for n in range(least, least + min(least // 4, 64) + 1))
        primitive[dim] //= next((n for n in pieces if primitive[dim] % n == 0), 1)


def _cycles(group: FusedGroup, work: AssignedOperation, option: Leaf, extents: Extents) -> float:
    """The first operands, the longer of computing and streaming, and the last result."""
    hardware, operation = group.summary.hardware, work.operation
    streamed = (option.streamed,) if option.streamed else ()
    step = Step(0, operation.name, work.type, option.primitive, {}, streamed)
    busy, _ = block_cost(hardware.unit(work.unit), step, operation, extents)
    ports: dict[tuple[str, bool], tuple[float, float]] = {}
    for name, tensor in operation.tensors.items():
        port = work.paths[name][-1], name == operation.output
        rate = stream_bytes_per_cycle(hardware, port[0], work.unit, port[1])
        once = prod(option.primitive[dim] for dim in tensor.dims) * group.bits(name) / 8 / rate
        steps = fresh = 1
        for dim, count in option.loops.items():
            steps *= count
            fresh = steps if count > 1 and dim in tensor.dims else fresh
        first, rest = ports.get(port, (0, 0))
        ports[port] = first + once, rest + once * (fresh - 1)
    ends = (max(first for port, (first, _) in ports.items() if port[1] == w) for w in (False, True))
    return sum(ends) + max(busy, *(rest for _, rest in ports.values()))
