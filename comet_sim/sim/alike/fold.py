"""A program in which one cluster stands for its twins.

It waits for what any of them would wait for outside, and tells the outside what all of them would.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from comet_sim.program import instructions as ins
from comet_sim.program.program import Program
from comet_sim.sim import assembler as code
from comet_sim.sim.alike.clusters import Twins, given_by
from comet_sim.sim.simulation import Simulation

# For something of a cluster that is simulated: itself, and then its counterpart in each twin.
Copies = dict[int, tuple[int, ...]]


class Folded(NamedTuple):
    program: Program
    classes: list[Twins]
    # The number that each of its threads has in the whole program.
    threads: list[int]
    # The signals that come in from outside.
    inbound: Copies
    # The memories in which nothing outside takes or frees space.
    memories: Copies


def counterparts(lists: Iterable[Iterable[Any]]) -> Copies:
    """From the same list for each of some twins."""
    return {items[0]: items for items in zip(*lists, strict=True)}


def fold(simulation: Simulation, classes: list[Twins]) -> Folded:
    threads = dict(enumerate(simulation.program.threads))
    inside = {runner for twins in classes for cluster in twins for runner in cluster.runners}
    ops = [op for runner in simulation.threads if runner not in inside for op in runner.code]
    occupied = {memory for op, memory, _, _ in ops if op == code.OCCUPY}
    inbound: Copies = {}
    memories: Copies = {}
    for twins in classes:
        ops = [op for runner in twins[0].runners for op in runner.code]
        taken = {signal for op, signal, _, _ in ops if op == code.TAKE}
        given = {signal for op in ops for signal in given_by(op)}
        signals = counterparts(cluster.signals for cluster in twins)
        crossing = {signal: signals[signal] for signal in sorted(taken ^ given)}
        inbound |= {signal: copies for signal, copies in crossing.items() if signal in taken}
        held = counterparts(cluster.memories for cluster in twins)
        shared = {m: copies for m, copies in held.items() if not occupied.isdisjoint(copies)}
        memories |= {m: copies for m, copies in held.items() if m not in shared}
        for runner in twins[0].runners:
            thread = threads[runner.number]
            threads[runner.number] = thread._replace(body=_for_all(thread.body, crossing, shared))
        for runner in (runner for cluster in twins[1:] for runner in cluster.runners):
            del threads[runner.number]
    program = replace(simulation.program, threads=tuple(threads.values()))
    return Folded(program, classes, list(threads), inbound, memories)


def _for_all(body: ins.Body, signals: Copies, memories: Copies) -> ins.Body:
    def widened(own: Sequence[int]) -> tuple[int, ...]:
        return tuple(copy for signal in own for copy in signals.get(signal, (signal,)))

    found: list[ins.Instruction] = []
    for item in body:
        if isinstance(item, ins.Take | ins.Give):
            found.append(item._replace(signals=widened(item.signals)))
        elif isinstance(item, ins.Transfer):
            arrived = tuple(map(widened, item.arrived))
            found.append(item._replace(sent=widened(item.sent), arrived=arrived))
        elif isinstance(item, ins.Occupy):
            found += [ins.Occupy(m, item.bits) for m in memories.get(item.memory, (item.memory,))]
        elif isinstance(item, ins.Loop):
            found.append(item._replace(body=_for_all(item.body, signals, memories)))
        elif isinstance(item, ins.Branch):
            sides = (_for_all(side, signals, memories) for side in (item.then, item.otherwise))
            found.append(ins.Branch(item.test, *sides))
        else:
            found.append(item)
    return tuple(found)
