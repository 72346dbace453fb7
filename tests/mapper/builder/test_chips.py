"""Workloads over several chips."""

import pytest

import comet_sim
from tests.mapper.builder.cases import collectives, job_of, report_of

LAYER = {"heads": 4, "kv_heads": 2, "head_size": 4, "tokens": 7, "hidden": 24}
RING = {"heads": 2, "head_size": 4, "tokens": 26}


@pytest.mark.parametrize("overlap", [True, False])
@pytest.mark.parametrize(
    ("workload", "chips", "shape", "between"),
    [
        ("gemm", "2x2", {"M": 5, "N": 12, "K": 67}, [("allreduce", "C")]),
        ("transformer-layer", 2, LAYER, [("allreduce", "Att"), ("allreduce", "Down")]),
        ("attention", 3, RING, [("allgather", "K"), ("allgather", "V")]),
        ("attention", 2, RING | {"causal": True}, [("allgather", "K"), ("allgather", "V")]),
    ],
)
def test_tensor_parallel_and_ring_workloads_pass_verify(workload, chips, shape, between, overlap):
    parallel = "sequence" if workload == "attention" else "tensor"
    job = job_of(workload, chips=chips, parallel=parallel, overlap=overlap, **shape)
    assert set(between) <= set(collectives(job))
    assert comet_sim.verify(job)


@pytest.mark.parametrize(
    ("workload", "constants", "said"),
    [
        ("gemm", {"M": 8, "N": 1, "K": 8, "parallel": "data"}, "data-parallel over chips (M=4)"),
        ("gemm", {"M": 1, "N": 1, "K": 8, "parallel": "data"}, "tensor-parallel over chips (K=4)"),
        ("gemm", {"M": 1, "N": 1, "K": 1}, "on one chip"),
        ("attention", RING | {"heads": 4, "parallel": "tensor"}, "over chips (G=4)"),
        (
            "attention",
            {"heads": 4, "tokens": 1, "context": 8, "parallel": "sequence"},
            "data-parallel over chips (G=4)",
        ),
    ],
)
def test_the_note_says_what_was_split(workload, constants, said):
    job = job_of(workload, chips=4, **constants)
    assert said in job.notes[0]
    assert comet_sim.verify(job)


def test_chips_share_the_products_and_repeat_none():
    assert report_of("gemm", chips=3, parallel="tensor", M=5, N=12, K=67)["macs"] == 5 * 12 * 67


def test_overlap_hides_most_of_a_collective_behind_a_longer_product():
    shape = {"M": 1024, "N": 512, "K": 16384, "DRAM.bw": 200, "parallel": "tensor"}
    hidden, apart = (report_of("gemm", chips=2, overlap=o, **shape) for o in (True, False))
    assert "overlapped in" in hidden["notes"][0]
    assert "not overlapped" in apart["notes"][0]
    # Each chip sends half of C twice, at 2 bytes an element, over a link of 12.5 bytes a cycle.
    collective_cycles = 1024 * 512 * 2 / 12.5
    assert apart["cycles"] - hidden["cycles"] > collective_cycles / 2


def test_a_ring_needs_an_attention():
    with pytest.raises(comet_sim.InputError, match="parallel=sequence needs attention"):
        job_of("gemm", chips=2, parallel="sequence")


def test_an_uneven_split_takes_what_its_largest_share_does():
    """1,009 rows a chip are prime, and cost no more than 1,024 would, in proportion."""
    even, uneven = (
        report_of("gemm", chips=2, parallel="data", M=m, N=64, K=512) for m in (2048, 2017)
    )
    assert uneven["macs"] == 2017 * 64 * 512
    assert uneven["cycles"] == pytest.approx(even["cycles"] * 1009 / 1024, rel=0.02)


def test_the_default_split_is_the_quickest():
    named = [report_of("gemm", "wormhole", "1x4", parallel=p)["cycles"] for p in ("data", "tensor")]
    assert report_of("gemm", "wormhole", "1x4")["cycles"] <= min(*named, 18_745)
