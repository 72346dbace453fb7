"""Which steps make one compound operation, and what it is called."""

import re
from collections.abc import Sequence

from comet_sim.frontends.grouping.dims import Nest, Operand

MAX_STEPS = 48
_NONLINEAR = re.compile(r"relu|clamp|max|min|sigmoid|tanh|erf|exp|select|abs")


def fusable(nests: Sequence[Nest]) -> bool:
    """Whether these steps can run as one compound operation.

    They can if they are a matrix product followed by steps over its result, or such steps without
    the product. All their reductions must run along the same dimensions, so that the work can be
    tiled by rows. A second product may follow a softmax if it sums along those rows, as in
    attention. Steps may come before the product if they widen its operands.
    """
    if len(nests) > MAX_STEPS:
        return False
    before = prologue(nests)
    if before and not _widens(before, nests[len(before)]):
        return False
    nests = nests[len(before) :]
    products = [nest for nest in nests if nest.step.kind == "contraction"]
    others = [nest for nest in nests if nest.step.kind != "contraction"]
    rows = {nest.reduced for nest in others} - {frozenset()}
    if len(rows) > 1 or len(products) > 2:
        return False
    if not products:
        return any(all(nest.loops <= widest.loops for nest in nests) for widest in nests)
    spaces = [frozenset(product.output.factors) for product in products]
    if len(products) == 2:
        second = products[1]
        written = {nest.output.value for nest in nests}
        scores = [frozenset(x.factors) for x in second.inputs if x.value in written]
        if not (_has_softmax(others) and rows == {second.reduced} and scores == spaces[:1]):
            return False
    return all(any(nest.loops <= space for space in spaces) for nest in others)


def prologue(nests: Sequence[Nest]) -> Sequence[Nest]:
    """The steps that come before the first product; none if there is no product."""
    return nests[: next((k for k, nest in enumerate(nests) if nest.step.kind == "contraction"), 0)]


def feeding(nests: Sequence[Nest], operand: Operand) -> list[Nest]:
    """Those of `nests` that an operand is made by, directly or not."""
    needed, found = {operand}, []
    for nest in reversed(nests):
        if nest.output in needed:
            needed.update(nest.inputs)
            found.append(nest)
    return found


def _widens(before: Sequence[Nest], product: Nest) -> bool:
    """Whether element-wise steps only make the product's operands, from fewer bytes.

    Casts and dequantization do. The wide values then never leave the core.
    """
    sides = [feeding(before, operand) for operand in product.inputs]
    if sum(map(len, sides)) != len(before) or any(nest.step.kind != "map" for nest in before):
        return False
    made = {nest.output for nest in before}
    return all(
        sum(x.value.bytes for x in {x for nest in side for x in nest.inputs} - made)
        < operand.value.bytes
        for side, operand in zip(sides, product.inputs, strict=True)
        if side
    )


def kind_of(nests: Sequence[Nest], operations: Sequence[str]) -> str:
    """A name for the group, such as "attention" or "matmul+rmsnorm".

    `operations` has the name of the operation that each step belongs to.
    """
    start = len(prologue(nests))
    nests, operations = nests[start:], operations[start:]
    others = [nest for nest in nests if nest.step.kind != "contraction"]
    if len(nests) - len(others) == 2:
        return "attention"
    if len(others) == len(nests):
        reductions = (x for x, nest in zip(operations, nests, strict=True) if nest.reduced)
        plain = operations[0] if len(set(operations)) == 1 else "elementwise"
        return _pattern(others) or next(reductions, plain)
    product = "conv" if "conv" in operations[0] else "matmul"
    if pattern := _pattern(others):
        return f"{product}+{pattern}"
    if any(nest.step.kind == "reduction" for nest in others):
        return f"{product}+reduction"
    if any(_NONLINEAR.search(nest.step.formula) for nest in others):
        return f"{product}+activation"
    return f"{product}+elementwise" if set(operations) - {operations[0]} else product


def _pattern(nests: Sequence[Nest]) -> str:
    if _has_softmax(nests):
        return "softmax"
    sums = [
        k
        for k, nest in enumerate(nests)
        if nest.step.formula.startswith("sum(") and not nest.inputs[0].windows
    ]
    if sums and any(re.search("sqrt|pow", nest.step.formula) for nest in nests[sums[-1] :]):
        return "layernorm" if len(sums) > 1 else "rmsnorm"
    return ""


def _has_softmax(nests: Sequence[Nest]) -> bool:
    """Whether exponentials are summed."""
    powers = {nest.output.value for nest in nests if "exp(" in nest.step.formula}
    for nest in nests:
        if any(operand.value in powers for operand in nest.inputs):
            if nest.step.formula.startswith("sum("):
                return True
            if nest.step.formula == "{0}":
                powers.add(nest.output.value)
    return False
