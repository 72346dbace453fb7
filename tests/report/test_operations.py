"""The lower bound, the rows of operations, and the mapping in a few lines."""

import pytest

import comet_sim
from benchmarks.gemms import gemm
from comet_sim.trace.store import save
from tests.report.runs import pipeline, scenario


def test_the_lower_bound_is_the_work_of_the_busiest_part():
    # Two cores take 20 fills each from a port of 8 bytes a cycle, and work 20 x 30 cycles.
    bounds = [pipeline([20], size).to_dict()["lower_bound"] for size in (400, 80)]
    assert bounds == [
        {"cycles": 2 * 20 * 400 // 8, "kind": "port", "name": "DRAM read to Buf network"},
        {"cycles": 20 * 30, "kind": "unit", "name": "PE[0]"},
    ]


def test_background_traffic_is_no_part_of_the_lower_bound():
    noise = {"name": "noise", "src": 3, "dst": 2, "bytes": 64}
    found = scenario(("late", 0, 1, 640, 500), background=[noise]).to_dict()
    assert found["lower_bound"]["cycles"] == 640 / 64


def test_an_operations_row_and_its_mapping_survive_saving(tmp_path):
    result = comet_sim.simulate(gemm(dram={"M": 5}, clusters={"N": 4}, gb={"K": 3}))
    found = result.to_dict()
    (row,) = found["operations"]
    assert (row["name"], row["unit"], row["macs"]) == ("GEMM", "GEMMEngine", 60 * 16**3)
    on_path = found["critical_path_by_operation"]["GEMM"]
    assert row["path_share"] == pytest.approx(on_path / found["cycles"], rel=1e-3)
    assert "GEMM: for M=5, N=4 over GB, for K=3, tile M=16 K=16 N=16" in str(result)
    save(tmp_path / "trace.npz", result.report.trace, result.report.setting)
    assert comet_sim.load_result(tmp_path).to_dict() == found


def test_a_units_fixed_cost_is_its_own_time_and_no_ports():
    found = comet_sim.simulate(gemm(figures={"GEMMEngine.tile_cycles": 1000})).to_dict()
    assert found["critical_path"]["compute"] == 1000 + 110
    assert found["bottleneck"]["kind"] == "unit"


def test_a_job_has_a_short_repr():
    assert repr(gemm(dram={"M": 2})) == "<Job: 1 mapping of M=32 N=16 K=16 on edge>"
