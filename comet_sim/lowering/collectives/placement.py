"""Where the participants of a collective sit on the machine."""

from collections.abc import Hashable, Iterable, Sequence

from comet_sim.errors import InputError
from comet_sim.lowering.collectives.schedule import Placement
from comet_sim.machine.layout import joining
from comet_sim.machine.model import Machine


def placement_of(machine: Machine, memories: Sequence[int]) -> Placement:
    """The rows, the islands and the network's abilities among these memories."""
    found = [machine.memories[memory] for memory in memories]
    peers = [m for m, at in zip(memories, found, strict=True) if at.level == found[-1].level]
    if len(peers) < 2:
        return Placement()
    joined = joining(machine, peers)
    plain = Placement((), (), joined.wraps, joined.multicasts, joined.reduces)
    if len(peers) < len(memories):
        return plain
    islands = _grouped(range(len(memories)), joined.coordinates)
    if len(islands) < len(memories):
        return plain._replace(islands=islands)
    if nodes := joined.network.connection.topology.nodes:
        islands = _grouped(range(len(found)), (at.position[0] // nodes.chips for at in found))
        if 1 < len(islands) < len(memories):
            return plain._replace(islands=islands)
    xs, ys = zip(*joined.coordinates, strict=True)
    if len(set(xs)) == 1 or len(set(ys)) == 1:
        return plain
    # Rows and columns are counted round from the root's.
    order = sorted(range(len(xs)), key=lambda i: (ys[i] < ys[0], ys[i], xs[i] < xs[0], xs[i]))
    return plain._replace(rows=_grouped(order, [ys[rank] for rank in order]))


def along(machine: Machine, memories: Sequence[int], axis: str) -> tuple[tuple[int, ...], ...]:
    """The memories in groups, by row (axis "x") or column ("y") of the network that joins them.

    Where a chip or cluster has several of the memories, each is grouped with those at the same
    position in the others. Each group is rotated so that all roots lie in line with the first
    memory.
    """
    found = [machine.memories[memory] for memory in memories]
    groups: tuple[tuple[int, ...], ...] = ()
    if len(found) > 1 and len({memory.level for memory in found}) == 1:
        joined = joining(machine, memories)
        columns = zip(*(memory.position for memory in found), strict=True)
        depth = next(depth for depth, column in enumerate(columns) if len(set(column)) > 1)
        keys = [
            (y if axis == "x" else x, memory.position[depth + 1 :])
            for (x, y), memory in zip(joined.coordinates, found, strict=True)
        ]
        places = [x if axis == "x" else y for x, y in joined.coordinates]
        for ranks in _grouped(range(len(memories)), keys):
            turn = next((i for i, rank in enumerate(ranks) if places[rank] == places[0]), 0)
            groups += (tuple(memories[rank] for rank in ranks[turn:] + ranks[:turn]),)
    if all(len(group) == 1 for group in groups):
        raise InputError(
            f"no two of the participants lie along the axis {axis}",
            remedy="Use the other axis, or none. All participants must be of one level.",
        )
    return groups


def _grouped(members: Iterable[int], keys: Iterable[Hashable]) -> tuple[tuple[int, ...], ...]:
    groups: dict[Hashable, list[int]] = {}
    for member, key in zip(members, keys, strict=True):
        groups.setdefault(key, []).append(member)
    return tuple(map(tuple, groups.values()))
