"""Collects a plan's statements by walking the tile tree and following each tensor's buffers."""

from dataclasses import replace
from math import prod

from comet_sim.errors import InputError, Place, located
from comet_sim.plan.factors import span
from comet_sim.plan.groups import CollectiveScope, arrange, dealt_slots, sharded_input
from comet_sim.plan.model import Kind, Layout, Statement, TileBuffer, TileNode
from comet_sim.plan.tree import operations_under
from comet_sim.spec.hardware import CHIPS, Hardware
from comet_sim.spec.mapping import Collective, Entry, walk
from comet_sim.spec.problem import Problem

Path = tuple[tuple[TileNode, int], ...]


class Walk:
    """Collects the statements in the order in which the mapping is written.

    Every drain gets a readback here; `schedule` drops those that are not needed.
    """

    def __init__(self, hardware: Hardware, problem: Problem, layouts: dict[str, Layout]) -> None:
        self.hardware = hardware
        self.problem = problem
        self.layouts = layouts
        self.statements: list[Statement] = []
        self.warnings: list[str] = []
        self.makers = {layout.operation.output: layout for layout in layouts.values()}
        # The buffer that a tensor is in, at each level.
        self.current: dict[tuple[str, str], TileBuffer] = {}
        # For each buffer that has been written, how its contents are spread over the instances.
        self.held: dict[TileBuffer, Layout] = {}
        self.ran: set[str] = set()

    def visit(self, tile_node: TileNode, path: Path) -> None:
        if not tile_node.children:
            self._compute(tile_node, path)
            return
        moves = self._moves(tile_node)
        drains: list[int] = []
        for index, child in enumerate(tile_node.children):
            here = (*path, (tile_node, index))
            if isinstance(child, Collective):
                self._collective(child, here)
                continue
            for name in operations_under(child.tile):
                for at in (at for at, tag in moves.items() if tag == name):
                    entry = tile_node.tile.entries[at]
                    if entry.tensor == self.layouts[name].operation.output:
                        drains.append(at)
                        self._transfer("readback", here, at, self.layouts[name])
                    else:
                        self._drain_first(here, drains, entry.tensor)
                        self._transfer("fill", here, at, self.layouts[name])
            self.visit(child, here)
        for at in drains:
            self._drain(here, at)

    def check_outputs(self, scheduled: list[Statement], place: Place) -> None:
        """Warns of each output that does not reach the root memory whole."""
        root, sizes = self.hardware.root, self.problem.sizes
        for name in self.problem.outputs:
            drains = [
                stmt
                for stmt in scheduled
                if stmt.kind == "drain" and (stmt.writes.tensor, stmt.writes.level) == (name, root)
            ]
            if self.current.get((name, root)) not in self.held:
                self.warnings.append(located(f"no tile moves the output {name} to {root}", place))
            elif drains:
                whole = prod(sizes[dim] for dim in drains[0].writes.dims)
                if (moved := sum(map(_elements_moved, drains))) < whole:
                    text = f"only {moved:,} of the {whole:,} elements of {name} reach {root}"
                    self.warnings.append(located(f"{text}; `comet-sim verify` says why", place))

    def _moves(self, tile_node: TileNode) -> dict[int, str]:
        """The entries of a spatial tile that move data, each with the operation that it serves."""
        moves: dict[int, str] = {}
        seen = set()
        tags = {node.tag for node in walk(tile_node.tile) if isinstance(node, Collective)}
        for at, entry in enumerate(tile_node.tile.entries if tile_node.level_depth >= 0 else ()):
            if entry.target == CHIPS or self.hardware.levels[entry.child].is_compute:
                continue
            layout = self.layouts.get(entry.tag)
            if layout is None and entry.tag in tags:
                layout = self.makers.get(entry.tensor)
            if layout and entry.tensor in layout.operation.tensors:
                key = (entry.tensor, layout.operation.name, entry.child)
                if key not in seen:
                    seen.add(key)
                    moves[at] = layout.operation.name
        return moves

    def _buffer(self, tensor: str, level: str, user: Layout, *, new: bool = False) -> TileBuffer:
        if new or (tensor, level) not in self.current:
            self.current[tensor, level] = TileBuffer(
                tensor, user.operation.tensors[tensor].dims, level
            )
        return self.current[tensor, level]

    def _source(
        self, tensor: str, level: str, user: Layout, reader: str, place: Place
    ) -> TileBuffer:
        """The buffer from which `reader` gets a tensor in a level. Refuses if it is not there."""
        maker = self.makers.get(tensor)
        is_input = maker is None and level == self.hardware.root
        is_state = maker is not None and maker.operation.carry and tensor not in self.ran
        if is_input or is_state or self.current.get((tensor, level)) in self.held:
            buffer, dims = self._buffer(tensor, level, user), user.operation.tensors[tensor].dims
            if buffer.dims != dims and level != self.hardware.root:
                raise InputError(
                    f"{reader} sees {tensor} as [{', '.join(dims)}], but it is in {level} as "
                    f"[{', '.join(buffer.dims)}]",
                    place,
                    f"Give it one projection, or pass it through {self.hardware.root}.",
                )
            return buffer
        remedy = f"List {tensor} in the spatial tiles that lead to {level}."
        if maker and tensor not in self.ran:
            remedy = f"Put {maker.operation.name}, which makes it, first."
        raise InputError(f"{reader} needs {tensor} in {level}, but it is not there", place, remedy)

    def _transfer(self, kind: Kind, path: Path, at: int, layout: Layout) -> None:
        tile_node = path[-1][0]
        entry: Entry = tile_node.tile.entries[at]
        tensor, place = entry.tensor, tile_node.tile.place
        if kind == "fill":
            source = self._source(tensor, entry.target, layout, layout.operation.name, place)
            self._warn_if_partial(source, layout, place)
            target = self._buffer(tensor, entry.child, layout, new=True)
            self.held[target] = layout
        else:
            source, target = (
                self._buffer(tensor, lv, layout) for lv in (entry.target, entry.child)
            )
        if kind == "drain":
            source, target = target, source
            self.held[target] = layout
        inner = layout.path.index(tile_node) + 1 if tile_node in layout.path else len(path)
        extents = layout.extents(inner, tile_node.level_depth)
        self.statements.append(
            Statement(
                kind,
                tile_node.tile,
                path,
                layout,
                tile_node.level_depth,
                extents,
                (source,),
                target,
                at,
            )
        )

    def _drain(self, path: Path, at: int) -> None:
        tile_node = path[-1][0]
        entry = tile_node.tile.entries[at]
        maker, reader = self.makers[entry.tensor], f"the drain to {entry.target}"
        layout = self.held[
            self._source(entry.tensor, entry.child, maker, reader, tile_node.tile.place)
        ]
        # Of children that repeat one another's work, one writes the result.
        cells = list(layout.cells)
        dims = maker.operation.dims
        dealt = any(tile_node.level_depth in deal.slots for deal in layout.dealt)
        cells[tile_node.level_depth] = tuple(
            cell
            for cell in cells[tile_node.level_depth]
            if cell.leads(dims) and (dealt or not cell.slot)
        )
        self._transfer("drain", path, at, replace(layout, cells=tuple(cells)))

    def _drain_first(self, path: Path, drains: list[int], tensor: str) -> None:
        """Adds the pending drains of `tensor` now, since a fill is about to fetch it again."""
        for at in [at for at in drains if path[-1][0].tile.entries[at].tensor == tensor]:
            drains.remove(at)
            self._drain(path, at)

    def _compute(self, tile_node: TileNode, path: Path) -> None:
        tile = tile_node.tile
        assert tile.step is not None
        layout = self.layouts[tile.step.operation]
        operation = layout.operation
        levels = {entry.tensor: entry.target for entry in tile.entries}
        for name in operation.tensors:
            if name not in levels:
                cause = f"the leaf of {operation.name} does not list its tensor {name}"
                raise InputError(cause, tile.place, "List every tensor of the operation.")
        inputs = [name for name in operation.inputs if name != operation.output or operation.carry]
        reads = tuple(
            self._source(n, levels[n], layout, operation.name, tile.place) for n in inputs
        )
        for buffer in reads:
            self._warn_if_partial(buffer, layout, tile.place)
        output = self._buffer(operation.output, levels[operation.output], layout)
        self.held[output] = layout
        self.ran.add(operation.output)
        level_depth = self.hardware.depth(tile.entries[0].child)
        extents = layout.extents(len(path), level_depth)
        self.statements.append(
            Statement("compute", tile, path, layout, level_depth, extents, reads, output)
        )

    def _collective(self, node: Collective, path: Path) -> None:
        users = [found for found in self.layouts.values() if node.tensor in found.operation.tensors]
        readers = [
            found
            for found in users
            if node.tensor in found.operation.inputs and found.operation.output not in self.ran
        ]
        maker = self.makers.get(node.tensor)
        user = maker or (readers or users)[0]
        buffer = self._source(node.tensor, node.level, user, f"the {node.type}", node.place)
        level_depth = self.hardware.depth(node.level)
        above = tuple(tile_node for tile_node, _ in path)
        slots = dealt_slots(node, above, level_depth, [user])
        at = CollectiveScope(
            node, above, level_depth, span(self.hardware, node), buffer.dims, slots
        )
        if buffer in self.held:
            held = self.held[buffer]
            wanted = readers[0] if readers else None
            groups, self.held[buffer] = arrange(at, held, maker or held, wanted, self.warnings)
            extents = at.extents(self.held[buffer] if "gather" in node.type else held)
        else:
            held, groups, extents = user, sharded_input(at, user), at.extents(user)
        self.statements.append(
            Statement(
                "collective",
                node,
                path,
                held,
                level_depth,
                extents,
                (buffer,),
                buffer,
                groups=groups,
            )
        )

    def _warn_if_partial(self, buffer: TileBuffer, reader: Layout, place: Place) -> None:
        """Warns if a buffer is read while the parts of its sum lie on several instances."""
        held = self.held.get(buffer)
        if held is None or held.operation.output != buffer.tensor:
            return
        if any(operation.carry for operation in self.problem.operations.values()):
            return
        cells = held.cells[: self.hardware.depth(buffer.level) + 1]
        for dim in held.operation.reduced_dims:
            if any(cell.offsets.get(dim) for shares in cells for cell in shares):
                text = (
                    f"{reader.operation.name} reads {buffer.tensor} in {buffer.level}, where it is "
                    f"only a partial result: {dim} is spread over instances, and nothing has "
                    "combined their parts."
                )
                self.warnings.append(located(text, place))


def _elements_moved(stmt: Statement) -> int:
    tiles = stmt.runs() * len(stmt.layout.instances(stmt.level_depth, ()))
    for deal in stmt.layout.dealt:
        if deal.waves in stmt.loops:
            tiles *= prod(n for depth, n in deal.slots.items() if depth > stmt.level_depth)
    return tiles * prod(stmt.extents[dim] for dim in stmt.writes.dims)
