"""Seeded inputs that are too large to keep as files. Each function returns a file's text."""

import json
from random import Random

# Where Wormhole's cores and DRAM ports lie on its network.
_CORES = [(x, y) for x in (1, 2, 3, 4, 6, 7, 8, 9) for y in (1, 2, 3, 4, 5, 7, 8, 9)]
_DRAM = [(0, y) for y in (11, 1, 5, 7)] + [(5, y) for y in (1, 11, 2, 9, 8, 3, 5, 7)]


def random_transfers(count=5000, side=16, span_cycles=0, seed=0):
    """Transfers of 1 to 64 KiB between random nodes of a mesh, which start within a span."""
    draw = Random(seed)
    network = f"topology: mesh, shape: [{side}, {side}], link_bw: 32, hop_latency: 2"
    lines = ["scenario:", f"  network: {{{network}}}", "  transfers:"]
    for _ in range(count):
        source, target = draw.sample(range(side * side), 2)
        size, start = draw.randint(1024, 65536), draw.randint(0, span_cycles)
        lines.append(f"  - {{src: {source}, dst: {target}, bytes: {size}, start: {start}}}")
    return "\n".join(lines)


def all_reduce(side=32):
    """An all-reduce of 64 MiB among all the nodes of a mesh, by the algorithm that `auto` picks."""
    network = {"topology": "mesh", "shape": [side, side], "link_bw": 32, "hop_latency": 2}
    collective = {"type": "allreduce", "bytes": "64M", "algorithm": "auto"}
    return json.dumps({"scenario": {"network": network, "collectives": [collective]}})


def reads_in_flight(reads=128, among_cores=False, seed=0):
    """A NoC trace in which each of Wormhole's 64 cores issues all its reads before one barrier."""
    draw, events = Random(seed), []
    for core in _CORES:
        peers = [other for other in _CORES if other != core] if among_cores else _DRAM
        own = {"proc": "NCRISC", "noc": "NOC_0", "sx": core[0], "sy": core[1]}
        time = draw.randint(0, 100)
        for _ in range(reads):
            x, y = draw.choice(peers)
            read = {"type": "READ", "dx": x, "dy": y, "num_bytes": 2048}
            events.append(own | read | {"timestamp": time})
            time += draw.randint(30, 50)
        events.append(own | {"type": "READ_BARRIER_START", "timestamp": time})
        events.append(own | {"type": "READ_BARRIER_END", "timestamp": time + 500 * reads})
    return json.dumps(events)


def feed_forward_layers(count):
    """A TOSA model of equal feed-forward blocks."""
    x, h = "tensor<1x40x4096xf32>", "tensor<1x40x11008xf32>"
    up, down = "tensor<1x4096x11008xf32>", "tensor<1x11008x4096xf32>"
    lines = [f"func.func @stack(%x0: {x}, %up: {up}, %down: {down}) -> {x} {{"]
    for n in range(count):
        lines += [
            f"  %h{n} = tosa.matmul %x{n}, %up : ({x}, {up}) -> {h}",
            f"  %g{n} = tosa.sigmoid %h{n} : ({h}) -> {h}",
            f"  %x{n + 1} = tosa.matmul %g{n}, %down : ({h}, {down}) -> {x}",
        ]
    return "\n".join([*lines, f"  return %x{count} : {x}", "}"])
