"""The first chip answers for the others only where working out each gives the same."""

import pytest

from comet_sim.plan.build import plan
from comet_sim.plan.tiling import Tiling
from tests.mapper.builder.cases import job_of

DATA = {"parallel": "data"}


@pytest.mark.parametrize(
    ("workload", "constants", "alike"),
    [
        # 4 chips share 388 = 4 x 97 rows or terms evenly, but a chip's cores cannot share 97.
        ("gemm", {"M": 388, "N": 268, "K": 31, "parallel": "data"}, True),
        ("gemm", {"M": 67, "N": 31, "K": 388, "parallel": "tensor"}, True),
        ("gemm-softmax", {"M": 388, "N": 1021, "K": 31, "dataflow": "distributed"} | DATA, True),
        ("gemm", {"M": 389, "N": 67, "K": 31, "parallel": "data"}, False),
        ("attention", {"tokens": 132, "causal": True, "parallel": "sequence"}, False),
    ],
)
def test_every_instance_has_the_tasks_that_it_has_by_itself(workload, constants, alike):
    job = job_of(workload, chips=4, **constants)
    (work,) = job.workloads
    statements = plan(job.hardware, work).statements
    short, full = (Tiling(job.hardware, work.problem, statements, d) for d in ("merged", "exact"))
    assert not short.even
    assert bool(short.alike_chips) == alike
    for stmt in statements:
        for group in stmt.groups:
            for runs in full.nests(stmt.loops, group[0].position):
                assert short.members(stmt, runs, group) == full.members(stmt, runs, group)
        for position, _ in () if stmt.groups else stmt.layout.instances(stmt.level_depth, ()):
            assert short.nests(stmt.loops, position) == full.nests(stmt.loops, position)
            assert short.tasks(stmt, position) == full.tasks(stmt, position)
