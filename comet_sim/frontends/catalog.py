"""The shipped workloads: problem files, with their constants worked out."""

from collections.abc import Mapping
from math import prod
from typing import Any

from comet_sim.formats.builder_settings import SETTING_NAMES, constant, read_settings
from comet_sim.formats.shipped import folder
from comet_sim.formats.values import Value
from comet_sim.formats.yamlfile import read
from comet_sim.spec.collective import AUTO

WORKLOADS = {
    "gemm": "a matrix product",
    "gemm-gemm": "two matrix products in a chain",
    "gemm-softmax": "a matrix product, then the softmax of each row",
    "gemm-layernorm": "a matrix product, then the layer norm of each row",
    "gemm-rmsnorm": "a matrix product, then the RMS norm of each row",
    "softmax": "the softmax of each row",
    "layernorm": "the layer norm of each row, with gain and bias",
    "rmsnorm": "the RMS norm of each row, with gain",
    "gelu": "the GELU of each element",
    "swiglu": "the gated feed-forward block of three matrix products",
    "attention": "attention with batch, heads, grouped queries, a causal mask or decoding",
    "transformer-layer": "a decoder layer: norms, projections, attention and SwiGLU",
}


def workload_document(name: str, constants: Mapping[str, object]) -> dict[str, Any]:
    """The `problem` and `const` of a shipped workload, with `constants` over its defaults."""
    document: dict[str, Any] = read(folder("workloads") / f"{name}.yaml").plain()
    defaults = document["const"]
    # The default widths follow `dtype`.
    usual = read_settings({k: v for k, v in constants.items() if k.casefold() == "dtype"})
    for setting in SETTING_NAMES:
        found = getattr(usual, setting)
        defaults.setdefault(setting, AUTO if found is None else str(found).lower())
    given = {}
    for key, item in constants.items():
        value = constant(key, item)
        known = value.holding(key).choice(defaults, f"constant of {name}:")
        given[known] = value.called(known)
    const: dict[str, Any] = {}
    for key, default in defaults.items():
        if key in SETTING_NAMES:
            const[key] = given[key].text() if key in given else default
        elif key == "causal":
            const[key] = given.get(key, constant(key, default)).flag()
        elif key in given:
            const[key] = given[key].integer(least=1)
        else:
            # A default may be a product of numbers and earlier constants, as in `4 x width`.
            const[key] = prod(const.get(term) or int(term) for term in default.split(" x "))
    if "heads" in const:
        _fit_attention(document["problem"], const, given)
    elif const.get("batch", 1) > 1:
        _add_batch(document["problem"])
    return {"const": const, "problem": document["problem"]}


def _add_batch(problem: dict[str, Any]) -> None:
    problem["dimensions"].insert(0, "G")
    problem["instance"]["G"] = "batch"
    for operation in problem["operations"]:
        operation["dimensions"].insert(0, "G")
        for tensor in operation["tensors"]:
            tensor["projection"].insert(0, [["G"]])


def _fit_attention(problem: dict[str, Any], const: dict[str, Any], given: dict[str, Value]) -> None:
    heads, groups = const["heads"], const["kv_heads"]
    if heads % groups:
        cause = f"kv_heads is {groups}, which does not divide the {heads} heads"
        raise given["kv_heads"].error(cause, "Each head of K and V serves equally many queries.")
    problem["instance"]["H"] = heads // groups
    if "window" in given:
        if "causal" in given and not const["causal"]:
            cause = "a sliding window is a causal mask, but causal is false"
            raise given["causal"].error(cause, "Leave out one of the two.")
        const["causal"] = True
    # Keys that are too old for every query's window are never read.
    keys = const["window"] + const["tokens"] - 1
    if keys < const["context"]:
        problem["instance"]["N"] = keys
    projects_keys = "K" not in problem["io"]["ins"].split(", ")
    if const["context"] < const["tokens"] and (const["causal"] or projects_keys):
        cause = f"context is {const['context']}, fewer than the {const['tokens']} tokens"
        raise given["context"].error(cause, "The context includes the tokens themselves.")
    for operation in problem["operations"]:
        if "causal" not in operation:
            continue
        if not const["causal"]:
            del operation["causal"]
        elif const["window"] < min(keys, const["context"]):
            operation["causal"]["window"] = const["window"]
        if projects_keys and const["context"] > const["tokens"]:
            _read_from_cache(problem["io"], operation)


def _read_from_cache(io: dict[str, str], operation: dict[str, Any]) -> None:
    for tensor in operation["tensors"]:
        if (name := tensor["name"]) in ("K", "V"):
            tensor["name"] = f"{name}Cache"
            for key in ("ins", "computes"):
                operation[key] = operation[key].replace(name, tensor["name"])
            io["ins"] += f", {tensor['name']}"
            io["outs"] += f", {name}"
            io["kv"] += f", {tensor['name']}"
