"""Our times, in units of 500,000 bare simpy timeouts.

Usage: python -m benchmarks.speed [PART...] [--every N] [--scalesim PYTHON]

All times are CPU times. The unit is measured again and again, since a machine's speed drifts.
"""

import argparse
import gc
import os
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from statistics import median

import simpy

import comet_sim
from benchmarks import scalesim
from benchmarks.common import comet_cases, is_regular, reference
from benchmarks.gemms import gemm

COMET_SIM = [sys.executable, "-m", "comet_sim"]
# `--exact` counts as practical up to this many tasks.
PRACTICAL_TASKS = 200_000
BOUNDS = ("compute", "DRAM")


def seconds(call):
    gc.collect()
    started = time.process_time()
    result = call()
    return time.process_time() - started, result


def best(call, times=3):
    return min(seconds(call)[0] for _ in range(times))


def unit_seconds():
    def ticking(env):
        for _ in range(500_000):
            yield env.timeout(1)

    def bare():
        env = simpy.Environment()
        env.process(ticking(env))
        env.run()

    return best(bare)


def process(words):
    """The CPU seconds and peak megabytes of a command."""
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        complaint = child.stderr.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(complaint)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def recorded(options):
    for case in list(filter(is_regular, comet_cases().values()))[:: options.every]:
        yield case["id"], comet_sim.load(*case["files"], {"const": case["const"]})


def tasks(result):
    return int(result.report.trace.totals.executions.sum())


def cases(options, unit):
    took = {}
    for number, (name, job) in enumerate(recorded(options), 1):
        unit = unit if number % 40 else unit_seconds()
        took[name] = seconds(lambda job=job: comet_sim.simulate(job).energy_pj)[0] / unit
    ordered = sorted(took, key=took.get, reverse=True)
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"  {len(took)} cases: median {median(took.values()):.2f} units, peak {peak_mb:.0f} MB")
    print(f"  over 5 units: {sum(units > 5 for units in took.values())}")
    print("  slowest:", ", ".join(f"{name} {took[name]:.1f}" for name in ordered[:10]))


def agreement(options, _):
    errors, unequal, copied = {}, [], 0
    for name, job in recorded(options):
        quick = comet_sim.simulate(job)
        if tasks(quick) <= PRACTICAL_TASKS:
            ours, exact = quick.to_dict(), comet_sim.simulate(job, exact=True).to_dict()
            errors[name] = abs(ours["cycles"] / exact["cycles"] - 1)
            unequal += [name] * any(ours[key] != exact[key] for key in ("macs", "traffic_bytes"))
            copied += bool(quick.report.trace.copied_clusters)
    worst = max(errors, key=errors.get)
    print(f"  {len(errors)} cases against --exact, {copied} with copied clusters")
    print(f"  cycles differ by {errors[worst]:.3%} at most ({worst})")
    print(f"  MACs or bytes differ in: {', '.join(unequal) or 'none'}")


def spread_gemm(rows, side=4, bound="compute"):
    """On the cloud machine with `side` x `side` clusters, and the same work for every core."""
    depth, dram_bw = {"compute": (32, 256), "DRAM": (4, 8)}[bound]
    figures = {"GB.meshX": side, "GB.meshY": side, "DRAM.bw": dram_bw}
    tiles = {"dram": {"M": rows}, "gb": {"K": 8}, "leaf": {"K": depth}}
    spread = {"clusters": {"N": side * side}, "cores": {"M": 4, "N": 4}}
    return gemm(arch="cloud", figures=figures, **tiles, **spread)


def iterations(_, unit):
    for bound in BOUNDS:
        for rows in (1000, 10_000):
            job = spread_gemm(rows, bound=bound)
            units = best(lambda job=job: comet_sim.simulate(job)) / unit
            tracemalloc.start()
            comet_sim.simulate(job)
            peak_mb = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
            print(f"  {bound}-bound, {rows:,} iterations: {units:.2f} units, {peak_mb:.0f} MB")


def cores(_, unit):
    for bound in BOUNDS:
        jobs = [spread_gemm(1000, side, bound) for side in (4, 8)]
        few, many = (best(lambda job=job: comet_sim.simulate(job)) / unit for job in jobs)
        print(f"  {bound}-bound: 256 cores {few:.2f} units, 1,024 {many:.2f}, x{many / few:.1f}")


def exact(_, unit):
    job = spread_gemm(80)
    took, result = min(
        (seconds(lambda: comet_sim.simulate(job, exact=True)) for _ in range(2)),
        key=lambda pair: pair[0],
    )
    print(f"  {tasks(result):,} tasks on 256 cores: {tasks(result) / took * unit:,.0f} a unit")


def array(options, unit):
    """A 512x1024x256 GEMM on one 32x32 array, as a whole process."""
    one = [f"{level}.mesh{axis}=1" for level in ("GB", "IB", "WB", "OB") for axis in "XY"]
    one += ["SystolicArray.num_sa_rows=1", "SystolicArray.num_sa_cols=1"]
    hardware = ["--arch", "edge", *(word for setting in one for word in ("--set", setting))]
    shape = ["--workload", "gemm", "--set", "M=512", "--set", "N=1024", "--set", "K=256"]
    with tempfile.TemporaryDirectory() as folder:
        mapping, theirs = Path(folder, "mapping.yaml"), None
        process([*COMET_SIM, "build", *hardware, *shape, "--out", mapping])
        if options.scalesim:
            theirs = process(scalesim.command(options.scalesim, Path(folder), 512, 1024, 256))[0]
            print(f"  SCALE-Sim: {theirs:.1f} s")
        for name, work in (("given its mapping", [mapping]), ("building one too", shape)):
            ours = min(process([*COMET_SIM, "run", *hardware, *work])[0] for _ in range(5))
            ratio = f", {theirs / ours:.0f} times faster" if theirs else ""
            print(f"  {name}: {ours:.2f} s, {ours / unit:.2f} units{ratio}")


def commands(_, unit):
    example = sorted(reference("comet/inputs/upstream/example_run").glob("*.yaml"))
    large = [
        word for size in ("heads=32", "head_size=128", "tokens=8192") for word in ("--set", size)
    ]
    with tempfile.TemporaryDirectory() as out:
        for name, words in {
            "--help": ["--help"],
            "estimate on COMET's example": ["estimate", *example],
            "the README's example": [
                "run",
                "--arch",
                "edge",
                "--workload",
                "gemm-softmax",
                "--out",
                out,
            ],
            "attention, 32 x 128 x 8,192": [
                "run",
                "--arch",
                "cloud",
                "--workload",
                "attention",
                *large,
            ],
        }.items():
            took, peak_mb = min(process([*COMET_SIM, *words]) for _ in range(3))
            print(f"  {name}: {took:.2f} s, {took / unit:.2f} units, {peak_mb:.0f} MB")


# Those that start processes come first: a child's peak memory counts what its parent held.
PARTS = {
    part.__name__: part for part in (commands, array, cases, iterations, cores, exact, agreement)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(PARTS)}")
    parser.add_argument("--every", type=int, default=1, help="take every Nth recorded case")
    parser.add_argument("--scalesim", metavar="PYTHON", help="a Python that has scalesim==3.0.0")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    for name in options.parts or PARTS:
        unit = unit_seconds()
        print(f"{name} (a unit is {unit:.2f} s)", flush=True)
        PARTS[name](options, unit)


if __name__ == "__main__":
    main()
