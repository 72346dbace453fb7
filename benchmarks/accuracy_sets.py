"""Each set of measurements of a real chip, beside what comet-sim predicts for it.

To add a set, write a function that takes rows of its CSV file and yields a `Point` for each, and
list it in `SETS`. `tests/accuracy` then asks for a sample of it to hold.
"""

import json
from collections import defaultdict
from dataclasses import replace
from math import isqrt
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import comet_sim
from benchmarks.accuracy_gpus import GPU_SETS
from benchmarks.accuracy_models import MODEL_SETS
from benchmarks.accuracy_points import MeasurementSet, Point, time_ns
from benchmarks.accuracy_spatial import SPATIAL_SETS
from benchmarks.common import reference
from comet_sim.formats.noc_trace.read import read_noc_trace
from comet_sim.formats.scenario import read_exchange
from comet_sim.formats.yamlfile import from_data
from comet_sim.program.time import TICKS_PER_CYCLE
from comet_sim.spec.noc_trace import Call, NocTrace, Peer, Processor
from comet_sim.studies.collective import time_collective

# The chip of the microbenchmarks had 8 x 7 usable cores.
COLUMNS, ROWS, CHANNELS = 8, 7, 12
# The files that describe TileFlow's accelerator and its tiling, and the side of its array.
TILEFLOW, TILEFLOW_SIDE = Path(__file__).with_name("tileflow"), 16


def traces(rows, settings):
    folder = reference("wormhole-noc-traces")
    job = comet_sim.load(arch="wormhole", constants=settings)
    for row in rows:
        replay = read_noc_trace(folder / "traces" / f"{row['trace']}.json", job.hardware)
        predicted = time_ns(replay)
        family = "DRAM to L1" if row["family"] == "dram_to_l1" else "L1 to L1"
        group = row["trace"].rsplit("_", 1)[0]
        yield Point(family, group, row["trace"], float(row["measured_cycles"]), predicted)


def collectives(rows, settings):
    """The column `memory` goes unused: a collective between chips runs from DRAM to DRAM."""
    curves = defaultdict(list)
    for row in rows:
        curves[row["op"], row["topology"], row["chips"]].append(row)
    for (op, topology, chips), curve in curves.items():
        job = comet_sim.load(arch="wormhole", constants=settings, chips=chips, topology=topology)
        sizes = [int(row["size_bytes"]) for row in curve]
        work = read_exchange(from_data({"type": op, "bytes": sizes[0]}, "").table([]), job.hardware)
        timed = time_collective(job.hardware, work, sizes, ["auto"])["rows"]
        group = f"{work.kind}, {topology} of {chips}"
        for row, found in zip(curve, timed, strict=True):
            case = f"{group}, {found['bytes']} B in {row['memory']}, by {found['algorithm']}"
            yield Point(work.kind, group, case, float(row["time_us"]) * 1e3, found["time_us"] * 1e3)


def matmuls(rows, settings):
    for row in rows:
        given = {key: text for key, text in row.items() if key not in ("time_ns", "tflops")}
        job = comet_sim.load(
            arch="wormhole", workload="multicast-matmul", constants=settings | given
        )
        family = f"{row['dtype']} {row['fidelity']}"
        shape = "x".join(row[dim] for dim in "mkn")
        yield Point(family, shape, " ".join(given.values()), float(row["time_ns"]), time_ns(job))


def tileflow_job(row, settings):
    """Two fused products on TileFlow's accelerator, tiled as the row says."""
    m, k, n, length, tile_m, tile_k, tile_n = (
        int(row[key]) for key in ("M", "K", "N", "L", "tile_M", "tile_K", "tile_N_second")
    )
    sizes = {"M": m, "K": k, "N": n, "L": length, "tile_M": tile_m}
    # The RTL fetches B and D anew for every tile of rows. A plan would keep one that is a single
    # tile, so such a tile is fetched in two halves.
    parts_n, tile_n = 2 if tile_k == k else 1, min(tile_n, n // 2)
    tiles = {"tiles_M": m // tile_m, "tiles_K": k // tile_k, "tiles_N": n // tile_n}
    tiles["parts_N"] = parts_n
    folded = {"folds_K": tile_k, "folds_N": n // parts_n, "folds_tile_N": tile_n, "folds_L": length}
    folds = {name: extent // TILEFLOW_SIDE for name, extent in folded.items()}
    files = (TILEFLOW / "hardware.yaml", TILEFLOW / "mapping.yaml")
    return comet_sim.load(*files, workload="gemm-gemm", constants=sizes | tiles | folds | settings)


def tileflow(rows, settings):
    """The clock is taken as 1 GHz, so a nanosecond is a cycle."""
    for row in rows:
        shape = "x".join(row[dim] for dim in "MKNL")
        case = f"{shape} in tiles of {row['tile_M']}, {row['tile_K']}, {row['tile_N_second']}"
        predicted = time_ns(tileflow_job(row, settings))
        yield Point(f"{row['tile_M']} rows", shape, case, float(row["rtl_cycles"]), predicted)


def microbenchmarks(rows, settings):
    job = comet_sim.load(arch="wormhole", constants=settings)
    for row in rows:
        kind = _call_kind(row)
        family = row["mechanism"].replace("_", " ") if "multi" in row["mechanism"] else kind
        family += " in L1" if row["memory"] == "L1" else " in DRAM"
        *kept, size, _ = row.values()
        group = " ".join(kept)
        replay = _program(row, kind)
        # With several issuers, the recorded figure is the median over the cores.
        predicted = median(_ends(replace(job, work=(replay,))))
        yield Point(family, group, f"{group} {size}", float(row["cycles"]), predicted)


def two_flows(rows, settings):
    """A row is one core's transfers. The other rows of its run are replayed beside it."""
    everything = SETS["two-flows"].rows()
    hardware = comet_sim.load(arch="wormhole", constants=settings).hardware
    for row in rows:
        together = [other for other in everything if other["run"] == row["run"]]
        with TemporaryDirectory() as folder:
            path = Path(folder, "trace.json")
            path.write_text(json.dumps([e for flow in together for e in _events(flow)]), "utf-8")
            job = read_noc_trace(path, hardware)
        # Processors are in the order of their cores, row by row.
        together.sort(key=lambda flow: (int(flow["issuer_y"]), int(flow["issuer_x"])))
        unprofiled = replace(job, work=(replace(job.work[0], barrier_cycles=0),))
        predicted = _ends(unprofiled)[together.index(row)]
        family = "alone" if row["shared_links"] == "0" else "sharing links"
        case = f"run {row['run']}, flow {row['flow']}, {row['transaction_bytes']} B"
        yield Point(family, row["experiment"], case, float(row["cycles"]), predicted)


def _events(flow):
    """A trace in which one core makes all its calls at once, and waits for them."""
    kind = flow["kind"].upper()
    event = {"proc": "BRISC", "sx": flow["issuer_x"], "sy": flow["issuer_y"], "timestamp": 0}
    event |= {"dx": flow["peer_x"], "dy": flow["peer_y"], "noc": f"NOC_{flow['noc']}"}
    kinds = [kind] * int(flow["transactions"]) + [f"{kind}_BARRIER_START", f"{kind}_BARRIER_END"]
    return [event | {"type": each, "num_bytes": flow["transaction_bytes"]} for each in kinds]


def _is_not_bound_by_issue(row):
    """That kernel takes 39 cycles to issue a transfer, which decides its rows under 2 KiB."""
    return int(row["transaction_bytes"]) >= 2048


def _call_kind(row):
    return "read" if "from" in row["pattern"] else "write"


def _has_one_issuer(row):
    return row["pattern"].startswith("one")


def _has_several_issuers(row):
    return not _has_one_issuer(row)


def _ends(job):
    """The cycle at which each processor of a replay passes its barrier."""
    trace = comet_sim.simulate(job).report.trace
    ends = [0] * len(trace.threads)
    for task, end in zip(trace.tasks, trace.totals.last_end, strict=True):
        ends[task.thread] = max(ends[task.thread], end)
    # The queues of writes, if there are any, are the last threads.
    return [end / TICKS_PER_CYCLE for end in ends[-len(job.work[0].processors) :]]


def _program(row, kind):
    """Each issuer takes its peers one after another, and then waits on one barrier."""
    issuers, peers = _placement(row)
    count, size = int(row["num_transactions"]), int(row["transaction_bytes"])
    call = Call(kind, 0, (), size, f"NOC_{row['noc']}")
    processors = []
    for number, issuer in enumerate(issuers):
        if row["memory"] != "L1":
            step = row["memory"] == "dram_interleaved"
            turns = [(Peer("DRAM", 0, step * (number + i) % CHANNELS),) for i in range(count)]
        elif row["mechanism"] == "unicast":
            turns = [(peer,) for peer in peers for _ in range(count // len(peers))]
        else:
            turns = [tuple(peers)] * count
        linked = row["mechanism"].endswith("linked")
        calls = [call._replace(peers=turn, linked=linked and i > 0) for i, turn in enumerate(turns)]
        processors.append(Processor("", issuer, (*calls, Call(f"{kind} barrier", 0))))
    return NocTrace(tuple(processors))


def _cores(columns, rows):
    """Column by column, which is the order in which an issuer takes its peers."""
    return [Peer("L1", y * COLUMNS + x) for x in range(columns) for y in range(rows)]


def _placement(row):
    """The issuers and their peers."""
    pattern, count = row["pattern"], int(row["num_subordinates"])
    origin, below, diagonal = (Peer("L1", number) for number in (0, COLUMNS, COLUMNS + 1))
    outside = row["loopback"] == "0"
    if pattern.endswith("one"):
        return [origin], [below if row["same_axis"] == "1" else diagonal]
    issuer = origin
    if pattern.endswith("row"):
        peers, issuer = _cores(COLUMNS, 1), below if outside else origin
    elif pattern.endswith("column"):
        peers = _cores(1, ROWS)
    elif 0 < count < COLUMNS * ROWS - 1:
        side = isqrt(count)
        peers, issuer = _cores(side, side), Peer("L1", side) if outside else origin
    else:
        peers = _cores(COLUMNS, ROWS)[-count:]
    return [issuer] if pattern.startswith("one") else peers, peers


_NOC_LATENCIES = "wormhole-noc-microbench/noc_latencies_wormhole_subset.csv"
SETS = {
    "traces": MeasurementSet("Wormhole", "wormhole-noc-traces/index.csv", traces),
    "collectives": MeasurementSet("Wormhole", "wormhole-collectives/collectives.csv", collectives),
    "matmul": MeasurementSet("Wormhole", "wormhole-matmul/matmul.csv", matmuls),
    "two-flows": MeasurementSet(
        "Wormhole", "wormhole-two-flows/flows.csv", two_flows, _is_not_bound_by_issue
    ),
    "one-core": MeasurementSet("Wormhole", _NOC_LATENCIES, microbenchmarks, _has_one_issuer),
    "several-cores": MeasurementSet(
        "Wormhole", _NOC_LATENCIES, microbenchmarks, _has_several_issuers
    ),
    "tileflow-rtl": MeasurementSet("TileFlow's RTL", "tileflow-rtl/gemm_gemm.csv", tileflow),
    **GPU_SETS,
    **SPATIAL_SETS,
    **MODEL_SETS,
}
