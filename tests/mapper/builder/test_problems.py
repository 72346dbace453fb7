"""Mappings for problems and machines that do not ship."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import comet_sim
from tests.mapper.builder.cases import CRAMPED, job_of, operation, report_of
from tests.small_jobs import problem

SIZES = st.sampled_from([1, 2, 5, 8, 13, 32, 67])


def log_softmax_loss(sizes):
    return problem(
        sizes,
        "X, W, Target",
        "Loss",
        operation("LOGITS", "sum(X * W)", X="MK", W="KN", Z="MN"),
        operation("POWERS", "sum(exp(Z))", Z="MN", S="M"),
        operation("LOSS", "sum((log(S) - Z) * Target)", Z="MN", S="M", Target="MN", Loss="M"),
    )


def low_rank_adapter(sizes):
    """Stated out of order, with a result that two operations read."""
    return problem(
        sizes | {"R": 3},
        "X, W, Down, Up",
        "Y, Base",
        operation("ADD", "max(Base + Extra, 0)", Base="MN", Extra="MN", Y="MN"),
        operation("UP", "sum(Low * Up)", Low="MR", Up="RN", Extra="MN"),
        operation("DOWN", "sum(X * Down)", X="MK", Down="KR", Low="MR"),
        operation("BASE", "sum(X * W)", X="MK", W="KN", Base="MN"),
    )


def both_ways(sizes):
    """Statistics along the columns and then along the rows, and a transposed operand."""
    return problem(
        sizes,
        "A, B",
        "Top",
        operation("GEMM", "sum(A * B)", A="KM", B="NK", C="MN"),
        operation("COLUMNS", "sum(C * C)", C="MN", S="N"),
        operation("SCALE", "C * rsqrt(S + 1)", C="MN", S="N", D="MN"),
        operation("ROWS", "max(D)", D="MN", Top="M"),
    )


@pytest.mark.parametrize("stated", [log_softmax_loss, low_rank_adapter, both_ways])
@settings(max_examples=5)
# Here a ragged vector leaf lies in a tile that only the outermost level cuts.
@example(m=8, n=67, k=1, figures={})
@given(m=SIZES, n=SIZES, k=SIZES, figures=st.sampled_from([{}, CRAMPED]))
def test_a_problem_alone_builds_verifies_and_runs(stated, m, n, k, figures):
    job = comet_sim.load(stated({"M": m, "N": n, "K": k}), arch="edge", constants=figures)
    assert comet_sim.verify(job)
    adapter = 3 * m * (n + k) if stated is low_rank_adapter else 0
    assert comet_sim.simulate(job).to_dict()["macs"] == m * n * k + adapter


def test_operations_that_do_not_say_what_they_compute_are_priced_by_name_with_a_warning():
    gemm = operation("GEMM", "", A="MK", B="KN", C="MN")
    stated = problem(
        {"M": 4, "N": 8, "K": 2}, "A, B", "E", gemm, operation("Exp", "", C="MN", E="MN")
    )
    job = comet_sim.load(stated, arch="edge")
    assert job.warnings == (
        "some operations have no `computes`, so they are priced by name: Exp as exp",
    )


def test_operations_in_a_circle_are_refused():
    there, back = operation("F", "A + Y", A="M", Y="M", X="M"), operation("G", "X", X="M", Y="M")
    with pytest.raises(comet_sim.InputError, match="F, G"):
        comet_sim.load(problem({"M": 4}, "A", "Y", there, back), arch="edge")


def test_a_large_prime_gets_a_smaller_last_tile_and_moves_nothing_needless():
    job = job_of("gemm", M=1, N=8191, K=64)
    assert "N" in job.workloads[0].mapping.remainder
    report = comet_sim.simulate(job).to_dict()
    assert (report["macs"], report["traffic_bytes"]["DRAM"]["write"]) == (8191 * 64, 8191 * 2)


@pytest.mark.parametrize(("m", "k", "n"), [(1, 5120, 13824), (77, 768, 3072), (257, 1024, 4096)])
def test_a_dram_bound_gemm_takes_little_more_than_reading_its_inputs_once(m, k, n):
    floor_cycles = (m * k + k * n) / 25
    assert floor_cycles < report_of("gemm", M=m, K=k, N=n)["cycles"] < 1.15 * floor_cycles


def test_a_row_too_long_for_the_buffers_is_cut_unless_the_dataflow_forbids_it():
    shape = {"M": 2, "N": 2**21, "K": 4}
    assert "stages" in job_of("gemm-softmax", **shape).notes[0]
    with pytest.raises(comet_sim.InputError, match=r"no rows mapping fits.* times what (OB|WB|GB)"):
        job_of("gemm-softmax", dataflow="rows", **shape)


def test_buffers_of_a_few_elements_are_enough():
    figures = {"IB.width": 1, "WB.width": 1, "OB.width": 1, "OB.depth": 8}
    assert comet_sim.verify(job_of("gemm-layernorm", M=3, N=20, K=9, **figures))
