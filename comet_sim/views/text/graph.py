"""A model's graph as a table, as JSON, as Graphviz DOT, and written into its own MLIR."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from comet_sim.frontends.graph import COUNT_NAMES, Graph, Node, Value
from comet_sim.views.readable import plain

# The nodes of each group, by the group's name.
Groups = Mapping[str, Sequence[int]]

_OLD_COUNT = re.compile(rf"(?:{'|'.join(COUNT_NAMES)})\s*=\s*-?\d+(?:\s*:\s*\w+)?\s*,?\s*")
_BOX = 'style = "filled,rounded"; color = "#4477aa"; fillcolor = "#e8f0fa";'


def graph_json(graph: Graph, groups: Groups) -> dict[str, object]:
    group_of = _group_of(groups)
    operations = [
        {
            "name": node.name,
            "line": node.place.line,
            "results": [_type(value) for value in node.results],
            "macs": node.macs,
            **dict(zip(COUNT_NAMES, node.counts, strict=True)),
            "group": group_of.get(index),
        }
        for index, node in enumerate(graph.nodes)
    ]
    return {"function": graph.function, "macs": graph.macs, "ops": operations}


def graph_table(graph: Graph, groups: Groups) -> str:
    group_of = _group_of(groups)
    rows: list[tuple[str, ...]] = [
        ("", "", "", "arithmetic", "memory", "arithmetic", "memory", ""),
        ("line", "operation", "result", "in all", "in all", "in kernel", "in kernel", "group"),
    ]
    for index, node in enumerate(graph.nodes):
        if node.operands and node.results:
            results = ", ".join(map(_type, node.results))
            counts = (f"{count:,}" for count in node.counts)
            rows.append(
                (str(node.place.line), node.name, results, *counts, group_of.get(index, ""))
            )
    totals = (f"{sum(node.counts[k] for node in graph.nodes):,}" for k in (0, 1))
    rows.append(("", "total", "", *totals, "", "", ""))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(f"{x:{side}{n}}" for x, side, n in zip(row, "><<>>>><", widths, strict=True))
        for row in rows
    ]
    title = (
        f"{graph.function}: {graph.macs:,} MACs in {len(groups)} group{'s' * (len(groups) != 1)}"
    )
    return "\n".join(plain(line.rstrip()) for line in (title, "", *lines))


def graph_dot(graph: Graph, groups: Groups) -> str:
    """A node for each argument and operation, and an edge for each use of a value."""
    first = len(graph.arguments)
    group_of = _group_of(groups)
    nodes = [
        f"v{k} [label = {_quoted(f'arg{k}')}, shape = ellipse, tooltip = {_quoted(_type(value))}];"
        for k, value in enumerate(graph.arguments)
    ]
    nodes += [_node(first + k, node) for k, node in enumerate(graph.nodes) if k not in group_of]
    for number, (name, members) in enumerate(groups.items()):
        inside = [_node(first + k, graph.nodes[k]) for k in members if group_of[k] == name]
        nodes += _cluster(f"group{number}", name, [_BOX, *inside])
    function = _cluster("function", f"func.func {graph.function}", nodes)
    lines = [
        # The older ranking fails on weights as large as a tensor's bytes.
        'graph [fontname = "Helvetica", labeljust = l, newrank = true];',
        'node [fontname = "Helvetica", shape = box, style = filled, fillcolor = white];',
        'edge [fontname = "Helvetica", fontsize = 10];',
        *_cluster("module", "builtin.module", function),
        *_edges(graph),
    ]
    return "\n".join(["digraph G {", *(f"  {line}" for line in lines), "}", ""])


def annotated(text: str, graphs: Iterable[Graph]) -> str:
    """The MLIR with the counts on every TOSA operation, and on any other that has some."""
    counted = {
        node.dictionary: node.counts
        for graph in graphs
        for node in graph.nodes
        if node.understood and (node.name.startswith("tosa.") or any(node.counts))
    }
    parts, done = [], 0
    for (start, end), counts in sorted(counted.items()):
        entries = [f"{name} = {n} : i64" for name, n in zip(COUNT_NAMES, counts, strict=True)]
        others = _OLD_COUNT.sub("", text[start + 1 : end - 1]).lstrip()
        dictionary = "{" + ", ".join(entries + [others] * bool(others)) + "}"
        if start == end:
            dictionary = dictionary + " " if text[start - 1].isspace() else " " + dictionary
        parts += [text[done:start], re.sub(r",\s*}$", "}", dictionary)]
        done = end
    return "".join([*parts, text[done:]])


def _node(number: int, node: Node) -> str:
    label = _quoted(node.name, *map(_type, node.results))
    counts = ", ".join(f"{name}: {n}" for name, n in zip(COUNT_NAMES, node.counts, strict=True))
    faint = "" if node.operands else ", shape = plaintext, fontsize = 10, fontcolor = gray40"
    return f"v{number} [attributes = {_quoted(counts)}, label = {label}{faint}];"


def _edges(graph: Graph) -> Iterator[str]:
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


def _group_of(groups: Groups) -> dict[int, str]:
    """An operation whose steps fall into several groups is shown in the first."""
    return {node: name for name, nodes in reversed(list(groups.items())) for node in nodes}


def _type(value: Value) -> str:
    shaped = "x".join([*map(str, value.shape), value.element])
    return f"tensor<{shaped}>" if value.shape else value.element
