"""Tells from their marks whether some threads have reached a steady state, and with what period."""

from bisect import bisect_left
from collections.abc import Hashable, Iterator
from itertools import pairwise, repeat
from math import ceil
from typing import NamedTuple

from comet_sim.sim.periods.groups import IterationMark, WatchedLoop
from comet_sim.sim.state import BUSY, WAITS, Station
from comet_sim.trace.model import REASONS

# How far the times that threads take over a period may differ, as a share of it.
TOLERANCE = 0.002
# How long a pace must hold to count as steady. Buffers let no thread run this far ahead of another,
# so every dependence between threads has taken effect by then.
_STEADY_ITERATIONS = 8
# Differences this small come from rounding the end of each task up to a tick.
_ROUNDING_TICKS = 16
# The iterations of a concurrent loop that give a fair mean when it is not locked to the main one.
_ROUNDS_TO_AVERAGE = 100
# The share of a period that a unit may be said to wait for the wrong reason.
_WAITS_IN_DOUBT = 0.02
# A loop whose waits still change after this many iterations is skipped all the same.
_PASSES_TO_WAIT = 500


class Period(NamedTuple):
    """What each of `members` did in `iterations` iterations, between two of its marks."""

    members: list[WatchedLoop]
    iterations: int
    ticks: int
    marks: list[tuple[IterationMark, IterationMark]]
    # The time of the earliest mark that was used to establish it.
    since: int


class PhaseSignature(NamedTuple):
    """The positions of threads relative to one another. Equal ones lead to the same period."""

    # The state of the outer loops that matter, how many of the loop's tasks each has under way, and
    # how many iterations each leads the first by.
    key: Hashable
    # The ticks since each began its iteration.
    phases: list[int]


def in_same_run(members: list[WatchedLoop]) -> bool:
    """Whether all the threads are inside their loop, and have entered it equally often."""
    entries = members[0].entries
    return all(member.inside and member.entries == entries for member in members)


def periods(members: list[WatchedLoop], *, twice: bool) -> Iterator[Period]:
    """The candidate periods, shortest first: windows of iterations that took all threads as long.

    After such a window the threads stand to one another as they did before it. A window of several
    iterations must also have taken as long as the window before it. `twice` asks that of a single
    iteration too.
    """
    marks = min(len(member.marks) for member in members)
    twice = twice or any(member.lead > 1 for member in members)
    window = 1
    while window * (1 + twice) < marks:
        found = _period(members, window, twice)
        if found and _lasting(found, window):
            if _waits_creep(found, window):
                # A longer window would only average the creep away.
                return
            yield found
        window, twice = window + 1 + window // 8, True


def slowest_period(members: list[WatchedLoop]) -> Iterator[Period]:
    """The iteration of the slowest threads as a period, where the others are slightly quicker.

    A quick producer takes many iterations to fill its buffer, and from then on runs at its
    consumer's pace. Assuming that pace now saves the wait. It is sound only if threads of different
    paces share no station: as they drifted apart, their contention would change.
    """
    durations: list[int] = []
    for member in members:
        marks = member.marks[-_STEADY_ITERATIONS - 1 :]
        first, last = marks[0], marks[-1]
        if last.iteration - first.iteration != _STEADY_ITERATIONS or first.counters is None:
            return
        ticks = [late.time - early.time for early, late in pairwise(marks)]
        steady = len(ticks) == _STEADY_ITERATIONS and _agree(ticks)
        if not steady or first.iteration < member.first_alike or last.open_transfers:
            return
        durations.append(ticks[-1])
    shared: dict[Station, list[int]] = {}
    for member, iteration_ticks in zip(members, durations, strict=True):
        for station in (station for task in member.tasks for station in task.stations):
            shared.setdefault(station, []).append(iteration_ticks)
    slowest = max(durations)
    if not _agree(durations) and any(
        map(_wait_reason_will_change, members, durations, repeat(slowest))
    ):
        return
    # A quick thread that is behind the slow ones would have caught up, and end the loop sooner.
    lags = [member.marks[-1].time - member.iteration * slowest for member in members]
    slow = max(
        lag
        for lag, iteration_ticks in zip(lags, durations, strict=True)
        if _agree([iteration_ticks, slowest])
    )
    skippable = min(member.skippable for member in members)
    if all(map(_agree, shared.values())) and max(lags) - slow <= TOLERANCE * skippable * slowest:
        since = min(member.marks[-_STEADY_ITERATIONS - 1].time for member in members)
        period = Period(members, 1, slowest, [(m.marks[-2], m.marks[-1]) for m in members], since)
        if not _waits_creep(period, 1):
            yield period


def _wait_reason_will_change(member: WatchedLoop, iteration_ticks: int, slowest: int) -> bool:
    """Whether a thread's unit will wait for other reasons once all run at the slowest pace.

    A unit that now waits for its data may by then find it there, and wait for space instead.
    """
    early, late = (mark.counters for mark in member.marks[-2:])
    assert early is not None
    assert late is not None
    offsets = [task.counter_offset + WAITS for task in member.tasks if task.unit >= 0]
    data, collective, space = (
        sum(late[at + reason] - early[at + reason] for at in offsets)
        for reason in range(len(REASONS))
    )
    if _agree([iteration_ticks, slowest]):
        # Its pace will stay. Only if it waits for both space and data can the mix change.
        return space > 0 and data + collective > _WAITS_IN_DOUBT * slowest
    return (
        bool(offsets) and slowest - iteration_ticks + data + collective > _WAITS_IN_DOUBT * slowest
    )


def phase_signature(members: list[WatchedLoop], now: int) -> PhaseSignature:
    """The signature of these threads at the time `now`."""
    first = members[0].iteration
    seen: list[Hashable] = []
    for member in members:
        index, count = member.thread.index, member.thread.count
        for depth in member.tested_depths:
            seen.append((index[depth] == 0, index[depth] + 1 == count[depth]))
        for depth in member.bounding_depths:
            seen.append(index[depth])
        # A skip takes time by postponing those. In its first iteration a thread may be waiting for
        # a transfer from before the loop instead, as in a ring.
        seen.append(sum([member.span in each.task.loops for each in member.thread.executions]))
    leads = [member.iteration - first for member in members]
    return PhaseSignature((*seen, *leads), [now - member.marks[-1].time for member in members])


def same_phases(a: PhaseSignature, b: PhaseSignature, period: Period, times: int) -> bool:
    """Whether a period that was cached under `a` may be skipped `times` over from `b`.

    A difference in phase is an error that is made once, so it is weighed against the whole skip.
    """
    allowed = min(TOLERANCE * times, 0.1 / period.iterations) * period.ticks
    return all(abs(x - y) <= allowed for x, y in zip(a.phases, b.phases, strict=True))


def concurrent_period(members: list[WatchedLoop], period: Period) -> Period | None:
    """The period of a concurrent loop: what it did during `period`, if it did the same before.

    What two loops cost each other depends on their relative phase. Unless their periods are equal
    that phase slides, and only many iterations give a fair mean.
    """
    times = [mark.time for mark in members[0].marks]
    if not times:
        return None
    start = times[-1] - period.ticks
    near = bisect_left(times, start)
    near = min((max(0, near - 1), near), key=lambda at: abs(times[at] - start))
    # Background traffic has to fit inside the span that the work skips.
    if all(member.thread.background for member in members):
        near += times[near] < start - _ROUNDING_TICKS * (len(times) - near)
    window = len(times) - 1 - near
    if not 0 < 2 * window < min(len(member.marks) for member in members):
        return None
    found = _period(members, window, twice=True)
    locked = found and abs(found.ticks - period.ticks) <= _ROUNDING_TICKS * found.iterations
    return found if found and (locked or found.iterations >= _ROUNDS_TO_AVERAGE) else None


def bottleneck_ticks(period: Period) -> int:
    """The time that the busiest unit, port or link needs for the work of a period."""
    # By the index of a port or link, or the complement of the number of a unit.
    needs: dict[int, float] = {}
    for member, (early, late) in zip(period.members, period.marks, strict=True):
        assert early.counters is not None
        assert late.counters is not None
        for task in member.tasks:
            if task.unit >= 0:
                busy = (
                    late.counters[task.counter_offset + BUSY]
                    - early.counters[task.counter_offset + BUSY]
                )
                needs[~task.unit] = needs.get(~task.unit, 0) + busy
            if task.flows:
                size = (
                    late.counters[task.counter_offset] - early.counters[task.counter_offset]
                ) * task.size
                domain = task.flows.domain
                for at, load in task.flows.loads:
                    resource = domain.resources[at]
                    needs[resource] = (
                        needs.get(resource, 0) + size * load / domain.bytes_per_tick[at]
                    )
    return ceil(max(needs.values(), default=0) - 1e-3)


def _agree(ticks: list[int]) -> bool:
    """Whether some durations are equal to within `TOLERANCE`."""
    return max(ticks) - min(ticks) <= TOLERANCE * max(ticks)


def _lasting(period: Period, window: int) -> bool:
    """Whether threads whose times nearly agree will go on agreeing.

    They will if a station is busy throughout, or if the difference has not been growing. It can
    grow: clusters that alternate between loading and computing start in step, and one that is a few
    cycles ahead gains more in every iteration, until they interleave and the period is shorter.
    """
    members = period.members

    def disagreement(windows_ago: int) -> int:
        end = -1 - windows_ago * window
        ticks = [member.marks[end].time - member.marks[end - window].time for member in members]
        return max(ticks) - min(ticks)

    late = disagreement(0)
    if late <= _ROUNDING_TICKS or _agree([bottleneck_ticks(period), period.ticks]):
        return True
    windows = max(3, _STEADY_ITERATIONS // window)
    if min(len(member.marks) for member in members) <= windows * window:
        return False
    earlier = [disagreement(ago) for ago in range(1, windows)]
    return late <= min(earlier) + _ROUNDING_TICKS and max(earlier) <= TOLERANCE * period.ticks


def _waits_creep(period: Period, window: int) -> bool:
    """Whether a unit's wait changes by a fixed amount each period, which adds up to much.

    That happens when paces nearly agree: one reason to wait slowly gives way to another, and a skip
    would freeze the present mix.
    """
    if period.members[0].group.passed > _PASSES_TO_WAIT:
        return False
    periods_left = min(member.skippable for member in period.members) // period.iterations
    least = max(_ROUNDING_TICKS, 2 * _WAITS_IN_DOUBT * period.ticks / max(periods_left, 1))
    for member in period.members:
        offsets = [task.counter_offset + WAITS for task in member.tasks if task.unit >= 0]
        marks = member.marks[::-window][:4] if offsets else []
        counters = [mark.counters for mark in marks if mark.counters is not None]
        for reason in range(len(REASONS)) if len(counters) == 4 else ():
            totals = [sum(values[at + reason] for at in offsets) for values in counters]
            waits = [late - early for late, early in pairwise(totals)]
            change, before = (late - early for late, early in pairwise(waits))
            if abs(change) > least and abs(change - before) <= _ROUNDING_TICKS:
                return True
    return False


def _period(members: list[WatchedLoop], window: int, twice: bool) -> Period | None:
    """The last `window` marks as a period, or None if the threads' times over them differ.

    With `twice`, the window before must have taken as long.
    """
    reference = members[0].marks
    iterations = reference[-1].iteration - reference[-1 - window].iteration
    longest = shortest = reference[-1].time - reference[-1 - window].time
    since, pairs = reference[-1].time, []
    for member in members:
        marks = member.marks
        late, early, earliest = marks[-1], marks[-1 - window], marks[-1 - window * (1 + twice)]
        if (
            earliest.counters is None
            or earliest.iteration < member.first_alike
            or late.iteration - early.iteration != iterations
            or late.open_transfers != early.open_transfers
        ):
            return None
        ticks = before = late.time - early.time
        if twice:
            before = (
                (early.time - earliest.time) * iterations // (early.iteration - earliest.iteration)
            )
        longest, shortest = max(longest, ticks, before), min(shortest, ticks, before)
        if longest - shortest > TOLERANCE * longest:
            return None
        since = min(since, earliest.time)
        pairs.append((early, late))
    ticks = max(late.time - early.time for early, late in pairs)
    return Period(members, iterations, ticks, pairs, since)
