"""How long each buffer holds a tile, how large it is, and whether it gets a second slot."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from math import prod

from comet_sim.errors import InputError
from comet_sim.plan.double_buffering import without_second_slot
from comet_sim.plan.fit import size_text
from comet_sim.plan.model import Statement, TemporalLoop, TileBuffer, shared_depth
from comet_sim.plan.tiling import Tiling
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Workload
from comet_sim.spec.mapping import Tile


def allocate(
    hardware: Hardware, workload: Workload, statements: list[Statement]
) -> tuple[TileBuffer, ...]:
    """The plan's buffers, sized, and double-buffered where there is room."""
    mapping = workload.mapping
    buffers = measure(hardware, statements, Tiling(hardware, workload.problem, statements))
    order = {stmt: index for index, stmt in enumerate(statements)}
    for level in dict.fromkeys(b.level for b in buffers if b.level != hardware.root):
        here = [buffer for buffer in buffers if buffer.level == level]
        _place(here, hardware.memory(level).capacity_bytes * 8, order, mapping)
    return buffers


def measure(
    hardware: Hardware, statements: list[Statement], tiling: Tiling | None = None
) -> tuple[TileBuffer, ...]:
    """The buffers of these statements, each with its `statements`, `loops` and `slot_bits` set
    anew. Without `tiling`, all tiles are taken to be whole.
    """
    buffers = tuple(dict.fromkeys(buffer for stmt in statements for buffer in stmt.buffers))
    for buffer in buffers:
        buffer.statements = []
    for stmt in statements:
        for buffer in stmt.buffers:
            buffer.statements.append(stmt)
    on_chip = [buffer for buffer in buffers if buffer.level != hardware.root]
    for buffer in on_chip:
        buffer.loops = _lifetime(buffer)
        level_depth = hardware.depth(buffer.level)
        # A tile is kept as it was written, and converted on its way out.
        writer = next(
            stmt for stmt in buffer.statements if stmt.writes is buffer and stmt.kind != "readback"
        )
        elements = max(
            _uneven_elements(tiling, buffer, stmt, level_depth)
            if tiling and stmt.layout.uneven
            else _elements(buffer, stmt, level_depth)
            for stmt in buffer.statements
        )
        buffer.slot_bits = writer.dtype(buffer.tensor).size_bits(elements)
    return buffers


def _lifetime(buffer: TileBuffer) -> tuple[TemporalLoop, ...]:
    """The loops in whose every iteration a buffer starts afresh with a new tile."""
    first = buffer.statements[0]
    depth = min(shared_depth(first.loops, stmt.loops) for stmt in buffer.statements)
    for index, loop in enumerate(first.loops[:depth]):
        if _outlives(buffer, loop):
            return first.loops[:index]
    return first.loops[:depth]


def _outlives(buffer: TileBuffer, loop: TemporalLoop) -> bool:
    """Whether what one iteration of the loop leaves in the buffer matters to a later one."""
    statements = buffer.statements
    writer = next(stmt for stmt in statements if stmt.writes is buffer)
    operation = writer.layout.operation
    made_here = operation.output == buffer.tensor and writer.kind != "fill"
    if made_here and operation.carry and operation.carry.over == loop.dim:
        return True
    if made_here and loop in writer.layout.strides and not loop.moves(buffer.dims):
        spilled = any(stmt.kind == "drain" and buffer in stmt.reads for stmt in statements)
        return not spilled and not any(_updates_state(stmt, loop) for stmt in statements)
    return len({(loop in stmt.first, loop in stmt.last) for stmt in statements}) > 1


def _updates_state(stmt: Statement, loop: TemporalLoop) -> bool:
    """Whether a statement computes state that is carried over `loop`.

    Such an operation, as in online softmax, takes each iteration's part of a reduction and not the
    running total, so that total need not be kept.
    """
    carry = stmt.layout.operation.carry
    return stmt.kind == "compute" and carry is not None and carry.over == loop.dim


def _elements(buffer: TileBuffer, stmt: Statement, level_depth: int) -> int:
    """The elements that a statement touches in one instance while the buffer holds one tile."""
    extents = {dim: stmt.extents[dim] for dim in buffer.dims}
    for loop in stmt.loops[len(buffer.loops) :]:
        if loop.dim in buffer.dims and loop in stmt.layout.strides:
            extents[loop.dim] *= loop.count
    below = stmt.layout.cells[level_depth + 1 : stmt.level_depth + 1]
    view = stmt.layout.operation.tensors.get(buffer.tensor)
    if view is None or not view.windows:
        shares = (sum(cell.leads(buffer.dims) for cell in cells) for cells in below)
        return prod(extents.values()) * prod(shares)
    for dim in extents:
        extents[dim] *= prod(len({cell.offsets.get(dim, 0) for cell in cells}) for cells in below)
    return view.elements(extents)


def _uneven_elements(tiling: Tiling, buffer: TileBuffer, stmt: Statement, level_depth: int) -> int:
    """The most that `_elements` comes to, where tiles are cut short or dealt."""
    layout, inner = stmt.layout, stmt.loops[len(buffer.loops) :]
    extents = {dim: stmt.extents[dim] for dim in buffer.dims}
    below = layout.cells[level_depth + 1 : stmt.level_depth + 1]
    for dim in extents:
        extents[dim] *= prod(len({cell.offsets.get(dim, 0) for cell in cells}) for cells in below)
    # How many dealt tiles it holds in turn or at once, beyond those that `extents` spans.
    tiles = 1
    for loop in (loop for loop in inner if loop in layout.strides and loop.moves(buffer.dims)):
        deal = loop.deal
        if deal is None:
            extents[loop.dim] *= loop.count
        elif deal.waves not in inner:
            tiles *= loop.count
        elif min(deal.slots, default=level_depth + 1) <= level_depth:
            beneath = prod(n for depth, n in deal.slots.items() if depth > level_depth)
            tiles *= loop.count * (beneath if loop is deal.waves else 1)
        elif loop is deal.waves:
            extents = {dim: extent * deal.grid.get(dim, 1) for dim, extent in extents.items()}
    # The very first tile is the largest, but any wave may have the most distinct tiles.
    several = any(
        max(deal.slots, default=0) > level_depth
        for deal in layout.dealt
        if deal.waves in buffer.loops
    )
    first = tuple((loop, 0) for loop in buffer.loops)
    view = layout.operation.tensors[buffer.tensor]
    most = 0
    for indices in tiling.cuts.iterations(buffer.loops) if several else [first]:
        found = tiling.cuts.distinct_boxes(layout, level_depth, indices, extents, ())
        for position in found.rows.first if several else found.rows.positions[:1]:
            sizes = (dict(zip(extents, box.size, strict=True)) for box in found.at(position))
            most = max(most, sum(map(view.elements, sizes)))
    return tiles * most


def roomy_bytes(buffers: list[TileBuffer], statements: Sequence[Statement]) -> int:
    """The room in which the buffers of one level keep their slots, and share none within a loop."""
    order = {stmt: index for index, stmt in enumerate(statements)}
    at = _addresses(buffers, lambda early, late: _may_share(early, late, order, tight=False))
    return -(-max((end for _, end in at.values()), default=0) // 8)


def least_bytes(buffers: list[TileBuffer], statements: Sequence[Statement]) -> int:
    """The least room in which the buffers of one level run: one slot each, and space shared."""
    order = {stmt: index for index, stmt in enumerate(statements)}
    single = [replace(buffer, slots=1) for buffer in buffers]
    at = _addresses(single, lambda early, late: _may_share(early, late, order, tight=True))
    return -(-max(end for _, end in at.values()) // 8)


def _may_share(
    early: TileBuffer, late: TileBuffer, order: dict[Statement, int], tight: bool
) -> bool:
    """Whether two buffers may use the same addresses, `early` being done before `late` starts.

    Buffers within one loop share only if space is `tight`, since that keeps iterations from
    overlapping.
    """
    if order[early.statements[-1]] >= order[late.statements[0]]:
        return False
    deepest = min(len(early.loops), len(late.loops)) if tight else 0
    return all(
        shared_depth(a.loops, b.loops) <= deepest for a in early.statements for b in late.statements
    )


def _place(
    buffers: list[TileBuffer],
    room_bits: int,
    order: dict[Statement, int],
    mapping: Tile,
) -> None:
    """Buffers that are never in use together share space; inside a loop, only if they have to."""
    level = buffers[0].level
    tight = False

    @cache
    def apart(early: TileBuffer, late: TileBuffer, tight: bool) -> bool:
        return _may_share(early, late, order, tight)

    def may_share(early: TileBuffer, late: TileBuffer) -> bool:
        return apart(early, late, tight)

    def height() -> int:
        whole = sum(buffer.slots * buffer.slot_bits for buffer in buffers)
        if whole <= room_bits:
            return whole
        return max(end for _, end in _addresses(buffers, may_share).values())

    tight = height() > room_bits
    if height() > room_bits:
        cause = (
            f"the tiles that are in use together need {size_text(height() / 8)} of {level}, which "
            f"holds {size_text(room_bits / 8)}"
        )
        if not mapping.fit_live:
            cause += ", and spilling to the level above does not make enough room"
        remedy = f"Raise a temporal factor above {level}, or use a larger {level}."
        raise InputError(cause, mapping.place, remedy)
    renewed = [b for b in buffers if any(loop.count > 1 for loop in b.loops)]
    overlapping = [b for b in renewed if len({stmt.lane for stmt in b.statements}) > 1]

    def fits(doubled: list[TileBuffer]) -> bool:
        for buffer in overlapping:
            buffer.slots = 2 if buffer in doubled else 1
        return height() <= room_bits

    refused = without_second_slot(overlapping, lambda buffer: buffer.slot_bits, fits)
    for buffer in overlapping:
        buffer.cramped = buffer in refused
        buffer.slots = 1 if buffer.cramped else 2
    if sum(buffer.slots * buffer.slot_bits for buffer in buffers) > room_bits:
        at = _addresses(buffers, may_share)
        for index, late in enumerate(buffers):
            late.reuses = [
                b for b in buffers[:index] if at[b][0] < at[late][1] and at[late][0] < at[b][1]
            ]


def _addresses(
    buffers: list[TileBuffer], may_share: Callable[[TileBuffer, TileBuffer], bool]
) -> dict[TileBuffer, tuple[int, int]]:
    """Each buffer's range of bit addresses, by first fit in the order of first use."""
    placed: dict[TileBuffer, tuple[int, int]] = {}
    for buffer in buffers:
        size, start = buffer.slots * buffer.slot_bits, 0
        for low, high in sorted(at for other, at in placed.items() if not may_share(other, buffer)):
            if start + size > low:
                start = max(start, high)
        placed[buffer] = (start, start + size)
    return placed
