"""The stall arrays that are kept as runs, against arrays with an item for each iteration."""

from math import lcm

from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from comet_sim.analytic.comet.entries import EntryLoop, Figures
from comet_sim.analytic.comet.group import StreamCharge, group_cost
from comet_sim.analytic.comet.transfer import stream_of
from comet_sim.spec.dtype import DType
from comet_sim.spec.mapping import Entry

HARDWARE = {
    contiguous: comet_sim.load(arch="edge", constants={"GB.dma_contiguous": contiguous}).hardware
    for contiguous in (False, True)
}
# (written, KiB, period, exposed, whether the parent lacks the entry)
ENTRY = st.tuples(*(st.booleans(), st.integers(1, 9), st.integers(1, 6)), *[st.booleans()] * 2)


def by_the_book(entries, n, window, shared, contiguous):
    """Four children have a tile each. GB moves 64 bytes a cycle, and its mesh has 2 hops."""
    ragged = n > 1 and any(entry[4] for entry in entries)
    load, stall = ({way: [0] * n for way in (False, True)} for _ in range(2))
    ramps, busy = {False: 0, True: 0}, {False: 0, True: 0}
    for written, size, period, exposed, unlisted in entries:
        reuse, memory = 1 if unlisted else period, size * 1024 // 64
        times = {}
        for i in range(0, n, 1 if ragged else reuse):
            crossing = 0 if contiguous and 0 < i < n - 1 else 10 + 4 * memory
            # A stale write goes to four children over a mesh that cannot reduce.
            times[i] = 4 * memory + crossing if i % period == 0 else 4 * memory * written
        edge = n - reuse if written else 0
        ramps[written] += times[edge]
        busy[written] += sum(times.values())
        windows = {
            j + (1 if written else -1): t for j, (i, t) in enumerate(times.items()) if i != edge
        }
        for j in range(int(written), n // period):
            covered, cycles = range(j * reuse, min(n, (j + 1) * reuse)), windows.get(j, 0)
            room = max(0, window * reuse - shared - sum(load[written][m] for m in covered)) // reuse
            for m in covered:
                stall[written][m] += max(0, cycles // reuse - room) + cycles * exposed
                load[written][m] += 0 if exposed else cycles // reuse
    if any(entry[0] for entry in entries):
        stall[False][1:] = [0] * (n - 1)
    return list(map(max, stall[False], stall[True])), ramps, busy


@settings(max_examples=300)
@given(
    st.lists(ENTRY, min_size=1, max_size=4),
    st.integers(1, 3),
    st.integers(0, 900),
    st.integers(0, 200),
    st.booleans(),
)
def test_runs_give_the_stalls_of_whole_arrays(entries, turns, window, shared, contiguous):
    n = turns * lcm(*(entry[2] for entry in entries))
    ragged = n > 1 and any(entry[4] for entry in entries)
    charges = []
    for written, size, period, exposed, unlisted in entries:
        loop = EntryLoop(n, period, 1 if unlisted else n)
        figures = Figures(
            Entry("T", "op", "GB", "OB", DType(8), ()),
            ("T", "op"),
            size * 1024,
            written,
            4,
            4,
            loop,
        )
        stream = stream_of(HARDWARE[contiguous], figures, n, ragged)
        charges.append(StreamCharge(stream, window, shared, exposed))
    group = group_cost(charges, n * window, n, {"GB": 0, "OB": 1})
    stalls, ramps, busy = by_the_book(entries, n, window, shared, contiguous)
    assert [group.stalls.at(m) for m in range(n)] == stalls
    assert group.total == n * window + sum(ramps.values()) + sum(stalls)
    assert {way: group.busy.get(("GB", way), 0) for way in busy} == busy
