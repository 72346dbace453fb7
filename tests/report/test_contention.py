"""Sharing among the lanes of one transfer is bandwidth. Contention is what other traffic adds."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from tests.report.runs import DRAM, FAR, NEAR, move, run_bodies, scenario


def slowdowns(found):
    return {slow["name"]: slow for slow in found["slowdowns"]}


def test_lanes_of_one_transfer_only_use_up_bandwidth():
    # 2 x 80 bytes through DRAM's 8 a cycle.
    found = run_bodies([move(DRAM, [FAR], 80)], [move(DRAM, [NEAR], 80)]).to_dict()
    assert found["critical_path"] == {"compute": 0, "transfer": 20, "latency": 3, "contention": 0}
    assert slowdowns(found)["move"] | {"slowdown": 1, "causes": []} == slowdowns(found)["move"]


def test_other_traffic_adds_its_own_bytes():
    # The two lanes need 20 cycles. The third flow's 80 bytes make that 30.
    lanes = [move(DRAM, [FAR], 80)], [move(DRAM, [NEAR], 80)]
    result = run_bodies(*lanes, [move(DRAM, [NEAR], 80, "other")])
    found = result.to_dict()
    assert found["critical_path"] == {"compute": 0, "transfer": 20, "latency": 3, "contention": 10}
    assert slowdowns(found)["move"]["slowdown"] == pytest.approx(30 / 20)
    assert slowdowns(found)["move"]["causes"] == [{"name": "other", "share": 1}]
    assert slowdowns(found)["other"]["slowdown"] == pytest.approx(30 / 10)
    assert sorted(result.columns()["contention"]) == [10, 10, 20]


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    st.sampled_from(["alltoall", "gather", "allgather"]),
    st.sampled_from(["shared", "packets"]),
    st.integers(64, 20_000),
)
def test_a_collective_by_itself_meets_no_contention(kind, network, size):
    alone = {"name": "all", "type": kind, "bytes": size, "algorithm": "direct"}
    found = scenario(collectives=[alone], network=network).to_dict()
    assert found["critical_path"]["contention"] == 0
    assert slowdowns(found)["all"]["slowdown"] == 1


@pytest.mark.parametrize("network", ["shared", "packets"])
def test_contention_is_what_the_run_gains_without_the_other_traffic(network):
    gather = [{"name": "in", "type": "gather", "bytes": 256_000, "algorithm": "direct"}]
    noise = [{"name": "noise", "src": 1, "dst": 0, "bytes": 64_000}]
    quiet = scenario(collectives=gather, network=network)
    loud = scenario(collectives=gather, background=noise, network=network)
    added = loud.to_dict()["critical_path"]["contention"]
    assert added == pytest.approx(loud.cycles - quiet.cycles, rel=0.15)


def test_merged_cores_have_the_parts_of_separate_ones(monkeypatch):
    monkeypatch.setattr("comet_sim.lowering.mapping.lower.worth_merging", lambda *_: True)
    sizes = {"M": 1024, "N": 1024, "K": 128}
    job = comet_sim.load(arch="h100", workload="gemm", constants=sizes)
    merged, exact = comet_sim.simulate(job), comet_sim.simulate(job, exact=True)
    assert merged.report.trace.merging
    parts = merged.to_dict()["critical_path"]
    assert parts == pytest.approx(exact.to_dict()["critical_path"], abs=exact.cycles * 0.02)
    lost = [run.columns()["contention"] @ run.columns()["repeats"] for run in (merged, exact)]
    assert lost[0] == pytest.approx(lost[1], rel=0.05)
