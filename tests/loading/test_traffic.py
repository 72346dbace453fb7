"""Models move no more through DRAM than they must, and pay for what they move between chips."""

from dataclasses import replace
from pathlib import Path

import pytest

import comet_sim
from comet_sim.loading.model_chips import Spread, exchange, following
from comet_sim.plan.build import plan
from tests.frontends.mlir.snippets import Function, saved
from tests.frontends.mlir.tosa.test_tosa import single

CASES = Path(__file__).parents[1] / "cases"


def run(path, arch="edge", **more):
    return comet_sim.simulate(comet_sim.load(path, arch=arch, **more)).to_dict()


def dram(figures):
    return tuple(figures["traffic_bytes"]["DRAM"][way] for way in ("read", "write"))


@pytest.mark.parametrize(
    ("name", "read", "written"),
    [
        ("window-reuse", (56 * 56 + 9 + 1) * 128 * 2, 56 * 56 * 128 * 2),
        ("conv3x3", (56 * 56 + 9 * 64 + 1) * 64 * 2, 56 * 56 * 64 * 2),
        ("two-results", 16 * 8192 * 4 + 2 * 16 * 4, 2 * 16 * 4),
    ],
)
def test_each_input_is_read_once_and_each_result_written_once(name, read, written):
    assert dram(run(CASES / f"{name}.mlir")) == (read, written)


@pytest.mark.parametrize("name", ["conv3x3", "window-reuse", "transposed-conv", "dequant"])
def test_the_mappings_of_the_cases_are_right(name):
    assert comet_sim.verify(comet_sim.load(CASES / f"{name}.mlir", arch="edge")).max_error < 1e-7


def test_dequantized_weights_are_read_narrow_and_never_written():
    figures, once = run(CASES / "dequant.mlir"), 1024 * 1024 // 2 + 2 * 1024 * 2
    assert dram(figures) == (once, 2048)
    assert figures["cycles"] < 1.05 * once / 25


def test_a_transposed_convolution_writes_only_its_result():
    figures = run(CASES / "transposed-conv.mlir")
    assert (figures["macs"], dram(figures)[1]) == (8 * 8 * 8 * 16 * 4 * 4, 16 * 16 * 16 * 4)


@pytest.mark.parametrize(("kernel", "crop"), [(3, 0), (1, 0), (5, -1), (4, -2)])
def test_a_transposed_convolution_counts_each_pixel_with_the_whole_kernel(tmp_path, kernel, crop):
    side = 5 * 2 + kernel + 2 * crop
    attributes = f"stride = array<i64: 2, 2>, out_pad = array<i64: {crop}, {crop}, {crop}, {crop}>"
    shapes = f"1x6x6x3 4x{kernel}x{kernel}x3 4", f"1x{side}x{side}x4"
    path = saved(tmp_path, single("transpose_conv2d", *shapes, attributes))
    assert run(path)["macs"] == 6 * 6 * 3 * 4 * kernel**2


def layers(rows, residual=False):
    """Three products of `rows` x 64 by 64 x 64."""
    shape = f"1x{rows}x64"
    model = Function(shape, *["1x64x64"] * 3)
    first = model.op("matmul", shape, "%arg0", "%arg1")
    last = model.op("matmul", shape, model.op("matmul", shape, first, "%arg2"), "%arg3")
    if residual:
        model.map("add", last, first)
    return model


@pytest.mark.parametrize("arch", ["edge", "wormhole"])
def test_what_fits_stays_on_the_chip_between_groups(tmp_path, arch):
    path, size = saved(tmp_path, layers(512, residual=True)), 512 * 64 * 4
    job = comet_sim.load(path, arch=arch)
    assert dram(comet_sim.simulate(job).to_dict())[1] == size
    # The second result is there with the first, which waits for the addition.
    instances = job.hardware.instances("GB" if arch == "edge" else "L1")
    reserved = [plan(job.hardware, each).reserved_bytes * instances for each in job.workloads]
    assert reserved == [size, 2 * size, 2 * size]
    assert comet_sim.verify(job)


def test_what_does_not_fit_goes_through_dram(tmp_path):
    # Each result has 16 MiB, and the four buffers of edge hold 8 MiB.
    assert dram(run(saved(tmp_path, layers(65536))))[1] == 3 * 2**24


def test_without_fusion_everything_goes_through_dram(tmp_path):
    assert dram(run(saved(tmp_path, layers(512)), fuse=False))[1] == 3 * 512 * 64 * 4


def test_the_parts_of_a_concatenation_stay_on_the_chip_together(tmp_path):
    model = Function("1x32x16", "1x16x8", "1x16x8", "1x16x4")
    parts = [model.op("matmul", "1x32x8", "%arg0", weights) for weights in ("%arg1", "%arg2")]
    joined = model.op("concat", "1x32x16", *parts, attributes="axis = 2")
    model.op("matmul", "1x32x4", joined, "%arg3")
    assert dram(run(saved(tmp_path, model)))[1] == 32 * 4 * 4


ROWS, COLUMNS, WHOLE, ONE = (
    Spread(((1, 4),), 4),
    Spread(((64, 4),), 4),
    Spread((), 4),
    Spread((), 1),
)


@pytest.mark.parametrize(
    ("held", "wanted", "expected"),
    [
        (ROWS, ROWS, None),
        (WHOLE, COLUMNS, None),
        (WHOLE, ONE, None),
        (ROWS, COLUMNS, ("alltoall", 1024)),
        (ROWS, Spread(((1, 2),), 2), ("alltoall", 2048)),
        (ROWS, WHOLE, ("allgather", 4096)),
        (ROWS, ONE, ("gather", 4096)),
        (ONE, ROWS, ("scatter", 4096)),
        (ONE, WHOLE, ("broadcast", 4096)),
    ],
)
def test_the_collective_between_two_spreads(held, wanted, expected):
    found = exchange("DRAM", held, wanted, 4096)
    assert (found and (found.kind, found.size_bytes)) == expected


def test_only_halos_move_between_convolutions_that_are_split_alike():
    # 16 rows of 256 B over 4 chips, where each of the 3 cuts makes 2 rows be read twice.
    found = exchange("DRAM", ROWS, ROWS._replace(halo=6 / 16), 4096)
    assert found.pair_bytes == ((0, 256, 0, 0), (256, 0, 256, 0), (0, 256, 0, 256), (0, 0, 256, 0))


def test_a_split_can_follow_its_input_through_other_dimensions():
    sizes, outer = {"B": 2, "M": 32, "K": 8}, {"B": 1, "M": 2, "K": 64}
    assert following(ROWS, outer, sizes) == {"B": 2, "M": 2}
    assert following(COLUMNS, outer, sizes) == {"K": 4}
    assert following(Spread(((4, 4),), 4), outer, sizes) is None


def test_a_move_between_splits_is_simulated_or_avoided():
    path = CASES / "chips-free.mlir"
    job = comet_sim.load(path, arch="wormhole", chips="1x4")
    # The second reduction keeps the rows where they are, and adds up one row of sums over chips.
    assert not any(workload.exchanges for workload in job.workloads)
    alone = comet_sim.simulate(job).cycles
    assert alone < run(path, "wormhole")["cycles"]
    # Each chip sends 3/4 of its 2 MiB, over two links of 11.75 B a cycle.
    first, second = job.workloads
    moved = (exchange("DRAM", ROWS, COLUMNS, 2048 * 2048 * 2),)
    forced = job.with_workloads(first, replace(second, exchanges=moved))
    assert comet_sim.simulate(forced).cycles > alone + 2**21 * 3 / 4 / (2 * 11.75)


def test_more_chips_do_not_slow_a_small_model(tmp_path):
    path = saved(tmp_path, layers(512, residual=True))
    assert run(path, "wormhole", chips="1x4")["cycles"] <= 1.03 * run(path, "wormhole")["cycles"]


def test_widened_operands_line_up_with_a_product_whose_tiles_are_ragged(tmp_path):
    model = Function("1x1x300xi8", "1x300x50xi8", "1x300x1")
    rows = model.op("cast", "1x1x300", "%arg0")
    weights = model.map("mul", model.op("cast", "1x300x50", "%arg1"), "%arg2")
    model.softmax(model.op("matmul", "1x1x50", rows, weights), 2)
    assert comet_sim.verify(comet_sim.load(saved(tmp_path, model), arch="edge"))
