"""Writes stages as an ordinary mapping, in COMET's format."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from math import prod
from typing import Any, NamedTuple

from comet_sim.mapper.builder.choice import Stage
from comet_sim.mapper.builder.group import AssignedOperation, FusedGroup
from comet_sim.mapper.builder.leaves import leaf
from comet_sim.mapper.builder.tiles import Tiles, on_mesh
from comet_sim.mapper.builder.traffic import StageCollective, TileMove, traffic
from comet_sim.spec.collective import AUTO
from comet_sim.spec.dtype import DType
from comet_sim.spec.hardware import CHIPS

Node = dict[str, Any]
Factors = Mapping[str, int]


class _Entry(NamedTuple):
    work: AssignedOperation
    tensor: str
    target: str
    child: str
    dtype: DType


def mapping_of(stages: Sequence[tuple[FusedGroup, Stage]]) -> Node:
    gathered = {dim for group, _ in stages if group.dataflow == "gather" for dim in group.whole}
    writers = [_Writer(group, stage, gathered) for group, stage in stages]
    first = writers[0]
    root = first.outermost()
    if writers[1:] or first.group.chips:
        io = (*first.group.problem.inputs, *first.group.problem.outputs)
        entries = [entry for w in writers for entry in w.entries(0) if entry.tensor in io]
        children = _joined([w.outermost() for w in writers], ["sequential"] * len(writers))
        root = _tile("temporal", entries, [[{}]] * len(entries), first.dims[:1], children)
    sizes = first.group.problem.sizes
    pad = [dim for dim in sizes if any(w.covered.get(dim, 0) > sizes[dim] for w in writers)]
    subtree = root.pop("subtree")
    return {**root, **({"pad": pad} if pad else {}), "subtree": subtree}


class _Writer:
    def __init__(self, group: FusedGroup, stage: Stage, gathered: set[str]) -> None:
        self.group, self.stage, self.gathered = group, stage, gathered
        self.tiles = Tiles(group, stage)
        self.moves, self.exchanges, self.homes = traffic(group, stage)
        self.all = range(len(group.works))
        self.core = len(stage.temporal)
        sizes = group.problem.sizes
        self.dims = [dim for dim in group.sizes if sizes[dim] > 1] or list(sizes)[:1]
        self.covered = {d: e * group.chips.get(d, 1) for d, e in self.tiles.extents[0].items()}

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
        return _tile("spatial", entries, factors, dims, subtree)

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
        # An operation that only shares another's input still has to show its own loops.
        for work in (self.group.works[index] for index in works):
            if not any(entry.work is work for entry in entries):
                entries += [e._replace(work=work) for e in entries if self._shares(work, e)][:1]
        loops = dict(self.stage.temporal[depth])
        factors = [
            [{d: f for d, f in loops.items() if d in e.work.operation.dims}] for e in entries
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
        return _tile("temporal", entries, factors, self.dims, subtree, order)

    def _shares(self, work: AssignedOperation, entry: _Entry) -> bool:
        return entry.tensor in work.operation.inputs and entry.tensor not in self.group.made

    def _spatial(self, depth: int, works: range) -> Node:
        entries = self.entries(depth, works)
        link = self.group.summary.hardware.connections[entries[0].target, entries[0].child]
        factors = [self._seated(self.tiles.spread(e.work, depth), link.mesh_x) for e in entries]
        below = (
            self._leaves(works) if depth + 1 == self.core else [self._temporal(depth + 1, works)]
        )
        return _tile("spatial", entries, factors, self.dims, below)

    def _seated(self, spread: Factors, width: int) -> list[Factors]:
        """A gather ends on the first children, so those must be the ones that go on from it.

        Equal factors get equal seats all through a mapping, so this holds for every stage.
        """
        if not self.gathered:
            return on_mesh(spread, width)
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
        operation, tile = work.operation, self.tiles.tile(work, self.core)
        found = leaf(group, index, tuple(tile[dim] for dim in operation.dims))
        sizes = group.problem.sizes
        own = [d for d in sizes if d in operation.dims and (d in self.dims or d == found.streamed)]
        # COMET wants the factors to multiply out even on dimensions that the operation lacks.
        spread = [group.chips, *(self.tiles.spread(work, depth) for depth in range(self.core))]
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
