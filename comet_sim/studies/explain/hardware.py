"""The changes to the hardware that a run suggests: bandwidths, units, buffers and latencies."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from comet_sim.formats.components import BANDWIDTHS
from comet_sim.formats.network import MEMORY
from comet_sim.machine.ports import PortLimit, port_limits
from comet_sim.machine.topologies import joint, networks_below, planes
from comet_sim.report.bottleneck import holding_ticks
from comet_sim.report.path import LATENCY
from comet_sim.report.report import Report
from comet_sim.report.usage import members, peak_buffers
from comet_sim.spec.hardware import Connection, Hardware
from comet_sim.spec.network import Link
from comet_sim.studies.explain.change import Candidate, number

Settings = dict[str, str]

# Of these keys, the first that a kind of unit declares doubles its rate, by this factor.
_UNIT_SIZES = (("macs_per_cycle", 2), ("num_sa_cols", 2), ("computeLatency", 0.5))
# Figures within this factor of a limit are relaxed with it, since they would take its place.
_TIE = 1.25
# Something busy that is off the critical path may still be in its way. It promises this share of
# its utilization, and so is tried if runs are left.
_OFF_PATH = 0.05


class _Network(NamedTuple):
    figures: Connection
    # What the names of its settings begin with. Levels that share a network each state its figures.
    prefixes: tuple[str, ...]

    def set(self, key: str, value: str) -> Settings:
        return {f"{prefix}.{key}": value for prefix in self.prefixes}


class HardwareChanges:
    """`own_network` tells that the hardware is a scenario's `network`, which has other settings."""

    def __init__(self, hardware: Hardware, report: Report, *, own_network: bool) -> None:
        self.hardware, self.report, self.own_network = hardware, report, own_network
        setting, self.ticks = report.setting, max(report.trace.end_ticks, 1)
        held = holding_ticks(setting, report.tasks, report.path) / self.ticks
        # The share of the critical path that each unit, and each port and link, holds.
        self.unit_held, self.held = held[: len(setting.units)], held[len(setting.units) : -2]
        self.networks: dict[str, _Network] = {}
        for level in hardware.levels:
            for group, joined in networks_below(hardware, level).items():
                whole, names = joint(joined), tuple(map(self._prefix, joined))
                for plane in planes(group, whole.topology):
                    self.networks[plane.name] = _Network(whole, names)
        for drawing in setting.drawings:
            if drawing.parent < 0 and hardware.chip_network:
                self.networks[drawing.family] = _Network(hardware.chip_network, ("chips",))

    def candidates(self) -> Iterator[Candidate]:
        """Candidates with the same settings are one change, whose promise is their sum."""
        yield from self._ports()
        yield from self._links()
        yield from self._latencies()
        if not self.own_network:
            yield from self._units()
            yield from self._buffers()

    def _prefix(self, connection: Connection) -> str:
        if self.own_network:
            return "network"
        if self.hardware.levels[connection.child].is_compute:
            return f"Hierarchy.{connection.parent}.{connection.child}"
        return f"Hierarchy.{connection.child}"

    def _promise(self, resources: list[int]) -> float:
        busiest = self.report.usage.resource_share[resources].max(initial=0)
        return float(self.held[resources].sum() / 2 + _OFF_PATH * busiest)

    def _ports(self) -> Iterator[Candidate]:
        resources = self.report.setting.resources
        by_level = members(each.group if each.kind == "port" else "" for each in resources)
        for level, indices in by_level.items():
            limits = port_limits(self.hardware, level) if level else []
            # Each memory of a level has these limits as its resources, in this order.
            for offset, limit in enumerate(limits):
                if promise := self._promise(indices[offset :: len(limits)]):
                    own, joined = self._of_memory(level, limit), self._of_wires(level, limit)
                    peers = ", ".join(sorted({access.peer for access in limit.accesses}))
                    what = f"{level} bandwidth" if own else f"ports of {level} to {peers}"
                    yield Candidate(f"{what} doubled", own | joined, promise)

    def _of_memory(self, level: str, limit: PortLimit) -> Settings:
        """Doubles those of the memory's own bandwidths that set a limit."""
        memory = self.hardware.memory(level)
        rates: dict[str, float] = {key: getattr(memory, key) for key in BANDWIDTHS}
        sides = {access.side for access in limit.accesses}
        # Responses use the parent's side, and so do links that have no bandwidth of their own.
        if sides & {"link", "response"}:
            sides.add("parent")
        keys = [
            key
            for key, rate in rates.items()
            if key.partition("_")[0] in sides
            and (_ties(rate, limit) or _ties(rate / memory.ports, limit))
        ]
        doubled = {key: number(2 * rates[key] / memory.efficiency) for key in keys}
        if not keys or len(set(rates.values())) > 1:
            return {f"{level}.{key}": value for key, value in doubled.items()}
        if self.own_network:
            return {"network.memory_bw": doubled[keys[0]]} if level == MEMORY else {}
        name = level if level == self.hardware.root else f"MemoryTypes.{memory.name}"
        return {f"{name}.bw": doubled[keys[0]]}

    def _of_wires(self, level: str, limit: PortLimit) -> Settings:
        """Doubles the figures of the level's connections that set a limit."""
        found: Settings = {}
        for peer in sorted({access.peer for access in limit.accesses}):
            if wire := self.hardware.connections.get((level, peer)):
                lanes = min(self.hardware.memory(level).ports, wire.fanout)
                if _ties(lanes * wire.bw, limit):
                    found[f"{self._prefix(wire)}.bw"] = number(2 * wire.bw)
            elif network := self.networks.get(peer):
                figures = network.figures
                if any(access.side == "issue" for access in limit.accesses):
                    return network.set("issue_cycles", number(figures.issue_cycles / 2))
                if _ties(figures.response_bw, limit):
                    found |= network.set("response_bw", number(2 * figures.response_bw))
                found |= self._of_ports(network, limit.bytes_per_cycle)
        return found

    def _of_ports(self, network: _Network, rate: float) -> Settings:
        """Doubles the ports on a network that are about as quick as `rate`."""
        key = "port_bw" if self.own_network else "bw"
        return {
            f"{self._prefix(wire)}.{key}": number(2 * wire.bw)
            for wire in self.hardware.connections.values()
            if self._prefix(wire) in network.prefixes
            and not self.hardware.levels[wire.child].is_compute
            and rate / _TIE <= wire.bw <= rate * _TIE
        }

    def _links(self) -> Iterator[Candidate]:
        resources, share = self.report.setting.resources, self.report.usage.resource_share
        by_group = members(each.group if each.kind == "link" else "" for each in resources)
        for group, links in by_group.items():
            if group not in self.networks or not (promise := self._promise(links)):
                continue
            network = self.networks[group]
            topology, name = network.figures.topology, self._name(network)
            worst = max(links, key=lambda link: (self.held[link], share[link]))
            rate, usual = resources[worst].bytes_per_cycle, network.figures.link_bytes_per_cycle
            if topology.degraded:
                repaired = network.set("degraded", "[]")
                yield Candidate(f"degraded links of {name} repaired", repaired, 1.5 * promise)
            if topology.nodes and rate == topology.nodes.bytes_per_cycle:
                faster = network.set("node_link_bw", number(2 * rate))
                yield Candidate("links between nodes doubled", faster, promise)
            elif any(link.bytes_per_cycle for link in topology.links):
                busy = [link for link in links if share[link] >= share[worst] / 2]
                faster = network.set("degraded", self._doubled_one_by_one(network, busy))
                faster |= self._of_ports(network, rate)
                yield Candidate(f"busiest links of {name} doubled", faster, promise)
            else:
                faster = network.set("link_bw", number(2 * usual)) | self._of_ports(network, usual)
                yield Candidate(f"links of {name} doubled", faster, promise)
            if copying := network.figures.collective_copy_bw:
                faster = network.set("collective_copy_bw", number(2 * copying))
                yield Candidate("collectives' copying doubled", faster, promise)

    def _name(self, network: _Network) -> str:
        if self.own_network:
            return "the network"
        return f"the {network.figures.network or network.figures.child} network"

    def _doubled_one_by_one(self, network: _Network, links: list[int]) -> str:
        """The `degraded` list that doubles these links, which have rates of their own."""
        setting = self.report.setting
        changed = list(network.figures.topology.degraded)
        routers: tuple[str, ...] = ()
        for drawing in setting.drawings:
            for link, ends in enumerate(drawing.links, drawing.first_link):
                if link in links:
                    routers = drawing.routers
                    changed.append(Link(*ends, 2 * setting.resources[link].bytes_per_cycle))
        items = []
        for each in dict.fromkeys(changed):
            rate = {"dead": True} if each.bytes_per_cycle == 0 else {"bw": each.bytes_per_cycle}
            named = {"src": routers[each.source], "dst": routers[each.target]}
            item = {**named, **rate, "latency": each.latency_cycles, "one_way": True}
            items.append({key: value for key, value in item.items() if value is not None})
        return json.dumps(items, ensure_ascii=False)

    def _latencies(self) -> Iterator[Candidate]:
        hardware, setting, shares = self.hardware, self.report.setting, self.report.path.shares
        # The share of the run that is spent in flight or starting, by what it is spent on.
        flights: dict[str, float] = defaultdict(float)
        accesses: dict[str, float] = defaultdict(float)
        delays: dict[str, float] = defaultdict(float)
        waits = np.bincount(shares.task, shares.ticks[:, LATENCY]) / self.ticks
        for index in np.flatnonzero(waits).tolist():
            task = self.report.trace.tasks[index]
            crossed = (setting.resources[resource] for resource, _ in task.loads)
            for group in dict.fromkeys(each.group for each in crossed if each.kind == "link"):
                flights[group] += waits[index]
            for memory in (*task.sources[:1], *task.targets[:1]):
                accesses[setting.memories[memory].level] += waits[index]
            if task.kind == "delay":
                delays[task.label.role] += waits[index]
        for group, share in flights.items():
            if network := self.networks.get(group):
                halved: Settings = {}
                for key in ("hop_latency", "endpoint_latency", "issue_cycles"):
                    if cycles := getattr(network.figures, key):
                        halved |= network.set(key, number(cycles / 2))
                yield Candidate(f"latency of {self._name(network)} halved", halved, share / 2)
        for level, share in accesses.items():
            if cycles := hardware.memory(level).access_latency:
                halved = {f"{level}.access_latency": number(cycles / 2)}
                yield Candidate(f"latency of {level} halved", halved, share / 2)
        protocols = hardware.chip_network.protocols if hardware.chip_network else ()
        if hardware.launch_cycles:
            share = delays["overhead"] + (0 if protocols else delays["collective"])
            halved = {"launch_cycles": number(hardware.launch_cycles / 2)}
            yield Candidate("launch time halved", halved, share / 2)
        halved = {
            f"chips.protocols.{position}.setup_cycles": number(protocol.setup_cycles / 2)
            for position, protocol in enumerate(protocols)
            if protocol.setup_cycles
        }
        yield Candidate("start of collectives halved", halved, delays["collective"] / 2)

    def _units(self) -> Iterator[Candidate]:
        report = self.report
        for level, indices in members(unit.level for unit in report.setting.units).items():
            unit = self.hardware.unit(level)
            busiest = report.usage.unit_share[indices].max()
            promise = float(self.unit_held[indices].sum() / 2 + _OFF_PATH * busiest)
            values = {each.key: getattr(unit, name) for name, each in unit.attributes().items()}
            sizes = [("computeWidth", 2)] if unit.is_vector else _UNIT_SIZES
            key, factor = next(pair for pair in sizes if pair[0] in values)
            doubled = {f"{level}.{key}": number(values[key] * factor)}
            yield Candidate(f"{level} rate doubled", doubled, promise)
            if values.get("overlap_loads") is False:
                overlapped = {f"{level}.overlap_loads": "true"}
                yield Candidate(f"{level} loads while it computes", overlapped, promise / 2)
            fixed = ("tile_cycles", "output_tile_cycles", "startupLatency")
            halved = {f"{level}.{k}": number(values[k] / 2) for k in fixed if values.get(k)}
            yield Candidate(f"fixed cost of {level}'s tiles halved", halved, promise / 4)

    def _buffers(self) -> Iterator[Candidate]:
        report, root = self.report, self.hardware.root
        single: dict[str, float] = defaultdict(float)
        for buffer, cycles in report.single_buffers.items():
            single[buffer.level] += cycles / report.cycles
        # Larger tiles are used more often, so they may spare any traffic.
        moving = float(self.held.sum())
        for level, use in peak_buffers(report.trace, report.setting).items():
            if capacity := use["capacity_bytes"]:
                full = use["peak_bytes"] / capacity
                promise = single.get(level, 0) + (full > 0.3) * full * (moving / 4 + _OFF_PATH)
                what = f"{level} size doubled" + ", for a second buffer" * (level in single)
                yield Candidate(what, {f"{level}.size": number(2 * capacity)}, promise)
        if cache := self.hardware.memory(root).cache_bytes:
            doubled = {f"{root}.cache_size": number(2 * cache)}
            yield Candidate(f"cache of {root} doubled", doubled, moving / 10)


def _ties(rate: float, limit: PortLimit) -> bool:
    return limit.bytes_per_cycle / _TIE <= rate <= limit.bytes_per_cycle * _TIE
