"""Writes stages as an ordinary mapping, in COMET's format."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

import numpy as np

from comet_sim.errors import InputError
from comet_sim.formats.constants import Constants
from comet_sim.formats.mapping.tree import read_mapping
from comet_sim.formats.yamlfile import from_data
from comet_sim.mapper.builder.choice import Stage
from comet_sim.mapper.builder.group import AssignedOperation, FusedGroup
from comet_sim.mapper.builder.leaves import leaf
from comet_sim.mapper.builder.tilings import Tilings, along_rows
from comet_sim.mapper.builder.traffic import StageCollective, TileMove, traffic
from comet_sim.plan.fit import check_fit
from comet_sim.plan.layouts import layouts
from comet_sim.plan.tree import tile_tree
from comet_sim.spec.collective import AUTO
from comet_sim.spec.dtype import DType
from comet_sim.spec.hardware import CHIPS, Connection
from comet_sim.spec.job import Workload
from comet_sim.spec.problem import Problem

Node = dict[str, Any]
Factors = Mapping[str, int]


class _Entry(NamedTuple):
    work: AssignedOperation
    tensor: str
    target: str
    child: str
    dtype: DType


def written(problem: Problem, stages: Sequence[tuple[FusedGroup, Stage]]) -> tuple[Node, Workload]:
    """The mapping as a file would hold it, and as read. The stages supply the operations."""
    hardware = stages[0][0].summary.hardware
    operations = {op.name: op for group, _ in stages for op in group.operations}
    problem = replace(problem, operations=operations)
    mapping = _mapping(problem, stages)
    value = from_data(mapping, "the built mapping")
    root = read_mapping(value, hardware, problem, Constants({}), [])
    workload = Workload(problem, root)
    if root.fit_live:
        return mapping, workload
    tree = tile_tree(hardware, problem, root)
    cut = layouts(hardware, workload, tree)
    try:
        check_fit(hardware, tree, cut)
    except InputError:
        # COMET's check counts a tile once for each operation that uses it.
        return {"fit": "live", **mapping}, Workload(problem, replace(root, fit_live=True))
    return mapping, workload


def _mapping(problem: Problem, stages: Sequence[tuple[FusedGroup, Stage]]) -> Node:
    gathered = {dim for group, _ in stages if group.dataflow == "gather" for dim in group.whole}
    writers = [_Writer(group, stage, gathered) for group, stage in stages]
    first, nests = writers[0], [writer.outermost() for writer in writers]
    root = nests[0]
    if writers[1:] or first.group.chips:
        io = (*problem.inputs, *problem.outputs)
        entries = [entry for w in writers for entry in w.entries(0) if entry.tensor in io]
        children = _joined(nests, ["sequential"] * len(writers))
        # COMET's model needs every stage to know the dimension that the root names.
        common = max(first.dims, key=lambda dim: sum(dim in writer.dims for writer in writers))
        root = _tile("temporal", entries, [[{}]] * len(entries), [common], children)
    ragged = [dim for dim in problem.sizes if any(dim in writer.ragged for writer in writers)]
    return _with(root, remainder=ragged)


def _with(node: Node, **keys: object) -> Node:
    """The node with those of the keys that are not empty, which go before its subtree."""
    head = {key: value for key, value in node.items() if key != "subtree"}
    given = {key: value for key, value in keys.items() if value or value is False}
    return head | given | {"subtree": node["subtree"]}


class _Writer:
    def __init__(self, group: FusedGroup, stage: Stage, gathered: set[str]) -> None:
        self.group, self.stage, self.gathered = group, stage, gathered
        self.tilings = Tilings.of(group, [stage])
        self.moves, self.exchanges, self.homes = traffic(group, stage)
        self.all = range(len(group.works))
        self.core = len(stage.temporal)
        sizes = group.problem.sizes
        self.dims = [dim for dim in group.dims if sizes[dim] > 1] or list(sizes)[:1]
        self.leaves = [leaf(self.tilings, work) for work in group.works]
        # The extents of a chip's share and of a core's tile that the tiles beneath overshoot.
        covered = {dim: int(extent[0]) for dim, extent in self.tilings.extents[0].items()}
        self.share = {d: n for d, n in group.sizes.items() if d in group.chips and covered[d] > n}
        self.tile = {
            dim: int(extent[0])
            for work, found in zip(group.works, self.leaves, strict=True)
            for dim, extent in self.tilings.seen_by(work).extents[self.core].items()
            if dim in found.loops and found.covered(dim) > extent[0]
        }
        over = [dim for dim in covered if covered[dim] * group.chips.get(dim, 1) > sizes[dim]]
        self.ragged = {*over, *self.tile}

    def _spread(self, work: AssignedOperation, depth: int) -> dict[str, int]:
        return self._own(work, dict(self.stage.spatial[depth]))

    def _own(self, work: AssignedOperation, factors: Factors) -> dict[str, int]:
        """Without those on the rows that a work takes whole."""
        joined = self.group.whole if work.gathered else ()
        return {dim: factor for dim, factor in factors.items() if dim not in joined}

    def _tile_size(self, position: int) -> Factors:
        """The extents of a core's tile that one tile of the mapping has to state.

        Positions count from the chips' tile, through each depth's temporal and spatial one. Only a
        tile that cuts a dimension can state its size. Where several works overshoot it by different
        amounts, the innermost such tile has to, or their tiles would not line up.
        """
        pairs = zip(self.stage.temporal, self.stage.spatial, strict=True)
        cuts = [self.group.chips, *(dict(factors) for pair in pairs for factors in pair)]
        if position == len(cuts) - 1:
            return self.tile
        innermost = set(cuts[position]).difference(*cuts[position + 1 :])
        return {d: n for d, n in self.tile.items() if d in innermost and self.group.works[1:]}

    def _dealing(self) -> Node:
        """The keys with which the outermost temporal tile deals its tiles in waves."""
        group, tilings = self.group, self.tilings
        dealt = {d: n for d, n in zip(group.dims, tilings.dealt[:, 0], strict=True) if n > 1}
        keys: Node = {"deal": list(dealt), "pair": group.paired if group.paired in dealt else ""}
        if group.banded and (band := tilings.band[0]) < dealt.get(group.banded[0], 0):
            keys["band"] = _items({group.banded[0]: int(band)})
        return keys

    def outermost(self) -> Node:
        nest = self._temporal(0, self.all)
        if not self.group.chips:
            return nest
        apart = [] if self.group.settings.overlap else self._collectives(0)
        children = [node for before, node in apart if not before]
        children += [nest, *(node for before, node in apart if before)]
        entries = [e._replace(target=CHIPS, child=e.target) for e in self.entries(0)]
        factors = [[self.group.chips]] * len(entries)
        dims = list(dict.fromkeys((*self.dims, *self.group.chips)))
        subtree = _joined(children, ["sequential"] * len(children))
        return _with(
            _tile("spatial", entries, factors, dims, subtree),
            tile_size=_items({**self.share, **self._tile_size(0)}),
        )

    def entries(self, depth: int, works: range | None = None) -> list[_Entry]:
        moves = [m for m in self.moves if m.depth == depth and m.work in (works or self.all)]
        if not self.core:
            return [entry for work in self.group.works for entry in self._operands(work)]
        return list(map(self._entry, moves))

    def _entry(self, move: TileMove) -> _Entry:
        dtype = self.group.dtypes[move.tensor]
        return _Entry(self.group.works[move.work], move.tensor, move.target, move.child, dtype)

    def _temporal(self, depth: int, works: range) -> Node:
        if depth == self.core:
            leaves = self._leaves(works)
            entries = self.entries(0)
            return _tile("temporal", entries, [[{}]] * len(entries), self.dims, leaves)
        entries = self.entries(depth, works)
        loops = dict(self.stage.temporal[depth])
        # An operation that only shares another's input still has to show its own loops.
        for work in (self.group.works[index] for index in works):
            if not any(entry.work is work for entry in entries) and not self._follows(work, loops):
                entries += [e._replace(work=work) for e in entries if self._shares(work, e)][:1]
        if self.group.whole & loops.keys():
            # A work without an entry would follow the loop in which its rows are made.
            for work in (self.group.works[index] for index in works):
                if not any(entry.work is work for entry in entries):
                    name = work.operation.output
                    entries.append(
                        entries[-1]._replace(work=work, tensor=name, dtype=self.group.dtypes[name])
                    )
        factors = [
            [self._own(e.work, {d: f for d, f in loops.items() if d in e.work.operation.dims})]
            for e in entries
        ]
        cuts = {works.start, works.stop}
        for name, home in self.homes.items():
            maker, reader = self.group.users[name][:2]
            if home == depth and maker in works and reader in works:
                cuts.add(reader)
        runs = [range(start, end) for start, end in pairwise(sorted(cuts))]
        parts = [(run.start, self._spatial(depth, run)) for run in runs]
        if depth or self.group.settings.overlap:
            parts = self._collectives(depth, works) + parts
        children = [node for _, node in sorted(parts, key=lambda part: part[0])]
        binding = self.stage.binding if depth else "pipeline"
        order = [*reversed(loops), *(dim for dim in reversed(self.dims) if dim not in loops)]
        subtree = _joined(children, [binding] * len(children))
        node = _tile("temporal", entries, factors, self.dims, subtree, order)
        node = _with(node, tile_size=_items(self._tile_size(2 * depth + 1)))
        return node if depth else _with(node, **self._dealing())

    def _follows(self, work: AssignedOperation, loops: Factors) -> bool:
        """Whether it reads a result that all these loops cut, and so runs in each iteration."""
        made = (work.operation.tensors[n] for n in work.operation.inputs if n in self.group.made)
        return any(loops.keys() <= set(tensor.dims) for tensor in made)

    def _shares(self, work: AssignedOperation, entry: _Entry) -> bool:
        return entry.tensor in work.operation.inputs and entry.tensor not in self.group.made

    def _spatial(self, depth: int, works: range) -> Node:
        entries = self.entries(depth, works)
        link = self.group.summary.hardware.connections[entries[0].target, entries[0].child]
        factors = self._seated([self._spread(entry.work, depth) for entry in entries], link)
        below = (
            self._leaves(works) if depth + 1 == self.core else [self._temporal(depth + 1, works)]
        )
        instances = self.stage.instances[depth] if self.stage.instances else 1
        return _with(
            _tile("spatial", entries, factors, self.dims, below),
            instances=instances if instances > 1 else None,
            tile_size=_items(self._tile_size(2 * depth + 2)),
            multicast=None if self.group.settings.multicast else False,
        )

    def _seated(self, spreads: list[Factors], link: Connection) -> list[list[Factors]]:
        """Each entry's factor strings: along the mesh's X, then along its Y.

        The plan seats the dimensions of one string by their names. Where that would differ from
        their order here, each gets a string of its own, so that no name changes a result.
        """
        axes = [self._on_mesh(spread, link) for spread in spreads]
        widest = max(axes, key=lambda own: prod(f for axis in own for f in axis.values()))
        x, y = ([dim for dim, factor in axis.items() if factor > 1] for axis in widest)
        used = prod(widest[0].values()) * prod(widest[1].values())
        # Then the plan takes the first children, whichever way the strings are written.
        full = (
            x and prod(widest[0].values()) == link.mesh_x and used > widest[0][x[0]] * link.mesh_y
        )
        if x == sorted(x) and y == sorted(y) and (full or len(x) < 2):
            return axes
        strings = [(0, dim) for dim in x or [""]] + [(1, dim) for dim in y]
        return [[{dim: own[axis].get(dim, 1)} for axis, dim in strings] for own in axes]

    def _on_mesh(self, spread: Factors, link: Connection) -> list[Factors]:
        """A gather ends on the first children, so those must be the ones that go on from it.

        Equal factors get equal seats all through a mapping, so this holds for every stage.
        """
        if not self.gathered:
            counts = [np.asarray(factor) for factor in spread.values()]
            along_x = dict(
                zip(
                    spread, map(int, along_rows(counts, (link.mesh_x, link.mesh_y))[0]), strict=True
                )
            )
            return [along_x, {dim: factor // along_x[dim] for dim, factor in spread.items()}]
        return [{d: f for d, f in spread.items() if (d in self.gathered) == y} for y in (0, 1)]

    def _leaves(self, works: range) -> list[Node]:
        parts = self._collectives(self.core, works) if self.core else []
        parts += [(index, self._leaf(index)) for index in works]
        nodes = [node for _, node in sorted(parts, key=lambda part: part[0])]
        # One unit takes its operations in order; the binding says whether two overlap.
        same = (a["child"][0] == b["child"][0] for a, b in pairwise(nodes))
        return _joined(nodes, ["sequential" if one else self.stage.binding for one in same])

    def _operands(self, work: AssignedOperation) -> list[_Entry]:
        return [
            _Entry(work, name, work.paths[name][-1], work.unit, self.group.dtypes[name])
            for name in dict.fromkeys((*work.operation.inputs, work.operation.output))
        ]

    def _leaf(self, index: int) -> Node:
        group, work = self.group, self.group.works[index]
        operation, found = work.operation, self.leaves[index]
        sizes = {dim: group.problem.sizes[dim] for dim in (*group.dims, *group.problem.sizes)}
        own = [d for d in sizes if d in operation.dims and (d in self.dims or d == found.streamed)]
        # COMET wants the factors to multiply out even on dimensions that the operation lacks.
        spread = [group.chips, *(self._spread(work, depth) for depth in range(self.core))]
        steps = {
            dim: found.primitive.get(dim) or -(-size // prod(s.get(dim, 1) for s in spread))
            for dim, size in sizes.items()
            if dim in (*own, *self.dims, *group.chips)
        }
        entries = self._operands(work)
        step: Node = {
            "node_type": "Operation",
            "name": operation.name,
            "type": "GEMM" if work.type == "gemm" else work.type,
            "tensors": [entry.tensor for entry in entries],
            "TilePrimitive": _items({d: found.primitive.get(d, 1) for d in own or self.dims}),
            "TileSteps": {entry.tensor: _items(steps) for entry in entries},
        }
        if work.type == "gemm":
            streamed = found.streamed or own[0] if own else self.dims[0]
            step["compute_attributes"] = {
                "reduction_dimensions": [streamed],
                "reduction_factors": [found.primitive.get(streamed, 1)],
                "rmw": True,
                "specd": True,
            }
        dims = own or self.dims
        order = [d for d in reversed([*found.loops]) if d in dims] if own else dims
        node = _tile("temporal", entries, [[found.loops]] * len(entries), dims, [step], order)
        if prod(found.spread.values()) > 1:
            return _tile("spatial", entries, [[found.spread]] * len(entries), dims, [node])
        return node

    def _collectives(self, depth: int, works: range | None = None) -> list[tuple[int, Node]]:
        """Each with the work that it comes before."""
        return [
            (exchange.before, self._collective(exchange))
            for exchange in self.exchanges
            if exchange.depth == depth and exchange.work in (works or self.all)
        ]

    def _collective(self, exchange: StageCollective) -> Node:
        level = self.group.spine[exchange.depth]
        algorithm = self.stage.algorithm
        return {
            "node_type": "CollectiveOperation",
            "tag": f"{exchange.kind}{exchange.tensor}",
            "type": exchange.kind,
            **({"reduction_op": exchange.reduction_op} if exchange.reduction_op else {}),
            "target": level,
            "child": level,
            "dimension": exchange.dimension,
            "in_tensor": exchange.tensor,
            "out_tensor": exchange.tensor,
            "precision": self.group.dtypes[exchange.tensor].written,
            "src": list(exchange.levels),
            "dest": list(exchange.levels),
            "wb_output": False,
            **({} if algorithm == AUTO else {"algorithm": algorithm}),
        }


def _items(extents: Factors) -> str:
    return " ".join(f"{dim}={extent}" for dim, extent in extents.items())


def _joined(nodes: list[Node], bindings: list[str]) -> list[Node]:
    """In COMET's layout, where a binding stands before the two nodes that it joins."""
    joined: list[Node] = []
    for node, binding in zip(nodes[:-1], bindings, strict=False):
        joined += [{"node_type": "inter_tile_binding", "binding": binding}, node]
    return [*joined, nodes[-1]]


def _tile(
    kind: str,
    entries: list[_Entry],
    factors: Sequence[Sequence[Factors]],
    dims: list[str],
    subtree: list[Node],
    order: list[str] | None = None,
) -> Node:
    """`factors` has, for each entry, one map for each string of the tile."""
    strings = [
        " ".join(f"{dim}=[{','.join(str(own.get(dim, 1)) for own in column)}]" for dim in dims)
        for column in zip(*factors, strict=True)
    ]
    return {
        "node_type": "DataMovement_Tile",
        "type": kind,
        "tensors": [entry.tensor for entry in entries],
        "tag": [entry.work.operation.name for entry in entries],
        "target": [entry.target for entry in entries],
        "child": [entry.child for entry in entries],
        "precision": [entry.dtype.written for entry in entries],
        "factors": strings,
        "permutation": ("" if max(map(len, dims)) == 1 else " ").join(order or dims),
        "subtree": subtree,
    }
