"""The weights and the cache of a transformer: as a whole, and one chip's part under a split."""

from collections.abc import Iterable, Iterator, Sequence
from math import ceil
from typing import NamedTuple

from comet_sim.spec.dtype import DType
from comet_sim.spec.transformer import Layer, Split, Transformer


class Matrix(NamedTuple):
    """Weights that turn `rows` elements into `columns`."""

    rows: int
    columns: int
    dtype: DType
    bias: bool = False

    @property
    def elements(self) -> int:
        return self.rows * self.columns


class Stored(NamedTuple):
    elements: int
    dtype: DType


def share(size: int, parts: int) -> int:
    """The largest of `parts` nearly equal parts."""
    return -(-size // parts)


def matrices(model: Transformer, tp: int = 1) -> dict[str, Matrix]:
    """One chip's part of each kind of matrix that the model has, split as in Megatron-LM.

    Products that share their input are joined, as serving libraries do. Every chip has the whole
    of a router and of latent attention's compression, and at least one head of keys and values.
    """
    types, width, heads = model.types, model.width, model.heads // tp
    dtype, bias = types.attention_weights, "qkv" in model.biases
    queries = heads * model.head_size
    if latent := model.latent:
        plain_size = model.head_size - model.rotary_size
        compressed = latent.query_rank + latent.rank + model.rotary_size
        found = {
            "compress": Matrix(width, compressed, dtype, bias),
            "queries": Matrix(latent.query_rank or width, queries, dtype),
            "expand": Matrix(latent.rank, heads * (plain_size + model.value_size), dtype),
        }
    else:
        found = {"qkv": Matrix(width, queries + cache_elements(model, tp), dtype, bias)}
    found["out"] = Matrix(heads * model.value_size, width, dtype, "out" in model.biases)
    found["head"] = Matrix(width, share(model.vocabulary, tp), types.other_weights)
    blocks = {"": model.hidden}
    if experts := model.experts:
        blocks |= {"expert ": experts.hidden, "shared ": experts.shared_hidden}
        bias = "router" in model.biases
        found["router"] = Matrix(width, experts.total, types.other_weights, bias)
    for block, hidden in blocks.items():
        if own := share(hidden, tp):
            bias = "mlp" in model.biases
            found[f"{block}up"] = Matrix(width, own * (1 + model.gated), types.up_weights, bias)
            found[f"{block}down"] = Matrix(own, width, types.down_weights, bias)
    return found


def _used(model: Transformer, layer: Layer, tp: int, experts: int) -> list[tuple[Matrix, int]]:
    """A layer's matrices, each with its number of copies if the layer has `experts` experts."""
    own = ("router", "expert ", "shared ") if layer.routed else ("up", "down")
    return [
        (matrix, experts if name.startswith("expert ") else 1)
        for name, matrix in matrices(model, tp).items()
        if name.startswith(("qkv", "compress", "queries", "expand", "out", *own))
    ]


def layer_macs_per_token(model: Transformer) -> int:
    """The products with the weights of all layers. Those of attention itself are left out."""
    chosen = model.experts.chosen if model.experts else 0
    return sum(
        matrix.elements * copies * model.layers.count(layer)
        for layer in set(model.layers)
        for matrix, copies in _used(model, layer, 1, chosen)
    )


def stages(model: Transformer, pp: int) -> list[Sequence[Layer]]:
    """The layers of each stage. Where they do not divide, the last stage is one with fewer."""
    count = len(model.layers)
    return [model.layers[share(count * i, pp) : share(count * (i + 1), pp)] for i in range(pp)]


def weights(model: Transformer, split: Split, stage: int) -> Iterator[Stored]:
    """All that one chip of a stage holds."""
    other, layers = model.types.other_weights, stages(model, split.pp)[stage]
    norm = model.width * (2 if model.norm == "layer" else 1)
    gains = norm * (4 if model.result_norms else 2) + 2 * model.head_size * model.head_norms
    gains += sum(model.latent or ()) + model.heads // split.tp * model.sinks
    experts = model.experts.total // split.ep if model.experts else 0
    for layer in dict.fromkeys(layers):
        for matrix, copies in _used(model, layer, split.tp, experts):
            copies *= layers.count(layer)
            yield Stored(copies * matrix.elements, matrix.dtype)
            yield Stored(copies * matrix.columns * matrix.bias, other)
    yield Stored(gains * len(layers), other)
    table = share(model.vocabulary, split.tp) * model.width
    if stage == 0:
        yield Stored(table + model.learned_positions * model.width, other)
    if stage == split.pp - 1:
        own_head = model.decoder and (stage > 0 or not model.tied_head)
        yield Stored(norm + table * own_head, other)


def parameters(model: Transformer) -> int:
    """Tied weights count once, and an encoder has no pooler and no head."""
    return sum(each.elements for each in weights(model, Split(), 0))


def size_bytes(stored: Iterable[Stored]) -> int:
    return sum(ceil(each.dtype.size_bits(each.elements) / 8) for each in stored)


def cache_elements(model: Transformer, tp: int = 1) -> int:
    """One chip's keys and values for one token of one layer; compressed, in latent attention."""
    if model.latent:
        return model.latent.rank + model.rotary_size
    return share(model.kv_heads, tp) * (model.head_size + model.value_size)


def cache(model: Transformer, layers: Sequence[Layer], positions: int, tp: int = 1) -> Stored:
    """One chip's cache for one sequence. A layer with a window keeps only that many tokens."""
    tokens = sum(min(layer.window or positions, positions) for layer in layers)
    return Stored(tokens * cache_elements(model, tp) * model.decoder, model.types.cache)
