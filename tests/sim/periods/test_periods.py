"""Runs that skip periods, against runs of every iteration."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from benchmarks.gemms import gemm
from comet_sim.program.instructions import Loop, Take
from comet_sim.program.program import Draft, Thread
from comet_sim.sim.engine import run
from comet_sim.trace.window import window
from tests.lowering.mapping.factors import loops, spreads
from tests.sim.checks import check_run, simulated
from tests.sim.test_engine import EDGE, GB, send


def both(job):
    _, machine, skipped = simulated(job)
    exact = simulated(job, exact=True)[2]
    assert skipped.end_ticks == pytest.approx(exact.end_ticks, rel=0.01)
    return machine, skipped, exact


@settings(max_examples=25)
@given(loops(1, 1, 2, 7), spreads, loops(1, 1, 1, 9), spreads, st.sampled_from([1, 4, 25]))
def test_skipping_keeps_the_counts_and_the_time(dram, clusters, gb, cores, dram_bw):
    # Long enough to skip, short enough to run in full.
    dram = dict(zip(dram, [*list(dram.values())[:2], 1], strict=True))
    gb = dict(zip(gb, [1, *list(gb.values())[1:]], strict=True))
    job = gemm(dram=dram, clusters=clusters, gb=gb, cores=cores, figures={"DRAM.bw": dram_bw})
    machine, skipped, exact = both(job)
    assert skipped.totals.executions.tolist() == exact.totals.executions.tolist()
    check_run(machine, skipped)


@pytest.mark.parametrize("dram_bw", [1, 25])
def test_a_longer_loop_needs_no_more_rows(dram_bw):
    short, long = (
        simulated(gemm(dram={"M": n, "K": 40}, gb={"N": 50}, figures={"DRAM.bw": dram_bw}))[2]
        for n in (100, 100_000)
    )
    assert len(long.rows.task) == len(short.rows.task) < 3000
    assert long.end_ticks / short.end_ticks == pytest.approx(1000, rel=0.01)


def test_a_relay_that_starts_before_its_loop_keeps_its_time_when_entered_again():
    passed_on = (send(GB, GB + 3, 32, arrived=((0,),)), Take((0,)))
    steps = Loop(1, 20, passed_on[::-1])
    thread = Thread("relay", (Loop(0, 2, (passed_on[0], steps, passed_on[1])),))
    trace = run(Draft([thread], [0], ["round", "step"]).finish(), EDGE)
    assert len(trace.rows.task) < 20
    # Two rounds of 21 sends, each of 1 cycle on the links and two hops of 5.
    assert trace.end_cycles == pytest.approx(2 * 21 * (1 + 2 * 5))


def beside(section="transfers", *items):
    return gemm(
        dram={"M": 9000},
        figures={"DRAM.bw": 3},
        also=[{"scenario": {section: [*items]}}] * len(items),
    )


@pytest.mark.parametrize(
    ("section", "traffic"),
    [
        ("transfers", {"bytes": 1_200_000}),
        ("transfers", {"bytes": 600_000, "start": 100_000}),
        ("background", {"bytes": 300}),
        ("background", {"bytes": 300, "period": 1000}),
        ("background", {"bytes": 9000, "period": 30_000}),
    ],
)
def test_a_loop_is_skipped_while_other_traffic_is_in_flight(section, traffic):
    job = beside(section, {"name": "noise", "src": "GB[1]", "dst": "DRAM", **traffic})
    _, skipped, exact = both(job)
    assert exact.end_ticks > simulated(beside())[2].end_ticks * 1.05
    assert len(skipped.rows.task) < len(exact.rows.task) / 3


def test_a_window_inside_skipped_spans_holds_what_a_full_run_has_there():
    _, skipped, exact = both(gemm(dram={"N": 9, "K": 8}, gb={"M": 12}, cores={"N": 2}))
    assert len(skipped.rows.task) < len(exact.rows.task) / 3

    def tasks(rows, chosen):
        return Counter(zip(rows.task[chosen].tolist(), rows.end[chosen].tolist(), strict=True))

    start, end = (int(exact.end_ticks * share) for share in (0.45, 0.7))
    rows = window(skipped, start, end).rows
    expected = tasks(exact.rows, (exact.rows.end > start) & (exact.rows.end <= end))
    assert tasks(rows, rows.end <= end) == expected
    assert np.all(rows.weight == 1)


def test_a_window_that_holds_too_much_is_refused():
    trace = simulated(gemm(dram={"M": 10**7}))[2]
    with pytest.raises(comet_sim.InputError, match="more than 200,000 tasks"):
        window(trace, 0, trace.end_ticks)


@pytest.mark.parametrize("depth", [130, 126])
def test_a_loop_is_skipped_where_one_stage_is_slightly_quicker_than_the_next(depth):
    # An iteration reads 16 x 130 bytes and writes 16 x 64 x 2, so reads take 1.6% longer than
    # writes; with 126, writes take 1.6% longer, and the reads gain on them for a hundred rounds.
    short, long = (
        gemm((16, 64, depth), dram={"M": count}, figures={"DRAM.bw": 1}) for count in (2500, 10**7)
    )
    _, skipped, exact = both(short)
    assert skipped.end_ticks == pytest.approx(exact.end_ticks, rel=0.002)
    assert len(simulated(long)[2].rows.task) == len(skipped.rows.task) < len(exact.rows.task) / 5


@pytest.mark.parametrize(
    ("depth", "dram_bw", "tiles"),
    [
        (
            1519,
            8,
            {
                "dram": {"N": 30},
                "clusters": {"N": 16},
                "gb": {"K": 2, "N": 6},
                "cores": {"M": 2},
                "leaf": {"N": 8},
            },
        ),
        (
            271,
            50,
            {
                "dram": {"N": 2, "M": 30},
                "clusters": {"M": 4, "N": 4},
                "gb": {"K": 2, "M": 2},
                "cores": {"M": 2},
                "leaf": {"M": 2, "K": 2},
            },
        ),
    ],
)
def test_clusters_that_start_in_step_and_drift_apart_are_not_taken_for_settled(
    depth, dram_bw, tiles
):
    figures = {"GB.width": 64, "GB.depth": depth, "DRAM.bw": dram_bw}
    _, skipped, exact = both(gemm(arch="cloud", figures=figures, **tiles))
    assert skipped.totals.executions.tolist() == exact.totals.executions.tolist()


def sends(source, target, size, repeat, **more):
    return {"src": source, "dst": target, "bytes": size, "repeat": repeat, **more}


def ends_agree(transfers, collectives=(), background=()):
    network = {"topology": "ring", "shape": [3, 3], "link_bw": 64, "hop_latency": 4}
    listed = {"transfers": transfers, "collectives": collectives, "background": background}
    job = comet_sim.load({"scenario": {"network": network, **listed}})
    skipped, exact = (
        comet_sim.simulate(job, exact=e, network="shared").to_dict()["ends"] for e in (False, True)
    )
    assert skipped == pytest.approx(exact, rel=0.01)


def test_a_neighbour_that_has_just_finished_is_not_taken_for_a_quiet_one():
    sums = {"type": "allreduce", "nodes": [5, 2, 0], "bytes": 3000, "repeat": 60}
    ends_agree([sends(6, 7, 20_000, 300, period=70)], [sums])


def test_a_period_found_alone_is_not_reused_in_company():
    noise = {"src": 7, "dst": 6, "bytes": 500, "period": 200}
    ends_agree([sends(4, 6, 500, 300, start=999), sends(3, 7, 3000, 60)], background=[noise])


repeated = st.builds(
    lambda pair, size, repeat, start, period: sends(*pair, size, repeat, start=start, **period),
    st.lists(st.integers(0, 8), min_size=2, max_size=2, unique=True),
    st.sampled_from([64, 500, 3000]),
    st.sampled_from([20, 60, 300]),
    st.sampled_from([0, 999]),
    st.sampled_from([{}, {"period": 70}, {"period": 200}]),
)


@settings(max_examples=40)
@given(st.lists(repeated, min_size=2, max_size=4))
def test_loops_of_different_paces_end_when_a_full_run_says(transfers):
    ends_agree(transfers)
