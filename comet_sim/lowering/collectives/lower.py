"""One collective, as a body of instructions for each participant, or for each class of them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from comet_sim.lowering.collectives.bodies import Bodies, Script
from comet_sim.lowering.collectives.choose import FOLLOW_THE_LAYOUT, usable
from comet_sim.lowering.collectives.classes import Cast, Party, Roles, script_of_classes
from comet_sim.lowering.collectives.elements import Elements
from comet_sim.lowering.collectives.launches import launches_of
from comet_sim.lowering.collectives.placement import placement_of
from comet_sim.lowering.collectives.ranks import script_of_ranks
from comet_sim.lowering.collectives.request import Request
from comet_sim.machine.model import Machine
from comet_sim.program.instructions import Body, Delay, Give, Members, Take
from comet_sim.program.program import Draft

__all__ = ["Acting", "Party", "Pattern", "Request", "algorithms_for", "lower_collective"]


def algorithms_for(machine: Machine, request: Request) -> list[str]:
    return usable(Elements(request), placement_of(machine, request.memories))


def lower_collective(draft: Draft, machine: Machine, request: Request) -> list[Body]:
    """The instructions of each participant, in the order of `request.memories`.

    They can run in a loop, since they leave every signal as they found it. Nothing is written into
    a participant before it has begun its body, and its buffer is free again when that ends.
    Reductions work in place, so elements for which a participant gets no result are overwritten.
    """
    return Pattern(draft, machine, request).of_ranks()


class Acting(NamedTuple):
    """One group that runs a pattern, with the memory and the party of each participant."""

    pattern: "Pattern"
    memories: tuple[int, ...]
    parties: tuple[int, ...]


class Pattern:
    """A collective whose algorithm is chosen. It serves all groups of the request's shape."""

    def __init__(self, draft: Draft, machine: Machine, request: Request) -> None:
        self.draft, self.request = draft, request
        self.launches = launches_of(draft, machine, request)
        self._scripts: dict[Hashable, list[Script]] = {}

    @property
    def follows_the_layout(self) -> bool:
        """If not, it also serves groups whose `Placement` has other rows and islands."""
        return any(launch.algorithm in FOLLOW_THE_LAYOUT for launch in self.launches)

    @cached_property
    def _roles(self) -> list[Roles]:
        return [Roles(launch.arithmetic, launch.chunks) for launch in self.launches]

    @cached_property
    def form(self) -> Hashable:
        """Equal for patterns that differ only in how large their blocks are."""
        programs = zip(self.launches, self._roles, strict=True)
        return frozenset(
            (number, launch.startup_cycles, tuple(roles.ways), *roles.kinds)
            for number, (launch, roles) in enumerate(programs)
        )

    def kinds(self, coarse: bool) -> list[int]:
        """A number for each participant, equal for those that may be in one class.

        With `coarse`, a class may go through each step for those of its members that act in it.
        """
        apart = [roles for roles in self._roles if not (coarse and roles.in_lockstep)]
        numbers: dict[Hashable, int] = {}
        meets = self.request.fixed_cycles is not None
        traits = (
            (meets and not rank, *(roles.kinds[rank] for roles in apart))
            for rank in range(len(self.request.memories))
        )
        return [numbers.setdefault(trait, len(numbers)) for trait in traits]

    def of_ranks(self) -> list[Body]:
        """As `lower_collective`."""
        count = len(self.request.memories)
        scripts = [script_of_ranks(self.draft, *launch[2:]) for launch in self.launches]
        return self._bodies(scripts, [None] * count, [range(count)])

    def of_classes(self, groups: tuple[Acting, ...], parties: tuple[Party, ...]) -> list[Body]:
        """The instructions of each party of some groups, whose patterns have this one's `form`."""
        if (key := (groups, parties)) not in self._scripts:
            ways = Counter(way for roles in self._roles for way in roles.ways)
            self._scripts[key] = [
                script_of_classes(
                    [Cast(g.pattern._roles[at], *g[1:]) for g in groups], parties, ways
                )
                for at in range(len(self.launches))
            ]
        sizes = Counter(party for group in groups for party in group.parties)
        classes = [Members((-1,) * sizes[n], each.chip_offsets) for n, each in enumerate(parties)]
        members = [each if each.size > 1 else None for each in classes]
        return self._bodies(self._scripts[key], members, [group.parties for group in groups])

    def _bodies(
        self,
        scripts: list[Script],
        members: Sequence[Members | None],
        groups: Iterable[Sequence[int]],
    ) -> list[Body]:
        """`members` is for the delays of each party, and `groups` lists parties, the root first.

        Under `fixed_cycles` a group meets at a barrier, moves the data in no time, and then waits.
        """
        label, fixed_cycles = self.request.label, self.request.fixed_cycles
        bodies: list[Body] = [() for _ in members]
        if fixed_cycles is not None:
            bodies = _barrier(self.draft, label.name, len(members), groups)

        def wait(cycles: float) -> None:
            for party, own in enumerate(members):
                bodies[party] += (Delay(cycles, label, members=own),)

        for launch, script in zip(self.launches, scripts, strict=True):
            if launch.startup_cycles:
                wait(launch.startup_cycles)
            written = Bodies(self.draft, label.name, len(members), script)
            bodies = [body + written.of(party) for party, body in enumerate(bodies)]
        if fixed_cycles is not None:
            wait(fixed_cycles)
        return bodies


def _barrier(draft: Draft, name: str, parties: int, groups: Iterable[Sequence[int]]) -> list[Body]:
    """Each party tells the root of its group that it is there, and waits until all have."""
    pairs = dict.fromkeys((root, other) for root, *others in groups for other in others)
    gives, takes = ([list[int]() for _ in range(parties)] for _ in range(2))
    for root, other in pairs:
        for giver, taker in ((other, root), (root, other)):
            gives[giver].append(draft.signal())
            takes[taker].append(gives[giver][-1])
    roots, bodies = {root for root, _ in pairs}, []
    for party in range(parties):
        both: Body = Give(tuple(gives[party])), Take(tuple(takes[party]), "collective", name)
        bodies.append(both[:: -1 if party in roots else 1] if pairs else ())
    return bodies
