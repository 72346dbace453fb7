"""How long a schedule should take alone on the machine, worked out without simulating it."""

from collections import defaultdict
from itertools import chain, groupby
from math import inf

import numpy as np

from comet_sim.lowering.collectives.arithmetic import Arithmetic
from comet_sim.lowering.collectives.schedule import Send
from comet_sim.machine.model import Machine, per_machine
from comet_sim.machine.routing import route


def expected_cycles(
    sends: list[Send], chunks: int, arithmetic: Arithmetic, limit: float = inf
) -> float:
    """The estimated cycles of a collective, given the sends of one of its `chunks`.

    It follows every participant through the steps. `auto` ranks algorithms by it. Once a step ends
    after `limit`, the later ones are left out.
    """
    count = len(arithmetic.request.memories)
    # When each participant has each chunk as the steps so far left it, and when it is free to
    # start a send or a reduction.
    ready = np.zeros((count, chunks))
    free_to_send, free_to_reduce = np.zeros(count), np.zeros(count)
    # The ports and links of each step, and the cycles for which it keeps them.
    used, busy = [np.zeros(0, int)], [np.zeros(0)]
    met: set[tuple[int, int, tuple[int, ...]]] = set()
    ordered = sorted(sends, key=lambda send: (send.step, send.repeats))
    for (_, repeats), group in groupby(ordered, lambda send: (send.step, send.repeats)):
        together = list(group)
        step = _Step(together, arithmetic)
        # (sender, one whom it waits for): the other sources of a reduction in the network and, as
        # in `bodies`, a target that it has not yet sent to in this phase.
        waits = [(send.sources[0], rank) for send in together for rank in send.sources[1:]]
        if chunks == 1:
            meetings = {(s.sources[0], rank, s.step[:-1]) for s in together for rank in s.targets}
            waits += [(sender, rank) for sender, rank, _ in meetings - met]
            met |= meetings
        waiting, awaited = np.array(waits, int).reshape(-1, 2).T
        used.append(step.resources)
        busy.append(step.busy * repeats * chunks)
        for _ in range(repeats):
            has_data = ready.copy()
            np.maximum.at(has_data, waiting, ready[awaited])
            start = _in_turn(has_data, free_to_send, step.sending)
            np.maximum(ready, start + step.sending[:, None], out=ready)
            np.maximum.at(ready, step.targets, start[step.senders] + step.arriving[:, None])
            if step.reducing.any():
                ready = _in_turn(ready, free_to_reduce, step.reducing) + step.reducing[:, None]
        if ready.max() > limit:
            break
    # Steps that overlap in time share the ports and links too.
    in_all = np.bincount(np.concatenate(used), np.concatenate(busy))
    return float(in_all.max(initial=ready.max()))


def chip_link_cycles(sends: list[Send], chunks: int, arithmetic: Arithmetic) -> float:
    """A bound under `expected_cycles`: the work of the busiest link between chips.

    It needs no route across any chip, and finding those takes most of the time of an estimate.
    """
    machine, request = arithmetic.machine, arithmetic.request
    chips = [machine.memories[memory].position[0] for memory in request.memories]
    graph = machine.networks[-1].graph
    sent_bytes: dict[tuple[tuple[int, int], ...], float] = defaultdict(float)
    for send in sends:
        ends = ((chips[a], chips[b]) for a in send.sources for b in send.targets)
        pairs = tuple(dict.fromkeys((a, b) for a, b in ends if a != b))
        elements = send.weight * send.repeats * chunks * send.block.size
        sent_bytes[pairs] += elements * request.element_bits / 8
    busy: dict[int, float] = defaultdict(float)
    for pairs, size in sent_bytes.items():
        # A multicast or a reduction takes one path for each pair, and crosses each link once.
        shares = {link: 1.0 for pair in pairs for link in graph.path(*pair) or ()}
        if shares and len(pairs) == 1:
            shares = graph.shares(*pairs[0])
        for link, share in shares.items():
            busy[link] += size * share / graph.links[link].bytes_per_cycle
    return max(busy.values(), default=0.0)


def _in_turn(ready: np.ndarray, free: np.ndarray, cycles: np.ndarray) -> np.ndarray:
    """When each participant starts on each chunk, if it works on one at a time. Updates `free`."""
    queued = cycles[:, None] * np.arange(ready.shape[1])
    earliest = np.maximum(ready, np.where(cycles > 0, free, 0)[:, None])
    start: np.ndarray = np.maximum.accumulate(earliest - queued, axis=1) + queued
    np.copyto(free, start[:, -1] + cycles, where=cycles > 0)
    return start


@per_machine
def _bytes_per_cycle(machine: Machine) -> np.ndarray:
    return np.array([resource.bytes_per_cycle for resource in machine.resources], float)


class _Step:
    """The timing of one step. A send lasts as long as the busiest port or link on its route."""

    def __init__(self, sends: list[Send], arithmetic: Arithmetic) -> None:
        machine, request = arithmetic.machine, arithmetic.request
        memories = request.memories
        sizes = [send.block.size * request.element_bits / 8 for send in sends]
        ways = [
            route(machine, *send.ends_in(memories), send.via, size)
            for send, size in zip(sends, sizes, strict=True)
        ]
        lengths = np.array([len(way.loads) for way in ways])
        loads = chain.from_iterable(chain.from_iterable([way.loads for way in ways]))
        numbers, shares = np.fromiter(loads, float, 2 * lengths.sum()).reshape(-1, 2).T
        crossed = numbers.astype(int)
        moved = np.multiply([send.weight for send in sends], sizes).repeat(lengths) * shares
        # The ports and links that the step uses, and the cycles for which it keeps each.
        self.resources, which = np.unique(crossed, return_inverse=True)
        self.busy = np.bincount(which, moved / _bytes_per_cycle(machine)[crossed])
        busiest = np.zeros(len(sends))
        np.maximum.at(busiest, np.arange(len(sends)).repeat(lengths), self.busy[which])
        # For each target of each send: who starts it, and the cycles until it has arrived.
        self.senders = np.array([send.sources[0] for send in sends for _ in send.targets])
        self.targets = np.array([rank for send in sends for rank in send.targets])
        arriving = []
        sending = [0.0] * len(memories)
        reduced: dict[int, float] = defaultdict(float)
        for send, way, size, least in zip(sends, ways, sizes, busiest.tolist(), strict=True):
            cycles = max(size / way.max_bytes_per_cycle, least)
            sending[send.sources[0]] = max(sending[send.sources[0]], cycles)
            arriving += [cycles + latency for latency in way.latency_cycles]
            if send.lands_to_reduce:
                reduced[send.targets[0]] += send.weight * send.block.size
        self.arriving = np.array(arriving)
        # The cycles that each participant spends.
        self.sending, self.reducing = np.array(sending), np.zeros(len(memories))
        for rank, elements in reduced.items():
            self.reducing[rank] = arithmetic.combining(memories[rank], int(elements)).cycles
