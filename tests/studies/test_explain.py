"""`explain`: slow runs with known causes, and rows that `run --set` takes."""

import json
import shlex

import pytest

import comet_sim
from benchmarks.gemms import gemm
from comet_sim.cli.main import main
from comet_sim.studies.explain import run as explaining
from tests.report.runs import scenario_document

# Wires so wide that a unit's operands never hold it up.
WIDE = {"Hierarchy.GEMMEngine.bw": 4096, "Hierarchy.GB.link_bw": 4096, "Hierarchy.GB.bw": 4096}


def explain(job, **options):
    return comet_sim.explain(job, workers=1, **options)


def summary(job):
    return {line[:15].strip(): line[15:] for line in str(comet_sim.simulate(job)).splitlines()}


def test_slow_dram_is_named():
    # 20 tiles of C, each 512 bytes at 1 a cycle, against 110 cycles of arithmetic.
    best = explain(gemm(dram={"M": 20}, figures={"DRAM.bw": 1})).changes[0]
    assert best.set == ["DRAM.bw=2"]
    assert best.speedup == pytest.approx(2, rel=0.02)


def test_a_slow_link_is_named():
    job = gemm(dram={"M": 20}, clusters={"M": 4}, figures={"Hierarchy.GB.link_bw": 1})
    best = explain(job).changes[0]
    assert best.set == ["Hierarchy.GB.link_bw=2"]
    assert best.speedup == pytest.approx(2, rel=0.02)


def test_single_buffering_is_named():
    # A tile of A takes 256 / 4 cycles to move and 110 to use, and IB holds just one.
    job = gemm(
        dram={"M": 100},
        figures=WIDE | {"IB.width": 256, "IB.depth": 1, "IB.parent_write_bw": 4},
    )
    best = explain(job).changes[0]
    assert best.set == ["IB.size=512"]
    assert best.speedup == pytest.approx((64 + 110) / 110, rel=0.03)
    assert summary(job)["Buffering"].startswith("IB is single-buffered for A")


def test_a_second_buffer_that_would_gain_nothing_gets_no_warning():
    single, slow_dram = {"IB.width": 256, "IB.depth": 1}, {"DRAM.bw": 1}
    one, two = (
        comet_sim.simulate(gemm(dram={"M": 20}, figures=slow_dram | each)) for each in (single, {})
    )
    assert one.report.setting.single_buffers
    assert one.cycles == pytest.approx(two.cycles, rel=0.005)
    assert one.warnings == []


def test_an_empty_array_is_named():
    # 16 x 16 x 16 products take 110 cycles of 256 x 256 multipliers.
    job = gemm(dram={"M": 20}, figures=WIDE)
    (row,) = comet_sim.simulate(job).to_dict()["operations"]
    assert row["array_fill"] == pytest.approx(16**3 / (110 * 256**2))
    assert "with its array <0.1% full" in summary(job)["Bottleneck"]


def test_a_neighbours_traffic_is_named():
    # The neighbour has three flows to our one on the link, so ours takes 4 x 1,000 cycles.
    noise = {"name": "noise", "type": "gather", "bytes": 256_000, "algorithm": "direct"}
    job = comet_sim.load(scenario_document(("ours", 1, 0, 64_000), background=[noise]))
    best = explain(job, network="shared").changes[0]
    assert best.set == ["scenario.without=noise"]
    assert best.cycles == 1000 + 4 + 6
    assert summary(job)["Contention"].endswith("% from noise")


def test_limits_in_balance_are_relaxed_together():
    # A tile of C takes 110 cycles to leave, as long as it takes to compute.
    figures = WIDE | {"DRAM.bw": 512 / 110}
    job = gemm(dram={"M": 200}, figures=figures)
    best, second = explain(job).changes[:2]
    assert " + " in best.what
    assert best.speedup > 1.1 > 1.05 > second.speedup


def test_it_makes_fewer_than_ten_runs(monkeypatch):
    runs, simulate = [], explaining.simulate
    monkeypatch.setattr(explaining, "simulate", lambda *a, **k: runs.append(0) or simulate(*a, **k))
    found = explain(gemm(dram={"M": 4}, clusters={"M": 4}, cores={"N": 4}))
    assert len(found.changes) + 1 == len(runs) < 10


LISTED = """
scenario:
  network:
    links: [{src: a, dst: b, bw: 8}, {src: b, dst: c, bw: 64, latency: 9}]
  compute: {node: a, cycles: 500, name: "first.step"}
  collectives: [{type: allreduce, bytes: 4096, algorithm: ring, after: "first.step"}]
  background: [{src: a, dst: c, bytes: 512, name: "a, 'b'"}]
"""


@pytest.mark.parametrize(
    "inputs",
    [
        "--arch tpu-v6e --workload gelu --set M=512 --set N=1024 --set LAUNCH_cycles=30",
        "--arch edge --chips 2 --workload ring-allgather",
        "{listed}",
    ],
)
def test_every_row_pasted_into_run_gives_its_cycles(inputs, tmp_path, capsys):
    (tmp_path / "listed.yaml").write_text(LISTED)
    words = inputs.format(listed=tmp_path / "listed.yaml").split()
    assert main(["explain", *words, "--workers", "1"]) == 0
    shown = capsys.readouterr()
    rows = [line for line in shown.out.splitlines() if " --set " in line]
    assert len(rows) >= 3
    assert "cannot run" not in shown.err
    for row in rows:
        figures, settings = row.split(" --set ", 1)
        assert main(["run", *words, "--json", "--set", *shlex.split(settings)]) == 0
        assert f"{json.loads(capsys.readouterr().out)['cycles']:,}" == figures.split()[-1]


def test_worker_processes_give_the_same_json(capsys):
    options = {"workload": "slow-link", "constants": {"SUMS": "16K"}}
    words = ["--workload", "slow-link", "--set", "SUMS=16K", "--network", "shared"]
    assert main(["explain", *words, "--json", "--workers", "2"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found == explain(comet_sim.load(**options), network="shared").to_dict()
    cycles = [change["cycles"] for change in found["changes"]]
    assert cycles == sorted(cycles)
    assert found["changes"][0]["speedup"] == found["cycles"] / cycles[0]


def test_what_waited_for_a_removed_item_waits_for_what_that_did():
    chain = [
        {"name": "a", "src": 0, "dst": 1, "bytes": 640},
        {"name": "b", "src": 0, "dst": 1, "bytes": 6400, "after": "a"},
        {"name": "c", "src": 0, "dst": 1, "bytes": 640, "after": "b"},
    ]
    job = comet_sim.load(scenario_document(*chain), constants={"scenario.without": "B"})
    assert comet_sim.simulate(job).to_dict()["ends"] == {"a": 20, "c": 40}
    with pytest.raises(comet_sim.InputError, match="unknown item of the scenario"):
        comet_sim.load(scenario_document(*chain), constants={"scenario.without": "d"})


def test_one_of_a_units_wires_can_be_set():
    wires = gemm(figures={"Hierarchy.IB.GEMMEngine.bw": 7}).hardware.connections
    assert [wires[level, "GEMMEngine"].bw for level in ("IB", "WB", "OB")] == [7, 512, 64]


def test_the_algorithm_of_a_written_mapping_can_be_set(tmp_path, capsys):
    inputs = ["--arch", "edge", "--workload", "softmax", "--set", "M=4", "--set", "N=1024"]
    main(["build", *inputs, "--set", "dataflow=distributed", "--out", str(tmp_path / "m.yaml")])
    job = comet_sim.load(tmp_path / "m.yaml", arch="edge", constants={"algorithm": "ring"})
    found = comet_sim.simulate(job).to_dict()
    assert {each["algorithm"] for each in found["collectives"]} == {"ring"}
    assert found["warnings"] == []
