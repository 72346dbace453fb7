"""Turns the hazards between statements into signals between their actors."""

from collections import defaultdict
from collections.abc import Hashable
from functools import cache
from itertools import combinations, pairwise
from typing import NamedTuple

from comet_sim.lowering.mapping.hazards import Hazard, buffer_hazards, order_hazards, reuse_hazards
from comet_sim.lowering.mapping.model import Actor, LoweringContext
from comet_sim.plan.lanes import sequential
from comet_sim.plan.model import Plan, Statement, TileBuffer
from comet_sim.program.instructions import Give, Occupy, Take

# The actors that use one instance of a buffer, by statement in the order of the plan.
Users = dict[Statement, list[Actor]]


class Relay(NamedTuple):
    """A barrier thread between m givers and n waiters, which needs m + n signals and not m x n."""

    # It runs in the first `depth` loops of this giver.
    giver: Actor
    depth: int
    take: Take
    give: Give


class Wiring:
    """Adds signals to the hooks of actors, so that every hazard is respected."""

    def __init__(self, context: LoweringContext) -> None:
        self.draft, self.machine, self.classes = context.draft, context.machine, context.classes
        self.relays: list[Relay] = []
        self._joined: set[tuple[Actor, Actor, int, int, int]] = set()

    def connect_buffers(self, actors: list[Actor]) -> None:
        """Orders the actors that share a buffer, and records the space that it takes."""
        used: dict[tuple[TileBuffer, int], list[Actor]] = defaultdict(list)
        for actor in actors:
            for use in actor.uses:
                used[use].append(actor)
        # Memories whose room has the same users need the same signals, so only the first is wired.
        alike: dict[Hashable, tuple[TileBuffer, list[int]]] = {}
        in_memory: dict[int, list[Hashable]] = defaultdict(list)
        for (buffer, memory), own in used.items():
            in_memory[memory] += (buffer, *own)
        kinds: dict[Hashable, int] = {}
        kind = {at: kinds.setdefault(tuple(all_), len(kinds)) for at, all_ in in_memory.items()}
        # Those with the same users of all their buffers are compared only once.
        like: dict[tuple[TileBuffer, int], list[int]] = {}
        for (buffer, memory), own in used.items():
            if (memories := like.get((buffer, kind[memory]))) is None:
                earlier = [a for early in buffer.reuses for a in used.get((early, memory), ())]
                memories = alike.setdefault((buffer, *own, *earlier), (buffer, []))[1]
                like[buffer, kind[memory]] = memories
            memories.append(memory)
        hazards = cache(buffer_hazards)
        for buffer, memories in alike.values():
            memory = memories[0]
            here = _by_statement(used[buffer, memory])
            what = f"{buffer.tensor} in {buffer.level}"
            statements = tuple(here)
            for hazard in hazards(buffer, statements):
                for givers, waiters in _matched(hazard, here[hazard.giver], here[hazard.waiter]):
                    self._connect(hazard, givers, waiters, memory, what)
            for early in buffer.reuses:
                if before := _by_statement(used.get((early, memory), [])):
                    both = before | here
                    for hazard in reuse_hazards(early, tuple(before), buffer, statements):
                        self._connect(hazard, both[hazard.giver], both[hazard.waiter], memory, what)
            if buffer.slot_bits:
                depth, chip = len(buffer.loops), self.machine.memories[memory].position[0]
                members = self.classes[statements[0]].members(chip, memories)
                claim = Occupy(memory, buffer.slot_bits, members)
                here[statements[0]][0].at(depth).claims.append(claim)
                here[statements[-1]][0].at(depth).frees.append(claim._replace(bits=-claim.bits))

    def connect_lanes(self, plan: Plan, actors: list[Actor]) -> None:
        """Orders the actors of different lanes that sequential bindings join.

        A binding holds between an instance and those above and beneath it, not among siblings.
        """
        threads: dict[tuple[int, ...], list[Actor]] = {}
        for each in actors:
            for place in each.places:
                threads.setdefault((each.stmt.lane, *place), []).append(each)
        # Where stages have classes of their own, a lane is a thread in each, and these take turns.
        for lane in dict.fromkeys(map(tuple, threads.values())):
            for early, late in pairwise(lane):
                turn = Hazard(early.stmt, late.stmt, 0, 0, "idle")
                self._connect(turn, [early], [late], -1, "its turn")
        working = [stmt for stmt in plan.statements if stmt.entry < 0]
        lanes = {
            (a.lane, b.lane)
            for a, b in combinations(working, 2)
            if a.lane != b.lane and sequential(a, b)
        }
        reach = {key[0]: len(key) for key in threads}
        hazards = cache(lambda statements: order_hazards(sorted(statements, key=working.index)))
        for upper, lower in sorted({tuple(sorted(p, key=lambda n: (reach[n], n))) for p in lanes}):
            both = (
                (*threads.get((upper, *key[1 : reach[upper]]), []), *own)
                for key, own in threads.items()
                if key[0] == lower
            )
            for together in dict.fromkeys(both):
                actor = {actor.stmt: actor for actor in together}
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
            self.relays.append(Relay(givers[0], depth, taken, given))
            return
        for giver in givers:
            for waiter in waiters:
                key = (giver, waiter, depth, lead, lands_in)
                if giver.thread != waiter.thread and key not in self._joined:
                    self._joined.add(key)
                    give(giver, take(waiter))


def _by_statement(actors: list[Actor]) -> Users:
    found: Users = {}
    for actor in actors:
        found.setdefault(actor.stmt, []).append(actor)
    return found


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
                for base in dict.fromkeys(actor.bases):
                    tiles.setdefault(base, ([], []))[side].append(actor)
        if all(map(all, tiles.values())):
            return list({(*pair[0], *pair[1]): pair for pair in tiles.values()}.values())
    return [(givers, waiters)]


def _cut(stmt: Statement) -> object:
    """A value that is equal for two transfers if they cut their tensor into the same tiles."""
    dims, strides = stmt.writes.dims, stmt.layout.strides
    moving = [loop for loop in stmt.loops if loop in strides and loop.moves(dims)]
    loops = [loop.deal or (dims.index(loop.dim), loop.count, strides[loop]) for loop in moving]
    return [stmt.extents[dim] for dim in dims], loops
