"""Overlapped loads, tensor cores, and the costs of types, functions and tiles."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import comet_sim
from benchmarks.arrays import array_cycles
from comet_sim.machine.units.tensor_core import TensorCore
from comet_sim.machine.units.vector import VectorUnit
from comet_sim.spec.dtype import DTYPES, DType
from comet_sim.spec.unit import UnitWork
from tests.reference import ROOT

SIDE = st.integers(1, 300)


def run(workload, matrix=(), vector=(), **constants):
    """On one core, whose memories are so quick that only the units take time."""
    fast = {"bw": 1e9, "hop_latency": 0}
    units = [
        {"name": "Matrix", "type": "TensorCore", "attributes": fast},
        {"name": "Vector", "type": "VSIMD", "attributes": fast},
    ]
    core = {"name": "SRAM", "type": "SRAM", "attributes": {"meshX": 1, **fast}, "connects": units}
    tensor_core = {"macs_per_cycle": 512, "mac_energy_pj": 1, **dict(matrix)}
    hardware = {
        "ComputeTiles": [
            {"name": "TensorCore", "attributes": tensor_core},
            {"name": "VSIMD", "attributes": {"computeWidth": 32, **dict(vector)}},
        ],
        "MemoryTypes": [
            {"name": "DRAM", "attributes": {"bw": 1e9}},
            {"name": "SRAM", "attributes": {"bw": 1e9, "size": "16MiB"}},
        ],
        "Hierarchy": [{"name": "DRAM", "type": "DRAM", "connects": [core]}],
    }
    job = comet_sim.load(hardware, workload=workload, constants=constants)
    report = comet_sim.simulate(job).to_dict()
    assert not report["warnings"]
    return report


def gemm(matrix=(), **constants):
    """64 x 64 x 64, which takes 512 cycles and 262,144 pJ at the stated figures."""
    report = run("gemm", matrix, **{"M": 64, "N": 64, "K": 64} | constants)
    assert report["share_of_peak_macs"] <= 1
    return round(report["cycles"]) / 512, report["energy_by_level"]["Matrix"] / 64**3


@pytest.mark.parametrize(
    ("m", "cycles"),
    # 8 x 3 folds on 4 rows and 8 columns, each as long as its stream or its load; one wavefront.
    [(10, 24 * 10 + 10), (1, 24 * 4 + 10)],
)
def test_an_array_loads_the_next_weights_while_it_streams(m, cycles):
    assert array_cycles(4, 8, "ws", m, 20, 30, overlap_loads=True) == cycles


def test_decoding_on_such_an_array_is_bound_by_memory():
    layer = {"heads": 32, "kv_heads": 8, "head_size": 128, "hidden": 14336, "input_bits": 16}
    constants = {**layer, "tokens": 1, "context": 2048, "MXU.overlap_loads": True}
    arch = ROOT / "tests" / "cases" / "tpu-like.yaml"
    job = comet_sim.load(arch=arch, workload="transformer-layer", constants=constants)
    weights = 4096 * (2 * 4096 + 2 * 1024 + 3 * 14336)
    hbm_cycles = 2 * (weights + 2 * 2048 * 1024) / 1143
    assert hbm_cycles < comet_sim.simulate(job).cycles < 1.15 * hbm_cycles


@given(SIDE, SIDE, SIDE)
def test_a_tensor_core_takes_a_cycle_for_each_block_that_it_touches(m, n, k):
    unit = TensorCore(macs_per_cycle=2048, block_m=16, block_n=8, block_k=16)
    blocks = len(range(0, m, 16)) * len(range(0, n, 8)) * len(range(0, k, 16))
    assert unit.cost(UnitWork("gemm", m, n, k, points=m * n * k)) == (blocks, m * n * k)


def test_rate_and_energy_follow_the_type():
    by_type = {"rate_by_dtype": {"i8": 2, "FP32": 0.5}, "energy_by_dtype": {"int8": 0.25}}
    assert gemm(by_type, dtype="bf16") == (1, 1)
    assert gemm(by_type, dtype="int8") == (0.5, 0.25)
    assert gemm(by_type, dtype="float32") == (2, 1)
    assert gemm(by_type, dtype="bf16", weight_dtype="int8") == (1, 1)


def test_a_type_that_is_not_listed():
    unit = TensorCore(rate_by_dtype={"int8": 2, "float32": 0.5})
    operands = (DType(8), DTYPES["float8"], DTYPES["int4"], DTYPES["float64"])
    assert [unit.speedup([each]) for each in operands] == [2, 1, 1, 0.5]


def test_rate_and_energy_follow_the_fidelity():
    assert gemm({"fidelity": "HiFi2"}) == (2, 2)
    assert gemm({"fidelity": "HiFi2"}, fidelity="lofi") == (1, 1)
    measured = {"fidelity": "HiFi2", "energy_by_fidelity": {"HiFi4": 3}}
    assert gemm(measured, fidelity="HiFi4") == (4, 3)


def test_a_tile_has_a_fixed_cost():
    assert gemm({"tile_cycles": 512}) == (2, 1)
    # Each product of a batch is an output tile of its own.
    assert gemm({"output_tile_cycles": 512}, batch=3) == (6, 3)


@pytest.mark.parametrize(
    ("costs", "cycles"),
    [
        # By default a GELU is a multiplication, an exponential, an addition and a division.
        ({}, 1 + 3 + 1 + 1),
        ({"gelu": 50}, 50),
        ({"erf": 20}, 1 + 20 + 1 + 1),
        ({"exp": 9, "reciprocal": 7}, 1 + 9 + 1 + 7 + 1),
    ],
)
def test_a_function_has_its_own_cost(costs, cycles):
    assert round(run("gelu", vector={"op_cycles": costs}, M=4, N=64)["cycles"]) == 8 * cycles


def test_a_function_has_its_own_energy():
    report = run("gelu", vector={"op_energy_pj": {"gelu": 10}}, M=4, N=64)
    assert report["energy_by_level"]["Vector"] == 10 * 4 * 64


def test_a_row_is_divided_by_multiplying_with_one_reciprocal():
    costs = {"rowmax": 1, "add": 1, "exp": 1, "rowsum": 1, "mult": 2, "reciprocal": 100}
    assert round(run("softmax", vector={"op_cycles": costs}, M=4, N=64)["cycles"]) == 8 * 6


def test_a_vector_unit_works_in_whole_blocks():
    vector = {"block_rows": 32, "block_cols": 32, "op_cycles": {"gelu": 1}}
    # One row of 96 touches three blocks, each of 32 vectors.
    assert round(run("gelu", vector=vector, M=1, N=96)["cycles"]) == 3 * 32
    unit = VectorUnit(lanes=32, block_rows=32, block_cols=32)
    assert unit.elementwise_cost("add", 1025) == (2 * 32, 2 * 32)
