"""The transfers and collectives that a group needs, once it is known where its sums are spread."""

from functools import lru_cache
from typing import NamedTuple

from comet_sim.mapper.builder.choice import FLASH_DECODING, Stage
from comet_sim.mapper.builder.flash import combined_states
from comet_sim.mapper.builder.group import FusedGroup
from comet_sim.spec.hardware import CHIPS
from comet_sim.spec.mapping import combine_operation


class TileMove(NamedTuple):
    """A fill or a drain, in the spatial tile at `depth`."""

    work: int
    tensor: str
    dims: tuple[str, ...]
    depth: int
    target: str
    child: str
    drains: bool


class StageCollective(NamedTuple):
    """A collective among the memories `depth` levels under the root, before a work or after all."""

    kind: str
    tensor: str
    dims: tuple[str, ...]
    depth: int
    # The levels across whose instances it reaches.
    levels: tuple[str, ...]
    dimension: str
    # The work whose tile it carries.
    work: int
    before: int
    reduction_op: str = ""


class Traffic(NamedTuple):
    moves: tuple[TileMove, ...]
    exchanges: tuple[StageCollective, ...]
    # For each result that a later work reads, the depth at which it is handed over.
    homes: dict[str, int]


def traffic(group: FusedGroup, stage: Stage) -> Traffic:
    summed = group.summed
    spread = tuple(tuple(dim for dim, _ in factors if dim in summed) for factors in stage.spatial)
    return traffic_for(group, spread)


@lru_cache(maxsize=1024)
def traffic_for(group: FusedGroup, spread: tuple[tuple[str, ...], ...]) -> Traffic:
    """`spread` has, for each depth, the summed dimensions that have a spatial factor there."""
    moves: list[TileMove] = []
    exchanges = between_chips(group)
    homes: dict[str, int] = {}
    present: set[tuple[str, str, bool]] = set()

    def add(index: int, tensor: str, start: int, drains: bool) -> None:
        work = group.works[index]
        path, dims = work.paths[tensor], work.operation.tensors[tensor].dims
        for depth in range(start, len(path) - 1):
            if drains or (tensor, path[depth + 1], work.gathered) not in present:
                moves.append(
                    TileMove(index, tensor, dims, depth, path[depth], path[depth + 1], drains)
                )
            if not drains:
                present.add((tensor, path[depth + 1], work.gathered))

    for index, work in enumerate(group.works):
        output = work.operation.output
        for name in work.operation.inputs:
            if name in homes or name not in group.made:
                add(index, name, homes.get(name, 0), drains=False)
        home, exchange = _hand_over(group, index, spread)
        exchanges += [exchange] if exchange else []
        if _readers(group, index):
            homes[output] = home
        add(index, output, 0 if output in group.kept else home, drains=True)
    return Traffic(tuple(moves), tuple(exchanges), homes)


def _readers(group: FusedGroup, index: int) -> list[int]:
    output = group.operations[index].output
    later = range(index + 1, len(group.operations))
    return [other for other in later if output in group.operations[other].inputs]


def _hand_over(
    group: FusedGroup, index: int, spread: tuple[tuple[str, ...], ...]
) -> tuple[int, StageCollective | None]:
    """The depth at which a work's result becomes whole, and the collective that makes it so."""
    work, spine = group.works[index], group.spine
    output = work.operation.output
    dims, core = work.operation.tensors[output].dims, len(spine) - 1
    readers = _readers(group, index)
    if group.dataflow == FLASH_DECODING:
        return core, _joined_state(group, index, spread)
    if group.dataflow == "gather":
        readers = [other for other in readers if group.works[other].gathered and not work.gathered]
    cut = dims if group.dataflow == "gather" else work.operation.reduced_dims
    across = [(depth + 1, dim) for depth, own in enumerate(spread) for dim in own if dim in cut]
    if not across or (group.dataflow == "gather" and not readers):
        return core, None
    (depth, dim), before = across[0], [*readers, len(group.works)][0]
    if group.dataflow == "gather":
        levels = tuple(spine[depth] for depth, _ in across)
        return core, StageCollective("gather", output, dims, core, levels, dim, index, before)
    if not group.linked(depth):
        return depth - 1, None
    kind = "allreduce" if readers else "reduction"
    levels = (spine[depth],)
    return depth, StageCollective(
        kind, output, dims, depth, levels, dim, index, before, combine_operation(work.type)
    )


def _joined_state(
    group: FusedGroup, index: int, spread: tuple[tuple[str, ...], ...]
) -> StageCollective | None:
    """The collective that joins a work's result over the cores that share the keys, if any."""
    operation, readers = group.operations[index], _readers(group, index)
    combine = combined_states(group.operations).get(operation.output)
    levels = tuple(group.spine[depth + 1] for depth, dims in enumerate(spread) if dims)
    if not combine or not levels:
        return None
    kind, (key,) = "allreduce" if readers else "reduction", group.carried
    dims, before = operation.tensors[operation.output].dims, [*readers, len(group.works)][0]
    core = len(group.spine) - 1
    return StageCollective(kind, operation.output, dims, core, levels, key, index, before, combine)


def between_chips(group: FusedGroup) -> list[StageCollective]:
    """The collectives among the chips, which are the same for every tiling."""
    found = []
    for tensor, dim in group.sharding.passed:
        for index, operation in enumerate(group.operations):
            if tensor in operation.inputs:
                dims = operation.tensors[tensor].dims
                found.append(StageCollective("allgather", tensor, dims, 0, (CHIPS,), dim, index, 0))
                break
    last, end = group.works[-1], len(group.works)
    output = last.operation.output
    for dim in [dim for dim in last.operation.reduced_dims if dim in group.chips][:1]:
        dims = last.operation.tensors[output].dims
        found.append(
            StageCollective(
                "allreduce",
                output,
                dims,
                0,
                (CHIPS,),
                dim,
                end - 1,
                end,
                combine_operation(last.type),
            )
        )
    return found
