"""The cost of each node, from the leaves up."""

from collections.abc import Sequence
from math import prod

from comet_sim.analytic.comet import oddities
from comet_sim.analytic.comet.checks import binding_of
from comet_sim.analytic.comet.collective import collective_cost
from comet_sim.analytic.comet.costs import CollectiveCost, Cost, TileCost
from comet_sim.analytic.comet.entries import Figures, figures_of
from comet_sim.analytic.comet.extents import Sizes
from comet_sim.analytic.comet.group import StreamCharge, StreamGroup, group_cost
from comet_sim.analytic.comet.pipeline import pipeline_cycles
from comet_sim.analytic.comet.primitive import primitive_cost
from comet_sim.analytic.comet.scope import unpriced
from comet_sim.analytic.comet.transfer import TransferStream, stream_of
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.mapping import Binding, Collective, Step, Tile
from comet_sim.spec.problem import Problem


class Pricer:
    def __init__(self, hardware: Hardware, problem: Problem, sizes: Sizes) -> None:
        self.hardware = hardware
        self.problem = problem
        self.sizes = sizes
        self.order = {level: rank for rank, level in enumerate(hardware.levels)}
        self.external = {*problem.inputs, *problem.outputs}

    def tile(
        self, node: Tile, above: Sequence[Figures] = (), binding: Binding | None = None
    ) -> TileCost:
        figures = figures_of(self.problem, node, self.sizes.tiles[node.number], above)
        children: list[Cost] = []
        for index, child in enumerate(node.children):
            if isinstance(child, Tile):
                children.append(self.tile(child, figures, binding_of(node, index)))
            elif isinstance(child, Collective):
                found = collective_cost(self.hardware, child, self.sizes.collectives[child.number])
                children.append(CollectiveCost(child, found.cycles, found))
        iterations = max([entry.loop.nominal for entry in figures])
        tile = TileCost(node, 0, iterations, figures, (), children)
        if step := node.step:
            return self._leaf(tile, step)
        return _temporal(tile) if node.temporal else self._spatial(tile, binding)

    def streams(self, tile: TileCost, charged: Sequence[Figures]) -> list[TransferStream]:
        ragged = any(entry.loop.nominal != tile.iterations for entry in tile.figures)
        return [stream_of(self.hardware, entry, tile.iterations, ragged) for entry in charged]

    def _leaf(self, tile: TileCost, step: Step) -> TileCost:
        primitive = primitive_cost(self.hardware, tile.node.entries[0].child, step)
        charges = [
            StreamCharge(stream, primitive.latency * _primitives(step, stream.figures.entry.tensor))
            for stream in self.streams(tile, tile.figures)
        ]
        window = oddities.leaf_window(tile.iterations, primitive.latency)
        group = group_cost(charges, window, tile.iterations, self.order)
        return tile._replace(cycles=group.total, groups=[group], primitive=primitive)

    def _spatial(self, tile: TileCost, binding: Binding | None) -> TileCost:
        sets = sorted(
            runs_and_singles(tile), key=lambda set_: oddities.stage_rank([m.node for m in set_])
        )
        if not sets:
            raise unpriced(
                "a spatial tile whose children are all bound as parallel or sharing",
                tile.node.place,
            )
        tags = [tag for members in sets for member in members for tag in tags_of(member)]
        if any(tags.count(entry.tag) > 1 for entry in tile.node.entries):
            raise unpriced("an entry whose tag belongs to two children", tile.node.place)
        groups = [self._group(tile, members, binding) for members in sets]
        tile = tile._replace(groups=groups)
        if all(binding == "sequential" for binding in tile.node.bindings):
            return tile._replace(cycles=groups[0].total)
        return tile._replace(cycles=pipeline_cycles(tile, groups))

    def _group(
        self, tile: TileCost, members: Sequence[Cost], binding: Binding | None
    ) -> StreamGroup:
        window = sum([member.cycles for member in members])
        in_order = len(members) > 1 or binding == "sequential"
        below = members
        if len(members) == 1 and isinstance(members[0], TileCost) and members[0].children:
            below = members[0].children
        charges = []
        for member in members:
            tags = tags_of(member)
            for stream in self.streams(tile, [f for f in tile.figures if f.entry.tag in tags]):
                entry = stream.figures.entry
                exposed = isinstance(member, CollectiveCost) or (
                    in_order and entry.tensor not in self.external
                )
                charges.append(StreamCharge(stream, window, self._shared(stream, below), exposed))
        total = tile.iterations * window
        if charges:
            total -= _saving(tile, below, deeper=below is not members)
        elif len(members) > 1:
            total = oddities.RUN_WITHOUT_ENTRIES_CYCLES
        if total < 0:
            raise unpriced("a tile that saves more time on reuse than it takes", tile.node.place)
        return group_cost(charges, total, tile.iterations, self.order)

    def _shared(self, stream: TransferStream, below: Sequence[Cost]) -> int:
        """How long the nodes below keep the child's port that this stream needs."""
        level = self.hardware.levels[stream.figures.entry.child]
        if level.is_compute or not self.hardware.memory(level.name).parent_child_ports_shared:
            return 0
        return sum([node.busy((level.name, not stream.figures.written)) for node in below])


def runs_and_singles(tile: TileCost) -> list[Sequence[Cost]]:
    """Children joined by sequential bindings form a run; a pipelined or only child is a single.

    A child that is bound only as parallel or sharing is in neither, and so is never priced.
    """
    bindings = tile.node.bindings
    found: list[Sequence[Cost]] = []
    first = 0
    for last in range(len(tile.children)):
        if bindings[last : last + 1] == ("sequential",):
            continue
        if last > first or not bindings or "pipeline" in bindings[max(0, last - 1) : last + 1]:
            found.append(tile.children[first : last + 1])
        first = last + 1
    return found


def tags_of(member: Cost) -> set[str]:
    if isinstance(member, CollectiveCost):
        return {member.node.tag}
    return {entry.tag for entry in member.node.entries}


def _primitives(step: Step, tensor: str) -> int:
    """How many primitives a GEMM's operand lasts for."""
    if step.type != "gemm":
        return 1
    steps = step.tile_steps.get(tensor, {})
    return prod([steps.get(dim, 0) // extent for dim, extent in step.primitive.items()])


def _saving(tile: TileCost, below: Sequence[Cost], deeper: bool) -> int:
    """The ramps that are not paid again while a tile stays in place one level down."""
    n = tile.iterations
    reused = [entry for entry in tile.figures if entry.loop.reuse > 1]
    saving = 0
    for node in below if reused else ():
        if not isinstance(node, TileCost) or not node.moves_data:
            continue
        resident = {entry.key for entry in node.figures if entry.loop.fresh == 1}
        leads = {key: lead for group in node.groups for key, lead in group.leads.items()}
        matches = [entry for entry in reused if entry.key in resident]
        for entry in matches:
            saving += (n - -(-n // entry.loop.reuse)) * leads.get(entry.key, 0)
        if deeper and matches:
            saving += len(matches) * _saving(tile, node.children, deeper=False)
    return saving


def _temporal(tile: TileCost) -> TileCost:
    """The cost of a temporal tile.

    The cycles of its spatial children already include its loop. Those of its collectives do not,
    and are multiplied here.
    """
    n = tile.iterations
    groups = {}
    if any(isinstance(child, CollectiveCost) for child in tile.children):
        groups = {
            child.node.number: StreamGroup(
                n * child.cycles,
                busy={(child.node.level, written): n * child.cycles for written in (False, True)},
            )
            for members in runs_and_singles(tile)
            for child in members
            if isinstance(child, CollectiveCost)
        }
        tile = tile._replace(groups=list(groups.values()))
    if len(tile.children) == 1:
        return tile._replace(cycles=tile.children[0].cycles)
    if "sequential" in tile.node.bindings:
        collectives = [child for child in tile.children if isinstance(child, CollectiveCost)]
        if len(groups) < len(collectives):
            raise unpriced(
                "a collective that is bound as parallel or sharing beside a sequential binding",
                tile.node.place,
            )
        once = sum([child.cycles for child in tile.children if isinstance(child, TileCost)])
        return tile._replace(cycles=once + sum([group.window for group in groups.values()]))
    stages: list[StreamGroup] = []
    for child in tile.children:
        if isinstance(child, TileCost):
            stages += child.groups
        else:
            stages.append(groups.get(child.node.number, StreamGroup(0)))
    return tile._replace(cycles=pipeline_cycles(tile, stages))
