"""A scenario's items, each as threads of its own."""

from collections.abc import Mapping
from math import prod
from random import Random

from comet_sim.errors import InputError, Place
from comet_sim.lowering.collectives.lower import Request, lower_collective
from comet_sim.lowering.collectives.placement import along
from comet_sim.machine.model import Machine
from comet_sim.machine.routing import copied_on_the_way, route
from comet_sim.program.data import Piece, Region, Store
from comet_sim.program.instructions import (
    Body,
    Compute,
    Delay,
    Flush,
    Give,
    Instruction,
    Label,
    Loop,
    Take,
    Test,
    Transfer,
    Wait,
)
from comet_sim.program.program import Draft, Thread
from comet_sim.spec.scenario import (
    Computation,
    Exchange,
    Item,
    Message,
    Node,
    Pause,
    RandomTraffic,
    Scenario,
)

# The count of a loop that only the end of the run stops.
_ENDLESS = 2**40
# A random source draws this many transfers and then starts over, which keeps the program small.
_RANDOM_DRAWS = 128


def lower_scenario(
    draft: Draft, machine: Machine, scenario: Scenario, ended: Mapping[str, int] | None = None
) -> None:
    """Adds the threads of each item of a scenario.

    `ended` has a signal for each item or workload that another waits for, which becomes 1 when that
    has ended. If the draft already has work that the scenario does not list, every item is
    background traffic, and the run ends without waiting for it.
    """
    background = bool(draft.threads) and not scenario.lists_workloads
    if not draft.threads and all(item.repeat is None for item in scenario.items):
        place = scenario.items[0].place if scenario.items else Place()
        remedy = "Add transfers, collectives, compute or workloads, or run it beside a mapping."
        raise InputError("the scenario has nothing that ends", place, remedy)
    ended = ended or {}
    for item in scenario.items:
        try:
            _Item(draft, machine, item, background or item.repeat is None).lower(ended)
        except InputError as error:
            if error.place == item.place:
                raise
            raise InputError(f"{item.name}: {error.cause}", item.place, error.remedy) from None


def requests_of(draft: Draft, machine: Machine, item: Item, work: Exchange) -> list[Request]:
    """The requests of a scenario's collective: one for each group of participants."""
    label = Label(item.name, "collective", group=item.name)
    store = draft.store(Store(item.name))
    everyone = _memories(machine, work.nodes)
    groups = along(machine, everyone, work.axis) if work.axis else (everyone,)
    if each := work.group_size:
        groups = tuple(everyone[at : at + each] for at in range(0, len(everyone), each))
    # A size that is no whole number of elements still moves exactly its bytes.
    sizes = [work.size_bytes, *(size for row in work.pair_bytes for size in row)]
    bits = 8 if any(size * 8 % work.precision_bits for size in sizes) else work.precision_bits
    pairs = tuple(tuple(size * 8 // bits for size in row) for row in work.pair_bytes)
    total = work.size_bytes * 8 // bits
    requests = []
    for memories in groups:
        count = len(memories)
        if work.kind == "alltoall":
            held = [sum(row) for row in pairs] or [total] * count
            regions = [Region((rank, 0), (1, size)) for rank, size in enumerate(held)]
        elif work.kind in ("broadcast", "reduction", "allreduce"):
            regions = [Region((0,), (total,))] * count
        else:
            bounds = [total * rank // count for rank in range(count + 1)]
            regions = [Region((bounds[r],), (bounds[r + 1] - bounds[r],)) for r in range(count)]
        pieces = tuple(Piece(store, region) for region in regions)
        request = Request(label, work.kind, memories, pieces, bits, "add", work.algorithm)
        requests.append(request._replace(chunks=work.chunks, pair_elements=pairs, place=item.place))
    return requests


def _memories(machine: Machine, nodes: tuple[Node, ...]) -> tuple[int, ...]:
    return tuple(machine.first[node.level] + node.number for node in nodes)


def _units(machine: Machine, memory: int, level: str) -> range:
    """The units of `level` that share a memory's place in the hierarchy; -1 if there is none."""
    if not level:
        return range(-1, 0)
    position = machine.memories[memory].position
    first = machine.at(level, position)
    return range(first, first + prod(machine.hardware.fanouts[level][len(position) :]))


class _Item:
    def __init__(self, draft: Draft, machine: Machine, item: Item, background: bool) -> None:
        self.draft = draft
        self.machine = machine
        self.item = item
        self.background = background

    def lower(self, ended: Mapping[str, int]) -> None:
        item, work = self.item, self.item.work
        opening: list[Instruction] = []
        if item.after:
            test = Test(tuple(ended[name] for name in item.after), "ge", 1)
            opening.append(Wait(test, "data", ", ".join(item.after)))
        if item.start:
            opening.append(Delay(item.start, absolute=True))
        if isinstance(work, RandomTraffic):
            self._random(work, tuple(opening))
            return
        parts = self._parts(work)
        if item.repeat != 1:
            parts = self._repeated(parts, tuple(opening))
        closing: list[Instruction] = []
        if item.name in ended:
            self.draft.signals[ended[item.name]] = 1 - len(parts)
            closing += [Flush()] if isinstance(work, Message) else []
            closing.append(Give((ended[item.name],)))
        for memory, body in parts:
            self._thread(memory, (*opening, *body, *closing))

    def _thread(self, memory: int, body: Body) -> None:
        name = f"{self.item.name} at {self.machine.memories[memory].name}"
        self.draft.threads.append(Thread(name, body, self.background))

    def _pacer(self, body: Body) -> None:
        """Adds a background thread that signals when each repetition is due."""
        self.draft.threads.append(Thread(f"{self.item.name} pace", body, background=True))

    def _parts(self, work: Message | Exchange | Computation | Pause) -> list[tuple[int, Body]]:
        """What each memory does in one repetition."""
        machine = self.machine
        if isinstance(work, Message):
            (source,) = _memories(machine, (work.source,))
            targets = _memories(machine, work.targets)
            once = len(targets) == 1 or copied_on_the_way(machine, source, targets)
            copies = [targets] if once else [(target,) for target in targets]
            return [(source, (self._transfer(source, to, work.size_bytes),)) for to in copies]
        if isinstance(work, Pause):
            pause = Delay(work.cycles, Label(self.item.name, "overhead", group=self.item.name))
            return [(memory, (pause,)) for memory in _memories(machine, (work.node,))]
        if isinstance(work, Computation):
            label = Label(self.item.name, "compute", group=self.item.name)
            return [
                (memory, (Compute(label, unit, work.cycles, work.cycles),))
                for memory in _memories(machine, work.nodes)
                for unit in _units(machine, memory, work.unit)
            ]
        parts: list[tuple[int, Body]] = []
        for request in requests_of(self.draft, machine, self.item, work):
            bodies = lower_collective(self.draft, machine, request)
            for transfer in (i for body in bodies for i in body if isinstance(i, Transfer)):
                route(machine, transfer.sources, transfer.targets, transfer.via)
            parts += zip(request.memories, bodies, strict=True)
        return parts

    def _transfer(self, source: int, targets: tuple[int, ...], size_bytes: int) -> Transfer:
        # Refuses an unreachable target now, while the item's name is known.
        route(self.machine, (source,), targets)
        label = Label(self.item.name, "traffic", group=self.item.name)
        return Transfer(label, (source,), targets, size_bytes * 8)

    def _repeated(self, parts: list[tuple[int, Body]], opening: Body) -> list[tuple[int, Body]]:
        item, draft = self.item, self.draft
        loop, count = draft.loop(item.name), item.repeat or _ENDLESS
        if item.period:
            due, done = (tuple(draft.signal() for _ in parts) for _ in range(2))
            self._pacer((*opening, Loop(loop, count, (Give(due), Delay(item.period), Take(done)))))
            parts = [
                (memory, (Take((begin,), what="its period"), *body, Give((end,))))
                for (memory, body), begin, end in zip(parts, due, done, strict=True)
            ]
        return [(memory, (Loop(loop, count, body),)) for memory, body in parts]

    def _random(self, work: RandomTraffic, opening: Body) -> None:
        """Adds random traffic: transfers fall due as a Poisson process, and queue at the source."""
        item, draft = self.item, self.draft
        targets = _memories(self.machine, work.targets)
        for source in _memories(self.machine, work.sources):
            others = [target for target in targets if target != source]
            if not others:
                continue
            # Only `random()` gives the same sequence in every version of Python.
            draw = Random(f"{work.seed} {self.machine.memories[source].name}").random
            # Given their number in a span, Poisson arrivals fall uniformly within it.
            span = _RANDOM_DRAWS * item.period
            times = sorted(draw() * span for _ in range(_RANDOM_DRAWS))
            due = draft.signal()
            pace: list[Instruction] = []
            sends: list[Instruction] = []
            for before, time in zip([0.0, *times], times, strict=False):
                target = others[int(draw() * len(others))]
                pace += Delay(time - before), Give((due,))
                sends += Take((due,)), self._transfer(source, (target,), work.size_bytes)
            loop = draft.loop(item.name)
            self._pacer((*opening, Loop(loop, _ENDLESS, (*pace, Delay(span - times[-1])))))
            self._thread(source, (Loop(loop, _ENDLESS, tuple(sends)),))
