"""A quick estimate of the time of many tilings, good enough to draw up a short list to simulate.

A stage is a pipeline: fills, the matrix unit, the vector unit, collectives and drains. It takes as
long as its busiest part, plus one tile's time in each of the others. A transfer whose buffer has no
room for a second tile overlaps with nothing. Every figure here is an array, with an element for
each tiling.
"""

from collections import defaultdict
from itertools import pairwise, permutations
from math import prod
from typing import Any, NamedTuple

import numpy as np

from comet_sim.machine.combining import can_fetch, combiner
from comet_sim.machine.leaf import tiles_in_launch
from comet_sim.machine.protocols import library_calls
from comet_sim.mapper.builder.arrays import Array, most
from comet_sim.mapper.builder.buffers import Fit, fit
from comet_sim.mapper.builder.group import FusedGroup
from comet_sim.mapper.builder.leaves import leaf_times
from comet_sim.mapper.builder.tilings import Tilings
from comet_sim.mapper.builder.traffic import StageCollective, TileMove, Traffic, traffic_for

# Traffic at the root memory takes most of the energy, so it counts this many times in the effort.
_ROOT_WEIGHT = 6
# A collective shares links and ports with its own other steps, other groups, fills and drains.
_CROWDING = 1.5
# Multicasts to children that form no block of the mesh load a memory's ports this unevenly.
_SCATTERED = 2
# The rate at which partial sums are added is taken from a tile of this many elements.
_SAMPLE_ELEMENTS = 2**16
# A library's time for a collective is interpolated between these sizes.
_SAMPLE_BYTES = [0, *(8**n for n in range(4, 10)), 2**44]


class Estimates(NamedTuple):
    # Infinite for a tiling that does not fit.
    cycles: Array
    # The cycles for which all parts are busy, added up.
    effort: Array
    # The fullest buffer's need over its size. Infinite for a tiling that breaks a rule.
    fullness: Array


class _Part:
    """One part of the pipeline, and its cycles."""

    def __init__(self) -> None:
        # In all, and for one tile.
        self.total: Any = 0.0
        self.one: Any = 0.0
        # For a core's first result, and for the first that goes to the root.
        self.first: Any = 0.0
        self.lead: Any = 0.0
        # The flight of one tile, during which the part is free, and the most tiles of one tensor.
        self.latency = 0.0
        self.tiles: Any = 1.0
        # Those in which the parts that depend on it stand still, and of those, the ones in which
        # only the matrix unit does.
        self.exposed: Any = 0.0
        self.starving: Any = 0.0
        # For each operand of a product that it brings to the cores: the cycles of one tile, how
        # many tiles there are, and how many flows carry one.
        self.operands: list[tuple[Array, Array, Array]] = []

    def add(self, cycles: Array, times: Array, results: tuple[Array, Array]) -> None:
        total = cycles * times
        self.total = self.total + total
        self.one = self.one + cycles
        self.first = self.first + total / results[0]
        self.lead = self.lead + total / results[1]
        self.tiles = np.maximum(self.tiles, times)


# By (late, depth, name). The late parts are those that wait for a finished sum.
_Parts = dict[tuple[bool, int, str], _Part]


def estimate(tilings: Tilings, share: float = 1) -> Estimates:
    """`share` is how much of each buffer may be used."""
    found, fitting = Estimates(*np.full((3, tilings.count), np.inf)), []
    for moved, columns in _by_traffic(tilings):
        alike = tilings.select(columns)
        room = fit(alike, moved, share)
        fullness = np.where(
            sound(alike), most(np.zeros(alike.count), *room.fullness.values()), np.inf
        )
        found.fullness[columns] = fullness
        fits = np.flatnonzero(fullness <= 1)
        if 2 * len(fits) > alike.count:
            # To time the others too costs less than to work out the loops of the rest anew.
            fitting.append((columns, alike, moved, room))
        elif len(fits):
            single = {key: refused[fits] for key, refused in room.single.items()}
            room = Fit({}, single, room.hands_over[fits])
            fitting.append((columns[fits], alike.select(fits), moved, room))
    if not fitting:
        return found
    # A leaf's time does not depend on the traffic, so all the sets are timed together.
    fits = np.flatnonzero(found.fullness <= 1)
    leaves = np.ones((len(tilings.group.works), tilings.count))
    leaves[:, fits] = leaf_times(tilings, fits)
    for columns, alike, moved, room in fitting:
        timed = _timed(alike, moved, room, leaves[:, columns])
        found.cycles[columns], found.effort[columns] = timed
    found.cycles[found.fullness > 1] = found.effort[found.fullness > 1] = np.inf
    return found


def _by_traffic(tilings: Tilings) -> list[tuple[Traffic, Array]]:
    """The columns, in sets that need the same transfers and collectives."""
    sets: dict[object, tuple[Traffic, list[Array]]] = {}
    for spread, columns in tilings.by_spread_sums():
        moved = traffic_for(tilings.group, spread)
        # The dimension that a collective names makes no difference to its time.
        key = (
            moved.moves,
            *(e._replace(dimension="") for e in moved.exchanges),
            *moved.homes.items(),
        )
        sets.setdefault(key, (moved, []))[1].append(columns)
    return [(moved, np.sort(np.concatenate(columns))) for moved, columns in sets.values()]


def sound(tilings: Tilings) -> Array:
    """Whether each tiling has the instances that it uses, and would compute the right result."""
    group, core = tilings.group, len(tilings.group.fanouts)
    shared = set(group.dims) - group.private
    right = tilings.innermost(core, shared) < tilings.outermost(group.private)
    if group.pieced:
        later = {dim for work in group.works if work.gathered for dim in work.operation.dims}
        right &= tilings.innermost(core, later - group.whole - group.private) < tilings.outermost(
            group.whole
        )
    used = tilings.spatial.prod(axis=1) * tilings.instances
    right &= (used <= np.array(group.fanouts, int)[:, None]).all(axis=0)
    for dim in group.carried & group.summed:
        # An online softmax must begin with a key that counts, on every core.
        row, hidden = group.dims.index(dim), group.sizes[group.mask.query] if group.mask else 1
        steps = zip(tilings.spatial[:, row], tilings.extents[1:], strict=True)
        start = sum((count - 1) * extents[dim] for count, extents in steps)
        right &= start <= max(0, group.sizes[dim] - hidden)
    return np.asarray(right)


def _timed(tilings: Tilings, moved: Traffic, room: Fit, leaves: Array) -> tuple[Array, Array]:
    """The cycles and the effort of tilings that fit, given their `leaf_times`."""
    group, core = tilings.group, len(tilings.group.fanouts)
    parts: _Parts = defaultdict(_Part)
    visible = _visible(tilings)
    for move in moved.moves:
        _add_move(parts, tilings.seen_by(group.works[move.work]), move, moved, room, visible)
    overlapped = (tilings.pipelined > 0) & room.hands_over
    for index, work in enumerate(group.works):
        cycles, own = leaves[index], tilings.seen_by(work)
        runs = own.iterations(core, group.repeats[index])
        if group.mask and group.mask.key in group.repeats[index]:
            runs = runs * visible
        results = own.results(core, work.operation.dims)
        if work.type != "gemm" and group.repeats[index] <= {*group.result_dims}:
            # It works on finished sums, so a result waits only for its own turn of it.
            results = runs, own.iterations(0, group.repeats[index])
        unit, made = group.summary.hardware.unit(work.unit), work.operation.tensors
        if opening := unit.overhead_cycles(1) - unit.overhead_cycles(0):
            # Paid for each matrix of each new result, and shared out here over the leaf's runs.
            tiles = own.iterations(core, set(made[work.operation.output].dims) - group.carried)
            m, n, batch = (
                tilings.product(tilings.extents[core][d] for d in work.roles[role])
                for role in ("m", "n", "batch")
            )
            tiles = tiles * batch * unit.output_tiles(m, n)
            tiles = tiles - tiles_in_launch(group.summary.hardware, unit)
            cycles = cycles + opening * tiles / runs
        late = overlapped & (work.type != "gemm")
        parts[False, core, ""].add(cycles * ~late, runs, results)
        if work.type != "gemm":
            parts[True, core, ""].add(cycles * late, runs, results)
    for exchange in [each for each in moved.exchanges if each.depth]:
        cycles, rounds = _exchange(tilings, exchange)[0], rounds_of(tilings, exchange)[1]
        results = tilings.results(exchange.depth, exchange.dims)
        inline = ~overlapped & (exchange.before < len(group.works))
        each = rounds, tilings.iterations(0, exchange.dims)
        parts[False, core, ""].add(cycles * inline, rounds, each)
        parts[True, exchange.depth - 1, "links"].add(cycles * ~inline, rounds, results)
    effort = sum(part.total * (1 if at else _ROOT_WEIGHT) for (_, at, _), part in parts.items())
    units = parts[False, core, ""]
    units.total = units.total + sum([_crowded_out(part, units.total) for part in parts.values()])
    apart = sum([_add_between_chips(parts, tilings, e) for e in moved.exchanges if not e.depth])
    return _pipelined(parts, tilings) + apart, np.asarray(effort)


def _crowded_out(part: _Part, busy_cycles: Array) -> Any:
    """The cycles for which the units wait, because one operand's tile holds up another's.

    Flows share a network equally. While a tile that seldom changes is on its way, the tiles of an
    operand that changes at every step come slowly, and two slots cannot bridge that.
    """
    waits: Any = 0.0
    for (long, seldom, many), (short, often, few) in permutations(part.operands, 2):
        if (unlike := often >= 2 * seldom).any():
            lasting, slowed = long * (1 + few / many), short * (1 + many / few)
            lost = np.clip(lasting * (1 - busy_cycles / often / slowed), 0, long)
            waits = np.maximum(waits, unlike * lost * (seldom - 1))
    return waits


def _visible(tilings: Tilings) -> Array | float:
    """The share of the innermost loop on the keys that a causal mask leaves to run."""
    group, mask = tilings.group, tilings.group.mask
    if mask is None or any(mask.key in group.made[n].tensors[n].dims for n in group.kept):
        return 1
    query, key = map(group.dims.index, (mask.query, mask.key))
    place = tilings.innermost(len(group.fanouts), [mask.key])
    # Over the loops on the queries around that loop, the last query is this on average.
    last_query = tilings.extents[0][mask.query] * group.chips.get(mask.query, 1)
    steps = np.ones(tilings.count)
    for depth, counts in enumerate(tilings.temporal):
        stride = tilings.extents[depth][mask.query] / counts[query]
        around = tilings.places[depth, query] < place
        last_query = last_query - around * (counts[query] - 1) * stride / 2
        steps = np.where(counts[key] > 1, counts[key], steps)
    shift = group.problem.sizes[mask.key] - group.problem.sizes[mask.query]
    seen = last_query + shift
    if mask.window:
        queries = tilings.extents[-1][mask.query] * tilings.spatial[:, query].prod(axis=0)
        seen = np.minimum(seen, mask.window + queries - 1)
    share = np.minimum(1, seen / group.sizes[mask.key])
    # A loop that fills a shared memory runs for as long as any dealt tile beneath it needs.
    shared = (tilings.instances[1:] > 1).any(axis=0) & (tilings.innermost(0, [mask.key]) == place)
    return np.where(shared, 1, share + (1 - share) / steps)


def _add_move(
    parts: _Parts,
    tilings: Tilings,
    move: TileMove,
    moved: Traffic,
    room: Fit,
    visible: Array | float,
) -> None:
    group, depth, dims = tilings.group, move.depth, move.dims
    work, hardware = group.works[move.work], group.summary.hardware
    ranged, tile = work.operation.dims, tilings.extents[depth + 1]
    elements = tilings.elements(move.work, move.tensor, tile) * tilings.union(depth + 1, dims)
    size_bytes = elements * (group.bits(move.tensor) / 8)
    pipe = group.summary.pipe(move.target, move.child, move.drains)
    spread = tilings.spread[depth]
    if move.drains:
        # One child writes what several have worked out alike, or have combined.
        combined = any(e.tensor == move.tensor and e.depth > depth for e in moved.exchanges)
        spread = {d: f for d, f in spread.items() if d in (dims if combined else ranged)}
    distinct = tilings.product(count for dim, count in spread.items() if dim in dims)
    distinct *= tilings.instances[depth]
    copies = tilings.product(count for dim, count in spread.items() if dim not in dims)
    if pipe.multicasts and group.settings.multicast:
        along_x, block = tilings.sharing_a_row(depth, pipe.mesh, spread.keys() - dims)
        pace, transfers = distinct * pipe.multicast_pace(along_x, copies / along_x), distinct
        if hardware.memory(move.target).ports > 1 and pipe.mesh[1] > 1:
            pace *= np.where(block | (copies == 1), 1, _SCATTERED)
    else:
        pace, transfers = distinct * copies * pipe.together, distinct * copies
    cycles = size_bytes * np.maximum(pipe.alone, pace * tilings.real_share(dims))
    cycles = np.maximum(cycles, np.maximum(pipe.issue_alone, transfers * pipe.issue_together))
    if move.drains and copies.max() > 1:
        # The parts meet in the parent. All children but one fetch the running sum and add to it.
        adding = combiner(hardware, move.target, "add", _SAMPLE_ELEMENTS).cycles / _SAMPLE_ELEMENTS
        joining = elements * adding
        if can_fetch(hardware, move.target, move.child):
            down = group.summary.pipe(move.target, move.child, False)
            pace = np.maximum(down.alone, distinct * (copies - 1) * down.together)
            joining += size_bytes * pace + down.latency_cycles
        cycles += joining * (copies > 1)
    times = tilings.changes(depth, ranged, dims)
    again = times - tilings.iterations(depth, dims)
    innermost = depth == len(group.fanouts) - 1
    if group.mask and group.mask.key in dims:
        # Only the innermost loop on the keys ends early.
        deepest = tilings.innermost(len(group.fanouts), [group.mask.key])
        times = times * np.where(tilings.innermost(depth, [group.mask.key]) == deepest, visible, 1)
    part = parts[move.drains, depth, pipe.network]
    part.add(cycles, times - again if move.drains else times, tilings.results(depth, dims))
    part.latency = max(part.latency, pipe.latency_cycles)
    if innermost and work.type == "gemm" and not move.drains:
        part.operands.append((cycles, times, transfers))
    if hardware.memory(move.target).cache_bytes:
        # The memory behind the cache sees each tensor once.
        once = group.elements(move.work, move.tensor, group.sizes) * group.bits(move.tensor) / 8
        memory = parts[move.drains, depth, "memory"]
        first = np.minimum(once, size_bytes * distinct)
        memory.add(first * pipe.uncached, once / first, tilings.results(depth, dims))
    if move.drains and again.any():
        # Partial sums go up and come back, without waiting for a finished one.
        for key in ((False, depth, pipe.network), (False, depth, "partial sums")):
            parts[key].total = parts[key].total + cycles * again
    if (single := room.single[move.tensor, move.child]).any():
        exposed = single * (cycles + pipe.latency_cycles) * (times - 1)
        part.exposed = part.exposed + exposed
        if innermost and work.type == "gemm" and not move.drains:
            part.starving = part.starving + exposed


def rounds_of(tilings: Tilings, exchange: StageCollective) -> tuple[Array, Array]:
    """How often the tile of a collective changes, and how many times the collective runs."""
    ranged = tilings.group.operations[exchange.work].dims
    changes = tilings.changes(exchange.depth, ranged, exchange.dims)
    return changes, tilings.iterations(exchange.depth, exchange.dims)


def _add_between_chips(parts: _Parts, tilings: Tilings, exchange: StageCollective) -> Array:
    """Returns the cycles of a collective that nothing overlaps with; any other becomes a part."""
    group, (cycles, sent_bytes) = tilings.group, _exchange(tilings, exchange)
    late, (changes, rounds) = exchange.before > 0, rounds_of(tilings, exchange)
    # Inside a loop on its sum, no tile is finished until the last pass.
    apart = (rounds == 1) | (late & (changes > rounds)) | (not group.settings.overlap)
    parts[late, 0, "links"].add(cycles * ~apart, rounds, tilings.results(0, exchange.dims))
    for up in (False, True) if group.spine[1:] else ():
        pipe = group.summary.pipe(group.spine[0], group.spine[1], up)
        port = parts[up, 0, pipe.network]
        port.total = port.total + ~apart * sent_bytes * pipe.together * rounds
    return np.asarray(apart * cycles * rounds)


def _exchange(tilings: Tilings, exchange: StageCollective) -> tuple[Array, Array]:
    """The cycles of one such collective, and the bytes that each party sends and receives."""
    group, depth, core = tilings.group, exchange.depth, len(tilings.group.fanouts)
    tile = tilings.extents[depth]
    elements = tilings.product(tile[dim] for dim in exchange.dims)
    if depth < core:
        before = tilings.iterations(depth - 1, exchange.dims)
        elements *= before / tilings.iterations(depth, exchange.dims)
    size_bytes = elements * (group.bits(exchange.tensor) / 8)
    if depth:
        pipe = group.summary.peers(group.spine[depth])
        summed = [i for i, dim in enumerate(group.dims) if dim in group.summed]
        spanned = [at - 1 for at, level in enumerate(group.spine) if level in exchange.levels]
        parties = tilings.spatial[spanned][:, summed].prod(axis=(0, 1))
        sent = size_bytes * (parties - 1 if exchange.kind == "gather" else 2 - 2 / parties)
        step = pipe.latency_cycles + pipe.issue_alone
        cycles = _CROWDING * (sent * pipe.alone + 2 * np.log2(parties) * step)
        return cycles + elements / group.summary.lanes * bool(exchange.reduction_op), sent
    return among_chips(group, exchange.kind, size_bytes)


def among_chips(group: FusedGroup, kind: str, size_bytes: Any) -> tuple[Any, Any]:
    """As `_exchange`, for a collective among the chips. Cutting it up never makes it quicker."""
    chips, reduces = prod(group.chips.values()), kind == "allreduce"
    sent = size_bytes * (chips - 1) / chips * (1 + reduces)
    calls = [library_calls(group.summary.hardware, kind, chips, n) for n in _SAMPLE_BYTES]
    if calls[0]:
        return np.interp(size_bytes, _SAMPLE_BYTES, [each[0].cycles for each in calls]), sent
    # An all-reduce goes both ways round the ring.
    pipe = group.summary.peers(group.spine[0])
    cycles = _CROWDING * sent * pipe.alone / (2 if reduces and chips > 2 else 1)
    return cycles + chips * pipe.latency_cycles + group.summary.startup_cycles, sent


def _pipelined(parts: _Parts, tilings: Tilings) -> Array:
    group, core = tilings.group, len(tilings.group.fanouts)
    outer, outer_results = tilings.iterations(0, group.dims), tilings.results(0, group.dims)[1]
    # Parts at one depth work side by side, so only the slowest of them delays a tile.
    ones: dict[tuple[bool, int, bool], Any] = defaultdict(float)
    # What is left to do after the root's last fill, before its first drain, and before the first
    # finished sum.
    tail = lead = first_sum = longest = np.zeros(tilings.count)
    for (late, depth, name), part in parts.items():
        key = late, depth, name == "links"
        ones[key] = most(ones[key], part.one + part.latency)
        # A tile with one slot starts when the others of its part do, and shares the way with them.
        part.exposed = most(part.exposed, np.minimum(2 * part.exposed, part.total))
        if depth:
            tail = most(tail, part.total / (outer_results if late else outer) - part.one)
            lead = most(lead, part.lead - part.one)
        if not late:
            first_sum = most(first_sum, part.first - part.one)
    starving = sum([part.starving for part in parts.values()])
    for (late, depth, _), part in parts.items():
        waits = (first_sum if late else 0) if depth else most(first_sum, lead) if late else tail
        above = [other for (_, at, _), other in parts.items() if at <= depth and other is not part]
        waits = waits + sum([other.exposed for other in above])
        if late and depth == core:
            waits = waits - starving
        longest = most(longest, part.total - part.one + waits)
        if part.latency:
            # Two slots take turns: each is filled, waits out the flight, and is used.
            using = most(0, *(p.total - p.one for (_, at, _), p in parts.items() if at > depth))
            turn = (part.total + using) / part.tiles + part.latency
            longest = most(longest, (part.tiles - 1) * turn / 2)
    for depth, (parent, child) in enumerate(pairwise(group.spine)):
        cached = group.summary.hardware.memory(parent).cache_bytes
        network = "memory" if cached else group.summary.pipe(parent, child, True).network
        down, up = (parts.get((late, depth, network)) for late in (False, True))
        if down and up:
            spilled = 0 if cached else parts.get((False, depth, "partial sums"), _Part()).total
            busy = down.total - down.one, up.total - up.one + spilled
            shared = group.summary.interference(parent, child) * np.minimum(*busy)
            longest = most(longest, np.maximum(*busy) + shared)
    return np.asarray(sum(ones.values()) + longest)
