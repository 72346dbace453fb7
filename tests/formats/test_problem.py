import math

import pytest

from comet_sim.spec.problem import Carry, Causal
from tests.formats.samples import GEMM, GONE, changed, loaded, refusal

EXP = "problem.operations.1"


def problem(changes=()):
    return loaded(changes).workloads[0].problem


def test_the_sample_is_read():
    found = problem()
    assert (found.sizes, found.inputs, found.outputs) == (
        {"M": 64, "N": 64, "K": 128},
        ("A", "B"),
        ("E",),
    )
    gemm = found.operations["GEMM"]
    assert (gemm.inputs, gemm.output, gemm.reduced_dims) == (("A", "B"), "C", ("K",))


@pytest.mark.parametrize("ins", ["A,B", "A B", " a , b ", ["A", "B"]])
def test_lists_of_names_may_be_written_in_several_ways(ins):
    assert problem({f"{GEMM}.ins": ins}).operations["GEMM"].inputs == ("A", "B")


def test_a_projection_may_be_flat():
    found = problem({f"{GEMM}.tensors.0.projection": ["M", "K"]})
    assert found.operations["GEMM"].tensors["A"].dims == ("M", "K")


@pytest.mark.parametrize("initial", ["-.inf", "-inf", -math.inf])
def test_optional_keys_of_an_operation(initial):
    found = problem(
        {
            f"{EXP}.computes": "exp(C)",
            f"{EXP}.carry": {"over": "K", "initial": initial},
            f"{EXP}.causal": {"query": "M", "key": "N"},
        }
    ).operations["EXP"]
    assert found.computes == "exp(C)"
    assert (found.carry, found.causal) == (Carry("K", -math.inf), Causal("M", "N"))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"const.K": GONE}, "the constant 'K' is not defined"),
        ({"const.K": 0}, "K must be at least 1"),
        ({"const.K": "M"}, "K must be a whole number"),
        ({"problem.instance.K": GONE}, "the dimension K has no size"),
        ({"problem.instance.Q": 4}, "unknown dimension 'Q'"),
        ({"problem.io.outs": "Z"}, "unknown output tensor 'Z'"),
        ({"problem.operations": []}, "no operation"),
        ({f"{GEMM}.ins": "A, X"}, "unknown tensor of GEMM 'X'"),
        ({f"{GEMM}.out": "B, C"}, "2 outputs"),
        ({f"{GEMM}.dimensions": ["M", "N"]}, "have K, which its dimensions lack"),
        ({f"{GEMM}.tensors.0.projection": ["M * K"]}, "multiplies two dimensions"),
        ({f"{GEMM}.tensors.0.projection": ["M", "M"]}, "M in two ranks"),
        ({f"{GEMM}.tensors.1.name": "A"}, "lists the tensor A twice"),
        ({f"{EXP}.name": "GEMM"}, "two operations are called GEMM"),
        ({f"{EXP}.out": "C", f"{EXP}.ins": "E"}, "GEMM and EXP both write C"),
        ({f"{EXP}.tensors.0.projection": ["M"]}, "C is M in EXP, but M x N in GEMM"),
        ({f"{EXP}.computes": "exp(A)"}, "uses A, which is no input"),
        ({f"{EXP}.causal": {"query": "M", "key": "K"}}, "unknown dimension of the operation"),
    ],
)
def test_a_bad_problem_is_refused(changes, cause):
    assert cause in str(refusal(changed(changes)))


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        ({f"{GEMM}.tensors.2.read-write": GONE}, "`read-write` of C contradicts"),
        ({f"{GEMM}.ins": "A"}, "B is not in the `ins` of GEMM"),
        ({"problem.io.ins": "A"}, "no operation makes B"),
    ],
)
def test_an_inconsistency_that_has_a_reading_gets_a_warning(changes, text):
    job = loaded(changes)
    assert job.workloads[0].problem.operations["GEMM"].inputs == ("A", "B")
    assert [text in warning for warning in job.warnings] == [True]
