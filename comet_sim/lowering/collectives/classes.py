"""The script of a collective in which each party is a class of participants.

Participants are of one kind if they send, receive and reduce about as much in the same steps. What
the members of a class send in a step is one message. It has the size of the largest of those
sends, and lists the size of each, so that counts stay exact. A class waits for every class that
any of its members waits for. Every wait is for an earlier step, so that cannot deadlock.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from comet_sim.lowering.collectives.arithmetic import Arithmetic
from comet_sim.lowering.collectives.bodies import Message, Moment, Script, in_order
from comet_sim.lowering.collectives.choose import Chunks
from comet_sim.lowering.collectives.schedule import Send
from comet_sim.program.instructions import Compute, Members

# Blocks are about as large if they differ by this factor and one element, as shares of a whole do.
_ABOUT = 1.01
# Up to this many sends of a participant in one step stay apart, as the two ways of a ring must.
_FEW_SENDS = 2


class Party(NamedTuple):
    """A class of participants."""

    # Its first member, whose compute unit stands for those of all.
    memory: int
    # As in `Members`.
    chip_offsets: tuple[int, ...]


class Cast(NamedTuple):
    """One group that runs a collective: the memory and the party of each participant."""

    memories: tuple[int, ...]
    parties: tuple[int, ...]


class _Sent(NamedTuple):
    send: Send
    strangers: tuple[int, ...]
    # Equal for the sends of a step that may share a message.
    shape: Hashable


@dataclass(slots=True)
class _Bundle:
    """The sends that make up one message, each with the memories of its group."""

    sends: list[tuple[Send, tuple[int, ...]]] = field(default_factory=list)
    # Parties, as ordered sets.
    helpers: dict[int, None] = field(default_factory=dict)
    targets: dict[int, None] = field(default_factory=dict)
    strangers: dict[int, None] = field(default_factory=dict)


class Roles:
    """What each participant does in one program, whichever group it is in."""

    def __init__(self, arithmetic: Arithmetic, chunks: Chunks) -> None:
        self.arithmetic, self.pipelined = arithmetic, len(chunks) > 1
        memories = arithmetic.request.memories
        machine = arithmetic.machine
        levels = [machine.first[machine.memories[memory].level] for memory in memories]
        sizes = _about_equal(send.block.size for sends in chunks for send in sends)
        # By moment: what each participant starts to send, and the elements that each reduces.
        self.sent: dict[Moment, dict[int, list[_Sent]]] = defaultdict(lambda: defaultdict(list))
        self.reduced: dict[Moment, Counter[int]] = defaultdict(Counter)
        # For each participant, how often it does each thing at each moment.
        doings: list[Counter[tuple[Hashable, ...]]] = [Counter() for _ in memories]
        in_turn = not self.pipelined
        for send, chunk, strangers in in_order(chunks):
            moment, (source, *helpers) = (send.step, chunk), send.sources
            size = sizes[send.block.size], send.via
            shape = size, *send.ends_in(levels)
            own = self.sent[moment][source]
            own.append(_Sent(send, strangers, shape))
            doings[source][moment, send.repeats, shape, min(len(own), _FEW_SENDS + 1)] += 1
            for rank in helpers:
                doings[rank][moment, "helps"] += 1
            for rank in send.targets:
                doings[rank][moment, send.repeats, size, rank in strangers] += 1
            if send.lands_to_reduce:
                self.reduced[moment][send.targets[0]] += send.block.size
            in_turn &= send.repeats == 1
        # Participants of one kind may be in one class.
        self.kinds = [frozenset(own.items()) for own in doings]
        # Whether no step can overtake another, since some participant acts in all, as the root of
        # a tree does. A class of several kinds can then go through the steps in turn.
        acting = max(len({doing[0] for doing in own}) for own in doings)
        self.in_lockstep = in_turn and acting == len(self.sent)

    def ways(self) -> Iterable[Hashable]:
        """The ends of each send."""
        every = (each for own in self.sent.values() for sends in own.values() for each in sends)
        return ((each.send.sources[0], each.send.targets) for each in every)

    def script(
        self, casts: Sequence[Cast], parties: Sequence[Party], ways: Counter[Hashable]
    ) -> Script:
        """`ways` counts the `ways` of all the programs of the collective."""
        messages = [
            self._message(moment, lane, bundle, parties[lane[0]].chip_offsets, ways)
            for moment, by_source in self.sent.items()
            for lane, bundle in _bundles(by_source, casts).items()
        ]
        reducing: dict[tuple[int, Moment], list[tuple[int, int]]] = defaultdict(list)
        for moment, counts in self.reduced.items():
            for cast in casts:
                for rank, count in counts.items():
                    reducing[cast.parties[rank], moment].append((cast.memories[rank], count))
        reductions = {at: self._reduction(parties[at[0]], own) for at, own in reducing.items()}
        return Script(messages, reductions, self.pipelined)

    def _reduction(self, party: Party, reducing: list[tuple[int, int]]) -> Compute:
        """One task for the members of a class, each given with its memory and its elements."""
        longest = self.arithmetic.combining(party.memory, max(count for _, count in reducing))
        if len(reducing) * len(party.chip_offsets) == 1 and reducing[0][0] == party.memory:
            return longest
        own = [self.arithmetic.combining(*each) for each in sorted(reducing)]
        units = tuple([each.unit for each in own])
        sizes = [(*(w[2] for w in each.work), *(s.bits for s in each.streams)) for each in own]
        members = Members(units, party.chip_offsets, sizes=_if_unequal(sizes))
        return longest._replace(members=members)

    def _message(
        self,
        moment: Moment,
        lane: tuple[int, Hashable],
        bundle: _Bundle,
        chip_offsets: tuple[int, ...],
        ways: Counter[Hashable],
    ) -> Message:
        request, (first, home) = self.arithmetic.request, bundle.sends[0]
        transfer = request.transfer(first, home)
        # A multicast pays its longest flight, since one of its targets may stand for the others.
        if len(bundle.sends) * len(chip_offsets) * len(first.targets) > 1:
            ends = tuple([send.ends_in(memories) for send, memories in bundle.sends])
            bits = [request.bits(send) for send, _ in bundle.sends]
            relayed = ways[first.sources[0], first.targets] > 1
            members = Members(ends, chip_offsets, relayed, _if_unequal(list(zip(bits))))
            transfer = transfer._replace(bits=max(bits), members=members)
        parties = (lane[0], *bundle.helpers), tuple(bundle.targets), tuple(bundle.strangers)
        return Message(moment, first.repeats, *parties, transfer, (*lane, moment[1]))


def _about_equal(sizes: Iterable[int]) -> dict[int, int]:
    """For each size, the least of those that count as about the same."""
    found: dict[int, int] = {}
    least = -1
    for size in sorted(set(sizes)):
        found[size] = least = least if size <= least * _ABOUT + 1 else size
    return found


def _bundles(
    by_source: Mapping[int, list[_Sent]], casts: Sequence[Cast]
) -> dict[tuple[int, Hashable], _Bundle]:
    """The sends of one moment, by the party that starts them and by which of its messages."""
    found: dict[tuple[int, Hashable], _Bundle] = defaultdict(_Bundle)
    for memories, parties in casts:
        for source, own in sorted(by_source.items()):
            for number, (send, strangers, shape) in enumerate(own):
                targets = dict.fromkeys([parties[rank] for rank in send.targets])
                # Of many sends at once, those to the same classes go together.
                which = shape, number if len(own) <= _FEW_SENDS else tuple(targets)
                bundle = found[parties[source], which]
                bundle.sends.append((send, memories))
                bundle.targets |= targets
                for rank in send.sources[1:]:
                    bundle.helpers[parties[rank]] = None
                for rank in strangers:
                    bundle.strangers[parties[rank]] = None
    return found


def _if_unequal(sizes: Sequence[tuple[int, ...]]) -> tuple[tuple[int, ...], ...]:
    return tuple(sizes) if len(set(sizes)) > 1 else ()
