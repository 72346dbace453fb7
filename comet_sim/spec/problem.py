"""What is to be computed: operations on tensors, over named dimensions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from math import prod

from comet_sim.errors import NOWHERE, Place
from comet_sim.spec.window import Window


@dataclass(frozen=True)
class Tensor:
    """A tensor as one operation sees it.

    `dims` are all the dimensions that it depends on, in the order of its axes. Each is an axis of
    its own, except those that together index one of the `windows`.
    """

    name: str
    dims: tuple[str, ...]
    written: bool = False
    windows: tuple[Window, ...] = ()

    @cached_property
    def axes(self) -> tuple[str | Window, ...]:
        """For each axis, the dimension or the window that indexes it."""
        window_of = {dim: window for window in self.windows for dim in window.dims}
        return tuple(dict.fromkeys(window_of.get(dim, dim) for dim in self.dims))

    def shape(self, sizes: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(sizes[axis] if isinstance(axis, str) else axis.size for axis in self.axes)

    def elements(self, extents: Mapping[str, int]) -> int:
        """The room that a tile with these extents needs, its halo included."""
        return prod([extents[a] if isinstance(a, str) else a.elements(extents) for a in self.axes])

    def density(self, extents: Mapping[str, int], sizes: Mapping[str, int]) -> Fraction:
        """The elements that a fill moves for each point of a tile; 1 without windows."""
        return prod((w.density(extents, sizes) for w in self.windows), start=Fraction(1))

    def fetched(self, extents: Mapping[str, int], sizes: Mapping[str, int]) -> float:
        """The elements that a fill of one tile moves, on average over the tiles."""
        points = prod([extents[dim] for dim in self.dims])
        return float(points * self.density(extents, sizes)) if self.windows else points


@dataclass(frozen=True)
class Carry:
    """Marks an operation's output as state that it updates in every step of the loops on `over`.

    Until the first update, reading the state gives `initial`.
    """

    over: str
    initial: float = 0


@dataclass(frozen=True)
class Causal:
    """Only points with `key <= query + (size of key - size of query)` count.

    With a `window`, a query sees only that many keys: its own, and those just before.
    """

    query: str
    key: str
    window: int = 0


@dataclass(frozen=True)
class Operation:
    """Computes one output tensor from its inputs, at every point of its dimensions."""

    name: str
    # In the order of `ins`, which is the order of the operands.
    inputs: tuple[str, ...]
    output: str
    # As declared; `dims` is what the operation really ranges over.
    declared_dims: tuple[str, ...]
    tensors: Mapping[str, Tensor]
    computes: str = ""
    carry: Carry | None = None
    causal: Causal | None = None
    place: Place = NOWHERE
    # The MACs that are reported for each point. It is not 1 where a front end has padded the work
    # to state it as one product, as for a transposed convolution.
    useful: Fraction = Fraction(1)

    @cached_property
    def dims(self) -> tuple[str, ...]:
        """The dimensions that occur in some projection."""
        return tuple(dict.fromkeys(d for tensor in self.tensors.values() for d in tensor.dims))

    @cached_property
    def reduced_dims(self) -> tuple[str, ...]:
        return tuple(d for d in self.dims if d not in self.tensors[self.output].dims)


@dataclass(frozen=True)
class Problem:
    """Operations in the order written, the size of each dimension, and the outer tensors."""

    sizes: Mapping[str, int]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    operations: Mapping[str, Operation]
    place: Place = NOWHERE
    # The tensors that the settings `weight_dtype` and `kv_dtype` apply to. Only the builder reads
    # them, since a mapping states the type of each tensor.
    weights: tuple[str, ...] = field(default=(), compare=False)
    keys_and_values: tuple[str, ...] = field(default=(), compare=False)

    def points(self, operation: Operation) -> int:
        """How many points an operation has, leaving out those that a causal mask hides."""
        mask = operation.causal
        masked = (mask.query, mask.key) if mask else ()
        total = 1
        for dim in operation.dims:
            if dim not in masked:
                total *= self.sizes[dim]
        if mask is None:
            return total
        keys = self.sizes[mask.key]
        rows = min(self.sizes[mask.query], keys)
        window = mask.window or keys

        def seen(queries: int) -> int:
            """The keys that are seen in all by the queries at the first `queries` places."""
            growing = min(queries, window)
            return growing * (growing + 1) // 2 + (queries - growing) * window

        return total * (seen(keys) - seen(keys - rows))
