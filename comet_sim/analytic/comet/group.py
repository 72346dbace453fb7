"""The cost of a group: the entries of one tile that overlap with the same work."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from comet_sim.analytic.comet import oddities
from comet_sim.analytic.comet.extents import Key
from comet_sim.analytic.comet.series import ZEROS, Series, Span, largest, summed
from comet_sim.analytic.comet.transfer import TransferStream

# (level, whether it is written)
Port = tuple[str, bool]


class StreamCharge(NamedTuple):
    """A stream as a member of a group."""

    stream: TransferStream
    # The cycles of one iteration's work (w), behind which a transfer can hide.
    window: int
    # The cycles for which the level below keeps the same port busy (sigma).
    shared: int = 0
    exposed: bool = False


class StreamGroup(NamedTuple):
    """The cost of some work together with the streams that overlap it.

    `up` is the first fetch, before the work can start, and `down` the last drain, after it has
    ended.
    """

    # The cycles of the work itself, over all iterations (W).
    window: int
    # The iterations that `stalls` has a value for; None if it never stalls.
    iterations: int | None = None
    up: int = 0
    down: int = 0
    stalls: Series = ZEROS
    stall_cycles: int = 0
    busy: Mapping[Port, int] = {}
    streams: Sequence[TransferStream] = ()
    # The ramps that make up `up`.
    leads: Mapping[Key, int] = {}
    # The read stalls that COMET drops, for the cross-check to report.
    dropped_stall_cycles: int = 0

    @property
    def total(self) -> int:
        return self.window + self.up + self.down + self.stall_cycles


def group_cost(
    charges: Sequence[StreamCharge], window: int, iterations: int, order: Mapping[str, int]
) -> StreamGroup:
    """The cost of `window` cycles of work with these streams. `order` ranks the levels."""
    if not charges:
        return StreamGroup(window)
    ramps: dict[Port, int] = {}
    busy: dict[Port, int] = {}
    waiting: dict[Port, list[StreamCharge]] = {}
    for charge in charges:
        stream = charge.stream
        port = stream.figures.entry.target, stream.figures.written
        ramps[port] = ramps.get(port, 0) + stream.ramp
        busy[port] = busy.get(port, 0) + stream.busy
        if stream.windows:
            waiting.setdefault(port, []).append(charge)
    up = max([ramp for (_, written), ramp in ramps.items() if not written], default=0)
    down = max([ramp for (_, written), ramp in ramps.items() if written], default=0)
    streams = [charge.stream for charge in charges]
    leads = {
        stream.figures.key: stream.ramp
        for stream in streams
        if not stream.figures.written and ramps[stream.figures.entry.target, False] == up
    }

    spans = {port: _port_stalls(found, iterations, order) for port, found in waiting.items()}
    if not any(spans.values()):
        return StreamGroup(window, iterations, up, down, ZEROS, 0, busy, streams, leads)
    by_port = {port: summed(found) for port, found in spans.items()}
    stalls = largest(by_port.values())
    whole = stall_cycles = stalls.total()
    first = min([level for level, _ in ramps], key=order.__getitem__)
    if (first, True) in ramps and spans.get((first, False)):
        by_port[first, False] = oddities.read_stalls_beside_writes(spans[first, False])
        stalls = largest(by_port.values())
        stall_cycles = stalls.total()
    dropped = whole - stall_cycles
    return StreamGroup(
        window, iterations, up, down, stalls, stall_cycles, busy, streams, leads, dropped
    )


def _port_stalls(
    charges: list[StreamCharge], iterations: int, order: Mapping[str, int]
) -> list[Span]:
    """The stalls on one port. Each stream takes what is left of the window, then stalls."""
    loads: list[Span] = []
    stalls: list[Span] = []
    for charge in sorted(charges, key=lambda charge: order[charge.stream.figures.entry.child]):
        reuse = charge.stream.figures.loop.reuse
        load = summed(loads)
        for window, after, cycles in _of_equal_load(charge.stream.windows, load, reuse):
            first, end = window * reuse, min(iterations, after * reuse)
            if first >= end:
                continue
            demand = cycles // reuse
            taken = charge.shared + load.between(first, first + reuse)
            room = max(0, charge.window * reuse - taken) // reuse
            stall = max(0, demand - room)
            if charge.exposed:
                stall = oddities.exposed_stall(stall, cycles)
            elif demand:
                loads.append((first, end, demand))
            if stall:
                stalls.append((first, end, stall))
    return stalls


def _of_equal_load(windows: Sequence[Span], load: Series, reuse: int) -> Sequence[Span]:
    """The same runs of windows, split so that all the windows of a run find the same load."""
    if load is ZEROS:
        return windows
    cuts = sorted({cut for at in load.starts for cut in (at // reuse, -(-at // reuse))})
    return [
        (low, high, value)
        for first, end, value in windows
        for low, high in pairwise(
            (first, *cuts[bisect_right(cuts, first) : bisect_left(cuts, end)], end)
        )
    ]
