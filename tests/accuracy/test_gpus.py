"""The shipped GPUs, against their data sheets and against samples of the measurements.

The builder's choices move a sample's error a little, so each is held to a limit and not a figure.
"""

import re
from dataclasses import replace
from statistics import mean

import pytest

import comet_sim
from benchmarks.accuracy_gpus import GPU_SETS
from tests.reference import reference

# By set: the first row and the step to the next, which avoid the rows of the fit, and the most mean
# error in percent.
SAMPLES = {
    "a100-gemm": (5, 40, 11),
    "h100-gemm": (3, 12, 9),
    "a100-prefill": (7, 56, 12),
    "h100-prefill": (5, 60, 14),
    "a100-stored-prefill": (7, 56, 11),
    "h100-stored-prefill": (5, 60, 14),
    "a100-decode": (23, 92, 42),
    "h100-decode": (5, 10, 12),
    "a100-collectives": (1, 4, 11),
    "h100-collectives": (1, 4, 11),
    "a100-softmax": (2, 6, 10),
    "a100-layernorm": (2, 6, 8),
    "a100-gelu": (2, 6, 8),
    "a100-energy": (7, 693, 13),
    "h100-energy": (4, 396, 5),
}


@pytest.mark.parametrize("name", GPU_SETS)
def test_the_error_on_rows_left_out_of_the_fit(name):
    measurements, (first, step, limit) = GPU_SETS[name], SAMPLES[name]
    reference(measurements.path)
    if stride := measurements.fit_stride:
        assert first % stride
        assert not step % stride
    points = measurements.points(sample=slice(first, None, step))
    assert 100 * mean(abs(point.error) for point in points) < limit


@pytest.mark.parametrize(
    ("arch", "tflops", "gb_per_s"), [("a100", 312, 2039), ("h100", 989, 3350), ("h200", 989, 4800)]
)
def test_the_peaks_are_the_data_sheets(arch, tflops, gb_per_s):
    chip = comet_sim.load(arch=arch).hardware
    macs_per_cycle = chip.instances("Tensor") * chip.unit("Tensor").peak_macs_per_cycle()
    assert 2 * macs_per_cycle * chip.frequency_ghz / 1e3 == pytest.approx(tflops, rel=0.002)
    memory = chip.memory("HBM")
    assert memory.child_read_bw / memory.efficiency * chip.frequency_ghz == pytest.approx(gb_per_s)


def test_the_h200_is_the_h100_with_another_memory():
    figures = {"HBM.bw": "4.8TB/s", "HBM.size": "141GiB"}
    h100, h200 = comet_sim.load(arch="h100", constants=figures), comet_sim.load(arch="h200")
    # The two differ in where their figures stand in the files.
    one, other = (
        re.sub(r"Place\(.*?\)", "", repr(replace(job.hardware, name=""))) for job in (h100, h200)
    )
    assert one == other


@pytest.mark.parametrize(("arch", "sustained_tflops"), [("a100", 246), ("h100", 719)])
def test_a_large_product_runs_at_the_measured_rate(arch, sustained_tflops):
    sizes = dict.fromkeys("MNK", 8192) | {"dtype": "bfloat16"}
    result = comet_sim.simulate(comet_sim.load(arch=arch, workload="gemm", constants=sizes))
    assert 2 * 8192**3 / result.time_us / 1e6 == pytest.approx(sustained_tflops, rel=0.07)
