"""A model's own MLIR, with each operation's counts written in as attributes."""

import re
from collections.abc import Iterable

from comet_sim.frontends.graph import COUNT_NAMES, ModelGraph

_OLD_COUNT = re.compile(rf"(?:{'|'.join(COUNT_NAMES)})\s*=\s*-?\d+(?:\s*:\s*\w+)?\s*,?\s*")


def annotated(text: str, graphs: Iterable[ModelGraph]) -> str:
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
