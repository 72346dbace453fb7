"""The sets of measurements of NVIDIA's GPUs.

Every kernel runs with the mapping that the builder picks for the shipped chip. A fit's trial values
change the hardware under that mapping, which is quicker and gives smoother slopes.
"""

import csv
from collections import defaultdict
from dataclasses import replace
from functools import cache, partial
from math import prod

import comet_sim
from benchmarks.accuracy_points import MeasurementSet, Point, elementwise_problem, time_ns
from benchmarks.common import reference
from comet_sim.formats.scenario import read_exchange
from comet_sim.formats.yamlfile import from_data
from comet_sim.studies.collective import time_collective

# The board on which the A100's energy was measured: a PCIe card with 40 GB, at a locked clock.
_A100_PCIE = {"frequency_ghz": 0.9, "HBM.bw": "1555GB/s"}
_TYPES = {"16": "bfloat16", "32": "float32"}
# The element-wise kernels of `gpu-energy`. A kernel that it leaves unnamed is taken as a product.
_FORMULAS = {
    "pointwise_add": "X + Z",
    "pointwise_mul": "X * Z",
    "unspecified_tensor": "X * Z",
    "scalar_add": "X + 2",
    "relu": "relu(X)",
    "silu": "silu(X)",
    "tanh": "tanh(X)",
}
_CASTS = {"typecast_to_fp32": 32, "typecast_to_bf16": 16}


def _point(row, family, case, predicted_ns):
    terms = float(row["macs"]), float(row["min_bytes"])
    peer_ns = float(row.get("llmcompass_us") or 0) * 1e3
    return Point(family, case, case, float(row["time_us"]) * 1e3, predicted_ns, terms, peer_ns)


def _size_class(row):
    return "over 50 us" if float(row["time_us"]) > 50 else "under 50 us"


@cache
def _hardware(arch, **figures):
    return comet_sim.load(arch=arch, constants=figures).hardware


@cache
def _built(arch, workload, **constants):
    """`workload` is a shipped one, or the formula of an element-wise kernel."""
    if "X" in workload:
        given = elementwise_problem(workload, constants.pop("M"))
        return comet_sim.load(given, arch=arch, constants=constants)
    return comet_sim.load(arch=arch, workload=workload, constants={"dtype": "bfloat16"} | constants)


def _job(arch, workload, settings, board=(), **constants):
    """`board` has the figures in which the measured board differs from the shipped chip."""
    job = _built(arch, workload, **dict(board), **constants)
    return replace(job, hardware=_hardware(arch, **dict(board), **settings)) if settings else job


def gemms(arch, rows, settings):
    for row in rows:
        job = _job(arch, "gemm", settings, **{dim: row[dim] for dim in "MNK"})
        yield _point(row, _size_class(row), "x".join(row[dim] for dim in "MNK"), time_ns(job))


@cache
def _attention_ns(arch, settings, **sizes):
    return time_ns(_job(arch, "attention", dict(settings), causal=sizes["tokens"] != "1", **sizes))


def attention(arch, rows, settings, stored=False):
    """The measured call first copies its keys and values into the cache. `stored` adds that."""
    keys = ("batch", "heads", "kv_heads", "head_size", "tokens", "context")
    for row in rows:
        sizes = {key: row[key] for key in keys}
        predicted = _attention_ns(arch, tuple(settings.items()), **sizes)
        if stored:
            copied = 2 * prod(int(row[key]) for key in ("batch", "kv_heads", "head_size", "tokens"))
            predicted += time_ns(_job(arch, "X * 2", settings, M=copied, dtype="bfloat16"))
        case = " ".join(f"{key}={size}" for key, size in sizes.items())
        yield _point(row, _size_class(row), case, predicted)


def row_kernels(arch, rows, settings):
    for row in rows:
        job = _job(arch, row["op"], settings, M=row["M"], N=row["N"], dtype="float16")
        yield _point(row, row["op"], f"{row['M']}x{row['N']}", time_ns(job))


def collectives(arch, rows, settings):
    @cache
    def hardware(chips):
        return comet_sim.load(arch=arch, constants=settings, chips=chips).hardware

    for row in rows:
        kind, chips, size = row["collective"], int(row["gpus"]), int(row["bytes"])
        asked = from_data({"type": kind, "bytes": size}, "").table([])
        work = read_exchange(asked, hardware(chips))
        (found,) = time_collective(hardware(chips), work, [size], ["auto"])["rows"]
        group = f"{kind} among {chips}"
        case = f"{group}, {size} B, by {found['algorithm']}"
        # The roofline's terms: the steps of a ring, and its bytes.
        terms = (chips - 1) * (2 if kind == "allreduce" else 1), float(row["roofline_us"])
        yield Point(kind, group, case, float(row["time_us"]) * 1e3, found["time_us"] * 1e3, terms)


def energies(arch, rows, settings):
    """A model's energy is the sum over its kernels. The harness adds idle time to each of them."""
    idle_w = _hardware(arch, **settings).static_power_mw / 1e3
    lines = reference("gpu-energy/operations.csv").read_text(encoding="utf-8-sig").splitlines()
    kernels = defaultdict(list)
    for kernel in csv.DictReader(lines):
        shape = tuple(kernel[key] for key in ("op", "bits", "batch", "M", "N", "K"))
        kernels[kernel["workload"]].append((int(kernel["count"]), shape))

    @cache
    def energy_nj(shape):
        return comet_sim.simulate(_kernel(arch, settings, *shape)).energy_pj / 1e3

    for row in rows:
        name = row["workload"]
        predicted = sum(count * energy_nj(shape) for count, shape in kernels[name])
        terms = tuple(float(row[key]) for key in ("kernels", "macs", "min_bytes"))
        family, measured = name.partition("-")[0], float(row["energy_j"]) * 1e9
        yield Point(family, name, name, measured, predicted, terms, 0, idle_w * terms[0])


def _kernel(arch, settings, op, bits, batch, rows, columns, depth):
    job = partial(_job, arch, settings=settings, board=_A100_PCIE if arch == "a100" else {}, M=rows)
    if op == "gemm":
        return job(op, dtype=_TYPES[bits], batch=batch, N=columns, K=depth)
    if op in ("softmax", "layernorm", "gelu"):
        return job(op, dtype=_TYPES[bits], N=columns)
    return job(_FORMULAS.get(op, "X * 2"), input_bits=bits, result_bits=_CASTS.get(op, bits))


def _measured(arch, path, predict, overhead_us=0, fit_stride=2, only=lambda row: True):
    def includes(row):
        return row["gpu"].lower().startswith(arch) and only(row)

    chip, overhead_ns = arch.upper(), overhead_us * 1e3
    return MeasurementSet(chip, path, partial(predict, arch), includes, overhead_ns, fit_stride)


def _llmcompass(op, overhead_us, fit_stride):
    """Each operation is a set, since `torch.compile` gives two of them a harness of their own."""

    def only(row):
        return row["op"] == op

    path = "gpu-llmcompass/times.csv"
    return _measured("a100", path, row_kernels, overhead_us, fit_stride, only)


def _energy(arch):
    def only(row):
        return "host_bound" not in row["flag"]

    found = _measured(arch, "gpu-energy/energy.csv", energies, fit_stride=3, only=only)
    return found._replace(quantity="energy")


_stored_attention = partial(attention, stored=True)
GPU_SETS = {
    "a100-gemm": _measured("a100", "gpu-gemm/times.csv", gemms),
    "h100-gemm": _measured("h100", "gpu-gemm/times.csv", gemms),
    "a100-prefill": _measured("a100", "gpu-prefill/times.csv", attention, 8.25),
    "h100-prefill": _measured("h100", "gpu-prefill/times.csv", attention, 7.25),
    "a100-stored-prefill": _measured("a100", "gpu-prefill/times.csv", _stored_attention, 7),
    "h100-stored-prefill": _measured("h100", "gpu-prefill/times.csv", _stored_attention, 4.5),
    "a100-decode": _measured("a100", "gpu-decode/times.csv", attention, 9, fit_stride=0),
    "h100-decode": _measured("h100", "gpu-decode/times.csv", attention, 6.75),
    "a100-collectives": _measured("a100", "gpu-collectives/times.csv", collectives),
    "h100-collectives": _measured("h100", "gpu-collectives/times.csv", collectives),
    "a100-softmax": _llmcompass("softmax", 8.75, fit_stride=3),
    "a100-layernorm": _llmcompass("layernorm", 44, fit_stride=3),
    "a100-gelu": _llmcompass("gelu", 43.75, fit_stride=3),
    "a100-energy": _energy("a100"),
    "h100-energy": _energy("h100"),
}
