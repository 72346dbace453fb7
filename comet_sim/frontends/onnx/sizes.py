"""The dynamic sizes of a model's inputs, which `--set` gives by name."""

import ast
import operator
import re
from collections.abc import Mapping

from onnx import TensorShapeProto, ValueInfoProto

from comet_sim.errors import InputError, Place
from comet_sim.formats.values import match
from comet_sim.frontends.mlir.source import whole_number

# The name that gives the dynamic first axis of every input, whatever the file calls it.
BATCH = "batch"
MAX_EXPRESSION_CHARACTERS = 100
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}


class Sizes:
    def __init__(self, given: Mapping[str, object], place: Place) -> None:
        self._given = given
        self._place = place
        # By name, the extents so far. 1 stands in for those that are missing.
        self.extents: dict[str, int] = {}
        self.missing: list[str] = []
        # The names that `--set` may use, as the user spelled those that were given.
        self.names: set[str] = set()

    def of_input(self, info: ValueInfoProto) -> tuple[int, ...]:
        shape = []
        for axis, dim in enumerate(info.type.tensor_type.shape.dim):
            by_axis = _key(f"{info.name}_dim{axis}")
            if _is_static(dim):
                shape.append(dim.dim_value)
            elif match(by_axis, self._given):
                shape.append(self._extent(by_axis, first_axis=False))
            elif expression := _expression(dim.dim_param):
                names = [x.id for x in ast.walk(expression) if isinstance(x, ast.Name)]
                extents = {name: self._extent(name, first_axis=False) for name in names}
                shape.append(max(_evaluated(expression, extents), 0))
            else:
                named = re.search(r"[^\W\d]", dim.dim_param)
                name = _key(dim.dim_param) if named else by_axis
                shape.append(self._extent(name, first_axis=axis == 0))
        return tuple(shape)

    def of_result(self, info: ValueInfoProto) -> tuple[int, ...] | None:
        """The shape that the file declares for a computed value, if all its extents are known."""
        tensor = info.type.tensor_type
        shape = []
        for dim in tensor.shape.dim:
            name = _key(dim.dim_param)
            if _is_static(dim):
                shape.append(dim.dim_value)
            elif name in self.extents or (name and match(name, self._given)):
                shape.append(self._extent(name, first_axis=False))
            else:
                return None
        return tuple(shape) if tensor.HasField("shape") else None

    def _extent(self, name: str, first_axis: bool) -> int:
        if name not in self.extents:
            options = [name, BATCH] if first_axis else [name]
            given = next(filter(None, (match(option, self._given) for option in options)), None)
            self.names.update(options, [given] if given else [])
            self.missing += [] if given else [name]
            self.extents[name] = whole_number(self._given, given, self._place) if given else 1
            # An extent of 0 is an empty cache.
            if self.extents[name] < 0:
                cause = f"{given} is set to {self.extents[name]}, but an extent is not negative"
                raise InputError(cause, self._place)
        return self.extents[name]


def _is_static(dim: TensorShapeProto.Dimension) -> bool:
    return dim.HasField("dim_value") and dim.dim_value >= 0


def _key(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_")


def _expression(text: str) -> ast.expr | None:
    """A size such as "past_length + 1", which exporters write in the place of a name."""
    if len(text) > MAX_EXPRESSION_CHARACTERS or not re.search(r"[+*]|//| - |-\d", text):
        return None
    try:
        tree = ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        return None
    return tree if _is_arithmetic(tree) else None


def _is_arithmetic(tree: ast.expr) -> bool:
    if isinstance(tree, ast.BinOp):
        sides = _is_arithmetic(tree.left) and _is_arithmetic(tree.right)
        return sides and type(tree.op) in _OPERATORS
    return isinstance(tree, ast.Name) or (
        isinstance(tree, ast.Constant) and isinstance(tree.value, int)
    )


def _evaluated(tree: ast.expr, extents: Mapping[str, int]) -> int:
    if isinstance(tree, ast.BinOp):
        left, right = _evaluated(tree.left, extents), _evaluated(tree.right, extents)
        divides = isinstance(tree.op, ast.FloorDiv)
        return int(_OPERATORS[type(tree.op)](left, (right or 1) if divides else right))
    return extents[tree.id] if isinstance(tree, ast.Name) else int(ast.literal_eval(tree))
