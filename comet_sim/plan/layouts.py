"""The loops of the tree and the layout of each operation, checked to cover it exactly."""

from math import gcd, prod

from comet_sim.errors import InputError
from comet_sim.plan.factors import Factors, block_of, collectives_of, combined, factors_at
from comet_sim.plan.model import ChildShare, Layout, TemporalLoop, TileNode
from comet_sim.plan.placement import Placer
from comet_sim.plan.tree import leaf_paths
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Workload
from comet_sim.spec.problem import Operation, Problem

# For each dimension and factor on it, the loops that make up that factor, outermost first.
Ranges = dict[tuple[str, int], list[TemporalLoop]]


def layouts(hardware: Hardware, workload: Workload, root: TileNode) -> dict[str, Layout]:
    """The layout of each operation, in the mapping's order. Also sets `TileNode.loops`."""
    problem = workload.problem
    paths = _paths(problem, root)
    collectives = collectives_of(root.tile)
    factors = {
        tile_node: factors_at(hardware, problem, tile_node, collectives)
        for tile_node in dict.fromkeys(tile_node for path in paths.values() for tile_node in path)
    }
    ranges = {
        tile_node: _make_loops(problem, tile_node, found)
        for tile_node, found in factors.items()
        if tile_node.level_depth < 0 and tile_node.children
    }
    placer = Placer(hardware, workload.clusters)
    found = {}
    for name, path in paths.items():
        own = [factors[tile_node][name] for tile_node in path]
        found[name] = _layout(problem.operations[name], path, own, ranges, placer)
        _check_coverage(problem, found[name], workload.mapping.pad)
    return found


def _paths(problem: Problem, root: TileNode) -> dict[str, tuple[TileNode, ...]]:
    """The tile nodes from the root to each operation's leaf."""
    paths: dict[str, tuple[TileNode, ...]] = {}
    for path in leaf_paths(root):
        step = path[-1].tile.step
        assert step is not None
        if step.operation in paths:
            raise InputError(
                f"the operation {step.operation} is mapped twice", step.place, "Keep one leaf."
            )
        level_depths = [tile_node.level_depth for tile_node in path if tile_node.level_depth >= 0]
        if level_depths != sorted(set(level_depths)):
            raise InputError(
                f"the spatial tiles above {step.operation} do not go down one level at a time",
                step.place,
                "Give each level one spatial tile, with a factor string for each mesh axis.",
            )
        paths[step.operation] = path
    for name in problem.operations:
        if name not in paths:
            raise InputError(
                f"the mapping never runs the problem's operation {name}",
                root.tile.place,
                "Give it a leaf, or take it out of the problem.",
            )
    return paths


def _make_loops(problem: Problem, tile_node: TileNode, factors: dict[str, Factors]) -> Ranges:
    """Sets the loops of a temporal tile node, and returns those that make up each factor.

    Operations with different factors on a dimension share their common outer part. Factors of 4 and
    8 become a shared loop of 4, and inside it a loop of 2 for the second operation alone.
    """
    wanted: dict[str, set[int]] = {}
    for name, strings in factors.items():
        for dim, factor in combined(strings).items():
            if dim in problem.operations[name].dims:
                wanted.setdefault(dim, set()).add(factor)
    order = tile_node.tile.permutation
    ranges: Ranges = {}
    loops: list[TemporalLoop] = []
    for dim in dict.fromkeys((*(d for d in wanted if d not in order), *reversed(order))):
        left = sorted(wanted.get(dim, ()))
        name = f"{dim} at {tile_node.tile.entries[0].target}"
        shared: list[TemporalLoop] = []
        while left:
            done = prod(loop.count for loop in shared)
            common = gcd(*left) // done
            count = common if common > 1 else left[0] // done
            loops.append(TemporalLoop(dim, count, name))
            if done * count == left[0]:
                ranges[dim, left.pop(0)] = [*shared, loops[-1]]
            if common > 1:
                shared.append(loops[-1])
    tile_node.loops = tuple(loops)
    return ranges


def _layout(
    operation: Operation,
    path: tuple[TileNode, ...],
    factors: list[Factors],
    ranges: dict[TileNode, Ranges],
    placer: Placer,
) -> Layout:
    """One operation's layout, worked out from the leaf up, since each stride is the tile below."""
    leaf = path[-1].tile
    assert leaf.step is not None
    levels = {entry.target for entry in leaf.entries} | {leaf.entries[0].child}
    depth = max(map(placer.hardware.depth, levels))
    cells: list[tuple[ChildShare, ...]] = [(ChildShare(0, {}),)] * (depth + 1)
    if placer.clusters and depth:
        cells[1] = (ChildShare(placer.clusters[0], {}),)
    block = block_of(leaf.step, operation)
    extents = dict(block)
    strides: dict[TemporalLoop, int] = {}
    repeats: set[TemporalLoop] = set()
    for tile_node, strings in zip(reversed(path), reversed(factors), strict=True):
        total = combined(strings)
        if tile_node.level_depth >= 0:
            cells[tile_node.level_depth] = tuple(
                ChildShare(
                    child, {dim: index * extents.get(dim, 1) for dim, index in share.items()}
                )
                for child, share in placer.assign(tile_node, operation.name, strings, levels)
            )
        for dim, factor in total.items():
            if dim not in extents:
                repeats.update(loop for loop in tile_node.loops if loop.dim == dim)
                continue
            stride = extents[dim]
            for loop in reversed(ranges[tile_node][dim, factor] if tile_node in ranges else []):
                strides[loop] = stride
                stride *= loop.count
            extents[dim] *= factor
    totals = tuple(map(combined, factors))
    return Layout(operation, path, totals, block, tuple(cells), strides, frozenset(repeats))


def _check_coverage(problem: Problem, layout: Layout, pad: tuple[str, ...]) -> None:
    """Refuses factors whose product is not the problem's size, unless `pad` allows more."""
    for dim, covered in layout.extents(0, -1).items():
        size = problem.sizes[dim]
        if covered == size or (covered > size and dim in pad):
            continue
        factors = [found[dim] for found in layout.factors if dim in found]
        constants = {
            f"{name} (now {value})": None
            for tile_node in layout.path
            for name, value in tile_node.tile.constants.get(dim, {}).items()
        }
        remedy = f"Make their product {size}"
        if constants:
            remedy += f", through {', '.join(constants)}"
        if covered > size:
            remedy += f"; or allow padding with `pad: [{dim}]` on the root"
        raise InputError(
            f"the factors of {layout.operation.name} cover {covered} of {dim}, whose size is "
            f"{size}: {' x '.join(map(str, [*factors, layout.block[dim]]))} (the last is the step)",
            layout.path[-1].tile.place,
            remedy + ".",
        )
