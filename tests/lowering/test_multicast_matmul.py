"""The workload `multicast-matmul`, on Wormhole's 8 x 8 cores."""

import pytest

import comet_sim
from comet_sim.errors import InputError

IN_L1 = dict.fromkeys(("a_storage", "b_storage", "out_storage"), "L1")
# Leaves only the arithmetic to take time.
INSTANT = {f"Hierarchy.L1.{key}": 0 for key in ("hop_latency", "endpoint_latency", "issue_cycles")}
INSTANT |= dict.fromkeys(("Hierarchy.L1.bw", "L1.link_bw", "MemoryTypes.L1.bw"), 1e7)
INSTANT |= {"Hierarchy.Matrix.bw": 1e7, "Matrix.efficiency": 1, "launch_cycles": 0}


def run(size=512, chips=None, arch="wormhole", **constants):
    constants = dict.fromkeys("MKN", size) | constants
    job = comet_sim.load(arch=arch, workload="multicast-matmul", chips=chips, constants=constants)
    return comet_sim.simulate(job).to_dict()


@pytest.mark.parametrize(("fidelity", "tile_cycles"), [("LoFi", 16), ("hifi2", 32), ("HiFi4", 64)])
def test_with_free_data_the_time_is_that_of_the_tile_products(fidelity, tile_cycles):
    found = run(fidelity=fidelity, **IN_L1, **INSTANT)
    assert found["cycles"] == pytest.approx(16**3 / 64 * tile_cycles, abs=1)


@pytest.mark.parametrize(("dtype", "tile"), [("bfloat16", 2048), ("bfloat8_b", 1088)])
@pytest.mark.parametrize("blocks", [1, 2])
def test_operands_are_read_once_for_each_block_along_a_side(dtype, tile, blocks):
    found = run(dtype=dtype, out_blocks_per_side=blocks)
    matrix = 16 * 16 * tile
    assert found["traffic_bytes"]["DRAM"] == {"read": 2 * blocks * matrix, "write": matrix}


def test_what_is_kept_in_l1_does_not_touch_dram():
    found = run(a_storage="L1", out_storage="L1")
    assert found["traffic_bytes"]["DRAM"] == {"read": 512 * 512 * 2, "write": 0}


def test_a_slow_dram_sets_the_time():
    assert run(**{"DRAM.bw": 1})["cycles"] == pytest.approx(3 * 512 * 512 * 2, rel=0.01)


def test_the_launch_is_paid_once():
    assert run(launch_cycles=1000)["cycles"] - run(launch_cycles=0)["cycles"] == 1000


@pytest.mark.parametrize("shape", [(1, 1, 1), (100, 1000, 33), (32, 64, 4096)])
def test_padding_is_not_counted_as_work(shape):
    m, k, n = shape
    assert run(M=m, K=k, N=n)["macs"] == m * k * n


def test_the_columns_of_a_table_can_be_given_as_they_are():
    job = comet_sim.load(
        arch="wormhole",
        workload="multicast-matmul",
        constants={"m": "512", "k": "512", "n": "512", "k_block_div": ""},
    )
    assert comet_sim.simulate(job).cycles == run()["cycles"]


def test_one_slot_gets_a_warning():
    # Blocks of 12 x 12 tiles of 2 KiB: those of A, B and C need 864 KiB, and 1,440 with seconds.
    found = run(3072, k_block_div=1, out_blocks_per_side=1, **{"L1.depth": 1000})
    assert "no room for a second block" in found["warnings"][0]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"size": 16384, **IN_L1}, "of each L1, which holds"),
        ({"size": 0}, "M must be"),
        ({"dtype": "float12"}, "bfloat16"),
        ({"fidelty": "LoFi"}, "no constant 'fidelty'"),
        ({"chips": 2}, "runs on one chip"),
        ({"arch": "edge"}, "needs a grid of cores"),
    ],
)
def test_what_cannot_run_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        run(**keys)
