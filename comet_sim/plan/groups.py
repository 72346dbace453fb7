"""Who takes part in a collective, and how its tensor is spread afterwards."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from comet_sim.errors import InputError, located
from comet_sim.plan.model import ChildShare, Layout, Participant, TileNode, shared_depth
from comet_sim.spec.mapping import Collective

Groups = tuple[tuple[Participant, ...], ...]


class CollectiveScope(NamedTuple):
    """A collective, with its place in the tile tree and in the machine."""

    node: Collective
    path: tuple[TileNode, ...]
    level_depth: int
    span: tuple[int, ...]
    # The dimensions of its tensor.
    dims: tuple[str, ...]
    # As from `dealt_slots`. Instances of different slots are never in one group.
    slots: dict[tuple[int, int], int]

    def extents(self, layout: Layout) -> dict[str, int]:
        """The tile that one participant holds, if the tensor is spread as in `layout`."""
        return layout.extents(shared_depth(self.path, layout.path), self.level_depth)

    def members(self, layout: Layout) -> list[Participant]:
        extents = self.extents(layout)
        size = tuple(extents[dim] for dim in self.dims)
        return [
            Participant(*found, size) for found in layout.instances(self.level_depth, self.dims)
        ]

    def outside(self, member: Participant) -> tuple[int, ...]:
        """The part of a position that all the members of one group share."""
        return tuple(
            self.slots.get((level_depth, child), 0) if level_depth in self.span else child
            for level_depth, child in enumerate(member.position)
        )


def dealt_slots(
    node: Collective, path: tuple[TileNode, ...], level_depth: int, users: list[Layout]
) -> dict[tuple[int, int], int]:
    """By (level depth, child), the slots of the deals that give the tensor different tiles.

    `users` are the layouts of the operations that have the collective's tensor.
    """
    slots = {}
    for layout in users:
        for deal in layout.dealt:
            if not deal.waves.moves(layout.operation.tensors[node.tensor].dims):
                continue
            inside = any(deal.waves in tile_node.loops for tile_node in path)
            if any((depth <= level_depth) != inside for depth in deal.slots):
                raise InputError(
                    f"this {node.type} would move several dealt tiles of {node.tensor} at once",
                    node.place,
                    f"Put it inside the deals that end at {node.level} or above, and outside those "
                    "that end further down.",
                )
            for depth in deal.slots:
                slots.update({(depth, cell.child): cell.slot for cell in layout.cells[depth]})
    return slots


def arrange(
    at: CollectiveScope, held: Layout, made: Layout, wanted: Layout | None, warnings: list[str]
) -> tuple[Groups, Layout]:
    """The groups, and the layout of the result.

    `held` is how the tensor is spread now, `made` how its producer left it, and `wanted` how
    the next operation that reads it is spread.
    """
    kind = at.node.type
    if kind == "broadcast":
        return _around_holders(at, held, wanted or made), held
    if kind in ("scatter", "reducescatter"):
        shards = wanted or _scattered(at, made)
        return _around_holders(at, _leaders(at, held, at.dims), shards), shards
    others = tuple(dim for dim in at.dims if dim != at.node.dimension)
    if kind in ("gather", "allgather"):
        sources = held if kind == "allgather" else _leaders(at, held, at.dims)
        return _grouped(at, sources, others), _gathered(at, held, others)
    if kind == "alltoall":
        return _grouped(at, held, ()), held
    groups = _grouped(at, held, at.dims)
    unlike = _grouped(at, held, others)
    if len(groups[0]) == 1 and len(unlike[0]) > 1:
        text = (
            f"this {kind} combines different tiles of {at.node.tensor}, element by element, since "
            f"the instances split {at.node.dimension}. It runs as written, but the result is "
            "probably wrong: reduce the row statistic instead. `comet-sim verify` can tell."
        )
        warnings.append(located(text, at.node.place))
        return unlike, held
    return groups, _leaders(at, held, at.dims)


def sharded_input(at: CollectiveScope, reader: Layout) -> Groups:
    """The groups of an allgather of an input.

    Instances that need the same tile form a group, and each starts with one slice of that tile.
    """
    node = at.node
    if node.type != "allgather" or node.dimension not in at.dims:
        raise InputError(
            f"this {node.type} comes before anything has written {node.tensor} in {node.level}",
            node.place,
            "An input can only be all-gathered, along one of its own dimensions.",
        )
    axis = at.dims.index(node.dimension)

    def shard(member: Participant, rank: int, ranks: int) -> Participant:
        base, size = list(member.base), list(member.size)
        start, end = (size[axis] * n // ranks for n in (rank, rank + 1))
        base[axis], size[axis] = base[axis] + start, end - start
        return Participant(member.position, tuple(base), tuple(size))

    return tuple(
        tuple(shard(member, rank, len(group)) for rank, member in enumerate(group))
        for group in _grouped(at, reader, at.dims)
    )


def _grouped(at: CollectiveScope, layout: Layout, same: tuple[str, ...]) -> Groups:
    """Groups of the instances whose tiles agree in the dimensions `same`."""
    axes = [at.dims.index(dim) for dim in same]
    groups: dict[tuple[int, ...], list[Participant]] = {}
    for member in at.members(layout):
        key = (*at.outside(member), *(member.base[axis] for axis in axes))
        groups.setdefault(key, []).append(member)
    return tuple(map(tuple, groups.values()))


def _around_holders(at: CollectiveScope, held: Layout, wanted: Layout) -> Groups:
    """The groups of a broadcast or scatter, each with a holder of the data as root.

    An instance that wants data joins the holder in whose tile its own tile starts.
    """
    holders: dict[tuple[int, ...], list[Participant]] = {}
    for member in at.members(_leaders(at, held, at.dims)):
        holders.setdefault(at.outside(member), []).append(member)
    groups: dict[Participant, list[Participant]] = {
        root: [] for found in holders.values() for root in found
    }
    for member in at.members(wanted):
        roots = holders.get(at.outside(member), [])
        before = [root for root in roots if all(map(int.__le__, root.base, member.base))]
        if before:
            root = max(before, key=lambda root: root.base)
            whole = root._replace(position=member.position)
            groups[root].append(whole if at.node.type == "broadcast" else member)
    found = []
    for root, members in groups.items():
        keeps = root if at.node.type == "broadcast" else root._replace(size=(0,) * len(at.dims))
        own = [member for member in members if member.position == root.position] or [keeps]
        found.append((own[0], *(m for m in members if m.position != root.position)))
    return tuple(found)


def _respread(
    at: CollectiveScope,
    layout: Layout,
    change: Callable[[tuple[ChildShare, ...]], tuple[ChildShare, ...]],
) -> Layout:
    """The layout, with `change` applied to the shares of each level that the collective spans."""
    cells = tuple(
        change(c) if level_depth in at.span else c for level_depth, c in enumerate(layout.cells)
    )
    return replace(layout, cells=cells)


def _leaders(at: CollectiveScope, layout: Layout, dims: tuple[str, ...]) -> Layout:
    """The layout, with only the first of each set of instances that hold the same tile."""
    return _respread(at, layout, lambda cells: tuple(c for c in cells if c.leads(dims)))


def _scaled(layout: Layout, dim: str, by: Fraction) -> Layout:
    return replace(layout, scale={**layout.scale, dim: layout.scale.get(dim, Fraction(1)) * by})


def _gathered(at: CollectiveScope, layout: Layout, others: tuple[str, ...]) -> Layout:
    """The layout after a gather: fewer holders, whose tiles have grown to match."""
    dim = at.node.dimension
    if dim not in at.dims:
        return layout
    shards = 1
    for level_depth in at.span:
        shards *= len({cell.offsets.get(dim, 0) for cell in layout.cells[level_depth]})
    return _scaled(_leaders(at, layout, others), dim, Fraction(shards))


def _scattered(at: CollectiveScope, layout: Layout) -> Layout:
    """The layout after a scatter: the instances that shared a tile each keep a slice of it."""
    dim = at.node.dimension
    extent = whole = at.extents(layout).get(dim, 1) if dim in at.dims else 1

    def slice_up(cells: tuple[ChildShare, ...]) -> tuple[ChildShare, ...]:
        nonlocal extent
        peers = len(cells) // sum(cell.leads(at.dims) for cell in cells)
        if extent % peers:
            raise InputError(
                f"{extent} of {dim} in {at.node.tensor} cannot be scattered evenly over {peers}",
                at.node.place,
                f"Scatter along a dimension of {at.node.tensor} whose tile divides evenly.",
            )
        extent //= peers
        ranks: dict[tuple[int, ...], int] = {}
        sliced = []
        for child, offsets, slot in cells:
            kept = {d: offsets.get(d, 0) for d in at.dims}
            tile = (slot, *kept.values())
            rank = ranks[tile] = ranks.get(tile, -1) + 1
            sliced.append(ChildShare(child, {**kept, dim: kept.get(dim, 0) + rank * extent}, slot))
        return tuple(sliced)

    sliced = _respread(at, layout, slice_up)
    return _scaled(sliced, dim, Fraction(extent, whole)) if extent != whole else sliced
