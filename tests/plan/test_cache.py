"""A cache in front of the root memory."""

import pytest
from hypothesis import given

import comet_sim
from benchmarks.gemms import gemm
from comet_sim.analytic.bound import lower_bound_cycles
from comet_sim.analytic.traffic import traffic_bytes
from comet_sim.machine.build import build_machine
from tests.lowering.mapping.factors import loops, spreads

# Each of four clusters makes 16 tiles of 16 x 16 from 16 x 64 of A and 64 x 16 of B, at a byte an
# element. A and B are 128 x 64 each, and C takes two bytes an element.
SHAPE = {"dram": {"M": 4, "N": 4, "K": 4}, "clusters": {"M": 2, "N": 2}}
OPERAND, RESULT, FETCHED = 128 * 64, 128 * 128 * 2, 4 * 16 * 2 * 16 * 64
APART = {"GB.broadcast_support": False}


def dram_bytes(figures, **shape):
    result = comet_sim.simulate(gemm(figures=figures, **(shape or SHAPE)))
    return result.to_dict()["traffic_bytes"]["DRAM"]


def test_without_a_cache_every_fetch_reaches_the_memory():
    assert dram_bytes(APART) == {"read": FETCHED, "write": RESULT}


@pytest.mark.parametrize("multicast", [False, True])
def test_a_cache_that_holds_one_operand_lets_each_be_read_once(multicast):
    figures = {"GB.broadcast_support": multicast, "DRAM.cache_size": OPERAND}
    assert dram_bytes(figures) == {"read": 2 * OPERAND, "write": RESULT}


def test_a_smaller_cache_serves_only_the_clusters_that_run_side_by_side():
    # In a square of four, each tile is fetched by two.
    assert dram_bytes(APART | {"DRAM.cache_size": OPERAND - 1})["read"] == FETCHED / 2


def test_partial_sums_meet_in_the_cache():
    moved = dram_bytes({"DRAM.cache_size": 1 << 20}, clusters={"K": 4})
    # The three fetches of the running sum hit as often as the drains do.
    assert moved["write"] == 16 * 16 * 2
    assert moved["read"] == 2 * 16 * 64 + 3 * 16 * 16 * 2 / 4


def test_only_misses_wait_for_the_memory_and_all_bytes_for_its_port():
    def cycles(memory_bw, port_bw):
        figures = {"DRAM.cache_size": 1 << 20, "DRAM.bw": memory_bw, "Hierarchy.GB.bw": port_bw}
        figures |= APART | {"DRAM.half_duplex": True}
        return comet_sim.simulate(gemm(figures=figures, **SHAPE)).cycles

    assert cycles(0.01, 64) == pytest.approx((2 * OPERAND + RESULT) / 0.01, rel=0.01)
    assert cycles(64, 0.01) == pytest.approx(FETCHED / 0.01, rel=0.02)


@given(loops(1, 3), spreads, loops(1, 2))
def test_the_closed_forms_agree_with_the_simulation(dram, clusters, gb):
    job = gemm(figures=APART | {"DRAM.cache_size": 2048}, dram=dram, clusters=clusters, gb=gb)
    result, sizes = comet_sim.simulate(job), job.workloads[0].problem.sizes
    moved = result.to_dict()["traffic_bytes"]
    assert moved == traffic_bytes(build_machine(job.hardware), job.workloads[0], {})
    assert moved["DRAM"]["read"] >= sizes["K"] * (sizes["M"] + sizes["N"])
    assert moved["DRAM"]["write"] >= 2 * sizes["M"] * sizes["N"]
    assert lower_bound_cycles(job) <= result.cycles


def test_only_the_root_can_have_one():
    with pytest.raises(comet_sim.InputError, match="only the root memory can have a cache"):
        comet_sim.load(arch="edge", constants={"GB.cache_size": 1024})


def test_a_memory_sustains_its_efficiency_of_the_stated_rate():
    derated, slow = {"DRAM.bw": 8, "DRAM.efficiency": 0.5}, {"DRAM.bw": 4}
    one, other = (comet_sim.simulate(gemm(figures=each, **SHAPE)) for each in (derated, slow))
    assert one.cycles == other.cycles
