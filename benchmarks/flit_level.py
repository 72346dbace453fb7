"""Error and speed against the recorded flit-level simulations (BookSim2)."""

import json
import time
from argparse import ArgumentParser
from collections import defaultdict
from statistics import mean

import comet_sim
from benchmarks.common import reference


def recorded_cases():
    lines = (reference("flit-level") / "cases.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def transfer_error(case, result):
    """The mean error in the arrivals of a case's transfers."""
    ends = result.to_dict()["ends"]
    pairs = zip(case["scenario"]["transfers"], case["ends"], strict=True)
    return mean(abs(ends[transfer["name"]] / end - 1) for transfer, end in pairs)


def main():
    parser = ArgumentParser(prog="python -m benchmarks.flit_level", description=__doc__)
    parser.add_argument("--network", choices=("auto", "packets", "shared"), default="auto")
    network = parser.parse_args().network
    cases = recorded_cases()
    jobs = [comet_sim.load({"scenario": case["scenario"]}) for case in cases]
    comet_sim.simulate(jobs[0])  # Imports are no part of the time.
    start = time.process_time()
    results = [comet_sim.simulate(job, network=network) for job in jobs]
    cycles = [result.cycles for result in results]
    seconds = time.process_time() - start

    totals, each = defaultdict(list), defaultdict(list)
    for case, result, simulated in zip(cases, results, cycles, strict=True):
        arrivals = transfer_error(case, result)
        for family in (case["family"], "all"):
            totals[family].append(simulated / case["cycles"] - 1)
            each[family].append(arrivals)
    print(f"{'family':<24}{'cases':>6}{'bias':>8}{'mean':>8}{'worst':>8}{'each transfer':>15}")
    for family in sorted(totals, key=lambda family: family == "all"):
        errors = totals[family]
        sizes = [abs(error) for error in errors]
        print(
            f"{family:<24}{len(errors):>6}{mean(errors):>+8.1%}{mean(sizes):>8.1%}"
            f"{max(sizes):>8.1%}{mean(each[family]):>15.1%}"
        )
    transfers = sum(len(case["ends"]) for case in cases)
    print(f"{transfers:,} transfers in {seconds:.2f} s of CPU, loading aside")


if __name__ == "__main__":
    main()
