"""Turns a collective's sends into each participant's instructions.

A participant works through its steps in order, and through the chunks within a step. Before it
sends a chunk, it waits for and reduces what earlier steps brought of that chunk, and waits for its
previous sends to leave. The first send of a phase to a receiver waits until the receiver has
reached the same step or, where chunks are pipelined, has entered the collective.

A step that repeats becomes a loop. The loop reuses the signals of the step before it, so each
iteration waits for the one before. A looped collective says how many bytes move, but not which
values.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import ceil

from comet_sim.lowering.collectives.arithmetic import Arithmetic
from comet_sim.lowering.collectives.elements import Elements
from comet_sim.lowering.collectives.schedule import ElementSet, Send
from comet_sim.program.data import Move, Piece
from comet_sim.program.instructions import Body, Give, Instruction, Loop, Take, Transfer
from comet_sim.program.program import Draft


@dataclass(slots=True)
class _Turn:
    """What one participant does in one step of one chunk."""

    gives: list[int] = field(default_factory=list)
    # The signals that it waits for before sending: its targets and any other sources are ready.
    needs: list[int] = field(default_factory=list)
    transfers: list[Transfer] = field(default_factory=list)
    sent: list[int] = field(default_factory=list)
    # The signals that data has arrived, or that its own values have left in an in-network reduction
    # that another participant started.
    arrivals: list[int] = field(default_factory=list)
    reduced_elements: int = 0
    combines: list[Move] = field(default_factory=list)
    repeats: int = 1


class Bodies:
    def __init__(self, draft: Draft, elements: Elements, arithmetic: Arithmetic) -> None:
        self.draft = draft
        self.elements = elements
        self.arithmetic = arithmetic
        self.request = elements.request
        ranks = range(len(self.request.memories))
        self._turns: list[dict[tuple[tuple[int, ...], int], _Turn]] = [{} for _ in ranks]
        self._pipelined = False
        # The (sender, receiver, phase) that have had their handshake, and the signals that each
        # participant gives on entering the collective.
        self._met: set[tuple[int, int, tuple[int, ...]]] = set()
        self._openings: list[list[int]] = [[] for _ in ranks]
        self._landings: list[int] = []
        self._looped = False
        # The loop of each (step, repeats), and the last transfer of each (source, target, chunk).
        self._loops: dict[tuple[tuple[int, ...], int], int] = {}
        self._last: dict[tuple[int, int, int], Transfer] = {}
        self._moves: dict[tuple[ElementSet, int, int, int | None], tuple[Move, ...]] = {}

    def of(self, chunks: Sequence[Sequence[Send]]) -> list[Body]:
        """Each participant's instructions, given the sends of each chunk."""
        self._pipelined = len(chunks) > 1
        landed = [[0] * len(self._turns) for _ in chunks]
        order = [(send, chunk) for chunk, sends in enumerate(chunks) for send in sends]
        self._looped = any(send.repeats > 1 for send, _ in order)
        for send, chunk in sorted(order, key=lambda pair: pair[0].step):
            self._add(send, chunk, landed[chunk])
        return [self._body(rank) for rank in range(len(self._turns))]

    def steps(self, rank: int) -> tuple[tuple[tuple[int, ...], int], ...]:
        """Each (step, chunk) in which a participant acts, once `of` has been called."""
        return tuple(self._turns[rank])

    def _turn(self, rank: int, send: Send, chunk: int) -> _Turn:
        turns = self._turns[rank]
        key = send.step, chunk
        return turns.get(key) or turns.setdefault(key, _Turn(repeats=send.repeats))

    def _add(self, send: Send, chunk: int, landed: list[int]) -> None:
        """Enters a send in the turns of its ends. `landed` counts each rank's blocks to reduce."""
        signal, request = self.draft.signal, self.request
        source, target = send.sources[0], send.targets[0]
        issuer = self._turn(source, send, chunk)
        if send.repeats > 1:
            before = self._last[source, target, chunk]
            sent, arrived = before.sent, before.arrived
        else:
            sent = tuple(signal() for _ in send.sources)
            arrived = tuple((signal(),) for _ in send.targets)
        issuer.sent.append(sent[0])
        for rank, left in zip(send.sources[1:], sent[1:], strict=True):
            turn = self._turn(rank, send, chunk)
            turn.arrivals.append(left)
            turn.gives.append(signal())
            issuer.needs.append(turn.gives[-1])
        phase = () if self._pipelined else send.step[:-1]
        for rank, arrival in zip(send.targets, arrived, strict=True):
            turn = self._turn(rank, send, chunk)
            turn.arrivals += arrival
            if (source, rank, phase) not in self._met:
                self._met.add((source, rank, phase))
                issuer.needs.append(signal())
                (self._openings[rank] if self._pipelined else turn.gives).append(issuer.needs[-1])
        if send.reduces and len(send.sources) == 1:
            self._turn(target, send, chunk).reduced_elements += send.block.size
        if self._looped:
            moves: tuple[Move, ...] = ()
        elif not send.reduces:
            moves = self._copies(send.block, source, target)
        elif len(send.sources) > 1:
            # The target is among the sources: its own values leave, and come back in the result.
            copies, operation = self._copies(send.block, source, target), self.arithmetic.operation
            moves = tuple(move._replace(combine=operation, empties=True) for move in copies)
        else:
            # The target may yet have to send its own values, so these wait beside them.
            moves = self._copies(send.block, source, target, self._landing(landed[target]))
            receiver = self._turn(target, send, chunk)
            receiver.combines += self._combines(send.block, target, landed[target])
            landed[target] += 1
        issuer.transfers.append(
            Transfer(
                request.label,
                tuple(request.memories[rank] for rank in send.sources),
                tuple(request.memories[rank] for rank in send.targets),
                ceil(send.block.size * request.element_bits),
                arrived,
                sent,
                blocking=False,
                via=request.via(send.via),
                fixed_cycles=None if request.fixed_cycles is None else 0,
                moves=moves,
            )
        )
        self._last[source, target, chunk] = issuer.transfers[-1]

    def _landing(self, number: int) -> int:
        """The store in which a participant receives its `number`th block to reduce."""
        if number == len(self._landings):
            own = self.draft.stores[self.request.pieces[0].store]
            self._landings.append(self.draft.store(own._replace(home=False)))
        return self._landings[number]

    def _copies(
        self, block: ElementSet, source: int, target: int, store: int | None = None
    ) -> tuple[Move, ...]:
        if self.elements.alike:
            source = target = 0
        key = (block, source, target, store)
        if key not in self._moves:
            pairs = zip(*(self.elements.pieces(block, r) for r in (source, target)), strict=True)
            self._moves[key] = tuple(
                Move(here, there if store is None else Piece(store, there.region, there.part))
                for here, there in pairs
            )
        return self._moves[key]

    def _combines(self, block: ElementSet, rank: int, number: int) -> list[Move]:
        copies = self._copies(block, rank, rank, self._landing(number))
        return [Move(move.target, move.source, self.arithmetic.operation) for move in copies]

    def _body(self, rank: int) -> Body:
        body: list[Instruction] = []
        what = self.request.label.name

        def take(signals: list[int]) -> None:
            if signals and body and isinstance(body[-1], Take):
                body[-1] = Take((*body[-1].signals, *signals), "collective", what)
            elif signals:
                body.append(Take(tuple(signals), "collective", what))

        def take_in(turn: _Turn) -> None:
            take(turn.arrivals)
            if turn.reduced_elements:
                compute = self.arithmetic.combining(rank, turn.reduced_elements)
                body.append(compute._replace(effect=tuple(turn.combines)))

        if self._openings[rank]:
            body.append(Give(tuple(self._openings[rank])))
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
                if not self._pipelined and turn.transfers and len(turn.sent) == 1:
                    only = turn.transfers[0]
                    body.append(only._replace(blocking=True, sent=only.sent[1:]))
                else:
                    body.extend(turn.transfers)
                    leaving[chunk] = turn.sent
            if turn.arrivals:
                unread.setdefault(chunk, []).append(turn)

        turns = self._turns[rank].items()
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
