"""Attention and rotary positions as single operators, taken apart into the usual steps.

Queries, keys and values are brought to the axes batch, head, position and feature. As with a mask
that is spelled out, masked points are computed.
"""

from collections.abc import Sequence

from comet_sim.frontends.graph import GraphValue
from comet_sim.frontends.onnx.elementwise import scaled
from comet_sim.frontends.onnx.node import Node, Reader, resized
from comet_sim.frontends.onnx.products import rescaled
from comet_sim.frontends.onnx.values import INT32, is_float
from comet_sim.frontends.steps import NotUnderstoodError, spelled


def _attended(
    node: Node, q: GraphValue, k: GraphValue, v: GraphValue, masks: Sequence[GraphValue]
) -> tuple[GraphValue, GraphValue]:
    """The result, and the probabilities. Several heads of queries may share their keys."""
    node.ranked(4, q, k, v)
    (batch, heads, queries, size), (_, shared, keys, _) = q.shape, k.shape
    cause = f"cannot share {shared} heads of keys among {heads} of queries"
    node.require(shared > 0 and heads % shared == 0, cause)
    k, v = (node.view(x, (*x.shape[:2], 1, *x.shape[2:])) for x in (k, v))
    scores = node.product(node.view(q, (batch, shared, -1, queries, size)), node.swapped(k))
    scores = scaled(node, node.view(scores, (batch, heads, queries, keys)), size**-0.5)
    if node.attributes.get("softcap"):
        scores = node.compute("tanh({0} * 0.02) * 50", scores)
    for mask in masks:
        # A mask may be shorter than the keys.
        mask = node.part(mask, resized(mask.shape, -1, keys)) if mask.shape[-1:] > (1,) else mask
        formula = "{0} + {1}" if is_float(mask) else "select({1}, {0}, -3e38)"
        scores = node.compute(formula, scores, mask)
    causal = node.attributes.get("is_causal") or node.attributes.get("unidirectional")
    if causal or node.operator == "GroupQueryAttention":
        # A causal mask follows from the positions, and is not fetched.
        scores = node.compute("select(1, {0}, -3e38)", scores)
    weights = node.softmax(scores, [3], node.temporary(scores.shape, scores))
    result = node.product(node.view(weights, (batch, shared, -1, queries, keys)), v)
    return node.view(result, (batch, heads, queries, -1)), weights


def _by_head(node: Node, value: GraphValue, heads: int) -> GraphValue:
    """A value with its heads on an axis of their own, if it has them side by side."""
    if len(value.shape) == 4:
        return value
    node.ranked(3, value)
    cause = f"cannot divide {spelled(value)} among {heads} heads"
    node.require(heads > 0 and value.shape[2] % heads == 0, cause)
    return node.permuted(node.view(value, (*value.shape[:2], heads, -1)), (0, 2, 1, 3))


def _side_by_side(node: Node, value: GraphValue) -> GraphValue:
    return node.view(node.permuted(value, (0, 2, 1, 3)), (value.shape[0], value.shape[2], -1))


def _after(node: Node, past: GraphValue | None, new: GraphValue) -> GraphValue:
    return node.joined([past, new], 2) if past else new


def _key_mask(node: Node, mask: GraphValue | None) -> list[GraphValue]:
    """One of onnxruntime's masks, shaped for the scores. Of a list of lengths, one is read."""
    if mask is None:
        return []
    if len(mask.shape) == 1:
        mask = node.part(mask, node.input(0).shape[:1])
    middle = [1] * (4 - len(mask.shape))
    return [node.view(mask, (mask.shape[0], *middle, *mask.shape[1:]))]


def _attention(node: Node) -> list[GraphValue]:
    q = _by_head(node, node.input(0), node.integer("q_num_heads", 0))
    k, v = (_by_head(node, node.input(n), node.integer("kv_num_heads", 0)) for n in (1, 2))
    k, v = _after(node, node.optional(4), k), _after(node, node.optional(5), v)
    result, weights = _attended(node, q, k, v, node.given(3))
    return [result if q == node.input(0) else _side_by_side(node, result), k, v, weights]


def _projected_attention(node: Node) -> list[GraphValue]:
    """onnxruntime's Attention and QAttention, which also project the queries, keys and values."""
    quantized = node.operator == "QAttention"
    mask, past = map(node.optional, (5, 8) if quantized else (3, 4))
    sums = node.product(node.input(0), node.input(1), INT32 if quantized else None)
    packed = node.plus(rescaled(node, sums, node.input(2 if quantized else 0)), node.optional(2))
    widths = node.integers("qkv_hidden_sizes") or [packed.shape[-1] // 3] * 3
    q, k, v = (_by_head(node, x, node.integer("num_heads")) for x in node.split(packed, 2, widths))
    if node.integer("do_rotary", 0):
        q, k = (_rotated(node, x, [node.constant(x.shape[2:], x)] * 2) for x in (q, k))
    if past:
        earlier = (node.view(x, past.shape[1:]) for x in node.split(past, 0, [1, 1]))
        k, v = (_after(node, *pair) for pair in zip(earlier, (k, v), strict=True))
    masks = _key_mask(node, mask) + ([] if quantized else node.given(5))
    present = node.layout([k, v], node.temporary((2, *k.shape), k))
    return [_side_by_side(node, _attended(node, q, k, v, masks)[0]), present]


def _multi_head(node: Node) -> list[GraphValue]:
    if not (node.optional(1) and node.optional(2)):
        raise NotUnderstoodError("with packed inputs")
    parts, heads = [node.input(k) for k in range(3)], node.integer("num_heads")
    if bias := node.optional(3):
        # Keys and values that come by head, from a cache, have their bias already.
        parts = [
            node.plus(x, node.part(bias, x.shape[2:])) if len(x.shape) == 3 else x for x in parts
        ]
    q, k, v = (_by_head(node, part, heads) for part in parts)
    k, v = _after(node, node.optional(6), k), _after(node, node.optional(7), v)
    result, weights = _attended(node, q, k, v, _key_mask(node, node.optional(4)) + node.given(5))
    return [_side_by_side(node, result), k, v, weights]


def _group_query(node: Node) -> list[GraphValue]:
    heads = [node.integer(name) for name in ("num_heads", "kv_num_heads", "kv_num_heads")]
    parts = node.given(0, 1, 2)
    if len(parts) == 1:
        size = parts[0].shape[-1] // sum(heads)
        parts = node.split(parts[0], 2, [count * size for count in heads])
    q, k, v = (_by_head(node, part, count) for part, count in zip(parts, heads, strict=True))
    if node.integer("do_rotary", 0):
        tables = [node.part(x, (q.shape[2], x.shape[-1])) for x in node.given(7, 8)]
        q, k = _rotated(node, q, tables), _rotated(node, k, tables)
    k, v = _after(node, node.optional(3), k), _after(node, node.optional(4), v)
    # The cache may be a buffer for the longest sequence, of which only the start is in use.
    total = node.values.numbers.get(node.input(6).name)
    keys = k.shape[2] if total is None else min(int(total.item()), k.shape[2])
    if (window := node.integer("local_window_size", -1)) > 0:
        keys = min(keys, window + q.shape[2] - 1)
    used_k, used_v = (node.part(x, resized(x.shape, 2, keys)) for x in (k, v))
    return [_side_by_side(node, _attended(node, q, used_k, used_v, node.given(10))[0]), k, v]


def _rotated(node: Node, value: GraphValue, tables: Sequence[GraphValue]) -> GraphValue:
    """Turns pairs of features by `tables`, which hold a cosine and a sine for each pair."""
    size = value.shape[-1]
    turned = min(2 * tables[0].shape[-1], size)
    part = node.part(value, resized(value.shape, -1, turned))
    pairs = node.view(part, (*part.shape[:-1], -1, tables[0].shape[-1]))
    cos, sin = (node.view(x, (*x.shape[:-1], 1, -1)) for x in tables)
    # Each feature's partner lies in the same row, so the same elements stand in for the partners.
    result = node.view(node.compute("{0} * {1} + {0} * {2}", pairs, cos, sin), part.shape)
    if turned == size:
        return result
    return node.joined([result, node.part(value, resized(value.shape, -1, size - turned))], 3)


def _rotary(node: Node, tables_at: tuple[int, int], positions_at: int) -> GraphValue:
    value, positions = node.input(0), node.optional(positions_at)
    tables = [node.input(k) for k in tables_at]
    heads = node.integer("num_heads", 0) or value.shape[-1] // (2 * tables[0].shape[-1])
    x = _by_head(node, value, heads)
    half = node.integer("rotary_embedding_dim", 0) // 2 or min(x.shape[3] // 2, tables[0].shape[-1])
    # The rows for the positions are read where they lie.
    batch = (positions or tables[0]).shape[0]
    shape = (batch if batch == x.shape[0] else 1, 1, x.shape[2], half)
    rows = [node.layout([t, *node.given(positions_at)], node.temporary(shape, t)) for t in tables]
    result = _rotated(node, x, rows)
    return result if x == value else _side_by_side(node, result)


READERS: dict[str, Reader] = {
    "Attention": _attention,
    "RotaryEmbedding": lambda node: _rotary(node, (1, 2), 3),
    "com.microsoft.RotaryEmbedding": lambda node: _rotary(node, (2, 3), 1),
    "com.microsoft.Attention": _projected_attention,
    "QAttention": _projected_attention,
    "MultiHeadAttention": _multi_head,
    "GroupQueryAttention": _group_query,
}
