"""Runs a program's threads for their values, in an order that its signals allow.

Data arrives as late as it can, once no thread is able to move, so a missing wait shows as a read
of elements that are not there.
"""

import operator
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from comet_sim.errors import DeadlockError
from comet_sim.program.data import Evaluate, Move
from comet_sim.program.instructions import (
    Body,
    Branch,
    Compute,
    Edge,
    Flush,
    Give,
    Loop,
    Take,
    Test,
    Transfer,
    Update,
    Wait,
)
from comet_sim.program.program import Program, flatten
from comet_sim.verify.values import Array, Block, Indices, Parcel, Values, ValueTile

# Does one operation, given the loop indices and the tile for each (memory, store).
Evaluator = Callable[[Evaluate, Indices, Callable[[int, int], ValueTile]], None]
# The reason why a thread is blocked: the signals that may wake it, and a description for a
# deadlock's message.
_Blocked = tuple[tuple[int, ...], str]


def move_values(
    program: Program, shape: tuple[int, ...], start: Mapping[tuple[int, int], Array]
) -> dict[tuple[int, int], Array]:
    """Runs a program that only moves and joins the elements of one tensor, as a collective does.

    `start` and the result give the whole tensor by (memory, store), with NaN where it is empty.
    """
    values = Values(program.stores, [tuple(map(range, shape))] * len(program.stores))
    for (memory, store), array in start.items():
        values.tile(memory, store, {}).write(values.whole(store), Block(array, ~np.isnan(array)))
    execute(program, values)
    return {
        (memory, store): block.values
        for store in range(len(program.stores))
        for memory, block in values.final(store).items()
    }


def execute(
    program: Program,
    values: Values,
    evaluate: Evaluator | None = None,
    iterations: Mapping[int, Sequence[int]] | None = None,
) -> None:
    """Runs the program on `values`.

    A loop whose id is in `iterations` runs only the listed iterations, plus its first and last.
    """
    with np.errstate(all="ignore"):
        _Run(program, values, evaluate, iterations or {}).finish()


def effects(body: Body) -> Iterator[tuple[Compute | Transfer, Evaluate | Move]]:
    """Each operation and move of a body once, with its instruction."""
    for found in flatten(body):
        if isinstance(found, Transfer):
            yield from ((found, move) for move in found.moves)
        elif isinstance(found, Compute) and isinstance(found.effect, Evaluate):
            yield found, found.effect
        elif isinstance(found, Compute):
            yield from ((found, move) for move in found.effect if isinstance(move, Move))


def _places(instruction: Compute | Transfer, effect: Evaluate | Move) -> list[tuple[int, int]]:
    if isinstance(effect, Evaluate):
        return [effect.output, *(found[1:] for found in effect.inputs)]
    sources, targets = _ends(instruction)
    return [(m, effect.source.store) for m in sources] + [(m, effect.target.store) for m in targets]


def _ends(instruction: Compute | Transfer) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if isinstance(instruction, Transfer):
        return instruction.sources, instruction.targets
    return (instruction.streams[0].memory,), (instruction.streams[0].memory,)


class _Flight(NamedTuple):
    """A transfer under way: the data to deliver, and the signals to raise when it arrives."""

    parcels: list[tuple[ValueTile, Parcel]]
    signals: tuple[int, ...]


class _Run:
    def __init__(
        self,
        program: Program,
        values: Values,
        evaluate: Evaluator | None,
        iterations: Mapping[int, Sequence[int]],
    ) -> None:
        self.values = values
        self.resumed = program.resumed
        self.evaluate = evaluate
        self.iterations = iterations
        self.signals = list(program.signals)
        self.flights: deque[_Flight] = deque()
        self.waiting: dict[int, list[_Thread]] = defaultdict(list)
        # By (memory, store): the iteration that each thread which uses it has reached.
        self.reached: dict[tuple[int, int], dict[_Thread, tuple[int, ...]]] = defaultdict(dict)
        self.threads = [_Thread(self, t.name, t.body) for t in program.threads if not t.background]
        self.ready = deque(self.threads)

    def finish(self) -> None:
        while self.ready or self.flights:
            if self.ready:
                self.ready.popleft().resume()
                continue
            flight = self.flights.popleft()
            for tile, parcel in flight.parcels:
                tile.write(*parcel)
            self.add(flight.signals, 1)
        stuck = [f"{t.name} waits for {t.blocked[1]}" for t in self.threads if t.blocked]
        if stuck:
            raise DeadlockError("\n  ".join(["deadlock:", *stuck[:10]]))

    def add(self, signals: tuple[int, ...], amount: int) -> None:
        for signal in signals:
            self.signals[signal] += amount
            for thread in self.waiting.pop(signal, ()):
                if thread.blocked:
                    thread.blocked = None
                    self.ready.append(thread)

    def holds(self, test: Test) -> bool:
        compare = getattr(operator, test.comparison)
        return all(compare(self.signals[signal], test.value) for signal in test.signals)


class _Thread:
    def __init__(self, run: _Run, name: str, body: Body) -> None:
        self.run = run
        self.name = name
        self.indices: dict[int, int] = {}
        self.counts: dict[int, int] = {}
        self.blocked: _Blocked | None = None
        # A signal of its own: minus the number of its transfers that are in flight.
        self.landed = len(run.signals)
        run.signals.append(0)
        for instruction, effect in effects(body):
            for place in _places(instruction, effect):
                run.reached[place][self] = ()
        self.steps = self._body(body)

    def resume(self) -> None:
        self.blocked = next(self.steps, None)
        for signal in self.blocked[0] if self.blocked else ():
            self.run.waiting[signal].append(self)

    def _body(self, body: Body) -> Iterator[_Blocked]:
        run = self.run
        for instruction in body:
            if isinstance(instruction, Take):
                for signal in instruction.signals:
                    while run.signals[signal] < 1:
                        yield (signal,), instruction.what or instruction.reason
                    run.signals[signal] -= 1
            elif isinstance(instruction, Give):
                run.add(instruction.signals, 1)
            elif isinstance(instruction, Transfer):
                self._transfer(instruction)
            elif isinstance(instruction, Compute):
                self._compute(instruction)
            elif isinstance(instruction, Loop):
                yield from self._loop(instruction)
            elif isinstance(instruction, Branch):
                taken = self._holds(instruction.test)
                yield from self._body(instruction.then if taken else instruction.otherwise)
            elif isinstance(instruction, Flush):
                while run.signals[self.landed] < 0:
                    yield (self.landed,), "its transfers"
            elif isinstance(instruction, Wait):
                while not run.holds(instruction.test):
                    yield instruction.test.signals, instruction.what or instruction.reason
            elif isinstance(instruction, Update):
                before = 0 if instruction.add else run.signals[instruction.signal]
                run.add((instruction.signal,), instruction.value - before)

    def _holds(self, test: Test | Edge) -> bool:
        if isinstance(test, Test):
            return self.run.holds(test)
        return all(
            self.indices[loop] == (self.counts[loop] - 1 if test.last else 0) for loop in test.loops
        )

    def _loop(self, loop: Loop) -> Iterator[_Blocked]:
        count = loop.count
        if loop.bound:
            reach = sum(self.indices.get(outer, 0) * step for outer, step in loop.bound.strides)
            count = max(1, min(count, 1 + (loop.bound.offset + reach) // loop.bound.divisor))
        self.counts[loop.id] = count
        indices: Sequence[int] = range(count)
        if loop.id in self.run.iterations:
            indices = sorted(
                {0, count - 1, *(i for i in self.run.iterations[loop.id] if i < count)}
            )
        whole, start = self.run.resumed.get(loop.id, (loop.id, 0))
        for index in indices:
            self.indices[loop.id], self.indices[whole] = index, start + index
            yield from self._body(loop.body)
        self.indices.pop(loop.id, None)
        self.indices.pop(whole, None)

    def _tile(self, memory: int, store: int) -> ValueTile:
        """The current tile of a store. Frees the oldest one once every thread has moved past it."""
        values, reached = self.run.values, self.run.reached[memory, store]
        tile = values.tile(memory, store, self.indices)
        reached[self] = values.iteration(store, self.indices)
        tiles = values.tiles[memory, store]
        if len(tiles) > 2 and (first := next(iter(tiles))) < min(reached.values()):
            del tiles[first]
        return tile

    def _send(self, instruction: Compute | Transfer, move: Move) -> list[tuple[ValueTile, Parcel]]:
        sources, targets = _ends(instruction)
        parcels = [
            self.run.values.send(move, self._tile(source, move.source.store), self.indices)
            for source in sources
        ]
        return [(self._tile(t, move.target.store), parcel) for t in targets for parcel in parcels]

    def _transfer(self, transfer: Transfer) -> None:
        parcels = [found for move in transfer.moves for found in self._send(transfer, move)]
        arrived = (signal for signals in transfer.arrived for signal in signals)
        self.run.signals[self.landed] -= 1
        self.run.flights.append(_Flight(parcels, (*arrived, self.landed)))
        self.run.add(transfer.sent, 1)

    def _compute(self, compute: Compute) -> None:
        if not isinstance(compute.effect, Evaluate):
            for move in compute.effect:
                for tile, parcel in self._send(compute, move):
                    tile.write(*parcel)
        elif self.run.evaluate:
            self.run.evaluate(compute.effect, self.indices, self._tile)
