"""The loops of the tree and the layout of each operation, checked to cover it exactly."""

from dataclasses import replace
from math import gcd, prod

from comet_sim.errors import InputError
from comet_sim.plan.deals import check_instances, deal_of
from comet_sim.plan.factors import Factors, block_of, collectives_of, combined, factors_at
from comet_sim.plan.model import ChildShare, Deal, Extents, Layout, TemporalLoop, TileNode
from comet_sim.plan.placement import Placer
from comet_sim.plan.tree import leaf_paths
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Workload
from comet_sim.spec.mapping import Tile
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
    placer = Placer(hardware, workload.clusters, factors)
    found = {}
    for name, path in paths.items():
        own = [factors[tile_node][name] for tile_node in path]
        check_instances(path)
        layout = _layout(problem.operations[name], path, own, ranges, placer)
        _check_coverage(problem, layout, workload.mapping)
        short = [dim for dim in workload.mapping.remainder if dim in layout.operation.dims]
        found[name] = replace(layout, sizes={dim: problem.sizes[dim] for dim in short})
        for deal in layout.dealt:
            if set(deal.grid) <= set(layout.operation.dims):
                deal.layout = found[name]
    for layout in found.values():
        _check_dealt_alike(layout)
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
    deal = None
    if tile_node.tile.deal:
        own = [(problem.operations[name], combined(strings)) for name, strings in factors.items()]
        deal = deal_of(tile_node, own)
    dims = (*tile_node.tile.deal, *wanted)
    for dim in dict.fromkeys((*(d for d in dims if d not in order), *reversed(order))):
        if deal and dim in deal.grid:
            if deal.waves not in loops:
                loops += filter(None, (deal.waves, deal.halves))
            ranges[dim, deal.grid[dim]] = []
            continue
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
    if deal and deal.waves.count == 1 and not deal.halves:
        # Each instance has one tile throughout, and can keep its sums over the other loops.
        loops.sort(key=lambda loop: loop.deal is None)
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
    tile_sizes: list[Extents] = []
    dealt: dict[Deal, Extents] = {}
    for tile_node, strings in zip(reversed(path), reversed(factors), strict=True):
        total = combined(strings)
        tile_sizes.insert(0, _tile_sizes(operation, tile_node.tile, total, extents))
        extents.update(tile_sizes[0])
        if tile_node.level_depth >= 0:
            cells[tile_node.level_depth] = tuple(
                ChildShare(child, {d: i * extents.get(d, 1) for d, i in share.items()}, slot)
                for child, share, slot in placer.assign(tile_node, operation.name, strings, levels)
            )
        for loop in tile_node.loops:
            if loop.deal and loop.moves(operation.dims):
                strides[loop] = 0
                dealt[loop.deal] = {dim: extents[dim] for dim in loop.deal.grid if dim in extents}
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
    return Layout(
        operation,
        path,
        totals,
        block,
        tuple(cells),
        strides,
        tuple(tile_sizes),
        dealt,
        frozenset(repeats),
    )


def _tile_sizes(operation: Operation, tile: Tile, factors: Extents, covered: Extents) -> Extents:
    """The `tile_size` of each dimension that a tile cuts. `covered` is what lies beneath it."""
    sizes = {d: n for d, n in tile.tile_size.items() if d in covered and factors.get(d, 1) > 1}
    for dim, size in sizes.items():
        if size > covered[dim]:
            raise InputError(
                f"the tile_size of {dim} is {size}, but beneath it {operation.name} covers only "
                f"{covered[dim]}",
                tile.place,
                f"Lower it, or raise a factor on {dim} beneath this tile.",
            )
    return sizes


def _check_dealt_alike(layout: Layout) -> None:
    """Refuses an operation whose dealt tiles are not those of the others in the same deal."""
    for deal, tile in layout.dealt.items():
        for dim, size in tile.items():
            if size != (other := deal.layout.dealt[deal][dim]):
                raise InputError(
                    f"a dealt tile has {size} of {dim} in {layout.operation.name}, but {other} in "
                    f"{deal.layout.operation.name}",
                    layout.path[-1].tile.place,
                    "Make the two cover the same, or give the tile that deals them a `tile_size`.",
                )


def _check_coverage(problem: Problem, layout: Layout, root: Tile) -> None:
    """Refuses factors whose product is not the problem's size, unless the root allows more."""
    for dim, covered in layout.extents(0, -1).items():
        size = problem.sizes[dim]
        if covered == size or (covered > size and dim in (*root.pad, *root.remainder)):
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
            remedy += (
                f"; or, on the root, allow a smaller last tile with `remainder: [{dim}]`, or "
                f"padding with `pad: [{dim}]`"
            )
        raise InputError(
            f"the factors of {layout.operation.name} cover {covered} of {dim}, whose size is "
            f"{size}: {' x '.join(map(str, [*factors, layout.block[dim]]))} (the last is the step)",
            layout.path[-1].tile.place,
            remedy + ".",
        )
