"""Operations that work element by element, in the tosa, arith and math dialects."""

from functools import partial

from comet_sim.frontends.formulas import ELEMENTWISE, arity, literal
from comet_sim.frontends.graph import GraphValue
from comet_sim.frontends.mlir.tosa.reading import Reader, Reading
from comet_sim.frontends.steps import broadcast

# For each shared formula, the names of the other operations that use it.
_NAMES = {
    "add": "addf addi",
    "sub": "subf subi bitwise_xor logical_xor xori",
    "mul": "mulf muli",
    "div": "divf divsi divui floordivsi ceildivsi ceildivui int_div intdiv div_unsigned",
    "rem": "remf remsi remui",
    "max": "maximum maximumf maxnumf maxf maxsi maxui max_signed bitwise_or logical_or ori",
    "min": "minimum minimumf minnumf minf minsi minui min_signed bitwise_and logical_and andi"
    " logical_left_shift logical_right_shift arithmetic_right_shift shli shrsi shrui copysign",
    "pow": "powf fpowi ipowi",
    "compare": "greater greater_equal equal cmpf cmpi",
    "neg": "negate negf",
    "not": "bitwise_not logical_not",
    "copy": "cast extf truncf extsi extui trunci sitofp uitofp fptosi fptoui index_cast"
    " index_castui bitcast",
    "abs": "absf absi clz ctlz cttz ctpop table",
    "floor": "ceil round roundeven trunc",
    "exp": "exp2",
    "log": "log2 log10",
    "clamp": "clampf",
}
FORMULAS = ELEMENTWISE | {name: ELEMENTWISE[key] for key in _NAMES for name in _NAMES[key].split()}

# The number of `arith` operations that a TOSA operation lowers to for each element, where it is not
# 1.
_ARITHMETIC = {
    **dict.fromkeys(("pow", "exp", "log", "rsqrt", "tanh", "erf", "sin", "cos"), 0),
    **dict.fromkeys(("abs", "floor", "ceil", "clz"), 0),
    "table": 2,
    "sigmoid": 3,
}


def is_integer(value: GraphValue) -> bool:
    return not value.element.startswith(("f", "bf", "tf"))


def _elementwise(reading: Reading, name: str) -> None:
    formula = FORMULAS[name]
    inputs = reading.operands(arity(formula))
    output = reading.result(broadcast(inputs))
    if not reading.statement.name.startswith("tosa."):
        # Only TOSA broadcasts. A select may have one condition for all elements.
        reading.shaped(output.shape, *(value for value in inputs if value.shape))
    if name in ("cmpf", "cmpi", "fpowi"):
        # Their pretty syntax gives only the types of the operands.
        element, bits = (inputs[0].element, inputs[0].bits) if name == "fpowi" else ("i1", 1)
        output = output._replace(element=element, bits=bits)
        reading.scope.values[reading.statement.results[0]] = output
    if name != "cast" or inputs[0].element != output.element:
        reading.nest(
            output.elements, _arithmetic(reading, name, inputs[0], output), len(inputs) + 1
        )
    reading.map(formula, inputs, output)


def _arithmetic(reading: Reading, name: str, first: GraphValue, output: GraphValue) -> int:
    dialect = reading.statement.name.partition(".")[0]
    if dialect != "tosa":
        return int(dialect == "arith")
    if name == "cast" and is_integer(output) and not is_integer(first) and output.bits > 1:
        # Rounding and clamping, which a wide integer needs one more step for.
        return 4 if output.bits >= 32 else 3
    if name == "mul" and output.bits > first.bits:
        return 3
    if name == "abs" and is_integer(first):
        return 2
    if reading.statement.attributes.get("round") is True:
        return 8
    return _ARITHMETIC.get(name, 1)


def _clamp(reading: Reading) -> None:
    (value,) = reading.operands(1)
    output = reading.result(value.shape)
    given = reading.statement.attributes
    old = "int" if is_integer(value) else "fp"
    low, high = (given.get(f"{end}_val", given.get(f"{end}_{old}")) for end in ("min", "max"))
    reading.nest(output.elements, 2, 2)
    # An infinity is written as its bit pattern, which is a large integer.
    if low == 0 and isinstance(high, int | float) and high >= 2**31 - 2**24:
        reading.map("relu({0})", [value], output)
    else:
        reading.map(f"clamp({{0}}, {literal(low)}, {literal(high)})", [value], output)


def _rescale(reading: Reading) -> None:
    (value,) = reading.operands(1)
    output = reading.result(value.shape)
    narrows = output.bits < 32
    reading.nest(output.elements, 4 if narrows else 1, 2)
    # The values of the multiplier and zero point do not affect the cost, so placeholders stand for
    # them.
    reading.map("clamp({0} * 0.5 + 1, -128, 127)" if narrows else "{0} * 0.5", [value], output)


READERS: dict[str, Reader] = {
    f"{dialect}.{name}": partial(_elementwise, name=name)
    for dialect in ("tosa", "arith", "math")
    for name in FORMULAS
} | {"tosa.clamp": _clamp, "tosa.rescale": _rescale}
