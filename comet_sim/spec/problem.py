"""What is to be computed: operations on tensors, over named dimensions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from comet_sim.errors import NOWHERE, Place


@dataclass(frozen=True)
class Tensor:
    """A tensor as one operation sees it. `dims` names the dimension of each axis."""

    name: str
    dims: tuple[str, ...]
    written: bool = False


@dataclass(frozen=True)
class Carry:
    """Marks an operation's output as state that it updates in every step of the loops on `over`.

    Until the first update, reading the state gives `initial`.
    """

    over: str
    initial: float = 0


@dataclass(frozen=True)
class Causal:
    """Only points with `key <= query + (size of key - size of query)` count."""

    query: str
    key: str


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
        return total * (rows * (keys - rows) + rows * (rows + 1) // 2)
