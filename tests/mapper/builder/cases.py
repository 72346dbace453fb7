"""Small jobs for the tests of the builder."""

from pathlib import Path

import comet_sim
from comet_sim.spec.mapping import Collective, walk
from tests import small_jobs

CASES = Path(__file__).parents[2] / "cases"
GPU_LIKE = str(CASES / "gpu-like.yaml")
# Edge with buffers so small that even a tiny problem needs loops at every level.
CRAMPED = {"GB.width": 16, "IB.width": 32, "WB.width": 32, "OB.width": 64}

_ROWS = ("unfused", "partly-fused", "rows", "gather", "distributed", "split-k")
DATAFLOWS = {
    "gemm": ("unfused", "split-k"),
    "gemm-gemm": ("unfused", "rows", "distributed", "split-k"),
    "gemm-softmax": _ROWS,
    "gemm-layernorm": _ROWS,
    "gemm-rmsnorm": _ROWS,
    "swiglu": ("unfused", "partly-fused", "rows", "distributed", "split-k"),
    "attention": (*_ROWS, "flash"),
    "transformer-layer": (*_ROWS, "flash"),
}


def job_of(workload, arch="edge", chips=None, tuned=None, **constants):
    return comet_sim.load(
        arch=arch, workload=workload, chips=chips, tuned=tuned, constants=constants
    )


def report_of(*args, **constants):
    return comet_sim.simulate(job_of(*args, **constants)).to_dict()


def collectives(job):
    nodes = walk(job.workloads[0].mapping)
    return [(node.type, node.tensor) for node in nodes if isinstance(node, Collective)]


def operation(name, computes, **tensors):
    """`tensors` gives the dimensions of the inputs and, last, of the output, as letters."""
    return small_jobs.operation(name, computes, [*tensors][-1], **tensors)
