"""One pass through a transformer, as the kernels and collectives that the chips run in turn."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from comet_sim.frontends.transformer import kernels
from comet_sim.frontends.transformer.kernels import Kernel
from comet_sim.frontends.transformer.routing import route
from comet_sim.frontends.transformer.sizes import Matrix, Stored, matrices, share, size_bytes
from comet_sim.spec.transformer import Layer, Request, Split, Transformer

# What a pass has beside its layers.
HEAD, PIPELINE, HOST = "head", "pipeline", "host"


class Collective(NamedTuple):
    """The same collective in each of several groups of chips, all at once."""

    kind: str
    groups: tuple[tuple[int, ...], ...]
    # As in `spec.scenario.Exchange`.
    size_bytes: int
    pair_bytes: tuple[tuple[int, ...], ...] = ()


class Step(NamedTuple):
    name: str
    # A number is the cycles for which the chips wait.
    work: Kernel | Collective | float
    # The kinds of layer that have it, or one of `HEAD`, `PIPELINE` and `HOST`.
    parts: tuple[str, ...]
    # Of a kernel: how many chips run it, and the MACs that the model needs of it for one sequence.
    # Those leave out padding, and work that chips duplicate.
    chips: int = 0
    macs: int = 0

    @property
    def kind(self) -> str:
        if isinstance(self.work, Kernel):
            return "matrix" if self.work.macs else "vector"
        return "collective" if isinstance(self.work, Collective) else "wait"


class Batching(NamedTuple):
    """How a request's sequences are dealt out. Where they do not divide, the fullest counts."""

    # How many of a stage's `ep` groups get any.
    groups: int
    # How many microbatches are in the pipeline at once, each on a stage of its own.
    microbatches: int
    # In one microbatch of one group.
    sequences: int

    @staticmethod
    def of(batch: int, split: Split) -> "Batching":
        own = share(batch, split.ep)
        sequences = share(own, split.pp)
        return Batching(share(batch, own), share(own, sequences), sequences)


@dataclass(frozen=True)
class Pass:
    """Takes `tokens` tokens of each sequence of a microbatch through every layer."""

    model: Transformer
    request: Request
    split: Split
    batching: Batching
    decoding: bool
    # How many MACs the chip does in the time that it reads a byte.
    macs_per_byte: float

    @property
    def tokens(self) -> int:
        return 1 if self.decoding else self.request.prompt

    @property
    def rows(self) -> int:
        return self.batching.sequences * self.tokens

    @property
    def chips(self) -> int:
        return self.split.tp * self.batching.groups * self.batching.microbatches

    @cached_property
    def counts(self) -> dict[str, int]:
        """How often the steps of each part run."""
        layers = Counter(layer.name for layer in self.model.layers)
        return {**layers, HEAD: 1, PIPELINE: self.batching.microbatches}

    @cached_property
    def windows(self) -> list[int]:
        return sorted({layer.window for layer in self.model.layers})

    def steps(self) -> Iterator[Step]:
        """Each distinct step once. In decoding, the cache has the length of the middle step."""
        model, every = self.model, self._parts(set(self.model.layers))
        residual = kernels.norm(model, self.rows, model.width, adds=True)
        # In the first layer, its two inputs stand for the rows of the embeddings.
        yield Step("attention norm", residual, every, self.chips)
        yield from self._attention_block(every)
        yield from self._closing("attention", every)
        yield Step("mlp norm", residual, every, self.chips)
        if dense := self._parts({layer for layer in model.layers if not layer.routed}):
            yield from self._mlp("", dense)
        if routed := self._parts({layer for layer in model.layers if layer.routed}):
            yield from self._expert_block(routed)
        yield from self._closing("mlp", every)
        yield from self._handing_on()
        yield from self._head()

    def attention(self, window: int, keys: int) -> Step:
        """That of the layers with `window`, on a cache of `keys` tokens."""
        model, tp, batch = self.model, self.split.tp, self.batching.sequences
        parts = self._parts({layer for layer in model.layers if layer.window == window})
        if model.latent and self.decoding:
            kernel = kernels.latent_decoding(model, tp, batch, keys)
            macs = model.heads * keys * (2 * model.latent.rank + model.rotary_size)
        else:
            kernel = kernels.attention(model, tp, batch, self.tokens, keys, window)
            macs = kernel.macs * tp // batch
        return Step("sliding " * bool(window) + "attention", kernel, parts, self.chips, macs)

    def _parts(self, layers: set[Layer]) -> tuple[str, ...]:
        return tuple(sorted(layer.name for layer in layers))

    @cached_property
    def _own(self) -> dict[str, Matrix]:
        return matrices(self.model, self.split.tp)

    @cached_property
    def _whole(self) -> dict[str, Matrix]:
        return matrices(self.model)

    def _product(self, name: str, parts: tuple[str, ...]) -> Step:
        kernel = kernels.product(self.model, self._own[name], self.rows)
        return Step(name, kernel, parts, self.chips, self.tokens * self._whole[name].elements)

    def _bytes(self, elements: int) -> int:
        return size_bytes([Stored(elements, self.model.types.activations)])

    def _attention_block(self, parts: tuple[str, ...]) -> Iterator[Step]:
        model, tp, rows = self.model, self.split.tp, self.rows
        heads = model.heads // tp + (1 if model.latent else share(model.kv_heads, tp))
        yield self._product("compress" if model.latent else "qkv", parts)
        if model.latent:
            latent_norms = kernels.norm(model, rows, sum(model.latent))
            yield Step("latent norms", latent_norms, parts, self.chips)
            yield self._product("queries", parts)
        if model.head_norms:
            head_norms = kernels.norm(model, rows * heads, model.head_size)
            yield Step("head norms", head_norms, parts, self.chips)
        if model.rotary_size:
            rotation = kernels.rotation(rows, heads, model.rotary_size)
            yield Step("rotary", rotation, parts, self.chips)
        absorbed = self._absorbed(parts) if model.latent and self.decoding else []
        if model.latent:
            yield absorbed[0] if absorbed else self._product("expand", parts)
        keys = self.request.prompt + self.decoding * (self.request.generate // 2)
        for window in self.windows:
            yield self.attention(window, min(keys, self.decoding * window or keys))
        yield from absorbed[1:]
        yield self._product("out", parts)

    def _absorbed(self, parts: tuple[str, ...]) -> list[Step]:
        """Decoding leaves the cache compressed, and applies "expand" to queries and results."""
        model, whole = self.model, self._own["expand"]
        halves = {
            "absorb keys": whole._replace(
                rows=model.head_size - model.rotary_size, columns=whole.rows
            ),
            "absorb values": whole._replace(columns=model.value_size),
        }
        heads = model.heads // self.split.tp
        return [
            Step(
                name,
                kernels.product(model, matrix, self.rows, heads),
                parts,
                self.chips,
                model.heads * matrix.elements,
            )
            for name, matrix in halves.items()
        ]

    def _mlp(self, block: str, parts: tuple[str, ...]) -> Iterator[Step]:
        activation = kernels.activation(self.model, self.rows, self._own[f"{block}down"].rows)
        yield self._product(f"{block}up", parts)
        yield Step(f"{block}activation", activation, parts, self.chips)
        yield self._product(f"{block}down", parts)

    def _expert_block(self, parts: tuple[str, ...]) -> Iterator[Step]:
        model, (tp, _, ep), batching = self.model, self.split, self.batching
        experts = model.experts
        assert experts
        yield self._product("router", parts)
        yield Step("gating", kernels.gating(self.rows, experts.total), parts, self.chips)
        tokens = tuple(self.rows * (group < batching.groups) for group in range(ep))
        break_even_rows = self.macs_per_byte * model.types.up_weights.bits / 8
        routed = route(experts, tokens, self.request.skew, self.request.seed, break_even_rows)
        # All wait for the busiest group. So many run its kernels that the total work is right.
        chips = tp * batching.microbatches * round(routed.busy_groups)
        rows, row_bytes = share(routed.rows, routed.active), self._bytes(model.width)
        sent = tuple(tuple(count * row_bytes for count in own) for own in routed.pairs)
        groups = tuple(
            tuple((stage * ep + group) * tp + rank for group in range(ep))
            for stage in range(batching.microbatches)
            for rank in range(tp)
        )

        def product(name: str) -> Step:
            kernel = kernels.product(model, self._own[name], rows, routed.active)
            macs = self.tokens * experts.chosen * self._whole[name].elements
            return Step(name, kernel, parts, chips, macs)

        if ep > 1:
            yield Step("dispatch", Collective("alltoall", groups, 0, sent), parts)
        yield product("expert up")
        activation = kernels.activation(model, routed.rows, self._own["expert down"].rows)
        yield Step("expert activation", activation, parts, chips)
        yield product("expert down")
        if ep > 1:
            returned = tuple(zip(*sent, strict=True))
            yield Step("combine", Collective("alltoall", groups, 0, returned), parts)
        mixing = kernels.mixing(self.rows, experts.chosen, model.width)
        yield Step("mixing", mixing, parts, self.chips)
        if experts.shared_hidden:
            yield from self._mlp("shared ", parts)

    def _closing(self, block: str, parts: tuple[str, ...]) -> Iterator[Step]:
        """Sums a block's result over the chips that share its matrices."""
        if self.split.tp > 1:
            size = self._bytes(self.rows * self.model.width)
            yield Step(f"{block} allreduce", Collective("allreduce", self._sharers, size), parts)
        if self.model.result_norms:
            kernel = kernels.norm(self.model, self.rows, self.model.width)
            yield Step(f"{block} result norm", kernel, parts, self.chips)

    @cached_property
    def _sharers(self) -> tuple[tuple[int, ...], ...]:
        """The groups of `tp` chips that are at work."""
        tp, _, ep = self.split
        return tuple(
            tuple((stage * ep + group) * tp + rank for rank in range(tp))
            for stage in range(self.batching.microbatches)
            for group in range(self.batching.groups)
        )

    def _handing_on(self) -> Iterator[Step]:
        """Each chip sends its copy of the residual stream to its peer in the next stage."""
        tp, pp, ep = self.split
        pairs = tuple(
            (stage * ep * tp + chip, (stage + 1) * ep * tp + chip)
            for stage in range(pp - 1)
            for chip in range(self.batching.groups * tp)
        )
        if pairs:
            sent = ((0, self._bytes(self.rows * self.model.width)), (0, 0))
            yield Step("send", Collective("alltoall", pairs, 0, sent), (PIPELINE,))

    def _head(self) -> Iterator[Step]:
        """A decoder scores the vocabulary for the last position of each sequence."""
        model, head = self.model, self._own["head"]
        rows = self.batching.sequences if model.decoder else self.rows
        yield Step(
            "last norm", kernels.norm(model, rows, model.width, adds=True), (HEAD,), self.chips
        )
        if model.decoder:
            kernel = kernels.product(model, head, rows)
            yield Step("head", kernel, (HEAD,), self.chips, self._whole["head"].elements)
        if model.decoder and self.split.tp > 1:
            size = self._bytes(rows * head.columns * self.split.tp)
            yield Step("logits allgather", Collective("allgather", self._sharers, size), (HEAD,))
