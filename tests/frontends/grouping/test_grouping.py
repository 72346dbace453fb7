import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import comet_sim
from comet_sim.errors import InputError
from comet_sim.frontends.grouping.groups import group
from comet_sim.frontends.grouping.problem import pose
from comet_sim.loading import model_chain as load
from comet_sim.spec.formula import is_contraction
from comet_sim.verify.tiled import tiled_outputs
from tests.frontends.mlir.snippets import Function, graph_of, saved
from tests.frontends.mlir.tosa.test_tosa import POOL, WINDOW, dynamic_model, single
from tests.reference import reference


def kinds(folder, text, fuse=True):
    return [found.name.partition(" ")[0] for found in group(graph_of(folder, text), fuse)]


def dense(after, m=6, k=5, n=8):
    model = Function(f"1x{m}x{k}", f"1x{k}x{n}")
    after(model, model.op("matmul", f"1x{m}x{n}", "%arg0", "%arg1"))
    return model


def attention(axis=3):
    """6 heads of size 4 over 5 tokens, which share 2 heads of keys and values."""
    model = Function("1x5x24", "2x1x5x4", "2x1x5x4", "1x1x5x5")
    queries = model.transpose(model.op("reshape", "5x6x4", "%arg0"), "6x5x4", 1, 0, 2)
    keys, values = (
        model.op("reshape", "6x5x4", model.op("add", "2x3x5x4", x, model.constant(0.0, "2x3x5x4")))
        for x in ("%arg1", "%arg2")
    )
    scores = model.op("matmul", "6x5x5", queries, model.transpose(keys, "6x4x5", 0, 2, 1))
    scaled = model.map("mul", model.op("reshape", "1x6x5x5", scores), model.constant(0.5, "1"))
    weights = model.softmax(model.map("add", scaled, "%arg3"), axis)
    model.op("matmul", "6x5x4", model.op("reshape", "6x5x5", weights), values)
    return model


def _softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def _rms_norm(x):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.01)


@pytest.mark.parametrize(
    ("after", "kind", "expected"),
    [
        (lambda f, x: f.softmax(x, 2), "matmul+softmax", _softmax),
        (lambda f, x: f.softmax(x, 1), "matmul+softmax", lambda x: _softmax(x.T).T),
        (
            lambda f, x: f.softmax(f.transpose(x, "1x8x6", 0, 2, 1), 2),
            "matmul+softmax",
            lambda x: _softmax(x.T),
        ),
        (Function.rms_norm, "matmul+rmsnorm", _rms_norm),
        (Function.layer_norm, "matmul+layernorm", lambda x: _rms_norm(x - x.mean(1)[:, None])),
        (
            lambda f, x: f.map("mul", x, f.map("sigmoid", x)),
            "matmul+activation",
            lambda x: x / (1 + np.exp(-x)),
        ),
    ],
)
def test_a_compound_operation_is_one_group_that_computes_it(tmp_path, after, kind, expected):
    job = comet_sim.load(saved(tmp_path, dense(after)), arch="edge")
    assert [workload.name for workload in job.workloads] == [f"{kind} (line 2)"]
    random = np.random.default_rng(0)
    a, b = random.normal(size=(6, 5)), random.normal(size=(5, 8))
    (found,) = tiled_outputs(job, {"in0": a, "in1": b}).values()
    np.testing.assert_allclose(found, expected(a @ b))


def test_attention_is_found_through_reshapes_and_reads_shared_heads_once(tmp_path):
    job = comet_sim.load(saved(tmp_path, attention()), arch="edge")
    assert [workload.name.partition(" ")[0] for workload in job.workloads] == ["attention"]
    random = np.random.default_rng(0)
    q, k, v, mask = (random.normal(size=s) for s in ((5, 2, 3, 4), (2, 5, 4), (2, 5, 4), (5, 5)))
    weights = _softmax(np.einsum("mghd,gnd->ghmn", q, k) / 2 + mask)
    (found,) = tiled_outputs(job, {"in0": q, "in1": k, "in2": mask, "in3": v}).values()
    np.testing.assert_allclose(found, np.einsum("ghmn,gnd->ghmd", weights, v))


def test_a_softmax_over_the_queries_is_no_attention(tmp_path):
    assert kinds(tmp_path, attention(axis=2)) == ["matmul+softmax", "matmul"]


def test_a_reshape_that_cuts_across_rows_ends_a_group(tmp_path):
    model = dense(lambda f, x: f.softmax(f.op("reshape", "1x8x6", x), 2))
    assert kinds(tmp_path, model) == ["matmul", "softmax"]


def test_a_group_never_waits_for_one_that_waits_for_it(tmp_path):
    model = Function("1x4x4", "1x4x4")
    first = model.op("matmul", "1x4x4", "%arg0", "%arg1")
    model.map("add", first, model.op("reverse", "1x4x4", first, attributes="axis = 1"))
    groups = group(graph_of(tmp_path, model))
    assert [(found.operations, found.outputs) for found in groups] == [
        (("matmul",), {"%0"}),
        (("add",), {"%2"}),
    ]


def test_a_group_runs_after_a_later_one_that_feeds_it_and_keeps_what_others_need(tmp_path):
    model = Function("1x4x4", "1x4x4", "1x1x4")
    product = model.op("matmul", "1x4x4", "%arg0", "%arg1")
    total = model.map("add", product, model.map("exp", "%arg2"))
    groups = group(graph_of(tmp_path, model.text(product, model.map("tanh", total))))
    assert [found.operations for found in groups] == [("exp",), ("matmul", "add", "tanh")]
    assert groups[1].outputs == {"%0", "%3"}


def test_fusion_saves_the_round_trips(tmp_path):
    path = saved(tmp_path, dense(lambda f, x: f.softmax(x, 2), 64, 32, 128))
    fused, unfused = (
        comet_sim.simulate(comet_sim.load(path, arch="edge", fuse=fuse)).to_dict()
        for fuse in (True, False)
    )
    scores, rows = 64 * 128 * 4, 64 * 4
    assert fused["traffic_bytes"]["DRAM"]["write"] == scores
    # matmul, sub, exp and mul write every score; the reductions and the reciprocal, a column.
    assert unfused["traffic_bytes"]["DRAM"]["write"] == 4 * scores + 3 * rows
    assert fused["macs"] == unfused["macs"] == 64 * 32 * 128
    assert fused["cycles"] < unfused["cycles"]
    assert (len(fused["groups"]), len(unfused["groups"])) == (1, 7)


@pytest.mark.parametrize(
    ("arguments", "stored", "expected"),
    [
        (["1x4x2"], "f16", ("matmul",)),
        ([], "f16", ("cast", "matmul")),
        (["1x4x2"], "i8", ("cast", "matmul")),
    ],
)
def test_constants_are_worked_out_before_the_run_unless_quantized(
    tmp_path, arguments, stored, expected
):
    model = Function(*arguments)
    rows = "%arg0" if arguments else model.constant(2.0, "1x4x2")
    weights = model.op("cast", "1x2x2", model.constant("[[[1, 2], [3, 4]]]", f"1x2x2x{stored}"))
    model.op("matmul", "1x4x2", rows, weights)
    assert [found.operations for found in group(graph_of(tmp_path, model))] == [expected]


def test_repeated_layers_are_mapped_once_and_run_in_order(tmp_path, monkeypatch):
    model = Function("1x8x8", *["1x8x8"] * 5)
    x = "%arg0"
    for weights in model.arguments[1:]:
        x = model.map("tanh", model.op("matmul", "1x8x8", x, weights))
    calls, build = [], load.build
    monkeypatch.setattr(load, "build", lambda *given: calls.append(given) or build(*given))
    found = comet_sim.simulate(comet_sim.load(saved(tmp_path, model), arch="edge")).to_dict()
    rows = list(found["groups"].values())
    assert (len(calls), len(rows), found["macs"]) == (1, 5, 5 * 512)
    assert [row["start"] for row in rows[1:]] == [row["end"] for row in rows[:-1]]


@pytest.mark.parametrize(
    ("model", "macs", "written"),
    [
        (single("matmul", "1x1x7 1x7x1", "1x1x1"), 7, 4),
        (single("matmul", "3x5x1 3x1x4", "3x5x4"), 60, 240),
        (single("matmul", "1x3x7xi8 1x7x2xi8", "1x3x2xi32"), 42, 24),
        (single("conv2d", "1x9x9x4 8x2x2x4 8", "1x8x8x8", WINDOW), 512 * 16, 512 * 4),
        (single("depthwise_conv2d", "1x9x9x4 2x2x4x2 8", "1x8x8x8", WINDOW), 512 * 4, 512 * 4),
        (single("avg_pool2d", "1x9x9x4", "1x8x8x4", POOL), 0, 256 * 4),
        (single("gather", "1x900x5 1x3xi32", "1x3x5"), 0, 60),
        (single("transpose", "2x3", "3x2", "perms = array<i32: 1, 0>"), 0, 24),
    ],
)
def test_single_operations_simulate(tmp_path, model, macs, written):
    found = comet_sim.simulate(comet_sim.load(saved(tmp_path, model), arch="edge")).to_dict()
    assert (found["macs"], found["traffic_bytes"]["DRAM"]["write"]) == (macs, written)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (dynamic_model(), "dynamic sizes.*\n.*--set arg0_dim0=N --set arg0_dim1=N"),
        (single("matmul", "4x4 2x3", "2x4"), ":2: tosa.matmul cannot multiply"),
        (single("reshape", "4x4", "16"), "does no work"),
    ],
)
def test_what_cannot_run_is_refused(tmp_path, model, message):
    with pytest.raises(InputError, match=message):
        comet_sim.load(saved(tmp_path, model), arch="edge", skip_unknown=True)


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 99), st.integers(0, 99)), max_size=25))
def test_any_graph_is_covered_once_in_an_order_that_can_run(tmp_path_factory, choices):
    model = Function("1x6x6", "1x6x6")
    values = list(model.arguments)
    for choice, i, j in [(0, 0, 1), *choices]:
        a, b = values[~(i % len(values))], values[~(j % len(values))]
        makers = (
            (model.op, "matmul", "1x6x6", a, b),
            (model.map, "add", a, b),
            (model.transpose, a, "1x6x6", 0, 2, 1),
            (model.softmax, a, 1 + j % 2),
            (model.layer_norm, a),
            (model.map, "reverse", a),
            (
                model.op,
                "reshape",
                "1x6x6",
                model.transpose(model.op("reshape", "4x9", a), "9x4", 1, 0),
            ),
        )
        values.append(makers[choice][0](*makers[choice][1:]))
    graph = graph_of(tmp_path_factory.getbasetemp(), model)
    steps = {step.output.value.name: step for node in graph.nodes for step in node.steps}
    stored, done, macs = set(), [], 0
    for found in group(graph):
        own = {nest.output.value.name for nest in found.nests}
        reads = [access.value.name for nest in found.nests for access in nest.step.inputs]
        while reads:
            if (step := steps.get(reads.pop())) and not step.works:
                reads += [access.value.name for access in step.inputs]
            elif step:
                assert step.output.value.name in stored | own
        stored |= found.outputs
        done += own & steps.keys()
        problem = pose(found).problem
        macs += sum(problem.points(x) for x in problem.operations.values() if is_contraction(x))
    assert sorted(done) == sorted(name for name, step in steps.items() if step.works)
    assert macs == 216 * sum(choice == 0 for choice, _, _ in choices) + 216


@pytest.mark.parametrize(
    ("name", "macs", "expected"),
    [
        ("buddy_attention_old", 2 * 32 * 40 * 40 * 128, "attention"),
        ("buddy_attention_v1", 2 * 32 * 40 * 40 * 128, "attention"),
        ("buddy_mhsa_logsumexp_v1", 2 * 12 * 1024 * 1024 * 128, "attention"),
        ("buddy_rmsnorm_v1", 0, "rmsnorm"),
        (
            "buddy_transformer_block_v1",
            40 * 1536 * (2 * 1536 + 2 * 256 + 3 * 8960) + 2 * 12 * 40 * 40 * 128,
            "rmsnorm matmul matmul matmul elementwise attention matmul+rmsnorm matmul+activation"
            " matmul+elementwise matmul+elementwise",
        ),
        ("iree_mlp_v1", 2 * 4 * 8, "matmul+activation"),
        ("rocmlir_attention_generic", 2 * 384 * 384 * 64, "matmul+softmax matmul"),
        ("rocmlir_bert_part_generic", 12 * 384 * 384, "matmul+elementwise"),
        ("soda_annotate_test", 2 * 3 * 4, "matmul"),
        ("soda_matmul_pool", 8 * 16 * 12, "matmul+reduction"),
        (
            "soda_tf_conv_mlp_softmax",
            4 * (16 * 16 * 25 + 256 * 8 + 8 * 4 + 4 * 2),
            "conv+activation matmul+activation matmul+activation matmul+softmax",
        ),
    ],
)
def test_the_published_models_simulate(name, macs, expected):
    job = comet_sim.load(reference(f"tosa/{name}.mlir"), arch="edge")
    assert [workload.name.partition(" ")[0] for workload in job.workloads] == expected.split()
    assert comet_sim.simulate(job).to_dict()["macs"] == macs
