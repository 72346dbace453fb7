"""The interface of a compute unit. Each kind implements it in its own file in `machine/units/`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

from comet_sim.errors import NOWHERE, Place
from comet_sim.spec.dtype import DTYPES, DType

# The part that a dimension plays in `batch` products of an M x K by a K x N matrix.
Role = Literal["m", "n", "k", "batch"]
# What an attribute may hold: a whole number from 1, a number from 0, a number above 0, a number
# up to 1, true or false, or one of several words.
Values = Literal["count", "number", "rate", "share", "flag"] | tuple[str, ...]
# The passes through the multipliers that a product takes, at each of Tenstorrent's fidelities.
FIDELITY_PASSES = {"LoFi": 1, "HiFi2": 2, "HiFi3": 3, "HiFi4": 4}


class UnitWork(NamedTuple):
    """A piece of work for one unit: the same primitive, `repeats` times in a row.

    A vector unit is not told the roles of the dimensions: all its elements are in `n`.
    """

    # The operation's type, such as "gemm" or "add+exp"; or the functions of its formula.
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
    # The points as a matrix: how many lie along the last dimension. 0 if they have no such shape.
    columns: int = 0
    operands: tuple[DType, ...] = ()

    @property
    def volume(self) -> int:
        """The points of one full primitive."""
        return self.m * self.n * self.k * self.batch


class UnitCost(NamedTuple):
    cycles: float
    # How many of the events that `UnitType.energy_pj` prices.
    priced_count: int


class NativeShape(NamedTuple):
    """The extents of a product. None stands for any extent."""

    m: int | None = None
    n: int | None = None
    k: int | None = None


class Attribute(NamedTuple):
    """How a field of a unit is written under `attributes` in a hardware file."""

    key: str
    values: Values
    # If it is a map to such values: the names that it may have as keys.
    names: tuple[str, ...]
    # Whether `--set` may change it.
    settable: bool


def attribute(key: str, values: Values, default: object, *, settable: bool = True) -> Any:
    """Declares a field of a unit that is read from the key `key` of the hardware file."""
    return field(default=default, metadata={Attribute: Attribute(key, values, (), settable)})


def attribute_by_name(key: str, values: Values, names: Iterable[str]) -> Any:
    """Declares a field that is read from a map such as `{exp: 7, add: 2}`."""
    described = Attribute(key, values, tuple(names), settable=True)
    return field(default_factory=dict, metadata={Attribute: described})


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
    # Multiples of the unit's stated rate and energy, for operands of these types.
    rate_by_dtype: Mapping[str, float] = attribute_by_name("rate_by_dtype", "rate", DTYPES)
    energy_by_dtype: Mapping[str, float] = attribute_by_name("energy_by_dtype", "number", DTYPES)
    # Added to each task, and again for each new tile of the output that it begins.
    tile_cycles: float = attribute("tile_cycles", "number", 0)
    output_tile_cycles: float = attribute("output_tile_cycles", "number", 0)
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
        """The rate of multiply-accumulates that no work exceeds, but for its `speedup`."""

    def native_shape(self) -> NativeShape:
        """What the unit takes in one pass. Work is padded to a multiple of this."""
        return NativeShape()

    def largest_primitive(self) -> NativeShape:
        """The most that the unit works on before it goes back to its buffers."""
        return self.native_shape()

    def output_tiles(self, m: Any, n: Any) -> Any:
        """As how many output tiles an m x n result counts. The builder passes arrays of extents."""
        return 1

    def overhead_cycles(self, output_tiles: float) -> float:
        """The fixed cost of a task that begins so many new tiles of its output."""
        return self.tile_cycles + output_tiles * self.output_tile_cycles

    def runs_as(self, operands: Iterable[DType]) -> str:
        """The listed type whose rate and energy apply to these operands; "" for the stated ones.

        Of several operands the slowest counts, since the others are converted to its type.
        """
        if (key := tuple(operands)) not in self._known_types:
            self._known_types[key] = self._slowest_type(key)
        return self._known_types[key]

    @cached_property
    def _known_types(self) -> dict[tuple[DType, ...], str]:
        return {}

    def _slowest_type(self, operands: tuple[DType, ...]) -> str:
        listed = [DTYPES[name] for name in sorted({*self.rate_by_dtype, *self.energy_by_dtype})]
        candidates = []
        for operand in operands if listed else ():
            alike = [each.name for each in listed if operand in (each, DType(each.bits))]
            # An unlisted type never runs faster than the stated rate, or than a narrower type.
            candidates += alike or ["", *(e.name for e in listed if e.bits <= operand.bits)]
        return min(
            candidates,
            key=lambda name: (self.rate_by_dtype.get(name, 1), -self.energy_by_dtype.get(name, 1)),
            default="",
        )

    def speedup(self, operands: Iterable[DType]) -> float:
        """The multiple of its stated rate at which the unit works on these operands."""
        return self.rate_by_dtype.get(self.runs_as(operands), 1) if self.rate_by_dtype else 1

    def priced_as(self, op_type: str, operands: Iterable[DType]) -> str:
        """The name under which a program counts such work: "gemm", or "gemm:int8"."""
        dtype = self.runs_as(operands)
        return f"{op_type}:{dtype}" if dtype else op_type

    def price_pj(self, priced_as: str, count: float) -> float:
        """The energy of work that was counted under this name."""
        op_type, _, dtype = priced_as.partition(":")
        return self.energy_pj(op_type, count) * self.energy_by_dtype.get(dtype, 1)

    def peak_for(self, counted: Iterable[str]) -> float:
        """The peak rate for the quickest of the work that was counted under these names."""
        rates = (self.rate_by_dtype.get(name.partition(":")[2], 1) for name in counted)
        return self.peak_macs_per_cycle() * max(rates, default=1)

    def description(self) -> str:
        """The unit's size in a few words, for `show`."""
        return ""

    def cost(self, work: UnitWork) -> UnitCost:
        rate = self.efficiency * self.speedup(work.operands)
        return UnitCost(self.cycles(work) / rate, self.priced_count(work))

    def elementwise_cost(self, op_type: str, elements: int) -> UnitCost:
        """Work that has no primitive, such as adding partial sums: one element at a time."""
        return UnitCost(elements * self.compute_latency / self.efficiency, elements)

    def least_cost(self, op_type: str, points: int) -> UnitCost:
        """A lower bound for so many points at the stated rate, whatever the mapping."""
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
