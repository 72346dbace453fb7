"""Fused against unfused, as in the COMET paper (arXiv 2509.00599), by estimate and by simulation.

    python -m benchmarks.paper_study

Every mapping is the builder's. Each model is given its own best fused dataflow.
"""

import statistics
from contextlib import suppress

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
# The largest speedup that the paper reports.
PAPER = {"gemm-softmax": 1.42, "gemm-layernorm": 3.46, "attention": 1.82}
FUSED = ("rows", "gather", "distributed", "flash")
MODELS = {
    "estimate": lambda job: comet_sim.estimate(job).root_cycles,
    "simulation": lambda job: comet_sim.simulate(job).cycles,
}


def constants_for(workload, m, n, k):
    if workload == "attention":
        return {"heads": 1, "tokens": m, "context": n, "head_size": k}
    return {"M": m, "N": n, "K": k}


def cycles_by_model(arch, workload, constants):
    """By model and dataflow. Not every dataflow fits, and COMET's model cannot price flash."""
    found = {model: {} for model in MODELS}
    for dataflow in ("unfused", *FUSED):
        with suppress(comet_sim.InputError):
            chosen = constants | {"dataflow": dataflow}
            job = comet_sim.load(arch=arch, workload=workload, constants=chosen)
            for model, cycles in MODELS.items():
                with suppress(comet_sim.InputError):
                    found[model][dataflow] = cycles(job)
    return found


def study(workload):
    """Prints a row for each size, and returns each model's speedups."""
    columns = "".join(
        f" | {model + ': unfused':>20} {'fused':>11} {'':11} gain" for model in MODELS
    )
    print(f"\n{workload:26}{columns}")
    speedups = {model: [] for model in MODELS}
    for arch, sizes in SIZES.items():
        for size in sizes:
            row = f"{arch:6}{size!s:20}"
            found = cycles_by_model(arch, workload, constants_for(workload, *size))
            for model, cycles in found.items():
                unfused = cycles.pop("unfused", None)
                if not unfused or not cycles:
                    row += f" | {'cannot be priced':>49}"
                    continue
                best = min(cycles, key=cycles.get)
                speedups[model].append(unfused / cycles[best])
                row += f" | {unfused:20,} {cycles[best]:11,} {best:11} {speedups[model][-1]:4.2f}"
            print(row, flush=True)
    return speedups


def main():
    found = {workload: study(workload) for workload in PAPER}
    print("\nSpeedup of fused over unfused: the largest (geometric mean, least, sizes)")
    for workload, speedups in found.items():
        ours = (
            f"{model} {max(each):.2f} ({statistics.geometric_mean(each):.2f}, {min(each):.2f},"
            f" {len(each)})"
            for model, each in speedups.items()
            if each
        )
        print(f"{workload:16} paper {PAPER[workload]:.2f}   {'   '.join(ours)}")


if __name__ == "__main__":
    main()
