"""Parts of a sum that meet in a parent, with no collective to combine them."""

from dataclasses import replace

import pytest
from hypothesis import given

import comet_sim
from benchmarks.gemms import gemm
from comet_sim.analytic.bound import lower_bound_cycles
from tests.lowering.mapping.factors import loops, spreads

# A tile of C has 16 x 16 elements, and edge's vector unit has 16 lanes at 0.11 pJ an addition.
VECTORS = 16
TILE_PJ = 16 * 16 * 0.11


def split(add_cycles, **factors):
    return gemm(figures={"SE.op_cycles.add": add_cycles}, **factors)


def adding_pj(job):
    return comet_sim.simulate(job).report.energy.by_level.get("SE", 0)


@pytest.mark.parametrize("where", ["cores", "clusters"])
def test_the_second_part_takes_the_time_of_its_additions(where):
    quick, slow = (comet_sim.simulate(split(n, **{where: {"K": 2}})).cycles for n in (100, 1000))
    assert slow - quick == VECTORS * (1000 - 100)


@given(loops(1, 2), spreads, loops(1, 2), spreads)
def test_every_part_but_the_first_is_added_once(dram, clusters, gb, cores):
    job = split(50, dram=dram, clusters=clusters, gb=gb, cores=cores)
    sizes = job.workloads[0].problem.sizes
    tiles = sizes["M"] * sizes["N"] // 16**2

    def stays(outer):
        """How often a tile of C leaves a child: a loop on K inside all others leaves it there."""
        moving = [(dim, n) for found in outer for dim, n in found.items() if n > 1]
        while moving and moving[-1][0] == "K":
            moving.pop()
        return 2 ** sum(dim == "K" for dim, _ in moving)

    across, within = clusters.get("K", 1), cores.get("K", 1)
    parts = (across - 1) * stays([dram]) + across * (within - 1) * stays([dram, gb])
    assert adding_pj(job) == pytest.approx(tiles * parts * TILE_PJ)
    assert lower_bound_cycles(job) <= comet_sim.simulate(job).cycles


def test_parts_that_meet_in_dram_read_the_running_sum_from_it():
    moved = comet_sim.simulate(gemm(clusters={"K": 4})).to_dict()["traffic_bytes"]["DRAM"]
    operands, result = 2 * 16 * 64, 16 * 16 * 2
    assert (moved["read"], moved["write"]) == (operands + 3 * result, 4 * result)


def test_the_lower_bound_counts_the_additions():
    assert lower_bound_cycles(split(1000, cores={"K": 2}, gb={"M": 3})) == 3 * VECTORS * 1000


def test_without_a_vector_unit_the_matrix_unit_adds_an_element_a_cycle():
    job = gemm(cores={"K": 2}, figures={"SE.op_cycles.add": 100})
    levels = {name: level for name, level in job.hardware.levels.items() if name != "SE"}
    links = {pair: link for pair, link in job.hardware.connections.items() if "SE" not in pair}
    bare = replace(job, hardware=replace(job.hardware, levels=levels, connections=links))
    assert comet_sim.simulate(job).cycles - comet_sim.simulate(bare).cycles == VECTORS * 100 - 256


def test_the_lower_bound_includes_the_launch():
    job = gemm()
    launched = replace(job, hardware=replace(job.hardware, launch_cycles=5000))
    bound = comet_sim.estimate(launched).lower_bound_cycles
    assert bound == comet_sim.estimate(job).lower_bound_cycles + 5000
    assert bound <= comet_sim.simulate(launched).cycles
