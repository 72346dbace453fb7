"""Against COMET's recorded runs."""

import pytest

import comet_sim
from comet_sim import InputError
from tests.analytic.mappings import load_case
from tests.reference import HAS_COMETS_EXAMPLES, comet_cases


@pytest.fixture(scope="module")
def cases():
    return comet_cases()


def test_every_comparable_case_is_reproduced(cases):
    comparable = [c for c in cases.values() if c["status"] == "ok" and not c["quirk"]]
    assert len(comparable) == (678 if HAS_COMETS_EXAMPLES else 566)
    for case in (case for case in comparable if case["id"] != "q-computewidth-case"):
        found, name = comet_sim.estimate(load_case(case)), case["id"]
        assert (found.cycles, found.root_cycles) == (case["cycles"], case["root_cycles"]), name
        assert {str(node.number): node.cycles for node in found.nodes} == case["node_cycles"], name
        repeats = {str(node.number): node.repeats for node in found.nodes}
        assert repeats.items() >= case["node_repeats"].items(), name
        assert found.energy_pj == pytest.approx(case["energy_pj"], rel=1e-5), name
        assert found.energy_by_level == pytest.approx(case["energy_by_level"], 1e-5, 0.01), name
        assert found.ideal_cycles == case["ideal_cycles"], name
        assert found.utilization == pytest.approx(case["utilization"], abs=0.00501), name
        assert not found.extensions, name


def test_what_comet_rejects_is_rejected(cases):
    rejected = [case for case in cases.values() if case["status"].startswith("rejected")]
    assert len(rejected) == (46 if HAS_COMETS_EXAMPLES else 41)
    for case in rejected:
        with pytest.raises(InputError):
            comet_sim.estimate(load_case(case))


def test_a_key_that_comet_would_ignore_is_read_with_a_warning(cases):
    found = comet_sim.estimate(load_case(cases["q-computewidth-case"]))
    assert found.cycles < cases["q-computewidth-case"]["cycles"]
    assert any("COMET would ignore" in warning for warning in found.warnings)


@pytest.mark.parametrize("name", ["q-overflow-time", "q-overflow-double"])
def test_times_do_not_wrap(cases, name):
    root_cycles = comet_sim.estimate(load_case(cases[name])).root_cycles
    assert root_cycles > 2**32
    assert root_cycles % 2**32 == cases[name]["root_cycles"]


@pytest.mark.parametrize("name", ["q-mesh-8-of-16", "q-mesh-8x8", "q-mesh-4x2"])
def test_meshes_that_crash_comet_are_marked(cases, name):
    assert "mesh region" in comet_sim.estimate(load_case(cases[name])).extensions[0]


@pytest.mark.parametrize("name", ["q-mesh-oversubscribed", "q-unchecked-intermediate"])
def test_a_mapping_that_only_comet_accepts_has_an_estimate_and_no_bound(cases, name):
    found = comet_sim.estimate(load_case(cases[name])).to_dict()
    assert (found["root_cycles"], found["lower_bound_cycles"]) == (cases[name]["root_cycles"], None)
    assert "no lower bound" in found["warnings"][-1]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("q-read-stall-lost", ["impossible", "335,872", "read stalls at DRAM"]),
        ("q-steps-ignored", ["COMET charges 95 cycles", "6,080"]),
        ("q-temporal-without-spatial", ["counts 1 runs of GEMM", "there are 16"]),
        ("q-partial-sums-outer", ["Partial sums of C", "458,752 bytes"]),
        ("q-spatial-parallel", ["leaves out GEMM"]),
        ("q-upstream-softmax", ["allreduce of F", "16 x 7,700 = 123,200"]),
    ],
)
def test_findings_name_the_quirk(cases, name, words):
    findings = " ".join(comet_sim.compare(load_case(cases[name])).findings)
    assert [word for word in words if word not in findings] == []
