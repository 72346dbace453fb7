"""Whether the tiles of a stage fit, and which of them get a second slot."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from comet_sim.mapper.builder.arrays import Array
from comet_sim.mapper.builder.tilings import Tilings
from comet_sim.mapper.builder.traffic import Traffic


class Fit(NamedTuple):
    """Each array has an element for each tiling."""

    # By level: what it has to hold, over its size.
    fullness: dict[str, Array]
    # By (tensor, level): whether a moved tile changes and has no second slot.
    single: dict[tuple[str, str], Array]
    # Whether each result that passes between units has a second slot.
    hands_over: Array


class _Need(NamedTuple):
    bits: Array
    tensor: str
    wants_two: Array
    # The first and last work that use a result. None for a tile that is moved.
    live: tuple[int, int] | None


def fit(tilings: Tilings, moved: Traffic, share: float) -> Fit:
    """`share` is how much of each buffer may be used."""
    fullness, single, hands_over = {}, {}, np.ones(tilings.count, bool)
    for level, needs in _needs(tilings, moved).items():
        room = tilings.group.summary.hardware.memory(level).capacity_bytes * 8 * share
        fullness[level] = _peak(needs) / room
        for need, refused in zip(needs, _without_second_slot(needs, room), strict=True):
            if need.live:
                hands_over &= ~refused
            else:
                single[need.tensor, level] = refused
    return Fit(fullness, single, hands_over)


def _without_second_slot(needs: list[_Need], room_bits: float) -> Array:
    """As in the plan, second slots go to the smallest tiles first."""
    bits = np.array([need.bits for need in needs])
    wanted = bits * np.array([need.wants_two for need in needs])
    room = room_bits - bits.sum(axis=0)
    if not needs[1:]:
        return np.asarray((wanted > 0) & (wanted > room))
    # Only where some get a second slot and others do not does their order matter.
    refused = (wanted > 0) & (room < 0)
    tight = np.flatnonzero((room >= 0) & (wanted.sum(axis=0) > room))
    wanted = wanted[:, tight]
    # What is given out up to each tile's own slot. Of equal tiles, the earlier is served first.
    turn = wanted * len(needs) + np.arange(len(needs))[:, None]
    given = (wanted * (turn <= turn[:, None])).sum(axis=1)
    refused[:, tight] = (wanted > 0) & (given > room[tight])
    return np.asarray(refused)


def _peak(needs: list[_Need]) -> Array:
    """The need when results that are never in use together share their space."""
    results = [(need.live, need.bits) for need in needs if need.live]
    at_once = [
        sum(bits for (first, last), bits in results if first <= work <= last)
        for (work, _), _ in results
    ]
    moving = sum(need.bits for need in needs if not need.live)
    return np.asarray(moving + (np.array(at_once).max(axis=0) if at_once else 0))


def _needs(tilings: Tilings, moved: Traffic) -> dict[str, list[_Need]]:
    group, core = tilings.group, len(tilings.group.fanouts)
    needs: dict[str, list[_Need]] = defaultdict(list)
    for move in moved.moves:
        own = tilings.seen_by(group.works[move.work])
        elements = own.elements(move.work, move.tensor, own.extents[move.depth + 1])
        elements *= own.union(move.depth + 1, move.dims)
        changes = own.innermost(move.depth, move.dims) >= 0
        bits = np.ceil(elements * group.bits(move.tensor))
        needs[move.child].append(_Need(bits, move.tensor, changes, None))
    cuts = [exchange.before for exchange in moved.exchanges if exchange.depth]
    overlaps = (tilings.pipelined > 0) & (tilings.innermost(core, group.dims) >= 0)
    for name, depth in moved.homes.items():
        if not depth:
            continue
        first, last = group.users[name][0], group.users[name][-1]
        dims = group.made[name].tensors[name].dims
        own = tilings.seen_by(group.works[last])
        elements = own.product(own.extents[depth][dim] for dim in dims)
        if depth < core:
            elements *= own.union(depth, dims)
            elements *= own.iterations(depth - 1, dims) / own.iterations(core, dims)
        if group.made[name].carry:
            first, last = 0, len(group.works)
        if group.waits_on[name]:
            elements *= own.held(dims, group.waits_on[name])
        crosses = any(first < cut <= last for cut in cuts)
        crosses |= len({work.unit for work in group.works[first : last + 1]}) > 1
        need = _Need(np.ceil(elements * group.bits(name)), name, overlaps & crosses, (first, last))
        needs[group.spine[depth]].append(need)
    return needs
