"""How long the builder takes, and how long its mapping of a large attention takes to simulate.

python -m benchmarks.builder [shapes|attention] [--arch A] [--causal]

Times are CPU seconds. `benchmarks.search_quality` says how good the mappings are.
"""

import argparse
import resource
import statistics
import time

import comet_sim

# From the benchmarks of intel/sycl-tla. Large products, as (M, K, N):
PRODUCTS = [
    *[(4096, 4096, 4096), (8192, 8192, 8192), (3072, 4096, 3072), (1, 5120, 13824)],
    *[(4, 4096, 12288), (1024, 28672, 8192), (512, 8192, 8192), (512, 8192, 32768)],
    *[(512, 32768, 8192), (16384, 8192, 1024), (16384, 1024, 8192), (16384, 8192, 4096)],
    *[(16384, 4096, 8192), (4096, 16384, 8192), (8192, 16384, 4096), (1024, 16384, 8192)],
    (8192, 16384, 1024),
]
# As (batch, M, K, N).
BATCHED = [
    *[(4, 32768, 128, 4096), (4, 32768, 4096, 128), (32, 4096, 4096, 128)],
    *[(4096, 8, 128, 16384), (4096, 8, 16384, 128)],
]
# Linear layers, as (K, N) by M. A batch shares its weights, so it multiplies M.
LAYERS = {
    1: [
        *[(256, 320), (320, 1280), (1024, 768), (1280, 1280), (1280, 320), (1280, 640)],
        *[(7168, 1536), (1536, 24576), (7168, 576), (512, 32768), (16384, 7168)],
        *[(7168, 36864), (18432, 7168)],
    ],
    64: [(5120, 1280), (1280, 1280), (1280, 10240)],
    256: [(5120, 1280), (1280, 1280), (1280, 10240)],
    77: [(768, 768), (768, 3072), (768, 320), (768, 640), (768, 1280), (3072, 768)],
    257: [(4096, 1024), (1024, 1024), (1024, 4096)],
    1024: [(640, 640), (640, 5120), (2560, 640)],
    4096: [(512, 512), (320, 320), (320, 2560), (1280, 320)],
}
LAYER_BATCHES = (1, 16, 32, 64, 128)


def shapes(args):
    layers = [(b * m, *kn) for m, own in LAYERS.items() for kn in own for b in LAYER_BATCHES]
    seconds = {}
    for shape in dict.fromkeys([*((1, *mkn) for mkn in (*PRODUCTS, *layers)), *BATCHED]):
        constants = dict(zip(("batch", "M", "K", "N"), shape, strict=True))
        started = time.process_time()
        comet_sim.load(arch=args.arch, workload="gemm", constants=constants)
        seconds[shape] = time.process_time() - started
    slowest = max(seconds, key=seconds.get)
    print(
        f"{len(seconds)} GEMM shapes on {args.arch}: median "
        f"{statistics.median(seconds.values()):.2f} s, slowest {seconds[slowest]:.2f} s "
        f"for (batch, M, K, N) = {slowest}"
    )


def attention(args):
    constants = {"heads": 32, "head_size": 128, "tokens": 8192, "causal": args.causal}
    started = time.process_time()
    job = comet_sim.load(arch=args.arch, workload="attention", constants=constants)
    built = time.process_time()
    cycles = comet_sim.simulate(job).cycles
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(
        f"{constants} on {args.arch}: {cycles:,} cycles; built in {built - started:.1f} s,"
        f" simulated in {time.process_time() - built:.1f} s, {peak_mb:.0f} MB"
    )


def main():
    parts = {"attention": attention, "shapes": shapes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts)
    parser.add_argument("--arch", default="cloud")
    parser.add_argument("--causal", action="store_true", help="mask the attention")
    args = parser.parse_args()
    for part in [parts[args.part]] if args.part else parts.values():
        part(args)


if __name__ == "__main__":
    main()
