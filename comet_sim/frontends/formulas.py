"""The formulas of element-wise steps and reductions, for any front end."""

from math import isfinite

ZERO, ONE = "0.0", "1.0"

# Bit operations have no formula of their own, and take that of the operation that they equal on
# truth values, or of one that costs the same single cycle.
ELEMENTWISE = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "rem": "{0} - {1} * floor({0} / {1})",
    "max": "max({0}, {1})",
    "min": "min({0}, {1})",
    "pow": "pow({0}, {1})",
    "compare": "{0} - {1}",
    "select": "select({0}, {1}, {2})",
    "neg": "-{0}",
    "not": "1 - {0}",
    "square": "{0} * {0}",
    "reciprocal": "1 / {0}",
    "copy": "{0}",
    "fma": "{0} * {1} + {2}",
    "expm1": "exp({0}) - 1",
    "log1p": "log(1 + {0})",
    "tan": "sin({0}) / cos({0})",
    "clamp": "clamp({0}, {1}, {2})",
    **{
        name: f"{name}({{0}})"
        for name in ("abs", "floor", "exp", "log", "sin", "cos", "sqrt", "rsqrt", "tanh", "erf")
    },
    "sigmoid": "sigmoid({0})",
}


def arity(formula: str) -> int:
    return sum(f"{{{k}}}" in formula for k in range(3))


def literal(number: object) -> str:
    """A number in a formula. Infinities become the extremes of a 32-bit float."""
    if not isinstance(number, int | float):
        return ONE
    if abs(number) > 3e38 or not isfinite(number):
        number = -3e38 if number < 0 else 3e38
    return enclosed(repr(float(number) + 0.0))


def enclosed(formula: str) -> str:
    """`formula`, safe to put in the place of a name."""
    return f"({formula})" if " " in formula or formula[0] == "-" else formula
