"""Recurrent layers, unrolled: the inputs are projected at once, and the state step by step."""

from comet_sim.frontends.graph import GraphValue
from comet_sim.frontends.onnx.node import Node, Reader
from comet_sim.frontends.steps import NotUnderstoodError

MAX_POSITIONS = 4096


def _recurrent(node: Node) -> list[GraphValue]:
    """Gives the state at every position, the last state and, of an LSTM, the last cell."""
    sequence, weights, recurrence = map(node.input, range(3))
    node.ranked(3, sequence, weights, recurrence)
    if node.integer("layout", 0):
        raise NotUnderstoodError("with the batch first")
    (positions, batch, _), (directions, _, size) = sequence.shape, recurrence.shape
    cause = f"has {positions:,} positions, and takes 1 to {MAX_POSITIONS:,}"
    node.require(0 < positions <= MAX_POSITIONS, cause)
    # The two directions run side by side, as a batch.
    projected = node.product(node.view(sequence, (positions * batch, -1)), node.swapped(weights))
    if bias := node.optional(3):
        halves = node.split(node.view(bias, (directions, 1, -1)), 2, [weights.shape[1]] * 2)
        projected = node.plus(projected, node.plus(*halves))
    shape = directions, batch, size
    state, cell = (node.optional(k) or node.constant(shape, sequence) for k in (5, 6))
    states = []
    for given in node.split(projected, 1, [batch] * positions):
        gates = node.plus(node.product(state, node.swapped(recurrence)), given)
        parts = node.split(gates, 2, [size] * (weights.shape[1] // size))
        if node.operator == "LSTM":
            cell = node.compute("sigmoid({0}) * tanh({2}) + sigmoid({1}) * {3}", *parts[1:], cell)
            state = node.compute("sigmoid({0}) * tanh({1})", parts[0], cell)
        elif node.operator == "GRU":
            new = node.compute("tanh(sigmoid({0}) * {1})", *parts[1:])
            state = node.compute("{1} + sigmoid({0}) * ({2} - {1})", parts[0], new, state)
        else:
            state = node.compute("tanh({0})", gates)
        states.append(node.view(state, (1, *shape)))
    return [node.joined(states, 0), state, cell]


READERS: dict[str, Reader] = dict.fromkeys(("RNN", "GRU", "LSTM"), _recurrent)
