"""The loops of the tree and the layout of each operation, checked to cover it exactly."""

from math import gcd, prod

from comet_sim.errors import InputError
from comet_sim.plan.factors import Factors, block_of, collectives_of, combined, factors_at
from comet_sim.plan.frames import leaf_paths
from comet_sim.plan.model import Cell, Frame, Layout, Loop
from comet_sim.plan.placement import Placement
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Workload
from comet_sim.spec.problem import Operation, Problem

# For each dimension and factor on it, the loops that make up that factor, outermost first.
Ranges = dict[tuple[str, int], list[Loop]]


def layouts(hardware: Hardware, workload: Workload, root: Frame) -> dict[str, Layout]:
    """In the order of the mapping. Also gives each temporal frame its loops."""
    problem = workload.problem
    paths = _paths(problem, root)
    collectives = collectives_of(root.tile)
    factors = {
        frame: factors_at(hardware, problem, frame, collectives)
        for frame in dict.fromkeys(frame for path in paths.values() for frame in path)
    }
    ranges = {
        frame: _make_loops(problem, frame, found)
        for frame, found in factors.items()
        if frame.slot < 0 and frame.children
    }
    placement = Placement(hardware, workload.clusters)
    found = {}
    for name, path in paths.items():
        own = [factors[frame][name] for frame in path]
        found[name] = _layout(problem.operations[name], path, own, ranges, placement)
        _check_coverage(problem, found[name], workload.mapping.pad)
    return found


def _paths(problem: Problem, root: Frame) -> dict[str, tuple[Frame, ...]]:
    paths: dict[str, tuple[Frame, ...]] = {}
    for path in leaf_paths(root):
        step = path[-1].tile.step
        assert step is not None
        if step.operation in paths:
            raise InputError(
                f"the operation {step.operation} is mapped twice", step.place, "Keep one leaf."
            )
        slots = [frame.slot for frame in path if frame.slot >= 0]
        if slots != sorted(set(slots)):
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


def _make_loops(problem: Problem, frame: Frame, factors: dict[str, Factors]) -> Ranges:
    """Where operations have different factors on a dimension, they share its outer part."""
    wanted: dict[str, set[int]] = {}
    for name, strings in factors.items():
        for dim, factor in combined(strings).items():
            if dim in problem.operations[name].dims:
                wanted.setdefault(dim, set()).add(factor)
    order = frame.tile.permutation
    ranges: Ranges = {}
    loops: list[Loop] = []
    for dim in dict.fromkeys((*(d for d in wanted if d not in order), *reversed(order))):
        left = sorted(wanted.get(dim, ()))
        name = f"{dim} at {frame.tile.entries[0].target}"
        shared: list[Loop] = []
        while left:
            done = prod(loop.count for loop in shared)
            common = gcd(*left) // done
            count = common if common > 1 else left[0] // done
            loops.append(Loop(dim, count, name))
            if done * count == left[0]:
                ranges[dim, left.pop(0)] = [*shared, loops[-1]]
            if common > 1:
                shared.append(loops[-1])
    frame.loops = tuple(loops)
    return ranges


def _layout(
    operation: Operation,
    path: tuple[Frame, ...],
    factors: list[Factors],
    ranges: dict[Frame, Ranges],
    placement: Placement,
) -> Layout:
    leaf = path[-1].tile
    assert leaf.step is not None
    levels = {entry.target for entry in leaf.entries} | {leaf.entries[0].child}
    depth = max(map(placement.hardware.depth, levels))
    cells: list[tuple[Cell, ...]] = [(Cell(0, {}),)] * (depth + 1)
    if placement.clusters and depth:
        cells[1] = (Cell(placement.clusters[0], {}),)
    block = block_of(leaf.step, operation)
    extents = dict(block)
    strides: dict[Loop, int] = {}
    repeats: set[Loop] = set()
    for frame, strings in zip(reversed(path), reversed(factors), strict=True):
        total = combined(strings)
        if frame.slot >= 0:
            cells[frame.slot] = tuple(
                Cell(child, {dim: index * extents.get(dim, 1) for dim, index in share.items()})
                for child, share in placement.seats(frame, operation.name, strings, levels)
            )
        for dim, factor in total.items():
            if dim not in extents:
                repeats.update(loop for loop in frame.loops if loop.dim == dim)
                continue
            stride = extents[dim]
            for loop in reversed(ranges[frame][dim, factor] if frame in ranges else []):
                strides[loop] = stride
                stride *= loop.count
            extents[dim] *= factor
    totals = tuple(map(combined, factors))
    return Layout(operation, path, totals, block, tuple(cells), strides, frozenset(repeats))


def _check_coverage(problem: Problem, layout: Layout, pad: tuple[str, ...]) -> None:
    for dim, covered in layout.extents(0, -1).items():
        size = problem.sizes[dim]
        if covered == size or (covered > size and dim in pad):
            continue
        factors = [found[dim] for found in layout.factors if dim in found]
        constants = {
            f"{name} (now {value})": None
            for frame in layout.path
            for name, value in frame.tile.constants.get(dim, {}).items()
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
