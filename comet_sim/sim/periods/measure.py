"""Tells from their marks whether some threads have settled, and with what period."""

from bisect import bisect_left
from collections.abc import Hashable, Iterator
from itertools import pairwise, repeat
from math import ceil
from typing import NamedTuple

from comet_sim.sim.periods.teams import Mark, Member, stations
from comet_sim.sim.stations import Station
from comet_sim.trace.model import REASONS

# How far the times that threads take over a period may differ, as a share of it.
TOLERANCE = 0.002
# More than buffers let threads get ahead of one another, so that every chain of waits has shown.
_STEADY_ITERATIONS = 8
# The end of each task is rounded up to a tick.
_ROUNDING_TICKS = 16
_ROUNDS_TO_AVERAGE = 100
# The share of a period that a unit may be said to wait for the wrong reason.
_WAITS_IN_DOUBT = 0.02
# A loop whose waits still change after this many iterations is skipped all the same.
_PASSES_TO_WAIT = 500


class Period(NamedTuple):
    """What each of `members` did in `iterations` iterations, between two of its marks."""

    members: list[Member]
    iterations: int
    ticks: int
    marks: list[tuple[Mark, Mark]]
    # The earliest time that the evidence for it goes back to.
    since: int


class Stance(NamedTuple):
    """Where threads stand relative to one another."""

    # What their guards see, and how many iterations each is ahead of the first.
    key: Hashable
    # The ticks since each began its iteration.
    phases: list[int]


def together(members: list[Member]) -> bool:
    """Whether all are in the same run of their loop."""
    entries = members[0].entries
    return all(member.inside and member.entries == entries for member in members)


def periods(members: list[Member], *, twice: bool) -> Iterator[Period]:
    """Each window of iterations, shortest first, over which all took the same time.

    If they did, they stand to one another as they stood before it. A window of more than one
    iteration must also have taken as long as the one before it; `twice` asks that of all.
    """
    marks = min(len(member.marks) for member in members)
    twice = twice or any(member.lead > 1 for member in members)
    window = 1
    while window * (1 + twice) < marks:
        found = _period(members, window, twice)
        if found and _lasting(found, window):
            if _waits_creep(found, window):
                # A longer window would only hide it.
                return
            yield found
        window, twice = window + 1 + window // 8, True


def drifting(members: list[Member]) -> Iterator[Period]:
    """The period of the slowest threads, where the others gain on them too slowly to wait for.

    Those will be held to it once their buffers are full. Till then they must not share a station
    with threads of another pace, or the drift would change what they cost each other.
    """
    paces: list[int] = []
    for member in members:
        marks = member.marks[-_STEADY_ITERATIONS - 1 :]
        first, last = marks[0], marks[-1]
        if last.iteration - first.iteration != _STEADY_ITERATIONS or first.counters is None:
            return
        ticks = [late.time - early.time for early, late in pairwise(marks)]
        steady = len(ticks) == _STEADY_ITERATIONS and _agree(ticks)
        if not steady or first.iteration < member.first_alike or last.open_transfers:
            return
        paces.append(ticks[-1])
    shared: dict[Station, list[int]] = {}
    for member, pace in zip(members, paces, strict=True):
        for station in (station for step in member.steps for station in stations(step)):
            shared.setdefault(station, []).append(pace)
    slowest = max(paces)
    if not _agree(paces) and any(map(_will_wait_otherwise, members, paces, repeat(slowest))):
        return
    # A quick thread that is behind the slow ones would have caught up, and end the loop sooner.
    lags = [member.marks[-1].time - member.iteration * slowest for member in members]
    slow = max(lag for lag, pace in zip(lags, paces, strict=True) if _agree([pace, slowest]))
    room = min(member.room for member in members)
    if all(map(_agree, shared.values())) and max(lags) - slow <= TOLERANCE * room * slowest:
        since = min(member.marks[-_STEADY_ITERATIONS - 1].time for member in members)
        period = Period(members, 1, slowest, [(m.marks[-2], m.marks[-1]) for m in members], since)
        if not _waits_creep(period, 1):
            yield period


def _will_wait_otherwise(member: Member, pace: int, slowest: int) -> bool:
    """Whether a thread's unit will spend its time differently once all have the slowest pace.

    A unit that now waits for its data may by then find it there, and wait for space instead.
    """
    early, late = (mark.counters for mark in member.marks[-2:])
    assert early is not None
    assert late is not None
    slots = [step.slot + 2 for step in member.steps if step.unit]
    data, collective, space = (
        sum(late[slot + reason] - early[slot + reason] for slot in slots)
        for reason in range(len(REASONS))
    )
    if _agree([pace, slowest]):
        # It has the slowest pace already. If it never waits for space, its data is what sets that.
        return space > 0 and data + collective > _WAITS_IN_DOUBT * slowest
    return bool(slots) and slowest - pace + data + collective > _WAITS_IN_DOUBT * slowest


def stance(members: list[Member], now: int) -> Stance:
    first = members[0].iteration
    seen = [
        # A bound depends on the very index of an outer loop; its depth is noted inverted.
        index[~depth] if depth < 0 else (index[depth] == 0, index[depth] + 1 == count[depth])
        for member in members
        if member.guards
        for index, count in [(member.runner.index, member.runner.count)]
        for depth in member.guards
    ]
    leads = [member.iteration - first for member in members]
    return Stance((*seen, *leads), [now - member.marks[-1].time for member in members])


def same_phases(a: Stance, b: Stance, period: Period, times: int) -> bool:
    """A difference in phase counts once, against the whole span that is skipped."""
    allowed = min(TOLERANCE * times, 0.1 / period.iterations) * period.ticks
    return all(abs(x - y) <= allowed for x, y in zip(a.phases, b.phases, strict=True))


def alongside(members: list[Member], period: Period) -> Period | None:
    """What a loop of other threads did in the time of `period`, if it did the same before.

    What two loops cost each other depends on their phases. Unless they are locked together those
    slide, and only many rounds give a fair mean.
    """
    times = [mark.time for mark in members[0].marks]
    if not times:
        return None
    start = times[-1] - period.ticks
    near = bisect_left(times, start)
    near = min((max(0, near - 1), near), key=lambda at: abs(times[at] - start))
    # Background traffic has to fit inside the span that the work skips.
    if all(member.runner.background for member in members):
        near += times[near] < start - _ROUNDING_TICKS * (len(times) - near)
    window = len(times) - 1 - near
    if not 0 < 2 * window < min(len(member.marks) for member in members):
        return None
    found = _period(members, window, twice=True)
    locked = found and abs(found.ticks - period.ticks) <= _ROUNDING_TICKS * found.iterations
    return found if found and (locked or found.iterations >= _ROUNDS_TO_AVERAGE) else None


def fullest_ticks(period: Period) -> int:
    """The time that the busiest unit, port or link needs for the work of a period."""
    needs: dict[int, float] = {}
    for member, (early, late) in zip(period.members, period.marks, strict=True):
        assert early.counters is not None
        assert late.counters is not None
        for step in member.steps:
            if step.unit:
                busy = late.counters[step.slot + 1] - early.counters[step.slot + 1]
                needs[~step.unit.number] = needs.get(~step.unit.number, 0) + busy
            if step.flows:
                size = (late.counters[step.slot] - early.counters[step.slot]) * step.size
                domain = step.flows.domain
                for at, load in step.flows.loads:
                    resource = domain.resources[at]
                    needs[resource] = (
                        needs.get(resource, 0) + size * load / domain.bytes_per_tick[at]
                    )
    return ceil(max(needs.values(), default=0) - 1e-3)


def _agree(ticks: list[int]) -> bool:
    return max(ticks) - min(ticks) <= TOLERANCE * max(ticks)


def _lasting(period: Period, window: int) -> bool:
    """Whether threads that agree closely will go on doing so.

    Clusters that take turns at loading and computing start in step, and the one that is a few
    cycles ahead gains more in every round, until the period has become a shorter one.
    """
    members = period.members

    def disagreement(windows_ago: int) -> int:
        end = -1 - windows_ago * window
        ticks = [member.marks[end].time - member.marks[end - window].time for member in members]
        return max(ticks) - min(ticks)

    late = disagreement(0)
    if late <= _ROUNDING_TICKS or _agree([fullest_ticks(period), period.ticks]):
        return True
    windows = max(3, _STEADY_ITERATIONS // window)
    if min(len(member.marks) for member in members) <= windows * window:
        return False
    earlier = [disagreement(ago) for ago in range(1, windows)]
    return late <= min(earlier) + _ROUNDING_TICKS and max(earlier) <= TOLERANCE * period.ticks


def _waits_creep(period: Period, window: int) -> bool:
    """Whether a unit's wait changes by the same step in each period, and by much in the end.

    Paces that agree closely may still differ, and then one reason to wait gives way to another.
    """
    if period.members[0].group.passed > _PASSES_TO_WAIT:
        return False
    periods_left = min(member.room for member in period.members) // period.iterations
    least = max(_ROUNDING_TICKS, 2 * _WAITS_IN_DOUBT * period.ticks / max(periods_left, 1))
    for member in period.members:
        slots = [step.slot + 2 for step in member.steps if step.unit]
        marks = member.marks[::-window][:4] if slots else []
        counters = [mark.counters for mark in marks if mark.counters is not None]
        for reason in range(len(REASONS)) if len(counters) == 4 else ():
            totals = [sum(values[slot + reason] for slot in slots) for values in counters]
            waits = [late - early for late, early in pairwise(totals)]
            change, before = (late - early for late, early in pairwise(waits))
            if abs(change) > least and abs(change - before) <= _ROUNDING_TICKS:
                return True
    return False


def _period(members: list[Member], window: int, twice: bool) -> Period | None:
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
