"""Some operations under one dataflow: what may be tiled, and what then has to move."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np

from comet_sim.formats.builder_settings import Settings
from comet_sim.machine.leaf import roles_of, work_type
from comet_sim.mapper.builder.chips import Sharding
from comet_sim.mapper.builder.choice import FLASH_DECODING
from comet_sim.mapper.builder.flash import with_online_softmax
from comet_sim.mapper.builder.fusion import Run, downstream
from comet_sim.mapper.builder.hardware_summary import HardwareSummary, Path
from comet_sim.mapper.builder.kinds import type_of
from comet_sim.spec.dtype import DType
from comet_sim.spec.formula import is_contraction
from comet_sim.spec.mapping import Step
from comet_sim.spec.problem import Causal, Operation, Problem
from comet_sim.spec.unit import UnitWork

# Factors that a constraints file fixes, by (level, "temporal" or "spatial").
Fixed = Mapping[tuple[str, str], Mapping[str, int]]

_ROLES = ("m", "n", "k", "batch")


class AssignedOperation(NamedTuple):
    """An operation on its unit."""

    operation: Operation
    type: str
    unit: str
    # To the memory in which the unit finds each tensor.
    paths: Mapping[str, Path]
    # It takes whole rows, which a product has made in pieces: on many cores, or in a loop.
    gathered: bool
    # What its unit is asked to do, without the extents.
    asked: UnitWork
    # Its dimensions in the roles m, n, k and batch, each in the group's order.
    roles: Mapping[str, list[str]]


@dataclass(frozen=True, eq=False)
class FusedGroup:
    summary: HardwareSummary
    problem: Problem
    settings: Settings
    sharding: Sharding
    # As the problem states them.
    run: Run
    dataflow: str
    fixed: Fixed = field(default_factory=dict)

    @cached_property
    def operations(self) -> Run:
        if self.dataflow not in ("flash", FLASH_DECODING):
            return self.run
        return with_online_softmax(self.problem, self.run, self.dataflow == FLASH_DECODING)

    @cached_property
    def alone(self) -> Problem:
        """The problem of this stage by itself."""
        read = dict.fromkeys(name for op in self.operations for name in op.inputs)
        return replace(
            self.problem,
            inputs=tuple(name for name in read if name not in self.made),
            outputs=tuple(name for name in self.made if name in self.kept),
        )

    @cached_property
    def dims(self) -> tuple[str, ...]:
        """In the order in which its operands meet them, which no name and no list changes."""
        tensors = (op.tensors[name] for op in self.run for name in (*op.inputs, op.output))
        return tuple(dict.fromkeys(dim for tensor in tensors for dim in tensor.dims))

    def in_order(self, dims: Collection[str]) -> list[str]:
        return [dim for dim in self.dims if dim in dims]

    @cached_property
    def shape(self) -> str:
        """All that its mappings and their times depend on, without the names."""
        dim, settings = {name: at for at, name in enumerate(self.dims)}.get, self.settings
        tensors = list(dict.fromkeys(n for op in self.operations for n in (*op.inputs, op.output)))
        facts: list[object] = [self.dataflow, settings.overlap, settings.algorithm]
        facts += [settings.waves, settings.multicast, settings.query_tile, settings.key_tile]
        facts += [list(self.sizes.values()), self.fixed and (self.fixed, self.dims)]
        windowed = any(t.windows for op in self.operations for t in op.tensors.values())
        if self.exchanges_between_chips or self.mask or windowed:
            # Otherwise a chip's part is a problem of its own, whatever it is a part of.
            facts += [(self.problem.sizes[name], self.chips.get(name)) for name in self.dims]
            facts.append(prod(self.chips.values()))
        passed = dict(self.sharding.passed)
        facts += [(self.dtypes[n], n in self.kept, dim(passed.get(n, ""))) for n in tensors]
        for work in self.works:
            operation = work.operation
            marks = [vars(mark).values() for mark in (operation.causal, operation.carry) if mark]
            facts += [work.asked.type, [[dim(value, value) for value in mark] for mark in marks]]
            for tensor in map(operation.tensors.__getitem__, (*operation.inputs, operation.output)):
                windows = [([(dim(d), n) for d, n in w.terms], *w[1:]) for w in tensor.windows]
                facts.append((tensors.index(tensor.name), list(map(dim, tensor.dims)), windows))
        return repr(facts)

    @cached_property
    def dtypes(self) -> Mapping[str, DType]:
        tensors = (name for operation in self.operations for name in operation.tensors)
        return {name: self.settings.dtype_of(self.problem, name) for name in tensors}

    def bits(self, tensor: str) -> float:
        return self.dtypes[tensor].bits

    def elements(self, work: int, tensor: str, extents: Mapping[str, Any]) -> Any:
        """At most how many elements a tile has, with its halo. Extents may be NumPy arrays."""
        elements = 1
        for axis in self.operations[work].tensors[tensor].axes:
            if isinstance(axis, str):
                elements = elements * extents[axis]
            else:
                points = prod(extents[dim] for dim in axis.dims)
                elements = elements * np.minimum(np.minimum(axis.span(extents), points), axis.size)
        return elements

    @cached_property
    def chips(self) -> Mapping[str, int]:
        return self.sharding.split(self.operations)

    @cached_property
    def exchanges_between_chips(self) -> bool:
        return bool(self.sharding.passed or self.chips.keys() & self.operations[-1].reduced_dims)

    @cached_property
    def sizes(self) -> Mapping[str, int]:
        """Of its dimensions, on one chip."""
        return {dim: -(-self.problem.sizes[dim] // self.chips.get(dim, 1)) for dim in self.dims}

    @cached_property
    def made(self) -> Mapping[str, Operation]:
        return {operation.output: operation for operation in self.operations}

    @cached_property
    def kept(self) -> frozenset[str]:
        """Its results that go to the root memory."""
        inside = {name for operation in self.operations for name in operation.inputs}
        others = [op for op in self.problem.operations.values() if op not in self.run]
        wanted = set(self.problem.outputs).union(*(other.inputs for other in others))
        return frozenset(name for name in self.made if name in wanted or name not in inside)

    @cached_property
    def users(self) -> Mapping[str, list[int]]:
        """The operations that make or read each of its results."""
        indexed = list(enumerate(self.operations))
        return {name: [i for i, op in indexed if name in op.tensors] for name in self.made}

    @cached_property
    def waits_on(self) -> Mapping[str, frozenset[str]]:
        """For each result, the dimensions whose loops add to it or use it again."""
        found = {}
        for name, maker in self.made.items():
            ranged = {dim for index in self.users[name] for dim in self.operations[index].dims}
            ranged = ranged | self.carried if maker.carry else ranged - self.carried
            found[name] = frozenset(ranged - set(maker.tensors[name].dims))
        return found

    @cached_property
    def works(self) -> tuple[AssignedOperation, ...]:
        works, gathered = [], False
        for operation in self.operations:
            engine = self.summary.engine(is_contraction(operation))
            paths = dict.fromkeys(operation.tensors, engine.output)
            for name, path in zip(operation.inputs, (engine.first, engine.second), strict=False):
                paths[name] = engine.output if name in self.made else path
            gathered |= (self.dataflow == "gather" or self.pieced) and bool(
                self.whole & {*operation.reduced_dims}
            )
            kind = type_of(operation)
            asked = UnitWork(
                work_type(Step(0, operation.name, kind, {}, {}), operation),
                dimensions=len(operation.dims),
                operands=tuple(self.dtypes[name] for name in operation.inputs),
            )
            role_of = roles_of(self.summary.hardware.unit(engine.unit), operation)
            roles = {role: [d for d in self.dims if role_of.get(d) == role] for role in _ROLES}
            works.append(
                AssignedOperation(operation, kind, engine.unit, paths, gathered, asked, roles)
            )
        return tuple(works)

    @cached_property
    def spine(self) -> Path:
        """The way to the memory in which its operations meet."""
        return self.works[0].paths[self.operations[0].output]

    @cached_property
    def levels(self) -> tuple[Path, ...]:
        """The memories in use at each depth."""
        paths = [self.spine, *(path for work in self.works for path in work.paths.values())]
        return tuple(
            tuple(dict.fromkeys(path[depth] for path in paths if depth < len(path)))
            for depth in range(max(map(len, paths)))
        )

    @cached_property
    def fanouts(self) -> tuple[int, ...]:
        """How many children the spatial tile at each depth can use."""
        fanouts = self.summary.hardware.fanouts
        shallowest = min(len(path) for work in self.works for path in work.paths.values())
        return tuple(
            min(fanouts[level][-1] for level in levels) if depth < shallowest else 1
            for depth, levels in enumerate(self.levels)
            if depth
        )

    @cached_property
    def result_dims(self) -> tuple[str, ...]:
        last = self.operations[-1]
        return last.tensors[last.output].dims

    @cached_property
    def mask(self) -> Causal | None:
        return self.operations[-1].causal or self.operations[0].causal

    @cached_property
    def carried(self) -> frozenset[str]:
        return frozenset(op.carry.over for op in self.operations if op.carry)

    @cached_property
    def repeats(self) -> tuple[frozenset[str], ...]:
        """For each work, the dimensions in every step of whose loops it runs."""
        return tuple(
            frozenset(operation.dims).union(
                later.carry.over
                for later in self.operations[index:]
                if later.carry and later.output in operation.tensors
            )
            for index, operation in enumerate(self.operations)
        )

    @cached_property
    def whole(self) -> frozenset[str]:
        """Dimensions that no loop may cut: a statistic over them is applied along them again."""
        return frozenset(
            dim
            for operation in self.operations
            for later in downstream(self.operations, operation, lambda op: not op.carry)
            for dim in operation.reduced_dims
            if dim in later.dims
        )

    @cached_property
    def pieced(self) -> bool:
        """Whether a loop may cut `whole` for the product that makes the rows, and for no more.

        A core then needs room for a row of results, but not for all of the product's operand.
        """
        first = self.operations[0]
        made = set(first.tensors[first.output].dims)
        single = len(self.whole) == 1 and self.whole <= made
        return self.dataflow == "rows" and is_contraction(first) and single

    @cached_property
    def summed(self) -> frozenset[str]:
        """The reduced dimensions that the dataflow spreads over instances."""
        first = next(filter(is_contraction, self.operations), None)
        inner = set(first.reduced_dims if first else ()) - self.whole
        reduced = {dim for operation in self.operations for dim in operation.reduced_dims}
        by_dataflow = {"split-k": inner, "gather": set(self.whole), "distributed": reduced - inner}
        by_dataflow["unfused"] = reduced - inner
        if self.dataflow == FLASH_DECODING:
            return self.carried
        return frozenset(by_dataflow.get(self.dataflow, set()) - self.carried)

    @cached_property
    def loopable(self) -> tuple[tuple[str, ...], ...]:
        """The dimensions that may have a temporal factor, at each depth."""
        free = [
            dim
            for dim, size in self.sizes.items()
            if size > 1 and (self.pieced or dim not in self.whole)
        ]
        handed = {dim for name, op in self.made.items() for dim in op.tensors[name].dims}
        found = []
        for depth in range(len(self.fanouts)):
            dims = free
            if self.carried and depth + 1 < len(self.fanouts):
                dims = [dim for dim in free if dim not in self.private]
            elif self.summed and self.operations[1:] and depth > 1:
                # Such a loop would lie on each side of a collective further up.
                dims = [dim for dim in free if dim not in handed]
            found.append(tuple(dims))
        return tuple(found)

    @cached_property
    def dealable(self) -> tuple[str, ...]:
        """The dimensions whose tiles may be dealt in waves, the one that is numbered first last.

        They are those of every result. Tiles that share operands get neighbouring numbers.
        """
        results = [op.tensors[op.output].dims for op in self.operations]
        tensors = [tensor for op in self.operations for tensor in op.tensors.values()]
        dims = (
            [dim for dim in self.loopable[0] if all(dim in own for own in results)]
            if self.fanouts
            else []
        )
        dims.sort(key=lambda dim: (any(dim not in t.dims for t in tensors), dim == self.query_dim))
        # A collective between chips that runs tile by tile cannot take a whole wave's tiles.
        overlapped = self.exchanges_between_chips and self.settings.overlap
        barred = overlapped or self.fixed or self.dataflow == "gather"
        return () if barred or not self.settings.waves else tuple(dims)

    @cached_property
    def query_dim(self) -> str:
        """In FlashAttention, the dimension of the queries; otherwise empty."""
        if not self.carried:
            return ""
        keyed = [
            operation.tensors[name].dims
            for operation in filter(is_contraction, self.operations)
            for name in operation.inputs
            if name not in self.made and not self.carried.isdisjoint(operation.tensors[name].dims)
        ]
        state = next(op.tensors[op.output].dims for op in self.operations if op.carry)
        rows = [dim for dim in state if not any(dim in dims for dims in keyed)]
        return self.mask.query if self.mask else ["", *rows][-1]

    @cached_property
    def paired(self) -> str:
        """The dimension whose light and heavy blocks are dealt in pairs, under a causal mask."""
        return self.query_dim if self.mask and self.query_dim in self.dealable else ""

    @cached_property
    def banded(self) -> tuple[str, ...]:
        """The last dealt dimension, and those that cross it as the rows of a product its columns.

        It is empty if there are none, since then no order of the tiles shares more than another.
        """
        operands = [t.dims for op in self.run for n, t in op.tensors.items() if n not in self.made]
        *others, last = self.dealable or ("",)
        crossing = [d for d in others if any(last in dims and d not in dims for dims in operands)]
        return (last, *crossing) if crossing and not self.carried else ()

    @cached_property
    def tile_pins(self) -> Mapping[str, int]:
        """The extents of a core's tile that `query_tile` and `key_tile` fix.

        A tile of queries takes further heads of a group only if one head has too few queries.
        """
        settings, pins = self.settings, {}
        if self.query_dim and (rows := settings.query_tile):
            state = next(op.tensors[op.output].dims for op in self.operations if op.carry)
            shared = [d for d in state if all(d in t.dims for t in self.run[0].tensors.values())]
            pins = dict.fromkeys(shared, 1)
            for dim in (self.query_dim, *(d for d in state if d not in (*shared, self.query_dim))):
                pins[dim] = min(rows, self.sizes[dim])
                rows //= pins[dim]
        if settings.key_tile:
            pins |= {dim: min(settings.key_tile, self.sizes[dim]) for dim in self.carried}
        return pins and {dim: self.sizes[dim] for dim in self.private} | pins

    @cached_property
    def private(self) -> frozenset[str]:
        """Dimensions that a contraction or carried state lacks. Their loops lie innermost."""
        anchors = [op for op in self.operations if op.carry or is_contraction(op)]
        lacking = {dim for dim in self.sizes for op in anchors if dim not in op.dims}
        return frozenset(lacking - self.carried)

    @cached_property
    def inwardness(self) -> Mapping[str, int]:
        """The usual order of loops: those that all results share, and sums innermost."""
        return {
            dim: 2 * (dim in self.private)
            + any(dim not in op.tensors[name].dims for name, op in self.made.items())
            for dim in self.sizes
        }

    @cached_property
    def spreadable(self) -> tuple[tuple[str, ...], ...]:
        """The dimensions that may have a spatial factor, at each depth."""
        reduced = {dim for operation in self.operations for dim in operation.reduced_dims}
        # A collective would join the copies of an operation that instances repeat.
        joined = [op for op in self.operations if self.summed.intersection(op.reduced_dims)]
        if self.dataflow == "gather":
            joined = [work.operation for work in self.works if not work.gathered]
        repeating = {dim for dim in self.sizes for op in joined if dim not in op.dims}
        found = []
        for depth, fanout in enumerate(self.fanouts):
            # Where children have no links, they can still combine their parts in the parent.
            combines = self.linked(depth + 1) or (depth > 0 and self.dataflow != "gather")
            if self.dataflow == FLASH_DECODING:
                # The cores that share a row's keys combine their states over links.
                combines = all(map(self.linked, range(depth + 1, len(self.spine))))
            barred = repeating | (reduced - self.summed if combines else reduced)
            dims = [dim for dim, size in self.sizes.items() if size > 1 and dim not in barred]
            found.append(tuple(dims) if fanout > 1 else ())
        if self.dataflow == "gather" and not self.linked(len(self.spine) - 1):
            return tuple(tuple(dim for dim in dims if dim not in reduced) for dims in found)
        return tuple(found)

    def linked(self, depth: int) -> bool:
        link = self.summary.hardware.uplink(self.spine[depth]) if depth < len(self.spine) else None
        return link is not None and link.link_transfers

    @cached_property
    def must_spread(self) -> frozenset[str]:
        """One of these needs a spatial factor, for the stage to be what its dataflow says."""
        able = {dim for dims in self.spreadable for dim in dims}
        return frozenset() if self.dataflow == "unfused" else self.summed & able

    @cached_property
    def pinned(self) -> Mapping[tuple[int, bool], Mapping[str, int]]:
        """`fixed`, by (depth, temporal)."""
        return {
            (depth, kind == "temporal"): {d: f for d, f in factors.items() if d in self.sizes}
            for (level, kind), factors in self.fixed.items()
            for depth, levels in enumerate(self.levels[:-1])
            if level in levels
        }

    @property
    def applies(self) -> bool:
        """Whether the dataflow means anything for these operations."""
        fused, matrix = len(self.operations) > 1, is_contraction(self.operations[0])
        if self.dataflow == FLASH_DECODING:
            # The result is summed as it leaves, so nothing may follow the last product.
            restated = self.operations != self.run and is_contraction(self.run[-1])
            sizes = self.problem.sizes
            # Under a mask, only the keys before the first query can begin a core's share.
            roomy = not self.mask or sizes[self.mask.key] > sizes[self.mask.query]
            # Pinned tiles that cut the queries ask for FlashAttention, whose cores take all keys.
            pinned = 0 < self.settings.query_tile < sizes.get(self.query_dim, 0)
            splits = bool(self.carried - self.whole and self.must_spread)
            return restated and roomy and splits and not pinned
        if self.carried or self.dataflow == "flash":
            return self.dataflow == "flash" and bool(self.carried - self.whole)
        if self.dataflow == "split-k":
            return bool(self.summed) and matrix
        if self.dataflow == "gather":
            return fused and matrix and len(self.whole) == 1 and not self.works[0].gathered
        if self.dataflow == "distributed":
            return fused and bool(self.summed)
        return fused == (self.dataflow == "rows")
