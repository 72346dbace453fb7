"""Fused against unfused, as in the COMET paper (arXiv 2509.00599), by estimate and by simulation.

    python -m benchmarks.paper_study

Every mapping is the builder's. Each model is given its own best fused dataflow. There are two
baselines: a kernel for each step, and a library's kernels, in which a softmax or a norm is one.
"""

import statistics
from collections import defaultdict
from contextlib import suppress
from itertools import product
from math import inf

import comet_sim

# (M, N, K), from the run scripts of COMET's repository.
SIZES = {
    "edge": [
        *[(256, 256, 128), (1024, 1024, 256), (1, 1024, 128)],
        *[(1, 512, 256), (1, 2048, 256), (512, 256, 128)],
    ],
    "cloud": [
        *[(256, 256, 512), (2048, 2048, 256), (1, 4096, 512)],
        *[(1, 8192, 128), (1, 16384, 128), (1024, 1024, 512)],
    ],
}
# The paper's speedups. Its abstract says "up to", and a summary by others calls them means.
PAPER = {"gemm-softmax": 1.42, "gemm-layernorm": 3.46, "attention": 1.82}
FUSED = ("rows", "gather", "distributed", "flash")
BASELINES = ("steps", "kernels")
MODELS = {
    "estimate": lambda job: comet_sim.estimate(job).root_cycles,
    "simulation": lambda job: comet_sim.simulate(job).cycles,
}


def constants_for(workload, m, n, k):
    if workload == "attention":
        return {"heads": 1, "tokens": m, "context": n, "head_size": k}
    return {"M": m, "N": n, "K": k}


def library_kernels(workload, m, n, k):
    """The workloads that do the same in turn, with every tensor between them 16 bits wide."""
    row_operation = "layernorm" if workload == "gemm-layernorm" else "softmax"
    found = [
        ("gemm", {"M": m, "N": n, "K": k}),
        (row_operation, {"M": m, "N": n, "input_bits": 16}),
    ]
    if workload == "attention":
        found.append(("gemm", {"M": m, "N": k, "K": n, "input_bits": 16, "weight_dtype": "int8"}))
    return found


def least_cycles(arch, workload, constants, dataflows):
    """By model. Not every dataflow fits, and COMET's model cannot price every mapping."""
    found = dict.fromkeys(MODELS, inf)
    for dataflow in dataflows:
        with suppress(comet_sim.InputError):
            chosen = constants | {"dataflow": dataflow}
            job = comet_sim.load(arch=arch, workload=workload, constants=chosen)
            for model, cycles in MODELS.items():
                with suppress(comet_sim.InputError):
                    found[model] = min(found[model], cycles(job))
    return found


def speedups(arch, workload, size):
    """By model and baseline, where the model can price both sides."""
    constants = constants_for(workload, *size)
    fused = least_cycles(arch, workload, constants, FUSED)
    steps = least_cycles(arch, workload, constants, ["unfused"])
    kernels = [
        least_cycles(arch, name, sizes, ["auto"] if name == "gemm" else ["rows", "distributed"])
        for name, sizes in library_kernels(workload, *size)
    ]
    found = {}
    for model in MODELS:
        totals = steps[model], sum(kernel[model] for kernel in kernels)
        for baseline, cycles in zip(BASELINES, totals, strict=True):
            if max(cycles, fused[model]) < inf:
                found[model, baseline] = cycles / fused[model]
    return found


def main():
    columns = list(product(MODELS, BASELINES))

    def show(label, figures):
        cells = (f"{figures[key]:.2f}" if key in figures else "-" for key in columns)
        print(f"{label:28}" + "".join(f"{cell:>22}" for cell in cells), flush=True)

    for workload, published in PAPER.items():
        heads = "".join(f"{', '.join(key):>22}" for key in columns)
        print(f"\n{f'{workload}, paper {published}':28}{heads}")
        found = defaultdict(list)
        for arch, sizes in SIZES.items():
            for size in sizes:
                row = speedups(arch, workload, size)
                show(f"{arch:6}{size}", row)
                for key, speedup in row.items():
                    found[key].append(speedup)
        for label, summary in (("largest", max), ("geometric mean", statistics.geometric_mean)):
            show(label, {key: summary(each) for key, each in found.items()})


if __name__ == "__main__":
    main()
