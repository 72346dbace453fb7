"""The interface of a compute unit. Each kind implements it in its own file in `machine/units/`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, ClassVar, Literal, NamedTuple

from comet_sim.errors import NOWHERE, Place

# The part that a dimension plays in `batch` products of an M x K by a K x N matrix.
Role = Literal["m", "n", "k", "batch"]
# What an attribute may hold: a whole number from 1, a number from 0, a number above 0, a number
# up to 1, or one of several words.
Values = Literal["count", "number", "rate", "share"] | tuple[str, ...]


class UnitWork(NamedTuple):
    """A piece of work for one unit: the same primitive, `repeats` times in a row.

    A vector unit is not told the roles of the dimensions: all its elements are in `n`.
    """

    # The operation's type, such as "gemm" or "add+exp".
    type: str
    # The extents of one primitive.
    m: int = 1
    n: int = 1
    k: int = 1
    batch: int = 1
    repeats: int = 1
    # The points of the operation that are covered. The last primitives may be partly empty.
    points: int = 1
    # How many dimensions the operation has.
    dimensions: int = 3
    # The dimension that the mapping asks to stream through the unit.
    streamed: Role = "m"
    # The length of a sum that the mapping asks the unit to accumulate in place; 0 for none.
    accumulated_length: int = 0

    @property
    def volume(self) -> int:
        """The points of one full primitive."""
        return self.m * self.n * self.k * self.batch


class UnitCost(NamedTuple):
    cycles: float
    # How many of the events that `UnitType.energy_pj` prices.
    priced_count: int


class NativeShape(NamedTuple):
    """The largest product that a unit takes in one pass. None stands for any extent."""

    m: int | None = None
    n: int | None = None
    k: int | None = None


class Attribute(NamedTuple):
    """How a field of a unit is written under `attributes` in a hardware file."""

    key: str
    values: Values
    # Whether it is a map from types of vector operation to such values.
    by_type: bool
    # Whether `--set` may change it.
    settable: bool


def attribute(key: str, values: Values, default: object, *, settable: bool = True) -> Any:
    """Declares a field of a unit that is read from the key `key` of the hardware file."""
    return field(default=default, metadata={Attribute: Attribute(key, values, False, settable)})


def attribute_by_type(key: str, values: Values) -> Any:
    """Declares a field that is read from a map such as `{exp: 7, add: 2}`."""
    return field(default_factory=dict, metadata={Attribute: Attribute(key, values, True, True)})


@dataclass(frozen=True)
class UnitType(ABC):
    """A kind of compute unit with its figures: its time, energy, peak rate and native shape."""

    # The kind's `name` under `ComputeTiles`.
    model: ClassVar[str]
    # A vector unit runs element-wise operations and row reductions, but no matrix product.
    is_vector: ClassVar[bool] = False
    # Whether it times every operation as a product, so that any other type deserves a warning.
    products_only: ClassVar[bool] = False
    # Whether a mapping's last reduction factor is the length of the stream through it.
    streams: ClassVar[bool] = False

    # The share of its peak rate that the unit's arithmetic reaches.
    efficiency: float = attribute("efficiency", "share", 1)
    # Any unit's file may give these two. A kind whose timing rests on one declares it again.
    compute_latency: float = attribute("computeLatency", "rate", 1, settable=False)
    lanes: int = attribute("computeWidth", "count", 8, settable=False)
    place: Place = NOWHERE

    @abstractmethod
    def cycles(self, work: UnitWork) -> float:
        """The time of all the work's primitives at an efficiency of 1, with operands at hand."""

    @abstractmethod
    def priced_count(self, work: UnitWork) -> int:
        """How many of the events that cost energy: products, vectors or primitives."""

    @abstractmethod
    def energy_pj(self, op_type: str, count: float) -> float:
        """The energy of `count` such events, in proportion to `count`."""

    @abstractmethod
    def peak_macs_per_cycle(self) -> float:
        """The rate of multiply-accumulates that no work exceeds."""

    def native_shape(self) -> NativeShape:
        """What the builder cuts a product's primitives to."""
        return NativeShape()

    def description(self) -> str:
        """The unit's size in a few words, for `show`."""
        return ""

    def cost(self, work: UnitWork) -> UnitCost:
        return UnitCost(self.cycles(work) / self.efficiency, self.priced_count(work))

    def elementwise_cost(self, op_type: str, elements: int) -> UnitCost:
        """Work that has no primitive, such as adding partial sums: one element at a time."""
        return UnitCost(elements * self.compute_latency / self.efficiency, elements)

    def least_cost(self, op_type: str, points: int) -> UnitCost:
        """A lower bound for so many points of an operation, whatever the mapping."""
        return UnitCost(points / self.peak_macs_per_cycle(), 0)

    @classmethod
    def attributes(cls) -> Mapping[str, Attribute]:
        """The kind's attributes, by the name of the field."""
        return {each.name: each.metadata[Attribute] for each in fields(cls) if each.metadata}

    def changed_keys(self) -> list[str]:
        """The keys of the attributes that differ from their defaults."""
        return [
            each.metadata[Attribute].key
            for each in fields(self)
            if each.metadata
            and getattr(self, each.name) != ({} if each.default is MISSING else each.default)
        ]
