"""Turns the hazards between statements into signals between their actors."""

from functools import cache
from itertools import combinations
from typing import NamedTuple

from comet_sim.lowering.mapping.hazards import Hazard, buffer_hazards, order_hazards, reuse_hazards
from comet_sim.lowering.mapping.model import Actor, LoweringContext
from comet_sim.plan.lanes import sequential
from comet_sim.plan.model import Plan, Statement, TemporalLoop, TileBuffer
from comet_sim.program.instructions import Give, Occupy, Take

# The actors that use one instance of a buffer, by statement in the order of the plan.
Users = dict[Statement, list[Actor]]
Threads = dict[tuple[int, ...], list[Actor]]


class Relay(NamedTuple):
    """A barrier thread between m givers and n waiters, which needs m + n signals and not m x n."""

    loops: tuple[TemporalLoop, ...]
    take: Take
    give: Give


class Wiring:
    """Adds signals to the hooks of actors, so that every hazard is respected."""

    def __init__(self, context: LoweringContext) -> None:
        self.draft = context.draft
        self.relays: list[Relay] = []
        self._joined: set[tuple[Actor, Actor, int, int, int]] = set()

    def connect_buffers(self, actors: list[Actor]) -> None:
        """Orders the actors that share a buffer, and records the space that it takes."""
        users: dict[tuple[TileBuffer, int], Users] = {}
        for actor in actors:
            for use in actor.uses:
                users.setdefault(use, {}).setdefault(actor.stmt, []).append(actor)
        hazards = cache(buffer_hazards)
        for (buffer, memory), here in users.items():
            what = f"{buffer.tensor} in {buffer.level}"
            statements = tuple(here)
            for hazard in hazards(buffer, statements):
                for givers, waiters in _matched(hazard, here[hazard.giver], here[hazard.waiter]):
                    self._connect(hazard, givers, waiters, memory, what)
            for early in buffer.reuses:
                if before := users.get((early, memory)):
                    both = before | here
                    for hazard in reuse_hazards(early, tuple(before), buffer, statements):
                        self._connect(hazard, both[hazard.giver], both[hazard.waiter], memory, what)
            if buffer.slot_bits:
                depth = len(buffer.loops)
                here[statements[0]][0].at(depth).claims.append(Occupy(memory, buffer.slot_bits))
                here[statements[-1]][0].at(depth).frees.append(Occupy(memory, -buffer.slot_bits))

    def connect_lanes(self, plan: Plan, threads: Threads) -> None:
        """Orders the actors of different lanes that sequential bindings join.

        A binding holds between an instance and those above and beneath it, not among siblings.
        """
        working = [stmt for stmt in plan.statements if stmt.entry < 0]
        lanes = {
            (a.lane, b.lane)
            for a, b in combinations(working, 2)
            if a.lane != b.lane and sequential(a, b)
        }
        reach = {key[0]: len(key) for key in threads}
        hazards = cache(lambda statements: order_hazards(sorted(statements, key=working.index)))
        for upper, lower in sorted({tuple(sorted(p, key=lambda n: (reach[n], n))) for p in lanes}):
            for key in (key for key in threads if key[0] == lower):
                above = threads.get((upper, *key[1 : reach[upper]]), [])
                actor = {actor.stmt: actor for actor in (*above, *threads[key])}
                for hazard in hazards(tuple(actor)):
                    givers, waiters = [actor[hazard.giver]], [actor[hazard.waiter]]
                    self._connect(hazard, givers, waiters, -1, "its turn")

    def _connect(
        self, hazard: Hazard, givers: list[Actor], waiters: list[Actor], memory: int, what: str
    ) -> None:
        lands_in = memory if hazard.arrival and hazard.giver.entry >= 0 else -1
        depth, lead = hazard.depth, hazard.lead

        def give(giver: Actor, signal: int) -> int:
            if lands_in >= 0:
                giver.at(depth).arrivals.append((lands_in, signal))
            else:
                giver.at(depth).gives.append(signal)
            return signal

        def take(waiter: Actor) -> int:
            signal = self.draft.signal(lead)
            waiter.at(depth).takes.setdefault((hazard.reason, what), []).append(signal)
            return signal

        if len(givers) * len(waiters) > 2 * (len(givers) + len(waiters)):
            taken = Take(tuple(give(giver, self.draft.signal()) for giver in givers), what=what)
            given = Give(tuple(map(take, waiters)))
            self.relays.append(Relay(hazard.giver.loops[:depth], taken, given))
            return
        for giver in givers:
            for waiter in waiters:
                key = (giver, waiter, depth, lead, lands_in)
                if giver.thread != waiter.thread and key not in self._joined:
                    self._joined.add(key)
                    give(giver, take(waiter))


def _matched(
    hazard: Hazard, givers: list[Actor], waiters: list[Actor]
) -> list[tuple[list[Actor], list[Actor]]]:
    """The sets of givers and waiters that a hazard joins.

    As a rule every waiter waits for every giver. Where two transfers cut a tensor into the same
    tiles, a waiter waits only for the givers of its own tile.
    """
    a, b = hazard.giver, hazard.waiter
    if len(givers) > 1 and hazard.by_tile and min(a.entry, b.entry) >= 0 and _cut(a) == _cut(b):
        tiles: dict[tuple[int, ...], tuple[list[Actor], list[Actor]]] = {}
        for side, actors in enumerate((givers, waiters)):
            for actor in actors:
                tiles.setdefault(actor.base, ([], []))[side].append(actor)
        if all(map(all, tiles.values())):
            return list(tiles.values())
    return [(givers, waiters)]


def _cut(stmt: Statement) -> object:
    """A value that is equal for two transfers if they cut their tensor into the same tiles."""
    dims, strides = stmt.writes.dims, stmt.layout.strides
    moving = [loop for loop in stmt.loops if loop in strides and loop.dim in dims]
    loops = [(dims.index(loop.dim), loop.count, strides[loop]) for loop in moving]
    return [stmt.extents[dim] for dim in dims], loops
