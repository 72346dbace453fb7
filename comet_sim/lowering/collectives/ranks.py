"""The script of a collective in which each participant is a party, with the values that move."""

from collections import Counter, defaultdict

from comet_sim.lowering.collectives.arithmetic import Arithmetic
from comet_sim.lowering.collectives.bodies import Message, Moment, Script, in_order
from comet_sim.lowering.collectives.choose import Chunks
from comet_sim.lowering.collectives.elements import Elements
from comet_sim.lowering.collectives.schedule import ElementSet, Send
from comet_sim.program.data import Move, Piece
from comet_sim.program.program import Draft


def script_of_ranks(
    draft: Draft, elements: Elements, arithmetic: Arithmetic, chunks: Chunks
) -> Script:
    request, values = elements.request, _Values(draft, elements, arithmetic.operation)
    looped = any(send.repeats > 1 for sends in chunks for send in sends)
    messages = []
    reduced: Counter[tuple[int, Moment]] = Counter()
    for send, chunk, strangers in in_order(chunks):
        moment, source, target = (send.step, chunk), send.sources[0], send.targets[0]
        if send.lands_to_reduce:
            reduced[target, moment] += send.block.size
        moves = () if looped else values.moves(send, moment)
        transfer = request.transfer(send, request.memories)._replace(moves=moves)
        ends, lane = (send.sources, send.targets), (source, target, chunk)
        messages.append(Message(moment, send.repeats, *ends, strangers, transfer, lane))
    reductions = {}
    for at, count in reduced.items():
        compute = arithmetic.combining(request.memories[at[0]], count)
        reductions[at] = compute._replace(effect=tuple(values.combines[at]))
    return Script(messages, reductions, len(chunks) > 1)


class _Values:
    """Which pieces of the tensor each send carries, and each reduction combines."""

    def __init__(self, draft: Draft, elements: Elements, operation: str) -> None:
        self.draft, self.elements, self.operation = draft, elements, operation
        self.combines: dict[tuple[int, Moment], list[Move]] = defaultdict(list)
        # By (participant, chunk): how many blocks it has received to reduce.
        self._landed: Counter[tuple[int, int]] = Counter()
        self._landings: list[int] = []
        self._moves: dict[tuple[ElementSet, int, int, int | None], tuple[Move, ...]] = {}

    def moves(self, send: Send, moment: Moment) -> tuple[Move, ...]:
        source, target = send.sources[0], send.targets[0]
        if not send.reduces:
            return self._copies(send.block, source, target)
        if not send.lands_to_reduce:
            # The target is among the sources: its own values leave, and come back in the result.
            copies = self._copies(send.block, source, target)
            return tuple(move._replace(combine=self.operation, empties=True) for move in copies)
        # The target may yet have to send its own values, so these wait beside them.
        landing = self._landing(self._landed[target, moment[1]])
        self._landed[target, moment[1]] += 1
        self.combines[target, moment] += [
            Move(move.target, move.source, self.operation)
            for move in self._copies(send.block, target, target, landing)
        ]
        return self._copies(send.block, source, target, landing)

    def _landing(self, number: int) -> int:
        """The store in which a participant receives its `number`th block to reduce."""
        if number == len(self._landings):
            own = self.draft.stores[self.elements.request.pieces[0].store]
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
