"""Divides the buffers among workloads that can be on the same cluster at the same time."""

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from comet_sim.errors import InputError, Place
from comet_sim.plan.build import plan
from comet_sim.plan.fit import size_texts
from comet_sim.plan.kept import keeping_level
from comet_sim.plan.space import least_bytes
from comet_sim.spec.hardware import Hardware
from comet_sim.spec.job import Workload
from comet_sim.spec.overlap import Overlaps


class Claimant(NamedTuple):
    """A workload of a scenario. `given` is None if its mapping is yet to be built."""

    clusters: frozenset[int]
    given: Workload | None
    place: Place


class _Claim(NamedTuple):
    """The bytes that a workload asks of one instance of a level."""

    least_bytes: int
    # The bytes that it uses with every buffer double-buffered that can be.
    most_bytes: int

    def granted(self, even_share_bytes: int) -> int:
        return max(self.least_bytes, min(self.most_bytes, even_share_bytes))


def buffer_shares(
    hardware: Hardware, claimants: Mapping[str, Claimant], overlaps: Overlaps
) -> dict[str, dict[str, int]]:
    """For each workload, its bytes of every level of which it gets less than it would use alone.

    Shares are equal, except that a given mapping gets at least what its tiles need and no more
    than it uses.
    """
    capacities = {
        name: hardware.memory(name).capacity_bytes
        for name, level in hardware.levels.items()
        if name != hardware.root and not level.is_compute
    }
    claims = {name: {lv: _Claim(1, size) for lv, size in capacities.items()} for name in claimants}
    given = {name: each.given for name, each in claimants.items() if each.given}
    claimants = dict(claimants)
    for name, workload in given.items():
        claims[name], clusters = _claims(hardware, workload)
        claimants[name] = claimants[name]._replace(clusters=clusters)
    shares = _divide(capacities, claimants, claims, overlaps)
    # What a given mapping leaves of its share goes to those that are built.
    for name, workload in given.items():
        used = claims[name]
        if shares[name]:
            used = _claims(hardware, replace(workload, room_bytes=shares[name]))[0]
        claims[name] = {lv: _Claim(c.most_bytes, c.most_bytes) for lv, c in used.items()}
    if given and len(given) < len(claimants):
        second = _divide(capacities, claimants, claims, overlaps)
        shares |= {name: second[name] for name in claimants if name not in given}
    return shares


def _claims(hardware: Hardware, workload: Workload) -> tuple[dict[str, _Claim], frozenset[int]]:
    """What a mapping asks of each level that it uses, and the clusters that it really runs on."""
    planned, room = plan(hardware, workload), hardware.narrowed(workload.room_bytes)
    claims = {}
    for level in {buffer.level for buffer in planned.buffers} - {hardware.root}:
        here = [buffer for buffer in planned.buffers if buffer.level == level]
        side_by_side = -(-sum(buffer.slots * buffer.slot_bits for buffer in here) // 8)
        kept = planned.reserved_bytes if hardware.depth(level) == 1 else 0
        most = min(side_by_side + kept, room.memory(level).capacity_bytes)
        claims[level] = _Claim(min(least_bytes(here, planned.statements) + kept, most), most)
    if planned.reserved_bytes and (home := keeping_level(hardware)):
        return claims, frozenset(workload.clusters or range(hardware.fanouts[home][-1]))
    spreads = (cells for stmt in planned.statements for cells in stmt.layout.cells[1:2])
    return claims, frozenset(cell.child for cells in spreads for cell in cells)


def _divide(
    capacities: Mapping[str, int],
    claimants: Mapping[str, Claimant],
    claims: Mapping[str, Mapping[str, _Claim]],
    overlaps: Overlaps,
) -> dict[str, dict[str, int]]:
    """For each workload, its bytes of each level of which it gets less than it asks for."""

    @cache
    def even_share(level: str, rivals: tuple[str, ...]) -> int:
        """The largest even share with which all `rivals` that can overlap still fit."""
        asked = {name: claims[name][level] for name in rivals if level in claims[name]}
        share = capacity = capacities[level]
        while True:
            together = overlaps.heaviest({name: c.granted(share) for name, c in asked.items()})
            crowd = {name: asked[name] for name in together}
            fitting = _largest_share(list(crowd.values()), capacity)
            if fitting < 0:
                raise _refusal(level, capacity, crowd, claimants)
            if fitting >= share:
                return share
            share = fitting

    shares: dict[str, dict[str, int]] = {}
    for name, own in claimants.items():
        beside = [other for other in claimants if overlaps.can_overlap(name, other)]
        by_cluster = dict.fromkeys(
            tuple(other for other in beside if cluster in claimants[other].clusters)
            for cluster in sorted(own.clusters)
        )
        shares[name] = {}
        for level in (level for level in capacities if level in claims[name]):
            claim = claims[name][level]
            granted = [claim.granted(even_share(level, rivals)) for rivals in by_cluster]
            if granted and min(granted) < claim.most_bytes:
                shares[name][level] = min(granted)
    return shares


def _largest_share(claims: list[_Claim], capacity_bytes: int) -> int:
    """The largest even share with which the claims fit, or -1 if their minimums do not."""

    def total(share: int) -> int:
        return sum(claim.granted(share) for claim in claims)

    return bisect_right(range(capacity_bytes + 1), capacity_bytes, key=total) - 1


def _refusal(
    level: str, capacity_bytes: int, crowd: Mapping[str, _Claim], claimants: Mapping[str, Claimant]
) -> InputError:
    given = {name: c.least_bytes for name, c in crowd.items() if claimants[name].given}
    need, room, *each = size_texts(sum(given.values()), capacity_bytes, *given.values())
    cause = f"{', '.join(crowd)} can run at once on one {level}, which holds {room}"
    if given:
        parts = ", ".join(f"{name} {size}" for name, size in zip(given, each, strict=True))
        cause += f", but the tiles of the given mappings need {need} ({parts})"
    if sum(given.values()) <= capacity_bytes:
        cause += ", so nothing is left for a built mapping"
    remedy = "Give them different `clusters`, put one `after` another, or use smaller tiles."
    return InputError(cause, claimants[list(crowd)[-1]].place, remedy)
