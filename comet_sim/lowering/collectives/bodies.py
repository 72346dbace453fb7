"""Turns a collective's messages into the instructions of each party.

A party is one participant or, in a merged run, a class of them. It works through its steps in
order, and through the chunks within a step. Before it sends a chunk, it waits for and reduces what
earlier steps brought of that chunk, and waits for its previous sends to leave. The first send of a
phase to a receiver waits until the receiver has reached the same step or, where chunks are
pipelined, has entered the collective.

A step that repeats becomes a loop. The loop reuses the signals of the step before it, so each
iteration waits for the one before. A looped collective says how many bytes move, but not which
values.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from comet_sim.lowering.collectives.schedule import Send
from comet_sim.program.instructions import Body, Compute, Give, Instruction, Loop, Take, Transfer
from comet_sim.program.program import Draft

# A step of the algorithm, and a chunk.
Moment = tuple[tuple[int, ...], int]


class Message(NamedTuple):
    """A transfer between parties. The first of its sources starts it."""

    moment: Moment
    repeats: int
    sources: tuple[int, ...]
    targets: tuple[int, ...]
    # The targets that must first say that they are ready.
    strangers: tuple[int, ...]
    # Without its signals.
    transfer: Transfer
    # What it has in common with the message of the step before, which a repeated one follows.
    lane: Hashable


class Script(NamedTuple):
    """What the parties do in one program."""

    # In the order of their steps.
    messages: list[Message]
    # By party and moment: the reduction of what has arrived then.
    reductions: Mapping[tuple[int, Moment], Compute]
    pipelined: bool


def in_order(chunks: Sequence[Sequence[Send]]) -> Iterator[tuple[Send, int, tuple[int, ...]]]:
    """Each send by its step, with its chunk and the targets that its source has yet to meet."""
    met: set[tuple[int, int, tuple[int, ...]]] = set()
    every = [(send, chunk) for chunk, sends in enumerate(chunks) for send in sends]
    for send, chunk in sorted(every, key=lambda pair: pair[0].step):
        source, phase = send.sources[0], () if len(chunks) > 1 else send.step[:-1]
        strangers = tuple([rank for rank in send.targets if (source, rank, phase) not in met])
        met.update([(source, rank, phase) for rank in strangers])
        yield send, chunk, strangers


@dataclass(slots=True)
class _Turn:
    """What one party does at one moment."""

    repeats: int
    reduction: Compute | None
    gives: list[int] = field(default_factory=list)
    # The signals that it waits for before sending: its targets and any other sources are ready.
    needs: list[int] = field(default_factory=list)
    transfers: list[Transfer] = field(default_factory=list)
    sent: list[int] = field(default_factory=list)
    # The signals that data has arrived, or that its own values have left in an in-network reduction
    # that another party started.
    arrivals: list[int] = field(default_factory=list)


class Bodies:
    def __init__(self, draft: Draft, name: str, parties: int, script: Script) -> None:
        self.draft, self.name, self.script = draft, name, script
        self._turns: list[dict[Moment, _Turn]] = [{} for _ in range(parties)]
        # The signals that each party gives on entering the collective.
        self._openings: list[list[int]] = [[] for _ in range(parties)]
        # The loop of each (step, repeats), and the last signals `sent` and `arrived` of each lane.
        self._loops: dict[tuple[tuple[int, ...], int], int] = {}
        self._last: dict[Hashable, tuple[list[int], list[int]]] = {}
        for message in script.messages:
            self._add(message)

    def _turn(self, party: int, message: Message) -> _Turn:
        turns, moment = self._turns[party], message.moment
        if moment not in turns:
            turns[moment] = _Turn(message.repeats, self.script.reductions.get((party, moment)))
        return turns[moment]

    def _add(self, message: Message) -> None:
        """Enters a message in the turns of its ends."""
        signal, transfer = self.draft.signal, message.transfer
        issuer = self._turn(message.sources[0], message)
        if message.repeats == 1:
            fresh = [signal() for _ in message.sources], [signal() for _ in message.targets]
            self._last[message.lane] = fresh
        sent, arrived = self._last[message.lane]
        issuer.sent.append(sent[0])
        for party, left in zip(message.sources[1:], sent[1:], strict=True):
            turn = self._turn(party, message)
            turn.arrivals.append(left)
            turn.gives.append(signal())
            issuer.needs.append(turn.gives[-1])
        for party, arrival in zip(message.targets, arrived, strict=True):
            self._turn(party, message).arrivals.append(arrival)
        for party in message.strangers:
            issuer.needs.append(signal())
            turn = self._turn(party, message)
            (self._openings[party] if self.script.pipelined else turn.gives).append(
                issuer.needs[-1]
            )
        # The members of a class reach all their targets at the same time.
        by_target = (tuple(arrived),) if transfer.members else tuple(zip(arrived))
        issuer.transfers.append(
            transfer._replace(arrived=by_target, sent=tuple(sent), blocking=False)
        )

    def of(self, party: int) -> Body:
        body: list[Instruction] = []
        what = self.name

        def take(signals: list[int]) -> None:
            if signals and body and isinstance(body[-1], Take):
                body[-1] = Take((*body[-1].signals, *signals), "collective", what)
            elif signals:
                body.append(Take(tuple(signals), "collective", what))

        def take_in(turn: _Turn) -> None:
            take(turn.arrivals)
            if turn.reduction:
                body.append(turn.reduction)

        if self._openings[party]:
            body.append(Give(tuple(self._openings[party])))
        # Turns whose arrivals are not yet taken in, and the chunk and signals of the last sends.
        unread: dict[int, list[_Turn]] = {}
        leaving: dict[int, list[int]] = {}

        def play(chunk: int, turn: _Turn) -> None:
            if turn.sent or turn.gives:
                # Only another chunk may be reduced while these are still being read.
                take(leaving.pop(chunk, []))
                for earlier in unread.pop(chunk, ()):
                    take_in(earlier)
                take(leaving.popitem()[1] if leaving else [])
                if turn.gives:
                    body.append(Give(tuple(turn.gives)))
                take(turn.needs)
                if not self.script.pipelined and turn.transfers and len(turn.sent) == 1:
                    only = turn.transfers[0]
                    body.append(only._replace(blocking=True, sent=only.sent[1:]))
                else:
                    body.extend(turn.transfers)
                    leaving[chunk] = turn.sent
            if turn.arrivals:
                unread.setdefault(chunk, []).append(turn)

        turns = self._turns[party].items()
        for (step, repeats), group in groupby(turns, lambda item: (item[0][0], item[1].repeats)):
            outside = body
            if repeats > 1:
                body = []
            for (_, chunk), turn in group:
                play(chunk, turn)
            if repeats > 1:
                if (step, repeats) not in self._loops:
                    self._loops[step, repeats] = self.draft.loop(f"{what} step")
                body = [*outside, Loop(self._loops[step, repeats], repeats, tuple(body))]
        for chunk in sorted(unread):
            take(leaving.pop(chunk, []))
            for turn in unread[chunk]:
                take_in(turn)
        take(leaving.popitem()[1] if leaving else [])
        return tuple(body)
