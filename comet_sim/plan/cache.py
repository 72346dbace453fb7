"""The share of each transfer that a cache in front of the root memory serves, such as a GPU's L2.

The cache is not simulated line by line. Within a kernel it is taken to do what libraries order
their tiles for: it spares the memory every repeated read that it has room for. Each kernel finds it
cold, but for the results of the kernel before.
"""

from collections import Counter, defaultdict
from itertools import product
from math import prod, sqrt

from comet_sim.plan.kernels import kernels
from comet_sim.plan.model import Plan, Statement
from comet_sim.plan.teams import multicasts, same_tile
from comet_sim.plan.tiling import Tiling
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Workload
from comet_sim.spec.problem import Tensor

# A tensor, and whether it is written.
_Use = tuple[str, bool]


def cached_shares(
    hardware: Hardware, workload: Workload, planned: Plan, tiling: Tiling | None = None
) -> dict[Statement, float]:
    """For each transfer to or from a root that has a cache, the share of its bytes that hit."""
    room_bits = 8 * hardware.memory(hardware.root).cache_bytes
    shares: dict[Statement, float] = {}
    if tiling is None or tiling.detail != "merged":
        tiling = Tiling(hardware, workload.problem, planned.statements)
    # The size of each result of the kernel before.
    results: dict[str, float] = {}
    for kernel in kernels(hardware, planned.statements) if room_bits else ():
        uses: dict[_Use, list[Statement]] = defaultdict(list)
        for stmt in kernel:
            if stmt.entry >= 0 and hardware.root in (stmt.reads[0].level, stmt.writes.level):
                uses[stmt.writes.tensor, stmt.writes.level == hardware.root].append(stmt)
        size = {use: max(_size_bits(workload, s) for s in found) for use, found in uses.items()}
        moved = {use: sum(_moved_bits(tiling, s) for s in found) for use, found in uses.items()}
        repeated = {use: found[0] for use, found in uses.items() if moved[use] > size[use]}
        fits = _working_set_bits(workload, kernel, list(repeated.values())) <= room_bits
        written = {tensor: bits for (tensor, writes), bits in size.items() if writes}
        warm = {name for held in (results, written) for name in held if _fit(held, room_bits)}
        for (tensor, writes), found in uses.items():
            use = tensor, writes
            missed = size[use]
            if tensor in warm and not writes:
                missed = 0
            elif tensor in written and tensor not in warm:
                missed = moved[use]
            elif not fits and not writes:
                # Cores that run side by side still share: they work on a square of tiles.
                missed = max(missed, moved[use] / sqrt(_cores(found[0])))
            shares |= dict.fromkeys(found, max(0.0, 1 - missed / moved[use]))
        results = written
    return shares


def _fit(size_bits: dict[str, float], room_bits: int) -> bool:
    """Whether results stay in the cache. Half of it goes to the operands that stream past."""
    return sum(size_bits.values()) <= room_bits / 2


def _working_set_bits(
    workload: Workload, kernel: list[Statement], repeated: list[Statement]
) -> float:
    """The room in which no tensor is fetched twice, given a transfer of each that is used again.

    The largest streams past while the others stay. Dimensions that every tensor has, such as a
    batch, are worked through an index at a time.
    """
    everywhere = set.intersection(*(set(b.dims) for stmt in kernel for b in stmt.buffers))
    sizes = [
        _size_bits(workload, stmt) / prod(_extent(workload, stmt, dim) for dim in everywhere)
        for stmt in repeated
    ]
    return sum(sizes) - max(sizes, default=0)


def _extent(workload: Workload, stmt: Statement, dim: str) -> int:
    """One chip's part of a dimension."""
    parts = stmt.layout.chip_parts(stmt.writes.dims)[dim]
    return -(-workload.problem.sizes[dim] // parts)


def _size_bits(workload: Workload, stmt: Statement) -> float:
    """One chip's part of the tensor that a transfer moves."""
    tensor = stmt.writes.tensor
    view = stmt.layout.operation.tensors.get(tensor) or Tensor(tensor, stmt.writes.dims)
    extents = {dim: _extent(workload, stmt, dim) for dim in view.dims}
    return view.elements(extents) * stmt.dtype(tensor).bits


def _cores(stmt: Statement) -> int:
    return prod(map(len, stmt.layout.cells[1 : stmt.level_depth + 1]))


def _moved_bits(tiling: Tiling, stmt: Statement) -> float:
    """All that a transfer moves through the ports of one chip's root. A multicast counts once."""
    children = [[cell.child for cell in cells] for cells in stmt.layout.cells]
    if multicasts(tiling.hardware, stmt):
        distinct = {same_tile(stmt, c): c.child for c in stmt.layout.cells[stmt.level_depth][::-1]}
        children[stmt.level_depth] = list(distinct.values())
    if tiling.even:
        return stmt.runs() * prod(map(len, children[1 : stmt.level_depth + 1])) * stmt.tile_bits
    positions = list(product(children[0][:1], *children[1 : stmt.level_depth + 1]))
    kinds = [tiling.kind(stmt, position) for position in positions]
    example = dict(zip(kinds, positions, strict=True))
    return sum(
        count * times * stmt.bits(sizes)
        for kind, count in Counter(kinds).items()
        for sizes, times in tiling.tasks(stmt, example[kind]).items()
    )
