"""Lists all the mappings of a small problem whose factors divide its sizes."""

from collections.abc import Iterator, Sequence
from itertools import permutations, product
from math import inf, isqrt, prod

from comet_sim.mapper.builder.choice import Factors, Stage
from comet_sim.mapper.builder.cost import estimate
from comet_sim.mapper.builder.group import FusedGroup
from comet_sim.mapper.builder.tilings import Tilings
from comet_sim.mapper.builder.traffic import traffic
from comet_sim.spec.collective import AUTO

# Those that suit every collective that the builder writes, on any network.
_ALGORITHMS = (AUTO, "direct", "ring", "tree")

# Factors by (depth, temporal, dimension).
_Placed = dict[tuple[int, bool, str], int]


def factorings(group: FusedGroup) -> Iterator[Stage]:
    """Every way to put factors that divide the sizes into the tiles, in one order of the loops."""
    depths = range(len(group.fanouts))
    pinned = {(*tile, d): f for tile, factors in group.pinned.items() for d, f in factors.items()}
    free = [
        (depth, temporal, dim)
        for dim, depth, temporal in product(group.dims, depths, (True, False))
        if dim in (group.loopable if temporal else group.spreadable)[depth]
        and (depth, temporal, dim) not in pinned
    ]

    def tiles(placed: _Placed, temporal: bool) -> tuple[Factors, ...]:
        return tuple(
            tuple((d, f) for d in group.dims if (f := placed.get((depth, temporal, d), 1)) > 1)
            for depth in depths
        )

    for placed in _placements(group, pinned, free):
        spatial = tiles(placed, False)
        spread = {dim for factors in spatial for dim, _ in factors}
        if not group.must_spread or group.must_spread & spread:
            names, algorithm = tuple(op.name for op in group.run), group.settings.algorithm
            yield Stage(names, group.dataflow, tiles(placed, True), spatial, algorithm=algorithm)


def _placements(
    group: FusedGroup, placed: _Placed, free: Sequence[tuple[int, bool, str]]
) -> Iterator[_Placed]:
    if not free:
        yield placed
        return
    depth, temporal, dim = free[0]
    left, spare = divmod(group.sizes[dim], prod(f for at, f in placed.items() if at[2] == dim))
    used = prod(f for at, f in placed.items() if at[:2] == (depth, False))
    small = [1] if spare else [n for n in range(1, min(isqrt(left), 2**16) + 1) if left % n == 0]
    for factor in sorted({*small, *(left // n for n in small if not spare)}):
        if temporal or factor == 1 or used * factor <= group.fanouts[depth]:
            yield from _placements(group, placed | {free[0]: factor}, free[1:])


def stages_of(group: FusedGroup) -> Iterator[Stage]:
    """Each factoring that fits, in every order, either way round on the mesh, with each binding."""
    bindings = ("pipeline", "sequential") if group.operations[1:] else ("pipeline",)
    ported = [group.summary.hardware.memory(levels[0]).ports > 1 for levels in group.levels]
    for factored in factorings(group):
        orders = product(*map(permutations, factored.temporal))
        turns = (
            dict.fromkeys((spread, spread[::-1] if matters else spread))
            for spread, matters in zip(factored.spatial, ported, strict=False)
        )
        stages = [
            factored._replace(temporal=temporal, spatial=spatial, binding=binding)
            for temporal, spatial, binding in product(orders, product(*turns), bindings)
        ]
        for stage, cycles in zip(stages, estimate(Tilings.of(group, stages)).cycles, strict=True):
            yield from with_algorithms(group, stage) if cycles < inf else ()


def with_algorithms(group: FusedGroup, stage: Stage) -> list[Stage]:
    if group.settings.algorithm == AUTO and traffic(group, stage).exchanges:
        return [stage._replace(algorithm=name) for name in _ALGORITHMS]
    return [stage]
