"""Walks the tree in order, and follows each tensor from buffer to buffer."""

from dataclasses import replace
from math import prod

from comet_sim.errors import InputError, Place, located
from comet_sim.plan.factors import span
from comet_sim.plan.frames import operations_under
from comet_sim.plan.groups import Setting, arrange, sharded_input
from comet_sim.plan.model import Buffer, Frame, Kind, Layout, Site
from comet_sim.spec.hardware import CHIPS, Hardware
from comet_sim.spec.mapping import Collective, Entry, walk
from comet_sim.spec.problem import Problem

Path = tuple[tuple[Frame, int], ...]


class Walk:
    """Collects the sites in the order written. Every drain gets a readback, needed or not."""

    def __init__(self, hardware: Hardware, problem: Problem, layouts: dict[str, Layout]) -> None:
        self.hardware = hardware
        self.problem = problem
        self.layouts = layouts
        self.sites: list[Site] = []
        self.warnings: list[str] = []
        self.makers = {layout.operation.output: layout for layout in layouts.values()}
        # The buffer that a tensor is in, at each level.
        self.current: dict[tuple[str, str], Buffer] = {}
        # How the result in a buffer is spread, once it is there.
        self.held: dict[Buffer, Layout] = {}
        self.ran: set[str] = set()

    def visit(self, frame: Frame, path: Path) -> None:
        if not frame.children:
            self._compute(frame, path)
            return
        moves = self._moves(frame)
        drains: list[int] = []
        for index, child in enumerate(frame.children):
            here = (*path, (frame, index))
            if isinstance(child, Collective):
                self._collective(child, here)
                continue
            for name in operations_under(child.tile):
                for at in (at for at, tag in moves.items() if tag == name):
                    entry = frame.tile.entries[at]
                    if entry.tensor == self.layouts[name].operation.output:
                        drains.append(at)
                        self._transfer("readback", here, at, self.layouts[name])
                    else:
                        self._drain_first(here, drains, entry.tensor)
                        self._transfer("fill", here, at, self.layouts[name])
            self.visit(child, here)
        for at in drains:
            self._drain(here, at)

    def check_outputs(self, scheduled: list[Site], place: Place) -> None:
        root, sizes = self.hardware.root, self.problem.sizes
        for name in self.problem.outputs:
            drains = [
                site
                for site in scheduled
                if site.kind == "drain" and (site.writes.tensor, site.writes.level) == (name, root)
            ]
            if self.current.get((name, root)) not in self.held:
                self.warnings.append(located(f"no tile moves the output {name} to {root}", place))
            elif drains:
                whole = prod(sizes[dim] for dim in drains[0].writes.dims)
                if (moved := sum(map(_elements_moved, drains))) < whole:
                    text = f"only {moved:,} of the {whole:,} elements of {name} reach {root}"
                    self.warnings.append(located(f"{text}; `comet-sim verify` says why", place))

    def _moves(self, frame: Frame) -> dict[int, str]:
        """The entries of a spatial tile that move data, each with the operation that it serves."""
        moves: dict[int, str] = {}
        seen = set()
        tags = {node.tag for node in walk(frame.tile) if isinstance(node, Collective)}
        for at, entry in enumerate(frame.tile.entries if frame.slot >= 0 else ()):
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

    def _buffer(self, tensor: str, level: str, user: Layout, *, new: bool = False) -> Buffer:
        if new or (tensor, level) not in self.current:
            self.current[tensor, level] = Buffer(tensor, user.operation.tensors[tensor].dims, level)
        return self.current[tensor, level]

    def _source(self, tensor: str, level: str, user: Layout, reader: str, place: Place) -> Buffer:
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
        frame = path[-1][0]
        entry: Entry = frame.tile.entries[at]
        tensor, place = entry.tensor, frame.tile.place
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
        inner = layout.path.index(frame) + 1 if frame in layout.path else len(path)
        extents = layout.extents(inner, frame.slot)
        self.sites.append(
            Site(kind, frame.tile, path, layout, frame.slot, extents, (source,), target, at)
        )

    def _drain(self, path: Path, at: int) -> None:
        frame = path[-1][0]
        entry = frame.tile.entries[at]
        maker, reader = self.makers[entry.tensor], f"the drain to {entry.target}"
        layout = self.held[self._source(entry.tensor, entry.child, maker, reader, frame.tile.place)]
        # Of children that repeat one another's work, one writes the result.
        cells = list(layout.cells)
        dims = maker.operation.dims
        cells[frame.slot] = tuple(cell for cell in cells[frame.slot] if cell.leads(dims))
        self._transfer("drain", path, at, replace(layout, cells=tuple(cells)))

    def _drain_first(self, path: Path, drains: list[int], tensor: str) -> None:
        for at in [at for at in drains if path[-1][0].tile.entries[at].tensor == tensor]:
            drains.remove(at)
            self._drain(path, at)

    def _compute(self, frame: Frame, path: Path) -> None:
        tile = frame.tile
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
        slot = self.hardware.depth(tile.entries[0].child)
        extents = layout.extents(len(path), slot)
        self.sites.append(Site("compute", tile, path, layout, slot, extents, reads, output))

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
        slot = self.hardware.depth(node.level)
        at = Setting(node, tuple(f for f, _ in path), slot, span(self.hardware, node), buffer.dims)
        if buffer in self.held:
            held = self.held[buffer]
            wanted = readers[0] if readers else None
            groups, self.held[buffer] = arrange(at, held, maker or held, wanted, self.warnings)
            extents = at.extents(self.held[buffer] if "gather" in node.type else held)
        else:
            held, groups, extents = user, sharded_input(at, user), at.extents(user)
        self.sites.append(
            Site("collective", node, path, held, slot, extents, (buffer,), buffer, groups=groups)
        )

    def _warn_if_partial(self, buffer: Buffer, reader: Layout, place: Place) -> None:
        held = self.held.get(buffer)
        if held is None or held.operation.output != buffer.tensor:
            return
        if any(operation.carry for operation in self.problem.operations.values()):
            return
        cells = held.cells[: self.hardware.depth(buffer.level) + 1]
        for dim in held.operation.reduced_dims:
            if any(cell.offsets.get(dim) for slot in cells for cell in slot):
                text = (
                    f"{reader.operation.name} reads {buffer.tensor} in {buffer.level}, where it is "
                    f"only a partial result: {dim} is spread over instances, and nothing has "
                    "combined their parts."
                )
                self.warnings.append(located(text, place))


def _elements_moved(site: Site) -> int:
    tiles = site.runs() * len(site.layout.instances(site.slot, ()))
    return tiles * prod(site.extents[dim] for dim in site.writes.dims)
