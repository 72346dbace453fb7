"""COMET's own two checks of a mapping. The simulator's are stricter."""

from comet_sim.analytic.comet.extents import Sizes, volume
from comet_sim.errors import InputError
from comet_sim.plan.fit import size_text
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Binding, Tile, walk
from comet_sim.spec.problem import Problem


def binding_of(parent: Tile, index: int) -> Binding | None:
    """A child has the binding that joins it to the next, and the last child the one before."""
    return parent.bindings[min(index, len(parent.bindings) - 1)] if parent.bindings else None


def check_factors(problem: Problem, root: Tile, sizes: Sizes) -> None:
    """Refuses factors that do not cover the problem. COMET checks only the root's entries."""
    for entry, shape in zip(root.entries, sizes.tiles[root.number], strict=True):
        for dim, covered in shape.outer.items():
            size = problem.sizes.get(dim, covered)
            if covered != size and not (covered > size and dim in root.remainder):
                tiles = [node for node in walk(root) if isinstance(node, Tile)]
                raise InputError(
                    f"the factors of {entry.tensor} for {entry.tag} cover {covered} of {dim}, "
                    f"whose size is {size}",
                    root.place,
                    f"Make the product of its factors and its TileSteps {size}"
                    + _through(tiles, (dim,)),
                )


def check_fit(hardware: Hardware, root: Tile, sizes: Sizes) -> None:
    """Refuses tiles that overflow a level, by COMET's rule.

    Sequential siblings share their room, and nothing is set aside for double buffering.
    """
    needed: dict[str, int] = {}
    fullest: dict[str, tuple[int, Tile]] = {}

    def visit(tile: Tile, own: Binding | None, inherited: Binding | None) -> None:
        for index, child in enumerate(tile.children):
            if isinstance(child, Tile):
                visit(child, binding_of(tile, index), own)
        if not tile.temporal or tile is root:
            return
        for level, demand in _demands(tile, sizes).items():
            if level not in needed or (own or inherited) in (None, "pipeline"):
                needed[level] = needed.get(level, 0) + demand
            elif (own or inherited) == "sequential":
                needed[level] = max(needed[level], demand)
            if level not in fullest or demand > fullest[level][0]:
                fullest[level] = demand, tile

    visit(root, None, None)
    # COMET exempts only a level that is called DRAM; a root of another name is as unbounded.
    for level, total in needed.items():
        capacity = hardware.memory(level).capacity_bytes
        if total > capacity and level not in ("DRAM", hardware.root):
            tile = fullest[level][1]
            raise InputError(
                f"the tiles at {level} need {size_text(total)}, but one {level} holds "
                f"{size_text(capacity)}",
                tile.place,
                f"Use a larger {level}, or move factors outward from this tile"
                + _through([tile], tile.permutation),
            )


def _demands(tile: Tile, sizes: Sizes) -> dict[str, int]:
    """Bytes by level. A tensor that is listed twice counts once."""
    tensors: dict[tuple[str, str], int] = {}
    for entry, shape in zip(tile.entries, sizes.tiles[tile.number], strict=True):
        size = entry.dtype.size_bits(volume(shape.outer, shape.dims)) // 8
        if size >= tensors.get((entry.target, entry.tensor), 0):
            tensors[entry.target, entry.tensor] = size
    demands: dict[str, int] = {}
    for (level, _), size in tensors.items():
        demands[level] = demands.get(level, 0) + size
    return demands


def _through(tiles: list[Tile], dims: tuple[str, ...]) -> str:
    """The end of a remedy: the constants that set these factors."""
    names = {
        f"{name} (now {value})": None
        for tile in tiles
        for dim in dims
        for name, value in tile.constants.get(dim, {}).items()
    }
    return f", through {', '.join(names)}." if names else "."
