"""What a model keeps in the root memory while its groups run one after another."""

from collections.abc import Mapping, Sequence
from math import inf

from comet_sim.frontends.graph import GraphValue, ModelGraph
from comet_sim.frontends.grouping.groups import CONSTANTS, FusionGroup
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
    stored, initial = _storage(graph)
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
    for result in (value for node in graph.nodes if not node.results for value in node.operands):
        for source in stored.get(result.name, (result,)):
            if source.name in held:
                held[source.name] = held[source.name]._replace(last=inf)
    return held


def _storage(graph: ModelGraph) -> tuple[dict[str, list[GraphValue]], set[str]]:
    """For each view, the values that store its elements; and the values that precede the run."""
    stored: dict[str, list[GraphValue]] = {}
    weights: set[str] = set()
    for node in graph.nodes:
        if node.name in CONSTANTS:
            weights.update(value.name for value in node.results if value.elements > 1)
        for step in node.steps:
            inputs = (access.value for access in step.inputs)
            sources = list(dict.fromkeys(s for x in inputs for s in stored.get(x.name, (x,))))
            tensors = {source.name for source in sources if source.elements > 1}
            if sources and not step.works:
                stored[step.output.value.name] = sources
            elif graph.arguments and step.kind == "map" and tensors and tensors <= weights:
                # The compiler works it out before the run.
                weights.add(step.output.value.name)
    return stored, weights | {value.name for value in graph.arguments}
