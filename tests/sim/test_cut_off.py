"""Background traffic that outlasts the run. Links move 64 bytes a cycle; a hop takes 4 + 6."""

import pytest

import comet_sim
from tests.report.runs import scenario

STREAM = {"name": "stream", "src": 0, "dst": 3, "bytes": "1M"}


def test_a_stream_that_never_ends_still_fills_its_links_and_takes_the_blame(tmp_path):
    result = scenario(("a", 1, 2, 6400), background=[STREAM])
    found = result.to_dict()
    # Half of the link for 200 cycles, and all of it for the 10 of a's flight.
    assert (found["cycles"], found["traffic_bytes"]["node"]["read"]) == (210, 6400 + 6400 + 640)
    assert found["links"]["node network 1->2"]["utilization"] == pytest.approx(1)
    causes = {entry["name"]: entry["causes"] for entry in found["slowdowns"]}
    assert [cause["name"] for cause in causes["a"]] == ["stream"]
    assert [cause["name"] for cause in causes["stream"]] == ["a"]
    assert found["groups"]["stream"]["end"] is None
    result.save(tmp_path)
    assert comet_sim.load_result(tmp_path).to_dict() == found


def test_a_stream_that_meets_nothing_counts_at_its_full_rate():
    found = scenario(("a", 3, 2, 6400), background=[STREAM]).to_dict()
    assert found["links"]["node network 0->1"]["bytes"] == pytest.approx(110 * 64)


def test_a_stream_goes_on_through_a_skipped_span():
    sends = {"name": "a", "src": 1, "dst": 2, "bytes": 6400, "repeat": 10_000}
    found = scenario(sends, background=[STREAM | {"bytes": "1G"}]).to_dict()
    assert found["links"]["node network 0->1"]["bytes"] == pytest.approx(64e6 + 640, rel=1e-3)
