"""The reading of one ONNX node: its inputs and attributes in, its steps out."""

from collections.abc import Callable, Sequence

import numpy as np

from comet_sim.errors import InputError, Place
from comet_sim.frontends.graph import GraphValue
from comet_sim.frontends.onnx.values import TYPES, Array, Origin, Values
from comet_sim.frontends.steps import (
    MAX_ELEMENTS,
    NotUnderstoodError,
    StepBuilder,
    broadcast,
    extents_text,
    spelled,
)


class RunTimeValueError(NotUnderstoodError):
    """Raised where a result's shape turns on the contents of a tensor that are not known."""


class Node(StepBuilder):
    """One node as it is read. The methods that are added here work out their result's shape."""

    def __init__(
        self,
        origin: Origin,
        outputs: Sequence[str],
        opset: int,
        values: Values,
        label: str,
        place: Place,
    ) -> None:
        super().__init__(values.splats)
        self.operator, self.attributes = origin.operator, origin.attributes
        # An optional input that is left out is None.
        self.inputs = list(origin.inputs)
        self.outputs = outputs
        self.opset = opset
        self.values = values
        self._label = label
        self._place = place

    def error(self, cause: str, remedy: str = "") -> InputError:
        return InputError(f"{self._label} {cause}", self._place, remedy)

    def require(self, holds: bool, cause: str) -> None:
        if not holds:
            raise self.error(cause)

    def temporary(self, shape: Sequence[int], like: GraphValue) -> GraphValue:
        value = self.values.new(self.outputs[0], shape, like)
        if min(shape, default=0) < 0:
            raise self.error(f"would make a result of {spelled(value)}")
        self.require(value.elements <= MAX_ELEMENTS, "makes more elements than the limit of 2^48")
        return value

    def input(self, position: int) -> GraphValue:
        if (value := self.optional(position)) is None:
            raise self.error(f"lacks its input {position + 1}")
        return value

    def optional(self, position: int) -> GraphValue | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def given(self, *positions: int) -> list[GraphValue]:
        """Those of the inputs at these positions that are not left out. By default, of all."""
        found = map(self.optional, positions) if positions else self.inputs
        return [value for value in found if value]

    def integer(self, name: str, default: int | None = None) -> int:
        found = self.attributes.get(name, default)
        if not isinstance(found, int):
            raise self.error(f"needs the attribute `{name}`, as an integer")
        return found

    def text(self, name: str, default: str = "") -> str:
        return bytes(self.attributes.get(name, b"")).decode(errors="replace") or default

    def element_type(self, name: str, default: GraphValue) -> GraphValue:
        """A scalar of the type that an attribute names."""
        if self.attributes.get(name) and self.attributes[name] not in TYPES:
            raise NotUnderstoodError("to a type that is no real number")
        return TYPES.get(self.attributes.get(name, 0), default)

    def contents(self, value: GraphValue) -> Array:
        if value.name not in self.values.numbers:
            name = value.name.rsplit("#", 1)[0]
            why = "is external data" if value.name in self.values.constants else "is not constant"
            raise RunTimeValueError(f"with a shape that turns on {name!r}, which {why},")
        return self.values.numbers[value.name]

    def integers(self, name: str, position: int | None = None) -> list[int]:
        """A list that is an attribute in early operator sets, and an input in later ones."""
        value = None if position is None else self.optional(position)
        found = self.contents(value) if value else self.attributes.get(name, ())
        return [int(number) for number in np.ravel(found)]

    def axis(self, axis: int, rank: int) -> int:
        self.require(-rank <= axis < rank, f"names axis {axis} of a tensor with {rank}")
        return axis % rank

    def made_by(self, value: GraphValue, *operators: str) -> Origin | None:
        origin = self.values.origins.get(value.name)
        return origin if origin and origin.operator in operators else None

    def constant(
        self, shape: Sequence[int], like: GraphValue, numbers: Array | None = None
    ) -> GraphValue:
        return self.values.fix(self.temporary(shape, like), numbers)

    def compute(
        self, formula: str, *inputs: GraphValue, like: GraphValue | None = None
    ) -> GraphValue:
        """An element-wise step. Its result has the type of `like`, or else of the first input."""
        return self.map(formula, inputs, self.temporary(broadcast(inputs), like or inputs[0]))

    def plus(self, value: GraphValue, *terms: GraphValue | None) -> GraphValue:
        """`value` with those terms added that are given."""
        for term in filter(None, terms):
            value = self.compute("{0} + {1}", value, term)
        return value

    def reduced(self, formula: str, value: GraphValue, axes: Sequence[int]) -> GraphValue:
        """A reduction whose result keeps the axes, with one element."""
        shape = [1 if axis in axes else extent for axis, extent in enumerate(value.shape)]
        return self.reduce(formula, value, axes, self.temporary(shape, value))

    def product(self, a: GraphValue, b: GraphValue, like: GraphValue | None = None) -> GraphValue:
        """As NumPy's `matmul`, in which an operand may be a vector."""
        cause = f"cannot multiply {spelled(a)} by {spelled(b)}"
        self.require(bool(a.shape and b.shape), cause)
        rows, columns = a.shape[-2:-1], b.shape[1:][-1:]
        a = a if rows else self.view(a, (1, -1))
        b = b if columns else self.view(b, (-1, 1))
        self.require(a.shape[-1] == b.shape[-2], cause)
        batch = broadcast([value._replace(shape=value.shape[:-2]) for value in (a, b)])
        sums = self.matmul(a, b, self.temporary((*batch, a.shape[-2], b.shape[-1]), like or a))
        return self.view(sums, (*batch, *rows, *columns))

    def view(self, value: GraphValue, shape: Sequence[int]) -> GraphValue:
        """A reshape, in which one extent may be -1."""
        rest = value._replace(shape=tuple(extent for extent in shape if extent != -1)).elements
        full = tuple(value.elements // (rest or 1) if n == -1 else n for n in shape)
        if full == value.shape:
            return value
        output = self.temporary(full, value)
        cause = f"cannot make {extents_text(shape)} of {spelled(value)}"
        self.require(output.elements == value.elements, cause)
        return self.reshape(value, output)

    def permuted(self, value: GraphValue, order: Sequence[int]) -> GraphValue:
        cause = f"cannot put the axes of {spelled(value)} in order {list(order)}"
        self.require(sorted(order) == list(range(len(value.shape))), cause)
        return self.transpose(value, order, self.temporary([value.shape[k] for k in order], value))

    def swapped(self, value: GraphValue) -> GraphValue:
        """The transposes of the matrices in the last two axes."""
        rank = len(value.shape)
        return self.permuted(value, [*range(rank - 2), rank - 1, rank - 2]) if rank > 1 else value

    def along_axis(self, vector: GraphValue, axis: int, of: GraphValue) -> GraphValue:
        """A vector, shaped so that it broadcasts along one axis of another value."""
        return self.view(vector, (-1, *[1] * (len(of.shape) - axis - 1)))

    def part(self, value: GraphValue, shape: Sequence[int]) -> GraphValue:
        """A block of a value, or the value with padding round it."""
        if tuple(shape) == value.shape:
            return value
        return self.layout([value], self.temporary(shape, value))

    def split(self, value: GraphValue, axis: int, extents: Sequence[int]) -> list[GraphValue]:
        cause = f"cannot split axis {axis} of {spelled(value)} into {list(extents)}"
        self.require(sum(extents) == value.shape[axis], cause)
        return [self.part(value, resized(value.shape, axis, extent)) for extent in extents]

    def joined(self, parts: Sequence[GraphValue], axis: int) -> GraphValue:
        parts = [part for part in parts if part.elements] or parts
        open_axis: list[int | None] = list(parts[0].shape)
        open_axis[axis] = None
        self.shaped(open_axis, *parts)
        if len(parts) == 1:
            return parts[0]
        shape = resized(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
        return self.layout(parts, self.temporary(shape, parts[0]))


# Gives the node's first result, or a list of its results.
Reader = Callable[[Node], GraphValue | list[GraphValue]]


def resized(shape: Sequence[int], axis: int, extent: int) -> list[int]:
    changed = list(shape)
    changed[axis] = extent
    return changed
