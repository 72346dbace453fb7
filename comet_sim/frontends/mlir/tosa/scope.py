"""What is known of a function's values while it is read, and the sizes that the user gives."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from comet_sim.errors import InputError, Place
from comet_sim.frontends.graph import GraphValue
from comet_sim.frontends.mlir.source import whole_number
from comet_sim.frontends.mlir.statements import Type
from comet_sim.frontends.steps import MAX_ELEMENTS

# The name by which `--set` gives the dynamic first axis of every argument.
BATCH = "batch"


@dataclass
class Scope:
    constants: Mapping[str, object]
    # By the name in the function that is being read.
    values: dict[str, GraphValue] = field(default_factory=dict)
    # Put before each value's name, to keep apart the values of different calls of one function.
    prefix: str = ""
    # The rest is by `GraphValue.name`, and is shared with the functions that are called.
    # The contents of small constants, such as shapes and permutations.
    numbers: dict[str, tuple[float, ...]] = field(default_factory=dict)
    # For a value whose elements are all one constant, the formula of that constant.
    splats: dict[str, str] = field(default_factory=dict)
    # For a value that only pads another: that value, and the padding before each of its axes.
    padded: dict[str, tuple[GraphValue, tuple[int, ...]]] = field(default_factory=dict)
    # The values that are no tensors or buffers.
    scalars: set[str] = field(default_factory=set)
    # Every name that `--set` may use, and whether the extent is still missing.
    extents: dict[str, bool] = field(default_factory=dict)

    def define(
        self, name: str, type_: Type, place: Place, inferred: Sequence[int | None] = ()
    ) -> GraphValue:
        """A new value. A dynamic extent is the one that the user gives, or else is inferred."""
        declared = type_.shape if type_.shape is not None else (None,) * len(inferred)
        shape = tuple(
            extent if extent is not None else self._dynamic(name, axis, inferred, place)
            for axis, extent in enumerate(declared)
        )
        unsized = None in declared and any(self.extents.values())
        value = GraphValue(self.prefix + name, shape, type_.element, type_.bits, unsized)
        if value.elements > MAX_ELEMENTS:
            raise InputError(f"{name} has more elements than the limit of 2^48", place)
        if type_.kind not in ("tensor", "memref"):
            self.scalars.add(value.name)
        self.values[name] = value
        return value

    def batch_of(self, type_: Type, place: Place) -> tuple[int | None, ...]:
        """What `--set batch=` says of an argument's shape."""
        if not type_.shape or type_.shape[0] is not None:
            return ()
        self.extents[BATCH] = False
        return (self._given(BATCH, place) if BATCH in self.constants else None,)

    def _dynamic(self, name: str, axis: int, inferred: Sequence[int | None], place: Place) -> int:
        key = re.sub(r"\W", "_", name[1:]) + f"_dim{axis}"
        if key in self.constants:
            self.extents[key] = False
            return self._given(key, place)
        if axis < len(inferred) and (extent := inferred[axis]) is not None:
            return max(extent, 1)
        self.extents[key] = True
        return 1

    def _given(self, key: str, place: Place) -> int:
        extent = whole_number(self.constants, key, place)
        if extent < 1:
            raise InputError(f"{key} is set to {extent}, but an extent is at least 1", place)
        return extent
