"""The heuristic: start from a plain tiling, and take single steps while they make it cheaper."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import permutations, product
from math import gcd, inf, log2, prod
from random import Random

from comet_sim.mapper.builder.choice import Factors, Stage
from comet_sim.mapper.builder.cost import StageCost, cost
from comet_sim.mapper.builder.group import FusedGroup

# A place for factors: (depth, temporal).
Slot = tuple[int, bool]
# Multiply the factor of a dimension in a slot by a prime, or with a negative one divide it.
Change = tuple[Slot, str, int]
Score = Callable[[Stage], float]

_LARGEST_PRIME = 61
_TOO_BIG = 1e100
# The cost model cannot tell tilings apart to a few percent. Among such, these shares of the time
# favour plain mappings, less traffic, and fewer and larger tasks, which are quicker to simulate.
_PADDING, _SINGLE_SLOTS, _COLLECTIVES = 0.08, 0.03, 0.04
_EFFORT, _DOUBLED_TASKS = 0.02, 0.005
# And this share for each doubling of the simulator's work, from about half a second up.
_DOUBLED_SIMULATION, _QUICK_SIMULATION = 0.02, 20_000


def best_stage(
    group: FusedGroup, share: float, effort: int, start: Stage | None = None
) -> tuple[Stage, StageCost]:
    """The cheapest stage found in about `effort` looks at the cost model; it may not fit."""
    seen: dict[Stage, tuple[float, StageCost]] = {}

    def score(stage: Stage) -> float:
        if stage not in seen:
            found = cost(group, stage, share)
            seen[stage] = merit(found), found
        return seen[stage][0]

    rng = Random(effort)
    steps = list(changes(group))
    best = _descend(group, start or _shrunk(group, _plain_stage(group), score), steps, score)
    for _ in range(effort // 20):
        if len(seen) >= effort or not steps:
            break
        stage = _descend(group, _shrunk(group, _kicked(group, best, rng), score), steps, score)
        best = min(best, stage, key=score)
    return best, seen[best][1]


def _kicked(group: FusedGroup, stage: Stage, rng: Random) -> Stage:
    """Far enough from `stage` to settle elsewhere: another tensor stays put in one of the tiles."""
    depth = rng.randrange(len(stage.temporal)) if rng.random() < 0.3 else 0
    loops = dict(stage.temporal[depth])
    for dim in group.loopable[depth]:
        change = ((depth, True), dim, -loops[dim] if dim in loops else 4)
        if rng.random() < 0.6:
            stage = stepped(group, stage, (change,)) or stage
    for step in rng.choices(changes(group), k=6):
        stage = stepped(group, stage, step) or stage
    order = sorted(stage.temporal[depth], key=lambda loop: (loop[0] in group.private, rng.random()))
    temporal = (*stage.temporal[:depth], tuple(order), *stage.temporal[depth + 1 :])
    return stage._replace(temporal=temporal)


def merit(found: StageCost) -> float:
    """What the heuristic minimises. A stage that does not fit is worse than any that does."""
    if found.fullness > 1:
        return _TOO_BIG * (found.fullness + 1e-3 * log2(found.cycles))
    cycles = found.cycles + _EFFORT * found.effort
    extra = _PADDING * found.padded + _SINGLE_SLOTS * (not found.double_buffered)
    extra += _COLLECTIVES * found.collectives + _DOUBLED_TASKS * log2(found.tasks)
    extra += _DOUBLED_SIMULATION * log2(1 + found.simulated / _QUICK_SIMULATION)
    return cycles * (1 + extra)


def _descend(
    group: FusedGroup, stage: Stage, steps: list[tuple[Change, ...]], score: Score
) -> Stage:
    improved = True
    while improved:
        before = stage
        for step in steps:
            while (other := stepped(group, stage, step)) and score(other) < score(stage):
                stage = other
        stage = min((stage, *rearranged(group, stage)), key=score)
        improved = stage != before
    return stage


def _shrunk(group: FusedGroup, stage: Stage, score: Score) -> Stage:
    """Cuts the tiles, each time where it helps most, until they fit."""
    cuts = [step for step in changes(group) if len(step) == 1 and step[0][2] > 0]
    while score(stage) >= _TOO_BIG:
        options = [other for step in cuts if (other := stepped(group, stage, step))]
        best = min(options, key=score, default=None)
        if best is None or score(best) == inf or score(best) > score(stage) * 1.001:
            break
        stage = best
    return stage


def _pinned_stage(group: FusedGroup) -> Stage:
    depths = range(len(group.fanouts))
    temporal, spatial = (
        tuple(
            tuple((d, f) for d, f in group.pinned.get((depth, kind), {}).items() if f > 1)
            for depth in depths
        )
        for kind in (True, False)
    )
    names = tuple(operation.name for operation in group.run)
    return Stage(names, group.dataflow, temporal, spatial, algorithm=group.settings.algorithm)


def _plain_stage(group: FusedGroup) -> Stage:
    """The largest dimensions spread over the instances, and no loops but the pinned ones."""
    stage = _pinned_stage(group)
    for depth in reversed(range(len(group.fanouts))):
        dims = sorted(group.spreadable[depth], key=lambda dim: -group.sizes[dim])
        for dim in sorted(dims, key=lambda dim: dim not in group.must_spread):
            even = gcd(group.sizes[dim], group.fanouts[depth])
            for prime in primes(even) or [2] * (dim in group.must_spread):
                step = (((depth, False), dim, prime),)
                while other := stepped(group, stage, step, lenient=True):
                    stage = other
                    if even == 1 or group.sizes[dim] % (_pieces(stage, dim) * prime):
                        break
    return stage


def primes(number: int) -> list[int]:
    """The small prime factors."""
    found: list[int] = []
    for candidate in range(2, min(number, _LARGEST_PRIME) + 1):
        if number % candidate == 0 and all(candidate % prime for prime in found):
            found.append(candidate)
    return found


def slots(group: FusedGroup, dim: str) -> list[Slot]:
    """Where the builder is free to put factors of a dimension."""
    return [
        (depth, temporal)
        for depth, temporal in product(range(len(group.fanouts)), (True, False))
        if dim in (group.loopable if temporal else group.spreadable)[depth]
        and dim not in group.pinned.get((depth, temporal), ())
    ]


@lru_cache(maxsize=256)
def changes(group: FusedGroup) -> tuple[tuple[Change, ...], ...]:
    """Cut or join pieces in one slot, move a factor to another slot, or trade it for another's."""
    singles: list[Change] = [
        (slot, dim, prime)
        for dim, size in group.sizes.items()
        for slot in slots(group, dim)
        for prime in sorted({2, *primes(size), *primes(1 if slot[1] else group.fanouts[slot[0]])})
    ]
    found: list[tuple[Change, ...]] = [
        ((s, d, p * sign),) for s, d, p in singles for sign in (1, -1)
    ]
    for (slot, dim, prime), (to, other, factor) in permutations(singles, 2):
        if dim == other and prime == factor:
            found.append(((slot, dim, -prime), (to, dim, prime)))
        elif slot == to:
            found.append(((slot, dim, -prime), (slot, other, factor)))
        elif (
            prime == factor == 2 and dim < other and {(to, dim, 2), (slot, other, 2)} <= {*singles}
        ):
            found.append(((slot, dim, -2), (to, other, -2), (to, dim, 2), (slot, other, 2)))
    return tuple(found)


def stepped(
    group: FusedGroup, stage: Stage, step: tuple[Change, ...], *, lenient: bool = False
) -> Stage | None:
    """None if the step cannot be taken, or leads out of the dataflow."""
    tables = {True: list(stage.temporal), False: list(stage.spatial)}
    for (depth, temporal), dim, prime in step:
        factors = dict(tables[temporal][depth])
        old = factors.get(dim, 1)
        if (prime < 0 and old % prime) or dim in group.pinned.get((depth, temporal), ()):
            return None
        factors[dim] = old * prime if prime > 0 else old // -prime
        if not temporal and prod(factors.values()) > group.fanouts[depth]:
            return None
        pairs = [pair for pair in factors.items() if pair[1] > 1]
        if old == 1:
            pairs.sort(key=lambda pair: (group.inwardness[pair[0]], "" if temporal else pair[0]))
        tables[temporal][depth] = tuple(pairs)
    other = stage._replace(temporal=tuple(tables[True]), spatial=tuple(tables[False]))
    for _, dim, prime in step:
        size, pieces = group.sizes[dim], _pieces(other, dim)
        # More pieces are of use only while they make the tile smaller.
        if prime > 0 and pieces > size and pieces >= size * prime:
            return None
    return other if lenient or keeps_dataflow(group, other) else None


def keeps_dataflow(group: FusedGroup, stage: Stage) -> bool:
    spread = (dim for factors in stage.spatial for dim, _ in factors)
    return not group.must_spread or not group.must_spread.isdisjoint(spread)


def _pieces(stage: Stage, dim: str) -> int:
    return prod(f for factors in (*stage.temporal, *stage.spatial) for d, f in factors if d == dim)


def rearranged(group: FusedGroup, stage: Stage) -> Iterator[Stage]:
    """With one loop moved within its tile, turned on the mesh, or with the other binding."""
    for depth, loops in enumerate(stage.temporal):
        for old, new in permutations(range(len(loops)), 2):
            order = list(loops)
            order.insert(new, order.pop(old))
            temporal = (*stage.temporal[:depth], tuple(order), *stage.temporal[depth + 1 :])
            yield stage._replace(temporal=temporal)
    for depth, spread in enumerate(stage.spatial):
        for other in orientations(group, depth, spread)[1:]:
            spatial = (*stage.spatial[:depth], other, *stage.spatial[depth + 1 :])
            yield stage._replace(spatial=spatial)
    if group.operations[1:]:
        yield stage._replace(binding="sequential" if stage.binding == "pipeline" else "pipeline")


def orientations(group: FusedGroup, depth: int, spread: Factors) -> list[Factors]:
    """The first factors lie along the mesh's rows. With several ports, multicasts feel that."""
    turns = len(spread) if group.summary.hardware.memory(group.levels[depth][0]).ports > 1 else 1
    return [spread[turn:] + spread[:turn] for turn in range(max(turns, 1))]


def factorings(group: FusedGroup) -> Iterator[Stage]:
    """Every way to put factors that divide the sizes into the free slots, in the usual order."""
    places = [(slot, dim) for dim in group.sizes for slot in slots(group, dim)]

    def rest(stage: Stage, at: int) -> Iterator[Stage]:
        if at == len(places):
            yield from [stage] if keeps_dataflow(group, stage) else []
            return
        yield from rest(stage, at + 1)
        slot, dim = places[at]
        left, spare = divmod(group.sizes[dim], _pieces(stage, dim))
        for factor in () if spare else _divisors(left):
            if other := stepped(group, stage, ((slot, dim, factor),), lenient=True):
                yield from rest(other, at + 1)

    return rest(_pinned_stage(group), 0)


def _divisors(number: int) -> list[int]:
    """Those above 1 that are made of small primes."""
    found = [1]
    for prime in primes(number):
        powers = [prime**n for n in range(number.bit_length()) if number % prime**n == 0]
        found = [divisor * power for divisor in found for power in powers]
    return sorted(found)[1:]
