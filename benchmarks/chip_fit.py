"""Fits a chip's parameters on a sample of each of its sets. The other rows stay held out.

The logarithm of each prediction is taken as linear in those of the parameters, with slopes from one
run for each. The fit makes the mean error least, each set counting the same. It is one step from
the shipped values: copy the result into the chip's file and its sets, and run it again until they
stop moving. To add a chip, list its parameters in `FITTED`, and give its sets a `fit_stride`.
"""

from argparse import ArgumentParser
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import comet_sim
from benchmarks.accuracy_fit import least_mean_error, misses
from benchmarks.accuracy_sets import SETS

STEP = 0.08
# A parameter's change by a factor of e counts as this much mean error, which keeps those that the
# data hardly decide where they are.
RESTRAINT = 0.002


class Parameter(NamedTuple):
    # From the hardware to the shipped value.
    value: Callable
    # The sets that it is fitted on, each by the end of its name.
    sets: tuple[str, ...]
    # Its names for `--set`, if they are not the name that it is listed under.
    keys: tuple[str, ...] = ()


def _protocol(name):
    def figure(key):
        def value(chip):
            return next(getattr(p, key) for p in chip.chip_network.protocols if p.name == name)

        return Parameter(value, ("collectives",))

    return {f"chips.protocols.{name}.{key}": figure(key) for key in ("efficiency", "setup_cycles")}


_PRODUCTS = ("gemm", "prefill", "decode")
_ENERGIES = tuple(f"HBM.{s}_{way}_energy" for s in ("parent", "child") for way in ("read", "write"))
_GPU = {
    "launch_cycles": Parameter(lambda chip: chip.launch_cycles, ("gemm",)),
    "Tensor.efficiency": Parameter(lambda chip: chip.unit("Tensor").efficiency, _PRODUCTS),
    "Tensor.output_tile_cycles": Parameter(
        lambda chip: chip.unit("Tensor").output_tile_cycles, _PRODUCTS
    ),
    "Vector.op_cycles.exp": Parameter(
        lambda chip: chip.unit("Vector").op_cycles["exp"], ("prefill", "softmax")
    ),
    "HBM.efficiency": Parameter(
        lambda chip: chip.memory("HBM").efficiency, (*_PRODUCTS, "softmax", "layernorm", "gelu")
    ),
    "SMEM.link_bw": Parameter(lambda chip: chip.uplink("SMEM").link_bw, _PRODUCTS),
    "Tensor.mac_energy_pj": Parameter(lambda chip: chip.unit("Tensor").mac_energy_pj, ("energy",)),
    "HBM energy": Parameter(
        lambda chip: chip.memory("HBM").parent_read_energy_pj, ("energy",), _ENERGIES
    ),
    "chips.hop_latency": Parameter(lambda chip: chip.chip_network.hop_latency, ("collectives",)),
    "chips.collective_local_bw": Parameter(
        lambda chip: chip.chip_network.collective_local_bw, ("collectives",)
    ),
    **_protocol("LL"),
    **_protocol("Simple"),
}
_DIVISION = Parameter(lambda chip: chip.unit("Vector").op_cycles["div"], ("softmax",))


def _of_unit(level, key, *sets):
    return {f"{level}.{key}": Parameter(lambda chip: getattr(chip.unit(level), key), sets)}


def _functions(names, *sets):
    """One cost, which all these functions of the vector unit have."""
    keys = tuple(f"Vector.op_cycles.{name}" for name in names)
    return {keys[0]: Parameter(lambda chip: chip.unit("Vector").op_cycles[names[0]], sets, keys)}


_BLACKHOLE = {
    "launch_cycles": Parameter(lambda chip: chip.launch_cycles, ("elementwise",)),
    "DRAM.efficiency": Parameter(lambda chip: chip.memory("DRAM").efficiency, ("elementwise",)),
    "L1.link_bw": Parameter(lambda chip: chip.uplink("L1").link_bw, ("prefill", "decode")),
    **_functions(("mult",), "prefill"),
    **_functions(("max", "rowsum", "rowmax"), "prefill"),
    **_of_unit("Vector", "tile_cycles", "prefill", "elementwise"),
}
_TPU = {
    "launch_cycles": Parameter(lambda chip: chip.launch_cycles, ("swiglu", "paged")),
    "HBM.efficiency": Parameter(lambda chip: chip.memory("HBM").efficiency, ("swiglu", "paged")),
    **_of_unit("Matrix", "efficiency", "swiglu", "paged"),
    **_of_unit("Matrix", "load_rows_per_cycle", "swiglu", "paged"),
    **_of_unit("Matrix", "output_tile_cycles", "paged"),
    **_functions(("exp",), "paged"),
}
# By the name of the chip, with which the names of its sets begin.
FITTED = {
    "a100": _GPU | {"Vector.op_cycles.div": _DIVISION},
    "h100": _GPU | _protocol("NVLS"),
    "blackhole-p100a": _BLACKHOLE,
    "tpu-v6e": _TPU,
}


def fit(arch, names):
    """The fitted value of each parameter and overhead that bears on these sets, with the old."""
    chip = comet_sim.load(arch=arch).hardware
    bearing = {key: p for key, p in FITTED[arch].items() if any(n.endswith(p.sets) for n in names)}
    values = {key: parameter.value(chip) for key, parameter in bearing.items()}
    values |= {f"{n} overhead, ns": SETS[n].overhead_ns for n in names if SETS[n].overhead_ns}
    slopes, missed, weights = [], [], []
    for name in names:
        sample = slice(None, None, SETS[name].fit_stride)
        points = SETS[name].points(sample=sample)
        miss = misses(points)
        print(f"{name:<32}{abs(np.expm1(miss)).mean():>10.1%} on {len(points)} rows", flush=True)
        columns = dict.fromkeys(values, 0 * miss)
        for key, parameter in bearing.items():
            if name.endswith(parameter.sets):
                # Downward, so that no efficiency passes 1.
                lower = dict.fromkeys(parameter.keys or [key], f"{values[key] * np.exp(-STEP):.6g}")
                columns[key] = (miss - misses(SETS[name].points(lower, sample))) / STEP
        if overhead_ns := SETS[name].overhead_ns:
            shares = [overhead_ns * p.overhead_weight / p.predicted_ns for p in points]
            columns[f"{name} overhead, ns"] = np.array(shares)
        slopes.append(np.column_stack(list(columns.values())))
        missed.append(miss)
        weights.append(np.full(len(miss), 1 / len(miss)))
    changes = least_mean_error(
        np.vstack([*slopes, np.eye(len(values))]),
        np.concatenate([*missed, np.zeros(len(values))]),
        np.concatenate([*weights, np.full(len(values), RESTRAINT)]),
    )
    pairs = zip(values.items(), changes, strict=True)
    return {key: (value, value * np.exp(change)) for (key, value), change in pairs}


def main():
    parser = ArgumentParser(prog="python -m benchmarks.chip_fit", description=__doc__)
    parser.add_argument("chip", choices=FITTED)
    parser.add_argument("--only", action="append", choices=SETS, help="repeatable")
    args = parser.parse_args()
    names = [name for name in args.only or SETS if name.startswith(args.chip)]
    fitted = fit(args.chip, [name for name in names if SETS[name].fit_stride])
    print(f"\n{'parameter, in cycles and bytes':<42}{'shipped':>10}{'fitted':>10}")
    for key, (old, new) in fitted.items():
        print(f"{key:<42}{old:>10.4g}{new:>10.4g}")


if __name__ == "__main__":
    main()
