"""Time and energy of one tile's way through a network."""

from math import isqrt
from typing import NamedTuple

from comet_sim.analytic.comet import oddities
from comet_sim.analytic.comet.primitive import VECTOR_COSTS
from comet_sim.analytic.comet.scope import unpriced
from comet_sim.spec.hardware import Connection

# The regions that COMET has a hop count for. It crashes on any other.
_COMET_REGIONS = {(1, 1), (2, 2), (4, 4), (16, 16)}
# COMET's Orion router model, with its fixed technology values folded in.
_LINKS, _LINK_CLOCK, _BUFFERS, _SWITCH = 8.778698e-3, 2.366945e-4, 6.111493e-4, 3.279974e-5
_CONTROL, _CONTROL_SQUARED = 1.941936e-5, 3.034275e-6
_OUTPUTS, _OUTPUT_CLOCK = 5.321299e-5, 5.917364e-5


class Crossing(NamedTuple):
    cycles: int
    energy_pj: float
    # Says which region was priced, if it is one that COMET cannot price.
    extension: str = ""


FREE = Crossing(0, 0.0)


def multicasts(link: Connection) -> bool:
    return link.crossbar or link.broadcast_support


def reduces(link: Connection) -> bool:
    return link.reduction_support and not link.crossbar


def network_cost(
    link: Connection, kind: str, parties: int, elements: int, bits: float, reduction_op: str = ""
) -> Crossing:
    """The cost of one crossing. `kind` is a type of collective, and `bits` an element's size."""
    if link.crossbar:
        return Crossing(_crossbar_cycles(link, kind, parties, elements), 0.0)
    if parties == 1:
        return FREE
    x, y = region(link, parties)
    diameter = x + y - 2
    hops = diameter * (2 if kind in ("allreduce", "allgather") else 1)
    element_hops = elements * hops // (parties if kind == "scatter" else 1)
    flit_cycles = link.queuing_delay * element_hops * bits / link.channel_width_bits
    combines = kind in ("reduction", "allreduce") and reduction_op
    operations = elements * diameter * parties if combines else 0
    cycles = hops * link.hop_latency + flit_cycles + operations / oddities.COLLECTIVE_LANES
    energy_pj = router_energy_pj(x, y, link.channel_width_bits, hops, flit_cycles)
    if operations:
        energy_pj += operations * VECTOR_COSTS[reduction_op][1]
    if (x, y) in _COMET_REGIONS:
        return Crossing(int(cycles), energy_pj)
    return Crossing(int(cycles), energy_pj, f"a mesh region of {x} x {y}, with {diameter} hops")


def region(link: Connection, parties: int) -> tuple[int, int]:
    """The part of the mesh that the parties are taken to fill: a square, if there is room."""
    side = isqrt(parties - 1) + 1
    x, y = link.mesh_x, link.mesh_y
    if x >= side:
        return (side, side) if y >= side else (-(-parties // y), y)
    return (y, -(-parties // y)) if y >= side else (x, y)


def router_energy_pj(x: int, y: int, width: int, hops: int, flit_cycles: float) -> float:
    links = x * (y - 1) + y * (x - 1)
    routers = x * y
    busy = hops + flit_cycles
    return _LINKS * links * busy + routers * (
        _LINK_CLOCK
        + _BUFFERS * width * flit_cycles
        + _SWITCH * width**2 * hops
        + (_CONTROL * width + _CONTROL_SQUARED * width**2) * (3 * hops + flit_cycles)
        + _OUTPUTS * width * busy
        + _OUTPUT_CLOCK * width * hops * (1 + routers * busy)
    )


def _crossbar_cycles(link: Connection, kind: str, parties: int, elements: int) -> int:
    fanouts = link.hierarchy_levels[::-1]
    if not fanouts or parties % fanouts[0]:
        raise unpriced(
            f"{parties} parties on the crossbar of {link.child}: their number has to be a multiple "
            "of the last of its `hierarchy_levels`",
            link.place,
        )
    climbed = queued = 0
    beneath = 1
    for fanout in fanouts:
        if parties > beneath:
            climbed += 1
            queued += (min(fanout, parties // beneath) - 1) * beneath
        beneath *= fanout
    cycles = 2 * climbed * link.hop_latency
    if kind in ("gather", "allgather", "allreduce"):
        cycles += queued * link.hop_latency
    if kind in ("reduction", "allreduce") and link.reduction_support:
        cycles += climbed * -(-elements // link.bw) * link.reduction_latency
    return int(cycles)
