"""The ports of a memory, and the bandwidths that they share.

A memory has a port each way on every network and compute unit that it is joined to. Behind the
ports lie the memory's own bandwidths; one of these is a resource only if it can ever be the limit.
"""

from collections.abc import Iterator
from typing import NamedTuple

from comet_sim.errors import InputError
from comet_sim.machine.model import Access, Machine
from comet_sim.machine.topologies import joint, networks_below, planes
from comet_sim.spec.hardware import Connection, Hardware, MemoryType

_WORD = {False: "read", True: "write"}


class PortLimit(NamedTuple):
    """A bandwidth of a memory, and the accesses that share it."""

    name: str
    bytes_per_cycle: float
    accesses: frozenset[Access]


def port_limits(hardware: Hardware, level: str) -> list[PortLimit]:
    """The resources of each memory of a level."""
    ports = [port for port in _ports(hardware, level) if port.bytes_per_cycle]
    accesses = [a for port in ports for a in port.accesses if a.side not in ("through", "issue")]
    shared = [limit for limit in _shared(hardware.memory(level), accesses) if limit.accesses]
    kept = list(ports)
    # Wider limits first, since they may make narrower ones of the same rate needless.
    for limit in sorted(shared, key=lambda limit: (limit.bytes_per_cycle, -len(limit.accesses))):
        inflow = sum(port.bytes_per_cycle for port in ports if port.accesses & limit.accesses)
        implied = any(
            limit.accesses <= other.accesses and other.bytes_per_cycle <= limit.bytes_per_cycle
            for other in kept
        )
        if inflow > limit.bytes_per_cycle * (1 + 1e-9) and not implied:
            kept.append(limit)
    return kept


def crossed(machine: Machine, memory: int, access: Access) -> list[int]:
    """The resources of one memory that an access crosses."""
    found = machine.memories[memory]
    offsets = machine.accesses[found.level].get(access)
    if offsets is None:
        raise _no_bandwidth(machine.hardware, found.level, access.side, access.written)
    return [found.first_port + offset for offset in offsets]


def stream_ports(machine: Machine, unit: int, memory: int, written: bool) -> tuple[int, ...]:
    """The resources that a unit's operands cross, read from `memory` or written into it."""
    return tuple(crossed(machine, memory, Access("child", written, machine.units[unit].level)))


def stream_bytes_per_cycle(
    hardware: Hardware, memory_level: str, unit_level: str, written: bool
) -> float:
    """The rate of a unit's operands when nothing else uses the memory."""
    rate = bandwidth(hardware.memory(memory_level), "child", written)
    if not rate:
        raise _no_bandwidth(hardware, memory_level, "child", written)
    return min(rate, hardware.connections[memory_level, unit_level].bw)


def bandwidth(memory: MemoryType, side: str, written: bool) -> float:
    """One of a memory's six bandwidths. Without one for links, collectives use the parent's."""
    rate: float = getattr(memory, f"{_own(side)}_{_WORD[written]}_bw")
    return rate or (bandwidth(memory, "parent", written) if side == "link" else 0)


def _own(side: str) -> str:
    return "parent" if side == "response" else side


def _no_bandwidth(hardware: Hardware, level: str, side: str, written: bool) -> InputError:
    memory = hardware.memory(level)
    key = "bw" if side == "through" else f"{_own(side)}_{_WORD[written]}_bw"
    return InputError(
        f"data has to move {'into' if written else 'out of'} {level}, which has no {key}",
        memory.place,
        f"Give the memory type {memory.name} a {key}, in bytes a cycle.",
    )


def _ports(hardware: Hardware, level: str) -> Iterator[PortLimit]:
    memory = hardware.memory(level)
    for (parent, child), connection in hardware.connections.items():
        if child == level:
            for group, joined in networks_below(hardware, parent).items():
                if connection in joined:
                    whole = joint(joined)
                    for plane in planes(group, whole.topology):
                        yield from _upper_ports(memory, plane.name, connection.bw, whole)
        elif parent == level and hardware.levels[child].is_compute:
            lanes = min(memory.ports, connection.fanout)
            for written in _WORD:
                rate = min(lanes * connection.bw, bandwidth(memory, "child", written))
                name = f"{'write from' if written else 'read to'} {child}"
                yield PortLimit(name, rate, frozenset({Access("child", written, child)}))
    for group, joined in networks_below(hardware, level).items():
        whole = joint(joined)
        for plane in planes(group, whole.topology):
            yield from _lower_ports(memory, plane.name, whole.bw)


def _upper_ports(
    memory: MemoryType, peer: str, bw: float, network: Connection
) -> Iterator[PortLimit]:
    response = Access("response", False, peer)
    for written in _WORD:
        sides = [Access("parent", written, peer), Access("link", written, peer)]
        sides += [] if written else [response]
        rates = {access: bandwidth(memory, access.side, written) for access in sides}
        accesses = {*filter(rates.get, sides), Access("through", written, peer)}
        name = f"{'write from' if written else 'read to'} {peer}"
        yield PortLimit(name, min(bw, max(rates.values())), frozenset(accesses))
    if network.response_bw:
        yield PortLimit(f"responses on {peer}", network.response_bw, frozenset({response}))
    if network.issue_cycles:
        # A cycle of the sender's time counts as a byte.
        yield PortLimit(f"issue on {peer}", 1, frozenset({Access("issue", False, peer)}))


def _lower_ports(memory: MemoryType, peer: str, network_bw: float) -> Iterator[PortLimit]:
    for written in _WORD:
        rate = min(network_bw, bandwidth(memory, "child", written) / memory.ports)
        # A cache answers at the rate of the port. Only its misses meet the memory's own bandwidth.
        rate = network_bw if rate and memory.cache_bytes else rate
        for port in range(memory.ports):
            name = f"{'write from' if written else 'read to'} {peer}"
            name += f" port {port}" if memory.ports > 1 else ""
            sides = {Access("child", written, peer, port), Access("through", written, peer, port)}
            yield PortLimit(name, rate, frozenset(sides))


def _shared(memory: MemoryType, accesses: list[Access]) -> Iterator[PortLimit]:
    """Each bandwidth of the memory, and those that its sides or directions have in common."""

    def limit(name: str, members: list[Access], share: int = 1) -> PortLimit:
        rate = max((bandwidth(memory, a.side, a.written) for a in members), default=0)
        return PortLimit(name, rate / share, frozenset(members))

    directions: dict[str, tuple[bool, ...]] = {"read": (False,), "write": (True,)}
    if memory.half_duplex:
        directions["read and write"] = (False, True)
    striped = {access.peer for access in accesses if access.port}
    for word, ways in directions.items():
        alike = [access for access in accesses if access.written in ways]
        for side in ("parent", "child", "link"):
            members = [a for a in alike if _own(a.side) == side]
            # The shares of the ports add up to the whole, so they leave it nothing to limit.
            if not all(a.peer in striped for a in members):
                yield limit(f"{side} {word}", members)
        for port in range(memory.ports if striped else 0):
            members = [a for a in alike if a.peer in striped and a.port == port]
            yield limit(f"{word} port {port}", members, memory.ports)
        if memory.parent_child_ports_shared:
            yield limit(word, [a for a in alike if a.side != "link"])
