"""A model's graph as a table and as JSON."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from comet_sim.frontends.graph import COUNT_NAMES, GraphValue, ModelGraph
from comet_sim.views import readable
from comet_sim.views.text.layout import paragraphs, table

# The nodes of each group, by the group's name.
Groups = Mapping[str, Sequence[int]]


def graph_json(graph: ModelGraph, groups: Groups) -> dict[str, object]:
    group_of = group_by_node(groups)
    operations = [
        {
            "name": node.name,
            graph.numbered_by: node.place.line,
            "results": [type_text(value) for value in node.results],
            "macs": node.macs,
            **dict(zip(COUNT_NAMES, node.counts, strict=True)),
            "group": group_of.get(index),
        }
        for index, node in enumerate(graph.nodes)
    ]
    return {"function": graph.function, "macs": graph.macs, "ops": operations}


def graph_table(graph: ModelGraph, groups: Groups) -> str:
    group_of = group_by_node(groups)
    rows: list[tuple[str, ...]] = [
        ("", "", "", "arithmetic", "memory", "arithmetic", "memory", ""),
        (graph.numbered_by, "operation", "result", *["in all"] * 2, *["in kernel"] * 2, "group"),
    ]
    for index, node in enumerate(graph.nodes):
        if node.operands and node.results:
            results = ", ".join(map(type_text, node.results))
            counts = (f"{count:,}" for count in node.counts)
            rows.append(
                (str(node.place.line), node.name, results, *counts, group_of.get(index, ""))
            )
    totals = (f"{sum(node.counts[k] for node in graph.nodes):,}" for k in (0, 1))
    rows.append(("", "total", "", *totals, "", "", ""))
    title = (
        f"{graph.function}: {graph.macs:,} MACs in {len(groups)} group{'s' * (len(groups) != 1)}"
    )
    return paragraphs([title], table(rows[0], rows[1:], left=(1, 2, 7)))


def graph_summary(found: Mapping[str, Any]) -> str:
    """What `show` says of an ONNX model."""
    stored = f"{found['constant_elements']:,} elements, {readable.size(found['constant_bytes'])}"
    rows = {
        "Inputs": [f"{name}: {type_}" for name, type_ in found["inputs"].items()],
        "Outputs": found["outputs"],
        "Constants": [stored],
        "MACs": [f"{found['macs']:,}"],
        "Operators": [f"{count} {name}" for name, count in found["operators"].items()],
        "Groups": [f"{count} {name}" for name, count in found["groups"].items()],
    }
    lines = [readable.plain(f"{found['name']}: an ONNX model"), ""]
    for title, items in rows.items():
        text = ", ".join(map(readable.plain, items))
        lines += textwrap.wrap(
            text, 100, initial_indent=title.ljust(12), subsequent_indent=" " * 12
        )
    return "\n".join(lines)


def group_by_node(groups: Groups) -> dict[int, str]:
    """The name of each node's group: the first, if its steps fall into several."""
    return {node: name for name, nodes in reversed(list(groups.items())) for node in nodes}


def type_text(value: GraphValue) -> str:
    """The type of a value as MLIR writes it."""
    shaped = "x".join([*map(str, value.shape), value.element])
    return f"tensor<{shaped}>" if value.shape else value.element
