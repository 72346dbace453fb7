"""One transfer of an entry, and the stream of them that its loop makes."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from comet_sim.analytic.comet import oddities
from comet_sim.analytic.comet.entries import Figures
from comet_sim.analytic.comet.network import Crossing, multicasts, network_cost, reduces
from comet_sim.analytic.comet.scope import unpriced
from comet_sim.analytic.comet.series import Span
from comet_sim.spec.hardware import Hardware, MemoryType

# The most runs that a stream may have. A tile is ragged if its entries disagree about its loop, and
# then the number of runs grows with the trip count.
MOST_RUNS = 200_000


class TransferStream(NamedTuple):
    """All the transfers of one entry during one execution of its tile."""

    figures: Figures
    # The two parts of a fresh transfer.
    memory_cycles: int
    crossing: Crossing
    # The number of transfers (c).
    accesses: int
    # The first fetch or the last drain, which nothing can hide.
    ramp: int
    busy: int
    # X: the transfer that overlaps with each step, where there is one.
    windows: Sequence[Span]


def memory_cycles(hardware: Hardware, figures: Figures, tiles: int) -> int:
    """The time to move `tiles` tiles: the slower of the target's side and a child's."""
    if not tiles:
        return 0
    entry, written = figures.entry, figures.written
    link = hardware.connections[entry.target, entry.child]
    target, child = hardware.memory(entry.target), hardware.levels[entry.child].type
    ports = min(tiles, target.ports)

    def share(bandwidth: float) -> int:
        return int(bandwidth) if ports == target.ports else int(bandwidth) // target.ports * ports

    def cycles(bits: int, bytes_per_cycle: float) -> int:
        if bytes_per_cycle < 1:
            raise unpriced(
                f"less than a byte a cycle between {entry.target} and {entry.child}, since it "
                "rounds bandwidths down to whole numbers",
                target.place,
            )
        return -(-bits // (8 * int(bytes_per_cycle)))

    duplicates = 1 if (reduces if written else multicasts)(link) else -(-figures.served // tiles)
    bits = tiles * figures.bits * duplicates
    bandwidth = target.child_write_bw if written else target.child_read_bw
    target_side = cycles(bits, min(share(bandwidth), ports * int(link.bw)))
    if written and entry.rmw:
        target_side += cycles(bits, share(target.child_read_bw))
    child_bw = link.bw
    if isinstance(child, MemoryType):
        child_bw = min(child_bw, child.parent_read_bw if written else child.parent_write_bw)
    return max(target_side, cycles(figures.bits, child_bw))


def stream_of(
    hardware: Hardware, figures: Figures, iterations: int, ragged: bool
) -> TransferStream:
    entry, written, loop = figures.entry, figures.written, figures.loop
    link = hardware.connections[entry.target, entry.child]
    kind = "gather" if written else "broadcast"
    crossing = network_cost(link, kind, figures.served, figures.elements, entry.dtype.bits)
    stride = oddities.stride_of_steps(loop.reuse, ragged)
    accesses, period = loop.length // stride, loop.period // stride
    fresh = memory_cycles(hardware, figures, figures.distinct)
    if accesses == 1:
        once = fresh + crossing.cycles
        return TransferStream(figures, fresh, crossing, 1, once, once, ())
    stale = 0
    if period > 1:
        stale = memory_cycles(hardware, figures, oddities.tiles_on_stale_iteration(written))
    contiguous = hardware.memory(entry.target).dma_contiguous

    def time(step: int, inside: bool = False) -> int:
        """The cycles of one step's transfer (tau); with `inside`, as if mid-loop."""
        is_fresh = step % period == 0
        crosses = (is_fresh or link.crossbar) and not (
            contiguous and (inside or 0 < step * stride < loop.length - 1)
        )
        return (fresh if is_fresh else stale) + (crossing.cycles if crosses else 0)

    busy = loop.fresh * time(0, True)
    if period > 1:
        busy += (accesses - loop.fresh) * time(1, True)
    if contiguous:
        busy += sum(time(step) - time(step, True) for step in (0, accesses - 1))
    # A read is fetched during the step before its own, and a write drained during the one after.
    edge, shift = ((loop.length - loop.reuse) // stride, 1) if written else (0, -1)
    end = min(accesses, min(iterations, loop.fresh) - shift)
    cuts = {0, edge, edge + 1, end}
    if contiguous:
        cuts.update((1, accesses - 1))
    if period > 1:
        if end > MOST_RUNS * period:
            raise unpriced(f"{end} iterations of a tile whose entries disagree about its loop")
        cuts.update(range(0, end, period), range(1, end, period))
    windows = [
        (step + shift, after + shift, time(step))
        for step, after in pairwise(sorted(cuts))
        if step != edge and after <= end
    ]
    return TransferStream(figures, fresh, crossing, accesses, time(edge), busy, windows)
