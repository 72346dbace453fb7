"""The job of one request to a whole model, and what `show` says of the model."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from comet_sim.errors import InputError
from comet_sim.formats.values import Value
from comet_sim.frontends.transformer import sizes
from comet_sim.frontends.transformer.memory import footprint
from comet_sim.loading.transformer.chain import chained, links_of, part_runs
from comet_sim.loading.transformer.mapped import Mapped
from comet_sim.loading.transformer.phases import (
    Phase,
    part_cycles,
    phases,
    waiting_cycles,
    working_cycles,
)
from comet_sim.loading.transformer.roofline import Roofline
from comet_sim.loading.transformer.settings import Asked, read_asked
from comet_sim.loading.transformer.split import choose_split
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Job
from comet_sim.spec.transformer import Served, Split, Transformer

# Simulated time is 64 bits of ticks. This leaves room for a run 30 times slower than its roofline.
_MOST_CYCLES = 3e13


def load_request(
    path: str, hardware: Hardware, constants: Mapping[str, Value], warnings: list[str]
) -> Job:
    asked = read_asked(path, constants, warnings)
    model, request = asked.model, asked.request
    mapped = Mapped(hardware, asked.builder, model.types.activations, model.place)
    roofline = Roofline(hardware, mapped.chip, model.types.activations)

    def rough_cycles(split: Split) -> float:
        own = phases(asked, hardware, split, roofline.macs_per_byte)
        timed = ((phase, part_cycles(phase.one, roofline.cycles)) for phase in own)
        return sum(working_cycles(*each) + waiting_cycles(*each) for each in timed)

    split = choose_split(asked, hardware, rough_cycles)
    host_cycles = request.generate * request.host_us * 1e3 * hardware.frequency_ghz
    if (cycles := rough_cycles(split) + host_cycles) > _MOST_CYCLES:
        cause = (
            f"this request takes {cycles:.0e} cycles or more, and the limit is {_MOST_CYCLES:.0e}"
        )
        raise InputError(cause, model.place, "Use a smaller batch, prompt or generate.")
    run = phases(asked, hardware, split, roofline.macs_per_byte)
    links = [links_of(phase, mapped, interpolate=asked.interpolate) for phase in run]
    held = footprint(model, request, split, run[0].one.batching.sequences)
    whole = footprint(model, request, Split(), request.batch)
    served = Served(
        figures={
            "name": model.name,
            **{name: getattr(request, name) for name in ("batch", "prompt", "generate")},
            **split._asdict(),
            "parameters": sizes.parameters(model),
            "weight_bytes": whole.weight_bytes,
            "kv_cache_bytes": whole.kv_cache_bytes,
            "activation_bytes": held.activation_bytes * run[0].one.chips,
            "fullest_chip": held._asdict() | {"capacity_bytes": hardware.root_bytes or None},
        },
        tokens=request.batch * (request.generate if model.decoder else request.prompt),
        parts=[part for each in zip(run, links, strict=True) for part in part_runs(*each)],
        steps={link.name: (link.step.name, link.step.kind) for own in links for link in own},
    )
    return Job(
        hardware,
        chained(links, mapped),
        notes=_notes(asked, hardware, run[0]),
        root_bytes=sum(held) if hardware.root_bytes else 0,
        served=served,
    )


def _notes(asked: Asked, hardware: Hardware, prefill: Phase) -> tuple[str, ...]:
    notes, split = [], prefill.one.split
    if hardware.chips > 1:
        chosen = [name for name in Split._fields if name not in asked.degrees]
        how = f"; {', '.join(chosen)} chosen by a roofline estimate" if chosen else ""
        notes.append(f"split over the chips as {split}{how}")
    if prefill.passes > 1:
        notes.append(f"prefill takes the prompts in {prefill.passes} turns")
    return tuple(notes)


def describe_model(path: str, constants: Mapping[str, Value]) -> dict[str, Any]:
    warnings: list[str] = []
    model = read_asked(path, constants, warnings).model
    return {
        "name": model.name,
        "model_type": model.family,
        "parameters": sizes.parameters(model),
        "weight_bytes": sizes.size_bytes(sizes.weights(model, Split(), 0)),
        "kv_cache_elements_per_token": sizes.cache(model, model.layers, 1).elements,
        "layer_weight_macs_per_token": sizes.layer_macs_per_token(model),
        "head_macs_per_token": model.decoder * model.width * model.vocabulary,
        "layers": dict(Counter(layer.name for layer in model.layers)),
        "sizes": _sizes(model),
        "dtypes": {role: dtype.name for role, dtype in model.types._asdict().items()},
        "warnings": warnings,
    }


def _sizes(model: Transformer) -> dict[str, int]:
    names = ("width", "hidden", "vocabulary", "heads", "kv_heads", "head_size", "value_size")
    found = {name: getattr(model, name) for name in names}
    found["window"] = max(layer.window for layer in model.layers)
    for lead, part in (("latent", model.latent), ("experts", model.experts)):
        found |= {f"{lead}_{name}": size for name, size in part._asdict().items()} if part else {}
    return {name: size for name, size in found.items() if size}
