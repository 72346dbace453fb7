"""What is known of a model's values while it is read."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper

from comet_sim.frontends.formulas import literal
from comet_sim.frontends.graph import GraphValue

Array = NDArray[Any]

# The contents of a constant are followed up to this size, for the shapes that they may lead to.
MAX_FOLDED_ELEMENTS = 2**16
# Longer lists of floats or of narrow integers are weights, whose values never matter.
MAX_SETTING_ELEMENTS = 8

# Element types as MLIR spells them, with their bits. A truth value takes a byte.
_ELEMENTS = {
    "FLOAT": ("f32", 32),
    "DOUBLE": ("f64", 64),
    "FLOAT16": ("f16", 16),
    "BFLOAT16": ("bf16", 16),
    "BOOL": ("i1", 8),
    "FLOAT4E2M1": ("f4E2M1FN", 4),
    **{f"INT{bits}": (f"i{bits}", bits) for bits in (2, 4, 8, 16, 32, 64)},
    **{f"UINT{bits}": (f"ui{bits}", bits) for bits in (2, 4, 8, 16, 32, 64)},
    **{f"FLOAT8{x}": (f"f8{x}", 8) for x in ("E4M3FN", "E4M3FNUZ", "E5M2", "E5M2FNUZ", "E8M0")},
}
# By ONNX's number for each element type, a scalar of that type.
TYPES = {
    number: GraphValue("", (), *_ELEMENTS[name])
    for name, number in TensorProto.DataType.items()
    if name in _ELEMENTS
}
FLOAT, BOOL, UINT8, INT32, INT64 = (
    TYPES[getattr(TensorProto, name)] for name in ("FLOAT", "BOOL", "UINT8", "INT32", "INT64")
)


class Origin(NamedTuple):
    """The operation that made a value, for the readers that look through it."""

    operator: str
    inputs: Sequence[GraphValue | None]
    attributes: dict[str, Any]


@dataclass
class Values:
    """All of these are by `GraphValue.name`."""

    # Weights, and whatever else is fixed before the model runs.
    constants: set[str] = field(default_factory=set)
    # The contents of small constants.
    numbers: dict[str, Array] = field(default_factory=dict)
    # For a constant whose elements are all one number, the formula of that number.
    splats: dict[str, str] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)
    # For a value that stands for a sequence of tensors, those tensors.
    sequences: dict[str, list[GraphValue]] = field(default_factory=dict)
    _count: "itertools.count[int]" = field(default_factory=itertools.count)

    def new(self, stem: str, shape: Sequence[int], like: GraphValue) -> GraphValue:
        return like._replace(name=f"{stem}#{next(self._count)}", shape=tuple(map(int, shape)))

    def fix(self, value: GraphValue, numbers: Array | None = None) -> GraphValue:
        """Marks a value as a constant, with its contents if they are known."""
        self.constants.add(value.name)
        if numbers is not None:
            kind = bool if value.element == "i1" else float if is_float(value) else np.int64
            with np.errstate(all="ignore"):
                self.numbers[value.name] = np.asarray(numbers).astype(kind).reshape(value.shape)
            if value.elements == 1:
                self.splats[value.name] = literal(self.numbers[value.name].item())
        return value

    def stored(self, name: str, tensor: TensorProto) -> GraphValue:
        """A constant of the file. Raises ValueError if it is malformed, or not of numbers."""
        if tensor.data_type not in TYPES or min(tensor.dims, default=0) < 0:
            raise ValueError("its type or shape is not one of a tensor of real numbers")
        value = self.new(name, tensor.dims, TYPES[tensor.data_type])
        indices = value.element in ("i64", "i32", "i1")
        small = value.elements <= (MAX_FOLDED_ELEMENTS if indices else MAX_SETTING_ELEMENTS)
        # A file may have been stripped of its weights, leaving only their shapes.
        here = tensor.data_location != TensorProto.EXTERNAL and small and _has_data(tensor)
        numbers = numpy_helper.to_array(tensor) if here else None
        return self.fix(value, np.zeros(0) if not value.elements else numbers)


def is_float(value: GraphValue) -> bool:
    return value.element.startswith(("f", "bf"))


def _has_data(tensor: TensorProto) -> bool:
    return any(field.name.endswith("_data") for field, _ in tensor.ListFields())
