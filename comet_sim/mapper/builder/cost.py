"""A quick estimate of a stage's time, good enough to rank tilings before any is simulated.

A stage is a pipeline: fills, the matrix unit, the vector unit, collectives and drains. It takes as
long as its busiest part, plus one tile's time in each of the others. A transfer whose buffer has no
room for a second tile overlaps with nothing.
"""

from collections import defaultdict
from functools import lru_cache
from math import inf, log2, prod
from typing import NamedTuple

from comet_sim.machine.combining import can_fetch, combiner
from comet_sim.mapper.builder.buffers import Fit, fit
from comet_sim.mapper.builder.choice import Factors, Stage
from comet_sim.mapper.builder.group import FusedGroup
from comet_sim.mapper.builder.hardware_summary import Pipe
from comet_sim.mapper.builder.leaves import leaf
from comet_sim.mapper.builder.tiles import Tiles, on_mesh
from comet_sim.mapper.builder.traffic import StageCollective, TileMove, Traffic, traffic

# Traffic at the root memory takes most of the energy, so it counts this many times in the effort.
_ROOT_WEIGHT = 6
# About how many iterations of a steady loop the simulator runs; it skips the others.
_SIMULATED_ITERATIONS = 7
# About how many transfers and reductions a core makes in one collective.
_COLLECTIVE_STEPS = 6
# A collective shares links and ports with its own other steps, other groups, fills and drains.
_CROWDING = 1.5


class StageCost(NamedTuple):
    cycles: float
    # The fullest buffer's need over its size. Above 1, the stage does not fit.
    fullness: float
    fullest: str
    # What all parts are busy for, added up, and the tasks of one core.
    effort: float = 0
    tasks: int = 1
    padded: bool = False
    double_buffered: bool = True
    collectives: bool = False
    # The tasks and transfers of all cores that the simulator will not be able to skip.
    simulated: int = 0


class _PipelinePart:
    """One part of the pipeline, and its cycles."""

    __slots__ = ("exposed", "first", "lead", "one", "starving", "total")

    def __init__(self) -> None:
        # In all; for one tile; for a core's first result; for the first that goes to the root.
        self.total = self.one = self.first = self.lead = 0.0
        # Those in which the parts that depend on it stand still, and of those, the ones in which
        # only the matrix unit does.
        self.exposed = self.starving = 0.0

    def add(self, cycles: float, times: float, results: tuple[int, int]) -> None:
        self.total += cycles * times
        self.one += cycles
        self.first += cycles * times / results[0]
        self.lead += cycles * times / results[1]


# By (late, depth, name). The late parts are those that wait for a finished sum.
_Parts = dict[tuple[bool, int, str], _PipelinePart]


def cost(group: FusedGroup, stage: Stage, share: float = 1) -> StageCost:
    """`share` is how much of each buffer may be used."""
    tiles, moved = Tiles(group, stage), traffic(group, stage)
    if not _sound(group, tiles):
        return StageCost(inf, inf, "")
    room = fit(group, tiles, moved, share)
    parts: _Parts = defaultdict(_PipelinePart)
    visible = _visible(group, tiles)
    for move in moved.moves:
        _add_move(parts, tiles, move, moved, room, visible)
    overlapped = stage.binding == "pipeline" and room.hands_over
    core, tasks = len(stage.temporal), 0
    for index, work in enumerate(group.works):
        dims = work.operation.dims
        tile = tiles.tile(work, core)
        runs = prod(f for _, d, f in tiles.loops if d in group.repeats[index])
        cycles = leaf(group, index, tuple(tile[dim] for dim in dims)).cycles
        late = overlapped and work.type != "gemm"
        parts[late, core, ""].add(cycles, runs * visible, tiles.results(core, dims))
        tasks += runs
    for exchange in [each for each in moved.exchanges if each.depth]:
        inline = not overlapped and exchange.before < len(group.works)
        part = parts[(False, core, "") if inline else (True, exchange.depth - 1, "links")]
        results = tiles.results(exchange.depth, exchange.dims)
        part.add(_exchange(tiles, exchange)[0], tiles.rounds(exchange), results)
    effort = sum(part.total * (1 if at else _ROOT_WEIGHT) for (_, at, _), part in parts.items())
    apart = sum([_add_between_chips(parts, tiles, e) for e in moved.exchanges if not e.depth])
    cycles = _pipelined(parts, tiles) + apart
    doubled = room.hands_over and not room.single
    spread = any(dim in group.summed for factors in stage.spatial for dim, _ in factors)
    traits = bool(tiles.padded), doubled, spread, _simulated(tiles, moved)
    return StageCost(cycles, room.fullness, room.fullest, effort, tasks, *traits)


def _simulated(tiles: Tiles, moved: Traffic) -> int:
    group, core = tiles.group, len(tiles.stage.temporal)
    # Under a causal mask, no two iterations of a loop on the queries are alike.
    uneven = group.mask.query if group.mask else ""
    loops = [(d, f if d == uneven else min(f, _SIMULATED_ITERATIONS)) for _, d, f in tiles.loops]
    steps = [1] * len(group.works)
    for move in moved.moves:
        steps[move.work] += move.depth == core - 1
    for exchange in moved.exchanges:
        steps[exchange.work] += _COLLECTIVE_STEPS * (exchange.depth == core)
    each = sum(
        count * prod([f for d, f in loops if d in dims])
        for count, dims in zip(steps, group.repeats, strict=True)
    )
    return each * prod([f for factors in tiles.stage.spatial for _, f in factors])


def _sound(group: FusedGroup, tiles: Tiles) -> bool:
    inner = [dim in group.private for _, dim, _ in tiles.loops]
    if inner != sorted(inner):
        return False
    return not any(dim in group.chips for dim in tiles.padded)


def _visible(group: FusedGroup, tiles: Tiles) -> float:
    """The share of the innermost loop on the keys that a causal mask leaves to run."""
    mask = group.mask
    if mask is None or any(mask.key in group.made[n].tensors[n].dims for n in group.kept):
        return 1
    keys = [i for i, (_, dim, _) in enumerate(tiles.loops) if dim == mask.key]
    if not keys:
        return 1
    size = tiles.extents[0][mask.query] * group.chips.get(mask.query, 1)
    last_query: float = size
    for depth, dim, count in tiles.loops[: keys[-1]]:
        if dim == mask.query:
            last_query -= (count - 1) * tiles.extents[depth][dim] / count / 2
    shift = group.problem.sizes[mask.key] - group.problem.sizes[mask.query]
    share = min(1.0, (last_query + shift) / group.sizes[mask.key])
    return share + (1 - share) / tiles.loops[keys[-1]][2]


def _add_move(
    parts: _Parts, tiles: Tiles, move: TileMove, moved: Traffic, room: Fit, visible: float
) -> None:
    group, depth, dims = tiles.group, move.depth, move.dims
    work = group.works[move.work]
    ranged, tile = work.operation.dims, tiles.tile(work, depth + 1)
    size_bytes = prod([tile[dim] for dim in dims]) * group.bits(move.tensor) / 8
    pipe = group.summary.pipe(move.target, move.child, move.drains)
    spread = tuple(tiles.spread(work, depth).items())
    if move.drains:
        # One child writes what several have worked out alike, or have combined.
        combined = any(e.tensor == move.tensor and e.depth > depth for e in moved.exchanges)
        spread = tuple(pair for pair in spread if pair[0] in (dims if combined else ranged))
    cycles = size_bytes * _pace(pipe, spread, dims) + pipe.latency_cycles
    if move.drains and any(dim not in dims for dim, _ in spread):
        # The parts meet in the parent. All children but one fetch the running sum and add to it.
        elements = prod([tile[dim] for dim in dims])
        if can_fetch(group.summary.hardware, move.target, move.child):
            down = group.summary.pipe(move.target, move.child, False)
            fetching = prod(f for _, f in spread) - prod(f for dim, f in spread if dim in dims)
            cycles += size_bytes * max(down.alone, fetching * down.together) + down.latency_cycles
        cycles += combiner(group.summary.hardware, move.target, "add", elements).cycles
    times, different = tiles.changes(depth, ranged, dims)
    if depth == len(group.fanouts) - 1 and not group.carried.isdisjoint(dims):
        cycles *= visible
    part = parts[move.drains, depth, pipe.network]
    part.add(cycles, times, tiles.results(depth, ranged, dims))
    if move.drains and times > different:
        parts[False, depth, pipe.network].total += cycles * (times - different)
    if (move.tensor, move.child) in room.single:
        part.exposed += cycles * (times - 1)
        if depth == len(group.fanouts) - 1 and work.type == "gemm" and not move.drains:
            part.starving += cycles * (times - 1)


@lru_cache(maxsize=4096)
def _pace(pipe: Pipe, spread: Factors, dims: tuple[str, ...]) -> float:
    axes = on_mesh(dict(spread), pipe.mesh[0])
    along_x, along_y = (prod(f for dim, f in axis.items() if dim not in dims) for axis in axes)
    return pipe.cycles_per_byte(
        prod(factor for dim, factor in spread if dim in dims), along_x, along_y
    )


def _add_between_chips(parts: _Parts, tiles: Tiles, exchange: StageCollective) -> float:
    """Returns the cycles of a collective that nothing overlaps with; any other becomes a part."""
    group, (cycles, sent_bytes) = tiles.group, _exchange(tiles, exchange)
    ranged, late = group.operations[exchange.work].dims, exchange.before > 0
    changes, rounds = tiles.changes(0, ranged, exchange.dims)
    # Inside a loop on its sum, no tile is finished until the last pass.
    if not group.settings.overlap or rounds == 1 or (late and changes > rounds):
        return cycles * rounds
    parts[late, 0, "links"].add(cycles, rounds, tiles.results(0, exchange.dims))
    for up in (False, True):
        pipe = group.summary.pipe(group.spine[0], group.spine[1], up)
        parts[up, 0, pipe.network].total += sent_bytes * pipe.together * rounds
    return 0


def _exchange(tiles: Tiles, exchange: StageCollective) -> tuple[float, float]:
    """The cycles of one such collective, and the bytes that each party sends and receives."""
    group, depth = tiles.group, exchange.depth
    inner = min(depth + 1, len(tiles.extents) - 1)
    spread = [dict(factors) for factors in tiles.stage.spatial]
    extents = tiles.extents[inner]
    elements = prod(
        extents[d] * (spread[depth].get(d, 1) if inner > depth else 1) for d in exchange.dims
    )
    size_bytes = elements * group.bits(exchange.tensor) / 8
    pipe = group.summary.peers(group.spine[depth])
    if depth:
        slots = [at - 1 for at, level in enumerate(group.spine) if level in exchange.levels]
        parties = prod(f for at in slots for d, f in spread[at].items() if d in group.summed)
        sent = size_bytes * (parties - 1 if exchange.kind == "gather" else 2)
        cycles = _CROWDING * (sent * pipe.alone + 2 * log2(parties) * pipe.latency_cycles)
    else:
        chips, reduces = group.summary.hardware.chips, exchange.kind == "allreduce"
        sent = size_bytes * (chips - 1) / chips * (1 + reduces)
        # An all-reduce goes both ways round the ring.
        cycles = _CROWDING * sent * pipe.alone / (2 if reduces and chips > 2 else 1)
        cycles += chips * pipe.latency_cycles + group.summary.startup_cycles
    return cycles + (elements / group.summary.lanes if depth and exchange.reduction_op else 0), sent


def _pipelined(parts: _Parts, tiles: Tiles) -> float:
    group = tiles.group
    outer = prod(count for depth, _, count in tiles.loops if depth == 0)
    outer_results = tiles.results(0, group.sizes)[1]
    # Parts at one depth work side by side, so only the slowest of them delays a tile.
    ones: dict[tuple[bool, int, bool], float] = defaultdict(float)
    tail = lead = first_sum = 0.0
    for (late, depth, name), part in parts.items():
        key = late, depth, name == "links"
        ones[key] = max(ones[key], part.one)
        if depth:
            tail = max(tail, part.total / (outer_results if late else outer) - part.one)
            lead = max(lead, part.lead - part.one)
        if not late:
            first_sum = max(first_sum, part.first - part.one)
    longest = 0.0
    exposed = [(depth, part) for (_, depth, _), part in parts.items() if part.exposed]
    for (late, depth, _), part in parts.items():
        waits = (first_sum if late else 0) if depth else max(first_sum, lead) if late else tail
        waits += sum([other.exposed for at, other in exposed if at <= depth and other is not part])
        if late and depth == len(group.fanouts):
            waits -= sum([other.starving for _, other in exposed])
        longest = max(longest, part.total - part.one + waits)
    for depth, levels in enumerate(group.levels[:-1]):
        if group.summary.hardware.memory(levels[0]).half_duplex:
            both = [
                part for (_, at, name), part in parts.items() if at == depth and name != "links"
            ]
            longest = max(longest, sum(part.total - part.one for part in both))
    return sum(ones.values()) + longest
