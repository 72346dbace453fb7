"""Measured operations, with the builder's mappings, on a sample of the rows that no fit has used.

The builder's choices may change, so each sample has a limit and not a recorded figure. When one is
passed, run `benchmarks.accuracy` on the set, and mend the cause or update docs/accuracy.md.
"""

from dataclasses import replace
from statistics import mean

import pytest

import comet_sim
from benchmarks.accuracy_sets import SETS
from benchmarks.accuracy_spatial import SPATIAL_SETS
from comet_sim.errors import NOWHERE
from tests.accuracy.test_published import table_row
from tests.reference import reference

# For each set: the sample takes one row in so many from the second on, and the limit of its mean
# error in percent.
SAMPLES = {
    "blackhole-p100a-prefill": (6, 6),
    "blackhole-p100a-decode": (3, 3),
    "blackhole-p100a-64-cores": (9, 13),
    "blackhole-p100a-elementwise": (15, 10),
    "blackhole-p100a-products": (8, 42),
    "blackhole-p100a-rows": (4, 6),
    "wormhole-elementwise": (15, 25),
    "wormhole-products": (12, 55),
    "wormhole-rows": (5, 31),
    "tpu-v6e-swiglu": (6, 17),
    "tpu-v6e-paged": (4, 11),
    "tpu-v6e-unfused": (5, 85),
}


def test_every_set_has_a_sample():
    assert set(SPATIAL_SETS) <= set(SAMPLES)


@pytest.mark.parametrize("name", SAMPLES)
def test_the_error_on_rows_that_are_held_out(name):
    measurements, (stride, limit) = SETS[name], SAMPLES[name]
    reference(measurements.path)
    assert stride % (measurements.fit_stride or 1) == 0, "the sample would include fitted rows"
    assert f"| {len(measurements.rows()):,} |" in table_row("docs/accuracy.md", f"`{name}`")
    points = measurements.points(sample=slice(1, None, stride))
    assert 100 * mean(abs(point.error) for point in points) < limit


def chip(name):
    return comet_sim.load(arch=name).hardware


@pytest.mark.parametrize(
    ("name", "teraflops", "gigabytes_per_second"),
    # 110 cores multiply 32 x 32 tiles in 32 cycles at 1.35 GHz.
    [("tpu-v6e", 918, 1640), ("blackhole-p100a", 110 * 2 * 32**3 / 32 * 1.35e-3, 448)],
)
def test_a_large_product_and_a_thin_one_come_near_the_data_sheet(
    name, teraflops, gigabytes_per_second
):
    def seconds(rows):
        sizes = {"M": rows, "N": 8192, "K": 8192, "dtype": "bfloat16"}
        job = comet_sim.load(arch=name, workload="gemm", constants=sizes)
        return comet_sim.simulate(job).cycles / job.hardware.frequency_ghz / 1e9

    assert 0.55 < 2 * 8192**3 / seconds(8192) / (teraflops * 1e12) < 0.9
    assert 0.65 < 2 * 8192**2 / seconds(1) / (gigabytes_per_second * 1e9) < 0.95


def test_both_blackhole_cards_have_the_same_cores():
    small, large = chip("blackhole-p100a"), chip("blackhole")
    for level in ("Matrix", "Vector"):
        ours, theirs = (replace(each.unit(level), place=NOWHERE) for each in (small, large))
        assert ours == theirs
    assert small.launch_cycles == large.launch_cycles
