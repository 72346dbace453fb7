import pytest

import comet_sim
from comet_sim.program.instructions import Delay, Take
from comet_sim.sim import path_rows, recording, simulation
from tests.report.runs import DRAM, FAR, NEAR, move, pipeline, run_bodies, scenario, work


def test_the_path_is_split_into_its_four_parts():
    # Two fills of 80 bytes share DRAM's 8 a cycle: 10 cycles alone, 20 together, then one hop.
    fill = move(DRAM, [FAR], 80, arrived=((0,),))
    bodies = [Delay(5), fill], [Delay(5), move(DRAM, [NEAR], 80, "B")], [Take((0,)), work(40, 1)]
    found = run_bodies(*bodies, signals=1).to_dict()
    assert found["cycles"] == 68
    assert found["critical_path"] == {"compute": 40, "transfer": 10, "latency": 8, "contention": 10}
    assert found["critical_path_by_operation"] == {"work": 40, "move": 23}
    assert found["bottleneck"] == {
        "kind": "unit",
        "group": "PE",
        "name": "PE[1]",
        "utilization": pytest.approx(40 / 68),
        "path_share": pytest.approx(40 / 68),
    }


def test_a_saturated_link_off_the_path_is_not_the_bottleneck():
    noise = {"name": "noise", "src": 3, "dst": 2, "bytes": 64}
    assert (
        scenario(("late", 0, 1, 64, 500), background=[noise]).to_dict()["bottleneck"]["kind"]
        == "latency"
    )


def test_a_shared_link_is_named():
    found = scenario(("a", 0, 2, 6400), ("b", 1, 3, 6400)).to_dict()
    assert found["bottleneck"]["name"] == "node network 1->2"


@pytest.mark.parametrize("counts", [[400], [30, 40], [6, 7, 30]])
@pytest.mark.parametrize(("fill_bytes", "kind"), [(80, "unit"), (400, "port")])
def test_skipped_spans_count_as_they_would_have_run(counts, fill_bytes, kind):
    result = pipeline(counts, fill_bytes)
    assert len(result.report.trace.repeats.span)
    found, exact = result.to_dict(), pipeline(counts, fill_bytes, exact=True).to_dict()
    assert found["bottleneck"]["kind"] == kind
    assert found["critical_path"] == pytest.approx(
        exact["critical_path"], abs=found["cycles"] / 100
    )
    assert sum(found["critical_path"].values()) == pytest.approx(found["cycles"])


@pytest.fixture
def short_timeline(monkeypatch):
    def shorten():
        monkeypatch.setattr(recording, "MAX_ROWS", 10)
        monkeypatch.setattr(simulation, "_INSTANTS_AT_A_TIME", 20)
        monkeypatch.setattr(path_rows, "_FEWEST_TO_PRUNE", 30)

    return shorten


@pytest.mark.parametrize(("counts", "exact"), [([100], True), ([6, 7, 30], False)])
@pytest.mark.parametrize("fill_bytes", [80, 400])
def test_the_path_goes_on_past_the_timeline(short_timeline, tmp_path, counts, exact, fill_bytes):
    whole = pipeline(counts, fill_bytes, exact=exact).to_dict()
    short_timeline()
    result = pipeline(counts, fill_bytes, exact=exact)
    found = result.to_dict()
    assert "the timeline ends at cycle" in found["warnings"][-1]
    for key in ("critical_path", "critical_path_by_operation", "bottleneck"):
        assert found[key] == pytest.approx(whole[key])
    result.save(tmp_path)
    assert comet_sim.load_result(tmp_path).to_dict() == found


def test_a_path_too_long_to_keep_is_called_untraced_and_totals_stay_whole(
    short_timeline, monkeypatch
):
    whole = pipeline([100], exact=True).to_dict()
    short_timeline()
    monkeypatch.setattr(path_rows, "MAX_PATH_ROWS", 20)
    found = pipeline([100], exact=True).to_dict()
    assert found["critical_path"]["untraced"] > found["cycles"] / 2
    assert sum(found["critical_path"].values()) == pytest.approx(found["cycles"])
    assert "the critical path" in found["warnings"][-1]
    for key in ("cycles", "macs", "energy_pj", "traffic_bytes", "units", "ports"):
        assert found[key] == whole[key]


def test_a_transfer_is_held_by_what_slowed_it_and_not_those_before_it():
    # "early" halves the rate of "long" on link 3->4 for 4,000 cycles. "late" then takes the same
    # route as "long", and meets "other" on link 1->2.
    def stream(name, source, target, size, **more):
        return {"name": name, "src": source, "dst": target, "bytes": size, **more}

    transfers = [
        stream("long", 1, 4, 64_000),
        stream("late", 1, 4, 320, start=4000),
        stream("early", 3, 5, 32_000),
        stream("other", 0, 2, 3200, start=3990),
    ]
    network = {"topology": "line", "nodes": 6, "link_bw": 16}
    job = comet_sim.load({"scenario": {"network": network, "transfers": transfers}})
    slowdowns = comet_sim.simulate(job, network="shared").to_dict()["slowdowns"]
    limits = {row["name"]: row["limit"] for row in slowdowns}
    assert (limits["long"], limits["late"]) == ("node network 3->4", "node network 1->2")
