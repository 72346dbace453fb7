"""A run with classes of instances reports what one with every instance does."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from benchmarks.agreement import collective_case, gap, random_case
from benchmarks.gemms import gemm
from comet_sim.lowering.mapping import merging, stages
from comet_sim.machine.build import build_machine
from comet_sim.machine.chips import chip_strides
from comet_sim.program.instructions import Members, Occupy
from comet_sim.run.cost import simulated_cost
from comet_sim.run.lowered import lower
from comet_sim.sim.members import _flight_round_rings
from comet_sim.sim.occupancy import Fullness, Occupied
from comet_sim.trace import store
from tests.lowering.mapping.factors import loops, spreads

ALL_CORES = {"clusters": {"M": 4}, "cores": {"N": 4}}


def merged(job):
    """A merged run, however small the job."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stages, "FEWEST_TASKS", 0)
        return comet_sim.simulate(job)


@pytest.fixture
def coarse(monkeypatch):
    """Makes the classes of every merged stage coarse, however small it is."""
    monkeypatch.setattr(merging, "FEW_TASKS", 0)
    monkeypatch.setattr(merging, "AFFORDABLE_TASKS", 0)


def counted_alike(job):
    """The figures of a merged run and an exact one, once all that is counted has proved equal."""
    found, exact = merged(job).to_dict(), comet_sim.simulate(job, exact=True).to_dict()
    for key in ("macs", "traffic_bytes", "tasks"):
        assert found[key] == exact[key]
    assert found["energy_by_network"] == pytest.approx(exact["energy_by_network"])
    links = [{name: link["bytes"] for name, link in run["links"].items()} for run in (found, exact)]
    assert links[0] == pytest.approx(links[1])
    busy = [{name: unit["busy"] for name, unit in run["units"].items()} for run in (found, exact)]
    assert busy[0] == pytest.approx(busy[1])
    assert found["ports"].keys() == exact["ports"].keys()
    return found, exact


def test_cores_that_run_the_same_code_are_one_thread():
    job = gemm(dram={"M": 4}, **ALL_CORES)
    program = lower(job, build_machine(job.hardware), merge="always")
    # Two fills and a drain at each of two levels, and the computation.
    assert len(program.threads) == 7
    # 4 iterations on 16 cores, of 16 x 16 x 16 products each.
    assert merged(job).macs == 4 * 16 * 16**3


def test_a_small_run_is_not_merged_and_a_long_one_is():
    small, long = (gemm(dram=dram, **ALL_CORES) for dram in ({"M": 4}, {"M": 8, "N": 8, "K": 8}))
    assert comet_sim.simulate(small).report.trace.merging is None
    assert "--exact" in " ".join(comet_sim.simulate(long).to_dict()["notes"])


def test_cores_on_a_mesh_stay_apart_while_merging_their_clusters_is_enough():
    short, long = (
        comet_sim.simulate(gemm(dram={"M": 8, "N": 8, "K": 8}, gb=gb, **ALL_CORES)).report.trace
        for gb in ({}, {"K": 8})
    )
    # A cluster has two fills and a drain. Each of its 4 cores has a fill, a drain and the product,
    # and they share one multicast.
    assert len(short.threads) == 3 + 4 * 3 + 1
    assert len(long.threads) == 3 + 3 + 1


def test_cores_that_take_turns_on_a_mesh_agree_with_exact():
    # In lockstep, the cores of a cluster take 4% longer.
    sizes = {"M": 3072, "N": 2048, "K": 3072}
    job = comet_sim.load(arch="hbm", workload="gemm-rmsnorm", constants=sizes)
    result = comet_sim.simulate(job)
    assert result.report.trace.merging
    assert result.cycles == pytest.approx(comet_sim.simulate(job, exact=True).cycles, rel=0.01)


@settings(max_examples=15)
@given(loops(1, 1, 2, 3), spreads, loops(1, 1, 1, 2), spreads)
def test_any_mapping_counts_the_same(dram, clusters, gb, cores):
    counted_alike(gemm(dram=dram, clusters=clusters, gb=gb, cores=cores))


@pytest.mark.parametrize("chips", [None, "2x2"])
@pytest.mark.parametrize("dataflow", ["unfused", "gather", "distributed", "split-k"])
def test_stages_and_collectives_count_the_same(dataflow, chips):
    sizes = {"M": 256, "N": 512, "K": 256, "dataflow": dataflow}
    job = comet_sim.load(arch="edge", workload="gemm-softmax", constants=sizes, chips=chips)
    found, exact = counted_alike(job)
    assert found["cycles"] == pytest.approx(exact["cycles"], rel=0.025)


@settings(max_examples=4)
@given(st.integers(0, 1000))
def test_random_cases_agree(seed):
    _, job = random_case(seed, scale=2, chips=("edge",))
    found = gap(merged(job), comet_sim.simulate(job, exact=True))
    assert abs(found.cycles) <= 0.025
    assert found.path_part <= 0.05
    assert found.counts_equal


def as_tuned(folder, arch, workload, sizes, stage, algorithm="auto"):
    """A job of one stage, whose tiling is given as in a tuned table."""
    listed = " ".join(f"{dim}={size}" for dim, size in sizes.items())
    stages = [stage | {"algorithm": algorithm}]
    entry = {"arch": arch, "sizes": listed, "algorithm": algorithm, "stages": stages}
    (table := folder / "tuned.yaml").write_text(json.dumps({"tuned": [entry]}))
    constants = sizes | {"algorithm": algorithm}
    return comet_sim.load(arch=arch, workload=workload, constants=constants, tuned=table)


def test_smaller_tiles_at_the_edge_split_no_coarse_class(coarse, tmp_path):
    stage = {"operations": ["GEMM"], "spatial": {"DRAM": "M=4", "GB": "N=4"}}
    job = as_tuned(tmp_path, "edge", "gemm", {"M": 250, "N": 333, "K": 190}, stage)
    found, exact = counted_alike(job)
    assert found["macs"] == 250 * 333 * 190
    assert len({unit["busy"] for unit in exact["units"].values() if unit["busy"]}) > 1
    assert found["operations"][0]["array_fill"] == pytest.approx(
        exact["operations"][0]["array_fill"]
    )
    # Two fills and a drain at each of two levels, and the computation.
    assert len(merged(job).report.trace.threads) == 7


@pytest.mark.parametrize("seed", range(12))
def test_coarse_classes_count_the_same_under_any_collective(coarse, seed):
    _, job = collective_case(seed, scale=7, chips=("edge", "edge", "wormhole"))
    counted_alike(job)


def test_a_class_sends_to_all_its_own_members_as_one_flow(tmp_path):
    stage = {"operations": ["GEMM", "SUMSQ", "RSQRT", "SCALE"], "dataflow": "distributed"}
    stage["spatial"] = {"DRAM": "N=7"}
    sizes = {"M": 32, "N": 224, "K": 32}
    job = as_tuned(tmp_path, "wormhole", "gemm-rmsnorm", sizes, stage, "direct")
    counted_alike(job)
    tasks = merged(job).report.trace.tasks
    sends = [task for task in tasks if (task.kind, task.label.role) == ("transfer", "collective")]
    # Each of 7 cores sends to 6 others, to reduce and then to gather. 32 rows are shares of 4 or 5.
    assert [task.size for task in sends] == [42, 42]
    assert [len(task.members.sizes) for task in sends] == [2, 2]


def test_each_member_keeps_its_own_size_in_rows_and_in_a_saved_run(coarse, tmp_path):
    sizes = {"M": 250, "N": 333, "K": 190, "dataflow": "distributed", "algorithm": "direct"}
    job = comet_sim.load(arch="edge", workload="gemm-softmax", constants=sizes)
    result, exact = merged(job), comet_sim.simulate(job, exact=True)
    assert any(task.members and task.members.sizes for task in result.report.trace.tasks)
    store.save(tmp_path / "trace.npz", result.report.trace, result.report.setting)
    again = comet_sim.load_result(tmp_path)
    assert again.to_dict() == result.to_dict()

    def moved(run):
        columns = run.columns()
        places, place = np.unique(columns["name"] + columns["where"], return_inverse=True)
        return dict(
            zip(places, np.bincount(place, columns["repeats"] * columns["bytes"]), strict=True)
        )

    assert moved(again) == moved(exact)
    written_out = again.report.by_instance.usage
    assert written_out.unit_cycles[:, 0] == pytest.approx(exact.report.usage.unit_cycles[:, 0])


def test_a_unit_that_other_work_holds_delays_the_workload():
    held = {
        "compute": [{"name": "held", "nodes": ["OB[5]"], "unit": "GEMMEngine", "cycles": 10**6}]
    }
    sizes = {"M": 512, "N": 512, "K": 64}
    job = comet_sim.load({"scenario": held}, arch="edge", workload="gemm", constants=sizes)
    assert merged(job).cycles > 10**6


def test_endless_background_traffic_runs_beside_a_merged_workload():
    stream = {"scenario": {"background": [{"src": "DRAM", "dst": "GB[3]", "bytes": 4096}]}}
    job = comet_sim.load(stream, arch="edge", workload="gemm")
    assert merged(job).cycles == pytest.approx(
        comet_sim.simulate(job, exact=True).cycles, rel=0.025
    )


def test_a_member_that_also_takes_room_by_itself_holds_more_than_its_class():
    machine = build_machine(gemm().hardware)
    occupied = Occupied(len(machine.memories))
    changes = [Occupy(1, 8, Members((1, 2, 3))), Occupy(2, 16)]
    rows = np.array([(0, occupied.name(change), change.bits) for change in changes])
    fullness = Fullness(machine, occupied)
    fullness.change(rows)
    assert fullness.peak_bits[:5].tolist() == [0, 8, 24, 8, 0]


def test_a_ring_pays_its_mean_flight_and_pairs_their_longest():
    ring = {((0,), (1,)): 1, ((1,), (2,)): 1, ((2,), (0,)): 7}
    pairs = {((0,), (1,)): 1, ((1,), (0,)): 1, ((2,), (3,)): 7, ((3,), (2,)): 7}
    assert (_flight_round_rings(ring, {}), _flight_round_rings(pairs, {})) == (3, 7)


def test_a_ring_of_two_classes_pays_its_mean_flight_in_both_and_an_open_chain_its_own():
    near, far = {((0,), (1,)): 1, ((1,), (2,)): 1}, {((2,), (0,)): 7}
    assert (_flight_round_rings(near, far), _flight_round_rings(far, near)) == (3, 3)
    assert _flight_round_rings(near, {((2,), (3,)): 7}) == 1


@pytest.mark.parametrize("arch", ["edge", "wormhole"])
def test_a_stride_leads_to_the_same_resource_on_the_next_chip(arch):
    machine = build_machine(comet_sim.load(arch=arch, workload="gemm", chips=2).hardware)
    _, memories, resources = chip_strides(machine)
    for number, memory in enumerate(machine.memories):
        if memory.position[0] == 0:
            other = machine.memories[number + memories[number]]
            assert other.position == (1, *memory.position[1:])
            assert other.first_port == memory.first_port + resources[memory.first_port]


def test_rows_pictures_and_saved_runs_cover_every_member(tmp_path):
    job = comet_sim.load(arch="edge", workload="gemm", chips=2)
    result, exact = merged(job), comet_sim.simulate(job, exact=True)
    store.save(tmp_path / "trace.npz", result.report.trace, result.report.setting)
    again = comet_sim.load_result(tmp_path)
    assert again.to_dict() == result.to_dict()

    def executions(run):
        columns = run.columns()
        places, place = np.unique(columns["name"] + columns["where"], return_inverse=True)
        return dict(zip(places, np.bincount(place, columns["repeats"]), strict=True))

    assert executions(again) == executions(exact)
    written_out = again.report.by_instance.usage
    assert written_out.resource_bytes == pytest.approx(exact.report.usage.resource_bytes)


def test_the_cost_alone_is_that_of_the_whole_run():
    job = gemm(dram={"M": 4}, **ALL_CORES)
    cost, exact = simulated_cost(job), comet_sim.simulate(job, exact=True)
    assert cost.cycles == pytest.approx(exact.cycles, rel=0.025)
    assert cost.energy_pj == pytest.approx(exact.energy_pj)


def test_a_unit_is_idle_until_its_stage_has_its_turn_whether_merged_or_not():
    # The vector units have no work in the first stages, and not all of them in the later ones.
    job = comet_sim.load(
        arch="edge", workload="transformer-layer", constants={"tokens": 64, "heads": 2}
    )
    found, exact = counted_alike(job)
    for name, unit in found["units"].items():
        for key in ("idle", "waiting_for_data"):
            assert abs(unit[key] - exact["units"][name][key]) < 0.03 * exact["cycles"], name


def test_a_lone_stage_keeps_its_fine_classes_where_coarse_ones_would_miss_the_bound(monkeypatch):
    sizes = {"M": 250, "N": 512, "K": 250, "dataflow": "gather", "algorithm": "ring"}
    job = comet_sim.load(arch="cloud", workload="gemm-softmax", constants=sizes)
    exact = comet_sim.simulate(job, exact=True).cycles
    assert merged(job).cycles == pytest.approx(exact, rel=0.01)
    monkeypatch.setattr(merging, "AFFORDABLE_TASKS", 0)
    assert merged(job).cycles > 1.025 * exact
