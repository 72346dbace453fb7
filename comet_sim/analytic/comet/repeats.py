"""How often each node runs and on how many instances, from the root down."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from comet_sim.analytic.comet import oddities
from comet_sim.analytic.comet.costs import CollectiveCost, Cost, TileCost
from comet_sim.analytic.comet.extents import Key
from comet_sim.analytic.comet.scope import unpriced

Table = Mapping[Key, int]


class Counted(NamedTuple):
    """A priced node, with how often it runs and on how many instances."""

    cost: Cost
    depth: int
    # The number of executions; None for a temporal tile, whose loop its children count.
    repeats: int | None = None
    # For each charged entry, the number of instances that move it.
    copies: Sequence[int] = ()
    # A last factor on its energy; see `oddities.energy_counts_of_collective`.
    energy_scale: int = 1
    # Whether it is a spatial tile right beneath the root, or beneath the root of a stage.
    top: bool = False


def count_nodes(root: TileCost) -> list[Counted]:
    """Every node, in file order."""
    return _visit(root, 0, 2 if _has_stages(root) else 1, (), {}, {})


def _has_stages(root: TileCost) -> bool:
    """Whether the root only runs whole mappings one after another, as an unfused mapping does.

    COMET takes one such stage a run. Pricing each as it would, and adding up, is an extension.
    """
    level = root.node.entries[0].target
    return (
        root.iterations == 1
        and all(binding == "sequential" for binding in root.node.bindings)
        and bool(root.children)
        and all(
            isinstance(stage, TileCost)
            and not stage.moves_data
            and stage.node.entries[0].target == level
            for stage in root.children
        )
    )


def printed_cycles(node: Counted) -> int:
    """A node's part of COMET's `Total Cycles`: its work, or a spatial tile's stalls."""
    cost, repeats = node.cost, node.repeats or 0
    if isinstance(cost, CollectiveCost) or cost.primitive:
        return repeats * cost.cycles
    return repeats * sum([max(g.up + g.down, cost.cycles - g.window) for g in cost.groups])


def _visit(
    tile: TileCost,
    depth: int,
    top_depth: int,
    earlier: Sequence[Counted],
    fetches: Table,
    copies: Table,
) -> list[Counted]:
    """The nodes of a subtree, counted.

    `fetches` and `copies` say, by key, how often a tile comes down and to how many instances.
    """
    own = Counted(tile, depth)
    if tile.moves_data:
        own, fetches, copies = _count(tile, depth, depth == top_depth, earlier, fetches, copies)
    below: list[Counted] = []
    siblings: list[Counted] = []
    found_before: dict[Key, int] = {}
    for child in tile.children:
        if isinstance(child, TileCost):
            subtree = _visit(child, depth + 1, top_depth, siblings, fetches, copies)
            siblings.append(subtree[0])
            below += subtree
            continue
        keys = [entry.key for sibling in _tiles(siblings) for entry in sibling.figures]
        keys = [key for key in keys if key[0] == child.node.tensor]
        if not keys:
            raise unpriced(
                f"a {child.node.type} of {child.node.tensor}, which no tile before it lists",
                child.node.place,
            )
        if tile.node.temporal:
            found_before.update(_accesses(siblings[-1]))
            repeats = found_before.get(keys[-1], 0)
        else:
            repeats = fetches.get(max((k for k in keys if k in fetches), default=keys[0]), 1)
        scale, parents = oddities.energy_counts_of_collective(repeats, not tile.node.temporal)
        own = own._replace(energy_scale=own.energy_scale * parents)
        below.append(Counted(child, depth + 1, repeats, (), scale))
    return [own, *below]


def _tiles(nodes: Sequence[Counted]) -> Iterator[TileCost]:
    return (node.cost for node in nodes if isinstance(node.cost, TileCost))


def _accesses(node: Counted) -> dict[Key, int]:
    assert isinstance(node.cost, TileCost)
    return {s.figures.key: (node.repeats or 0) * s.accesses for s in node.cost.streams}


def _count(
    tile: TileCost, depth: int, top: bool, earlier: Sequence[Counted], fetches: Table, copies: Table
) -> tuple[Counted, Table, Table]:
    """A spatial tile or a leaf, and the two tables as its children see them."""
    streams = tile.streams
    own = {entry.tensor for entry in tile.node.entries}
    nearby = own.union([entry.tensor for other in _tiles(earlier) for entry in other.node.entries])
    repeats = 1
    if tile.primitive or (streams and not top):
        repeats = max([n for (tensor, _), n in fetches.items() if tensor in nearby], default=0)
        if not repeats:
            raise unpriced(
                "a tile none of whose tensors is brought down by a spatial tile above it",
                tile.node.place,
            )
    table = dict(copies)
    tags = {tag for _, tag in table}
    found = []
    for stream in streams:
        key = stream.figures.key
        if key not in table and key[1] in tags:
            same_tag = [n for (tensor, tag), n in table.items() if tag == key[1] and tensor in own]
            table[key] = max(same_tag, default=1)
        found.append(
            table.get(key) or max([n for (t, _), n in table.items() if t in nearby], default=1)
        )
    counted = Counted(tile, depth, repeats, found, top=top)
    if tile.primitive:
        return counted, fetches, copies
    for stream, listed in zip(streams, tile.figures, strict=False):
        table[stream.figures.key] = table.get(stream.figures.key, 1) * listed.served
    return counted, {**fetches, **_accesses(counted)}, table
