"""The published accuracy figures, read from the docs and held against the simulator.

They are deterministic, so a figure that moves either way fails: update the docs with it.
"""

import re
from statistics import mean
from typing import NamedTuple

import pytest

import comet_sim
from benchmarks import arrays, flit_level
from benchmarks.accuracy_gpus import GPU_SETS
from benchmarks.accuracy_models import MODEL_SETS
from benchmarks.accuracy_sets import SETS, tileflow_job
from benchmarks.accuracy_spatial import SPATIAL_SETS
from tests.reference import ROOT, reference


class Sample(NamedTuple):
    """Every `stride`-th row of a set that is too slow to run whole, and its errors in percent."""

    stride: int
    mean: str
    worst: str


class Published(NamedTuple):
    """The labels of a set's rows in the tables of docs/accuracy.md and README.md."""

    accuracy_row: str
    readme_row: str | None = None
    sample: Sample | None = None


# A sample's figures are recorded. When they move, run `benchmarks.accuracy` and update the docs.
PUBLISHED = {
    "traces": Published("[NoC traces]", "NoC traces"),
    "collectives": Published(
        "[Collectives between chips]", "collectives between chips", Sample(11, "7.3", "36.3")
    ),
    "matmul": Published("[Matrix products]", "matrix products"),
    "one-core": Published("[Microbenchmarks, one issuing core]"),
    "several-cores": Published(
        "[Microbenchmarks, several cores]", "many cores crowding", Sample(46, "22.1", "44.8")
    ),
    "two-flows": Published("[One or two streams]"),
    "tileflow-rtl": Published("[Two fused products on TileFlow's RTL]"),
}


def table_row(page, label):
    lines = (ROOT / page).read_text(encoding="utf-8").splitlines()
    (row,) = (line for line in lines if line.startswith("|") and label in line)
    return row


def percentages(page, label):
    return re.findall(r"([\d.]+)%", table_row(page, label))


def assert_rounds_to(errors, figures):
    """Each error, in percent and to as many decimals as its figure has, is that figure."""
    pairs = zip(errors, figures, strict=True)
    rounded = [f"{100 * error:.{len(text.partition('.')[2])}f}" for error, text in pairs]
    assert rounded == list(figures)


def test_every_set_of_measurements_is_held():
    assert set(PUBLISHED) == set(SETS) - set(GPU_SETS) - set(SPATIAL_SETS) - set(MODEL_SETS)


@pytest.mark.parametrize("name", [name for name, rows in PUBLISHED.items() if rows.readme_row])
def test_the_readme_agrees_with_the_accuracy_page(name):
    detailed = percentages("docs/accuracy.md", PUBLISHED[name].accuracy_row)[:2]
    headline = percentages("README.md", PUBLISHED[name].readme_row)
    assert_rounds_to([float(text) / 100 for text in detailed], headline)


@pytest.mark.parametrize("name", PUBLISHED)
def test_the_error_against_silicon(name):
    measurements, (label, _, sample) = SETS[name], PUBLISHED[name]
    reference(measurements.path)
    assert f"| {len(measurements.rows()):,} |" in table_row("docs/accuracy.md", label)
    figures = percentages("docs/accuracy.md", label)[:2]
    points = measurements.points(sample=slice(None, None, sample.stride if sample else 1))
    errors = [abs(point.error) for point in points]
    assert round(100 * max(errors), 1) <= float(figures[1])
    assert_rounds_to([mean(errors), max(errors)], sample[1:] if sample else figures)


def test_the_error_against_the_flit_level_simulator():
    errors, each = [], []
    for case in flit_level.recorded_cases():
        result = comet_sim.simulate(comet_sim.load({"scenario": case["scenario"]}))
        errors.append(abs(result.cycles / case["cycles"] - 1))
        each.append(flit_level.transfer_error(case, result))
    assert f"| **{len(errors)}** |" in table_row("docs/contention.md", "**All**")
    on_packets = percentages("docs/contention.md", "**All**")[:3]
    assert_rounds_to([mean(errors), max(errors), mean(each)], on_packets)
    assert_rounds_to([mean(errors), max(errors)], percentages("README.md", "flit-level network"))


def test_the_pinned_tiling_moves_what_the_rtl_of_tileflow_moved():
    reference(SETS["tileflow-rtl"].path)
    for row in SETS["tileflow-rtl"].rows()[::3]:
        moved = comet_sim.simulate(tileflow_job(row, {})).to_dict()["traffic_bytes"]["DRAM"]
        recorded = [int(row[key]) / 8 for key in ("mem_to_buf_bits", "buf_to_mem_bits")]
        assert [moved["read"], moved["write"]] == recorded


def test_the_error_against_the_rtl_of_gemmini():
    rows = arrays.read(reference("gemmini-rtl/gemmini_8x8_ws.csv"))
    one_pass, tiled = zip(*(map(abs, arrays.gemmini_errors(row)) for row in rows), strict=True)
    gemms = [error for error, row in zip(one_pass, rows, strict=True) if row["kind"] == "gemm"]
    assert_rounds_to(
        [mean(one_pass), max(one_pass), min(gemms), max(gemms)],
        percentages("docs/model.md", "all rows streamed in one pass"),
    )
    assert_rounds_to([mean(tiled)], percentages("docs/model.md", "each of Gemmini's tiles"))
    plain = [abs(arrays.gemmini_errors(row, overlap_loads=False)[0]) for row in rows]
    assert_rounds_to([mean(plain), max(plain)], percentages("docs/model.md", "One pass, without"))
