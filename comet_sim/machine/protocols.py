"""How a library such as NCCL runs a collective between chips: its protocol and its algorithm.

Such a library keeps to a ring, or to the switch where that can do the work, and picks by size
among protocols that trade a short start against a high rate.
"""

from math import ceil
from typing import NamedTuple

from comet_sim.spec.hardware import Hardware
from comet_sim.spec.network import Protocol

# These are made of separate sends, each of which first waits a round trip for its receiver.
_POINT_TO_POINT = ("alltoall", "gather", "scatter")
# These pass the whole tensor along a chain, so only chunks keep every link busy.
_CHAINS = ("broadcast", "reduction")
_CHUNK_BYTES = 256 << 10
_MOST_CHUNKS = 32


class LibraryCall(NamedTuple):
    protocol: Protocol
    algorithm: str
    chunks: int
    # What each participant spends before its first send.
    startup_cycles: float
    # An estimate of the whole call, alone on a switch.
    cycles: float


def library_calls(
    hardware: Hardware, kind: str, count: int, size_bytes: float
) -> list[LibraryCall]:
    """The ways to run a collective among `count` chips, quickest first; none without `protocols`.

    `size_bytes` is the whole tensor or, in an alltoall, what each chip holds.
    """
    network = hardware.chip_network
    if network is None or count < 2:
        return []
    hops = 2 if network.topology.kind == "switch" else 1
    flight = hops * network.hop_latency + network.endpoint_latency
    flight += 2 * hardware.memory(hardware.root).access_latency
    fixed = hardware.launch_cycles + (2 * flight if kind in _POINT_TO_POINT else 0)
    if network.collective_local_bw:
        fixed += size_bytes / count / network.collective_local_bw
    calls = []
    for protocol in network.protocols:
        if protocol.in_network and kind in _POINT_TO_POINT:
            continue
        algorithm, chunks, steps, crossings = _schedule(kind, count, size_bytes, protocol)
        rate = network.link_bytes_per_cycle * protocol.efficiency
        startup = fixed + protocol.setup_cycles
        cycles = startup + steps * flight + crossings * size_bytes / rate
        calls.append(LibraryCall(protocol, algorithm, chunks, startup, cycles))
    return sorted(calls, key=lambda call: call.cycles)


def _schedule(
    kind: str, count: int, size_bytes: float, protocol: Protocol
) -> tuple[str, int, int, float]:
    """The algorithm, its chunks, its flights in a row, and how often the size crosses one link."""
    chunks = max(1, min(_MOST_CHUNKS, ceil(size_bytes / _CHUNK_BYTES)))
    others = count - 1
    if kind in _POINT_TO_POINT:
        return "direct", 1, 1, others / count
    if protocol.in_network and kind == "allreduce":
        return "in-network", chunks, 2, (chunks + 1) / chunks
    if protocol.in_network:
        return "in-network", 1, 1, others / count if kind == "allgather" else 1
    if kind in _CHAINS:
        return "ring", chunks, others, (chunks + others - 1) / chunks
    rounds = 2 if kind == "allreduce" else 1
    return "ring", 1, rounds * others, rounds * others / count
