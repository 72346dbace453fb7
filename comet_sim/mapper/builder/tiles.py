"""The tiles and loop counts that follow from a stage's factors."""

from collections.abc import Container, Iterable, Mapping
from math import gcd, prod

from comet_sim.mapper.builder.choice import Stage
from comet_sim.mapper.builder.group import AssignedOperation, FusedGroup
from comet_sim.mapper.builder.traffic import StageCollective


class Tiles:
    def __init__(self, group: FusedGroup, stage: Stage) -> None:
        self.group = group
        self.stage = stage
        self.pieces = pieces = dict.fromkeys(group.sizes, 1)
        for factors in (*stage.temporal, *stage.spatial):
            for dim, factor in factors:
                pieces[dim] *= factor
        extents = {dim: -(-size // pieces[dim]) for dim, size in group.sizes.items()}
        self.padded = [d for d, size in group.sizes.items() if extents[d] * pieces[d] != size]
        # The tile of one memory at each depth, from the root's to a core's.
        self.extents = [extents]
        for temporal, spatial in zip(stage.temporal[::-1], stage.spatial[::-1], strict=True):
            extents = dict(extents)
            for dim, factor in (*temporal, *spatial):
                extents[dim] *= factor
            self.extents.insert(0, extents)
        # (depth, dimension, count), outermost first.
        self.loops = [(i, d, f) for i, factors in enumerate(stage.temporal) for d, f in factors]

    def tile(self, work: AssignedOperation, depth: int) -> dict[str, int]:
        """What one instance at `depth` has of a work."""
        if not work.gathered:
            return self.extents[depth]
        return {**self.extents[depth], **{dim: self.extents[0][dim] for dim in self.group.whole}}

    def spread(self, work: AssignedOperation, depth: int) -> dict[str, int]:
        joined = self.group.whole if work.gathered else ()
        return {dim: factor for dim, factor in self.stage.spatial[depth] if dim not in joined}

    def changes(self, depth: int, ranged: Container[str], dims: Container[str]) -> tuple[int, int]:
        """How often a tile with `dims` changes in the loops on `ranged` down to `depth`.

        The second figure is the number of different tiles.
        """
        steps = changes = distinct = 1
        for at, dim, count in self.loops:
            if at > depth:
                break
            if dim in ranged:
                steps *= count
                if dim in dims:
                    changes = steps
                    distinct *= count
        return changes, distinct

    def rounds(self, exchange: StageCollective) -> int:
        """How many times a collective runs."""
        ranged = self.group.operations[exchange.work].dims
        return self.changes(exchange.depth, ranged, exchange.dims)[1]

    def results(
        self, depth: int, ranged: Container[str], dims: Container[str] | None = None
    ) -> tuple[int, int]:
        """How many of the stage's last results the changes of such a tile are spread over.

        The first figure counts a core's results, and the second those that go to the root.
        """
        steps = outer = 1
        found = 1, 1
        for at, dim, count in self.loops:
            if at <= depth and dim in ranged:
                if dim in self.group.result_dims:
                    steps *= count
                    outer *= 1 if at else count
                if dims is None or dim in dims:
                    found = steps, outer
        return found

    def held(self, dims: Iterable[str], across: Container[str]) -> int:
        """How many tiles with `dims` wait in a buffer for the end of a loop on `across`."""
        start = next((i for i, loop in enumerate(self.loops) if loop[1] in across), None)
        return 1 if start is None else prod(f for _, d, f in self.loops[start:] if d in dims)


def on_mesh(spread: Mapping[str, int], width: int) -> list[Mapping[str, int]]:
    """The factors along the mesh's X and Y."""
    along_x = {}
    for dim, factor in spread.items():
        along_x[dim] = gcd(factor, width)
        width //= along_x[dim]
    return [along_x, {dim: factor // along_x[dim] for dim, factor in spread.items()}]
