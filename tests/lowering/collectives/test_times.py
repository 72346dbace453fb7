"""Alone on a network, each algorithm takes what its latency-bandwidth formula says."""

from math import log2

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from comet_sim.errors import InputError
from comet_sim.machine.build import build_machine
from comet_sim.program.instructions import Compute, Transfer
from comet_sim.program.program import flatten
from comet_sim.run.lowered import lower
from comet_sim.studies.collective import time_collective

# Every message takes A + bytes / 64: a switch's two hops are free, and only its ports are shared.
A, N = 100, 8
BYTES = 8 * 8 * 64 * 30
# The cycles that the whole tensor needs on one link.
S = BYTES / 64
SWITCH = {"topology": "switch", "nodes": N, "link_bw": 64, "hop_latency": 0, "endpoint_latency": A}
CAPABLE = {"broadcast_support": True, "reduction_support": True}
# Here the ports are wide, so only the links limit.
GRID = {"link_bw": 64, "port_bw": 1024, "hop_latency": A}
RINGS = ("ring", "bidirectional-ring", "line", "row-column")
LOG, REST = log2(N), (N - 1) / N


def job(kind, algorithm, network=SWITCH, chips=None, **keys):
    entry = {"name": "c", "type": kind, "bytes": BYTES, "algorithm": algorithm} | keys
    return comet_sim.load({"scenario": {"network": network, "collectives": [entry]}}, chips=chips)


def cycles(*arguments, **keys):
    return comet_sim.simulate(job(*arguments, **keys)).cycles


def pick(*arguments, **keys):
    return comet_sim.simulate(job(*arguments, **keys)).to_dict()["collectives"][0]["algorithm"]


def instructions(loaded, kind):
    program = lower(loaded, build_machine(loaded.hardware))
    return [i for thread in program.threads for i in flatten(thread.body) if isinstance(i, kind)]


ON_A_SWITCH = [
    ("direct", "broadcast reduction", A + (N - 1) * S),
    ("direct", "scatter gather allgather reducescatter alltoall", A + REST * S),
    ("direct", "allreduce", 2 * (A + REST * S)),
    ("ring", "broadcast reduction", (N - 1) * (A + S)),
    ("ring", "scatter gather allgather reducescatter alltoall", (N - 1) * A + REST * S),
    ("ring", "allreduce", 2 * ((N - 1) * A + REST * S)),
    ("tree", "broadcast reduction", LOG * (A + S)),
    ("tree", "scatter gather", LOG * A + REST * S),
    ("tree", "allgather reducescatter", 2 * LOG * A + (REST + LOG) * S),
    ("tree", "allreduce", 2 * LOG * (A + S)),
    ("recursive-doubling", "allgather reducescatter", LOG * A + REST * S),
    ("recursive-doubling", "allreduce", LOG * (A + S)),
    ("recursive-doubling", "alltoall", LOG * (A + S / 2)),
    ("halving-doubling", "allgather reducescatter", LOG * A + REST * S),
    ("halving-doubling", "broadcast reduction allreduce", 2 * (LOG * A + REST * S)),
    ("in-network", "broadcast reduction", A + S),
    ("in-network", "allgather", A + REST * S),
    ("in-network", "reducescatter", A + S),
    ("in-network", "allreduce", 2 * (A + S)),
]


@pytest.mark.parametrize(("algorithm", "kinds", "expected"), ON_A_SWITCH)
def test_formulas_on_a_switch(algorithm, kinds, expected):
    found = {kind: cycles(kind, algorithm, SWITCH | CAPABLE) for kind in kinds.split()}
    assert found == dict.fromkeys(found, expected)


@pytest.mark.parametrize(
    ("topology", "shape", "algorithm", "kind", "expected"),
    [
        ("ring", [8, 1], "bidirectional-ring", "allgather", 4 * A + REST * S / 2),
        ("ring", [8, 1], "bidirectional-ring", "allreduce", 8 * A + REST * S),
        ("ring", [5, 1], "bidirectional-ring", "reducescatter", 2 * (A + S / 5)),
        ("ring", [8, 1], "bidirectional-ring", "broadcast", 4 * (A + S)),
        ("line", [8, 1], "line", "allgather", 7 * A + REST * S),
        ("line", [6, 1], "line", "allreduce", 10 * (A + S / 6)),
        # One step along the rows with a third of the tensor, one along the columns with a ninth.
        ("torus", [3, 3], "row-column", "allreduce", 2 * (2 * A + S / 3 + S / 9)),
        ("mesh", [2, 2], "row-column", "allgather", 2 * A + S / 4 + S / 2),
        ("mesh", [4, 3], "row-column", "broadcast", (3 + 2) * (A + S)),
    ],
)
def test_formulas_between_neighbours(topology, shape, algorithm, kind, expected):
    network = GRID | {"topology": topology, "shape": shape}
    assert cycles(kind, algorithm, network) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize(
    ("kind", "algorithm", "expected"),
    [
        ("allreduce", "ring", 10 * (A + S / 6)),
        ("reduction", "tree", 3 * (A + S)),
        # Bruck's steps carry 1, 2 and 2 shards.
        ("allgather", "recursive-doubling", 3 * A + 5 * S / 6),
        # Two hand in their data, four exchange twice, and two get the result.
        ("allreduce", "recursive-doubling", 4 * (A + S)),
    ],
)
def test_formulas_for_six(kind, algorithm, expected):
    assert cycles(kind, algorithm, SWITCH | {"nodes": 6}) == expected


@pytest.mark.parametrize("kind", ["allreduce", "gather", "reduction"])
def test_a_ring_keeps_to_one_direction(kind):
    ring = GRID | {"topology": "ring", "shape": [8, 1]}
    assert cycles(kind, "ring", ring | {"direction": "increasing"}) == cycles(kind, "ring", ring)


def test_hierarchical_sends_each_byte_across_the_chips_once_each_way():
    network = SWITCH | {"nodes": 4}
    loaded = job("allreduce", "hierarchical", network, chips=2, nodes="node")
    chip = [memory.position[0] for memory in build_machine(loaded.hardware).memories]
    crossing = [
        t for t in instructions(loaded, Transfer) if chip[t.sources[0]] < chip[t.targets[0]]
    ]
    assert sum(transfer.bits for transfer in crossing) == 8 * BYTES
    # The default chip link moves 12.5 bytes a cycle, and the rest adds under a third.
    assert 1 < comet_sim.simulate(loaded).cycles / (BYTES / 12.5) < 1.5


def test_formula_within_and_across_chips():
    entry = {"type": "allreduce", "nodes": "node", "bytes": BYTES, "algorithm": "hierarchical"}
    scenario = {"network": SWITCH | {"nodes": 4}, "collectives": [entry]}
    chips = {"shape": 2, "link_bw": 16, "hop_latency": 500}
    # Halving among four, then four eighths share the slow link; and the same on the way back.
    expected = 2 * (2 * A + 3 / 4 * S) + 2 * (A + 500 + BYTES / 2 / 16)
    loaded = comet_sim.load({"scenario": scenario, "Chips": chips})
    assert comet_sim.simulate(loaded, network="shared").cycles == expected
    assert comet_sim.simulate(loaded).cycles == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("kind", ["broadcast", "reduction"])
@pytest.mark.parametrize("chunks", [2, 10])
def test_chunks_fill_a_pipeline(kind, chunks):
    assert cycles(kind, "ring", chunks=chunks) == (N - 1) * A + (N - 2 + chunks) * S / chunks


def test_chunks_hide_the_latency_of_a_ring():
    assert cycles("allreduce", "ring", chunks=2) == A + 2 * REST * S


def test_sizes_per_pair():
    # Node 2 is sent 640 + 1,280 bytes, which its port takes in 30 cycles.
    table = [[0, 64, 640], [0, 9999, 1280], [64, 0, 0]]
    assert cycles("alltoall", "direct", SWITCH | {"nodes": 3}, bytes=table) == A + 30


def test_along_an_axis_each_row_or_column_runs_its_own():
    torus = GRID | {"topology": "torus", "shape": [4, 3]}
    assert cycles("allgather", "ring", torus, axis="x") == 3 * (A + S / 4)
    assert cycles("allgather", "ring", torus, axis="y") == 2 * (A + S / 3)


def test_reductions_take_a_vector_units_time():
    entry = {"type": "reduction", "nodes": ["OB[0-1]"], "bytes": 4096, "algorithm": "direct"}
    loaded = comet_sim.load({"scenario": {"collectives": [entry]}}, arch="edge")
    (compute,) = instructions(loaded, Compute)
    unit = build_machine(loaded.hardware).units[compute.unit]
    assert not any(unit.position)
    assert compute.active_cycles == 2048 / loaded.hardware.unit(unit.level).lanes


def test_auto_follows_size_and_topology():
    ring = GRID | {"topology": "ring", "shape": [8, 1]}
    narrow = {"topology": "mesh", "shape": [4, 4], "link_bw": 64, "endpoint_latency": 20}
    assert pick("allreduce", "auto", ring, bytes="64M") == "bidirectional-ring"
    assert pick("allreduce", "auto", narrow, bytes=8) in ("recursive-doubling", "direct")
    assert pick("allreduce", "auto", narrow, bytes="64M") in RINGS
    assert pick("broadcast", "auto", narrow | CAPABLE) == "in-network"


@pytest.mark.parametrize("nodes", [46, 47, 48, 64, 200])
def test_auto_has_no_cliff_as_a_ring_grows(nodes):
    network = {"topology": "ring", "nodes": nodes, "link_bw": 50, "hop_latency": 10}
    # Each port passes the tensor twice, less a share; no algorithm can do with less.
    least = 2 * (nodes - 1) / nodes * 2**26 / 50
    one_way = least + 2 * (nodes - 1) * 10
    assert cycles("allreduce", "ring", network, bytes="64M") == pytest.approx(one_way, rel=1e-5)
    assert least < cycles("allreduce", "auto", network, bytes="64M") < one_way * 1.001


def test_auto_takes_a_ring_in_a_mapping_on_many_chips():
    constants = {"M": 1024, "N": 1024, "K": 4096, "parallel": "tensor"}
    loaded = comet_sim.load(arch="edge", workload="gemm", chips="1x64", constants=constants)
    picks = lower(loaded, build_machine(loaded.hardware)).picks
    assert "bidirectional-ring" in {pick.algorithm for pick in picks}


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.sampled_from(["allreduce", "allgather", "reducescatter", "broadcast", "alltoall"]),
    st.sampled_from(["ring", "line", "switch", "mesh", "torus"]),
    st.sampled_from([[3, 1], [2, 2], [3, 2], [4, 2], [4, 3]]),
    st.sampled_from([512, 2**13, 2**17, 2**26]),
    st.sampled_from([1, 500]),
)
def test_auto_is_as_quick_as_the_best_named_algorithm(kind, topology, shape, size, latency):
    network = {"topology": topology, "shape": shape, "link_bw": 50, "hop_latency": latency}
    loaded = job(kind, "auto", network)
    work = loaded.work[-1].items[0].work
    auto, *named = time_collective(loaded.hardware, work, [size], ["auto", "all"])["rows"]
    assert auto["cycles"] <= 1.02 * min(row["cycles"] for row in named)


@pytest.mark.parametrize("algorithm", ["ring", "bidirectional-ring"])
def test_a_rings_program_grows_with_its_participants_and_not_with_their_square(algorithm):
    ring = {"topology": "ring", "nodes": 100, "link_bw": 64}
    assert len(instructions(job("allreduce", algorithm, ring, bytes="1M"), Transfer)) <= 100 * 20


@pytest.mark.parametrize(("chunks", "expected"), [(1, 400_040), (4, 250_040), (64, 203_165)])
def test_an_allreduce_in_the_network_pipelines_its_chunks(chunks, expected):
    # The tensor needs 200,000 cycles on a link. One chunk more goes by, and two messages' latency.
    network = {"topology": "switch", "nodes": 8, "link_bw": 50, "hop_latency": 10} | CAPABLE
    assert cycles("allreduce", "in-network", network, bytes=10**7, chunks=chunks) == expected


def test_chunks_in_the_network_need_not_outlast_the_latency():
    assert cycles("allreduce", "in-network", SWITCH | CAPABLE, chunks=120) == 2 * A + S + S / 120


@pytest.mark.parametrize(("port_bw", "expected"), [(50, 280_080), (100, 140_080)])
def test_both_ways_round_a_ring_need_ports_of_twice_the_link_rate(port_bw, expected):
    # 7/8 of 8 MB passes each port twice, in 8 steps of 10 cycles' latency.
    ring = {"topology": "ring", "nodes": 8, "link_bw": 50, "port_bw": port_bw, "hop_latency": 10}
    assert cycles("allreduce", "bidirectional-ring", ring, bytes=8_000_000) == expected


@pytest.mark.parametrize(
    ("kind", "algorithm", "cause"),
    [
        ("gather", "halving-doubling", "it has no gather"),
        ("broadcast", "in-network", "no broadcast_support"),
        ("allreduce", "row-column", "rows and columns"),
        ("allreduce", "hierarchical", "several to a chip"),
    ],
)
def test_an_algorithm_that_does_not_apply_is_refused(kind, algorithm, cause):
    with pytest.raises(InputError, match=f"(?s)c cannot use .*{cause}.*auto, direct, ring"):
        cycles(kind, algorithm)


def test_auto_says_so_when_the_quickest_algorithm_is_too_long(monkeypatch):
    # On a switch `direct` is the quickest, with 8 x 7 transfers in each phase.
    monkeypatch.setattr("comet_sim.lowering.collectives.choose.MOST_TRANSFERS", 50)
    loaded = job("allreduce", "auto")
    assert "direct might be quicker" in lower(loaded, build_machine(loaded.hardware)).warnings[0]
    with pytest.raises(InputError, match="direct alltoall among 8 takes more than 50 transfers"):
        cycles("alltoall", "auto")
