"""The integer operations of MLIR's `arith` dialect."""

import operator
from collections.abc import Callable, Sequence

from comet_sim.frontends.mlir.statements import MlirStatement


def _quotient(a: int, b: int) -> int:
    """Rounded toward zero, as in C."""
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_SIGNED: dict[str, Callable[[int, int], int]] = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "divsi": _quotient,
    "remsi": lambda a, b: a - b * _quotient(a, b),
    "floordivsi": operator.floordiv,
    "ceildivsi": lambda a, b: -(-a // b),
    "minsi": min,
    "maxsi": max,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "shli": lambda a, b: a << (b % 256),
    "shrsi": lambda a, b: a >> (b % 256),
}
# Each is a signed operation on operands that are read without their sign.
_UNSIGNED = {
    "divui": "floordivsi",
    "remui": "remsi",
    "ceildivui": "ceildivsi",
    "minui": "minsi",
    "maxui": "maxsi",
    "shrui": "shrsi",
}
_CASTS = {"index_cast": False, "extsi": False, "trunci": False, "index_castui": True, "extui": True}
# In the order in which generic syntax numbers them.
_PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")
_ARITY = {**dict.fromkeys((*_SIGNED, *_UNSIGNED, "cmpi"), 2), **dict.fromkeys(_CASTS, 1)}

INTEGER_OPERATIONS = frozenset(f"arith.{name}" for name in _ARITY)


def wrapped(number: int, bits: int) -> int:
    """`number` as a signed integer of that width, so that true is -1."""
    half = 1 << max(bits - 1, 0)
    return (number + half) % (2 * half) - half


def evaluate(statement: MlirStatement, operands: Sequence[int], operand_bits: int) -> int:
    """The result of one of `INTEGER_OPERATIONS`."""
    name = statement.name.removeprefix("arith.")
    if len(operands) != _ARITY[name] or not statement.result_types:
        raise statement.error(f"takes {_ARITY[name]} operands and gives one result")
    unsigned = [number % (1 << operand_bits) for number in operands]
    if name == "cmpi":
        predicate = _predicate(statement)
        compare = getattr(operator, predicate[-2:])
        return -int(compare(*(unsigned if predicate[0] == "u" else operands)))
    try:
        if name in _CASTS:
            result = unsigned[0] if _CASTS[name] else operands[0]
        elif name in _UNSIGNED:
            result = _SIGNED[_UNSIGNED[name]](*unsigned)
        else:
            result = _SIGNED[name](*operands)
    except ZeroDivisionError:
        raise statement.error("divides by zero") from None
    return wrapped(result, statement.result_types[0].bits)


def _predicate(statement: MlirStatement) -> str:
    given = statement.attributes.get("predicate", next(iter(statement.literals), None))
    for number, name in enumerate(_PREDICATES):
        if given in (number, name):
            return name
    raise statement.error("has no predicate", f"It takes one of {', '.join(_PREDICATES)}.")
