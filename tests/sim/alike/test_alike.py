"""Runs in which one cluster stands for its twins, against runs of every cluster."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from benchmarks.gemms import gemm
from comet_sim.report.path import critical_path
from comet_sim.report.tasks import tabulate
from comet_sim.sim import recording
from comet_sim.sim.alike import trust
from comet_sim.trace.window import window
from tests.lowering.mapping.factors import loops
from tests.sim.checks import check_run, simulated


@pytest.fixture(autouse=True, scope="module")
def _fold_small_runs():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trust, "FEWEST_ROWS", 0)
        yield


def on_cloud(figures=None, **factors):
    return gemm(arch="cloud", figures=figures, **factors)


def compute_bound():
    tiles = {"dram": {"M": 2}, "gb": {"M": 12}, "leaf": {"M": 8, "K": 4}}
    return on_cloud(clusters={"N": 16}, cores={"N": 2}, **tiles)


def test_copies_have_the_figures_of_a_run_of_every_cluster():
    job = compute_bound()
    _, machine, trace = simulated(job)
    assert trace.copied_clusters == 15
    check_run(machine, trace)
    folded, exact = (comet_sim.simulate(job, exact=exact).to_dict() for exact in (False, True))
    assert "15 clusters are copies" in folded["notes"][0]
    assert not exact["notes"]
    for key in ("macs", "traffic_bytes", "energy_pj"):
        assert folded[key] == exact[key]
    assert folded["cycles"] == pytest.approx(exact["cycles"], rel=0.005)
    assert folded["utilization"] == pytest.approx(exact["utilization"], rel=0.005)
    full = simulated(job, exact=True)[2]
    assert trace.totals.peak_bits.tolist() == full.totals.peak_bits.tolist()
    written_out = window(trace, 0, trace.end_ticks)
    assert np.bincount(written_out.task).tolist() == np.bincount(full.rows.task).tolist()


def test_a_copy_is_slowed_by_its_own_ports_and_follows_its_own_tasks():
    trace = simulated(compute_bound())[2]
    rows = trace.rows
    slowed = np.flatnonzero(rows.limit >= 0)
    assert len(slowed)
    assert all(rows.limit[row] in dict(trace.tasks[rows.task[row]].loads) for row in slowed)
    caused = np.flatnonzero(rows.cause >= 0)
    assert (rows.end[rows.cause[caused]] <= rows.start[caused]).all()


def test_clusters_that_gain_by_drifting_apart_are_all_simulated(monkeypatch):
    # One slot for A, so a cluster either loads or computes. In step, DRAM idles while all compute.
    job = on_cloud(
        dram={"M": 60},
        clusters={"M": 16},
        gb={"M": 40},
        figures={"GB.width": 64, "GB.depth": 500},
    )
    exact, trace = simulated(job, exact=True)[2], simulated(job)[2]
    assert not trace.copied_clusters
    assert trace.end_ticks == pytest.approx(exact.end_ticks, rel=0.01)
    monkeypatch.setattr(trust, "DOUBT", 1e9)
    assert simulated(job)[2].end_ticks > 1.05 * exact.end_ticks


def test_copies_keep_to_the_limit_on_rows(monkeypatch):
    whole = simulated(compute_bound())[2]
    monkeypatch.setattr(recording, "MAX_ROWS", 500)
    cut = simulated(compute_bound())[2]
    assert 480 < len(cut.rows.task) <= 500
    assert cut.traced_ticks == cut.rows.end[-1] < cut.end_ticks == whole.end_ticks
    assert cut.totals.executions.tolist() == whole.totals.executions.tolist()
    own, right = (critical_path(t, tabulate(t.tasks)).parts(0) for t in (cut, whole))
    assert own == pytest.approx(right, abs=whole.end_cycles / 100)


@settings(max_examples=12)
@given(
    loops(1, 1, 3),
    st.sampled_from([{"M": 16}, {"N": 8}, {"M": 4, "N": 4}, {"K": 2, "N": 4}]),
    loops(1, 2, 3),
    st.sampled_from([4, 50, 256]),
)
def test_folding_keeps_the_counts_and_the_time(dram, clusters, gb, dram_bw):
    job = on_cloud({"DRAM.bw": dram_bw}, dram=dram, clusters=clusters, gb=gb, leaf={"K": 4})
    _, machine, trace = simulated(job)
    exact = simulated(job, exact=True)[2]
    assert trace.end_ticks == pytest.approx(exact.end_ticks, rel=0.01)
    assert trace.totals.executions.tolist() == exact.totals.executions.tolist()
    check_run(machine, trace)
