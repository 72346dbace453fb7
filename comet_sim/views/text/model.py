"""A whole model as text: the figures of a request, and what `show` says of the model."""

import textwrap
from typing import Any

from comet_sim.views import readable
from comet_sim.views.text.tables import FigureTable

Json = dict[str, Any]


def request_headlines(model: Json) -> list[tuple[str, str]]:
    request = ", ".join(f"{key} {model[key]:,}" for key in ("batch", "prompt", "generate"))
    times = f"first after {readable.duration(model['time_to_first_token_ms'] * 1e3)}"
    if model["time_per_token_ms"] is not None:
        times += f", then one every {readable.duration(model['time_per_token_ms'] * 1e3)}"
    rate = model["tokens_per_second"]
    times += f"; {rate:,.0f}" if rate >= 100 else f"; {rate:.3g}"
    times += f" a second, {readable.energy(model['joules_per_token'] * 1e12)} each"
    parts = {
        "weight_bytes": "weights",
        "kv_cache_bytes": "cache",
        "activation_bytes": "activations",
    }
    memory = ", ".join(f"{name} {readable.size(model[key])}" for key, name in parts.items())
    if capacity := model["fullest_chip"]["capacity_bytes"]:
        held = sum(model["fullest_chip"][key] for key in parts)
        memory += f"; the fullest chip is {readable.percent(held / capacity)} full"
    return [
        ("Model", f"{model['name']}, {readable.count(model['parameters'])} parameters; {request}"),
        ("Tokens", times),
        ("Memory", memory),
    ]


def layers(found: Json) -> FigureTable:
    rows = [
        (f"{each['phase']} {each['name']}", f"{each['count']:,}", *_cells(each, found))
        for each in found["model"]["layers"]
    ]
    return FigureTable("Layers", ("Layer", "in model", *_HEADER), rows)


def steps(found: Json) -> FigureTable:
    """The steps that take most time in all, first."""
    named = sorted(found["model"]["steps"].items(), key=lambda x: -x[1]["runs"] * x[1]["time_us"])
    rows = [(name, *_cells(each, found)) for name, each in named]
    return FigureTable("Kernels and collectives", ("Step", *_HEADER), rows)


_HEADER = ("runs", "time each", "MACs each", "energy each", "of all time")


def _cells(row: Json, found: Json) -> tuple[str, ...]:
    return (
        f"{row['runs']:,}",
        readable.duration(row["time_us"]),
        readable.count(row["macs"]),
        readable.energy(row["energy_pj"]),
        readable.percent(row["runs"] * row["time_us"] / found["time_us"]),
    )


def model_text(found: Json) -> str:
    macs = "{layer_weight_macs_per_token:,} in the layers, {head_macs_per_token:,} in the head"
    rows = {
        "Parameters": f"{found['parameters']:,}, which take {readable.size(found['weight_bytes'])}",
        "Cache": f"{found['kv_cache_elements_per_token']:,} elements a token",
        "MACs a token": macs.format_map(found),
        "Layers": ", ".join(f"{count} x {name}" for name, count in found["layers"].items()),
        "Sizes": "  ".join(f"{name}={size}" for name, size in found["sizes"].items()),
        "Types": "  ".join(f"{role}={name}" for role, name in found["dtypes"].items()),
    }
    lines = [readable.plain(f"{found['name']}: a model of the type {found['model_type']}"), ""]
    for title, text in rows.items():
        lines += textwrap.wrap(
            text, 100, initial_indent=title.ljust(14), subsequent_indent=" " * 14
        )
    hint = "Describe a request with --set batch=, prompt= and generate=."
    return "\n".join([*lines, "", hint])
