"""The shipped workloads compute what their names say, under every dataflow."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from comet_sim.verify.tiled import tiled_outputs
from tests.mapper.builder.cases import CRAMPED, DATAFLOWS, collectives, job_of, report_of

SIZES = st.sampled_from([1, 2, 3, 7, 8, 12, 13, 16, 31, 32, 67])
FEW = st.integers(1, 3)
EVERY = [(name, dataflow) for name, own in DATAFLOWS.items() for dataflow in ("auto", *own)]


@st.composite
def shapes(draw, workload):
    if workload not in ("attention", "transformer-layer"):
        dims = "MNKL" if workload in ("gemm-gemm", "swiglu") else "MNK"
        return {dim: draw(SIZES) for dim in dims}
    groups, tokens = draw(FEW), draw(st.sampled_from([1, 2, 5, 8, 13]))
    shape = {"batch": draw(FEW), "kv_heads": groups, "heads": groups * draw(FEW), "tokens": tokens}
    shape["context"] = tokens + draw(st.sampled_from([0, 3, 16]))
    shape |= {"head_size": draw(st.sampled_from([2, 3, 8])), "causal": draw(st.booleans())}
    if workload == "transformer-layer":
        shape |= {"width": draw(st.sampled_from([2, 7, 16])), "hidden": draw(SIZES)}
    return shape


@pytest.mark.parametrize(("workload", "dataflow"), EVERY)
def test_every_dataflow_passes_verify_on_random_shapes(workload, dataflow):
    @settings(max_examples=2 if workload == "transformer-layer" else 3)
    @given(shapes(workload), st.sampled_from([{}, CRAMPED]))
    def check(shape, figures):
        verdict = comet_sim.verify(job_of(workload, dataflow=dataflow, **shape, **figures))
        assert (verdict.passed, verdict.scope) == (True, "whole"), str(verdict)

    check()


@pytest.mark.parametrize("arch", ["cloud", "hbm", "wormhole", "blackhole"])
def test_a_row_of_prime_length_is_normalized_on_every_machine(arch):
    job = job_of("gemm-softmax", arch, M=1, N=251, K=13, dataflow="distributed")
    assert comet_sim.verify(job)


@pytest.mark.parametrize(
    ("arch", "shape"),
    [("hbm", {"M": 5, "N": 64, "K": 2}), ("wormhole", {"M": 128, "N": 97, "K": 1})],
)
def test_a_gather_ends_where_its_rows_are_worked_on(arch, shape):
    """These spread the rows over a block of the mesh that is not as wide as the mesh."""
    assert comet_sim.verify(job_of("gemm-rmsnorm", arch, dataflow="gather", **shape))


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def rms_norm(x, gain):
    return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * gain


def layer_norm(x, gain, bias):
    centered = x - x.mean(-1, keepdims=True)
    return centered / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gain + bias


def swiglu(x, gate, up, down):
    return (x @ gate / (1 + np.exp(-x @ gate)) * (x @ up)) @ down


def attention(q, k, v, causal):
    """`q` is [batch, group, head, token, feature]. The queries are the last of the context."""
    scores = q @ k[:, :, None].swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    tokens, context = scores.shape[-2:]
    visible = np.tri(tokens, context, context - tokens if causal else context, dtype=bool)
    return softmax(np.where(visible, scores, -np.inf)) @ v[:, :, None]


def layer(t):
    x = rms_norm(t["In"], t["Gain1"])
    q = np.einsum("bme,eghd->bghmd", x, t["WQ"])
    k, v = (np.einsum("bme,egd->bgmd", x, t[name]) for name in ("WK", "WV"))
    heads = attention(q, t.get("KCache", k), t.get("VCache", v), causal=True)
    mid = t["In"] + np.einsum("bghml,ghle->bme", heads, t["WO"])
    return mid + swiglu(rms_norm(mid, t["Gain2"]), t["WG"], t["WU"], t["WD"])


def assert_computes(job, textbook):
    """Runs the lowered program on random inputs, and compares its first output."""
    problem, random = job.workloads[0].problem, np.random.default_rng(1)
    tensors = {n: t for op in problem.operations.values() for n, t in op.tensors.items()}
    inputs = {
        name: random.standard_normal([problem.sizes[dim] for dim in tensors[name].dims]) / 2
        for name in problem.inputs
    }
    found = tiled_outputs(job, inputs)[problem.outputs[0]]
    np.testing.assert_allclose(found, textbook(inputs), rtol=1e-8, atol=1e-10)


TEXTBOOK = {
    "gemm": lambda t: t["A"] @ t["B"],
    "gemm-gemm": lambda t: t["A"] @ t["B"] @ t["D"],
    "gemm-softmax": lambda t: softmax(t["A"] @ t["B"]),
    "gemm-layernorm": lambda t: layer_norm(t["A"] @ t["B"], t["Gain"], t["Bias"]),
    "gemm-rmsnorm": lambda t: rms_norm(t["A"] @ t["B"], t["Gain"]),
    "swiglu": lambda t: swiglu(t["X"], t["WG"], t["WU"], t["WD"]),
}


@pytest.mark.parametrize("workload", TEXTBOOK)
def test_results_are_the_textbooks_although_the_rows_are_ragged(workload):
    dataflow = "split-k" if workload == "gemm" else "distributed"
    job = job_of(workload, M=5, N=67, K=71, dataflow=dataflow, **CRAMPED)
    assert job.workloads[0].mapping.remainder
    assert_computes(job, TEXTBOOK[workload])


def test_each_product_of_a_batch_has_its_own_operands():
    job = job_of("gemm", batch=3, M=5, N=8, K=7)
    assert_computes(job, lambda t: np.einsum("gmk,gkn->gmn", t["A"], t["B"]))


@pytest.mark.parametrize("dataflow", ["unfused", "partly-fused", "flash"])
@pytest.mark.parametrize(
    ("tokens", "context", "causal"), [(13, 67, False), (13, 67, True), (1, 131, True)]
)
def test_attention_is_the_textbooks(dataflow, tokens, context, causal):
    shape = {"batch": 2, "heads": 4, "kv_heads": 2, "head_size": 8, "tokens": tokens}
    job = job_of("attention", dataflow=dataflow, context=context, causal=causal, **shape, **CRAMPED)
    assert_computes(job, lambda t: attention(t["Q"], t["K"], t["V"], causal))


@pytest.mark.parametrize(("tokens", "context"), [(7, 7), (1, 19)])
def test_the_layer_is_the_textbooks(tokens, context):
    shape = {"heads": 4, "kv_heads": 2, "head_size": 4, "tokens": tokens, "context": context}
    assert_computes(job_of("transformer-layer", **shape), layer)


@pytest.mark.parametrize(
    ("dataflow", "expected"),
    [
        ("rows", []),
        ("gather", [("gather", "C")]),
        ("distributed", [("allreduce", "D"), ("allreduce", "G")]),
        ("split-k", [("allreduce", "C")]),
    ],
)
def test_each_dataflow_has_the_collectives_that_define_it(dataflow, expected):
    assert collectives(job_of("gemm-softmax", M=8, N=256, K=64, dataflow=dataflow)) == expected


@pytest.mark.parametrize("arch", ["edge", "cloud", "hbm"])
def test_the_default_softmax_is_distributed(arch):
    assert collectives(job_of("gemm-softmax", arch)) == [("allreduce", "D"), ("allreduce", "G")]


def test_only_an_unfused_softmax_writes_its_steps_to_dram():
    m, n = 8, 256
    written = {
        dataflow: report_of("gemm-softmax", M=m, N=n, K=16, dataflow=dataflow)["traffic_bytes"]
        for dataflow in ("rows", "partly-fused", "unfused")
    }
    # Two bytes an element: H alone, also where C waits on the chip between two stages; then
    # C, E, F and H, and the statistics D and G.
    expected = [2 * m * n, 2 * m * n, 8 * m * n + 4 * m]
    assert [traffic["DRAM"]["write"] for traffic in written.values()] == expected


def test_the_bits_of_inputs_and_results_can_be_set():
    report = report_of("gemm", M=16, N=32, K=64, input_bits=4, result_bits=32)
    assert report["traffic_bytes"]["DRAM"] == {"read": (16 + 32) * 64 / 2, "write": 16 * 32 * 4}


def test_grouped_queries_read_each_key_once():
    shape = {"heads": 8, "kv_heads": 2, "head_size": 16, "tokens": 1, "context": 512}
    read = report_of("attention", **shape)["traffic_bytes"]["DRAM"]["read"]
    assert read == 8 * 16 + 2 * (2 * 512 * 16)


@pytest.mark.parametrize("dataflow", ["unfused", "flash"])
def test_causal_macs_count_the_unmasked_products(dataflow):
    shape = {"heads": 2, "head_size": 8, "tokens": 13, "context": 20}
    pairs = sum(range(8, 21))
    assert report_of("attention", causal=True, dataflow=dataflow, **shape)["macs"] == (
        2 * 2 * pairs * 8
    )


def test_a_causal_mask_saves_nearly_half_of_a_long_attention():
    shape = {"heads": 1, "head_size": 16, "tokens": 4096, "dataflow": "flash"}
    masked, whole = (report_of("attention", causal=c, **shape)["cycles"] for c in (True, False))
    assert 0.5 < masked / whole < 0.65


def test_the_estimate_prices_a_softmax_whose_input_two_operations_read():
    job = job_of("softmax", M=64, N=32, dataflow="rows")
    # X is 8 bits wide and Y 16, and DRAM moves 25 bytes a cycle each way.
    assert comet_sim.estimate(job).root_cycles >= 64 * 32 * 2 / 25
    assert comet_sim.simulate(job).to_dict()["traffic_bytes"]["DRAM"]["read"] == 64 * 32


@pytest.mark.parametrize(
    ("constants", "said"),
    [
        ({"causal": True, "dataflow": "unfused"}, "causal"),
        ({"dataflow": "flash"}, "carr"),
    ],
)
def test_the_estimate_says_what_it_cannot_price(constants, said):
    job = job_of("attention", heads=2, tokens=8, head_size=4, **constants)
    with pytest.raises(comet_sim.InputError, match=said):
        comet_sim.estimate(job)


@pytest.mark.parametrize(
    ("workload", "constants", "said"),
    [
        ("attention", {"heads": 8, "kv_heads": 3}, "does not divide the 8 heads"),
        ("attention", {"tokens": 8, "context": 4, "causal": True}, "fewer than the 8 tokens"),
        ("attention", {"token": 8}, "tokens"),
        ("gemm", {"M": 0}, "at least 1"),
        ("gemm", {"dataflow": "flash"}, "Its dataflows are: auto, unfused, split-k"),
        ("gemm", {"dataflow": "splat-k"}, "split-k"),
        ("gemm", {"input_bits": 256}, "255"),
    ],
)
def test_bad_constants_are_refused_with_their_cause(workload, constants, said):
    with pytest.raises(comet_sim.InputError, match=said):
        job_of(workload, **constants)
