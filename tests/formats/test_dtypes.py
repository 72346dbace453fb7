"""The type of each tensor, from `--set` through mappings to the bytes in a report."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import comet_sim
from comet_sim.cli.main import main
from comet_sim.errors import InputError
from comet_sim.frontends.graph import GraphValue
from comet_sim.spec.dtype import DTYPES, DType, dtype_named
from comet_sim.spec.mapping import Tile, walk

GEMM = {"M": 32, "N": 64, "K": 128}
A, B, C = 32 * 128, 128 * 64, 32 * 64


def load(workload, **constants):
    return comet_sim.load(arch="edge", workload=workload, constants=constants)


def dram_bytes(job):
    moved = comet_sim.simulate(job).to_dict()["traffic_bytes"]["DRAM"]
    return moved["read"], moved["write"]


def types(job):
    tiles = (node for node in walk(job.workloads[0].mapping) if isinstance(node, Tile))
    return {entry.tensor: entry.dtype.written for tile in tiles for entry in tile.entries}


@pytest.mark.parametrize(
    ("word", "name", "size_bytes"),
    [
        ("FP32", "float32", 4),
        ("bf16", "bfloat16", 2),
        ("torch.float16", "float16", 2),
        ("float8_e4m3fn", "float8", 1),
        ("i8", "int8", 1),
        ("int4", "int4", 0.5),
        ("BFLOAT8_B", "bfloat8_b", 1.0625),
        ("bfp4", "bfloat4_b", 0.5625),
    ],
)
def test_spellings(word, name, size_bytes):
    assert dtype_named(word) == DType(8 * size_bytes, name)


@given(st.integers(1, 2**70))
def test_a_block_format_takes_17_bytes_for_16_elements_at_any_size(blocks):
    assert DTYPES["bfloat8_b"].size_bits(16 * blocks) == 8 * 17 * blocks


@pytest.mark.parametrize(
    ("settings", "read", "written"),
    [
        ({"dtype": "float32"}, 4 * (A + B), 4 * C),
        ({"dtype": "bfloat8_b"}, 1.0625 * (A + B), 1.0625 * C),
        ({"dtype": "bf16", "weight_dtype": "bfloat4_b"}, 2 * A + 0.5625 * B, 2 * C),
        ({"weight_dtype": "int4"}, A + B / 2, 2 * C),
        ({"dtype": "int8", "result_bits": 32}, A + B, 4 * C),
        ({"dtype": "float32", "input_bits": 8}, A + B, 4 * C),
    ],
)
def test_the_bytes_of_a_gemm(settings, read, written):
    assert dram_bytes(load("gemm", **GEMM, **settings)) == (read, written)


def test_a_saved_mapping_keeps_its_types(tmp_path):
    path = tmp_path / "mapping.yaml"
    settings = {**GEMM, "dtype": "fp16", "weight_dtype": "bfloat8_b"}
    flags = [f"--set={name}={value}" for name, value in settings.items()]
    assert not main(["build", "--arch", "edge", "--workload", "gemm", *flags, "--out", str(path)])
    job = comet_sim.load(path, arch="edge")
    assert types(job) == {"A": "float16", "B": "bfloat8_b", "C": "float16"}
    assert dram_bytes(job) == (2 * A + 1.0625 * B, 2 * C)


def test_keys_and_values_have_their_own_type_and_size():
    job = load("attention", heads=1, tokens=1, context=256, value_size=32, kv_dtype="int4")
    assert dram_bytes(job) == (64 + 256 * (64 + 32) / 2, 2 * 32)
    assert comet_sim.simulate(job).to_dict()["macs"] == 256 * (64 + 32)


def test_a_layer_tells_weights_from_its_cache_and_its_gains():
    settings = {"dtype": "bf16", "weight_dtype": "int4", "kv_dtype": "fp8"}
    found = types(load("transformer-layer", heads=1, tokens=1, context=8, **settings))
    assert {n for n in found if found[n] == "int4"} == {"WQ", "WK", "WV", "WO", "WG", "WU", "WD"}
    assert {n for n in found if found[n] == "float8"} == {"K", "V", "KCache", "VCache"}
    assert found["Gain1"] == "bfloat16"


def test_a_type_for_tensors_that_the_problem_lacks_gets_a_warning():
    assert "kv_dtype has no effect" in load("gemm", **GEMM, kv_dtype="fp8").warnings[0]


def test_an_unknown_type_is_refused():
    with pytest.raises(InputError, match="Did you mean bfloat16"):
        load("gemm", dtype="bfloat61")


def test_the_element_types_of_mlir_use_the_same_table():
    assert GraphValue("x", (4,), "f8E4M3FN", 8).dtype == DTYPES["float8"]
    assert GraphValue("x", (4,), "i48", 48).dtype == DType(48)


@pytest.mark.parametrize(
    ("workload", "vectors"), [("softmax", 0), ("layernorm", 2), ("rmsnorm", 1), ("gelu", 0)]
)
def test_a_row_workload_reads_and_writes_each_element_once(workload, vectors):
    job = load(workload, M=48, N=80, dtype="float16")
    assert dram_bytes(job) == (2 * (48 + vectors) * 80, 2 * 48 * 80)
    assert comet_sim.verify(job).passed
