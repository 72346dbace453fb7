"""The builder's mappings are near what the hardware allows, and do not depend on luck."""

import re
from dataclasses import replace

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import comet_sim
from comet_sim.loading.loader import loader_of
from comet_sim.mapper.builder import hardware_summary, trials
from comet_sim.mapper.builder.choice import Choice, Stage
from comet_sim.mapper.builder.mapping import written
from comet_sim.mapper.builder.shortlist import Shortlist
from comet_sim.mapper.builder.space import Space
from comet_sim.run.cost import simulated_cost
from comet_sim.spec.job import Job
from comet_sim.spec.mapping import Tile, walk
from tests.mapper.builder.cases import CASES, CRAMPED, GPU_LIKE, collectives, job_of, report_of


def cycles_of(*args, **constants):
    return simulated_cost(job_of(*args, **constants)).cycles


@pytest.mark.parametrize(
    ("cores", "m", "n", "k"),
    [
        (132, 8192, 8192, 8192),
        (132, 2048, 14336, 4096),
        (53, 4099, 5003, 3001),
        (149, 9001, 7000, 4096),
    ],
)
def test_a_large_gemm_comes_near_the_peak_on_any_number_of_cores(cores, m, n, k):
    peak_cycles = m * n * k / (cores * 32 * 64)
    found = cycles_of("gemm", GPU_LIKE, M=m, N=n, K=k, input_bits=16, **{"SMEM.meshX": cores})
    assert peak_cycles < found < 1.25 * peak_cycles


def test_a_core_holds_a_whole_row_of_results_but_takes_the_weights_in_pieces():
    """The weights of one row do not fit a core but for K = 2, which took 423,098 cycles."""
    assert cycles_of("gemm-softmax", "hbm", M=64, N=16384, K=128, dataflow="rows") < 40_000


def test_auto_is_as_quick_as_flash_attention():
    shape = {"tokens": 256, "heads": 1, "context": 512}
    flash = cycles_of("attention", dataflow="flash", **shape)
    assert cycles_of("attention", **shape) <= min(10_992, 1.03 * flash)


@pytest.mark.parametrize("arch", ["edge", "wormhole"])
def test_names_and_the_order_of_lists_change_nothing(arch, monkeypatch):
    texts = [(CASES / f"order-{order}.yaml").read_text() for order in ("MNK", "KNM")]
    texts.append(re.sub(r"\bM\b", "Rows", re.sub(r"\bN\b", "Columns", texts[0])))
    found = set()
    for text in texts:
        # Nothing is to be remembered from the one before.
        monkeypatch.setattr(hardware_summary, "_recent", [])
        found.add(comet_sim.simulate(comet_sim.load(yaml.safe_load(text), arch=arch)).cycles)
    assert len(found) == 1


def test_one_more_core_is_never_much_slower():
    shape = {"M": 3000, "N": 2500, "K": 1024, "input_bits": 16}
    times = [cycles_of("gemm", GPU_LIKE, **shape, **{"SMEM.meshX": n}) for n in (64, 66, 67, 68)]
    assert all(times[at] <= 1.03 * min(times[:at]) for at in range(1, len(times)))


def test_decoding_splits_the_keys_over_cores_and_reads_them_once():
    shape = {"heads": 4, "kv_heads": 1, "head_size": 128, "tokens": 1, "context": 32768}
    job = job_of("attention", GPU_LIKE, dataflow="flash", input_bits=16, **shape)
    assert "keys split over" in job.notes[0]
    assert [kind for kind, _ in collectives(job)] == ["allreduce", "allreduce", "reduction"]
    # Keys and values of 2 bytes, at 1,830 bytes a cycle.
    floor_cycles = 2 * 32768 * 128 * 2 / 1830
    assert floor_cycles < simulated_cost(job).cycles < 1.5 * floor_cycles


def test_pinned_tiles_without_multicast_fetch_the_keys_for_each_block_of_queries():
    shape = {"heads": 4, "kv_heads": 2, "head_size": 32, "tokens": 512}
    report = report_of(
        "attention", "wormhole", query_tile=128, key_tile=64, multicast=False, **shape
    )
    queries, blocks = 4 * 512 * 32, 4 * 512 // 128
    assert report["traffic_bytes"]["DRAM"]["read"] == queries + blocks * 2 * 512 * 32


def test_pinned_tiles_of_queries_each_take_all_the_keys():
    # Two tiles of queries for 64 cores: splitting the keys would be far quicker.
    shape = {"heads": 1, "head_size": 32, "tokens": 64, "context": 4096}
    job = job_of("attention", "wormhole", query_tile=32, key_tile=128, **shape)
    assert not collectives(job)


def test_several_arrays_share_out_the_weights_when_rows_are_few():
    # 16 x 16 folds on four arrays, each hidden by the 256 cycles of loading the next.
    figures = {"Matrix.efficiency": 1, "Matrix.load_rows_per_cycle": 1, "HBM.bw": 60000}
    figures |= {"Hierarchy.VMEM.bw": 60000, "launch_cycles": 0, "dtype": "bfloat16"}
    floor_cycles = 16 * 16 * 256 / 4
    found = cycles_of("gemm", "tpu-v6e", M=32, N=4096, K=4096, **figures)
    assert floor_cycles < found < 1.3 * floor_cycles


def test_element_wise_work_is_cut_into_whole_blocks():
    # 256 blocks of 32 x 32 on 64 cores, at 32 vectors a block.
    figures = {"Vector.op_cycles.gelu": 200, "launch_cycles": 0}
    floor_cycles = 256 / 64 * 32 * 200
    found = cycles_of("gelu", "wormhole", M=256, N=1024, **figures)
    assert floor_cycles < found < 1.2 * floor_cycles


def test_a_pin_that_cannot_hold_is_reported():
    assert "no stage is FlashAttention" in job_of("gemm", M=8, N=8, K=8, key_tile=4).warnings[0]
    with pytest.raises(comet_sim.InputError, match=r"(?s)no mapping fits.*smaller query_tile"):
        job_of("attention", heads=1, tokens=4096, query_tile=4096, key_tile=4096)


def test_causal_blocks_are_dealt_in_pairs_to_a_prime_number_of_cores():
    shape = {"heads": 8, "kv_heads": 2, "head_size": 64, "tokens": 4096, "SMEM.meshX": 53}
    job = job_of("attention", GPU_LIKE, causal=True, **shape)
    assert [t.pair for t in walk(job.workloads[0].mapping) if isinstance(t, Tile) and t.deal] == [
        "M"
    ]
    assert simulated_cost(job).cycles < 0.6 * cycles_of("attention", GPU_LIKE, **shape)


def test_a_stage_of_a_known_shape_is_not_simulated_again(monkeypatch):
    text = (CASES / "order-MNK.yaml").read_text()
    comet_sim.load(yaml.safe_load(text), arch="edge")
    monkeypatch.setattr(trials, "simulated_cost", lambda *_: pytest.fail("it was simulated"))
    renamed = re.sub(r"\bN\b", "Columns", text).replace("GEMM", "PRODUCT")
    assert comet_sim.verify(comet_sim.load(yaml.safe_load(renamed), arch="edge"))


@settings(max_examples=12)
@given(
    st.data(), st.sampled_from([("edge", CRAMPED), ("wormhole", {}), (GPU_LIKE, {"SMEM.meshX": 7})])
)
def test_any_tiling_that_a_search_can_reach_passes_verify(data, machine):
    """Not only the winners: a walk through the neighbours meets waves, ragged tiles and orders."""
    sizes = st.sampled_from([1, 5, 13, 37])
    workload = data.draw(st.sampled_from(["gemm", "gemm-softmax", "swiglu", "attention"]))
    shape = {dim: data.draw(sizes) for dim in "MNK"}
    if workload == "attention":
        shape = {"heads": 4, "kv_heads": 2, "head_size": 3, "tokens": shape["M"]}
        shape |= {"context": shape["tokens"] + data.draw(sizes), "causal": data.draw(st.booleans())}
    loader = loader_of(job_of(workload, machine[0], **machine[1], **shape))
    space = Space(loader.hardware(), loader.problem())
    cutter = space.cutter(space.shardings[0])
    (group,) = data.draw(
        st.sampled_from([c for c in cutter.cuts(cutter.chains[0], "auto") if not c[1:]])
    )
    shortlist = Shortlist(group, 1, 4)
    stages = [each.stage for each in shortlist.candidates]
    for _ in range(3 if stages else 0):
        stage = data.draw(st.sampled_from(stages))
        verdict = comet_sim.verify(
            Job(space.hardware, (written(group.alone, [(group, stage)])[1],))
        )
        assert (verdict.passed, verdict.scope) == (True, "whole"), (stage, str(verdict))
        stages = [stage, *(each.stage for each in shortlist.around(stage, 400))]


def test_a_tensor_is_not_kept_on_the_chip_where_that_is_slower():
    # On `edge`, the kept scores would share the links that bring B from DRAM.
    job = job_of("gemm-softmax", dataflow="partly-fused")
    (work,) = job.workloads
    assert not work.mapping.keep
    kept = job.with_workloads(replace(work, mapping=replace(work.mapping, keep=("C",))))
    rehearsed, again = (comet_sim.simulate(job) for _ in range(2))
    assert rehearsed.to_dict() == again.to_dict()
    assert comet_sim.simulate(kept).cycles > 1.01 * again.cycles


def test_the_estimate_sees_a_large_operand_hold_up_a_small_one():
    # The cores' 8 tiles of weights change once in 4 steps. Meanwhile the 2 tiles of activations,
    # which every step needs, have a small share of the links. Without that the estimate is 18% low.
    loader = loader_of(job_of("transformer-layer", "hbm", tokens=1, heads=1, head_size=2, hidden=2))
    sizes = {**loader.problem().sizes, "M": 2048, "E": 4096, "F": 14336}
    space = Space(loader.hardware(), replace(loader.problem(), sizes=sizes))
    loops = ((("F", 64),), (("F", 2), ("M", 4)))
    spread = ((("M", 4), ("E", 4)), (("M", 2), ("E", 8)))
    choice = Choice((Stage(("DOWN", "ADD2"), "rows", loops, spread, "sequential"),))
    stages = space.stages(choice)
    job = Job(space.hardware, (written(stages[0][0].alone, stages)[1],))
    assert space.estimated_cycles(choice) == pytest.approx(simulated_cost(job).cycles, rel=0.1)


def test_a_fused_stage_wins_over_two_that_are_hardly_quicker():
    # A of 64 x 128 and B of 128 x 4,096 bytes are read, and the scores never reach DRAM.
    assert report_of("gemm-softmax")["traffic_bytes"]["DRAM"]["read"] == 64 * 128 + 128 * 4096
