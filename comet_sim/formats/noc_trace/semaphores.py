"""Finds the calls that ended each wait on a semaphore.

A trace gives a wait neither an address nor an end. So a wait is taken to need every signal that
was sent to its core after the processor's previous wait, and before its next event. Each of those
came earlier in the recording than that event, so the replay cannot deadlock.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from comet_sim.formats.noc_trace.calls import Recording
from comet_sim.spec.noc_trace import Peer, Release

# A write of at most one flit is taken to set a semaphore.
_FLIT_BYTES = 32
# What a signal's flight took on the recorded chip: to issue it, enter and leave; and for each hop.
# They are not read from the hardware, so that a change to that shows in the prediction.
_RECORDED_ENDS_CYCLES, _RECORDED_HOP_CYCLES = 63, 9


class _Signal(NamedTuple):
    """A call that may have released a processor of one core."""

    stamp: int
    # About when it reached that core, in the recording.
    arrival: float
    sender: Recording
    call: int


def link_semaphores(recordings: list[Recording]) -> None:
    """Numbers the waits, marks the calls that release them, and takes out the recorded waiting."""
    waiters = {r.core for r in recordings if any(call.kind == "wait" for call in r.calls)}
    signals: dict[Peer, list[_Signal]] = defaultdict(list)
    for recording in recordings if waiters else ():
        for core, signal in _signals(recording, waiters):
            signals[core].append(signal)
    numbers = count()
    for recording in recordings:
        others = [signal for signal in signals[recording.core] if signal.sender is not recording]
        _link_waits(recording, sorted(others, key=lambda signal: signal.stamp), numbers)


def _signals(sender: Recording, waiters: set[Peer]) -> Iterator[tuple[Peer, _Signal]]:
    """The signals that a processor sent to cores that wait."""
    chip, left = sender.chip, 0.0
    for number, (call, stamp) in enumerate(zip(sender.calls, sender.stamps, strict=True)):
        if call.kind == "set":
            yield sender.core, _Signal(stamp, stamp, sender, number)
        elif call.kind == "write":
            # A signal leaves after the writes before it.
            left = max(left, stamp) + call.size_bytes / chip.network.bw
            for core in waiters.intersection(call.peers) if call.size_bytes <= _FLIT_BYTES else ():
                hops = chip.hops(sender.core, core, call.plane)
                arrival = left + _RECORDED_ENDS_CYCLES + hops * _RECORDED_HOP_CYCLES
                yield core, _Signal(stamp, arrival, sender, number)


def _link_waits(waiter: Recording, signals: list[_Signal], numbers: Iterator[int]) -> None:
    calls, stamps, used = waiter.calls, waiter.stamps, 0
    for at in range(len(calls) - 1):
        if calls[at].kind != "wait":
            continue
        resumed = stamps[at + 1]
        before = bisect_left(signals, resumed, key=lambda signal: signal.stamp)
        needed, used = signals[used:before], before
        if not needed:
            continue
        number = next(numbers)
        calls[at] = calls[at]._replace(wait=number, releases_needed=len(needed))
        for _, _, sender, call in needed:
            releases = (*sender.calls[call].releases, Release(waiter.core, number))
            sender.calls[call] = sender.calls[call]._replace(releases=releases)
        released = max(stamps[at], *(signal.arrival for signal in needed))
        calls[at + 1] = calls[at + 1]._replace(gap_cycles=max(0, resumed - released))
