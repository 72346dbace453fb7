"""What is worked out before the model runs: constants, and the arithmetic of shapes."""

from collections.abc import Callable
from functools import partial, reduce
from math import ceil
from typing import Any

import numpy as np

from comet_sim.frontends.graph import GraphValue
from comet_sim.frontends.onnx.layouts import slices
from comet_sim.frontends.onnx.node import Node, Reader
from comet_sim.frontends.onnx.values import FLOAT, INT64, MAX_FOLDED_ELEMENTS, TYPES, Array
from comet_sim.frontends.steps import NotUnderstoodError


def folded(node: Node, results: list[GraphValue]) -> list[GraphValue] | None:
    """The results as constants, if they are small and follow from contents that are known."""
    # Only the type of CastLike's second input counts.
    inputs = node.given(0) if node.operator == "CastLike" else node.given()
    known = [node.values.numbers[x.name] for x in inputs if x.name in node.values.numbers]
    if not known or len(known) < len(inputs) or results[0].elements > MAX_FOLDED_ELEMENTS:
        return None
    if node.operator == "Split":
        axis = node.integer("axis", 0)
        arrays = np.split(known[0], np.cumsum([x.shape[axis] for x in results[:-1]]), axis)
    elif node.operator == "Expand":
        arrays = [np.broadcast_to(known[0], results[0].shape)]
    elif node.operator in _FOLDS:
        with np.errstate(all="ignore"):
            arrays = [_FOLDS[node.operator](node, *known)]
    else:
        return None
    return [node.constant(x.shape, x, array) for x, array in zip(results, arrays, strict=True)]


def _constant(node: Node) -> GraphValue:
    for name, given in node.attributes.items():
        if name == "value" and given.data_type in TYPES:
            return node.values.stored(node.outputs[0], given)
        if name.startswith(("value_int", "value_float")):
            return _of(node, np.array(given), INT64 if "int" in name else FLOAT)
    raise NotUnderstoodError("that is sparse or holds no real numbers")


def _of(node: Node, numbers: Array, like: GraphValue = INT64) -> GraphValue:
    return node.constant(numbers.shape, like, numbers)


def _shape(node: Node) -> GraphValue:
    shape = node.input(0).shape
    return _of(node, np.array(shape[node.integer("start", 0) : node.integer("end", len(shape))]))


def _filled(node: Node) -> GraphValue:
    given = node.attributes.get("value")
    number = node.values.stored(node.outputs[0], given) if given else _of(node, np.zeros(1), FLOAT)
    value = node.temporary(node.integers("shape", 0), number)
    known = value.elements <= MAX_FOLDED_ELEMENTS and number.name in node.values.numbers
    numbers = np.full(value.shape, node.contents(number).item()) if known else None
    return node.values.fix(value, numbers)


def _range(node: Node) -> GraphValue:
    start, limit, step = (node.contents(node.input(k)).item() for k in range(3))
    count = max(ceil((limit - start) / step), 0)
    numbers = start + step * np.arange(count) if count <= MAX_FOLDED_ELEMENTS else None
    return node.constant([count], node.input(0), numbers)


def _non_zero(node: Node) -> GraphValue:
    return _of(node, np.array(np.nonzero(np.atleast_1d(node.contents(node.input(0))))))


def _eye(node: Node) -> GraphValue:
    return node.constant(node.input(0).shape, node.element_type("dtype", node.input(0)))


def _divide(_: Node, a: Array, b: Array) -> Any:
    """Integers divide toward zero."""
    return a / b if a.dtype.kind == "f" else np.sign(a) * np.sign(b) * (abs(a) // abs(b))


def _reduce(function: Callable[..., Any], node: Node, array: Array, *_: Array) -> Any:
    return function(array, axis=tuple(node.integers("axes", 1)) or None)


def _scatter(_: Node, table: Array, indices: Array, new: Array) -> Array:
    table = table.copy()
    table[tuple(np.moveaxis(indices, -1, 0))] = new
    return table


def _clip(node: Node, array: Array, *_: Array) -> Any:
    low, high = (
        node.contents(bound) if (bound := node.optional(k)) else node.attributes.get(name, array)
        for k, name in ((1, "min"), (2, "max"))
    )
    return np.minimum(np.maximum(array, low), high)


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _, *arrays: function(*arrays)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Pow": np.float_power,
    "Neg": np.negative,
    "Abs": np.abs,
    "Sign": np.sign,
    "Sqrt": np.sqrt,
    "Reciprocal": np.reciprocal,
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.round,
    "Equal": np.equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Not": np.logical_not,
    "And": np.logical_and,
    "Or": np.logical_or,
    "Xor": np.logical_xor,
    "Where": np.where,
    "Tile": np.tile,
    "Sum": lambda *arrays: reduce(np.add, arrays),
    "Max": lambda *arrays: reduce(np.maximum, arrays),
    "Min": lambda *arrays: reduce(np.minimum, arrays),
}
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "Sum": np.sum,
    "Prod": np.prod,
    "Max": np.max,
    "Min": np.min,
}
# These keep the elements in order, and the result's shape and type do the rest.
_IN_ORDER = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast", "CastLike")
# Each takes the node, and the contents of its inputs.
_FOLDS: dict[str, Callable[..., Any]] = {
    **{name: _plain(function) for name, function in _FUNCTIONS.items()},
    **{f"Reduce{name}": partial(_reduce, function) for name, function in _REDUCTIONS.items()},
    **dict.fromkeys(_IN_ORDER, lambda _, array, *others: array),
    "Div": _divide,
    "Mod": lambda node, a, b: np.fmod(a, b) if node.integer("fmod", 0) else np.mod(a, b),
    "Clip": _clip,
    "Concat": lambda node, *arrays: np.concatenate(
        [x for x in arrays if x.size] or arrays, node.integer("axis", 1)
    ),
    "Gather": lambda node, table, indices: np.take(table, indices, node.integer("axis", 0)),
    "Slice": lambda node, array, *_: array[tuple(slices(node))],
    "Transpose": lambda node, array: np.transpose(array, node.integers("perm") or None),
    "ScatterND": _scatter,
}

READERS: dict[str, Reader] = {
    "Constant": _constant,
    "Shape": _shape,
    "Size": lambda node: _of(node, np.array(node.input(0).elements)),
    "ConstantOfShape": _filled,
    "Range": _range,
    "NonZero": _non_zero,
    "EyeLike": _eye,
}
