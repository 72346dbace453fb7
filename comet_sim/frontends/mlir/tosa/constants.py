"""Operations evaluated before the model runs: constants, empty tensors and shape arithmetic."""

import operator
from functools import partial

from comet_sim.frontends.formulas import ZERO, literal
from comet_sim.frontends.graph import GraphValue
from comet_sim.frontends.mlir.integers import INTEGER_OPERATIONS, evaluate
from comet_sim.frontends.mlir.statements import INDEX_BITS, Dense, float_of
from comet_sim.frontends.mlir.tosa.elementwise import is_integer
from comet_sim.frontends.mlir.tosa.reading import Reader, Reading
from comet_sim.frontends.steps import spelled

_SHAPE_SUMS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div_floor": lambda a, b: a // (b or 1),
    "div_ceil": lambda a, b: -(-a // (b or 1)),
}


def scalar(reading: Reading) -> None:
    """Reads an operation on scalars. Only integer arithmetic is evaluated, for use in shapes."""
    statement, numbers = reading.statement, reading.scope.numbers
    results = [reading.result(index=k) for k in range(len(statement.result_types))]
    given = [reading.listed(numbers.get(value.name, ())) for value in reading.operands()]
    known = [found[0] for found in given if found and found[0] is not None]
    if statement.name in INTEGER_OPERATIONS and len(known) == len(given):
        bits = reading.operands(1)[0].bits
        numbers[results[0].name] = (evaluate(statement, known, bits),)


def _constant(reading: Reading) -> None:
    statement = reading.statement
    given = statement.attributes.get("values", statement.attributes.get("value"))
    if given is None:
        given = next(iter(statement.literals), None)
    value = reading.number("i1", 1) if isinstance(given, bool) else reading.result()
    numbers = given.numbers if isinstance(given, Dense) else ()
    if isinstance(given, int | float):
        numbers = (given,)
    if not is_integer(value):
        numbers = tuple(float_of(number, value.bits) for number in numbers)
    # A shape of equal extents is written as one of them.
    length = "".join(type_.body for type_ in statement.result_types)
    if len(numbers) == 1 and length.isdigit():
        numbers *= min(int(length), 64)
    if isinstance(given, Dense) and len(numbers) > 1 and "complex" not in value.element:
        tensor = value.name not in reading.scope.scalars
        cause = f"has {len(numbers)} values for {spelled(value)}"
        reading.require(not tensor or len(numbers) == value.elements, cause)
    reading.scope.numbers[value.name] = numbers
    if len(set(numbers)) == 1:
        reading.scope.splats[value.name] = literal(numbers[0])


def _stored(reading: Reading) -> None:
    """Reads an operation that names weights or state already in memory."""
    reading.result()


def _empty(reading: Reading) -> None:
    reading.scope.splats[_sized(reading, reading.operands()).name] = ZERO


def _splat(reading: Reading) -> None:
    (number,) = reading.operands(1)
    reading.map("{0}", [number], _sized(reading, reading.operands()[1:]))


def _sized(reading: Reading, extents: list[GraphValue]) -> GraphValue:
    """The result of an operation that has an operand for each dynamic extent."""
    given = (reading.listed(reading.scope.numbers.get(v.name, ())) for v in extents)
    declared = next((t.shape for t in reading.statement.result_types), None) or ()
    return reading.declared([n or next(iter(next(given, ())), None) for n in declared])


def _dim(reading: Reading) -> None:
    (value,) = reading.operands(1)
    axes = reading.integers("axis", operand=1)
    extent = reading.number("index", INDEX_BITS)
    reading.scope.numbers[extent.name] = tuple(n for k, n in enumerate(value.shape) if k in axes)


def _joined(reading: Reading) -> None:
    parts = [reading.scope.numbers.get(value.name, ()) for value in reading.operands()]
    result = reading.result()
    if all(parts):
        reading.scope.numbers[result.name] = tuple(number for part in parts for number in part)


def _shape_sum(reading: Reading, name: str) -> None:
    a, b = (reading.scope.numbers.get(value.name, ()) for value in reading.operands(2))
    reading.scope.numbers[reading.result().name] = tuple(map(_SHAPE_SUMS[name], a, b))


def _extract(reading: Reading) -> None:
    (value,) = reading.operands(1)
    reading.inherit(value, reading.layout([value], reading.number(value.element, value.bits)))


READERS: dict[str, Reader] = {
    **dict.fromkeys(("tosa.const", "tosa.const_shape", "arith.constant"), _constant),
    **dict.fromkeys(("memref.get_global", "ml_program.global_load", "util.global.load"), _stored),
    **dict.fromkeys(("tosa.variable_read", "tosa.variable.read"), _stored),
    **dict.fromkeys(("ml_program.global_load_const", "util.unfoldable_constant"), _stored),
    **dict.fromkeys(("tensor.empty", "bufferization.alloc_tensor", "memref.alloc"), _empty),
    "tensor.splat": _splat,
    "tensor.dim": _dim,
    "tosa.dim": _dim,
    "tensor.from_elements": _joined,
    "tosa.concat_shape": _joined,
    **{f"tosa.{name}_shape": partial(_shape_sum, name=name) for name in _SHAPE_SUMS},
    "tensor.extract": _extract,
}
