"""Matrix products, each as one contraction."""

import re

from comet_sim.frontends.graph import PRODUCT, GraphValue, TensorAccess
from comet_sim.frontends.onnx.elementwise import activated, scaled
from comet_sim.frontends.onnx.node import Node, Reader
from comet_sim.frontends.onnx.values import INT32
from comet_sim.frontends.steps import NotUnderstoodError, along, spelled


def narrow_operands(node: Node) -> tuple[GraphValue, GraphValue, GraphValue]:
    """The first two inputs of a product, and the type of its sums.

    If both are dequantized just before, runtimes multiply the quantized values and scale the sums.
    """
    wide = node.input(0), node.input(1)
    origins = (node.made_by(value, "DequantizeLinear") for value in wide)
    narrow = [
        x.inputs[0] for x in origins if x and x.inputs[0] and not x.attributes.get("block_size")
    ]
    if len(narrow) < 2:
        return *wide, wide[0]
    return narrow[0], narrow[1], INT32 if "i" in narrow[0].element else wide[0]


def rescaled(node: Node, sums: GraphValue, like: GraphValue) -> GraphValue:
    """Sums of quantized values as real numbers. The scale's value does not affect the cost."""
    return sums if sums.element == like.element else node.compute("{0} * 0.5", sums, like=like)


def transposed(node: Node, a: GraphValue, b: GraphValue) -> tuple[GraphValue, GraphValue]:
    """The operands as `transA` and `transB` ask for them."""
    a = node.swapped(a) if node.integer("transA", 0) else a
    return a, node.swapped(b) if node.integer("transB", 0) else b


def _unscaled(node: Node, value: GraphValue) -> GraphValue:
    """A value as it was before it was multiplied or divided by a constant number."""
    origin = node.made_by(value, "Mul", "Div")
    first, second = origin.inputs[:2] if origin else (None, None)
    if first and second and second.name in node.splats and first.shape == value.shape:
        return first
    return value


def _matmul(node: Node) -> GraphValue:
    if node.integer("transBatchA", 0) or node.integer("transBatchB", 0):
        raise NotUnderstoodError("with transposed batches")
    a, b, like = narrow_operands(node)
    factor = node.attributes.get("alpha", 1.0)
    # Exporters scale the queries and the keys. An attention kernel scales their products instead,
    # which spares a pass over both.
    plain = _unscaled(node, a), _unscaled(node, b)
    if plain != (a, b) and not {a.name, b.name} & node.values.constants:
        (a, b), factor = plain, 0.125
    sums = node.product(*transposed(node, a, b), like)
    return activated(node, scaled(node, rescaled(node, sums, node.input(0)), factor))


def _gemm(node: Node) -> GraphValue:
    a, b, like = narrow_operands(node)
    sums = rescaled(node, node.product(*transposed(node, a, b), like), node.input(0))
    sums = scaled(node, sums, node.attributes.get("alpha", 1.0))
    if (bias := node.optional(2)) and (beta := node.attributes.get("beta", 1.0)):
        sums = node.plus(sums, scaled(node, bias, beta))
    return activated(node, sums)


def _einsum(node: Node) -> GraphValue:
    inputs = node.given()
    terms, kept = _subscripts(node, inputs)
    if len(inputs) > 2 or any(len(set(term)) < len(term) for term in terms):
        raise NotUnderstoodError("with over two operands, or along a diagonal,")
    sizes = dict.fromkeys((*kept, *"".join(terms)), 1)
    for term, value in zip(terms, inputs, strict=True):
        node.ranked(len(term), value)
        sizes |= {x: extent for x, extent in zip(term, value.shape, strict=True) if extent != 1}
    loops = list(sizes)
    read = [along(x, [loops.index(k) for k in term]) for term, x in zip(terms, inputs, strict=True)]
    output = node.temporary([sizes[letter] for letter in kept], inputs[0])
    written, extents = TensorAccess(output, tuple(range(len(kept)))), list(sizes.values())
    if len(loops) == len(kept):
        return node.step("map", written, read, extents, "{0} * {1}" if read[1:] else "{0}")
    if len(read) == 1:
        return node.step("reduction", written, read, extents, "sum({0})")
    return node.step("contraction", written, read, extents, PRODUCT)


def _subscripts(node: Node, inputs: list[GraphValue]) -> tuple[list[str], str]:
    """The letters of each operand of an Einsum and of its result, with digits for an ellipsis."""
    equation = node.text("equation").replace(" ", "")
    left, arrow, right = equation.partition("->")
    terms = left.split(",")
    cause = f"cannot apply {equation!r} to {', '.join(map(spelled, inputs))}"
    node.require(len(terms) == len(inputs) and set(right) <= set(left), cause)
    counts = [len(x.shape) - len(t.replace("...", "")) for t, x in zip(terms, inputs, strict=True)]
    batch = "0123456789"[: max(counts)]
    if not arrow:
        right = "..." + "".join(sorted(x for x in re.findall(r"\w", left) if left.count(x) == 1))
    terms = [t.replace("...", batch[len(batch) - n :]) for t, n in zip(terms, counts, strict=True)]
    return terms, right.replace("...", batch)


READERS: dict[str, Reader] = {
    **dict.fromkeys(("MatMul", "FusedMatMul", "TransposeMatMul", "FusedMatMulActivation"), _matmul),
    **dict.fromkeys(("Gemm", "FusedGemm"), _gemm),
    "Einsum": _einsum,
}
