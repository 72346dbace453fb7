from dataclasses import replace

import pytest

import comet_sim
from comet_sim.spec.mapping import Collective, Tile, walk
from comet_sim.verify import check
from comet_sim.verify.sample import Size
from tests.reference import comet_cases
from tests.small_jobs import built, operation, problem, run_cli

NOTHING = Size(0, 0, 0)


@pytest.fixture(params=["whole", "sample"])
def scope(request, monkeypatch):
    if request.param == "sample":
        monkeypatch.setattr(check, "WHOLE_LIMIT", NOTHING)
    return request.param


def recorded(name):
    case = comet_cases()[name]
    return comet_sim.load(*case["files"], constants=case["const"])


def collectives(job):
    return [node for node in walk(job.workloads[0].mapping) if isinstance(node, Collective)]


def with_node(job, old, new):
    """The job with a node of its mapping replaced, or removed if `new` is None."""

    def edited(node):
        if not isinstance(node, Tile):
            return new if node is old else node
        children = tuple(filter(None, map(edited, node.children)))
        return replace(node, children=children, bindings=node.bindings[: len(children) - 1])

    (workload,) = job.workloads
    return replace(job, work=(replace(workload, mapping=edited(workload.mapping)),))


def test_upstreams_softmax_fails_at_the_tensor_that_it_wrongly_reduces(scope):
    verdict = comet_sim.verify(recorded("q-upstream-softmax"))
    assert (verdict.passed, verdict.scope, verdict.tensor) == (False, scope, "F")
    assert "Reduce the row statistic" in verdict.cause


def test_the_corrected_softmax_passes(scope):
    verdict = comet_sim.verify(recorded("q-binding-sequential"))
    assert (verdict.passed, verdict.scope) == (True, scope)
    assert "`type` stood in" in verdict.checked


@pytest.mark.parametrize("name", ["q-binding-sequential", "softmax_dist-082", "layernorm_dist-004"])
def test_recorded_mappings_pass_and_need_their_collectives(name):
    job = recorded(name)
    assert check.quick_verdict(job)
    assert collectives(job)
    for node in collectives(job):
        assert check.quick_verdict(with_node(job, node, None)).tensor == node.tensor


def test_a_reduction_of_an_output_is_not_needed_where_the_root_can_add_the_parts():
    job = recorded("attention-027")
    assert check.quick_verdict(job)
    without = {node.tensor: with_node(job, node, None) for node in collectives(job)}
    failures = {name: check.quick_verdict(other).tensor for name, other in without.items()}
    assert failures == {"D": "D", "G": "G", "O": None}
    # Each of the 4 clusters then writes its own 1 x 64 part, of 16 bits.
    traffic = [comet_sim.simulate(j).to_dict()["traffic_bytes"] for j in (job, without["O"])]
    assert [each["DRAM"]["write"] for each in traffic] == [128, 4 * 128]


@pytest.mark.parametrize(
    ("workload", "dataflow"),
    [
        ("gemm-softmax", "distributed"),
        ("gemm-layernorm", "distributed"),
        ("gemm-softmax", "gather"),
    ],
)
def test_removing_any_collective_fails_at_its_tensor(workload, dataflow, scope):
    job = built(workload, dataflow=dataflow, M=2, N=2003, K=32)
    assert comet_sim.verify(job).max_error < 1e-12
    assert collectives(job)
    for node in collectives(job):
        verdict = comet_sim.verify(with_node(job, node, None))
        assert (verdict.passed, verdict.tensor) == (False, node.tensor)
        assert ("gather" if dataflow == "gather" else "Add an allreduce") in verdict.cause


@pytest.mark.parametrize(("right", "wrong"), [("add", "max"), ("max", "add")])
def test_the_wrong_reduction_is_named(right, wrong, scope):
    """The sum of the maxima leaves the outputs right: it is a shift that a whole row shares."""
    job = built(dataflow="distributed", M=2, N=2048)
    node = next(node for node in collectives(job) if node.reduction_op == right)
    verdict = comet_sim.verify(with_node(job, node, replace(node, reduction_op=wrong)))
    assert verdict.tensor == node.tensor
    assert f"`reduction_op` should be {right}" in verdict.cause


def test_carried_state_is_checked_against_a_single_step(scope):
    sizes = {"heads": 1, "tokens": 5, "context": 9001, "head_size": 8}
    job = built("attention", dataflow="flash", causal=True, **sizes)
    assert comet_sim.verify(job)
    (workload,) = job.workloads
    operations = {
        name: replace(op, computes=op.computes.replace("*", "+")) if op.carry else op
        for name, op in workload.problem.operations.items()
    }
    broken = replace(workload, problem=replace(workload.problem, operations=operations))
    verdict = comet_sim.verify(replace(job, work=(broken,)))
    assert "is carried over" in verdict.cause


def test_a_failure_names_its_workload_among_several():
    job = built(dataflow="distributed", M=2, N=2048)
    broken = with_node(job, collectives(job)[-1], None).workloads[0]
    first = replace(job.workloads[0], name="first")
    assert comet_sim.verify(replace(job, work=(first, replace(first, name="b"))))
    both = (first, replace(broken, name="second", after=("first",)))
    assert comet_sim.verify(replace(job, work=both)).workload == "second"


def test_a_large_problem_says_what_was_checked_instead(monkeypatch):
    job = built("gemm", M=8192, N=8192, K=8192)
    verdict = comet_sim.verify(job)
    assert (verdict.passed, verdict.scope) == (True, "sample")
    assert "Too large" in str(verdict)
    monkeypatch.setattr(check, "SAMPLE_LIMIT", NOTHING)
    verdict = comet_sim.verify(job)
    assert (verdict.scope, verdict.max_error) == ("structure", None)
    assert "PASSED" not in str(verdict)


def one_formula(computes):
    only = operation("OP", computes, "Y", X="MN", Y="MN")
    return comet_sim.load(problem({"M": 4, "N": 32}, "X", "Y", only), arch="edge")


@pytest.mark.parametrize("computes", ["log(X)", "exp(exp(9 * X))"])
def test_inputs_are_drawn_to_keep_results_finite(computes):
    verdict = comet_sim.verify(one_formula(computes))
    assert (verdict.passed, verdict.warnings) == (True, ())


def test_results_that_are_never_finite_do_not_pass():
    with pytest.raises(comet_sim.InputError, match="undefined on all the data"):
        comet_sim.verify(one_formula("sqrt(-1 - X * X)"))


def test_exit_status(capsys, tmp_path):
    words = ["--arch", "edge", "--workload", "gemm-softmax", "--set", "M=2", "--set", "N=2048"]
    status, text, _ = run_cli(capsys, "build", *words, "--set", "dataflow=distributed")
    (path := tmp_path / "mapping.yaml").write_text(text)
    status, found, _ = run_cli(capsys, "verify", "--arch", "edge", path, "--json")
    assert (status, found["passed"], found["scope"]) == (0, True, "whole")
    path.write_text(text.replace("reduction_op: add", "reduction_op: max"))
    status, text, _ = run_cli(capsys, "verify", "--arch", "edge", path)
    assert (status, text.startswith("FAILED: the first wrong tensor is G")) == (1, True)
    status, _, error = run_cli(capsys, "verify", "--arch", "edge")
    assert (status, "no mapping to verify" in error) == (2, True)
