"""The `computes` key of an operation: its grammar, and what it costs on a vector unit.

    sum     = product (("+" | "-") product)*
    product = signed (("*" | "/") signed)*
    signed  = ("-" | "+") signed | atom (("^" | "**") signed)?
    atom    = number | name | function "(" sum ("," sum)* ")" | "(" sum ")"

A name is a tensor or, failing that, a dimension, which stands for its size. `sum(...)` and
`max(...)` of one argument reduce over the dimensions that the output lacks, and must enclose the
whole formula.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from comet_sim.errors import NOWHERE, InputError, Place
from comet_sim.spec.problem import Operation

MAX_CHARACTERS = 1000
MAX_NESTING = 40

# The number of arguments of each function, and the vector operations that it is made of.
FUNCTIONS: dict[str, tuple[int, tuple[str, ...]]] = {
    "+": (2, ("add",)),
    "-": (2, ("add",)),
    "*": (2, ("mult",)),
    "/": (2, ("div",)),
    "neg": (1, ("add",)),
    "pow": (2, ("exp", "mult", "exp")),
    "max": (2, ("max",)),
    "min": (2, ("max",)),
    "abs": (1, ("max",)),
    "relu": (1, ("max",)),
    "clamp": (3, ("max", "max")),
    "select": (3, ("max",)),
    "greater": (2, ("max",)),
    "floor": (1, ("add",)),
    "ceil": (1, ("add",)),
    "exp": (1, ("exp",)),
    "log": (1, ("exp",)),
    "sin": (1, ("exp",)),
    "cos": (1, ("exp",)),
    "sqrt": (1, ("sqrt",)),
    "rsqrt": (1, ("sqrt", "div")),
    "sigmoid": (1, ("exp", "add", "div")),
    "silu": (1, ("exp", "add", "div")),
    "tanh": (1, ("mult", "exp", "add", "div")),
    "erf": (1, ("mult", "exp", "add", "div")),
    "gelu": (1, ("mult", "exp", "add", "div")),
}
# A division by a constant or a row's statistic, whose reciprocal can serve many elements.
SHARED_DIVISOR = "shared_divisor"
# The functions to which a vector unit may give a cost of their own, and what they cost otherwise.
MADE_OF = {
    **{name: parts for name, (_, parts) in FUNCTIONS.items() if name.isalpha()},
    "reciprocal": ("div",),
    SHARED_DIVISOR: ("div",),
}
_REDUCTIONS = {"sum": "add", "max": "max"}
_TOKEN = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w)|\w+|\*\*|\S", re.ASCII)


class FunctionCall(NamedTuple):
    function: str
    arguments: tuple[Term, ...]


# A number, a name, or a function of terms.
Term = float | str | FunctionCall


class Formula(NamedTuple):
    """`term` at every point, joined over the reduced dimensions by "add", "max" or nothing."""

    term: Term
    combine: str = ""


def parse(text: str, place: Place = NOWHERE) -> Formula:
    if len(text) > MAX_CHARACTERS:
        cause = f"`computes` has {len(text)} characters, and the limit is {MAX_CHARACTERS}"
        raise InputError(cause, place, "Split it into several operations.")
    try:
        return _parsed(text)
    except InputError as error:
        raise InputError(f"`computes: {text}` {error.cause}", place, error.remedy) from None


def formula_of(operation: Operation, dims: Collection[str]) -> Formula:
    """The operation's `computes`, checked against its tensors and the problem's dimensions."""
    formula = parse(operation.computes, operation.place)
    said = f"`computes: {operation.computes}` of {operation.name}"
    tensors = (*operation.inputs, *([operation.output] if operation.carry else []))
    for term in subterms(formula.term):
        if isinstance(term, str) and term not in tensors and term not in dims:
            remedy = f"It can use {', '.join(dict.fromkeys((*tensors, *dims)))}."
            raise InputError(f"{said} uses {term}, which is no input", operation.place, remedy)
    if operation.reduced_dims and not formula.combine:
        lacking = ", ".join(operation.reduced_dims)
        cause = f"{said} does not say how to reduce over {lacking}, which {operation.output} lacks"
        raise InputError(cause, operation.place, "Enclose it in sum(...) or max(...).")
    return formula


def is_contraction(operation: Operation) -> bool:
    """Whether it is a sum of products of two tensors of different shapes, times any constant.

    Without `computes`, any reduction of two such tensors is one.
    """
    shapes = {frozenset(operation.tensors[name].dims) for name in operation.inputs}
    if len(operation.inputs) != 2 or len(shapes) != 2:
        return False
    if not operation.computes:
        return bool(operation.reduced_dims)
    term, combine = parse(operation.computes, operation.place)
    factors = [f for f in _factors(term, operation) if _varies(f, operation)]
    return combine == "add" and len(factors) == 2 and set(factors) == set(operation.inputs)


def step_type(operation: Operation) -> str:
    """The `type` of the mapping node for an operation with `computes`: "gemm", "add+exp", ..."""
    if is_contraction(operation):
        return "gemm"
    return "+".join(part for name in functions(operation) for part in MADE_OF.get(name, (name,)))


def functions(operation: Operation) -> list[str]:
    """What a vector unit does for each point of an operation with `computes`.

    Constants are folded, and a term that occurs twice is worked out once.
    """
    formula = parse(operation.computes, operation.place)
    found = [
        _function(term, operation)
        for term in dict.fromkeys(subterms(formula.term))
        if isinstance(term, FunctionCall) and _varies(term, operation)
    ]
    if formula.combine:
        found.append("rowmax" if formula.combine == "max" else "rowsum")
    # A plain copy still passes through the unit.
    return found or ["add"]


def _function(call: FunctionCall, operation: Operation) -> str:
    if call.function == "pow" and call.arguments[1] == 2:
        return "mult"
    if call.function == "/":
        dividend, divisor = call.arguments
        tensors = [t for name, t in operation.tensors.items() if name in subterms(divisor)]
        if not tensors or {dim for t in tensors for dim in t.dims} < set(operation.dims):
            return SHARED_DIVISOR
        return "reciprocal" if dividend == 1 else "div"
    return call.function if call.function in MADE_OF else FUNCTIONS[call.function][1][0]


def subterms(term: Term) -> Iterator[Term]:
    """A term and all that it is made of, operands before their function."""
    if isinstance(term, FunctionCall):
        for argument in term.arguments:
            yield from subterms(argument)
    yield term


def _varies(term: Term, operation: Operation) -> bool:
    return any(part in operation.tensors for part in subterms(term))


def _factors(term: Term, operation: Operation) -> list[Term]:
    if isinstance(term, FunctionCall) and term.function == "*":
        return [f for argument in term.arguments for f in _factors(argument, operation)]
    if isinstance(term, FunctionCall) and term.function == "/":
        dividend, divisor = term.arguments
        return [term] if _varies(divisor, operation) else _factors(dividend, operation)
    return [term]


@lru_cache(maxsize=1024)
def _parsed(text: str) -> Formula:
    parser = _Parser(text)
    term, combine = parser.sum(0), ""
    parser.expect("")
    if isinstance(term, FunctionCall) and _reduces(term):
        combine, term = _REDUCTIONS[term.function], term.arguments[0]
    if any(isinstance(part, FunctionCall) and _reduces(part) for part in subterms(term)):
        remedy = "Move the rest inside it, as in sum(X / N), or into an operation of its own."
        raise InputError("has a reduction that does not enclose the whole formula", remedy=remedy)
    return Formula(term, combine)


def _reduces(call: FunctionCall) -> bool:
    return call.function in _REDUCTIONS and len(call.arguments) == 1


class _Parser:
    """Recursive descent. `depth` is that of the term in the tree, so long chains count too."""

    def __init__(self, text: str) -> None:
        self.tokens = ["", *reversed(_TOKEN.findall(text))]

    def expect(self, wanted: str) -> None:
        if (token := self.tokens.pop()) != wanted:
            raise _misplaced(token, repr(wanted) if wanted else "an operator")

    def sum(self, depth: int) -> Term:
        return self._chain(("+", "-"), self._product, depth)

    def _product(self, depth: int) -> Term:
        return self._chain(("*", "/"), self._signed, depth)

    def _chain(self, signs: tuple[str, ...], operand: Callable[[int], Term], depth: int) -> Term:
        term = operand(depth)
        while self.tokens[-1] in signs:
            depth += 1
            term = FunctionCall(self.tokens.pop(), (term, operand(depth)))
        return term

    def _signed(self, depth: int) -> Term:
        if depth > MAX_NESTING:
            cause = f"is nested more than {MAX_NESTING} deep"
            raise InputError(cause, remedy="Split it into several operations.")
        if self.tokens[-1] in ("+", "-"):
            sign, term = self.tokens.pop(), self._signed(depth + 1)
            return term if sign == "+" else FunctionCall("neg", (term,))
        term = self._atom(depth + 1)
        if self.tokens[-1] in ("^", "**"):
            self.tokens.pop()
            return FunctionCall("pow", (term, self._signed(depth + 1)))
        return term

    def _atom(self, depth: int) -> Term:
        token = self.tokens.pop()
        if token == "(":
            term = self.sum(depth)
            self.expect(")")
            return term
        if re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", token, re.ASCII):
            return float(token)
        if not re.fullmatch(r"\w+", token, re.ASCII):
            raise _misplaced(token, "a name or a number")
        return self._call(token.lower(), depth) if self.tokens[-1] == "(" else token

    def _call(self, function: str, depth: int) -> FunctionCall:
        if function not in FUNCTIONS and function not in _REDUCTIONS:
            known = ", ".join(sorted(filter(str.isalpha, {*FUNCTIONS, *_REDUCTIONS})))
            raise InputError(f"calls {function}, which is unknown", remedy=f"There are {known}.")
        self.expect("(")
        arguments = [self.sum(depth)]
        while self.tokens[-1] == ",":
            self.tokens.pop()
            arguments.append(self.sum(depth))
        self.expect(")")
        call = FunctionCall(function, tuple(arguments))
        wanted = FUNCTIONS[function][0] if function in FUNCTIONS else 1
        if len(arguments) != wanted and not _reduces(call):
            raise InputError(f"gives {function} {len(arguments)} arguments, and it takes {wanted}")
        return call


def _misplaced(token: str, wanted: str) -> InputError:
    found = f"has {token!r}" if token else "ends"
    remedy = "Write it like exp(S - D), O * R + W or sum(X * X)."
    return InputError(f"{found} where {wanted} should be", remedy=remedy)
