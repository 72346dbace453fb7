"""Turns what a task moves into hops, and starts a process for each port and link on the way."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable
from itertools import chain, pairwise
from math import inf
from typing import NamedTuple

from simpy import Environment

from comet_sim.machine.model import Machine
from comet_sim.machine.routing import choice_of, route
from comet_sim.machine.scaling import plain_via
from comet_sim.machine.strands import Step, Strand, Tree, strands
from comet_sim.program.instructions import Transfer
from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.sim.packets.queues import Channel, Hop
from comet_sim.sim.packets.sizes import DEFAULT_BUFFER_BYTES
from comet_sim.sim.processes.link import LinkProcess
from comet_sim.sim.processes.port import PortProcess


class Start(NamedTuple):
    """Where the packets of one strand leave one source."""

    share: float
    hops: tuple[Hop, ...]


class Itinerary(NamedTuple):
    """The way of a task's packets."""

    # Those that leave by the same port are together, and take turns.
    starts: list[list[Start]]
    # By target: how many packets it receives when each start sends one.
    deliveries: list[int]


class Fabric:
    """The ports and links that packets have used so far."""

    def __init__(self, env: Environment, machine: Machine) -> None:
        self.env, self.machine = env, machine
        self.servers: dict[int, LinkProcess] = {}
        self._channels: dict[Hashable, Channel] = {}
        self._itineraries: dict[Hashable, Itinerary] = {}
        self._rates: dict[tuple[int, int], dict[int, float]] = {}
        self._ticks_per_byte = [TICKS_PER_CYCLE / r.bytes_per_cycle for r in machine.resources]
        self._all_hops: list[Hop] = []
        # The ports are the resources before this one.
        self._first_link = (
            machine.networks[0].first_link if machine.networks else len(machine.resources)
        )
        self._first_ports = [memory.first_port for memory in machine.memories]

    def for_transfer(self, move: Transfer) -> Itinerary:
        key = move.sources, move.targets, move.via
        if key not in self._itineraries:
            tree, found = strands(self.machine, move.sources, move.targets, plain_via(move.via))
            starts: dict[object, list[Start]] = {}
            deliveries = [0] * len(move.targets)
            for strand in found:
                for hops in self._first_hops(move, tree, strand, deliveries):
                    start = Start(strand.share, hops)
                    starts.setdefault(hops[0].channel.server, []).append(start)
            self._itineraries[key] = Itinerary(list(starts.values()), deliveries)
        return self._itineraries[key]

    def for_streams(self, loads: tuple[tuple[int, float], ...]) -> Itinerary:
        """For a computation, whose operands cross each of their ports and nothing else."""
        if loads not in self._itineraries:
            starts = []
            for port, share in loads:
                channel = self._channel(port, None, -1)
                hop = Hop(channel, self._ticks_per_byte[port], 0, 0, target=0)
                starts.append([Start(share, (hop,))])
            self._itineraries[loads] = Itinerary(starts, [len(loads)])
        return self._itineraries[loads]

    def _first_hops(
        self, move: Transfer, tree: Tree, strand: Strand, deliveries: list[int]
    ) -> list[tuple[Hop, ...]]:
        """Links the hops of a strand, and returns the first for each copy that leaves a source.

        The paths of a multicast share hops until they part, and those of a reduction once they
        have met. Adds to `deliveries`.
        """
        paths, targets = strand.paths, len(move.targets)
        ordered = all(step.channel >= 0 for path in paths for step in path)
        firsts: dict[int, list[Hop]] = {}
        # By the hop on the side of the tree's root, and the resource.
        shared: dict[tuple[object, int], Hop] = {}
        for pair, path in enumerate(paths):
            source, target = divmod(pair, targets)
            ends = move.sources[source], move.targets[target]
            hops = self._hops(move, ends, path, ordered, tree == "reduction")
            self._all_hops += hops
            hops[-1].target = target
            if tree == "multicast":
                self._branch(hops, shared, source, firsts.setdefault(source, []))
                deliveries[target] += 1
                continue
            met = self._meet(hops, shared) if tree else len(hops)
            for hop, following in pairwise(hops[: met + 1]):
                hop.onward = (following,)
            firsts[pair] = [hops[0]]
            deliveries[target] += met == len(hops)
        return [tuple(hops) for hops in firsts.values()]

    @staticmethod
    def _branch(
        hops: list[Hop], shared: dict[tuple[object, int], Hop], source: int, firsts: list[Hop]
    ) -> None:
        """Adds a path to a multicast's tree."""
        before = None
        for hop in hops:
            # A target's port is its own, even where other paths pass through it.
            key = (before or source, id(hop.channel.server) if hop.target < 0 else id(hop))
            if key not in shared:
                shared[key] = hop
                if before:
                    before.onward += (hop,)
                else:
                    firsts.append(hop)
            before = shared[key]

    @staticmethod
    def _meet(hops: list[Hop], shared: dict[tuple[object, int], Hop]) -> int:
        """Adds a path to a reduction's tree, and returns how many of its hops are its own."""
        met, after = len(hops), None
        for at in range(len(hops) - 1, 0, -1):
            known = shared.setdefault((after, id(hops[at].channel.server)), hops[at])
            if known is not hops[at]:
                met, hops[at] = at, known
            after = known
        if met < len(hops):
            hops[met].inputs += 1
        return met

    def _hops(
        self, move: Transfer, ends: tuple[int, int], path: list[Step], ordered: bool, reduces: bool
    ) -> list[Hop]:
        """A hop for each step of a path, not yet linked."""
        machine, last, paces = self.machine, len(path) - 1, self._ticks_per_byte
        networks = [machine.networks[number].connection for number in {s.network for s in path}]
        endpoints = sum({n.child: n.endpoint_latency for n in networks}.values())
        entering = machine.networks[path[0].network].connection.endpoint_latency / 2
        adding = max(network.reduction_latency for network in networks) if reduces else 0
        reading, writing = (
            machine.hardware.memory(machine.memories[end].level).access_latency for end in ends
        )
        # Answers to reads have channels of their own, so that writes cannot hold them up.
        answer = choice_of(move.via).purpose == "read"
        on_links = [step.resource >= self._first_link for step in path]
        factors, hops = _load_factors(machine, move), []
        for at, (resource, network, cycles, channel) in enumerate(path):
            if at == last:
                found, access = self._channel(resource, None, -1), writing
                cycles = endpoints - entering
            else:
                # What can fill the next link twice over has a queue for that link alone.
                following = path[at + 1].resource
                quicker = paces[resource] * 2 <= paces[following]
                name = answer, channel if ordered else ~at, following if quicker else -1
                found, access = self._channel(resource, name, network), 0 if at else reading
                cycles += (0 if at else entering) + (adding if on_links[at] else 0)
            pace = paces[resource] * factors.get(resource, 1)
            wire_bytes = (cycles + access) * TICKS_PER_CYCLE / pace if pace else inf
            if not on_links[at] and self._outruns_links(path, at):
                pace = 0
            hops.append(Hop(found, pace, int(cycles * TICKS_PER_CYCLE), wire_bytes, access > 0))
        return hops

    def mark_lone_feeders(self) -> None:
        """Sets `Hop.leads_alone`. Every itinerary of the run must have been made."""
        feeders: dict[object, set[object]] = defaultdict(set)
        for itinerary in self._itineraries.values():
            for start in chain.from_iterable(itinerary.starts):
                for hop in start.hops:
                    # Packets that begin here are rivals to those that pass.
                    feeders[hop.channel.server].add(None)
        for hop in self._all_hops:
            for following in hop.onward:
                feeders[following.channel.server].add(hop.channel.server)
        for hop in self._all_hops:
            hop.leads_alone = len(hop.onward) == 1 == len(feeders[hop.onward[0].channel.server])

    def _outruns_links(self, path: list[Step], at: int) -> bool:
        """Whether a port at one end of a leg is as quick as all the links of its router together.

        Such a port holds nothing up, so packets pass it without taking turns.
        """
        port = path[at]
        leaving = at + 1 < len(path) and path[at + 1].resource >= self._first_link
        link = path[at + 1] if leaving else path[max(at - 1, 0)]
        if link.resource < self._first_link or link.network != port.network:
            return False
        if self._ticks_per_byte[port.resource] >= self._ticks_per_byte[link.resource]:
            return False
        network, end = self.machine.networks[link.network], 0 if leaving else 1
        router = network.graph.links[link.resource - network.first_link][:2][end]
        total = self._link_rates(link.network, end)[router]
        return self.machine.resources[port.resource].bytes_per_cycle >= total

    def _link_rates(self, network: int, end: int) -> dict[int, float]:
        """By router, the bytes a cycle of the links that leave it (`end` 0) or enter it (1)."""
        if (network, end) not in self._rates:
            rates = self._rates[network, end] = defaultdict(float)
            for link in self.machine.networks[network].graph.links:
                rates[link.target if end else link.source] += link.bytes_per_cycle
        return self._rates[network, end]

    def _channel(self, resource: int, name: Hashable, network: int) -> Channel:
        """A port's channel into its memory has no name and no network, and never fills."""
        found = self._channels.get((resource, name))
        if found is None:
            server = self.servers.get(resource) or self._start(resource)
            pace, buffer_bytes = self._ticks_per_byte[resource], inf
            if network >= 0:
                stated = self.machine.networks[network].connection.buffer_bytes
                buffer_bytes = stated or DEFAULT_BUFFER_BYTES
            found = self._channels[resource, name] = Channel(server, pace, buffer_bytes)
            server.channels.append(found)
        return found

    def _start(self, resource: int) -> LinkProcess:
        machine = self.machine
        if machine.resources[resource].kind == "link":
            server = LinkProcess(self.env, resource)
        else:
            memory = machine.memories[bisect_right(self._first_ports, resource) - 1]
            access = machine.hardware.memory(memory.level).access_latency
            server = PortProcess(self.env, resource, int(access * TICKS_PER_CYCLE))
        self.servers[resource] = server
        self.env.process(server.run())
        return server


def _load_factors(machine: Machine, move: Transfer) -> dict[int, float]:
    """By resource: how a cache or a protocol scales the bytes that cross it. Usually empty."""
    if plain_via(move.via) == move.via:
        return {}
    scaled = dict(route(machine, move.sources, move.targets, move.via).loads)
    plain = route(machine, move.sources, move.targets, plain_via(move.via)).loads
    return {resource: scaled.get(resource, 0) / load for resource, load in plain}
