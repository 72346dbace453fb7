"""The lanes of the page's timeline as a tree that opens from level to chip, cluster and core."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from comet_sim.trace.setting import Setting
from comet_sim.views.plots.lanes import Band

# A node with more children than this has them in ranges.
_MOST_CHILDREN, _RANGE = 32, 16

Position = tuple[int, ...]


class Node(NamedTuple):
    """The lanes from `first` up to `last`, numbered through all bands. A leaf has one."""

    name: str
    first: int
    last: int
    children: Sequence["Node"] = ()


def lane_positions(bands: list[Band], setting: Setting) -> list[Position]:
    """The position of each lane's unit or memory. A lane of traffic or of a thread has none."""
    known = {one.name: one.position for one in (*setting.memories, *setting.units)}
    return [known.get(name, ()) for band in bands for name in band.lanes]


def lane_tree(bands: list[Band], positions: list[Position], setting: Setting) -> list[Node]:
    """A node for each band."""
    owners = {memory.position: memory.name for memory in reversed(setting.memories)}

    def nested(leaves: Sequence[Node], depth: int) -> Sequence[Node]:
        """Leaves, grouped by the first `depth` indices of their positions and then by the rest."""
        found: list[Node] = []
        for above, group in groupby(leaves, lambda leaf: positions[leaf.first][:-1][:depth]):
            if len(above) < depth:
                found += group
            else:
                name = f"chip {above[0]}" if depth == 1 else f"under {owners.get(above, above)}"
                found.append(_over(name, nested(list(group), depth + 1)))
        return _in_ranges(found)

    tree, first = [], 0
    for band in bands:
        leaves = [Node(name, lane, lane + 1) for lane, name in enumerate(band.lanes, first)]
        tree.append(_over(band.title, nested(leaves, 1))._replace(name=band.title))
        first += len(leaves)
    return tree


def _over(name: str, children: Sequence[Node]) -> Node:
    """A parent for `children`. An only child needs none."""
    if len(children) == 1:
        return children[0]
    return Node(name, children[0].first, children[-1].last, children)


def _range_name(first: str, last: str) -> str:
    """`PE[0-15]` from `PE[0]` and `PE[15]`; other names are joined whole."""
    if found := re.fullmatch(r"(.*)\[(\d+)(?:-\d+)?\]\n\1\[(?:\d+-)?(\d+)\]", f"{first}\n{last}"):
        return "{}[{}-{}]".format(*found.groups())
    return f"{first.partition(' to ')[0]} to {last.rpartition(' to ')[2]}"


def _in_ranges(nodes: Sequence[Node]) -> Sequence[Node]:
    if len(nodes) <= _MOST_CHILDREN:
        return nodes
    ranges = []
    for start in range(0, len(nodes), _RANGE):
        some = nodes[start : start + _RANGE]
        ranges.append(_over(_range_name(some[0].name, some[-1].name), some))
    return _in_ranges(ranges)
