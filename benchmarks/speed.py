"""Our times, in units of 500,000 bare simpy timeouts.

Usage: python -m benchmarks.speed [PART...] [--rows PATTERN] [--every N] [--scalesim PYTHON]

All times are CPU times. The unit is measured again and again, since a machine's speed drifts.
"""

import argparse
import compileall
import gc
import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import cache
from pathlib import Path
from statistics import median

import numpy as np
import simpy
import yaml

import comet_sim
from benchmarks import large_inputs, real_sizes, scalesim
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
    with subprocess.Popen(
        words,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    ) as child:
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
    print(f"  over the budget of 2 units: {sum(units > 2 for units in took.values())}")
    print("  slowest:", ", ".join(f"{name} {took[name]:.1f}" for name in ordered[:10]))


def agreement(options, _):
    errors, unequal, merged = {}, [], 0
    for name, job in recorded(options):
        quick = comet_sim.simulate(job)
        if tasks(quick) <= PRACTICAL_TASKS:
            ours, exact = quick.to_dict(), comet_sim.simulate(job, exact=True).to_dict()
            errors[name] = abs(ours["cycles"] / exact["cycles"] - 1)
            unequal += [name] * any(ours[key] != exact[key] for key in ("macs", "traffic_bytes"))
            merged += quick.report.trace.merging is not None
    worst = max(errors, key=errors.get)
    print(f"  {len(errors)} cases against --exact, {merged} of them merged")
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
    readme = (Path(__file__).parent.parent / "README.md").read_text(encoding="utf-8")
    first_run = re.search(r"comet-sim (run .*) --out", readme)[1].split()
    with tempfile.TemporaryDirectory() as out:
        for name, words in {
            "--help": ["--help"],
            "estimate on COMET's example": ["estimate", *example],
            "the README's example": [*first_run, "--out", out],
        }.items():
            took, peak_mb = min(process([*COMET_SIM, *words]) for _ in range(3))
            print(f"  {name}: {took:.2f} s, {took / unit:.2f} units, {peak_mb:.0f} MB")


def whole_command(words):
    """The CPU seconds and peak megabytes of a command of `real_sizes`."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (word for word in words if isinstance(word, tuple)):
            Path(folder, name).write_bytes(text if isinstance(text, bytes) else text.encode())
        words = [Path(folder, word[0]) if isinstance(word, tuple) else word for word in words]
        return process([*COMET_SIM, *words])


def sizes(options, _):
    """The whole command at real sizes. A row that misses its budget is marked."""
    # Installing compiles the source. The program keeps nothing else from one run to the next.
    compileall.compile_dir(Path(comet_sim.__file__).parent, quiet=1)
    rows = {row.name: row for row in real_sizes.rows()}

    @cache
    def measured(name):
        took, peak_mb = whole_command(rows[name].words)
        return took / unit_seconds(), peak_mb

    for row in (row for row in rows.values() if re.search(options.rows, row.name)):
        units, peak_mb = measured(row.name)
        budget = 2 * measured(row.ten_times)[0] if row.ten_times else row.budget_units
        missed = peak_mb > row.budget_megabytes or (budget and units > budget)
        allowed = f" of {budget:.1f}" if budget else ""
        print(
            f"  {row.name}: {units:.1f}{allowed} units, {peak_mb:.0f} MB",
            *["MISSED"] * bool(missed),
        )


def search(*_):
    """Should simulate 20 candidates, and end within 12 s on the clock."""
    words = [*COMET_SIM, "search", *real_sizes.layer("hbm"), "--seconds=10", "--json"]
    started = time.monotonic()
    found = json.loads(subprocess.run(words, capture_output=True, check=True).stdout)
    print(f"  {found['simulated']} candidates simulated in {time.monotonic() - started:.1f} s")


def sharing(*_):
    """What putting off solutions costs: the time of the run and of each transfer, against exact."""
    for name, text in {
        "5,000 at once, 16 x 16": large_inputs.random_transfers(),
        "3,000 over 40,000 cycles, 16 x 16": large_inputs.random_transfers(3000, 16, 40_000),
        "3,000 over 200,000 cycles, 4 x 4": large_inputs.random_transfers(3000, 4, 200_000),
    }.items():
        job = comet_sim.load(yaml.load(text, yaml.CSafeLoader))
        ours, exact = (
            comet_sim.simulate(job, exact=each, network="shared").report.trace
            for each in (False, True)
        )
        errors = abs(ours.totals.busy_ticks / exact.totals.busy_ticks - 1)
        print(
            f"  {name}: the run {ours.end_ticks / exact.end_ticks - 1:+.2%}; a transfer "
            f"{errors.mean():.2%} on average, {np.quantile(errors, 0.99):.1%} at the 99th "
            f"percentile, {errors.max():.1%} at worst"
        )


# Those that start processes come first: a child's peak memory counts what its parent held.
PARTS = {
    part.__name__: part
    for part in (
        sizes,
        search,
        commands,
        array,
        cases,
        iterations,
        cores,
        exact,
        agreement,
        sharing,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(PARTS)}")
    parser.add_argument("--rows", default="", help="a regular expression for the rows of `sizes`")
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
