"""A model's graph in Graphviz's DOT language."""

from collections.abc import Iterable, Iterator

from comet_sim.frontends.graph import COUNT_NAMES, GraphNode, ModelGraph
from comet_sim.views.readable import plain
from comet_sim.views.text.graph import Groups, group_by_node, type_text

_BOX = 'style = "filled,rounded"; color = "#4477aa"; fillcolor = "#e8f0fa";'


def graph_dot(graph: ModelGraph, groups: Groups) -> str:
    """A node for each argument and operation, and an edge for each use of a value."""
    first = len(graph.arguments)
    group_of = group_by_node(groups)
    nodes = [
        f'v{k} [label = "arg{k}", shape = ellipse, tooltip = {_quoted(type_text(value))}];'
        for k, value in enumerate(graph.arguments)
    ]
    nodes += [_node(first + k, node) for k, node in enumerate(graph.nodes) if k not in group_of]
    for number, (name, members) in enumerate(groups.items()):
        inside = [_node(first + k, graph.nodes[k]) for k in members if group_of[k] == name]
        nodes += _cluster(f"group{number}", name, [_BOX, *inside])
    function = _cluster("function", f"func.func {graph.function}", nodes)
    lines = [
        # Without `newrank`, Graphviz fails on edge weights as large as a tensor's bytes.
        'graph [fontname = "Helvetica", labeljust = l, newrank = true];',
        'node [fontname = "Helvetica", shape = box, style = filled, fillcolor = white];',
        'edge [fontname = "Helvetica", fontsize = 10];',
        *_cluster("module", "builtin.module", function),
        *_edges(graph),
    ]
    return "\n".join(["digraph G {", *(f"  {line}" for line in lines), "}", ""])


def _node(number: int, node: GraphNode) -> str:
    label = _quoted(node.name, *map(type_text, node.results))
    counts = ", ".join(f"{name}: {n}" for name, n in zip(COUNT_NAMES, node.counts, strict=True))
    faint = "" if node.operands else ", shape = plaintext, fontsize = 10, fontcolor = gray40"
    return f"v{number} [attributes = {_quoted(counts)}, label = {label}{faint}];"


def _edges(graph: ModelGraph) -> Iterator[str]:
    makers = {value.name: k for k, value in enumerate(graph.arguments)}
    for number, node in enumerate(graph.nodes, len(graph.arguments)):
        for position, value in enumerate(node.operands):
            if value.name in makers:
                sized = value.bits and not value.unsized
                label = [str(position)] * (len(node.operands) > 1)
                label += [f"{value.bytes} bytes"] * bool(sized)
                weight = f', weight = "{value.bytes}"' if sized else ""
                yield f"v{makers[value.name]} -> v{number} [label = {_quoted(*label)}{weight}];"
        makers |= {value.name: number for value in node.results}


def _cluster(name: str, label: str, lines: Iterable[str]) -> list[str]:
    inside = (f"  {line}" for line in (f"label = {_quoted(label)};", *lines))
    return [f"subgraph cluster_{name} {{", *inside, "}"]


def _quoted(*lines: str) -> str:
    escapes = {ord("\\"): "\\\\", ord('"'): '\\"', ord("&"): "&amp;"}
    return '"' + "\\n".join(plain(line, 200).translate(escapes) for line in lines) + '"'
