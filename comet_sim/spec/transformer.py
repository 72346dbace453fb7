"""A whole transformer by its sizes, and one request to it."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypedDict

from comet_sim.errors import NOWHERE, Place
from comet_sim.spec.dtype import DType


class Layer(NamedTuple):
    """What sets one layer apart from the others of its model."""

    # The keys that a query sees, its own included; 0 for all of them.
    window: int
    # Whether its feed-forward block is routed experts.
    routed: bool

    @property
    def name(self) -> str:
        return "sliding " * bool(self.window) + ("expert layer" if self.routed else "dense layer")


class Experts(NamedTuple):
    total: int
    # How many each token is sent to.
    chosen: int
    hidden: int
    # The joint hidden width of the experts that every token passes through.
    shared_hidden: int


class Latent(NamedTuple):
    """The widths to which latent attention compresses queries (0 for none), and keys and values."""

    query_rank: int
    rank: int


class Types(NamedTuple):
    activations: DType
    cache: DType
    # Of the embeddings, the head, routers, gains and biases.
    other_weights: DType
    attention_weights: DType
    # Of the feed-forward blocks and experts: their first products, and their last.
    up_weights: DType
    down_weights: DType
    # What activations are cast to before a product with a layer's weights.
    operands: DType


@dataclass(frozen=True)
class Transformer:
    name: str
    family: str
    layers: tuple[Layer, ...]
    width: int
    hidden: int
    vocabulary: int
    heads: int
    kv_heads: int
    # Of one head: its queries and keys, the part of those that is rotated, and its values.
    head_size: int
    rotary_size: int
    value_size: int
    latent: Latent | None
    experts: Experts | None
    # A decoder has a causal mask, a cache and a head. An encoder has none of them.
    decoder: bool
    tied_head: bool
    norm: Literal["rms", "layer"]
    # A function of `spec.formula`. If `gated`, its result multiplies a second product.
    activation: str
    gated: bool
    # The products that add a bias: any of "qkv", "out", "mlp" and "router".
    biases: frozenset[str]
    # Whether each head's queries and keys have a norm, and whether each block's result has one.
    head_norms: bool
    result_norms: bool
    # Whether each head has a learned score that takes part in its softmax.
    sinks: bool
    # The bound to which tanh limits the scores of attention; 0 for none.
    score_cap: float
    # The rows of the learned tables of positions and token types.
    learned_positions: int
    # The longest sequence that it was made for; 0 if the file does not say.
    most_positions: int
    types: Types
    place: Place = NOWHERE


class Request(NamedTuple):
    """`batch` prompts of `prompt` tokens. Prefill makes the first of each one's `generate`."""

    batch: int
    prompt: int
    generate: int
    # An expert's popularity falls with its rank to this power; 0 makes all equally popular.
    skew: float = 0
    seed: int = 0
    # The time that the host adds to each token, during which the chips wait.
    host_us: float = 0

    @property
    def positions(self) -> int:
        """The tokens of one sequence that pass through the model. The last one made does not."""
        return self.prompt + self.generate - 1


class Split(NamedTuple):
    """Tensor, pipeline and expert parallelism.

    A chip's number is (stage x ep + group) x tp + rank. The `tp` chips of a group share every
    matrix. The `ep` groups of a stage each have their own sequences and their own experts.
    """

    tp: int = 1
    pp: int = 1
    ep: int = 1

    def __str__(self) -> str:
        return f"tp={self.tp}, pp={self.pp}, ep={self.ep}"


class PartRuns(TypedDict):
    """A kind of layer, the head or some other part of a model, in prefill or in decoding."""

    phase: str
    name: str
    # How many of it the model has, and how often the request runs one.
    count: int
    runs: int
    # How many runs of each group of the report belong to it.
    groups: dict[str, float]


class Served(TypedDict):
    """What the report needs to know of a request to a model. It is saved with the run, as JSON."""

    # The keys of the report's `model` that are known before the run.
    figures: dict[str, Any]
    # The tokens that the request makes or, in an encoder, reads.
    tokens: int
    parts: list[PartRuns]
    # For each group of the report: the step that it runs, and whether that is a "matrix" or a
    # "vector" kernel, a "collective" or a "wait". Decoding's attention has a group for each length.
    steps: dict[str, tuple[str, str]]
