"""Fits Wormhole's fitted parameters anew: on all measurements, and on each half to test the other.

The logarithm of each prediction is taken as linear in those of the parameters, with slopes from
one run for each. The fit makes the mean error least, each set counting the same. Every error that
is printed comes from a simulation with the fitted values, not from the linear model.
"""

from statistics import mean

import numpy as np

import comet_sim
from benchmarks.accuracy_sets import SETS

CHIP = comet_sim.load(arch="wormhole").hardware
# Each parameter as `--set` names it, with its shipped value and the sets that it is fitted on.
FITTED = {
    "launch_cycles": (CHIP.launch_cycles, ("matmul", "collectives")),
    "Matrix.efficiency": (CHIP.unit("Matrix").efficiency, ("matmul",)),
    "Hierarchy.Matrix.bw": (CHIP.connections["L1", "Matrix"].bw, ("matmul",)),
    "DRAM.access_latency": (CHIP.memory("DRAM").access_latency, ("one-core",)),
    "L1.address_cycles": (CHIP.uplink("L1").address_cycles, ("one-core", "matmul")),
    "chips.link_bw": (CHIP.chip_network.link_bw, ("collectives",)),
    "chips.endpoint_latency": (CHIP.chip_network.endpoint_latency, ("collectives",)),
    "chips.collective_copy_bw": (CHIP.chip_network.collective_copy_bw, ("collectives",)),
}
USED = ("collectives", "matmul", "one-core")
STEP = 0.03


def run(name, changes):
    """One set, with the logarithm of each parameter changed by so much."""
    values = {key: FITTED[key][0] * np.exp(change) for key, change in changes.items()}
    return SETS[name].points({key: f"{value:.6g}" for key, value in values.items()})


def misses(points):
    return np.log([point.predicted_ns / point.measured_ns for point in points])


def slopes(name, base):
    return np.column_stack(
        [
            (misses(run(name, {key: STEP})) - base) / STEP if name in sets else 0 * base
            for key, (_, sets) in FITTED.items()
        ]
    )


def halves(points):
    """0 or 1 for each point: the groups, in the order of the data, go to each half in turn."""
    groups = list(dict.fromkeys(point.group for point in points))
    return np.array([groups.index(point.group) % 2 for point in points])


def least_mean_error(slope, miss, weight):
    """The x that makes the weighted sum of |miss + slope x| least, by reweighted least squares."""
    x = np.zeros(slope.shape[1])
    for _ in range(200):
        scale = np.sqrt(weight / np.maximum(abs(miss + slope @ x), 1e-4))
        x = np.linalg.lstsq(slope * scale[:, None], -miss * scale)[0]
    return x


def main():
    shipped = {name: run(name, {}) for name in USED}
    half = {name: halves(points) for name, points in shipped.items()}
    miss = {name: misses(points) for name, points in shipped.items()}
    slope = np.vstack([slopes(name, miss[name]) for name in USED])

    def fit(left_out):
        kept = [half[name] != left_out for name in USED]
        weight = np.concatenate([each / each.sum() for each in kept])
        found = least_mean_error(slope, np.concatenate(list(miss.values())), weight)
        return dict(zip(FITTED, found, strict=True))

    fits = [fit(None), fit(1), fit(0)]
    print(f"{'parameter':<28}{'shipped':>10}{'all':>10}{'half 1':>10}{'half 2':>10}")
    for key, (value, _) in FITTED.items():
        values = [value, *(value * np.exp(changes[key]) for changes in fits)]
        print(f"{key:<28}" + "".join(f"{each:>10.4g}" for each in values), flush=True)
    print(f"\n{'mean error':<28}{'shipped':>10}{'held out':>10}")
    for name in USED:
        by_first, by_second = (run(name, changes) for changes in fits[1:])
        unseen = [
            (second, first)[own]
            for own, first, second in zip(half[name], by_first, by_second, strict=True)
        ]
        errors = (mean(abs(point.error) for point in each) for each in (shipped[name], unseen))
        print(f"{name:<28}" + "".join(f"{error:>10.1%}" for error in errors), flush=True)


if __name__ == "__main__":
    main()
