"""COMET's recorded inputs. `benchmarks/speed.py` simulates every one of them."""

import re
from math import prod

import numpy as np
import pytest

import comet_sim
from benchmarks.common import is_regular
from comet_sim.plan.build import plan
from tests.reference import HAS_COMETS_EXAMPLES, comet_cases
from tests.sim.checks import check_run, simulated


def load(case):
    return comet_sim.load(*case["files"], {"const": case["const"]})


def leaves(job):
    statements = plan(job.hardware, job.workloads[0]).statements
    return sum(
        s.runs() * len(s.layout.instances(s.level_depth, ()))
        for s in statements
        if s.kind == "compute"
    )


def test_every_regular_case_is_planned_and_each_mapping_runs_soundly():
    chosen = {}
    for case in filter(is_regular, comet_cases().values()):
        job = load(case)
        # The case of each mapping that comes nearest to a thousand leaves.
        distance = abs(np.log(leaves(job) / 1000))
        if distance < chosen.get(case["mapping"], (np.inf,))[0]:
            chosen[case["mapping"]] = (distance, job)
    assert len(chosen) == (36 if HAS_COMETS_EXAMPLES else 34)
    for _, job in chosen.values():
        _, machine, trace = simulated(job)
        check_run(machine, trace)
        problem = job.workloads[0].problem
        gemms = [
            op for op in problem.operations.values() if op.reduced_dims and len(op.inputs) == 2
        ]
        products = sum(prod(problem.sizes[dim] for dim in op.dims) for op in gemms)
        assert trace.totals.executions @ [task.macs for task in trace.tasks] == products


def test_invalid_cases_are_refused_with_their_place():
    accepted = []
    for name, case in comet_cases().items():
        if case["family"] == "invalid":
            try:
                simulated(load(case))
                accepted.append(name)
            except comet_sim.InputError as error:
                assert re.match(r".+\.yaml:\d+: |<dict 4>: ", str(error)), name  # noqa: PT017
    # These differ from valid cases only in a K that none of the operation's tensors has.
    assert accepted == (["invalid-009", "invalid-010"] if HAS_COMETS_EXAMPLES else [])


@pytest.mark.parametrize(
    ("name", "cause"),
    [("q-mesh-oversubscribed", "spread over 16"), ("q-unchecked-intermediate", "cover 16 of M")],
)
def test_what_comet_overlooks_is_refused(name, cause):
    with pytest.raises(comet_sim.InputError, match=cause):
        simulated(load(comet_cases()[name]))


def test_reads_take_the_time_that_dram_needs():
    # The inputs of this case need 335,872 cycles of DRAM; COMET's root costs 104,370.
    assert 335_872 < comet_sim.simulate(load(comet_cases()["q-read-stall-lost"])).cycles < 345_000


def test_a_missing_spatial_tile_has_factors_of_one():
    cases = comet_cases()
    missing, written = (load(cases[f"q-temporal-without-spatial{end}"]) for end in ("", "-ref"))
    assert comet_sim.simulate(missing).cycles == comet_sim.simulate(written).cycles


def test_a_sequential_binding_keeps_the_units_of_a_core_from_overlapping():
    def overlaps(name):
        _, machine, trace = simulated(load(comet_cases()[name]), exact=True)
        own = [t.unit >= 0 and not any(machine.units[t.unit].position) for t in trace.tasks]
        rows = np.flatnonzero(np.array(own)[trace.rows.task])
        rows = rows[np.argsort(trace.rows.start[rows])]
        return (trace.rows.start[rows][1:] < trace.rows.end[rows][:-1]).any()

    assert not overlaps("q-binding-sequential")
    assert overlaps("q-binding-pipeline")
