import json
from collections import defaultdict
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from comet_sim.views import perfetto
from tests.report.runs import DRAM, FAR, NEAR, hardware, move, pipeline, run_bodies, scenario, work


def events(result, phase):
    found = json.loads(perfetto.perfetto(result.report))["traceEvents"]
    return [event for event in found if event["ph"] in phase]


def tracks(result):
    """The slices of each track in nanoseconds, rounded as Perfetto rounds them."""
    found = defaultdict(list)
    for event in events(result, "X"):
        start = round(event["ts"] * 1000)
        found[event["pid"], event["tid"]].append((start, start + round(event["dur"] * 1000)))
    return found


@settings(max_examples=15)
@given(
    st.lists(st.tuples(st.integers(25, 99), st.booleans()), min_size=1, max_size=8),
    st.sampled_from([0.7, 1, 1.35, 3]),
)
def test_slices_of_one_track_never_overlap(sends, frequency):
    body = [move(DRAM, [FAR], size, blocking=waits) for size, waits in sends]
    result = run_bodies(body, [move(DRAM, [NEAR], 77)], arch=hardware(frequency_ghz=frequency))
    for (pid, tid), slices in tracks(result).items():
        assert min(pid, tid) >= 1
        assert min(slices)[0] >= 0
        assert all(before[1] <= after[0] for before, after in pairwise(sorted(slices)))
    assert sum("bytes" in event["args"] for event in events(result, "X")) == len(sends) + 1


def test_an_arrow_leads_from_a_fill_to_the_task_that_waited_for_it():
    result = pipeline([1])
    slices = {(e["pid"], e["tid"], e["ts"]): e["name"] for e in events(result, "X")}
    arrows = defaultdict(list)
    for event in events(result, "sf"):
        arrows[event["id"]].append((event["ph"], slices[event["pid"], event["tid"], event["ts"]]))
    assert list(arrows.values()) == [[("s", "A DRAM->Buf"), ("f", "work")]] * 2


def test_counters_give_load_in_percent():
    counted = events(scenario(("a", 0, 1, 6400, 100)), "C")
    link = [(e["ts"], e["args"]["value"]) for e in counted if e["name"] == "node network 0->1"]
    area = sum(value * (later - time) for (time, value), (later, _) in pairwise(link))
    assert max(value for _, value in link) == 100
    assert area == pytest.approx(100 * 0.1, rel=0.02)


def test_a_skipped_span_is_a_slice():
    result = pipeline([5000])
    times = result.report.trace.repeats.times.max()
    assert f"repeated {times:,} times" in [event["name"] for event in events(result, "X")]


def test_the_file_is_bounded_and_says_where_it_stops(monkeypatch):
    monkeypatch.setattr(perfetto, "MOST_SLICES", 40)
    monkeypatch.setattr(perfetto, "MOST_ARROWS", 10)
    result = pipeline([200], exact=True)
    slices = events(result, "X")
    assert len(slices) == 40 + 10 + 1
    assert len(events(result, "sf")) == 20
    assert sum("left out" in event["name"] for event in slices) == 1


def test_names_sort_in_the_order_of_the_lanes():
    bodies = [[move(DRAM, [1 + core], 8), work(5, core)] for core in range(12)]
    named = events(run_bodies(*bodies, arch=hardware({"meshX": 12})), "M")
    processes = {e["pid"]: e["args"]["name"] for e in named if e["name"] == "process_name"}
    assert sorted(processes.values())[3:] == ["04 move", "05 PE"]
    lanes = [e["args"]["name"] for e in named if e["name"] == "thread_name" and e["pid"] == 5]
    assert sorted(lanes) == [f"PE[{core:02}]" for core in range(12)]


def test_a_task_of_no_length_has_no_slice_and_arrows_pass_over_it():
    body = [move(DRAM, [NEAR], 80), work(0, name="nothing"), work(9, 1)]
    result = run_bodies(body)
    slices = events(result, "X")
    assert {event["name"] for event in slices} == {"move", "work"}
    assert min(event["dur"] for event in slices) > 0
    names = {(e["pid"], e["tid"], e["ts"]): e["name"] for e in slices}
    assert [names[e["pid"], e["tid"], e["ts"]] for e in events(result, "sf")] == ["move", "work"]
