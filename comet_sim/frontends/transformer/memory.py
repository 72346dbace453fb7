"""What the fullest chip holds in its root memory during a request."""

from typing import NamedTuple

from comet_sim.frontends.transformer.passes import Batching
from comet_sim.frontends.transformer.sizes import (
    Stored,
    cache,
    matrices,
    share,
    size_bytes,
    stages,
    weights,
)
from comet_sim.spec.transformer import Request, Split, Transformer


class Footprint(NamedTuple):
    weight_bytes: int
    kv_cache_bytes: int
    activation_bytes: int


def footprint(model: Transformer, request: Request, split: Split, sequences: int = 1) -> Footprint:
    """At its fullest, if prefill takes `sequences` prompts at a time."""
    own = share(request.batch, split.ep)
    decoded = Batching.of(request.batch, split).sequences * (request.generate > 1)
    active = max(
        _activation_bytes(model, split, sequences, request.prompt),
        _activation_bytes(model, split, decoded, 1),
    )
    found = (
        Footprint(
            size_bytes(weights(model, split, stage)),
            own * size_bytes([cache(model, layers, request.positions, split.tp)]),
            active,
        )
        for stage, layers in enumerate(stages(model, split.pp))
    )
    return max(found, key=sum)


def _activation_bytes(model: Transformer, split: Split, sequences: int, tokens: int) -> int:
    """The residual stream, and the inputs and results of the widest block."""
    own, width = matrices(model, split.tp), model.width
    blocks = [sum(own[name].columns for name in ("qkv", "queries", "expand") if name in own)]
    blocks[0] += own["out"].rows
    if not all(layer.routed for layer in model.layers):
        blocks.append(own["up"].columns + own["down"].rows)
    if model.experts:
        each = width + own["expert up"].columns + own["expert down"].rows
        blocks.append(model.experts.chosen * each)
    widest = max(tokens * max(blocks), model.vocabulary * model.decoder)
    return size_bytes([Stored(sequences * (2 * tokens * width + widest), model.types.activations)])
