"""How good the search is, and how close the builder comes to it.

python -m benchmarks.search_quality [dram|builder|large] [--seconds S] [--shapes N]
"""

import argparse
import random
import statistics
import time

import comet_sim

# (M, K, N), from the benchmarks of intel/sycl-tla: large products, then linear layers.
SHAPES = [
    *[(4096, 4096, 4096), (8192, 8192, 8192), (3072, 4096, 3072), (1, 5120, 13824)],
    *[(4, 4096, 12288), (1024, 28672, 8192), (512, 8192, 8192), (512, 8192, 32768)],
    *[(512, 32768, 8192), (16384, 8192, 1024), (16384, 1024, 8192), (16384, 8192, 4096)],
    *[(16384, 4096, 8192), (4096, 16384, 8192), (8192, 16384, 4096), (1024, 16384, 8192)],
    *[(8192, 16384, 1024), (1, 256, 320), (1, 320, 1280), (1, 1024, 768), (1, 1280, 1280)],
    *[(1, 7168, 1536), (1, 1536, 24576), (1, 7168, 576), (1, 512, 32768), (1, 18432, 7168)],
    *[(64, 5120, 1280), (64, 1280, 10240), (256, 1280, 1280), (77, 768, 768), (77, 768, 3072)],
    *[(77, 3072, 768), (257, 4096, 1024), (257, 1024, 4096), (1024, 640, 5120)],
    *[(1024, 2560, 640), (4096, 512, 512), (4096, 320, 2560), (4096, 1280, 320)],
]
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
    print("GEMM: the builder against the search")
    print(
        f"{'M, K, N':>22} {'arch':>6} {'built':>12} {'searched':>12} {'ratio':>6}"
        f" {'/ bound':>8} {'seconds':>8}"
    )
    ratios, longest = [], 0
    for number, shape in enumerate(random.Random(0).sample(SHAPES, args.shapes)):
        arch = ("edge", "cloud")[number % 2]
        built, found, took = searched(arch, "gemm", shape, args.seconds)
        cycles, longest = found.best.cycles, max(longest, took)
        ratios.append(built / cycles)
        print(
            f"{shape!s:>22} {arch:>6} {built:12,} {cycles:12,} {ratios[-1]:6.3f}"
            f" {found.to_dict()['over_bound']:8.2f} {took:8.1f}"
        )
    median = statistics.median(ratios)
    print(f"median {median:.3f}, worst {max(ratios):.3f}; longest search {longest:.0f} s")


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
    parser.add_argument("--shapes", type=int, default=12, help="how many GEMM shapes to draw")
    args = parser.parse_args()
    for part in [parts[args.part]] if args.part else parts.values():
        part(args)


if __name__ == "__main__":
    main()
