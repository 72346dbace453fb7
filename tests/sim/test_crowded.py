"""Domains with so many flows that solutions are put off."""

from random import Random

import numpy as np
import pytest

import comet_sim
from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.sim.processes import crowded
from tests.sim.test_fluid import fluid_ends

NETWORK = {"topology": "mesh", "shape": [6, 6], "link_bw": 32, "hop_latency": 0}


def transfers(count, span_cycles=0, repeat=1):
    draw = Random(count)
    return [
        dict(zip(("src", "dst"), draw.sample(range(36), 2), strict=True))
        | {"bytes": draw.randint(1000, 30_000), "start": draw.randint(0, span_cycles)}
        | {"repeat": repeat}
        for _ in range(count)
    ]


def report_of(listed, exact=False):
    job = comet_sim.load({"scenario": {"network": NETWORK, "transfers": listed}})
    return comet_sim.simulate(job, exact=exact, network="shared").report


@pytest.fixture
def interims(monkeypatch):
    """Leaves almost no budget, checks every settling, and lists which were without a solution."""
    monkeypatch.setattr(crowded, "FIRST_RATES", 50)
    monkeypatch.setattr(crowded, "RATES_PER_CHANGE", 4)
    settle, seen = crowded.CrowdedProcess.settle, []

    def checked(process, now):
        settle(process, now)
        used = np.zeros(len(process.domain.resources))
        for flows in process.active:
            assert 0 <= flows.rate <= flows.ceiling * (1 + 1e-9)
            for at, load in flows.loads:
                used[at] += flows.rate * len(flows.queue) * load
        assert (used <= np.array(process.domain.bytes_per_tick) * (1 + 1e-9)).all()
        seen.append(process.interim is not None)

    monkeypatch.setattr(crowded.CrowdedProcess, "settle", checked)
    return seen


@pytest.mark.parametrize("span_cycles", [0, 3000])
def test_ends_stay_near_those_of_solving_afresh_and_are_those_if_exact(interims, span_cycles):
    listed = transfers(250, span_cycles)
    exact = report_of(listed, exact=True)
    assert not any(interims)
    capacities = [resource.bytes_per_cycle for resource in exact.setting.resources]
    routes = [tuple((r, bits / t.bits) for r, bits in t.loads) for t in exact.trace.tasks]
    sizes, starts = (np.array([each[key] for each in listed]) for key in ("bytes", "start"))
    expected = np.array(fluid_ends(capacities, routes, sizes, starts))
    assert exact.trace.totals.last_end / TICKS_PER_CYCLE == pytest.approx(expected, abs=0.01)
    ends = report_of(listed).trace.totals.last_end / TICKS_PER_CYCLE
    assert sum(interims) > 50
    assert ends.max() == pytest.approx(expected.max(), rel=0.01)
    assert np.mean(abs(ends - expected) / (expected - starts)) < 0.01


def test_loops_of_transfers_overfill_nothing(interims):
    listed = transfers(120, repeat=6)
    assert report_of(listed).cycles == pytest.approx(report_of(listed, True).cycles, rel=0.01)
    assert any(interims)


def test_short_messages_do_not_wait_for_the_long_flows_around_them(interims):
    long = [each | {"bytes": 1000 * each["bytes"]} for each in transfers(150)]
    listed = [*long, {"src": 0, "dst": 35, "bytes": 64, "repeat": 4, "start": 100}]
    ours, exact = (report_of(listed, each).trace.totals.busy_ticks[-1] for each in (False, True))
    assert ours == pytest.approx(exact, rel=0.02)


def test_the_rates_worked_out_grow_about_as_the_flows_do(monkeypatch):
    solve, rates = crowded.CrowdedProcess._solve, []
    monkeypatch.setattr(
        crowded.CrowdedProcess, "_solve", lambda p: rates.append(len(p.active)) or solve(p)
    )
    totals = []
    for count in (400, 1600):
        report_of(transfers(count))
        totals.append(sum(rates))
        rates.clear()
    # Solving for every change would take nearly 16 times as many.
    assert totals[1] < 6 * totals[0]
