"""COMET's model against the simulator, over COMET's recorded runs.

    python -m benchmarks.cross_check [--every N] [--rows FILE] [--plot FILE]

It checks that the estimate is COMET's, that the closed-form traffic is the simulator's and that
the bound holds, and exits with 1 if not. Then it prints how far COMET is from the simulation.
"""

import argparse
import json
import sys
import time
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from statistics import median

import numpy as np
from matplotlib.figure import Figure

import comet_sim
from benchmarks.common import comet_cases, is_regular
from comet_sim.analytic.traffic import traffic_bytes
from comet_sim.machine.build import build_machine
from comet_sim.report import counts

TOTALS = {"root_cycles": "root cost", "cycles": "printed total"}


def reproduces(case, estimate):
    return (
        estimate.cycles == case["cycles"]
        and estimate.root_cycles == case["root_cycles"]
        and abs(estimate.energy_pj / case["energy_pj"] - 1) <= 1e-5
    )


def check_estimates(cases, jobs):
    started = time.process_time()
    differing = [k for k, job in jobs.items() if not reproduces(cases[k], comet_sim.estimate(job))]
    rate = len(jobs) / (time.process_time() - started)
    print(f"Estimate equals COMET on {len(jobs) - len(differing)} of {len(jobs)}; not: {differing}")
    print(f"{rate:.0f} estimates a second")
    # We read keys in any letter case, and COMET does not.
    return set(differing) <= {"q-computewidth-case"}


def measure(case, job):
    estimate, result = comet_sim.estimate(job), comet_sim.simulate(job)
    report = result.report
    algorithms = {pick.node: pick.algorithm for pick in report.setting.picks}
    counted = traffic_bytes(build_machine(job.hardware), job.workloads[0], algorithms)
    collectives = sum(node.total_cycles for node in estimate.nodes if node.kind == "collective")
    return {
        "id": case["id"],
        "family": case["family"],
        "problem": str((case["arch"], case["problem"], job.workloads[0].problem.sizes)),
        "simulated": result.cycles,
        "root_cycles": estimate.root_cycles,
        "cycles": estimate.cycles,
        "bound": estimate.lower_bound_cycles,
        "energy_ratio": estimate.energy_pj / result.energy_pj,
        "collective_share": collectives / estimate.cycles,
        "traffic_equal": counted == counts.traffic_bytes(report.counts, report.setting),
    }


def check_counts(rows):
    unequal = [row["id"] for row in rows if not row["traffic_equal"]]
    beaten = [row["id"] for row in rows if row["simulated"] < row["bound"]]
    tightness = median(row["bound"] / row["simulated"] for row in rows)
    print(f"Closed-form traffic equal on {len(rows) - len(unequal)} of {len(rows)}; not: {unequal}")
    print(f"Bound holds on {len(rows) - len(beaten)} of {len(rows)}; not: {beaten}")
    print(f"The median bound is {tightness:.0%} of the simulated latency")
    return not (unequal or beaten)


def grouped(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return groups


def print_errors(title, groups):
    print(
        f"\n| {title} | Cases | Root cost: median error | within 25% | root / simulated, 5th to"
        " 95th percentile | below the bound | Printed total: median error | Energy: median error |"
    )
    print("|---" + "|--:" * 7 + "|")
    for name, rows in groups.items():
        if not rows:
            continue
        root, printed = (np.array([r[key] / r["simulated"] for r in rows]) for key in TOTALS)
        low, high = np.percentile(root, [5, 95])
        impossible = sum(row["root_cycles"] < row["bound"] for row in rows)
        energy = median(abs(row["energy_ratio"] - 1) for row in rows)
        print(
            f"| {name} | {len(rows)} | {np.median(abs(root - 1)):.0%}"
            f" | {np.mean(abs(root - 1) <= 0.25):.0%} | {low:.2f} to {high:.2f} | {impossible}"
            f" | {np.median(abs(printed - 1)):.0%} | {energy:.1%} |"
        )


def by_symptom(rows):
    """By what `estimate` alone shows."""
    groups = {
        "root cost below the bound": lambda row: row["root_cycles"] < row["bound"],
        "collectives are 25% or more of the printed total": lambda r: r["collective_share"] >= 0.25,
        "root cost within 1.25 times the bound": lambda r: r["root_cycles"] <= 1.25 * r["bound"],
        "root cost within 2 times the bound": lambda row: row["root_cycles"] <= 2 * row["bound"],
        "the rest": lambda _: True,
    }
    found = {name: [] for name in groups}
    for row in rows:
        found[next(name for name, holds in groups.items() if holds(row))].append(row)
    return found


def print_ranking(rows):
    problems = [group for group in grouped(rows, "problem").values() if len(group) > 1]
    pairs = [pair for group in problems for pair in combinations(group, 2)]
    print(f"\nRanking: {len(pairs)} pairs of mappings, of {len(problems)} problems on a machine\n")
    if not pairs:
        return
    print(
        "| Ranked by | Pairs in the simulated order | of those that it puts under 1.25x apart"
        " | 1.25x to 2x | over 2x | Picks the fastest | Worst pick |"
    )
    print("|---" + "|--:" * 6 + "|")
    for key, name in (TOTALS | {"bound": "lower bound"}).items():
        agrees = np.array(
            [np.sign(a[key] - b[key]) == np.sign(a["simulated"] - b["simulated"]) for a, b in pairs]
        )
        gaps = [max(a[key], b[key]) / min(a[key], b[key]) for a, b in pairs]
        bands = np.digitize(gaps, [1.25, 2])
        shares = [f"{agrees[bands == b].mean():.0%}" if b in bands else "-" for b in range(3)]
        losses = [
            min(group, key=lambda row: row[key])["simulated"] / min(r["simulated"] for r in group)
            for group in problems
        ]
        print(
            f"| {name} | {agrees.mean():.0%} | {' | '.join(shares)}"
            f" | {losses.count(1) / len(losses):.0%} | {max(losses):.2f}x slower |"
        )


def plot(rows, path):
    figure = Figure(figsize=(10, 5.6), dpi=90, layout="constrained")
    span = np.array([f(r[k] for r in rows for k in ("simulated", *TOTALS)) for f in (min, max)])
    span = span * [0.7, 1.4]
    for axes, (key, name) in zip(figure.subplots(1, 2, sharey=True), TOTALS.items(), strict=True):
        axes.fill_between(span, span / 2, span * 2, color="0.93", label="within a factor of 2")
        axes.plot(span, span, color="0.4", linewidth=0.8)
        for family, found in sorted(grouped(rows, "family").items()):
            points = [row["simulated"] for row in found], [row[key] for row in found]
            axes.scatter(*points, s=11, alpha=0.8, linewidths=0, label=family)
        axes.set(xscale="log", yscale="log", xlim=span, ylim=span, title=f"COMET's {name}")
        axes.set(xlabel="simulated cycles", ylabel="estimated cycles")
        axes.label_outer()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="simulate each Nth case")
    parser.add_argument("--rows", type=Path, help="keep the results here, and reuse those it has")
    parser.add_argument("--plot", type=Path, help="write the scatter plot here")
    args = parser.parse_args()
    cases = {k: c for k, c in comet_cases().items() if c["status"] == "ok" and not c["quirk"]}
    jobs = {k: comet_sim.load(*c["files"], constants=c["const"]) for k, c in cases.items()}
    passed = check_estimates(cases, jobs)
    kept = args.rows.read_text().splitlines() if args.rows and args.rows.exists() else []
    known = {row["id"]: row for row in map(json.loads, kept)}
    rows = []
    for case in [case for case in cases.values() if is_regular(case)][:: args.every]:
        rows.append(known.get(case["id"]) or measure(case, jobs[case["id"]]))
        if args.rows and case["id"] not in known:
            with args.rows.open("a") as file:
                print(json.dumps(rows[-1]), file=file)
    passed &= check_counts(rows)
    print_errors("Family", dict(sorted(grouped(rows, "family").items())) | {"all": rows})
    print_errors("What `estimate` shows", by_symptom(rows))
    print_ranking(rows)
    if args.plot:
        plot(rows, args.plot)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
