"""The tile tree: the mapping as written, with implied spatial tiles added and some loops split."""

from collections.abc import Iterator
from dataclasses import replace

from comet_sim.errors import InputError
from comet_sim.plan.model import TileNode
from comet_sim.spec.hardware import CHIPS, Hardware
from comet_sim.spec.mapping import Binding, Collective, Node, Step, Tile, walk
from comet_sim.spec.problem import Problem


def tile_tree(hardware: Hardware, problem: Problem, tile: Tile) -> TileNode:
    """The subtree of `TileNode`s for a tile of the mapping."""
    if tile.step is not None:
        return TileNode(tile, [])
    level_depth = -1
    if tile.temporal:
        tile = _with_spatial_tiles(tile)
    else:
        level_depth = _level_depth(hardware, tile)
        tile = _with_round_trips_apart(problem, tile)
    children: list[TileNode | Collective] = []
    for child in tile.children:
        if isinstance(child, Step):
            raise InputError(
                f"the operation {child.operation} is not the only child of a temporal tile",
                child.place,
                "Put it under a temporal tile of its own.",
            )
        children.append(tile_tree(hardware, problem, child) if isinstance(child, Tile) else child)
    return TileNode(tile, children, level_depth)


def operations_under(node: Node) -> list[str]:
    return [step.operation for step in walk(node) if isinstance(step, Step)]


def leaf_paths(tile_node: TileNode) -> Iterator[tuple[TileNode, ...]]:
    if not tile_node.children:
        yield (tile_node,)
    for child in tile_node.children:
        if isinstance(child, TileNode):
            for path in leaf_paths(child):
                yield (tile_node, *path)


def _level_depth(hardware: Hardware, tile: Tile) -> int:
    """The depth of the level over whose instances a spatial tile spreads its work."""
    level_depths = {0 if e.target == CHIPS else hardware.depth(e.child) for e in tile.entries}
    if len(level_depths) > 1:
        raise InputError(
            "the children of this spatial tile are at different depths of the hierarchy",
            tile.place,
            "Give each depth a spatial tile of its own.",
        )
    return level_depths.pop()


def _with_spatial_tiles(tile: Tile) -> Tile:
    """The tile, with a spatial tile of factor 1 above each child that is a level down.

    Only spatial tiles move data, so every step down the hierarchy needs one.
    """
    below = {entry.child for entry in tile.entries}

    def steps_down(node: Node) -> bool:
        if isinstance(node, Tile):
            return any(entry.target in below for entry in node.entries)
        return False

    def spread(children: tuple[Node, ...], bindings: tuple[Binding, ...]) -> Tile:
        entries = tuple(replace(entry, factors=({},)) for entry in tile.entries)
        return replace(tile, temporal=False, entries=entries, children=children, bindings=bindings)

    if not any(map(steps_down, tile.children)):
        return tile
    if all(steps_down(child) for child in tile.children if isinstance(child, Tile)):
        return replace(tile, children=(spread(tile.children, tile.bindings),), bindings=())
    children = tuple(spread((c,), ()) if steps_down(c) else c for c in tile.children)
    return replace(tile, children=children)


def _with_round_trips_apart(problem: Problem, tile: Tile) -> Tile:
    """The tile, with a child split in two if a result leaves it and comes back.

    Such a result must be complete in the level above before it is fetched again, so its producer
    and its consumer cannot share the child's loops.
    """
    for entry in tile.entries:
        operation = problem.operations.get(entry.tag)
        if operation is None or entry.tensor == operation.output or entry.target == CHIPS:
            continue
        for index, child in enumerate(tile.children):
            names = operations_under(child)
            before = names[: names.index(entry.tag)] if entry.tag in names else []
            if any(problem.operations[name].output == entry.tensor for name in before):
                assert isinstance(child, Tile)
                tile = replace(
                    tile,
                    children=(
                        *tile.children[:index],
                        *_cut(child, entry.tag),
                        *tile.children[index + 1 :],
                    ),
                    bindings=(*tile.bindings[:index], "sequential", *tile.bindings[index:]),
                )
                break
    return tile


def _cut(tile: Tile, operation: str) -> tuple[Tile, Tile]:
    """Two copies of a tile: with what comes before `operation`, and with the rest."""
    at = next(i for i, child in enumerate(tile.children) if operation in operations_under(child))
    child = tile.children[at]
    head, tail = tile.children[:at], tile.children[at:]
    if isinstance(child, Tile) and operations_under(child)[0] != operation:
        early, late = _cut(child, operation)
        head, tail = (*head, early), (late, *tail[1:])
    return (
        replace(tile, children=head, bindings=tile.bindings[: len(head) - 1]),
        replace(tile, children=tail, bindings=tile.bindings[at:]),
    )
