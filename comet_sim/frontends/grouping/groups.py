"""Gathering the steps of a graph into groups, each of which runs as one compound operation."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from comet_sim.errors import Place
from comet_sim.frontends.graph import GraphStep, GraphValue, ModelGraph, TensorAccess
from comet_sim.frontends.grouping.dims import Nest, align, source
from comet_sim.frontends.grouping.fusion import fusable, kind_of

CONSTANTS = ("tosa.const", "arith.constant", "onnx.Constant")


class FusionGroup(NamedTuple):
    # Its kind and its first line, such as "attention (line 12)".
    name: str
    nests: tuple[Nest, ...]
    # For each nest, its operation without the dialect.
    operations: tuple[str, ...]
    # The values that it leaves in memory.
    outputs: frozenset[str]
    # The graph's nodes that it covers, with the reshapes and transposes between them.
    nodes: tuple[int, ...]
    place: Place


class _Work(NamedTuple):
    """A step that does arithmetic, with the index of its node in the graph."""

    # Its position among all such steps.
    number: int
    node: int
    step: GraphStep


@dataclass(eq=False)
class _GrowingGroup:
    """A group that may still grow."""

    works: list[_Work]
    nests: list[Nest]
    # The values of other groups that it reads.
    needs: set[str] = field(default_factory=set)


def group(graph: ModelGraph, fuse: bool = True) -> tuple[FusionGroup, ...]:
    """The groups, in an order in which they can run. Unfused, an operation is its own group."""
    grouping = _Grouping(fuse)
    folded = precomputed(graph)
    for index, node in enumerate(graph.nodes):
        for step in node.steps:
            if step.output.value.name not in folded:
                grouping.add(index, step)
        if not node.results:
            for value in node.operands:
                grouping.leave(index, value)
    taken: Counter[str] = Counter()
    return tuple(grouping.close(found, graph, taken) for found in grouping.in_order())


def precomputed(graph: ModelGraph) -> set[str]:
    """The names of the values that element-wise steps compute from constants alone.

    A compiler computes these before the run: the scales of a batch norm, for example. It leaves
    quantized weights as narrow as they are. In a function without arguments the constants stand
    for its inputs, so nothing is folded.
    """
    fixed: set[str] = set()
    folded = set()
    for node in graph.nodes if graph.arguments else ():
        if node.name in CONSTANTS:
            fixed.update(value.name for value in node.results)
        for step in node.steps:
            given = all(access.value.name in fixed for access in step.inputs)
            if given and step.kind not in ("contraction", "reduction") and not _dequantizes(step):
                fixed.add(step.output.value.name)
                if step.works:
                    folded.add(step.output.value.name)
    return folded


def _dequantizes(step: GraphStep) -> bool:
    """Whether a step widens a matrix whose elements have at most a byte, other than a mask."""
    output = step.output.value
    return (
        step.works
        and sum(extent > 1 for extent in output.shape) > 1
        and any(
            x.value.bits <= 8 and x.value.bits < output.bits and x.value.elements == output.elements
            for x in step.inputs
            if x.value.element != "i1"
        )
    )


class _Grouping:
    """Greedy fusion: if `fusable`, a step joins a group that makes or reads one of its inputs."""

    def __init__(self, fuse: bool) -> None:
        self.fuse = fuse
        self.works: list[_Work] = []
        # All of these are by the name of a value.
        self.views: dict[str, GraphStep] = {}
        self.view_nodes: dict[str, int] = {}
        self.makers: dict[str, _GrowingGroup] = {}
        # For the result of a slice, concatenation or other layout step: the computed values that it
        # is made of.
        self.pieces: dict[str, set[str]] = {}
        self.readers: defaultdict[str, set[int]] = defaultdict(set)
        # For each value, the results of the steps, other than products, that pass over all of it.
        self.passes: defaultdict[str, list[str]] = defaultdict(list)
        # The values that must be written to memory, however the steps are fused.
        self.stored: set[str] = set()

    def add(self, node: int, step: GraphStep) -> None:
        name = step.output.value.name
        if step.kind in ("alias", "reshape"):
            self.views[name] = step
            self.view_nodes[name] = node
            return
        sources = [source(access.value, self.views).name for access in step.inputs]
        direct = {found for found in sources if found in self.makers}
        pieced = {piece for found in sources for piece in self.pieces.get(found, ())}
        if not step.works or 0 in step.sizes:
            self.pieces[name] = direct | pieced
            self.stored |= direct
            return
        work = _Work(len(self.works), node, step)
        self.works.append(work)
        for found in direct:
            self.readers[found].add(work.number)
        swept = [
            found
            for found, access in zip(sources, step.inputs, strict=True)
            if step.kind != "contraction" and not access.windows
            if source(access.value, self.views).elements == prod(step.sizes)
        ]
        for members in self._candidates(work, direct, swept):
            if joined := self._joined(members, work, direct, pieced):
                self.makers |= {w.step.output.value.name: joined for w in joined.works}
                break
        for found in swept:
            self.passes[found].append(name)

    def leave(self, node: int, value: GraphValue) -> None:
        """Records a result of the function. One that only rearranges inputs gets a copy step."""
        held = source(value, self.views).name
        self.stored.add(held)
        moved = held in self.pieces or any(view.kind == "alias" for view in self._views_to(value))
        if moved and held not in self.makers and not self.pieces.get(held) and value.shape:
            whole = TensorAccess(value, tuple(range(len(value.shape))))
            copy = whole._replace(value=value._replace(name=f"{value.name}/{node}"))
            self.add(node, GraphStep("map", copy, (whole,), value.shape, "{0}"))

    def in_order(self) -> list[_GrowingGroup]:
        """The groups, each after those whose results it reads, and otherwise in file order."""
        done: dict[_GrowingGroup, None] = {}
        rest = [self.makers[work.step.output.value.name] for work in reversed(self.works)]
        while rest:
            waiting = [found for found in self._needed(rest[-1]) if found not in done]
            if waiting and rest[-1] not in done:
                rest += sorted(waiting, key=lambda found: -found.works[0].number)
            else:
                done[rest.pop()] = None
        return list(done)

    def close(self, found: _GrowingGroup, graph: ModelGraph, taken: Counter[str]) -> FusionGroup:
        """The finished form of a group. `taken` counts the names in use, to keep them unique."""
        own = {work.number for work in found.works}
        written = [work.step.output.value.name for work in found.works]
        # A value that nothing reads is a result too.
        outputs = frozenset(
            name
            for name in written
            if name in self.stored or not self.readers[name] or self.readers[name] - own
        )
        between = {
            self.view_nodes[view.output.value.name]
            for work in found.works
            for access in work.step.inputs
            if source(access.value, self.views).name in written
            for view in self._views_to(access.value)
        }
        nodes = [graph.nodes[work.node] for work in found.works]
        operations = tuple(node.name.rpartition(".")[2].lower() for node in nodes)
        name = f"{kind_of(found.nests, operations)} ({graph.numbered_by} {nodes[0].place.line})"
        taken[name] += 1
        return FusionGroup(
            name if taken[name] == 1 else f"{name} #{taken[name]}",
            tuple(found.nests),
            operations,
            outputs,
            tuple(sorted(between | {work.node for work in found.works})),
            nodes[0].place,
        )

    def _candidates(
        self, work: _Work, direct: set[str], swept: Sequence[str]
    ) -> Iterator[list[_GrowingGroup]]:
        """The sets of groups that a step might join, best first.

        After those that make its inputs come those that last passed over a value that it sweeps
        too, so that one pass serves both. The last set is empty: the step starts a new group,
        which always succeeds.
        """
        makers = [
            found
            for found in {self.makers[name] for name in direct}
            if self.fuse or found.works[0].node == work.node
        ]
        makers.sort(key=lambda found: (_multiplies(found), found.works[0].number), reverse=True)
        if len(makers) > 1 and not _multiplies(makers[0]):
            yield makers
        yield from ([found] for found in makers)
        for found in (self.makers[name] for value in swept for name in self.passes[value][-1:]):
            allowed = self.fuse or found.works[0].node == work.node
            if allowed and found not in makers and not _multiplies(found):
                yield [found]
        yield []

    def _joined(
        self, members: Sequence[_GrowingGroup], work: _Work, direct: set[str], pieced: set[str]
    ) -> _GrowingGroup | None:
        """The group that `work` forms with `members`, or None if they cannot be fused."""
        outside = {name for name in direct if self.makers[name] not in members} | pieced
        works = sorted([work, *(w for found in members for w in found.works)])
        nests = align([w.step for w in works], self.views)
        if nests is None or (members and not fusable(nests)):
            return None
        needs = outside.union(*(found.needs for found in members))
        if members and self._leads_to(needs if len(members) > 1 else outside, members):
            return None
        return _GrowingGroup(works, nests, needs)

    def _leads_to(self, names: set[str], members: Sequence[_GrowingGroup]) -> bool:
        """Whether any of these values depends on a member, so that fusing would make a cycle."""
        seen = {self.makers[name] for name in names}
        rest = list(seen)
        while rest:
            if (found := rest.pop()) in members:
                return True
            fresh = self._needed(found) - seen
            seen |= fresh
            rest += fresh
        return False

    def _needed(self, found: _GrowingGroup) -> set[_GrowingGroup]:
        return {self.makers[name] for name in found.needs}

    def _views_to(self, value: GraphValue) -> Iterator[GraphStep]:
        while view := self.views.get(value.name):
            yield view
            value = view.inputs[0].value


def _multiplies(found: _GrowingGroup) -> bool:
    return any(work.step.kind == "contraction" for work in found.works)
