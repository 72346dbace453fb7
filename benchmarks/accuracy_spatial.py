"""The sets of measured operations on Tenstorrent's chips and a TPU. The mappings are built."""

from dataclasses import replace
from functools import partial

import comet_sim
from benchmarks.accuracy_points import MeasurementSet, Point, elementwise_problem, time_ns
from comet_sim.spec.dtype import DTYPES

_SHAPE = ("batch", "heads", "kv_heads", "head_size", "tokens", "context")
_P100A = "blackhole-p100a"
_P100A_GHZ = 1.35
# The columns and the rows of routers that have cores.
_ROUTERS = {
    _P100A: ([1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13], [2, 3, 4, 5, 6, 7, 8, 9, 10, 11]),
    "wormhole": ([1, 2, 3, 4, 6, 7, 8, 9], [1, 2, 3, 4, 5, 7, 8, 9]),
}
# The operations of `tt-elementwise` that are not a function of the same name.
_FORMULAS = {
    "identity": "X",
    "neg": "-X",
    "square": "X * X",
    "exp2": "exp(X * 0.693)",
    "reciprocal": "1 / X",
    "softplus": "log(1 + exp(X))",
    "mish": "X * tanh(log(1 + exp(X)))",
    "add": "X + Z",
    "subtract": "X - Z",
    "multiply": "X * Z",
    "divide": "X / Z",
    "maximum": "max(X, Z)",
    "squared_difference": "(X - Z) ^ 2",
    "addcmul": "X + Z * W",
    "lerp": "X + (Z - X) * W",
}


def _bytes(dtype, elements):
    return DTYPES[dtype].bits / 8 * elements


def _only_cores(arch, cores):
    """The settings that leave a chip only so many cores, in the widest rectangle that has them."""
    x, y = _ROUTERS[arch]
    columns = max(count for count in range(1, len(x) + 1) if cores % count == 0)
    rows = cores // columns
    routers = f"{{x: {x[:columns]}, y: {y[:rows]}}}"
    return {"L1.meshX": columns, "L1.meshY": rows, "L1.routers": routers}


def _attention_terms(row, query_dtype, kv_dtype):
    """The products and the least bytes, for the roofline."""
    batch, heads, kv_heads, size, tokens, context = (int(row[key]) for key in _SHAPE)
    seen = context - (tokens - 1) / 2 if row["causal"] == "1" else context
    moved = _bytes(query_dtype, heads * tokens) + _bytes(kv_dtype, kv_heads * context)
    return 2 * batch * heads * tokens * seen * size, 2 * batch * size * moved


def _attention(arch, row, constants):
    sizes = {key: row[key] for key in _SHAPE}
    causal = row["causal"] == "1" and row["tokens"] != "1"
    constants = sizes | {"causal": causal} | constants
    return time_ns(comet_sim.load(arch=arch, workload="attention", constants=constants))


def blackhole_attention(rows, settings):
    """The causal kernel shares no keys between cores. Decoding has the builder's tiles."""
    for row in rows:
        constants = {"dtype": row["q_dtype"], "kv_dtype": row["kv_dtype"]}
        constants["fidelity"] = row["fidelity"]
        family = row["phase"]
        if family == "prefill":
            constants |= {"query_tile": row["q_chunk"], "key_tile": row["k_chunk"]}
            constants["multicast"] = row["causal"] == "0"
            family = "causal" if row["causal"] == "1" else "no mask"
        grid = _only_cores(_P100A, 64) if row["grid_x"] == "8" else {}
        predicted = _attention(_P100A, row, constants | grid | settings)
        measured, peer = (float(row[f"{key}_cycles"]) / _P100A_GHZ for key in ("measured", "peer"))
        terms = _attention_terms(row, row["q_dtype"], row["kv_dtype"])
        yield Point(family, row["label"], row["label"], measured, predicted, terms, peer)


def tpu_attention(rows, settings):
    """XLA's kernel writes out the scores, and so is not FlashAttention."""
    for row in rows:
        dataflow = "partly-fused" if row["kernel"] == "xla_unfused" else "auto"
        constants = {"dtype": row["dtype"], "dataflow": dataflow}
        predicted = _attention("tpu-v6e", row, constants | settings)
        case = " ".join(f"{key}={row[key]}" for key in ("batch", "tokens", "context"))
        family = "decode" if row["tokens"] == "1" else "prefill"
        terms = _attention_terms(row, row["dtype"], row["dtype"])
        yield Point(family, case, case, float(row["device_ns"]), predicted, terms)


def tpu_swiglu(rows, settings):
    for row in rows:
        tokens, width, hidden = (int(row[key]) for key in ("tokens", "width", "hidden"))
        constants = {"M": tokens, "K": width, "N": hidden, "dtype": row["dtype"]} | settings
        job = comet_sim.load(arch="tpu-v6e", workload="swiglu", constants=constants)
        weights = 3 * width * hidden
        terms = tokens * weights, _bytes(row["dtype"], weights + 2 * tokens * width)
        family = "up to 128 tokens" if tokens <= 128 else "more tokens"
        case = f"{tokens}x{width}x{hidden}"
        yield Point(family, case, case, float(row["device_ns"]), time_ns(job), terms)


def elementwise(arch, rows, settings):
    for row in rows:
        formula = _FORMULAS.get(row["op"], f"{row['op']}(X)")
        elements = int(row["rows"]) * int(row["cols"])
        problem = elementwise_problem(formula, elements)
        job = comet_sim.load(problem, arch=arch, constants={"dtype": row["dtype"]} | settings)
        family = f"{row['rows']} x {row['cols']}"
        terms = elements, _bytes(row["dtype"], elements * (int(row["inputs"]) + 1))
        case = f"{row['op']}, {family}"
        yield Point(family, row["op"], case, float(row["median_ns"]), time_ns(job), terms)


def profiled_operations(arch, rows, settings):
    """Each runs on the cores that it had. A tensor in L1 is interleaved there, even if sharded."""
    for row in rows:
        batch, m, n = (int(row[key]) for key in ("batch", "M", "N"))
        constants = {"dtype": row["a_dtype"], "fidelity": row["fidelity"]}
        constants |= _only_cores(arch, int(row["cores"]))
        moved = _bytes(row["out_dtype"], batch * m * n)
        if row["op"] == "matmul":
            k = int(row["K"])
            # Products that share their first operand are one wide product.
            sizes = {"N": batch * n} if row["a_batch"] == "1" else {"batch": batch, "N": n}
            constants |= sizes | {"M": m, "K": k, "weight_dtype": row["b_dtype"]}
            moved += _bytes(row["a_dtype"], int(row["a_batch"]) * m * k)
            terms = batch * m * n * k, moved + _bytes(row["b_dtype"], int(row["b_batch"]) * k * n)
        else:
            constants |= {"M": batch * m, "N": n}
            # Tenstorrent's softmax and norms give a core whole rows.
            constants["dataflow"] = "auto" if row["op"] == "gelu" else "rows"
            terms = batch * m * n, 2 * moved
        workload = row["op"].replace("matmul", "gemm")
        job = comet_sim.load(arch=arch, workload=workload, constants=constants | settings)
        job = _with_tensors_in_l1(job, row)
        shape = "x".join(row[key] for key in ("batch", "M", "K", "N") if row[key])
        case = f"{row['op']} {shape} from {row['a_memory']} on {row['cores']} cores"
        yield Point(row["op"], shape, case, float(row["median_ns"]), time_ns(job), terms)


def _with_tensors_in_l1(job, row):
    (work,) = job.work
    tensors = {"a": work.problem.inputs[0], "out": work.problem.outputs[0]}
    tensors |= {"b": work.problem.inputs[1]} if row["op"] == "matmul" else {}
    keep = tuple(name for key, name in tensors.items() if row[f"{key}_memory"].startswith("L1"))
    return replace(job, work=(replace(work, mapping=replace(work.mapping, keep=keep)),))


def _where(**wanted):
    """Picks the rows in which each of these columns has the value, or one of the values."""
    return lambda row: all(row[key] in values.split() for key, values in wanted.items())


def _blackhole(fit_stride, **wanted):
    path, only = "blackhole-attention/attention.csv", _where(**wanted)
    return MeasurementSet("Blackhole", path, blackhole_attention, only, fit_stride=fit_stride)


def _tpu_attention(kernel, overhead_ns, fit_stride):
    path, only = "tpu-v6e/attention.csv", _where(kernel=kernel)
    return MeasurementSet("TPU v6e", path, tpu_attention, only, overhead_ns, fit_stride)


def _elementwise(arch, overhead_ns, fit_stride):
    path, chip = "tt-elementwise/elementwise.csv", arch.partition("-")[0]
    predict, only = partial(elementwise, arch), _where(arch=chip)
    return MeasurementSet(chip.title(), path, predict, only, overhead_ns, fit_stride)


def _profiled(arch, ops, overhead_ns):
    chip = arch.partition("-")[0]
    predict, only = partial(profiled_operations, arch), _where(arch=chip, op=ops)
    return MeasurementSet(chip.title(), "tt-profiled-ops/ops.csv", predict, only, overhead_ns)


_ROW_OPS = "softmax layernorm rmsnorm gelu"
# Wormhole's `launch_cycles` include the dispatch of a program, which the device's profiler omits.
_NO_DISPATCH_NS = -2500
SPATIAL_SETS = {
    "blackhole-p100a-prefill": _blackhole(3, phase="prefill", grid_x="11"),
    "blackhole-p100a-decode": _blackhole(3, phase="decode", grid_x="11"),
    "blackhole-p100a-64-cores": _blackhole(0, grid_x="8"),
    "blackhole-p100a-elementwise": _elementwise(_P100A, 0, 5),
    "blackhole-p100a-products": _profiled(_P100A, "matmul", 0),
    "blackhole-p100a-rows": _profiled(_P100A, _ROW_OPS, 0),
    "wormhole-elementwise": _elementwise("wormhole", _NO_DISPATCH_NS, 0),
    "wormhole-products": _profiled("wormhole", "matmul", _NO_DISPATCH_NS),
    "wormhole-rows": _profiled("wormhole", _ROW_OPS, _NO_DISPATCH_NS),
    "tpu-v6e-swiglu": MeasurementSet("TPU v6e", "tpu-v6e/swiglu.csv", tpu_swiglu, fit_stride=3),
    "tpu-v6e-paged": _tpu_attention("ragged_paged", 3000, 2),
    "tpu-v6e-unfused": _tpu_attention("xla_unfused", 0, 0),
}
