"""The bytes that COMET charges to each node, and their energy."""

from collections import defaultdict
from typing import NamedTuple

from comet_sim.analytic.comet import oddities
from comet_sim.analytic.comet.costs import CollectiveCost, TileCost
from comet_sim.analytic.comet.group import Port
from comet_sim.analytic.comet.repeats import Counted
from comet_sim.spec.hardware import Hardware, MemoryType

# Marks the rows of the energy table that belong to a network.
NETWORK = "<->"


class Account(NamedTuple):
    # By row of COMET's table: `GB`, `SE-ROWMAX`, `OB<->OB`, `GB<->GB-ALLREDUCE`.
    energy_pj: dict[str, float]
    traffic_bytes: dict[Port, float]


def account_of(hardware: Hardware, node: Counted) -> Account:
    account = Account(defaultdict(float), defaultdict(float))
    if isinstance(node.cost, CollectiveCost):
        _collective(hardware, node.cost, node, account)
    elif node.repeats is not None:
        _tile(hardware, node.cost, node, account)
    for row in account.energy_pj:
        account.energy_pj[row] *= node.energy_scale
    return account


def _collective(hardware: Hardware, cost: CollectiveCost, node: Counted, into: Account) -> None:
    level, exchange = cost.node.level, cost.exchange
    memory = hardware.memory(level)
    into.energy_pj[level] = (
        exchange.bytes_read * memory.child_read_energy_pj
        + exchange.bytes_written * memory.child_write_energy_pj
    ) / memory.word_bytes
    into.energy_pj[f"{level}{NETWORK}{level}-{cost.node.type.upper()}"] = (
        exchange.crossing.energy_pj
    )
    into.traffic_bytes[level, False] = exchange.bytes_read * (node.repeats or 0)
    into.traffic_bytes[level, True] = exchange.bytes_written * (node.repeats or 0)


def _tile(hardware: Hardware, cost: TileCost, node: Counted, into: Account) -> None:
    energy, traffic = into
    repeats, streams = node.repeats or 0, cost.streams
    crossings = oddities.network_energy_count(repeats, node.top)
    for stream, copies in zip(streams, node.copies, strict=True):
        figures = stream.figures
        entry, written = figures.entry, figures.written
        moved = copies * repeats * stream.accesses * figures.distinct * figures.bits / 8
        priced = moved * (2 if entry.rmw else 1)
        target = hardware.memory(entry.target)
        word_pj = target.parent_write_energy_pj if written else target.parent_read_energy_pj
        energy[entry.target] += priced * word_pj / target.word_bytes
        traffic[entry.target, written] += moved
        if cost.primitive:
            continue
        child = hardware.levels[entry.child].type
        if isinstance(child, MemoryType):
            word_pj = child.child_read_energy_pj if written else child.child_write_energy_pj
            energy[entry.child] += priced * word_pj / child.word_bytes
            traffic[entry.child, not written] += moved
        if crossings:
            row = f"{entry.child}{NETWORK}{entry.child}"
            energy[row] += crossings * figures.loop.fresh * stream.crossing.energy_pj
    if cost.primitive and (step := cost.node.step):
        primitives = node.copies[0] * repeats * max([stream.accesses for stream in streams])
        row = f"{cost.node.entries[0].child}-{step.operation}"
        energy[row] = primitives * cost.primitive.energy_pj
