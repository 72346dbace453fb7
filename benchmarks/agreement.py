"""How far merged runs lie from `--exact`: `python -m benchmarks.agreement [SET ...]`.

The sets are `recorded` (COMET's cases), `shipped` (the shipped workloads on the shipped chips),
`layers` (a layer of Llama-3-8B on each chip, in prefill and decoding), `random` (random shapes,
some beside background traffic, on slowed links or on several chips) and
`collectives` (awkward sizes, under dataflows that put a collective among cores in a loop).
Only the cases that a default run merges count, and only if `--exact` is practical.
"""

import argparse
import random
from dataclasses import replace
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

import comet_sim
from benchmarks.common import comet_cases, is_regular
from comet_sim.lowering.mapping import merging, stages
from comet_sim.machine.build import build_machine
from comet_sim.machine.routing import route
from comet_sim.plan.build import plan
from comet_sim.spec.network import Link

BOUNDS = {"cycles": 0.025, "path_part": 0.05}
CHIPS = ("edge", "cloud", "hbm", "wormhole", "blackhole")
PRODUCTS = ("gemm", "gemm-softmax", "gemm-layernorm", "gemm-rmsnorm")
# The mesh beneath DRAM on some chips: the level below it, and how many instances that has.
MESHES = {"edge": ("GB", 4), "cloud": ("GB", 16), "wormhole": ("L1", 64)}


# Workloads with a dataflow that spreads a sum or a row over the cores.
SPREAD = (
    ("gemm", "split-k"),
    ("gemm-softmax", "distributed"),
    ("gemm-softmax", "gather"),
    ("gemm-layernorm", "distributed"),
    ("gemm-gemm", "distributed"),
)


class Gap(NamedTuple):
    # As shares of the exact run's cycles.
    cycles: float
    path_part: float
    counts_equal: bool


def gap(merged, exact):
    """How far the result of a merged run lies from that of an exact one."""
    own, right = (run.to_dict()["critical_path"] for run in (merged, exact))
    return Gap(
        merged.cycles / exact.cycles - 1,
        max(abs(own.get(part, 0) - right.get(part, 0)) for part in own | right) / exact.cycles,
        merged.macs == exact.macs and _bits(merged.report) == _bits(exact.report),
    )


def _bits(report):
    """Without those of background traffic, which goes on for as long as the run."""
    endless = report.setting.unfinished
    return {key: bits for key, bits in report.counts.bits.items() if key[0].group not in endless}


def recorded(options):
    for case in list(filter(is_regular, comet_cases().values()))[:: options.every]:
        yield case["id"], comet_sim.load(*case["files"], {"const": case["const"]})


def shipped(options):
    sizes = {name: {"M": 4096, "N": 2048, "K": 1024} for name in PRODUCTS} | {
        "attention": {"heads": 8, "tokens": 2048, "causal": True},
        "transformer-layer": {"heads": 8, "head_size": 128, "hidden": 4096, "tokens": 512},
    }
    cases = [(chip, workload) for chip in CHIPS for workload in sizes]
    for chip, workload in cases[:: options.every]:
        job = comet_sim.load(arch=chip, workload=workload, constants=sizes[workload])
        yield f"{workload} on {chip}", job


def layers(options):
    prefill = {"heads": 32, "kv_heads": 8, "head_size": 128, "hidden": 14336, "tokens": 2048}
    phases = {"prefill": prefill, "decode": prefill | {"batch": 32, "tokens": 1, "context": 2048}}
    cases = [(chip, phase) for chip in (*CHIPS, "a100", "h100") for phase in phases]
    for chip, phase in cases[:: options.every]:
        job = comet_sim.load(arch=chip, workload="transformer-layer", constants=phases[phase])
        yield f"{phase} on {chip}", job


def random_case(seed, scale=1, chips=CHIPS):
    """A name and a job on one of `chips`. The sizes are divided by `scale`."""
    pick = random.Random(seed)
    chip = pick.choice(chips)
    workload = pick.choice([*PRODUCTS, "attention"])
    sizes = {dim: pick.choice([768, 1024, 2048, 3072, 4096, 8192]) // scale for dim in "MNK"}
    if workload == "attention":
        sizes = {"heads": pick.choice([4, 8, 12]), "tokens": pick.choice([1024, 2048]) // scale}
        sizes["causal"] = pick.random() < 0.5
    twist = pick.choice(
        ["", "chips", "background", "slow link"] if chip in MESHES else ["", "chips"]
    )
    documents, grid = [], pick.choice(["1x2", "2x2"]) if twist == "chips" else None
    if twist == "background":
        level, count = MESHES[chip]
        source, target = (f"{level}[{n}]" for n in pick.sample(range(count), 2))
        source = pick.choice([source, "DRAM"])
        stream = {"name": "background", "src": source, "dst": target, "bytes": 65536}
        documents.append({"scenario": {"background": [stream]}})
    job = comet_sim.load(*documents, arch=chip, workload=workload, constants=sizes, chips=grid)
    if twist == "slow link":
        job = _slowed(job, MESHES[chip][0], pick)
    return f"{seed}: {workload} {sizes} on {chip} {grid or twist}", job


def collective_case(seed, scale=1, chips=CHIPS):
    """As `random_case`."""
    pick = random.Random(seed)
    chip, (workload, dataflow) = pick.choice(chips), pick.choice(SPREAD)
    sizes = {dim: pick.choice([250, 512, 1000, 1536, 3000, 5632]) // scale for dim in "MNK"}
    sizes |= {"dataflow": dataflow, "algorithm": pick.choice(["auto", "tree", "ring", "direct"])}
    job = comet_sim.load(arch=chip, workload=workload, constants=sizes)
    return f"{seed}: {workload} {sizes} on {chip}", job


def _slowed(job, level, pick):
    """The job with one link that carries data from DRAM at a quarter of its rate."""
    hardware, machine = job.hardware, build_machine(job.hardware)
    network = next(n for n in machine.networks if n.connection.child == level)
    target = machine.first[level] + pick.randrange(1, hardware.instances(level))
    crossed = [at - network.first_link for at, _ in route(machine, (0,), (target,)).loads]
    link = pick.choice([each for at, each in enumerate(network.graph.links) if at in crossed])
    slow = Link(link.source, link.target, link.bytes_per_cycle / 4)
    healthy = hardware.connections[hardware.root, level]
    degraded = replace(healthy, topology=replace(healthy.topology, degraded=(slow,)))
    connections = {**hardware.connections, (hardware.root, level): degraded}
    return replace(job, hardware=replace(hardware, connections=connections))


def randomized(options):
    return map(random_case, range(0, options.cases, options.every))


def collectives(options):
    return map(collective_case, range(0, options.cases, options.every))


SETS = {
    "recorded": recorded,
    "shipped": shipped,
    "layers": layers,
    "random": randomized,
    "collectives": collectives,
}


def coarsest(job):
    """A run that is merged as far as the largest runs are, whose `--exact` is out of reach."""
    with (
        patch.object(stages, "FEWEST_TASKS", 0),
        patch.multiple(merging, FEW_TASKS=0, AFFORDABLE_TASKS=0),
    ):
        return comet_sim.simulate(job)


def gaps(cases, options):
    for name, job in cases:
        if not stages.worth_merging([plan(job.hardware, workload) for workload in job.workloads]):
            continue
        merged = comet_sim.simulate(job)
        if merged.to_dict()["tasks"] <= options.most_tasks:
            merged = coarsest(job) if options.coarsest else merged
            found = gap(merged, comet_sim.simulate(job, exact=True))
            if options.verbose:
                print(f"    {found.cycles:+.2%} {found.path_part:.1%} {name}", flush=True)
            yield name, found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--cases", type=int, default=60, help="how many random cases to draw")
    parser.add_argument("--every", type=int, default=1, help="take every nth case")
    parser.add_argument("--most-tasks", type=int, default=200_000, help="of an exact run")
    parser.add_argument("--coarsest", action="store_true", help="merge as in the largest runs")
    parser.add_argument("--verbose", action="store_true", help="print every case")
    options = parser.parse_args()
    for title in options.sets:
        found = dict(gaps(SETS[title](options), options))
        print(f"{title}: {len(found)} merged cases")
        if not found:
            continue
        for field, bound in BOUNDS.items():
            errors = {name: abs(getattr(each, field)) for name, each in found.items()}
            worst = max(errors, key=errors.get)
            print(f"  {field}: median {median(errors.values()):.2%}, {errors[worst]:.2%} ({worst})")
            print(f"    over {bound:.1%}: {sum(error > bound for error in errors.values())}")
        unequal = [name for name, each in found.items() if not each.counts_equal]
        print(f"  MACs or bytes differ in: {', '.join(unequal) or 'none'}", flush=True)


if __name__ == "__main__":
    main()
