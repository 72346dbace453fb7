"""The sets of measurements of whole models, and the fit of each framework's host cost.

Usage: python -m benchmarks.accuracy_models

prints the host costs that give the least mean error. Nothing else is fitted on these sets.
"""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import comet_sim
from benchmarks.accuracy_points import MeasurementSet, Point

# For each step of a request, whatever the batch. `--set host_us=` adds the same to a run.
HOST_US = {"TensorRT-LLM": 1500, "vLLM": 2700, "tt-metal": 8500}
# The A100 of these rows is taken to be the one with 40 GB.
_ARCHS = {"H100-SXM": ("h100", {}), "A100-SXM-40": ("a100", {"HBM.bw": "1555GB/s"})}
_KEYS = {
    "layers": "num_hidden_layers",
    "width": "hidden_size",
    "hidden": "intermediate_size",
    "heads": "num_attention_heads",
    "kv_heads": "num_key_value_heads",
    "head_size": "head_dim",
    "vocab": "vocab_size",
    "vocabulary": "vocab_size",
}
# Tenstorrent's demo makes up to so many tokens.
_DEMO_TOKENS = 200
# The host costs are fitted on one row in so many.
_FIT_STRIDE = 3


def _simulated(row, arch, chips, constants):
    """The report of a request to the row's model, split over the chips by tensor parallelism."""
    config = {key: row[column] for column, key in _KEYS.items() if column in row}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "config.json")
        path.write_text(json.dumps({"model_type": "llama", **config}), encoding="utf-8")
        job = comet_sim.load(path, arch=arch, chips=chips, constants={"tp": chips, **constants})
    return comet_sim.simulate(job).to_dict()


def _point(framework, case, measured_ns, predicted_ns, tokens):
    point = Point(framework, case, case, measured_ns, predicted_ns, overhead_weight=tokens)
    return point.with_overhead(HOST_US[framework] * 1e3)


def gpu_requests(rows, settings):
    for row in rows:
        arch, figures = _ARCHS[row["gpu"]]
        request = {
            "batch": row["batch"],
            "prompt": row["prompt_tokens"],
            "generate": row["new_tokens"],
        }
        found = _simulated(row, arch, row["gpus"], {"dtype": "fp16"} | request | figures | settings)
        case = f"{row['model'].partition('/')[2]} on {row['gpus']}, {' x '.join(request.values())}"
        times_ns = float(row["time_ms"]) * 1e6, found["time_us"] * 1e3
        yield _point(row["framework"], case, *times_ns, int(row["new_tokens"]))


def wormhole_tokens(rows, settings, *, first):
    """The time of a later token or, with `first`, of the first. The demo prefills one at a time."""
    for row in rows:
        constants = {
            "batch": 1 if first else row["batch"],
            "prompt": row["prompt_tokens"],
            "generate": 1 if first else _DEMO_TOKENS,
            "weight_dtype": row["other_weights_dtype"],
            "up_dtype": row["gate_up_dtype"],
            "kv_dtype": row["kv_dtype"],
        }
        model = _simulated(row, "wormhole", row["chips"], constants | settings)["model"]
        case = " ".join(row[key] for key in ("model", "device", "mode", "batch", "prompt_tokens"))
        times_ms = 1e3 / float(row["decode_tokens_per_s_per_user"]), model["time_per_token_ms"]
        if first:
            times_ms = float(row["first_token_ms"]), model["time_to_first_token_ms"]
        yield _point("tt-metal", case, *(ms * 1e6 for ms in times_ms), 1)


def _gpus(chip, *, several):
    def includes(row):
        return row["gpu"].startswith(chip) and (row["gpus"] != "1") == several

    return MeasurementSet(chip, "gpu-models/times.csv", gpu_requests, includes)


def _wormhole(*, first):
    predict = partial(wormhole_tokens, first=first)
    return MeasurementSet("Wormhole", "wormhole-llama/llama.csv", predict)


MODEL_SETS = {
    "models-h100": _gpus("H100", several=False),
    "models-h100-several": _gpus("H100", several=True),
    "models-a100": _gpus("A100", several=False),
    "models-a100-several": _gpus("A100", several=True),
    "models-wormhole": _wormhole(first=False),
    "models-wormhole-first": _wormhole(first=True),
}


def fitted_host_us(points):
    """The cost with the least mean error: the weighted median of those that each row asks for."""
    columns = ((p.measured_ns, p.predicted_ns, p.overhead_weight) for p in points)
    measured, predicted, tokens = np.array(list(columns)).T
    wanted_us = HOST_US[points[0].family] + (measured - predicted) / tokens / 1e3
    order = np.argsort(wanted_us)
    weights = np.cumsum((tokens / measured)[order])
    return wanted_us[order[np.searchsorted(weights, weights[-1] / 2)]]


def main():
    for name in ("models-h100", "models-wormhole"):
        points = MODEL_SETS[name].points(sample=slice(None, None, _FIT_STRIDE))
        for framework in dict.fromkeys(point.family for point in points):
            own = [point for point in points if point.family == framework]
            print(f"{framework}: {fitted_host_us(own):,.0f} us a token", flush=True)


if __name__ == "__main__":
    main()
