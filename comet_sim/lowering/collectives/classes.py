"""The script of a collective in which each party is a class of participants.

Participants are of one kind if they send, receive and reduce about as much in the same steps. What
the members of a class send in a step is one message. It has the size of the largest of those
sends, and lists the size of each, so that counts stay exact. A class waits for every class that
any of its members waits for. Every wait is for an earlier step, so that cannot deadlock.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from comet_sim.lowering.collectives.arithmetic import Arithmetic
from comet_sim.lowering.collectives.bodies import Message, Moment, Script, in_order
from comet_sim.lowering.collectives.choose import Chunks
from comet_sim.lowering.collectives.request import Request
from comet_sim.lowering.collectives.schedule import Send
from comet_sim.program.instructions import Compute, Members, MemberSize, for_members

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
    """One group that runs a program: the memory and the party of each participant."""

    roles: "Roles"
    memories: tuple[int, ...]
    parties: tuple[int, ...]


class _Sent(NamedTuple):
    send: Send
    strangers: tuple[int, ...]
    # Equal for the sends of a step that may share a message.
    shape: Hashable


class _Lane(NamedTuple):
    """One of the messages that a party starts in a step."""

    party: int
    shape: Hashable
    # The number of the send among a participant's few or, among many, the parties that it is for.
    which: int | frozenset[int]


@dataclass
class _Bundle:
    """The sends that make up one message, each with the memories of its group."""

    sends: list[tuple[Send, tuple[int, ...]]] = field(default_factory=list)
    # Parties, as ordered sets.
    helpers: dict[int, None] = field(default_factory=dict)
    targets: dict[int, None] = field(default_factory=dict)
    strangers: dict[int, None] = field(default_factory=dict)

    @cached_property
    def ends(self) -> tuple[tuple[tuple[int, ...], tuple[int, ...]], ...]:
        return tuple([send.ends_in(memories) for send, memories in self.sends])


class Roles:
    """What each participant does in one program, whichever group it is in."""

    def __init__(self, arithmetic: Arithmetic, chunks: Chunks) -> None:
        self.arithmetic, self.pipelined = arithmetic, len(chunks) > 1
        machine, memories = arithmetic.machine, arithmetic.request.memories
        levels = [machine.first[machine.memories[memory].level] for memory in memories]
        sizes = _size_ranks(send.block.size for sends in chunks for send in sends)
        # By moment: what each participant starts to send, and the elements that each reduces.
        self.sent: dict[Moment, dict[int, list[_Sent]]] = defaultdict(lambda: defaultdict(list))
        self.reduced: dict[Moment, Counter[int]] = defaultdict(Counter)
        # The ends of each send.
        self.ways: list[Hashable] = []
        doings: list[list[tuple[Hashable, ...]]] = [[] for _ in memories]
        in_turn = not self.pipelined
        for send, chunk, strangers in in_order(chunks):
            moment, (source, *helpers) = (send.step, chunk), send.sources
            size = sizes[send.block.size], send.via
            shape = size, *send.ends_in(levels)
            own = self.sent[moment][source]
            own.append(_Sent(send, strangers, shape))
            self.ways.append((source, send.targets))
            doings[source].append((moment, send.repeats, shape, min(len(own), _FEW_SENDS + 1)))
            for rank in helpers:
                doings[rank].append((moment, "helps"))
            for rank in send.targets:
                doings[rank].append((moment, send.repeats, size, rank in strangers))
            if send.lands_to_reduce:
                self.reduced[moment][send.targets[0]] += send.block.size
            in_turn &= send.repeats == 1
        # How often each participant does each thing. Those of one kind may be in one class.
        self.kinds = [frozenset(Counter(own).items()) for own in doings]
        # Whether no step can overtake another, since some participant acts in all, as the root of
        # a tree does. A class of several kinds can then go through the steps in turn.
        acting = max(len({doing[0] for doing, _ in own}) for own in self.kinds)
        self.in_lockstep = in_turn and acting == len(self.sent)


def script_of_classes(
    casts: Sequence[Cast], parties: Sequence[Party], ways: Counter[Hashable]
) -> Script:
    """For groups whose roles have equal `kinds`, though their blocks may be larger or smaller.

    `ways` counts the `Roles.ways` of all the programs of the collective.
    """
    first = casts[0].roles
    request = first.arithmetic.request
    messages = [
        message
        for moment in first.sent
        for message in _messages(request, moment, _bundles(moment, casts), parties, ways)
    ]
    reducing: dict[tuple[int, Moment], list[tuple[int, int]]] = defaultdict(list)
    for roles, memories, own in casts:
        for moment, counts in roles.reduced.items():
            for rank, count in counts.items():
                reducing[own[rank], moment].append((memories[rank], count))
    reductions = {
        (party, moment): _reduction(first.arithmetic, parties[party], sorted(members))
        for (party, moment), members in reducing.items()
    }
    return Script(messages, reductions, first.pipelined)


def _size_ranks(sizes: Iterable[int]) -> dict[int, int]:
    """A number for each size, from the smallest up, that is equal for those about as large."""
    found: dict[int, int] = {}
    least, rank = -2, 0
    for size in sorted(set(sizes)):
        if size > least * _ABOUT + 1:
            least, rank = size, rank + 1
        found[size] = rank
    return found


def _bundles(moment: Moment, casts: Sequence[Cast]) -> dict[_Lane, _Bundle]:
    """The sends of one moment, in the messages that carry them."""
    found: dict[_Lane, _Bundle] = defaultdict(_Bundle)
    for roles, memories, parties in casts:
        for source, own in sorted(roles.sent[moment].items()):
            for number, (send, strangers, shape) in enumerate(own):
                targets = [parties[rank] for rank in send.targets]
                which = number if len(own) <= _FEW_SENDS else frozenset(targets)
                bundle = found[_Lane(parties[source], shape, which)]
                bundle.sends.append((send, memories))
                for party in targets:
                    bundle.targets[party] = None
                for rank in send.sources[1:]:
                    bundle.helpers[parties[rank]] = None
                for rank in strangers:
                    bundle.strangers[parties[rank]] = None
    return found


def _messages(
    request: Request,
    moment: Moment,
    bundles: Mapping[_Lane, _Bundle],
    parties: Sequence[Party],
    ways: Counter[Hashable],
) -> Iterator[Message]:
    # The bundles of several parties that may close a ring.
    steps: dict[Hashable, list[_Bundle]] = defaultdict(list)
    for lane, bundle in bundles.items():
        steps[lane.which].append(bundle)
    merged = {which for which, step in steps.items() if any(each.sends[1:] for each in step)}
    for lane, bundle in bundles.items():
        send, memories = max(bundle.sends, key=lambda pair: pair[0].block.size)
        transfer, offsets = request.transfer(send, memories), parties[lane.party].chip_offsets
        relayed = ways[send.sources[0], send.targets] > 1
        step = steps[lane.which] if relayed and lane.which in merged else []
        # A multicast pays its longest flight, since one of its targets may stand for the others.
        if step or len(bundle.sends) * len(offsets) * len(send.targets) > 1:
            partners = tuple([ends for each in step if each is not bundle for ends in each.ends])
            members = Members(bundle.ends, offsets, relayed, partners=partners)
            bits, size_index = _numbered([request.bits(each) for each, _ in bundle.sends])
            members = members.sized(list(map(MemberSize, bits)), size_index)
            transfer = transfer._replace(members=members)
        ends = (lane.party, *bundle.helpers), tuple(bundle.targets), tuple(bundle.strangers)
        yield Message(moment, send.repeats, *ends, transfer, (lane, moment[1]))


def _reduction(arithmetic: Arithmetic, party: Party, reducing: list[tuple[int, int]]) -> Compute:
    """One task for some members of a class, each given with its memory and its elements."""
    counts, size_index = _numbered([count for _, count in reducing])
    variants = [arithmetic.combining(party.memory, count) for count in counts]
    if reducing == [(party.memory, counts[0])] and len(party.chip_offsets) == 1:
        return variants[0]
    holds = variants[0].unit >= 0
    units = tuple([arithmetic.unit_of(memory) if holds else -1 for memory, _ in reducing])
    return for_members(variants, Members(units, party.chip_offsets), size_index)


def _numbered(values: list[int]) -> tuple[list[int], Iterable[int]]:
    """The distinct values, and the index of each value among them."""
    numbers = {value: number for number, value in enumerate(dict.fromkeys(values))}
    return list(numbers), map(numbers.__getitem__, values)
