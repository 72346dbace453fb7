"""The cost of a collective: its memory time plus its network time."""

from fractions import Fraction
from math import ceil
from typing import NamedTuple

from comet_sim.analytic.comet import oddities
from comet_sim.analytic.comet.extents import instance_count
from comet_sim.analytic.comet.network import Crossing, multicasts, network_cost, reduces
from comet_sim.analytic.comet.scope import unpriced
from comet_sim.errors import InputError
from comet_sim.spec.hardware import Connection, Hardware, MemoryType
from comet_sim.spec.mapping import Collective


class ExchangeCost(NamedTuple):
    parties: int
    memory_cycles: int
    crossing: Crossing
    bytes_read: float
    bytes_written: float

    @property
    def cycles(self) -> int:
        return self.memory_cycles + self.crossing.cycles


class _Terms(NamedTuple):
    """The symbols of the formulas in `README.md`."""

    # Sources, destinations, and the `spatial_factor` that can stand in for the sources.
    n: int
    d: int
    f: int
    # Bytes in and out.
    b: Fraction
    o: Fraction
    # Bytes a cycle.
    read: int
    write: int
    link: Connection
    memory: MemoryType

    def joined_bw(self, parties: int) -> int:
        """What the links at one router carry together."""
        return min(1 if self.link.crossbar else 2, parties - 1) * int(self.link.bw)


# (memory cycles, bytes read, bytes written)
_Cost = tuple[int, Fraction, Fraction]


def _gather(t: _Terms) -> _Cost:
    inflow = int(min(t.memory.link_write_bw, t.joined_bw(t.n), t.memory.child_write_bw))
    cycles = max(ceil(t.b / t.read), ceil((t.n - 1) * t.o / (t.n * inflow)))
    return cycles, t.b, (t.n - 1) * t.b


def _scatter(t: _Terms) -> _Cost:
    outflow = int(min(t.memory.link_read_bw, t.joined_bw(t.d)))
    sent = (t.d - 1) * t.b / t.d
    return ceil(sent / outflow) + ceil(t.o / (t.d * t.write)), sent, t.o


def _broadcast(t: _Terms) -> _Cost:
    sent = t.b if multicasts(t.link) else t.d * t.b
    return max(ceil(sent / t.read), ceil(t.b / t.write)), sent, (t.d - 1) * t.b


def _reduction(t: _Terms) -> _Cost:
    if reduces(t.link):
        return ceil(t.b / t.read + 2 * t.b / t.write), t.n * t.b, t.b
    others = (t.n - 1) * t.b
    return ceil(others / min(t.read, t.write) + t.b / t.write), t.n * others, others


def _allgather(t: _Terms) -> _Cost:
    whole = t.n * t.b
    if multicasts(t.link):
        return ceil(t.f * whole / t.write), whole, t.f * whole
    return ceil(t.f * whole / min(t.read, t.write)), t.f * whole, t.f * whole


def _allreduce(t: _Terms) -> _Cost:
    whole = t.n * t.b
    if reduces(t.link):
        if multicasts(t.link):
            return ceil(whole / t.read + 2 * whole / t.write), whole, whole
        return oddities.ALLREDUCE_WITHOUT_MULTICAST_CYCLES, whole, whole
    sent = (1 if multicasts(t.link) else 2) * t.f * whole
    return ceil(sent / t.read + (t.f + 1) * whole / t.write), sent, t.f * whole


_FORMULAS = {
    "gather": _gather,
    "scatter": _scatter,
    "broadcast": _broadcast,
    "reduction": _reduction,
    "allgather": _allgather,
    "allreduce": _allreduce,
}


def collective_cost(
    hardware: Hardware, node: Collective, elements: tuple[int, int]
) -> ExchangeCost:
    """The cost of one execution. `elements` are the counts that go in and come out."""
    link, memory = hardware.uplink(node.level), hardware.memory(node.level)
    if link is None or not link.link_transfers:
        raise InputError(
            f"the instances of {node.level} are not joined to each other, so the {node.type} has "
            "no network",
            node.place,
            f"Set `link_transfers: true` on {node.level}.",
        )
    sources = instance_count(hardware, node.source_levels)
    if node.type == "gather" and sources == 1:
        raise unpriced("a gather from one source", node.place)
    size_in, size_out = (Fraction(node.dtype.size_bits(count), 8) for count in elements)
    terms = _Terms(
        sources,
        instance_count(hardware, node.destination_levels),
        node.spatial_factor or sources,
        size_in,
        size_out,
        int(min(memory.link_read_bw, link.bw)),
        int(min(memory.link_write_bw, link.bw)),
        link,
        memory,
    )
    try:
        cycles, read, written = _FORMULAS[node.type](terms)
    except ZeroDivisionError:
        raise unpriced(
            f"a {node.type} at less than a byte a cycle into or out of {node.level}", node.place
        ) from None
    crossing = network_cost(
        link, node.type, sources, elements[0], node.dtype.bits, node.reduction_op
    )
    return ExchangeCost(sources, cycles, crossing, float(read), float(written))
