"""`--network formula`: the simulator's schedule with COMET's times."""

from collections import defaultdict

import pytest

import comet_sim
from comet_sim.program.time import TICKS_PER_CYCLE
from tests.analytic.mappings import WORKED, document, load, load_case
from tests.reference import comet_cases


def durations(job):
    """By (node, tensor), every length that a task had, flight included; and the run's cycles."""
    result = comet_sim.simulate(job, network="formula", exact=True)
    trace, found = result.report.trace, defaultdict(set)
    for index, ticks in zip(trace.rows.task, trace.rows.end - trace.rows.start, strict=True):
        task = trace.tasks[index]
        # The steps of a collective, and the joining of partial sums, take no time of their own.
        if ticks or task.label.role not in ("collective", "readback", "compute"):
            cycles = (ticks + task.latency_ticks) / TICKS_PER_CYCLE
            found[task.label.node, task.label.tensor].add(cycles)
    return dict(found), result.cycles


def test_the_worked_example_takes_memory_time_plus_network_time():
    found, _ = durations(load(document(**WORKED)))
    assert found == {
        (1, "A"): {2622 + 1034},
        (1, "B"): {2622 + 4106},
        (1, "C"): {20972 + 8202},
        (3, "A"): {128 + 522},
        (3, "B"): {512 + 522},
        (3, "C"): {512 + 522},
        (4, "C"): {508},
    }


def test_what_comet_cannot_price_has_no_formula_network():
    job = comet_sim.load(arch="wormhole", workload="gemm")
    with pytest.raises(comet_sim.InputError, match="without --network formula"):
        comet_sim.simulate(job, network="formula")


@pytest.fixture(scope="module")
def cases():
    return comet_cases()


def test_q_minimal(cases):
    found, cycles = durations(load_case(cases["q-minimal"]))
    assert found == {
        **{(1, name): {-(-size // 25)} for name, size in (("A", 4096), ("B", 4096), ("C", 8192))},
        **{(3, name): {size // 64} for name, size in (("A", 4096), ("B", 4096), ("C", 8192))},
        (4, "C"): {cases["q-minimal"]["node_cycles"]["4"]},
    }
    # A and B come side by side, where COMET's 1,262 has one after the other.
    assert cycles == 164 + 64 + 350 + 128 + 328


def test_q_binding_sequential(cases):
    case = cases["q-binding-sequential"]
    found, _ = durations(load_case(case))

    def transfer(tile_bytes, distinct, bytes_per_cycle):
        """To or from four children: 2 hops of 5 cycles, and 2 cycles a hop for each 64 bytes."""
        return {-(-distinct * tile_bytes // bytes_per_cycle) + 10 + 2 * 2 * tile_bytes // 64}

    # A cluster gets 64 x 256 x 128 of the GEMM, and a core 16 x 64 x 128. Row statistics are 32 B.
    # The mesh of OB can neither multicast nor reduce, so all four copies move.
    statistic = transfer(32, 4, 64)
    worked = {(6, "C"), (8, "D"), (11, "D"), (15, "E"), (18, "F"), (20, "G"), (23, "G"), (25, "H")}
    assert found == {
        (1, "A"): transfer(64 * 128, 1, 25),
        (1, "B"): transfer(128 * 256, 4, 25),
        (1, "H"): transfer(64 * 256 * 2, 4, 25),
        (4, "A"): transfer(16 * 128, 1, 64),
        (4, "B"): transfer(128 * 64, 4, 64),
        (4, "D"): statistic,
        (13, "D"): statistic,
        (13, "G"): statistic,
        (24, "G"): statistic,
        (24, "H"): transfer(16 * 64 * 2, 4, 64),
        **{(node, tensor): {case["node_cycles"][str(node)]} for node, tensor in worked},
    }
