"""Collectives between chips whose network has `protocols`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import comet_sim
from comet_sim.machine.protocols import library_calls
from comet_sim.spec.collective import KINDS

LAUNCH, HOP, LINK = 1000, 50, 10
# A send crosses two links, to the switch and from it.
FLIGHT = 2 * HOP
QUICK = {"name": "quick", "efficiency": 0.25}
WIDE = {"name": "wide", "efficiency": 0.8, "setup_cycles": 5000}
SWITCH = {"name": "switch", "setup_cycles": 9000, "in_network": True}
# Nothing on the chip limits or delays a transfer.
OPEN_CHIP = {"DRAM.bw": 1e6, "Hierarchy.GB.bw": 1e6, "GB.link_bw": 1e6, "GB.hop_latency": 0}


def job_of(kind, size, count=4, protocols=(QUICK, WIDE), chips=None, **keys):
    network = {"topology": "switch", "link_bw": LINK, "hop_latency": HOP, "shape": count}
    # The links meet the chip where its DRAM does.
    network["routers"] = [0]
    given = {
        "scenario": {"collectives": [{"type": kind, "bytes": size, **keys}]},
        "Chips": network | {"protocols": list(protocols)} | (chips or {}),
    }
    return comet_sim.load(given, arch="edge", constants=OPEN_CHIP | {"launch_cycles": LAUNCH})


def cycles(*args, **keys):
    return comet_sim.simulate(job_of(*args, **keys), network="shared").cycles


def test_a_small_allreduce_is_one_launch_and_a_ring_at_the_quick_protocols_rate():
    assert cycles("allreduce", 400) == LAUNCH + 6 * (FLIGHT + 100 / (0.25 * LINK))


def test_a_large_one_pays_the_setup_of_the_wide_protocol_and_nothing_for_its_additions():
    assert cycles("allreduce", 400_000) == LAUNCH + 5000 + 6 * (FLIGHT + 100_000 / (0.8 * LINK))


def test_the_hidden_additions_still_cost_energy():
    energy = comet_sim.simulate(job_of("allreduce", 1024, precision=16)).report.energy.by_level
    # Three of the four parts of 512 elements are added, at 0.11 pJ each.
    assert energy["SE"] == pytest.approx(3 * 512 * 0.11)


def test_an_alltoall_waits_a_round_trip_and_then_sends_to_all_at_once():
    assert cycles("alltoall", 400) == LAUNCH + 3 * FLIGHT + 300 / (0.25 * LINK)


def test_each_chip_copies_its_own_share():
    copying = cycles("allgather", 400, chips={"collective_local_bw": 2})
    assert copying - cycles("allgather", 400) == 100 / 2


def test_a_broadcast_is_pipelined_down_the_chain():
    size = 32 << 20
    # 32 chunks over three links take 34 turns, where whole copies would take 96.
    turns = 34 * (size / 32) / (0.8 * LINK)
    assert cycles("broadcast", size) == pytest.approx(LAUNCH + 5000 + turns, rel=1e-3)


def test_a_switch_that_reduces_carries_the_tensor_once_each_way():
    size, able = 32 << 20, {"broadcast_support": True, "reduction_support": True}
    found = cycles("allreduce", size, 8, (QUICK, WIDE, SWITCH), able)
    assert found == pytest.approx(LAUNCH + 9000 + 33 / 32 * size / LINK, rel=1e-3)


def test_a_switch_that_cannot_reduce_leaves_the_ring():
    assert cycles("allreduce", 1 << 20, 8, (WIDE, SWITCH)) == cycles("allreduce", 1 << 20, 8)


def test_a_named_algorithm_is_kept():
    direct = cycles("allgather", 400, algorithm="direct")
    assert direct == LAUNCH + FLIGHT + 300 / (0.25 * LINK)


@given(st.sampled_from(KINDS), st.integers(2, 8), st.integers(8, 22))
def test_the_closed_form_is_close_to_the_simulation(kind, count, power):
    job = job_of(kind, 1 << power, count)
    estimate = library_calls(job.hardware, kind, count, 1 << power)[0].cycles
    assert comet_sim.simulate(job, network="shared").cycles == pytest.approx(estimate, rel=0.02)


@pytest.mark.parametrize(
    ("protocol", "cause"),
    [
        ({"name": "LL", "efficiency": 1.5}, "at most 1"),
        ({"efficiency": 1}, "lacks a value for name"),
    ],
)
def test_a_bad_protocol_is_refused(protocol, cause):
    with pytest.raises(comet_sim.InputError, match=cause):
        job_of("allreduce", 400, protocols=[protocol])
