"""Whether a stage's tiles fit, and which of them get a second slot."""

from collections import defaultdict
from math import prod
from typing import NamedTuple

from comet_sim.mapper.builder.group import FusedGroup
from comet_sim.mapper.builder.tiles import Tiles
from comet_sim.mapper.builder.traffic import Traffic
from comet_sim.plan.double_buffering import without_second_slot


class Fit(NamedTuple):
    fullness: float
    fullest: str
    # (tensor, level) of the moved tiles that change and have no second slot.
    single: set[tuple[str, str]]
    # Whether each result that passes between units has a second slot.
    hands_over: bool


class _Need(NamedTuple):
    bits: int
    tensor: str
    wants_two: bool
    # The first and last work that use a result. None for a tile that is moved.
    live: tuple[int, int] | None


def fit(group: FusedGroup, tiles: Tiles, moved: Traffic, share: float) -> Fit:
    fullness, fullest, single, hands_over = 0.0, "", set(), True
    for level, needs in _needs(group, tiles, moved).items():
        room = group.summary.hardware.memory(level).capacity_bytes * 8 * share
        used = sum([need.bits for need in needs])
        least = used if used <= room else _peak(needs)
        if least / room > fullness:
            fullness, fullest = least / room, level
        for need in _single_slots(needs, used, room):
            if need.live:
                hands_over = False
            else:
                single.add((need.tensor, level))
    return Fit(fullness, fullest, single, hands_over)


def _single_slots(needs: list[_Need], used_bits: int, room_bits: float) -> list[_Need]:
    """The needs that want a second slot and get none, if no two tiles share their space."""
    return without_second_slot(
        [need for need in needs if need.wants_two],
        lambda need: need.bits,
        lambda doubled: used_bits + sum([need.bits for need in doubled]) <= room_bits,
    )


def _peak(needs: list[_Need]) -> int:
    """The need when results that are never in use together share their space."""
    results = [(need.live, need.bits) for need in needs if need.live]
    at_once = (
        sum(bits for (first, last), bits in results if first <= work <= last)
        for (work, _), _ in results
    )
    return max(at_once, default=0) + sum(need.bits for need in needs if not need.live)


def _needs(group: FusedGroup, tiles: Tiles, moved: Traffic) -> dict[str, list[_Need]]:
    needs: dict[str, list[_Need]] = defaultdict(list)
    for move in moved.moves:
        tile = tiles.tile(group.works[move.work], move.depth + 1)
        bits = group.dtypes[move.tensor].size_bits(prod([tile[dim] for dim in move.dims]))
        changes = any(depth <= move.depth and dim in move.dims for depth, dim, _ in tiles.loops)
        needs[move.child].append(_Need(bits, move.tensor, changes, None))
    cuts = [exchange.before for exchange in moved.exchanges if exchange.depth]
    for name, depth in moved.homes.items():
        users = group.users[name]
        first, last = users[0], users[-1]
        dims = group.made[name].tensors[name].dims
        tile = tiles.tile(group.works[last], depth)
        elements = prod([tile[dim] for dim in dims])
        elements //= prod([f for at, dim, f in tiles.loops if at >= depth and dim in dims])
        if group.made[name].carry:
            first, last = 0, len(group.works)
        elements *= tiles.held(dims, group.waits_on[name])
        crosses = any(first < cut <= last for cut in cuts)
        crosses |= len({work.unit for work in group.works[first : last + 1]}) > 1
        wants_two = crosses and tiles.stage.binding == "pipeline" and bool(tiles.loops)
        if depth:
            need = _Need(group.dtypes[name].size_bits(elements), name, wants_two, (first, last))
            needs[group.spine[depth]].append(need)
    return needs
