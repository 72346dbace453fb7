"""A model's file as a graph, whatever its format, and what `show` says of an ONNX model."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from comet_sim.errors import located
from comet_sim.frontends.graph import ModelGraph, skipped
from comet_sim.frontends.grouping.groups import CONSTANTS, group
from comet_sim.views.text.graph import type_text


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def read_graph(
    path: Path, sizes: Mapping[str, object], function: str | None = None
) -> tuple[ModelGraph, list[str]]:
    """The graph of a .onnx or .mlir file, with a warning for each size that it does not use."""
    if is_onnx(path):
        from comet_sim.frontends.onnx.file import open_model

        # Opening comes first: it says what to do where the onnx package is missing.
        model = open_model(path)
        from comet_sim.frontends.onnx.read import read_model as read_onnx

        return read_onnx(model, sizes, str(path))
    from comet_sim.frontends.mlir.source import read_module
    from comet_sim.frontends.mlir.tosa.read import read_model

    graph, _, unused = read_model(read_module(path), sizes, function)
    return graph, list(unused)


def obstacles(graph: ModelGraph) -> list[str]:
    """Warnings of the invalid operations and missing sizes that keep a graph from running."""
    faults = (node.fault for node in graph.nodes if node.fault and node.understood)
    found = [located(f"{fault.cause}, so it cannot be run", fault.place) for fault in faults]
    return found + [f"dynamic sizes count as 1. {graph.how_to_size}"] * bool(graph.unsized)


def describe_onnx(path: Path, sizes: Mapping[str, object]) -> dict[str, Any]:
    graph, unused = read_graph(path, sizes)
    constants = [x for node in graph.nodes if node.name in CONSTANTS for x in node.results]
    operators = (node.name for node in graph.nodes if node.operands and node.results)
    return {
        "name": path.name,
        "inputs": {value.name: type_text(value) for value in graph.arguments},
        "outputs": [type_text(value) for value in graph.nodes[-1].operands],
        "constant_elements": sum(value.elements for value in constants),
        "constant_bytes": sum(value.bytes for value in constants),
        "macs": graph.macs,
        "operators": dict(Counter(name.removeprefix("onnx.") for name in operators).most_common()),
        "groups": dict(Counter(x.name.partition(" (")[0] for x in group(graph)).most_common()),
        "warnings": [*unused, *skipped(graph, skip_unknown=True), *obstacles(graph)],
    }
