"""What a model keeps in the root memory while its groups run one after another."""

from collections.abc import Mapping, Sequence
from math import inf

from comet_sim.frontends.graph import GraphValue, ModelGraph
from comet_sim.frontends.grouping.groups import CONSTANTS, FusionGroup, precomputed
from comet_sim.frontends.grouping.problem import values_of
from comet_sim.plan.held import Held


def held_values(
    graph: ModelGraph, mapped: Sequence[tuple[FusionGroup, Mapping[str, Held]]], chips: int
) -> dict[str, Held]:
    """The size of each of the model's values, and the span for which the root memory holds it.

    `mapped` has the same for each group's tensors. Arguments and weights are held from the start,
    and results to the end. Any other value is held from the group that makes it to the last that
    reads it.
    """
    stored, initial = storage(graph), _initial(graph)
    held: dict[str, Held] = {}

    def hold(name: str, stay: Held) -> None:
        size_bytes, first, last = held.get(name, stay)
        first = -inf if name in initial else min(first, stay.first)
        held[name] = Held(min(size_bytes, stay.size_bytes), first, max(last, stay.last))

    start = 0.0
    for group, tensors in mapped:
        values = values_of(group)
        length = max((s for h in tensors.values() for s in h[1:] if abs(s) < inf), default=0)
        for tensor, (size_bytes, first, last) in tensors.items():
            stay = Held(size_bytes, start + max(first, 0), start + min(last, length))
            value = values.get(tensor)
            if value is None:
                hold(f"{tensor} of {group.name}", stay)
            elif value.name not in stored:
                hold(value.name, stay)
            else:
                # A slice or a window takes no room of its own, and its source may be spread out.
                for source in stored[value.name]:
                    hold(source.name, stay._replace(size_bytes=-(-source.bytes // chips)))
        start += length + 1
    for name in results(graph, stored) & held.keys():
        held[name] = held[name]._replace(last=inf)
    return held


def storage(graph: ModelGraph) -> dict[str, list[GraphValue]]:
    """For each view, such as a slice or a transpose, the values that store its elements."""
    stored: dict[str, list[GraphValue]] = {}
    for step in (step for node in graph.nodes for step in node.steps if not step.works):
        inputs = (access.value for access in step.inputs)
        if sources := list(dict.fromkeys(s for x in inputs for s in stored.get(x.name, (x,)))):
            stored[step.output.value.name] = sources
    return stored


def results(graph: ModelGraph, stored: Mapping[str, Sequence[GraphValue]]) -> set[str]:
    """The values that store what the function returns."""
    returned = (value for node in graph.nodes if not node.results for value in node.operands)
    return {source.name for value in returned for source in stored.get(value.name, (value,))}


def _initial(graph: ModelGraph) -> set[str]:
    """The values that precede the run: arguments, weights, and what a compiler makes of those."""
    constants = (value for node in graph.nodes if node.name in CONSTANTS for value in node.results)
    return {value.name for value in (*graph.arguments, *constants)} | precomputed(graph)
