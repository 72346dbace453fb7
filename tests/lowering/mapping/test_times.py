"""Small mappings whose time can be worked out by hand."""

import pytest

import comet_sim
from benchmarks.gemms import gemm

# A 16 x 16 x 16 primitive on 32 x 32 arrays: 32 to load, 32 + 32 - 2 of skew, 16 rows streamed.
PRIMITIVE = 110
# Its tiles: A is 256 bytes at 64 a cycle; B 256 at 512; C 512 at 64.
LEAF = 256 / 64 + PRIMITIVE + 512 / 64


def cycles(job):
    return comet_sim.simulate(job).to_dict()["cycles"]


def test_one_tile_goes_down_and_comes_back():
    # A and B share DRAM's 25 bytes a cycle. Core 0 is at router 0, so the ports set the pace.
    down = 2 * 256 / 25 + 256 / 64
    up = 512 / 64 + 512 / 25
    assert cycles(gemm()) == pytest.approx(down + LEAF + up, abs=1)


def test_a_leaf_takes_as_long_as_its_slowest_stream():
    # 64 x 16 x 16 takes 158 cycles, but drains 2,048 bytes; at 8 a cycle that is 256.
    figures = {"OutputBuffer.child_write_bw": 8}
    one, three = (cycles(gemm((64, 16, 16), leaf={"N": n}, figures=figures)) for n in (1, 3))
    # Two more tiles of B and C pass through DRAM and the global buffer.
    outside = 2 * (256 + 2048) / 25 + 2 * 2048 / 64
    assert three - one == pytest.approx(2 * 256 - 158 + outside, abs=1)


def test_double_buffering_hides_the_transfers():
    ten, twenty = (cycles(gemm(dram={"M": count})) for count in (10, 20))
    assert twenty - ten == pytest.approx(10 * LEAF, abs=1)


def test_a_loop_bound_by_dram_runs_at_its_rate():
    ten, twenty = (cycles(gemm(dram={"M": n}, figures={"DRAM.bw": 2})) for n in (10, 20))
    assert twenty - ten == pytest.approx(10 * 512 / 2, abs=1)


def test_without_a_second_slot_the_overlap_is_lost_and_reported():
    figures = {"InputBuffer.width": 256, "InputBuffer.depth": 1}
    ten, twenty = (comet_sim.simulate(gemm(dram={"M": n}, figures=figures)) for n in (10, 20))
    assert twenty.cycles - ten.cycles == pytest.approx(10 * (LEAF + 256 / 64), abs=1)
    assert any(
        "IB has no room for a second tile of A" in text for text in ten.to_dict()["warnings"]
    )


def test_a_partial_sum_is_read_before_it_is_added_to():
    # With K innermost, C stays in its buffer, and each later leaf first reads its 512 bytes.
    ten, twenty = (cycles(gemm(dram={"K": count})) for count in (10, 20))
    assert twenty - ten == pytest.approx(10 * (512 / 64 + PRIMITIVE + 512 / 64), abs=1)
