"""How good the builder's mappings are, and how long it takes to choose them.

python -m benchmarks.builder [peak|dataflows|monotonic|time] [--cases N] [--seed S]

`benchmarks.search_quality` compares them with a search's.
"""

import argparse
import random
import statistics
import time
from contextlib import suppress
from pathlib import Path

import comet_sim
from comet_sim.formats.builder_settings import DATAFLOWS
from comet_sim.run.cost import simulated_cost

CASES = Path(__file__).parents[1] / "tests" / "cases"
GPU_LIKE, TPU_LIKE = str(CASES / "gpu-like.yaml"), str(CASES / "tpu-like.yaml")
GPU_LIKE_MACS_A_CORE = 2048
CHIPS = ("edge", "cloud", "hbm", "wormhole", "blackhole", "h100", GPU_LIKE, TPU_LIKE)
WORKLOADS = (
    "gemm",
    "gemm-gemm",
    "gemm-softmax",
    "gemm-layernorm",
    "swiglu",
    "attention",
    "rmsnorm",
)
# For a chip, settings that give it more of one thing, from less to more.
LADDERS = [
    (GPU_LIKE, "SMEM.meshX", (64, 67, 96, 101, 132)),
    (GPU_LIKE, "SMEM.depth", (1024, 1200, 1824, 2500, 4096)),
    ("edge", "DRAM.bw", (25, 40, 100, 150, 400)),
    ("edge", "GB.depth", (128, 200, 512, 700, 1024)),
    ("h100", "SMEM.meshX", (100, 107, 120, 128, 132)),
    ("wormhole", "L1.depth", (400, 512, 900, 1463, 2048)),
    ("wormhole", "chips", (1, 2, 3, 4, 5)),
]


def random_case(draw):
    """A workload and its constants. Half of all sizes are powers of two."""

    def size(least, most):
        power = draw.uniform(least, most)
        return round(2 ** (round(power) if draw.random() < 0.5 else power))

    workload = draw.choice(WORKLOADS)
    if workload == "rmsnorm":
        return workload, {"M": size(0, 12), "N": size(8, 13)}
    if workload != "attention":
        return workload, {"M": size(0, 12), "N": size(8, 13), "K": size(6, 12)}
    groups, context = size(0, 3), size(8, 12)
    shape = {"kv_heads": groups, "heads": groups * draw.choice((1, 4)), "context": context}
    shape |= {"tokens": draw.choice((1, context)), "head_size": draw.choice((64, 128))}
    return workload, shape | {"causal": draw.random() < 0.5}


def cycles(arch, workload, constants):
    others = {name: value for name, value in constants.items() if name != "chips"}
    job = comet_sim.load(
        arch=arch, workload=workload, chips=constants.get("chips"), constants=others
    )
    return simulated_cost(job).cycles


def report(ratios):
    print(f"{len(ratios)} cases: median {statistics.median(ratios):.3f}, worst {max(ratios):.3f}")


def peak(args, draw):
    print("Large GEMMs on gpu-like with 50 to 150 cores, over the time that the peak allows")
    ratios = []
    for _ in range(args.cases):
        cores, (m, n, k) = draw.randint(50, 150), (draw.randint(2048, 16384) for _ in "MNK")
        constants = {"M": m, "N": n, "K": k, "input_bits": 16, "SMEM.meshX": cores}
        ratios.append(
            cycles(GPU_LIKE, "gemm", constants) * cores * GPU_LIKE_MACS_A_CORE / (m * n * k)
        )
        print(f"{ratios[-1]:6.3f} {constants}", flush=True)
    report(ratios)


def dataflows(args, draw):
    print("dataflow=auto, over the best named dataflow")
    ratios = []
    for _ in range(args.cases):
        arch, (workload, constants), named = draw.choice(CHIPS), random_case(draw), {}
        for name in ("auto", *DATAFLOWS):
            with suppress(comet_sim.InputError):
                named[name] = cycles(arch, workload, constants | {"dataflow": name})
        best = min(named, key=named.get)
        ratios.append(named["auto"] / named[best])
        print(f"{ratios[-1]:6.3f} {Path(arch).stem} {workload} {constants} {best}", flush=True)
    report(ratios)


def monotonic(args, draw):
    print("With more of one thing, over the best time with less of it")
    ratios = []
    for number in range(args.cases):
        (arch, name, values), (workload, constants) = (
            LADDERS[number % len(LADDERS)],
            random_case(draw),
        )
        times = [cycles(arch, workload, constants | {name: value}) for value in values]
        ratios.append(max(times[at] / min(times[:at]) for at in range(1, len(times))))
        print(
            f"{ratios[-1]:6.3f} {Path(arch).stem} {workload} {constants} {name} {times}", flush=True
        )
    report(ratios)


def timed(args, draw):
    print("CPU seconds to choose a mapping")
    seconds = []
    for _ in range(args.cases):
        arch, (workload, constants) = draw.choice(CHIPS), random_case(draw)
        started = time.process_time()
        comet_sim.load(arch=arch, workload=workload, constants=constants)
        seconds.append(time.process_time() - started)
    report(seconds)


def main():
    parts = {"peak": peak, "dataflows": dataflows, "monotonic": monotonic, "time": timed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--cases", type=int, default=14, help="how many shapes to draw")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for part in [parts[args.part]] if args.part else parts.values():
        part(args, random.Random(args.seed))


if __name__ == "__main__":
    main()
