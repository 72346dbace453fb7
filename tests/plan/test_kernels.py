"""A launch for each kernel of a mapping."""

from dataclasses import replace

import pytest

import comet_sim
from comet_sim.analytic.bound import lower_bound_cycles

SIZES = {"M": 64, "N": 64, "K": 64}


def launched(dataflow, launch_cycles):
    """One mapping, whatever the launch."""
    job = comet_sim.load(arch="edge", workload="gemm-softmax", constants=SIZES | dataflow)
    return replace(job, hardware=replace(job.hardware, launch_cycles=launch_cycles))


# Unfused, the product and the five steps of a softmax are a kernel each.
@pytest.mark.parametrize(("dataflow", "count"), [("unfused", 6), ("rows", 1)])
def test_each_kernel_pays_a_launch(dataflow, count):
    quick, slow = (launched({"dataflow": dataflow}, cycles) for cycles in (100, 100_100))
    slowest = comet_sim.simulate(slow).cycles
    assert slowest - comet_sim.simulate(quick).cycles == count * 100_000
    assert count * 100_100 < lower_bound_cycles(slow) <= slowest


def test_attention_pays_for_a_tile_of_queries_once_however_many_blocks_of_keys_it_takes():
    sizes = {"heads": 1, "tokens": 16, "context": 4096, "dataflow": "flash"}
    figures = {"SMEM.meshX": 1, "Tensor.output_tile_cycles": 10**7, "launch_cycles": 0}
    job = comet_sim.load(arch="h100", workload="attention", constants=sizes | figures)
    # The keys do not fit the SM at once. Each of the two products pays once.
    assert 2 * 10**7 < lower_bound_cycles(job) <= comet_sim.simulate(job).cycles < 3 * 10**7


# The result fills 3 x 2 accumulators, and a launch includes the start of each SM's first.
@pytest.mark.parametrize(("sms", "launch", "paid"), [(1, 0, 6), (1, 10, 5), (6, 0, 1), (6, 10, 0)])
def test_a_result_pays_for_each_accumulator_that_it_fills(sms, launch, paid):
    sizes = {"M": 3 * 128, "N": 2 * 256, "K": 16}
    figures = {"SMEM.meshX": sms, "Tensor.output_tile_cycles": 10**7, "launch_cycles": launch}
    job = comet_sim.load(arch="h100", workload="gemm", constants=sizes | figures)
    cycles = comet_sim.simulate(job).cycles
    assert paid * 10**7 < lower_bound_cycles(job) <= cycles < (paid + 0.1) * 10**7


def test_the_kernels_still_compute_the_right_values():
    assert comet_sim.verify(launched({"dataflow": "unfused"}, 100)).passed
