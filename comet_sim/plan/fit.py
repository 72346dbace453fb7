"""COMET's check that the tiles of a mapping fit, so that both tools accept the same files."""

from comet_sim.errors import InputError
from comet_sim.plan.model import Layout, TileNode
from comet_sim.spec.hardware import CHIPS, Hardware
from comet_sim.spec.mapping import Binding

# The bytes that a tile needs in one level, by tensor.
Demand = dict[str, int]


def check_fit(hardware: Hardware, root: TileNode, layouts: dict[str, Layout]) -> None:
    _Check(hardware, layouts).visit(root, None, None, {CHIPS, hardware.root})


def size_text(count_bytes: float) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count_bytes >= scale:
            return f"{count_bytes / scale:.1f} {unit}"
    return f"{count_bytes:.0f} B"


def size_texts(need_bytes: int, room_bytes: int, *parts_bytes: int) -> list[str]:
    """The sizes as text for an error, in plain bytes if need and room would round alike."""
    alike = size_text(need_bytes) == size_text(room_bytes)
    sizes = (need_bytes, room_bytes, *parts_bytes)
    return [f"{size} B" if alike else size_text(size) for size in sizes]


class _Check:
    def __init__(self, hardware: Hardware, layouts: dict[str, Layout]) -> None:
        self.hardware = hardware
        self.layouts = layouts
        self.held: dict[str, list[tuple[str, int]]] = {}
        self.above: list[TileNode] = []

    def visit(
        self, tile_node: TileNode, own: Binding | None, parents: Binding | None, counted: set[str]
    ) -> None:
        """Adds a subtree's demand to `held`, and refuses a level that overflows.

        `own` and `parents` are the bindings of this node and of its parent. Pipelined siblings add
        up, and sequential ones share their room. `counted` are the levels whose demand a tile
        further up has stated already.
        """
        demands = self._demands(tile_node, counted) if tile_node.level_depth < 0 else {}
        bindings = tile_node.tile.bindings
        self.above.append(tile_node)
        for index, child in enumerate(tile_node.children):
            if isinstance(child, TileNode):
                binding = bindings[min(index, len(bindings) - 1)] if bindings else None
                self.visit(child, binding, own, counted | set(demands))
        self.above.pop()
        for level, demand in demands.items():
            old, new = self.held.get(level), list(demand.items())
            if old is None or (own or parents) in (None, "pipeline"):
                new += old or []
            elif (own or parents) != "sequential" or _total(old) > _total(new):
                new = old
            self.held[level] = new
            if _total(new) > self.hardware.memory(level).capacity_bytes:
                raise self._refusal(tile_node, level, new)

    def _demands(self, tile_node: TileNode, counted: set[str]) -> dict[str, Demand]:
        demands: dict[str, Demand] = {}
        for entry in tile_node.tile.entries:
            layout = self.layouts.get(entry.tag)
            if entry.target in counted or layout is None or tile_node not in layout.path:
                continue
            if tensor := layout.operation.tensors.get(entry.tensor):
                extents = layout.extents(layout.path.index(tile_node), -1)
                size = entry.dtype.size_bits(tensor.elements(extents)) // 8
                demand = demands.setdefault(entry.target, {})
                demand[entry.tensor] = max(size, demand.get(entry.tensor, 0))
        return demands

    def _refusal(self, tile_node: TileNode, level: str, tiles: list[tuple[str, int]]) -> InputError:
        need, room = _total(tiles), self.hardware.memory(level).capacity_bytes
        sizes = size_texts(need, room)
        outer = [other.tile for other in self.above if other.level_depth < 0][-1:]
        constants = {
            f"{name} (now {value})": None
            for tile in outer
            for found in tile.constants.values()
            for name, value in found.items()
        }
        raise_ = " or ".join(list(constants)[:3]) or "a temporal factor of the level above"
        return InputError(
            f"the tiles at {level} need {sizes[0]}, but one {level} holds {sizes[1]}",
            tile_node.tile.place,
            ", ".join(f"{name} {size_text(size)}" for name, size in tiles)
            + f". Raise {raise_} and lower a factor here to match, or use a larger {level}.",
        )


def _total(tiles: list[tuple[str, int]]) -> int:
    return sum(size for _, size in tiles)
