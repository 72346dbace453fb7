"""Finds the clusters whose insides run the same code on ports, links and units of their own."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from comet_sim.sim import assembler as code
from comet_sim.sim.simulation import Simulation
from comet_sim.sim.state import Op, Station, TaskState, ThreadState

Place = tuple[int, ...]


class Numbering(dict[Hashable, int]):
    """Numbers things in the order in which they are first looked up."""

    def __missing__(self, key: Hashable) -> int:
        self[key] = number = len(self)
        return number


@dataclass(eq=False)
class Cluster:
    """The threads that stay inside one cluster. Twins list all that they use in the same order."""

    place: Place
    runners: list[ThreadState] = field(default_factory=list)
    signals: Numbering = field(default_factory=Numbering)
    memories: Numbering = field(default_factory=Numbering)
    stations: Numbering = field(default_factory=Numbering)


# Clusters that are alike. The first is the one that is simulated.
Twins = list[Cluster]


def given_by(op: Op) -> tuple[int, ...]:
    if op[0] == code.RUN:
        return sum((signals for _, signals in op[1].arrivals), tuple(op[1].sent))
    return tuple(op[1]) if op[0] == code.GIVE else ()


def find_twins(simulation: Simulation) -> list[Twins]:
    clusters: dict[Place, Cluster] = {}
    users: dict[Station, set[Place]] = {}
    for runner in simulation.threads:
        places = {place for step in runner.tasks for place in places_of(simulation, step)}
        place = places.pop() if len(places) == 1 else ()
        if len(place) == 2:
            if place not in clusters:
                clusters[place] = Cluster(place)
            clusters[place].runners.append(runner)
        for station in (station for step in runner.tasks for station in step.stations):
            users.setdefault(station, set()).add(place)
    shared = {place for places in users.values() if len(places) > 1 for place in places}
    alike: dict[Hashable, Twins] = {}
    # The last cluster lies farthest from the first port, so it is the one that the run waits for.
    for place in sorted(clusters.keys() - shared, reverse=True):
        alike.setdefault(_shape(simulation, clusters[place]), []).append(clusters[place])
    return [twins for twins in alike.values() if len(twins) > 1]


def places_of(simulation: Simulation, step: TaskState) -> set[Place]:
    """The (chip, cluster) of all that a step touches; a chip's own memory has no cluster."""
    machine, task = simulation.machine, simulation.tasks[step.number]
    if task.unit >= 0:
        return {machine.units[task.unit].position[:2]}
    return {machine.memories[memory].position[:2] for memory in (*task.sources, *task.targets)}


def _shape(simulation: Simulation, cluster: Cluster) -> Hashable:
    """Its code, with everything that it names numbered afresh."""
    signal, station = cluster.signals.__getitem__, cluster.stations.__getitem__
    initial = simulation.program.signals

    def numbered(signals: Iterable[int]) -> tuple[int, ...]:
        return tuple(map(signal, signals))

    shape: list[Hashable] = []
    for runner in cluster.runners:
        shape.append(runner.background)
        for op, a, b, _ in runner.code:
            if op == code.TAKE:
                shape.append((op, signal(a), initial[a], b))
            elif op == code.GIVE:
                shape.append((op, numbered(a)))
            elif op == code.OCCUPY:
                shape.append((op, cluster.memories[a], b))
            elif op == code.RUN:
                label = simulation.tasks[a.number].label
                shape += (
                    (op, label, a.ticks, a.size, a.delay, a.latency, a.blocking, numbered(a.sent)),
                    tuple([(latency, numbered(signals)) for latency, signals in a.arrivals]),
                    a.flows and (a.flows.kind, station(a.flows.domain)),
                    station(a.unit) if a.unit >= 0 else None,
                )
            else:
                shape.append((op, a, b))
    return tuple(shape)
