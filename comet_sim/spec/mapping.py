"""A mapping tree as its file gives it, with constants filled in.

`number` is a node's place in file order, bindings included, which is how COMET numbers nodes.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from comet_sim.errors import NOWHERE, Place
from comet_sim.spec.dtype import DType

Binding = Literal["sequential", "pipeline", "parallel", "sharing"]

# The types of an operation. Those of a vector unit can be joined, as in `add+exp`.
MATRIX_TYPES = ("gemm", "convolution")
VECTOR_TYPES = ("add", "mult", "div", "max", "exp", "sqrt", "rowsum", "rowmax", "softmax")


def combine_operation(step_type: str) -> str:
    """How an operation of this type joins the parts of a reduction: "max" or "add"."""
    return "max" if step_type.endswith("rowmax") else "add"


@dataclass(frozen=True)
class Entry:
    """One tensor's part of a tile: the levels that it moves between, and its loop factors.

    The file gives these as parallel lists, and an entry is one position in them.
    """

    tensor: str
    tag: str
    target: str
    child: str
    dtype: DType
    # One map for each factor string: one on a temporal tile, mesh X then Y on a spatial one.
    factors: tuple[Mapping[str, int], ...]
    rmw: bool = False

    def factor(self, dim: str) -> int:
        product = 1
        for factors in self.factors:
            product *= factors.get(dim, 1)
        return product


@dataclass(frozen=True)
class Tile:
    """A node of temporal loops, or of spatial ones that spread its children over instances."""

    number: int
    temporal: bool
    entries: tuple[Entry, ...]
    # Innermost first.
    permutation: tuple[str, ...]
    children: tuple[Node, ...]
    # `bindings[k]` joins `children[k]` to `children[k + 1]`.
    bindings: tuple[Binding, ...] = ()
    # On the root: the dimensions whose factors may overshoot their size.
    pad: tuple[str, ...] = ()
    # For messages: the constants that gave the factors of each dimension, with their values.
    constants: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    place: Place = NOWHERE
    # On the root: check the fit by what is live at once, and not by COMET's running figure.
    fit_live: bool = False
    # On the root: the tensors that stay in the level beneath it, and never go to the root memory.
    keep: tuple[str, ...] = ()
    # On the root: the dimensions whose factors may overshoot, and whose last tile is smaller.
    remainder: tuple[str, ...] = ()
    # The size of the parts that this tile cuts, where that is less than the tiles beneath cover.
    tile_size: Mapping[str, int] = field(default_factory=dict)
    # On a temporal tile: the dimensions whose tiles are numbered together and dealt in waves.
    deal: tuple[str, ...] = ()
    # The tiles are numbered in bands of this many along a dimension.
    band: Mapping[str, int] = field(default_factory=dict)
    # The dealt dimension whose tiles go in pairs: the first with the last, and so on inward.
    pair: str = ""
    # On a spatial tile: how many dealt tiles its children take at a time.
    instances: int = 1
    # On a spatial tile: whether children that need the same tile may get it from one transfer.
    multicast: bool = True

    @property
    def uneven_keys(self) -> list[str]:
        """The keys that it has of those which make some tasks of a statement unlike the others."""
        return [key for key in ("remainder", "tile_size", "deal") if getattr(self, key)]

    @property
    def step(self) -> Step | None:
        """The operation node of a leaf, and None for any other tile."""
        first = self.children[0]
        return first if isinstance(first, Step) else None


@dataclass(frozen=True)
class Step:
    """An `Operation` node: what the compute unit does in one iteration of its leaf."""

    number: int
    operation: str
    # Lower case.
    type: str
    # In the order written, which COMET's systolic array depends on.
    primitive: Mapping[str, int]
    tile_steps: Mapping[str, Mapping[str, int]]
    reduction_dims: tuple[str, ...] = ()
    reduction_factors: tuple[int, ...] = ()
    rmw: bool = False
    specd: bool = False
    place: Place = NOWHERE
    # The types in which its leaf reads the operation's inputs. A unit's rate may depend on them.
    operand_dtypes: tuple[DType, ...] = ()


@dataclass(frozen=True)
class Collective:
    """A node that exchanges one tensor among the instances of a level."""

    number: int
    type: str
    level: str
    source_levels: tuple[str, ...]
    destination_levels: tuple[str, ...]
    dimension: str
    tensor: str
    dtype: DType
    # "add", "max" or "mult", and "" where the file gives none.
    reduction_op: str = ""
    tag: str = ""
    spatial_factor: int = 0
    wb_output: bool = False
    algorithm: str = "auto"
    chunks: int = 1
    place: Place = NOWHERE


Node = Tile | Step | Collective


def walk(node: Node) -> Iterator[Node]:
    """A node and everything beneath it, in file order."""
    yield node
    if isinstance(node, Tile):
        for child in node.children:
            yield from walk(child)
