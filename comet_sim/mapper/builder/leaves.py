"""How a unit works through a core's tile: the primitive, and the time that it takes."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from comet_sim.machine.ports import stream_bytes_per_cycle
from comet_sim.mapper.builder.arrays import Array, ceil_div, cut, fingerprints, most, pack
from comet_sim.mapper.builder.group import AssignedOperation, FusedGroup
from comet_sim.mapper.builder.tilings import Tilings
from comet_sim.spec.unit import NativeShape

# Shorter streams fill an array more often, but overlap better with their own operands.
_STREAM_PIECES = (4, 2)


class Leaf(NamedTuple):
    primitive: Mapping[str, int]
    # The leaf's loops, outermost first, with their counts.
    loops: Mapping[str, int]
    # The dimension that a matrix unit streams.
    streamed: str
    # Over several units that share the memory.
    spread: Mapping[str, int]

    def covered(self, dim: str) -> int:
        """This is more than the tile where the last primitive is ragged."""
        return self.primitive[dim] * self.loops[dim] * self.spread.get(dim, 1)


class _Options(NamedTuple):
    """The primitives to choose from. Each array is indexed by option and then by tile."""

    primitive: dict[str, Array]
    loops: dict[str, Array]
    spread: dict[str, Array]
    cycles: Array


def leaf(tilings: Tilings, work: AssignedOperation) -> Leaf:
    """The quickest leaf of a work in the first of the tilings."""
    group = tilings.group
    found = _options(group, work, *_tile(tilings, work))
    best = int(found.cycles[:, 0].argmin())
    primitive, loops, spread = (
        {dim: int(rows[best, 0]) for dim, rows in each.items()}
        for each in (found.primitive, found.loops, found.spread)
    )
    rows = work.roles["m"] if work.type == "gemm" else []
    streamed = max(rows, key=primitive.__getitem__, default="")
    return Leaf(primitive, loops, streamed, spread)


def leaf_times(tilings: Tilings, columns: Array) -> list[Array]:
    """For each work, the cycles of its quickest leaf in some of the tilings."""
    group = tilings.group
    tiles = [_tile(tilings, work) for work in group.works]
    # A gathered work has whole rows, however they were cut.
    rows = [tilings.extents[0][dim] for dim in group.whole]
    keys = fingerprints(np.vstack((tilings.tile, *rows, *(warm for _, warm in tiles))))
    _, first, inverse = np.unique(keys[columns], return_index=True, return_inverse=True)
    distinct, times = columns[first], []
    for work, (tile, warm) in zip(group.works, tiles, strict=True):
        own = {dim: extents[distinct] for dim, extents in tile.items()}
        times.append(_options(group, work, own, warm[distinct]).cycles.min(axis=0)[inverse])
    return times


def _tile(tilings: Tilings, work: AssignedOperation) -> tuple[dict[str, Array], Array]:
    """A core's tile of a work, and whether it adds to a result that earlier tiles have begun."""
    group, core = tilings.group, len(tilings.group.fanouts)
    tilings = tilings.seen_by(work)
    extents = dict(zip(group.dims, tilings.tile, strict=True))
    summed = set(work.operation.reduced_dims) - group.carried
    warm = tilings.innermost(core, summed) >= 0 if summed else np.zeros(tilings.count, bool)
    return {dim: extents[dim] for dim in work.operation.dims}, warm


def _options(
    group: FusedGroup, work: AssignedOperation, tile: dict[str, Array], warm: Array
) -> _Options:
    """Several units may share out the first dimensions of the result, or the last.

    Arrays that share out rows each load all the weights, which a short stream cannot hide.
    """
    units = group.summary.hardware.fanouts[work.unit][-1]
    if units == 1:
        return _primitive_options(group, work, tile, warm, {})
    dims, found = work.operation.tensors[work.operation.output].dims, []
    for order in (dims, dims[::-1]):
        factors = cut([tile[dim] for dim in order], np.full(len(warm), units))
        spread = dict(zip(order, factors, strict=True))
        found.append(_primitive_options(group, work, tile, warm, spread))
    first, last = found
    primitive, loops, spread = (
        {dim: np.vstack((one[dim], other[dim])) for dim in one}
        for one, other in zip(first[:3], last[:3], strict=True)
    )
    return _Options(primitive, loops, spread, np.vstack((first.cycles, last.cycles)))


def _primitive_options(
    group: FusedGroup,
    work: AssignedOperation,
    tile: dict[str, Array],
    warm: Array,
    spread: dict[str, Array],
) -> _Options:
    operation, hardware = work.operation, group.summary.hardware
    tile = tile | {dim: ceil_div(tile[dim], factor) for dim, factor in spread.items()}
    choices = _primitives(group, work, tile)
    primitive = {dim: np.array([choice[dim] for choice in choices]) for dim in tile}
    order = sorted(group.in_order(operation.dims), key=lambda dim: dim in operation.reduced_dims)
    loops = {dim: ceil_div(tile[dim], primitive[dim]) for dim in order}
    active = _active(
        group, work, tile, primitive, prod(loops.values(), start=np.ones((len(choices), len(warm))))
    )
    cycles = _streamed(group, work, primitive, loops, warm, active)
    spread = {dim: np.broadcast_to(factor, cycles.shape) for dim, factor in spread.items()}
    return _Options(primitive, loops, spread, cycles + hardware.unit(work.unit).overhead_cycles(0))


def _active(
    group: FusedGroup,
    work: AssignedOperation,
    tile: dict[str, Array],
    primitive: dict[str, Array],
    repeats: Array,
) -> Array:
    """The unit's own time for `repeats` primitives."""
    unit, ones = group.summary.hardware.unit(work.unit), np.ones(repeats.shape, np.int64)
    extents = [prod((primitive[dim] for dim in dims), start=ones) for dims in work.roles.values()]
    if not unit.is_vector:
        return np.asarray(
            group.summary.unit_cycles(work.unit, work.asked, np.array(extents), repeats)
        )
    rows, columns = (side or 1 for side in unit.native_shape()[:2])
    full = rows * columns * unit.lanes
    per_point = unit.cost(work.asked._replace(n=full, points=full)).cycles / full
    if rows * columns == 1:
        return np.asarray(per_point * repeats * ceil_div(extents[1], unit.lanes) * unit.lanes)
    # A unit that works in blocks pads the whole tile, whatever the primitive.
    width = tile[work.operation.dims[-1]] if len(tile) > 1 else columns
    blocks = ceil_div(prod(tile.values(), start=ones), width * rows) * ceil_div(width, columns)
    return np.asarray(per_point * blocks * rows * columns)


def _primitives(
    group: FusedGroup, work: AssignedOperation, tile: dict[str, Array]
) -> list[dict[str, Array]]:
    """Blocks that fill the unit: one that may be ragged, one that divides, and shorter streams."""
    unit, by_role = group.summary.hardware.unit(work.unit), work.roles
    largest = NativeShape(n=unit.lanes) if unit.is_vector else unit.largest_primitive()
    rooms, native = largest._asdict(), unit.native_shape()._asdict()
    packed, dividing = dict[str, Array](), dict[str, Array]()
    for role, dims in by_role.items():
        extents, room = [tile[dim] for dim in dims], rooms.get(role, 1)
        block = pack(extents, room) if room else extents
        side = 0 if unit.is_vector else native.get(role)
        if len(dims) == 1 and room and side and side < room:
            block = [np.minimum(extents[0], ceil_div(block[0], side) * side)]
        packed |= zip(dims, block, strict=True)
        dividing |= zip(dims, _dividing(extents, room) if room else extents, strict=True)
    # A ragged leaf is held in by the size of the core's tile, which all works must agree on.
    exact = group.whole if group.works[-1].gathered else ()
    for dim in tile.keys() & (exact if group.fanouts else tile):
        packed[dim] = np.where(tile[dim] % packed[dim], tile[dim], packed[dim])
    found = [dividing, packed]
    if (
        work.type == "gemm"
        and by_role["m"]
        and not largest.m
        and group.fanouts
        and not {*exact} & {*by_role["m"]}
    ):
        rows = [tile[dim] for dim in by_role["m"]]
        for pieces in _STREAM_PIECES:
            shorter = pack(rows, ceil_div(prod(rows), pieces))
            found.append(packed | dict(zip(by_role["m"], shorter, strict=True)))
    return found


def _dividing(extents: Sequence[Array], room: Array | int) -> list[Array]:
    """The largest block whose extents divide both these and, together, `room`."""
    block: list[Array] = []
    for extent in reversed(extents):
        block.insert(0, np.gcd(extent, room))
        room = room // block[0]
    return block


def _streamed(
    group: FusedGroup,
    work: AssignedOperation,
    primitive: dict[str, Array],
    loops: dict[str, Array],
    warm: Array,
    active: Array,
) -> Array:
    """The leaf's time with its operands' streams, by the rule of `machine.leaf.leaf_cycles`."""
    hardware, operation = group.summary.hardware, work.operation
    streams: list[tuple[str, bool, Any]] = [
        (name, False, 1) for name in dict.fromkeys(operation.inputs)
    ]
    streams.append((operation.output, True, 1))
    if warm.any():
        streams.append((operation.output, False, warm))
    # For each loop that any leaf has: whether it runs, and the steps of the loops down to it.
    nest: dict[str, tuple[Array, Array]] = {}
    steps: Any = 1.0
    for dim, count in loops.items():
        if (runs := count > 1).any():
            nest[dim] = runs, (steps := steps * count)
    # Cycles by level and direction: for one tile of each stream, and for all the others.
    exposed: dict[tuple[str, bool], Any] = defaultdict(float)
    hidden: dict[tuple[str, bool], Any] = defaultdict(float)
    for name, written, present in streams:
        dims, level = operation.tensors[name].dims, work.paths[name][-1]
        tiles: Any = 1.0
        for runs, steps in (loop for dim, loop in nest.items() if dim in dims):
            tiles = np.where(runs, steps, tiles)
        rate = stream_bytes_per_cycle(hardware, level, work.unit, written)
        cycles = prod([primitive[dim] for dim in dims], start=present * group.bits(name) / 8 / rate)
        exposed[level, written] = exposed[level, written] + cycles
        hidden[level, written] = hidden[level, written] + cycles * (tiles - 1)
    fill, drain = (
        most(*(cycles for (_, written), cycles in exposed.items() if written == way))
        for way in (False, True)
    )
    return np.asarray(fill + most(active, *hidden.values()) + drain)
