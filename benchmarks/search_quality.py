"""How good the search is, and how close the builder comes to it.

python -m benchmarks.search_quality [dram|builder|large] [--seconds S] [--shapes N]
"""

import argparse
import random
import time
from pathlib import Path

import comet_sim
from benchmarks.builder import CHIPS, random_case, report

DRAM_BOUND = [(1, 128, 1024), (1, 256, 2048), (64, 128, 4096), (256, 128, 1024), (512, 128, 256)]
EDGE_DRAM_BYTES_PER_CYCLE = 25
LARGE = {"attention": {"heads": 32, "head_size": 128, "tokens": 8192}, "transformer-layer": {}}


def searched(arch, workload, shape, seconds):
    """The built mapping's cycles, the search's result, and the seconds that the search took."""
    constants = dict(zip("MKN", shape, strict=True))
    job = comet_sim.load(arch=arch, workload=workload, constants=constants)
    started = time.monotonic()
    found = comet_sim.search(job, seconds=seconds)
    took = time.monotonic() - started
    return comet_sim.simulate(job).cycles, found, took


def dram(args):
    print("GEMM-softmax on edge, against reading the weights and then writing the output")
    print(f"{'M, K, N':>22} {'floor':>12} {'searched':>12} {'ratio':>6} {'seconds':>8}")
    for m, k, n in DRAM_BOUND:
        _, found, took = searched("edge", "gemm-softmax", (m, k, n), args.seconds)
        # Weights have 8 bits and results 16.
        floor, cycles = (k * n + 2 * m * n) / EDGE_DRAM_BYTES_PER_CYCLE, found.best.cycles
        print(f"{(m, k, n)!s:>22} {floor:12,.0f} {cycles:12,} {cycles / floor:6.3f} {took:8.1f}")


def builder(args):
    print("Random workloads on every chip: the builder over the search")
    ratios, draw = [], random.Random(args.seed)
    for _ in range(args.shapes):
        arch, (workload, constants) = draw.choice(CHIPS), random_case(draw)
        job = comet_sim.load(arch=arch, workload=workload, constants=constants)
        found = comet_sim.search(job, seconds=args.seconds, workers=1)
        ratios.append(comet_sim.simulate(job).cycles / found.best.cycles)
        tried = found.to_dict()["simulated"]
        print(f"{ratios[-1]:6.3f} {Path(arch).stem} {workload} {constants}, of {tried}", flush=True)
    report(ratios)


def large(args):
    print("Large problems on cloud, from loading to the verified result")
    for workload, constants in LARGE.items():
        started = time.monotonic()
        job = comet_sim.load(arch="cloud", workload=workload, constants=constants)
        found = comet_sim.search(job, seconds=args.seconds).to_dict()
        print(
            f"{workload:>22} {time.monotonic() - started:5.1f} s, {found['simulated']} simulated,"
            f" {found['over_bound']:.2f}x the bound"
        )


def main():
    parts = {"dram": dram, "builder": builder, "large": large}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--seconds", type=float, default=40, help="the budget of each search")
    parser.add_argument("--shapes", type=int, default=12, help="how many shapes to draw")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for part in [parts[args.part]] if args.part else parts.values():
        part(args)


if __name__ == "__main__":
    main()
